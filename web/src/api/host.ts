/** What the pages need from the place where they are shown: a browser's tab, or an editor's panel. */

import type { LogEvent } from "./types";

export interface Listener {
  events(events: LogEvent[]): void;
  /** Events may have been missed before the connection came up. */
  connection?(up: boolean): void;
}

export interface Choice {
  value: string;
  label: string;
  detail: string;
}

export interface Host {
  /** Make a request of the daemon. Only the path and query of its address count. */
  request(request: Request): Promise<Response>;
  /** Follow the daemon's event log, until the function returned is called. */
  listen(listener: Listener): () => void;
  /** Have the user pick one of the project's workflow files. */
  pickFile(title: string, files: Choice[]): Promise<string | undefined>;
  /** Have the user name a workflow file. */
  nameFile(title: string, proposal: string): Promise<string | undefined>;
  confirm(question: string, detail: string, action: string): Promise<boolean>;
  /** A workflow file has been written. */
  fileSaved(path: string): void;
  /** Give the user an execution's deliverables: one of them, or all. */
  saveDeliverables(execution: string, filename?: string): Promise<void>;
  notify(kind: "info" | "error" | "progress", text: string, hint?: string): void;
}

export let host: Host;

export function setHost(chosen: Host) {
  host = chosen;
}
