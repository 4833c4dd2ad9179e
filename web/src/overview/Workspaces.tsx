import { Button, TextField } from "@radix-ui/themes";
import { GitBranch, Plus } from "lucide-react";
import { memo, useState } from "react";
import { Link } from "wouter";
import { answer, api } from "../api/client";
import { host } from "../api/host";
import { useTrash, useWorkspaces } from "../api/lists";
import { useAction } from "../api/live";
import type { Project, Workspace } from "../api/types";
import { Page } from "../shell/Page";
import { linkTo } from "../shell/places";
import { type Close, FormDialog, show } from "../ui/dialogs";
import { Field, Tick } from "../ui/fields";
import { count, size, when } from "../ui/format";
import { Empty, Menu, PathText, Pending, Section, State } from "../ui/parts";
import { workspaceMenu } from "../work/actions";
import { WorkStat } from "../work/WorkStat";
import { attempt, restore, tell } from "./actions";
import { Readiness } from "./Readiness";

export function NoRepository({ project, title }: { project: Project; title: string }) {
  return (
    <Page project={project} title={title}>
      <Empty icon={GitBranch} title="This project is not a git repository">
        Workspaces, conflicts and landing need one. Run <code>git init</code> and commit, then <code>minionry up</code>{" "}
        there.
      </Empty>
    </Page>
  );
}

export function Workspaces({ project }: { project: Project }) {
  const all = useWorkspaces();
  const workspaces = all.data?.filter((each) => each.project === project.id);
  const trash = useTrash().data?.filter((each) => each.project === project.id) ?? [];
  if (!project.git_directory) return <NoRepository project={project} title="Workspaces" />;

  function purge(what: string, entries: { id: string }[]) {
    attempt(async () => {
      if (await host.confirm(`Delete ${what} for good?`, "This cannot be undone. Branches stay.", "Delete"))
        await answer(
          api.POST("/api/trash/empty", { body: { project: project.path, ids: entries.map((each) => each.id) } }),
        );
    });
  }

  return (
    <Page
      project={project}
      title="Workspaces"
      actions={
        <Button size="1" onClick={() => void show((close) => <NewWorkspace project={project} close={close} />)}>
          <Plus /> New workspace
        </Button>
      }
    >
      <Readiness project={project} />
      <Section title="In use" total={workspaces?.length}>
        {workspaces ? <WorkspaceRows project={project} workspaces={workspaces} /> : <Pending query={all} />}
      </Section>
      <Section
        title="Trash"
        total={trash.length}
        actions={
          <Button
            size="1"
            variant="soft"
            color="gray"
            disabled={!trash.length}
            onClick={() => purge(count(trash.length, "item"), trash)}
          >
            Empty the trash
          </Button>
        }
      >
        <ul className="rows">
          {trash.map((item) => (
            <li key={item.id} className="row">
              <span className="name clip">{item.name}</span>
              <span className="cell long wide-only">
                removed {when(item.removed)}, kept until {when(item.expires)}
              </span>
              <span className="cell short right">{size(item.size)}</span>
              <Button
                size="1"
                variant="soft"
                color="gray"
                aria-label={`Restore ${item.name}`}
                onClick={() => restore(item.id)}
              >
                Restore
              </Button>
              <Menu
                label={`Actions for ${item.name}`}
                items={[{ label: "Delete for good", danger: true, act: () => purge(item.name, [item]) }]}
              />
            </li>
          ))}
          {!trash.length && (
            <li className="row muted">A workspace that you remove waits here, whole, and can be restored.</li>
          )}
        </ul>
      </Section>
    </Page>
  );
}

export function WorkspaceRows({ project, workspaces }: { project: Project; workspaces: Workspace[] }) {
  return (
    <ul className="rows">
      {workspaces.map((workspace) => (
        <Row key={workspace.id} project={project} workspace={workspace} />
      ))}
      {!workspaces.length && (
        <li className="row muted">Create a minion in a new worktree, and its workspace shows here.</li>
      )}
    </ul>
  );
}

const Row = memo(function Row({ project, workspace }: { project: Project; workspace: Workspace }) {
  return (
    <li className="row">
      <Link href={linkTo("workspace", workspace)} className="main name">
        <span className="clip">{workspace.name}</span>
      </Link>
      <span className="cell long wide-only mono">
        {workspace.branch ?? "detached"}
        {workspace.target && ` → ${workspace.target}`}
      </span>
      <span className="cell long wide-only">
        <PathText path={workspace.path} />
      </span>
      <span className="cell short right">
        {workspace.flags[0] ? <State state={workspace.flags[0]} /> : <WorkStat workspace={workspace} />}
      </span>
      <Menu label={`Actions for ${workspace.name}`} items={workspaceMenu(project, workspace)} />
    </li>
  );
});

function NewWorkspace({ project, close }: { project: Project; close: Close<never> }) {
  const [name, setName] = useState("");
  const [from, setFrom] = useState("");
  const [with_changes, setWithChanges] = useState(false);
  const making = useAction(async () => {
    const body = { project: project.path, name: name.trim() || null, from: from.trim() || null, with_changes };
    tell((await answer(api.POST("/api/workspaces", { body }))).notes);
    close();
  }, true);
  return (
    <FormDialog
      title="New workspace"
      action="Create"
      submit={making.mutate}
      busy={making.isPending}
      doing="Setting it up…"
      error={making.error}
      close={close}
    >
      <Field label="Name">
        {(control) => (
          <TextField.Root
            {...control}
            placeholder="Optional"
            value={name}
            onChange={(event) => setName(event.target.value)}
          />
        )}
      </Field>
      <Field label="Start from" help="A branch, a tag or a commit.">
        {(control) => (
          <TextField.Root
            {...control}
            placeholder="HEAD"
            value={from}
            onChange={(event) => setFrom(event.target.value)}
          />
        )}
      </Field>
      <Tick label="Carry my uncommitted changes" checked={with_changes} onChange={setWithChanges} />
      <Readiness project={project} />
    </FormDialog>
  );
}
