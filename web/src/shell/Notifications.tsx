import { useEffect, useRef } from "react";
import { host } from "../api/host";
import { useNeeds } from "../overview/needs";
import { navigate } from "./places";
import { usePreferences } from "./preferences";

// What was already waiting when the page opened is no news.
const SETTLING_MS = 1500;

export async function toggleNotifications() {
  if (usePreferences.getState().notifications) return usePreferences.setState({ notifications: false });
  const allowed = "Notification" in window && (await Notification.requestPermission()) === "granted";
  if (!allowed) host.notify("error", "The browser refuses notifications", "Allow them in its settings for this page");
  usePreferences.setState({ notifications: allowed });
}

/** Tells of each new need while the user is looking elsewhere. */
export function Notifications() {
  const needs = useNeeds();
  const told = useRef(new Set<string>());
  useEffect(() => {
    const wanted = usePreferences.getState().notifications && !document.hasFocus() && performance.now() > SETTLING_MS;
    for (const { key, title, detail, link } of needs.filter(({ key }) => wanted && !told.current.has(key))) {
      // The tag keeps several tabs from telling it twice.
      new Notification(title, { body: detail.slice(0, 200), tag: key }).onclick = () => {
        window.focus();
        navigate(link);
      };
    }
    told.current = new Set(needs.map(({ key }) => key));
  }, [needs]);
  return null;
}
