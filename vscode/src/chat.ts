/** `@minionry` in the Chat panel, and the command that does the same without it. */

import { explain, Refusal } from "minionry-web/src/api/client";
import * as vscode from "vscode";
import type { Approvals } from "./approvals";
import { type Daemon, serverEvents, setting } from "./daemon";
import { openFolder } from "./editor";

interface Said {
  role: "user" | "assistant";
  content: string;
}

interface Chunk {
  id?: string;
  choices?: { delta: { content?: string } }[];
  error?: { message: string };
}

export class Chat {
  private readonly output = vscode.window.createOutputChannel("Minionry", "markdown");
  private readonly asked = new Map<string, Said[]>();

  constructor(
    private readonly daemon: Daemon,
    private readonly approvals: Approvals,
  ) {}

  readonly participate: vscode.ChatRequestHandler = async (request, { history }, stream, token) => {
    const earlier = history.map((turn): Said => {
      if (turn instanceof vscode.ChatRequestTurn) return { role: "user", content: turn.prompt };
      const parts = turn.response.filter((part) => part instanceof vscode.ChatResponseMarkdownPart);
      return { role: "assistant", content: parts.map((part) => part.value.value).join("") };
    });
    try {
      const folder = await openFolder();
      const content = [request.prompt, ...request.references.flatMap(({ value }) => attached(value))].join("\n\n");
      if (folder)
        await this.converse(folder, [...earlier, { role: "user", content }], (text) => stream.markdown(text), token);
      return {};
    } catch (error) {
      const { message, hint } = explain(error as Error);
      return { errorDetails: { message: hint ? `${message}: ${hint}` : message } };
    }
  };

  async ask() {
    const folder = await openFolder();
    const title = `Ask Minionry in ${folder?.name}`;
    const content = folder && (await vscode.window.showInputBox({ title, ignoreFocusOut: true }));
    if (!folder || !content?.trim()) return;
    const answer: Said = { role: "assistant", content: "" };
    const messages: Said[] = [...(this.asked.get(folder.uri.fsPath) ?? []), { role: "user", content }];
    this.asked.set(folder.uri.fsPath, [...messages, answer]);
    this.output.show(true);
    this.output.appendLine(`# ${content}\n`);
    const write = (text: string) => {
      answer.content += text;
      this.output.append(text);
    };
    const progress = {
      location: vscode.ProgressLocation.Notification,
      title: "Minionry is working",
      cancellable: true,
    };
    try {
      await vscode.window.withProgress(progress, (_, token) => this.converse(folder, messages, write, token));
    } finally {
      this.output.appendLine("\n");
    }
  }

  forget() {
    this.asked.clear();
    this.output.clear();
  }

  dispose() {
    this.output.dispose();
  }

  /** Hanging up is what cancels the agent's turn. */
  private async converse(
    folder: vscode.WorkspaceFolder,
    messages: Said[],
    write: (text: string) => void,
    token: vscode.CancellationToken,
  ) {
    const line = new AbortController();
    token.onCancellationRequested(() => line.abort());
    const body = JSON.stringify({
      model: setting("agent"),
      messages,
      stream: true,
      working_directory: folder.uri.fsPath,
    });
    try {
      await this.approvals.watch(folder);
      const response = await this.daemon.request("POST", "/v1/chat/completions", body, line.signal);
      if (!response.ok) throw new Refusal(((await response.json()) as Chunk).error?.message ?? response.statusText, "");
      for await (const { data } of serverEvents(response)) {
        if (data === "[DONE]") return;
        const { choices, error } = JSON.parse(data) as Chunk;
        if (error) throw new Refusal(error.message, "");
        write(choices?.[0]?.delta.content ?? "");
      }
      throw new Refusal("the daemon stopped in mid-answer", "ask again");
    } catch (error) {
      if (!token.isCancellationRequested) throw error;
      write("\n\n> Cancelled.");
    }
  }
}

/** A file by its place in the folder, which is the same in a container. */
function attached(value: unknown) {
  const uri = value instanceof vscode.Location ? value.uri : value;
  if (!(uri instanceof vscode.Uri)) return typeof value === "string" ? value : [];
  const lines =
    value instanceof vscode.Location ? `, lines ${value.range.start.line + 1} to ${value.range.end.line + 1}` : "";
  return `The user points to ${vscode.workspace.asRelativePath(uri, false)}${lines}.`;
}
