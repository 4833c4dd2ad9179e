/** Creating a minion, and landing its work. */

import { answer, named } from "minionry-web/src/api/client";
import * as vscode from "vscode";
import type { Approvals } from "./approvals";
import type { Daemon } from "./daemon";
import { openFolder, tell } from "./editor";
import type { Work } from "./sidebar";

const ENDED = ["landed", "conflict", "check-failed", "blocked"];

/** A first task is asked for before the daemon can refuse the name, so it is offered again until it has been sent. */
let unsent = "";

export async function createMinion({ api }: Daemon, approvals: Approvals) {
  const folder = await openFolder();
  if (!folder) return;
  const { path: project, git_directory } = await approvals.watch(folder);
  const { agents, default_agent } = await answer(api.GET("/api/choices", { params: { query: { project } } }));
  const options = { title: "Create minion", ignoreFocusOut: true };
  const name = (await vscode.window.showInputBox({ ...options, prompt: "Its name" }))?.trim();
  const ordered = [...new Set([default_agent ?? [], agents].flat())];
  const agent = name && (await vscode.window.showQuickPick(ordered, { ...options, placeHolder: "Its agent" }));
  const places = [
    ...(git_directory ? [{ label: "A new worktree", description: "on a branch of its own", worktree: true }] : []),
    { label: "This folder", description: project, worktree: false },
  ];
  const place = agent && (await vscode.window.showQuickPick(places, { ...options, placeHolder: "Where it works" }));
  const text =
    place && (await vscode.window.showInputBox({ ...options, prompt: "Its first task, if any", value: unsent }));
  if (!name || !place || text === undefined) return;
  unsent = text;
  const body = { project, name, agent, worktree: place.worktree, working_directory: place.worktree ? null : project };
  const minion = await answer(api.POST("/api/minions", { body }));
  minion.notes.forEach((note) => tell("info", note));
  if (text.trim()) await answer(api.POST("/api/minions/{name}/send", { ...named(minion.id), body: { text } }));
  unsent = "";
}

export async function land({ api }: Daemon, { project, id, name }: Work) {
  await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Notification, title: `Landing ${name}` },
    async () => {
      for (let ticket of await answer(api.POST("/api/landings", { body: { project: project.path, names: [id] } }))) {
        while (!ENDED.includes(ticket.status)) {
          ticket = await answer(
            api.GET("/api/landings/{id}", { params: { path: { id: ticket.id }, query: { wait: 120 } } }),
          );
        }
        if (ticket.status === "landed") tell("info", `${name} has landed on ${ticket.target}`);
        else tell("error", `${name} did not land: ${ticket.error}`, ticket.hint ?? "");
      }
    },
  );
}
