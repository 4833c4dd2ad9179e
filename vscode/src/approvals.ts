/** Asking, in the editor, for what the agents of the open folders want to do. */

import { answer, named } from "minionry-web/src/api/client";
import { requested } from "minionry-web/src/api/approvals";
import type { Approval, LogEvent, Project } from "minionry-web/src/api/types";
import { count } from "minionry-web/src/ui/format";
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { inert, report } from "./editor";

// A notification shows one short line as it is. Anything else is read in a dialog before it can be approved.
const FITS = /^[^\n\t]{1,300}$/;

export class Approvals {
  private readonly projects = new Set<string>();
  private readonly open = new Map<string, Approval>();
  private readonly reminder = vscode.window.createStatusBarItem();

  constructor(private readonly daemon: Daemon) {}

  /** The folder's project, whose requests this window shows from now on. */
  async watch(folder: vscode.WorkspaceFolder): Promise<Project> {
    const project = await answer(this.daemon.api.POST("/api/projects", { body: { project: folder.uri.fsPath } }));
    if (!this.projects.has(project.id)) {
      this.projects.add(project.id);
      const params = { query: { project: folder.uri.fsPath } };
      const minions = await answer(this.daemon.api.GET("/api/minions", { params }));
      minions.flatMap(({ approvals }) => approvals).forEach((approval) => this.add(approval));
    }
    return { ...project, path: folder.uri.fsPath };
  }

  events(events: LogEvent[]) {
    for (const { kind, project, data } of events) {
      if (kind === "minion.answered" && this.open.delete((data as Approval).id)) this.remind();
      if (kind === "minion.asks" && this.projects.has(project ?? "")) this.add(data as Approval);
    }
  }

  /** Requests may have come and gone meanwhile. */
  connection(up: boolean) {
    this.open.clear();
    this.projects.clear();
    this.remind();
    // Whatever is wrong with a folder is said when the user next asks for something there.
    if (up) vscode.workspace.workspaceFolders?.forEach((folder) => void this.watch(folder).catch(() => undefined));
  }

  private add(approval: Approval) {
    if (this.open.has(approval.id)) return;
    this.open.set(approval.id, approval);
    this.remind();
    this.ask(approval).catch(report);
  }

  async askAgain() {
    await Promise.all([...this.open.values()].map((approval) => this.ask(approval)));
  }

  dispose() {
    this.reminder.dispose();
  }

  /** A notification hides itself after a while, and its agent still waits. */
  private remind() {
    this.reminder.text = `$(shield) ${count(this.open.size, "approval")} waiting`;
    this.reminder.command = "minionry.approve";
    this.reminder.backgroundColor = new vscode.ThemeColor("statusBarItem.warningBackground");
    if (this.open.size) this.reminder.show();
    else this.reminder.hide();
  }

  async ask(approval: Approval) {
    const { api } = this.daemon;
    const { name } = await answer(api.GET("/api/minions/{name}", named(approval.minion)));
    const { verb, what } = requested(approval);
    const question = `${name} wants to ${verb}`;
    const answers = ["Approve", ...(approval.can_remember ? ["Always allow"] : []), "Deny"];
    const show = vscode.window.showWarningMessage;
    const chosen =
      FITS.test(what) && inert(what) === what
        ? await show(`${question}: ${what}`, ...answers)
        : (await show(question, "Review")) && (await show(question, { modal: true, detail: inert(what) }, ...answers));
    if (!chosen) return;
    const body = { id: approval.id, allow: chosen !== "Deny", always: chosen === "Always allow" };
    await answer(api.POST("/api/minions/{name}/answer", { ...named(approval.minion), body }));
  }
}
