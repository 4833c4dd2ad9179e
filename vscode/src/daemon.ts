/** Finding the daemon, asking it things, and following its events. The token never leaves this file. */

import { EventSourceParserStream } from "eventsource-parser/stream";
import { Refusal } from "minionry-web/src/api/client";
import type { Listener } from "minionry-web/src/api/host";
import type { paths } from "minionry-web/src/api/schema";
import type { LogEvent } from "minionry-web/src/api/types";
import { execFile } from "node:child_process";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import createClient from "openapi-fetch";
import * as vscode from "vscode";

interface Address {
  url: string;
  token: string;
}

const RETRY_MS = 1000;

/** Their scope is "machine", so the editor ignores what a workspace's own settings say of them. */
export function setting(name: "url" | "program" | "agent") {
  return vscode.workspace.getConfiguration("minionry").get(name, "").trim();
}

export function serverEvents(response: Response) {
  return response.body!.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
}

function startLocally(): Promise<Address> {
  const program = (setting("program") || "minionry").replace(/^~(?=\/)/, homedir());
  // An editor that was started from the desktop may lack the folder that uv and pipx install into.
  const folders = [...(process.env.PATH ?? "").split(delimiter), join(homedir(), ".local/bin")].filter(isAbsolute);
  const options = { cwd: "/", env: { ...process.env, PATH: folders.join(delimiter) } };
  return new Promise((resolve, reject) =>
    execFile(program, ["up", "--no-browser", "--json"], options, (error, stdout, stderr) => {
      if (!error && stdout.includes('"token"')) return resolve(JSON.parse(stdout) as Address);
      const hint = "install Minionry, or set minionry.program to its full path in your user settings";
      reject(
        error?.code === "ENOENT"
          ? new Refusal(`the command "${program}" was not found`, hint)
          : new Refusal(stderr.replace(/^error: /, "") || `${program} did not start a daemon`, ""),
      );
    }),
  );
}

export class Daemon implements vscode.Disposable {
  readonly api = createClient<paths>({ baseUrl: "http://daemon", fetch: (asked) => this.forward(asked) });
  private readonly listeners = new Set<Listener>();
  private finding?: Promise<Address>;
  private following = new AbortController();
  isUp = false;

  constructor(private readonly secrets: vscode.SecretStorage) {}

  listen(listener: Listener) {
    this.listeners.add(listener);
    return new vscode.Disposable(() => this.listeners.delete(listener));
  }

  /** A token is kept for each URL, so changing the setting never sends one to another place. */
  async askForToken() {
    const url = setting("url").replace(/\/+$/, "");
    if (!url) throw new Refusal("the local daemon needs no token from you", "for another, set minionry.url first");
    const prompt = "minionry up --json prints it, where that daemon runs.";
    const token = (
      await vscode.window.showInputBox({ title: `The token for ${url}`, prompt, password: true, ignoreFocusOut: true })
    )?.trim();
    if (!token) throw new Refusal(`there is no token for ${url}`, "run Minionry: Set the Token for the URL");
    await this.secrets.store(url, token);
    return token;
  }

  async request(method: string, target: string, body?: string, signal?: AbortSignal) {
    this.finding ??= this.find();
    const address = await this.finding.catch((error: unknown) => {
      this.finding = undefined;
      throw error;
    });
    return send(address, method, target, body, signal);
  }

  /** The next request finds the daemon anew. */
  dispose() {
    this.following.abort();
    this.finding = undefined;
  }

  private async forward(asked: Request) {
    const { pathname, search } = new URL(asked.url);
    return this.request(asked.method, pathname + search, await asked.text());
  }

  private async find(): Promise<Address> {
    const url = setting("url").replace(/\/+$/, "");
    const address = url
      ? { url, token: (await this.secrets.get(url)) ?? (await this.askForToken()) }
      : await startLocally();
    this.following.abort();
    this.following = new AbortController();
    const events = await open(address, this.following.signal);
    void this.follow(address, events, this.following.signal);
    return address;
  }

  /** After a break it only waits: a daemon that the user has stopped stays stopped until they ask for something. */
  private async follow(address: Address, first: Response, signal: AbortSignal) {
    for (let events: Response | undefined = first; !signal.aborted;) {
      if (events) {
        this.announce(true, address);
        try {
          for await (const { data } of serverEvents(events)) {
            const event = JSON.parse(data) as LogEvent;
            this.listeners.forEach((listener) => listener.events([event]));
          }
        } catch {
          // The daemon has gone, as it does for any end of the stream.
        }
        if (!signal.aborted) this.announce(false);
      }
      await sleep(RETRY_MS);
      events = await open(address, signal).catch(() => undefined);
    }
  }

  private announce(up: boolean, address?: Address) {
    this.isUp = up;
    this.finding = address && Promise.resolve(address);
    this.listeners.forEach((listener) => listener.connection?.(up));
  }
}

async function send({ url, token }: Address, method: string, target: string, body?: string, signal?: AbortSignal) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  return fetch(url + target, { method, headers, body: body || undefined, signal, redirect: "error" }).catch(() => {
    throw new Refusal(`the daemon at ${url} did not answer`, "try again");
  });
}

/** The port may be another program's by now, which must not get the token. */
async function open(address: Address, signal: AbortSignal) {
  const health = await fetch(`${address.url}/health`, { signal })
    .then((response) => response.json() as Promise<{ product?: string; error?: string; hint?: string }>)
    .catch(() => undefined);
  if (health?.product !== "minionry") {
    throw new Refusal(
      health?.error ?? `no daemon answers at ${address.url}`,
      health?.hint ?? "start it, or correct minionry.url",
    );
  }
  const events = await send(address, "GET", "/api/event-stream", undefined, signal);
  if (!events.ok)
    throw new Refusal(`the daemon at ${address.url} refuses the token`, "run Minionry: Set the Token for the URL");
  return events;
}
