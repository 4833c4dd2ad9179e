/** What the user can do to a minion, a workspace or a terminal, from whichever page. */

import { toast } from "sonner";
import { answer, api, named, Refusal } from "../api/client";
import { host } from "../api/host";
import { report } from "../api/live";
import type { Minion, Project, Schema, Terminal, Workspace } from "../api/types";
import { linkTo, navigate } from "../shell/places";

/** Start something whose failure is announced. */
export function attempt(act: () => Promise<unknown>) {
  act().catch(report);
}

export function tell(notes: string[]) {
  notes.forEach((note) => host.notify("info", note));
}

export function newTerminal(project: Project, working_directory?: string) {
  attempt(async () => {
    const body = {
      project: project.path,
      working_directory: working_directory ?? (project.git_directory ? null : "."),
    };
    const terminal = await answer(api.POST("/api/terminals", { body }));
    tell(terminal.notes);
    navigate(linkTo("terminal", terminal));
  });
}

export function restore(id: string) {
  attempt(async () =>
    tell((await answer(api.POST("/api/workspaces/{name}/restore", { ...named(id), body: {} }))).notes),
  );
}

function announce({ id, name, restorable, notes }: Schema<"Removal">) {
  const action = restorable ? { label: "Undo", onClick: () => restore(id) } : undefined;
  toast(`${name} ${restorable ? "is in the trash" : "is forgotten"}`, {
    description: notes.join("\n"),
    action,
    duration: 10_000,
  });
}

/** Try gently. If the daemon objects to losing sight of work, say why and offer to go on. */
async function insisting<T>(act: (force: boolean) => Promise<T>, action: string): Promise<T | undefined> {
  try {
    return await act(false);
  } catch (error) {
    if (!(error instanceof Refusal && error.hint.includes("--force"))) throw error;
    const detail = `The ${error.message}. Its files go to the trash, where you can restore them.`;
    return (await host.confirm(`${action} anyway?`, detail, action)) ? act(true) : undefined;
  }
}

export function removeWorkspace({ id }: Workspace) {
  attempt(async () => {
    const remove = (force: boolean) =>
      answer(api.POST("/api/workspaces/{name}/remove", { ...named(id), body: { force } }));
    const removal = await insisting(remove, "Remove");
    if (removal) announce(removal);
  });
}

export function destroyTerminal({ id }: Terminal) {
  attempt(async () => {
    const destroy = (force: boolean) =>
      answer(api.POST("/api/terminals/{name}/destroy", { ...named(id), body: { force } }));
    const done = await insisting(destroy, "Destroy");
    if (done?.removed) announce(done.removed);
    tell(done?.notes ?? []);
  });
}

export function stopMinion({ id }: Minion) {
  attempt(() => answer(api.POST("/api/minions/{name}/stop", { ...named(id), body: {} })));
}

export function resumeMinion(project: Project, { id }: Minion) {
  attempt(() => answer(api.POST("/api/minions/{name}/resume", { ...named(id), body: { project: project.path } })));
}

export function disposeMinion({ id, name }: Minion) {
  attempt(async () => {
    const detail = "It and its descendants are archived with their transcripts. A workspace with unlanded work stays.";
    if (!(await host.confirm(`Dispose of ${name}?`, detail, "Dispose"))) return;
    const { removed, notes } = await answer(api.POST("/api/minions/{name}/dispose", { ...named(id), body: {} }));
    removed.forEach(announce);
    tell(notes);
  });
}

export function minionMenu(project: Project, minion: Minion) {
  const live = minion.state !== "archived";
  return [
    minion.state === "paused" && { label: "Resume", act: () => resumeMinion(project, minion) },
    live && { label: "Stop", act: () => stopMinion(minion), disabled: minion.state === "stopped" },
    !minion.host && { label: "Open a terminal there", act: () => newTerminal(project, minion.working_directory) },
    live && { label: "Dispose", act: () => disposeMinion(minion), danger: true },
  ];
}
