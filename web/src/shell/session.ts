/** The browser's link to the daemon. The credential is in localStorage: a cookie would go to every port of this host. */

import { create } from "zustand";
import { Refusal } from "../api/client";
import type { Listener } from "../api/host";
import type { LogEvent } from "../api/types";

const KEY = "minionry.credential";
const RETRY_MS = 500;

export const useSession = create<{ credential: string | null; offline: boolean; problem?: string }>(() => ({
  credential: localStorage.getItem(KEY),
  offline: false,
}));

export async function signIn(code: string) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch("/auth/session", { method: "POST", headers, body: JSON.stringify({ code }) });
  const { credential, error } = (await response.json()) as { credential?: string; error?: string };
  if (credential) localStorage.setItem(KEY, credential);
  useSession.setState(credential ? { credential, problem: undefined } : { problem: error });
}

/** Take the one-time code out of the address, before anything is drawn. */
export async function redeemLink() {
  const [page, code] = location.hash.split("?code=");
  if (!code) return;
  history.replaceState(null, "", `/${page}`);
  await signIn(code);
}

export function signOut() {
  localStorage.removeItem(KEY);
  useSession.setState({ credential: null });
}

addEventListener("storage", () => useSession.setState({ credential: localStorage.getItem(KEY) }));

const unreachable = () => new Refusal("the daemon is not answering", "minionry up");

export async function request(asked: Request): Promise<Response> {
  const { credential, offline } = useSession.getState();
  if (offline) throw unreachable(); // its port may be somebody else's by now
  const { pathname, search } = new URL(asked.url);
  const headers = new Headers(asked.headers);
  headers.set("Authorization", `Bearer ${credential}`);
  const body = asked.method === "GET" ? undefined : await asked.arrayBuffer();
  const response = await fetch(pathname + search, { method: asked.method, headers, body, signal: asked.signal }).catch(
    () => undefined,
  );
  if (!response) throw unreachable();
  if (response.status === 401) signOut();
  return response;
}

export function openSocket(path: string) {
  const socket = new WebSocket(location.origin.replace("http", "ws") + path, [
    "minionry",
    `bearer.${useSession.getState().credential}`,
  ]);
  socket.binaryType = "arraybuffer";
  return socket;
}

const listeners = new Set<Listener>();

export function listen(listener: Listener) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

async function isDaemon() {
  try {
    return ((await (await fetch("/health")).json()) as { product?: string }).product === "minionry";
  } catch {
    return false;
  }
}

/** Follow the event log for as long as the page is open. */
export async function stayConnected() {
  for (;;) {
    const offline = !(await isDaemon());
    useSession.setState({ offline });
    if (!offline && useSession.getState().credential) {
      const socket = openSocket("/api/event-socket");
      let up = false;
      socket.onmessage = ({ data }: MessageEvent<string>) => {
        if (!up) listeners.forEach((listener) => listener.connection?.(true));
        up = true;
        const events = JSON.parse(data) as LogEvent[];
        listeners.forEach((listener) => listener.events(events));
      };
      await new Promise((resolve) => (socket.onclose = resolve));
      if (up) useSession.setState({ offline: true });
      // A socket does not say why it was refused. A request does, and signs out if that is due.
      else if (await isDaemon()) await request(new Request(`${location.origin}/api/projects`)).catch(() => undefined);
    } else if (!offline) {
      await new Promise((resolve) => useSession.subscribe(resolve));
      continue;
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
