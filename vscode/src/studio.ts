/** Studio's panels, one for each folder, and what they ask of the editor. */

import { explain, Refusal } from "minionry-web/src/api/client";
import * as vscode from "vscode";
import type { Approvals } from "./approvals";
import type { Daemon } from "./daemon";
import { saveDeliverables } from "./deliverables";
import { confirm, inert, openFolder, report, tell } from "./editor";
import type { Call, Calls, Message } from "./protocol";

export const STUDIO = "minionry.studio";

export class Studios implements vscode.WebviewPanelSerializer<string> {
  private readonly panels = new Map<string, vscode.WebviewPanel>();

  constructor(
    private readonly daemon: Daemon,
    private readonly approvals: Approvals,
    private readonly files: vscode.Uri,
  ) {}

  async open() {
    const folder = await openFolder();
    if (!folder) return;
    const shown = this.panels.get(folder.uri.fsPath);
    if (shown) return shown.reveal();
    const title = vscode.workspace.workspaceFolders?.[1] ? `Workflow Studio: ${folder.name}` : "Workflow Studio";
    this.fill(
      vscode.window.createWebviewPanel(STUDIO, title, vscode.ViewColumn.Active, { retainContextWhenHidden: true }),
      folder,
    );
  }

  deserializeWebviewPanel(panel: vscode.WebviewPanel, state: string) {
    const folder = vscode.workspace.workspaceFolders?.find(({ uri }) => encodeURIComponent(uri.fsPath) === state);
    if (folder) this.fill(panel, folder);
    else panel.dispose();
    return Promise.resolve();
  }

  private fill(panel: vscode.WebviewPanel, folder: vscode.WorkspaceFolder) {
    const { webview } = panel;
    const post = (message: Message) =>
      void (this.panels.get(folder.uri.fsPath) === panel && webview.postMessage(message));
    const phases = new Phases();
    const lines = new Map<number, AbortController>();
    const listening = this.daemon.listen({
      // Agents' words, which are most of the log, are nothing to Studio.
      events: (events) => events.some(({ kind }) => !/^minion\.(text|thought|tool)$/.test(kind)) && post({ events }),
      connection: (up) => post({ up }),
    });
    this.panels.set(folder.uri.fsPath, panel);
    panel.onDidDispose(() => {
      this.panels.delete(folder.uri.fsPath);
      listening.dispose();
      phases.end();
      lines.forEach((line) => line.abort()); // or an agent would go on with a plan that nobody will see
    });
    webview.onDidReceiveMessage(async ({ id, method, given }: Call) => {
      const line = new AbortController();
      const calls = { ...this.callsFor(folder, phases, line.signal), abort: (id: number) => lines.get(id)?.abort() };
      lines.set(id, line);
      try {
        post({ id, result: await (calls[method] as (...given: unknown[]) => unknown)(...given) });
      } catch (error) {
        post({ id, error: explain(error as Error) });
      }
      lines.delete(id);
    });
    const file = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(this.files, name)).toString();
    const source = webview.cspSource;
    webview.options = { enableScripts: true, enableForms: true, localResourceRoots: [this.files] };
    webview.html = `<!doctype html>
      <html lang="en">
        <meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${source}; style-src ${source} 'unsafe-inline'">
        <link rel="stylesheet" href="${file("studio.css")}">
        <div id="root" data-folder="${encodeURIComponent(folder.uri.fsPath)}"></div>
        <script type="module" src="${file("studio.js")}"></script>
      </html>`;
  }

  private callsFor(folder: vscode.WorkspaceFolder, phases: Phases, signal: AbortSignal): Omit<Calls, "abort"> {
    return {
      project: () => this.approvals.watch(folder),
      request: async (method, target, body) => {
        if (!target.startsWith("/api/")) throw new Refusal(`Studio has no business with ${target}`, "");
        const isAsked = method === "POST" ? !target.endsWith("/validate") : target.startsWith("/api/workflows");
        // What Studio reads by itself must not bring back a daemon that the user has stopped.
        if (!this.daemon.isUp && !isAsked) throw new Refusal("the daemon is not running", "run Minionry: Refresh");
        const response = await this.daemon.request(method, target, body, signal);
        return { status: response.status, body: await response.text() };
      },
      async pickFile(title, files) {
        const items = files.map(({ value, label, detail }) => ({ value, label, description: detail }));
        return (await vscode.window.showQuickPick(items, { title, ignoreFocusOut: true }))?.value;
      },
      async nameFile(title, value) {
        return vscode.window.showInputBox({
          title,
          value,
          prompt: "It goes into .minionry/workflows/.",
          ignoreFocusOut: true,
        });
      },
      confirm,
      fileSaved(path) {
        tell("info", `Saved ${path}`);
        vscode.window
          .showTextDocument(vscode.Uri.file(path), { viewColumn: vscode.ViewColumn.Beside })
          .then(undefined, report);
      },
      saveDeliverables: (execution, filename) => saveDeliverables(this.daemon, folder, execution, filename),
      notify(kind, text, hint) {
        if (kind === "progress") return phases.show(text);
        phases.end();
        tell(kind, text, hint);
      },
    };
  }
}

/** One notification that follows an execution's phases, since one for each would bury the editor. */
class Phases {
  private progress?: vscode.Progress<{ message: string }>;
  private finish?: () => void;

  show(text: string) {
    if (!this.progress) {
      void vscode.window.withProgress(
        { location: vscode.ProgressLocation.Notification, title: "Workflow" },
        (progress) => {
          this.progress = progress;
          return new Promise<void>((resolve) => (this.finish = resolve));
        },
      );
    }
    this.progress?.report({ message: inert(text) });
  }

  end() {
    this.finish?.();
    this.progress = undefined;
  }
}
