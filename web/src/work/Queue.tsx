import { Button } from "@radix-ui/themes";
import { GitMerge } from "lucide-react";
import { Link } from "wouter";
import { answer, api } from "../api/client";
import { useLandings, useMinions } from "../api/lists";
import type { Project, Schema } from "../api/types";
import { ApprovalCards } from "../minion/Approval";
import { attempt } from "../overview/actions";
import { NoRepository } from "../overview/Workspaces";
import { Page } from "../shell/Page";
import { linkTo } from "../shell/places";
import { when } from "../ui/format";
import { Empty, Pending, Section, State } from "../ui/parts";
import { Plain } from "../ui/Plain";
import { land } from "./actions";
import "./work.css";

type Ticket = Schema<"Ticket">;

const hasEnded = ({ status }: Ticket) => ["landed", "conflict", "check-failed", "blocked"].includes(status);

export default function Queue({ project }: { project: Project }) {
  const landings = useLandings();
  if (!project.git_directory) return <NoRepository project={project} title="Merge queue" />;
  const tickets = landings.data?.filter((each) => each.project === project.id);
  const groups = {
    "On their way": tickets?.filter((each) => !hasEnded(each)).toReversed(),
    Finished: tickets?.filter(hasEnded),
  };
  return (
    <Page project={project} title="Merge queue">
      {!tickets && <Pending query={landings} />}
      {tickets?.length === 0 && (
        <Empty icon={GitMerge} title="Nothing has landed yet">
          Press Land on a minion or a workspace. Its work is merged and checked here before your branch moves.
        </Empty>
      )}
      {Object.entries(groups).map(
        ([title, group = []]) =>
          group.length > 0 && (
            <Section key={title} title={title} total={group.length}>
              <ol className="rows tickets">
                {group.map((ticket) => (
                  <Entry
                    key={ticket.id}
                    project={project}
                    ticket={ticket}
                    latest={tickets?.find(({ name }) => name === ticket.name) === ticket}
                  />
                ))}
              </ol>
            </Section>
          ),
      )}
    </Page>
  );
}

function Entry({ project, ticket, latest }: { project: Project; ticket: Ticket; latest: boolean }) {
  const ask = (act: "undo" | "cancel", name: string) =>
    attempt(() => answer(api.POST(`/api/landings/${act}`, { body: { project: project.path, name } })));
  const again = () =>
    ticket.undoes
      ? ask("undo", ticket.undoes)
      : land(project, ticket.workspace ?? ticket.name, { squash: ticket.squash, pr: ticket.pr });
  const action = !hasEnded(ticket)
    ? { label: "Cancel", act: () => ask("cancel", ticket.id) }
    : ticket.status !== "landed"
      ? latest && { label: "Try again", act: again }
      : latest && ticket.merged && !ticket.undoes && { label: "Undo", act: () => ask("undo", ticket.id) };
  // Until it has ended, the next step is its minion's and not the user's.
  const words = [ticket.error, hasEnded(ticket) && ticket.hint, ...ticket.notes].filter(Boolean);
  const isEmpty = ticket.status === "landed" && !ticket.merged && !ticket.url;
  return (
    <li>
      <div className="row">
        <span className="name clip">{ticket.undoes ? `Undo ${ticket.name}` : ticket.name}</span>
        <span className="cell stage">
          <State state={isEmpty ? "nothing new" : ticket.status} />
        </span>
        <span className="cell long wide-only mono">
          {ticket.url?.startsWith("http") ? (
            <a href={ticket.url} target="_blank" rel="noreferrer">
              {ticket.url}
            </a>
          ) : (
            `→ ${ticket.target} ${ticket.merged?.slice(0, 8) ?? ""}`
          )}
        </span>
        <time className="cell long right wide-only">{when(ticket.created)}</time>
        <span className="short right">
          {action && (
            <Button size="1" variant="soft" color="gray" onClick={action.act}>
              {action.label}
            </Button>
          )}
        </span>
      </div>
      {words.length > 0 && (
        <div className="why">
          <p className="muted prose-text">{words.join("\n")}</p>
          {latest && ticket.details && <Plain text={ticket.details} />}
        </div>
      )}
      {["waiting", "returned"].includes(ticket.status) && <Awaited ticket={ticket} />}
    </li>
  );
}

/** The minion that a landing waits for, which may in turn be waiting for the user. */
function Awaited({ ticket }: { ticket: Ticket }) {
  const minion = useMinions().data?.find(({ id }) => id === ticket.minion);
  if (!minion) return null;
  return (
    <div className="why">
      <p className="muted">
        {ticket.status === "returned" ? "It went back to " : "It waits for "}
        <Link href={linkTo("minion", minion)}>{minion.name}</Link>, and goes on when that has finished.
      </p>
      <ApprovalCards minion={minion} />
    </div>
  );
}
