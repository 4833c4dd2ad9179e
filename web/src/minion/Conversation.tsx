import { Spinner } from "@radix-ui/themes";
import { useQuery } from "@tanstack/react-query";
import { Brain, Check, ChevronRight, Mail, MessageSquare, X } from "lucide-react";
import { memo, type ReactNode, useMemo, useState } from "react";
import { Virtuoso } from "react-virtuoso";
import { answer, api, named, Refusal } from "../api/client";
import type { Minion } from "../api/types";
import { lastPart, when } from "../ui/format";
import { Markdown } from "../ui/Markdown";
import { Plain } from "../ui/Plain";
import { Empty, Pending, Problem } from "../ui/parts";
import { type Entry, fold, type ToolCall, useTranscript } from "./transcript";

// The list counts down from here as earlier pages arrive, which keeps the reader's place.
const ORIGIN = 1e9;
const BUSY = ["working", "queued"];

const SPACERS = {
  Header: () => <div className="spacer" />,
  Footer: ({ context }: { context: Minion }) => (
    <div className="entry end">
      {BUSY.includes(context.state) && (
        <span className="buttons muted">
          <Spinner size="1" /> {context.state === "queued" ? "Waiting for a free agent" : "Working"}
        </span>
      )}
    </div>
  ),
};

export function Conversation({ minion }: { minion: Minion }) {
  const transcript = useTranscript(minion.id);
  const { events, anchor, earlier } = transcript;
  const entries = useMemo(() => fold(events), [events]);
  const [list, setList] = useState<HTMLElement | Window | null>(null);
  const [follows, setFollows] = useState(true);
  if (anchor === undefined) return <Pending query={transcript} />;
  if (!entries.length && !earlier) {
    return (
      <Empty icon={MessageSquare} title="Nothing has been said yet">
        {minion.agent === "shell" ? "Type a command below." : `Tell ${minion.name} what to do, below.`}
      </Empty>
    );
  }
  return (
    <Virtuoso
      className="transcript"
      role="log"
      aria-label="Conversation"
      data={entries}
      context={minion}
      components={SPACERS}
      firstItemIndex={ORIGIN - entries.filter(({ last }) => last < anchor).length}
      initialTopMostItemIndex={{ index: "LAST", align: "end" }}
      computeItemKey={(_, entry) => entry.key}
      increaseViewportBy={400}
      startReached={earlier}
      scrollerRef={setList}
      // The last entry grows as it streams, so following means staying at the bottom whenever the height changes.
      onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight, dataset } }) => {
        if (scrollHeight - scrollTop - clientHeight < 40) setFollows(true);
        else if (scrollTop < Number(dataset.top) && scrollHeight === Number(dataset.height)) setFollows(false);
        Object.assign(dataset, { top: scrollTop, height: scrollHeight });
      }}
      totalListHeightChanged={() => follows && requestAnimationFrame(() => list?.scrollTo({ top: 1e8 }))}
      itemContent={(_, entry) => <Shown entry={entry} shell={minion.agent === "shell"} />}
    />
  );
}

const Shown = memo(
  function Shown({ entry, shell }: { entry: Entry; shell: boolean }) {
    return <div className={`entry ${entry.kind}`}>{content(entry, shell)}</div>;
  },
  (old, now) => old.entry.key === now.entry.key && old.entry.last === now.entry.last,
);

function content(entry: Entry, shell: boolean) {
  switch (entry.kind) {
    case "prompt":
      return (
        <>
          {entry.comms.map((comm, index) => (
            <Fold
              key={index}
              icon={<Mail size={14} />}
              title={comm
                .replace(/^Comm \d+, /, "")
                .replace("\n", ": ")
                .slice(0, 300)}
            >
              <Plain text={comm.trim()} />
            </Fold>
          ))}
          {entry.text && (
            <div className={shell ? "bubble mono" : "bubble"}>
              <time>{when(entry.time)}</time>
              {entry.text}
              {entry.images.map((name, index) => (
                <Picture key={index} name={name} />
              ))}
            </div>
          )}
        </>
      );
    case "text":
      return shell ? <Plain text={entry.text} /> : <Markdown text={entry.text} />;
    case "thought":
      return (
        <Fold icon={<Brain size={14} />} title={entry.text.trim().slice(0, 300)}>
          <Markdown text={entry.text} />
        </Fold>
      );
    case "tool":
      return <Call call={entry.call} />;
    case "failure":
      return <Problem error={new Refusal(entry.text, entry.hint)} />;
    case "remark":
      return entry.text;
  }
}

function Fold({ icon, title, children }: { icon: ReactNode; title: ReactNode; children: ReactNode }) {
  const [open, setOpen] = useState(false);
  return (
    <details className="fold" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {icon} <span className="clip">{title}</span> <ChevronRight size={13} className="chevron" />
      </summary>
      {open && children}
    </details>
  );
}

/** Some agents' titles name no file. */
function titleOf({ title, paths }: ToolCall) {
  const names = paths.map(lastPart);
  return !names.length || names.some((name) => title.includes(name)) ? title : `${title}: ${names.join(", ")}`;
}

function Call({ call }: { call: ToolCall }) {
  const icon =
    call.status === "completed" ? (
      <Check size={14} className="added" role="img" aria-label="done" />
    ) : call.status === "failed" ? (
      <X size={14} className="removed" role="img" aria-label="failed" />
    ) : (
      <Spinner size="1" role="img" aria-label={call.status} />
    );
  const asked = call.command ?? [...call.paths, call.input].filter(Boolean).join("\n");
  return (
    <Fold icon={icon} title={call.command ? <span className="mono">{call.command}</span> : titleOf(call)}>
      <Plain text={[asked, call.output].filter(Boolean).join("\n\n") || "The agent gave no details."} />
    </Fold>
  );
}

function Picture({ name }: { name: string }) {
  const { data } = useQuery({
    queryKey: ["image", name],
    queryFn: () => answer(api.GET("/api/images/{name}", named(name))),
  });
  return data && <img src={`data:${data.media_type};base64,${data.data}`} alt="Sent with this message" />;
}
