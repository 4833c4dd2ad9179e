import { useEffect, useRef } from "react";
import { host } from "../api/host";
import { type Need, useNeeds } from "../overview/needs";
import { navigate } from "./places";
import { usePreferences } from "./preferences";

export async function toggleNotifications() {
  if (usePreferences.getState().notifications) return usePreferences.setState({ notifications: false });
  const allowed = "Notification" in window && (await Notification.requestPermission()) === "granted";
  if (!allowed) host.notify("error", "The browser refuses notifications", "Allow them in its settings for this page");
  usePreferences.setState({ notifications: allowed });
}

function announce({ key, title, detail, link }: Need) {
  // The tag keeps several tabs from telling it twice.
  new Notification(title, { body: detail.slice(0, 200), tag: key }).onclick = () => {
    window.focus();
    navigate(link);
  };
}

/** Tells of each new need while the user is looking elsewhere. What was waiting when the page opened is no news. */
export function Notifications() {
  const { needs, loading } = useNeeds();
  const known = useRef<Set<string>>(undefined);
  useEffect(() => {
    const before = known.current;
    if (before || !loading) known.current = new Set(needs.map(({ key }) => key));
    if (!before || !usePreferences.getState().notifications || document.hasFocus()) return;
    try {
      needs.filter(({ key }) => !before.has(key)).forEach(announce);
    } catch (error) {
      // Chrome on Android grants the permission, and then lets only a service worker use it.
      host.notify("error", "The browser refuses notifications", (error as Error).message);
      usePreferences.setState({ notifications: false });
    }
  }, [needs, loading]);
  return null;
}
