/** The dashboard's Studio, with the editor as its host. */

import { Refusal } from "minionry-web/src/api/client";
import { type Listener, setHost } from "minionry-web/src/api/host";
import { keepFresh } from "minionry-web/src/api/live";
import { Studio } from "minionry-web/src/studio/Studio";
import { Boundary } from "minionry-web/src/ui/Boundary";
import { Pending } from "minionry-web/src/ui/parts";
import { Root } from "minionry-web/src/ui/Root";
import { useQuery } from "@tanstack/react-query";
import { useSyncExternalStore } from "react";
import { createRoot } from "react-dom/client";
import type { Call, Calls, Message } from "../src/protocol";
import "./theme.css";

declare function acquireVsCodeApi(): { postMessage(call: Call): void; setState(state: unknown): void };

const editor = acquireVsCodeApi();
const listeners = new Set<Listener>();
const waiting = new Map<number, PromiseWithResolvers<unknown>>();
let calls = 0;

function remote<Method extends keyof Calls>(method: Method) {
  return ((...given: unknown[]) => {
    waiting.set(++calls, Promise.withResolvers());
    editor.postMessage({ id: calls, method, given });
    return waiting.get(calls)?.promise;
  }) as Calls[Method];
}

addEventListener("message", ({ data, origin }: MessageEvent<Message>) => {
  if (origin !== location.origin) return;
  if ("events" in data) listeners.forEach((listener) => listener.events(data.events));
  else if ("up" in data) listeners.forEach((listener) => listener.connection?.(data.up));
  else {
    if (data.error) waiting.get(data.id)?.reject(new Refusal(data.error.message, data.error.hint));
    else waiting.get(data.id)?.resolve(data.result);
    waiting.delete(data.id);
  }
});

setHost({
  async request(asked) {
    const { pathname, search } = new URL(asked.url);
    const asking = remote("request")(asked.method, pathname + search, await asked.text());
    const id = calls;
    asked.signal.onabort = () => void remote("abort")(id);
    const { status, body } = await asking;
    return new Response(body, { status });
  },
  listen(listener) {
    listeners.add(listener);
    return () => void listeners.delete(listener);
  },
  pickFile: remote("pickFile"),
  nameFile: remote("nameFile"),
  confirm: remote("confirm"),
  fileSaved: remote("fileSaved"),
  saveDeliverables: remote("saveDeliverables"),
  notify: remote("notify"),
});
keepFresh();

function watchTheme(changed: () => void) {
  const watcher = new MutationObserver(changed);
  watcher.observe(document.body, { attributeFilter: ["class"] });
  return () => watcher.disconnect();
}

function InFolder() {
  const project = useQuery({ queryKey: ["project"], queryFn: () => remote("project")() });
  return <main>{project.data ? <Studio project={project.data} /> : <Pending query={project} />}</main>;
}

function Panel() {
  const dark = useSyncExternalStore(watchTheme, () => !document.body.className.includes("light"));
  return (
    <Root dark={dark}>
      <Boundary>
        <InFolder />
      </Boundary>
    </Root>
  );
}

const root = document.getElementById("root")!;
editor.setState(root.dataset.folder); // for reopening the panel after a reload
createRoot(root).render(<Panel />);
