/** A minion's or a workspace's changes, in the editor's own diff viewer. */

import { parsePatch } from "diff";
import { answer, named } from "minionry-web/src/api/client";
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { tell } from "./editor";
import type { Work } from "./sidebar";

export const SCHEME = "minionry-changes";

interface Side {
  name: string;
  base: string;
  tree: string;
  path: string;
  /** The mark of the lines that this side does not have. */
  without: "+" | "-";
}

export class Changes implements vscode.TextDocumentContentProvider {
  constructor(private readonly daemon: Daemon) {}

  async show({ id, name }: Work) {
    const { base, tree, files } = await answer(this.daemon.api.GET("/api/reviews/{name}", named(id)));
    if (!files.length) return tell("info", `${name} has no changes`);
    const address = (shown: string, side: Pick<Side, "path" | "without">) =>
      vscode.Uri.from({ scheme: SCHEME, path: `/${shown}`, query: JSON.stringify({ name: id, base, tree, ...side }) });
    const pairs = files.map(({ path, old_path, status }) => {
      const [before, after] = [
        address(old_path ?? path, { path, without: "+" }),
        address(path, { path, without: "-" }),
      ];
      return [after, status === "added" ? undefined : before, status === "deleted" ? undefined : after];
    });
    await vscode.commands.executeCommand("vscode.changes", `Changes in ${name}`, pairs);
  }

  /** A patch with the whole file as its context holds both sides. */
  async provideTextDocumentContent({ query }: vscode.Uri) {
    const { name, without, ...rest } = JSON.parse(query) as Side;
    const params = { path: { name }, query: { ...rest, context: 1_000_000 } };
    const { patch } = await answer(this.daemon.api.GET("/api/reviews/{name}/file", { params }));
    const lines = parsePatch(patch ?? "").flatMap(({ hunks }) => hunks.flatMap((hunk) => hunk.lines));
    if (!lines.length)
      return without === "+" ? "" : patch === null ? "(too large to show)" : "(binary, or no line has changed)";
    return lines.flatMap((line) => (line[0] === without || line[0] === "\\" ? [] : `${line.slice(1)}\n`)).join("");
  }
}
