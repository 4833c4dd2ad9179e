/** A minion's events: loading them a page at a time, following them, and folding them into what is shown. */

import { useEffect, useState } from "react";
import { answer, api } from "../api/client";
import { host } from "../api/host";
import type { LogEvent } from "../api/types";

const PAGE = 500;

export interface ToolCall {
  id: string;
  title: string;
  kind: string;
  status: string;
  command: string | null;
  paths: string[];
  input: string;
  output: string;
}

/** `key` is the id of its first event, and `last` that of its latest. */
export type Entry = { key: number; last: number } & (
  | { kind: "prompt"; text: string; comms: string[]; time: number; images: string[] }
  | { kind: "text" | "thought" | "remark"; text: string }
  | { kind: "failure"; text: string; hint: string }
  | { kind: "tool"; call: ToolCall }
);

/** A prompt may start with comms, each after the same random mark. */
function apart(prompt: string) {
  const mark = /^\[[0-9a-f]{8}\] (?=Comm \d)/.exec(prompt)?.[0];
  const [, ...parts] = mark ? prompt.split(mark) : [];
  const end = parts.findIndex((part) => part.startsWith("End of comms."));
  if (end < 0) return { text: prompt, comms: [] };
  return { text: parts.slice(end).join(mark).split("\n\n").slice(1).join("\n\n"), comms: parts.slice(0, end) };
}

export function fold(events: LogEvent[]): Entry[] {
  const entries: Entry[] = [];
  const calls = new Map<string, Entry & { kind: "tool" }>();
  for (const { id, kind, time, data } of events) {
    const ids = { key: id, last: id };
    const words = data as Record<string, string>;
    const remark = (text: string) => entries.push({ ...ids, kind: "remark", text });
    const previous = entries.at(-1);
    if (kind === "minion.text" || kind === "minion.thought") {
      const speech = kind === "minion.text" ? "text" : "thought";
      if (previous?.kind === speech) Object.assign(previous, { text: previous.text + words.text, last: id });
      else entries.push({ ...ids, kind: speech, text: words.text ?? "" });
    } else if (kind === "minion.tool") {
      const call = data as unknown as ToolCall;
      const begun = calls.get(call.id);
      if (begun) Object.assign(begun, { call, last: id });
      else entries.push(calls.set(call.id, { ...ids, kind: "tool", call }).get(call.id)!);
    } else if (kind === "turn.started") {
      calls.clear();
      entries.push({
        ...ids,
        kind: "prompt",
        ...apart(words.prompt ?? ""),
        time,
        images: (data.images ?? []) as string[],
      });
    } else if (kind === "turn.ended" && words.state === "failed") {
      entries.push({ ...ids, kind: "failure", text: words.error ?? "it failed", hint: words.hint ?? "" });
    } else if (kind === "turn.ended" && words.state === "cancelled") remark(`Interrupted: ${words.error}`);
    else if (kind === "minion.notice") remark(words.text ?? "");
    else if (kind === "minion.answered" && data.allowed === false) remark("You denied that.");
    else if (kind === "comm.sent") remark(`Sent a ${words.type} comm to ${words.recipient_name}: ${words.summary}`);
  }
  return entries;
}

function merged(known: LogEvent[], more: LogEvent[]) {
  if ((more[0]?.id ?? Infinity) > (known.at(-1)?.id ?? 0)) return more.length ? known.concat(more) : known;
  return [...new Map([...known, ...more].map((event) => [event.id, event])).values()].sort((a, b) => a.id - b.id);
}

interface Loaded {
  events: LogEvent[];
  /** The first event of the first page that was loaded. Undefined until then. */
  anchor?: number;
  error: Error | null;
  earlier?: () => void;
}

export function useTranscript(name: string): Loaded {
  const [loaded, setLoaded] = useState<Loaded>({ events: [], error: null });
  useEffect(() => {
    let whole: number | undefined; // no event up to this one has been missed
    let reading = Promise.resolve();
    let behind = 0;
    const add = (events: LogEvent[], rest?: Partial<Loaded>) =>
      setLoaded((old) => ({ ...old, events: merged(old.events, events), error: null, ...rest }));
    const failed = (error: Error) => setLoaded((old) => ({ ...old, error }));

    async function page(before?: number) {
      const events = await answer(
        api.GET("/api/minions/{name}/transcript", { params: { path: { name }, query: { before } } }),
      );
      const first = events[0]?.id ?? 0;
      let asked = false;
      const earlier = () => {
        if (!asked) page(first).catch(() => (asked = false));
        asked = true;
      };
      add(events, { earlier: events.length === PAGE ? earlier : undefined, ...(before ? {} : { anchor: first }) });
      return events.at(-1)?.id ?? 0;
    }

    async function catchUp() {
      if (whole === undefined) return void (whole = await page());
      for (let more = true; more;) {
        const events: LogEvent[] = await answer(
          api.GET("/api/events", { params: { query: { subject: [name], after: whole } } }),
        );
        add(events);
        whole = events.at(-1)?.id ?? whole;
        more = events.length === PAGE;
      }
    }

    function connection() {
      const round = ++behind;
      reading = reading.then(catchUp).then(() => void (behind = behind === round ? 0 : behind), failed);
    }

    connection();
    return host.listen({
      connection,
      events(all) {
        const events = all.filter(({ subject }) => subject === name);
        if (!events.length) return;
        add(events);
        if (!behind) whole = events.at(-1)?.id;
      },
    });
  }, [name]);
  return loaded;
}
