import { useSyncExternalStore } from "react";
import { create } from "zustand";
import { persist } from "zustand/middleware";

interface Preferences {
  theme: "system" | "light" | "dark";
  notifications: boolean;
  dismissed: string[];
  project?: string;
  /** Whether the last minion was given a new worktree. */
  worktrees?: boolean;
}

export const usePreferences = create<Preferences>()(
  persist((): Preferences => ({ theme: "system", notifications: false, dismissed: [] }), {
    name: "minionry.preferences",
  }),
);

const system = matchMedia("(prefers-color-scheme: dark)");

function watchSystem(changed: () => void) {
  system.addEventListener("change", changed);
  return () => system.removeEventListener("change", changed);
}

export function useDark() {
  const systemIsDark = useSyncExternalStore(watchSystem, () => system.matches);
  const theme = usePreferences((preferences) => preferences.theme);
  return theme === "system" ? systemIsDark : theme === "dark";
}
