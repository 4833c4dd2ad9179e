import { Badge, Button, TextField } from "@radix-ui/themes";
import { ArrowRight, MessagesSquare } from "lucide-react";
import { memo, useState } from "react";
import { Link } from "wouter";
import { answer, api } from "../api/client";
import { useMinions } from "../api/lists";
import { kinds, useAction, useLive } from "../api/live";
import type { Comm, Project } from "../api/types";
import { attempt } from "../overview/actions";
import { Page } from "../shell/Page";
import { linkTo } from "../shell/places";
import { Choose } from "../ui/fields";
import { when } from "../ui/format";
import { Markdown } from "../ui/Markdown";
import { Empty, Pending, QUIET } from "../ui/parts";
import { useUnsent } from "../ui/unsent";
import "./minion.css";

const FEW = 100;
const MANY = 1000;
const CHANGES = kinds("comm.", "turn.ended");

export default function Comms({ project }: { project: Project }) {
  const [limit, setLimit] = useState(FEW);
  const read = () => answer(api.GET("/api/comms", { params: { query: { project: project.path, limit } } }));
  const comms = useLive(
    ["comms", project.id, limit],
    read,
    (event) => CHANGES(event) && [project.id, null].includes(event.project),
  );
  const unread = comms.data?.filter(isUnread).map(({ id }) => id) ?? [];
  const everyone = (act: "halt" | "resume") => () =>
    attempt(() => answer(api.POST(`/api/comms/${act}`, { body: { project: project.path } })));
  return (
    <Page
      project={project}
      title="Comms"
      actions={
        <>
          {unread.length > 0 && (
            <Button
              {...QUIET}
              onClick={() => attempt(() => answer(api.POST("/api/comms/read", { body: { ids: unread } })))}
            >
              Mark read
            </Button>
          )}
          <Button {...QUIET} onClick={everyone("halt")}>
            Halt all
          </Button>
          <Button {...QUIET} onClick={everyone("resume")}>
            Resume all
          </Button>
        </>
      }
    >
      <NewComm project={project} />
      {!comms.data ? (
        <Pending query={comms} />
      ) : comms.data.length ? (
        <ol className="rows timeline" aria-label="Timeline">
          {comms.data.toReversed().map((comm) => (
            <Message key={comm.id} comm={comm} />
          ))}
        </ol>
      ) : (
        <Empty icon={MessagesSquare} title="No comms yet">
          Ask a minion to hand part of its task to another, and what they tell each other shows here.
        </Empty>
      )}
      {comms.data?.length === FEW && limit === FEW && (
        <Button variant="soft" color="gray" onClick={() => setLimit(MANY)}>
          Show earlier ones
        </Button>
      )}
    </Page>
  );
}

function isUnread(comm: Comm) {
  return comm.recipient === "user" && comm.state === "waiting";
}

const Message = memo(function Message({ comm }: { comm: Comm }) {
  const party = (id: string, name: string) =>
    id === name ? (
      <strong>{id === "user" ? "You" : "Minionry"}</strong>
    ) : (
      <Link href={linkTo("minion", { id, project: comm.project })}>{name}</Link>
    );
  return (
    <li>
      <div className="buttons">
        {party(comm.sender, comm.sender_name)} <ArrowRight size={13} role="img" aria-label="to" />{" "}
        {party(comm.recipient, comm.recipient_name)}
        <Badge color="gray">{comm.type}</Badge>
        {(isUnread(comm) || comm.state === "held") && (
          <Badge color="amber" highContrast>
            {isUnread(comm) ? "unread" : "held"}
          </Badge>
        )}
        <span className="muted clip">{comm.summary}</span>
        <time className="muted end">{when(comm.created)}</time>
      </div>
      <Markdown text={comm.content} />
    </li>
  );
});

function NewComm({ project }: { project: Project }) {
  const names = useMinions().data?.flatMap((each) => (each.project === project.id ? each.name : [])) ?? [];
  const [chosen, setChosen] = useState("");
  const [content, setContent, clearContent] = useUnsent(`comm ${project.id}`);
  const to = chosen || names[0] || "";
  const sending = useAction(async () => {
    await answer(api.POST("/api/comms", { body: { project: project.path, to, content } }));
    clearContent();
  });
  if (!names.length) return null;
  return (
    <form
      className="buttons"
      onSubmit={(event) => {
        event.preventDefault();
        sending.mutate();
      }}
    >
      <Choose aria-label="To" value={to} options={names} onChange={setChosen} />
      <TextField.Root
        className="grows"
        aria-label="Comm"
        placeholder="Give it a task"
        value={content}
        onChange={(event) => setContent(event.target.value)}
      />
      <Button type="submit" disabled={!content.trim()} loading={sending.isPending}>
        Send
      </Button>
    </form>
  );
}
