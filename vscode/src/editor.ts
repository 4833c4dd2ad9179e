/** Small things that the commands ask of the editor. */

import { explain, Refusal } from "minionry-web/src/api/client";
import * as vscode from "vscode";

/** The editor turns `[words](command:...)` in a notification into a link that runs the command. */
export function inert(text: string) {
  return text.replaceAll("](", "] (");
}

export function tell(kind: "info" | "error", text: string, hint?: string) {
  const show = kind === "error" ? vscode.window.showErrorMessage : vscode.window.showInformationMessage;
  void show(inert(hint ? `${text}: ${hint}` : text));
}

export function report(error: unknown) {
  const { message, hint } = explain(error as Error);
  tell("error", message, hint);
}

export async function confirm(question: string, detail: string, action: string) {
  return (
    (await vscode.window.showWarningMessage(inert(question), { modal: true, detail: inert(detail) }, action)) === action
  );
}

let lastFile: vscode.Uri | undefined;

/** The Chat panel, the output and Studio take the focus away from the file that the user means. */
export function followActiveFile() {
  return vscode.window.onDidChangeActiveTextEditor(noteActiveFile);
}

function noteActiveFile() {
  const { uri } = Object(vscode.window.tabGroups.activeTabGroup.activeTab?.input) as { uri?: vscode.Uri };
  lastFile = [vscode.window.activeTextEditor?.document.uri, uri, lastFile].find(
    (file) => file && vscode.workspace.getWorkspaceFolder(file),
  );
}

/** The open folder; among several, that of the active file. Undefined if the user was asked and chose none. */
export async function openFolder() {
  const folders = vscode.workspace.workspaceFolders ?? [];
  if (!folders.length)
    throw new Refusal("no workspace folder open", "open the one to work in, with File > Open Folder");
  if (folders.length === 1) return folders[0];
  noteActiveFile();
  return (lastFile && vscode.workspace.getWorkspaceFolder(lastFile)) ?? vscode.window.showWorkspaceFolderPick();
}
