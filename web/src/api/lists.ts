/** What several pages show. The lists cover every project, since the side bar counts what needs the user in each. */

import { queryOptions, useQuery } from "@tanstack/react-query";
import { answer, api } from "./client";
import { kinds, useLive } from "./live";
import type { LogEvent, Project } from "./types";

export function useProjects() {
  return useLive(["projects"], () => answer(api.GET("/api/projects")), kinds("project."));
}

export function useMinions() {
  const concern = kinds("minion.created", "minion.changed", "minion.asks", "minion.answered");
  return useLive(["minions"], () => answer(api.GET("/api/minions")), concern);
}

export function useWorkspaces() {
  return useLive(["workspaces"], () => answer(api.GET("/api/workspaces")), kinds("workspace."));
}

export function useTerminals() {
  return useLive(["terminals"], () => answer(api.GET("/api/terminals")), kinds("terminal."));
}

export function useWorkers() {
  return useLive(["workers"], () => answer(api.GET("/api/workers")), kinds("worker."));
}

export function useTrash() {
  return useLive(
    ["trash"],
    () => answer(api.GET("/api/trash")),
    kinds("workspace.removed", "workspace.restored", "trash."),
  );
}

export function useInbox() {
  const read = () => answer(api.GET("/api/comms", { params: { query: { unread: true } } }));
  return useLive(["inbox"], read, ({ kind, data }) => kind === "comm.read" || data.recipient_name === "user");
}

export function within(project: Project) {
  return { params: { query: { project: project.path } } };
}

// No event tells of an agent being installed or of a file being edited, so these are read again whenever they are shown.

export function useChoices(project: Project) {
  const queryFn = () => answer(api.GET("/api/choices", within(project)));
  return useQuery({ queryKey: ["choices", project.id], queryFn, staleTime: 0 });
}

export function useRoles(project: Project) {
  const queryFn = () => answer(api.GET("/api/roles", within(project)));
  return useQuery({ queryKey: ["roles", project.id], queryFn, staleTime: 0 });
}

export function useTrust(project: Project) {
  const queryFn = () => answer(api.POST("/api/trust", { body: { project: project.path } }));
  return useQuery({ queryKey: ["trust", project.id], queryFn, staleTime: 0, meta: { concern: kinds("grant.") } });
}

export function conflictsOf(project: Project, fresh: boolean) {
  const concern = (event: LogEvent) => event.kind === "conflict.changed" && event.project === project.id;
  return queryOptions({
    queryKey: ["conflicts", project.id, fresh],
    async queryFn() {
      const picture = await answer(api.GET("/api/conflicts", { params: { query: { project: project.path, fresh } } }));
      return { ...picture, conflicts: picture.conflicts.filter(({ inherited }) => !inherited) };
    },
    staleTime: fresh ? 0 : Infinity,
    meta: { concern },
  });
}

export function useOffer(project_id: string, agent: string) {
  const read = () => answer(api.GET("/api/offer", { params: { query: { project_id, agent } } }));
  return useLive(["offer", project_id, agent], read, kinds("agent.offered"), Boolean(agent));
}

export function useLandings() {
  const read = () => answer(api.GET("/api/landings", { params: { query: { limit: 200 } } }));
  return useLive(["landings"], read, kinds("landing."));
}

export function useExecutions() {
  const concern = kinds("execution.execution-start", "execution.execution-complete", "execution.execution-deleted");
  return useLive(["executions"], async () => (await answer(api.GET("/api/executions"))).executions, concern);
}
