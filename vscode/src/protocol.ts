/** The messages between the extension and Studio's panel. */

import type { Host } from "minionry-web/src/api/host";
import type { LogEvent, Project } from "minionry-web/src/api/types";

/** The host's methods that the extension carries out. A request crosses as plain text. */
export type Calls = Omit<Host, "request" | "listen"> & {
  project(): Promise<Project>;
  /** Hang up on the request that was made by this call. */
  abort(id: number): void;
  request(method: string, target: string, body: string): Promise<{ status: number; body: string }>;
};

export interface Call {
  id: number;
  method: keyof Calls;
  given: unknown[];
}

export type Message =
  | { id: number; result?: unknown; error?: { message: string; hint: string } }
  | { events: LogEvent[] }
  | { up: boolean };
