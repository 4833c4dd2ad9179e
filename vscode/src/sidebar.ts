/** The side bar's tree: each open folder's minions and workspaces. */

import { answer } from "minionry-web/src/api/client";
import type { LogEvent, Minion, Project, Schema, Workspace } from "minionry-web/src/api/types";
import * as vscode from "vscode";
import type { Approvals } from "./approvals";
import type { Daemon } from "./daemon";
import { report } from "./editor";

/** A minion or a workspace, as the commands need it. */
export interface Work {
  project: Project;
  id: string;
  name: string;
  directory: string;
  approvals: Minion["approvals"];
}

export type Item = vscode.TreeItem & { children?: Item[]; work?: Work };

const CHANGES = /^(minion\.(created|changed|asks|answered)|workspace\.(?!edited)|conflict\.changed)/;
const GATHER_MS = 50;
const ICONS: Record<string, [icon: string, colour?: string]> = {
  working: ["loading~spin"],
  queued: ["watch"],
  waiting: ["shield", "list.warningForeground"],
  paused: ["debug-pause", "list.warningForeground"],
  failed: ["error", "list.errorForeground"],
  conflict: ["warning", "list.errorForeground"],
  workspace: ["git-branch"],
};

function icon(state: string) {
  const [name, colour] = ICONS[state] ?? ["hubot"];
  return new vscode.ThemeIcon(name, colour ? new vscode.ThemeColor(colour) : undefined);
}

function branch(id: string, label: string, children: Item[]): Item[] {
  return children.length ? [{ id, label, children, collapsibleState: vscode.TreeItemCollapsibleState.Expanded }] : [];
}

function items(project: Project, minions: Minion[], workspaces: Workspace[], conflicts: Schema<"Conflict">[]): Item[] {
  function leaf(work: Work, state: string, words: string, workspace: string | null): Item {
    const own = conflicts.filter(({ ids, inherited }) => !inherited && ids.includes(workspace ?? work.id));
    const others = own.map(({ ids, workspaces }) => workspaces[1 - ids.indexOf(workspace ?? work.id)]);
    return {
      id: `${project.path} ${work.id}`,
      label: work.name,
      description: [words, others.length && `conflicts with ${others.join(", ")}`].filter(Boolean).join(" · "),
      tooltip: [work.directory, ...own.flatMap(({ files }) => files.map((file) => `Conflict in ${file}`))].join("\n"),
      iconPath: icon(others.length && (state === "workspace" || !ICONS[state]) ? "conflict" : state),
      contextValue: `${state === "workspace" ? "workspace" : "minion"} ${workspace ? "landable" : ""}`,
      command: { title: "Show", command: "minionry.show", arguments: [{ work }] },
      work,
    };
  }
  const known = new Set(minions.map(({ id }) => id));
  const below = (parent: string | null): Item[] =>
    minions
      .filter((minion) => (known.has(minion.parent ?? "") ? minion.parent : null) === parent)
      .map(({ id, name, state, workspace, working_directory, approvals }) => ({
        ...branch(id, name, below(id))[0],
        ...leaf({ project, id, name, approvals, directory: working_directory }, state, state, workspace),
      }));
  const spaces = workspaces.map(({ id, name, path, flags }) =>
    leaf({ project, id, name, directory: path, approvals: [] }, "workspace", flags.join(), id),
  );
  return [
    ...branch(`${project.path} minions`, "Minions", below(null)),
    ...branch(`${project.path} workspaces`, "Workspaces", spaces),
  ];
}

export class Sidebar implements vscode.TreeDataProvider<Item> {
  private readonly changed = new vscode.EventEmitter<undefined>();
  readonly onDidChangeTreeData = this.changed.event;
  private timer?: NodeJS.Timeout;
  private mayStart = true;

  constructor(
    private readonly daemon: Daemon,
    private readonly approvals: Approvals,
  ) {}

  events(events: LogEvent[]) {
    if (events.some(({ kind }) => CHANGES.test(kind))) this.refresh();
  }

  connection(up: boolean) {
    void vscode.commands.executeCommand("setContext", "minionry.connected", up);
    this.refresh();
  }

  /** Only the first look, and one that the user asks for, starts a daemon. */
  refresh(mayStart = false) {
    this.mayStart ||= mayStart;
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      this.changed.fire(undefined);
    }, GATHER_MS);
  }

  getTreeItem(item: Item) {
    return item;
  }

  async getChildren(item?: Item): Promise<Item[]> {
    if (item) return item.children ?? [];
    const asked = this.mayStart;
    this.mayStart = false;
    if (!asked && !this.daemon.isUp) return [];
    const folders = vscode.workspace.workspaceFolders ?? [];
    const trees = folders.map(async (folder) => {
      const tree = await this.read(folder).catch((error: unknown) => void (asked && report(error)));
      return folders.length > 1 ? branch(folder.uri.fsPath, folder.name, tree ?? []) : (tree ?? []);
    });
    return (await Promise.all(trees)).flat();
  }

  private async read(folder: vscode.WorkspaceFolder) {
    const { api } = this.daemon;
    const project = await this.approvals.watch(folder);
    const params = { query: { project: project.path } };
    const [minions, workspaces, picture] = await Promise.all([
      answer(api.GET("/api/minions", { params })),
      answer(api.GET("/api/workspaces", { params })),
      project.git_directory
        ? answer(api.GET("/api/conflicts", { params: { query: { ...params.query, fresh: false } } }))
        : undefined,
    ]);
    return items(project, minions, workspaces, picture?.conflicts ?? []);
  }
}
