/** What was typed and not yet sent. It outlasts a change of page and a reload. */

import { create } from "zustand";
import { createJSONStorage, persist } from "zustand/middleware";

const useTexts = create<Record<string, string>>()(
  persist(() => ({}), { name: "minionry.unsent", storage: createJSONStorage(() => sessionStorage) }),
);

export const unsent = (key: string) => useTexts.getState()[key] ?? "";

export function keepUnsent(key: string, text: string) {
  useTexts.setState({ [key]: text });
}

/** The text, a way to change it, and one to clear it once it is sent. That leaves it if more was typed meanwhile. */
export function useUnsent(key: string) {
  const text = useTexts((texts) => texts[key] ?? "");
  const set = (now: string) => keepUnsent(key, now);
  return [text, set, () => void (unsent(key) === text && set(""))] as const;
}
