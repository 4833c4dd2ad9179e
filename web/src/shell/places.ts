/** The dashboard's addresses. */

import { GitBranch, GitMerge, LayoutList, MessagesSquare, Radar, Workflow } from "lucide-react";

export { navigate } from "wouter/use-hash-location";

export const PAGES = [
  { path: "", title: "Overview", icon: LayoutList, key: "o" },
  { path: "/workspaces", title: "Workspaces", icon: GitBranch, key: "w" },
  { path: "/comms", title: "Comms", icon: MessagesSquare, key: "m" },
  { path: "/conflicts", title: "Conflicts", icon: Radar, key: "x" },
  { path: "/queue", title: "Merge queue", icon: GitMerge, key: "q" },
  { path: "/studio", title: "Studio", icon: Workflow, key: "s" },
];

export function pageOf(project: string, path = "") {
  return `/p/${project}${path}`;
}

export function linkTo(kind: "minion" | "workspace" | "terminal", thing: { id: string; project: string }) {
  return pageOf(thing.project, `/${kind}s/${thing.id}`);
}
