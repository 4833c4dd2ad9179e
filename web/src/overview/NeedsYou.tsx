import { Button, TextField } from "@radix-ui/themes";
import { CircleX, Hand, MessageCircleQuestionMark, Split } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { answer, api } from "../api/client";
import { useTrust } from "../api/lists";
import { useAction } from "../api/live";
import type { Comm, Project } from "../api/types";
import { Answers } from "../minion/Approval";
import { count } from "../ui/format";
import { Problem, QUIET, Section } from "../ui/parts";
import { Plain } from "../ui/Plain";
import { useUnsent } from "../ui/unsent";
import { dismiss, type Need, useNeeds } from "./needs";
import { Trust } from "./Readiness";

const ICONS = { approval: Hand, comm: MessageCircleQuestionMark, conflict: Split, failure: CircleX };
const FEW = 12;

export function NeedsYou({ project }: { project: Project }) {
  const needs = useNeeds().needs.filter((need) => need.project === project.id);
  const trust = useTrust(project);
  const [all, setAll] = useState(false);
  const commands = trust.data?.waiting ?? [];
  if (!needs.length && !commands.length) return <Problem error={trust.error} />;
  return (
    <Section
      title="Needs you"
      total={needs.length + Math.min(1, commands.length)}
      actions={
        !all &&
        needs.length > FEW && (
          <Button {...QUIET} onClick={() => setAll(true)}>
            Show {count(needs.length - FEW, "other")}
          </Button>
        )
      }
    >
      <ul className="rows needs">
        {needs.slice(0, all ? undefined : FEW).map((need) => (
          <Item key={need.key} need={need} />
        ))}
        {commands.length > 0 && <Trust project={project} commands={commands} />}
      </ul>
    </Section>
  );
}

function Item({ need }: { need: Need }) {
  const Icon = ICONS[need.kind];
  return (
    <li className={need.approval || need.comm ? undefined : "bad"}>
      <Icon />
      <div className="about">
        <Link href={need.link}>{need.title}</Link>
        {need.approval ? (
          <Plain text={need.detail} />
        ) : (
          <p className="muted prose-text">{need.detail.slice(0, 2000)}</p>
        )}
      </div>
      {need.approval && <Answers approval={need.approval} />}
      {need.comm && <Reply comm={need.comm} />}
      {need.dismissible && (
        <div className="buttons">
          <Button {...QUIET} onClick={() => dismiss(need.key)}>
            Dismiss
          </Button>
        </div>
      )}
    </li>
  );
}

function Reply({ comm }: { comm: Comm }) {
  const [text, setText, clearText] = useUnsent(`reply ${comm.id}`);
  const replying = useAction(async (content: string) => {
    if (content) await answer(api.POST("/api/comms", { body: { to: comm.sender, content, type: "report" } }));
    clearText();
    await answer(api.POST("/api/comms/read", { body: { ids: [comm.id] } }));
  });
  return (
    <form
      className="buttons"
      onSubmit={(event) => {
        event.preventDefault();
        replying.mutate(text.trim());
      }}
    >
      {comm.type === "question" && (
        <TextField.Root
          size="1"
          aria-label={`Answer ${comm.sender_name}`}
          placeholder="Your answer"
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
      )}
      <Button type="submit" {...(text.trim() ? { size: "1" } : QUIET)} disabled={replying.isPending}>
        {text.trim() ? "Answer" : "Mark read"}
      </Button>
    </form>
  );
}
