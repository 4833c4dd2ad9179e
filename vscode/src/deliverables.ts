/** Writing an execution's deliverables to a folder. The editor does it, since the daemon may not see that folder. */

import { answer, deliverable, Refusal } from "minionry-web/src/api/client";
import { count } from "minionry-web/src/ui/format";
import { lstat, mkdir, readFile, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, resolve, sep } from "node:path";
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { confirm, tell } from "./editor";

/** Where a file goes. No name and no link leads out of the target. */
async function placeIn(target: string, name: string) {
  const path = join(target, name);
  if (!path.startsWith(join(target, sep)))
    throw new Refusal(`${name} leads out of ${target}`, "download the others singly");
  for (let part = path; part !== target; part = dirname(part)) {
    const found = await lstat(part).catch(() => undefined);
    if (found && !(part === path ? found.isFile() : found.isDirectory()))
      throw new Refusal(`${part} is in the way of ${name}`, "choose another folder");
  }
  return path;
}

export async function saveDeliverables({ api }: Daemon, folder: vscode.WorkspaceFolder, id: string, only?: string) {
  const value = join(folder.uri.fsPath, "deliverables");
  const typed = await vscode.window.showInputBox({ title: "Download deliverables to", value, ignoreFocusOut: true });
  if (!typed?.trim()) return;
  const target = resolve(folder.uri.fsPath, typed.trim().replace(/^~(?=$|[\\/])/, homedir()));
  const { deliverables } = await answer(api.GET("/api/execution-deliverables/{id}", { params: { path: { id } } }));
  const names = only ? [only] : deliverables.map(({ filename }) => filename);
  const download = async (name: string) => Buffer.from(await (await deliverable(api, id, name)).arrayBuffer());

  const files = await Promise.all(names.map(async (name) => ({ name, path: await placeIn(target, name) })));
  const different = [];
  for (const { name, path } of files) {
    const there = await readFile(path).catch(() => undefined);
    if (there && !there.equals(await download(name))) different.push(name);
  }
  const question = `Overwrite ${count(different.length, "different file")} in ${target}?`;
  if (different.length && !(await confirm(question, different.slice(0, 20).join("\n"), "Overwrite"))) return;
  for (const { name, path } of files) {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, await download(name));
  }
  tell("info", `Downloaded ${count(files.length, "file")} to ${target}`);
}
