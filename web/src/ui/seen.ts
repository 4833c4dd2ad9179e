import { useCallback, useState } from "react";

/** A ref, and whether its element is on screen. */
export function useSeen() {
  const [seen, setSeen] = useState(false);
  const ref = useCallback((element: Element | null) => {
    const watcher = new IntersectionObserver((entries) => setSeen(entries.at(-1)?.isIntersecting ?? false));
    if (element) watcher.observe(element);
    return () => watcher.disconnect();
  }, []);
  return [ref, seen] as const;
}
