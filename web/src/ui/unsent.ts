/** What was typed and not yet sent. It outlasts a change of page and a reload. */

import { create } from "zustand";
import { createJSONStorage, persist } from "zustand/middleware";

const useTexts = create<Record<string, string>>()(
  persist(() => ({}), { name: "minionry.unsent", storage: createJSONStorage(() => sessionStorage) }),
);

export const unsent = (key: string) => useTexts.getState()[key] ?? "";

export function useUnsent(key: string) {
  return [useTexts((texts) => texts[key] ?? ""), (text: string) => void useTexts.setState({ [key]: text })] as const;
}
