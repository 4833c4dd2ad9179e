import { Button } from "@radix-ui/themes";
import { Bot, Play, Plus } from "lucide-react";
import { Link } from "wouter";
import { useChoices, useMinions, useTerminals, useTrash, useWorkspaces } from "../api/lists";
import type { Project } from "../api/types";
import { Page } from "../shell/Page";
import { linkTo, pageOf } from "../shell/places";
import { count } from "../ui/format";
import { Empty, Menu, PathText, Pending, Section, State } from "../ui/parts";
import { destroyTerminal, newTerminal } from "./actions";
import { createMinion } from "./CreateMinion";
import { MinionTree } from "./MinionTree";
import { NeedsYou } from "./NeedsYou";
import "./overview.css";
import { runTasks } from "./RunTasks";
import { Workers } from "./Workers";
import { WorkspaceRows } from "./Workspaces";

const MOST_WORKSPACES = 8;

export function Overview({ project }: { project: Project }) {
  const own = <T extends { project: string }>(all: T[] = []) => all.filter((each) => each.project === project.id);
  const minions = useMinions();
  const terminals = own(useTerminals().data);
  const workspaces = own(useWorkspaces().data);
  const trash = own(useTrash().data);
  return (
    <Page
      project={project}
      title="Overview"
      actions={
        <>
          <Button size="1" variant="soft" color="gray" onClick={() => createMinion(project)}>
            <Plus /> Create minion
          </Button>
          {project.git_directory && (
            <Button size="1" onClick={() => runTasks(project)}>
              <Play size={12} fill="currentColor" /> Run tasks
            </Button>
          )}
        </>
      }
    >
      <NeedsYou project={project} />
      <Section title="Minions" total={own(minions.data).length}>
        {!minions.data ? (
          <Pending query={minions} />
        ) : own(minions.data).length ? (
          <MinionTree project={project} minions={own(minions.data)} workspaces={workspaces} />
        ) : (
          <NoMinions project={project} />
        )}
      </Section>
      <Workers />
      <Section
        title="Terminals"
        total={terminals.length}
        actions={
          <Button size="1" variant="soft" color="gray" onClick={() => newTerminal(project)}>
            New terminal
          </Button>
        }
      >
        <ul className="rows">
          {terminals.map((terminal) => (
            <li key={terminal.id} className="row">
              <Link href={linkTo("terminal", terminal)} className="main name">
                {terminal.name}
              </Link>
              <span className="cell short">
                <State state={terminal.state} />
              </span>
              <span className="cell short wide-only">{terminal.program}</span>
              <span className="cell long wide-only">
                <PathText path={terminal.working_directory} />
              </span>
              <Menu
                label={`Actions for ${terminal.name}`}
                items={[{ label: "Destroy", danger: true, act: () => destroyTerminal(terminal) }]}
              />
            </li>
          ))}
          {!terminals.length && (
            <li className="row muted">A new terminal is a shell that keeps running when you leave.</li>
          )}
        </ul>
      </Section>
      {project.git_directory && (
        <Section
          title="Workspaces"
          total={workspaces.length}
          actions={
            <Link href={pageOf(project.id, "/workspaces")}>
              {workspaces.length > MOST_WORKSPACES ? "See all" : "Manage"}
              {trash.length > 0 && `, and ${count(trash.length, "item")} in the trash`}
            </Link>
          }
        >
          <WorkspaceRows project={project} workspaces={workspaces.slice(-MOST_WORKSPACES)} />
        </Section>
      )}
    </Page>
  );
}

function NoMinions({ project }: { project: Project }) {
  const choices = useChoices(project).data;
  const create = <Button onClick={() => createMinion(project)}>Create the first one</Button>;
  return (
    <div className="rows">
      {choices?.problem ? (
        <Empty icon={Bot} title="No minions yet, and no agent to run them" actions={create}>
          Minionry found that {choices.problem}. <code className="block">{choices.fix?.split("   ")[0]}</code>
          Then run <code>minionry doctor</code>. Until then, the <code>shell</code> agent runs commands.
        </Empty>
      ) : (
        <Empty icon={Bot} title="No minions yet" actions={create}>
          A minion is a lasting conversation with an agent, in this folder or in a worktree of its own.
        </Empty>
      )}
    </div>
  );
}
