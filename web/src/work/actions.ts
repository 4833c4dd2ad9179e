import { toast } from "sonner";
import { answer, api, named } from "../api/client";
import { host } from "../api/host";
import type { Project, Workspace } from "../api/types";
import { attempt, newTerminal, removeWorkspace, tell } from "../overview/actions";
import { navigate, pageOf } from "../shell/places";
import { count } from "../ui/format";

export function land(project: Project, name: string, wishes: { squash?: boolean; pr?: boolean } = {}) {
  attempt(async () => {
    await answer(api.POST("/api/landings", { body: { project: project.path, names: [name], ...wishes } }));
    navigate(pageOf(project.id, "/queue"));
  });
}

function sync({ id }: Workspace) {
  attempt(async () => {
    const { name, target, commits, conflicts, notes } = await answer(
      api.POST("/api/workspaces/{name}/sync", { ...named(id), body: {} }),
    );
    if (conflicts.length) host.notify("error", `${name} now has conflicts to resolve`, conflicts.join(", "));
    else toast(commits ? `${name} got ${count(commits, "commit")} from ${target}` : `${name} is up to date`);
    tell(notes);
  });
}

export function workspaceMenu(project: Project, workspace: Workspace) {
  return [
    { label: "Land", act: () => land(project, workspace.id) },
    { label: `Bring in ${workspace.target ?? "the target"}`, act: () => sync(workspace) },
    { label: "Open a terminal there", act: () => newTerminal(project, workspace.path) },
    { label: workspace.adopted ? "Forget" : "Remove", act: () => removeWorkspace(workspace), danger: true },
  ];
}
