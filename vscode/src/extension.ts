import * as vscode from "vscode";
import { createMinion, land } from "./actions";
import { Approvals } from "./approvals";
import { Changes, SCHEME } from "./changes";
import { Chat } from "./chat";
import { Daemon } from "./daemon";
import { followActiveFile, report } from "./editor";
import { Sidebar, type Work } from "./sidebar";
import { STUDIO, Studios } from "./studio";

export function activate(context: vscode.ExtensionContext) {
  const daemon = new Daemon(context.secrets);
  const approvals = new Approvals(daemon);
  const chat = new Chat(daemon, approvals);
  const sidebar = new Sidebar(daemon, approvals);
  const changes = new Changes(daemon);
  const studios = new Studios(daemon, approvals, vscode.Uri.joinPath(context.extensionUri, "dist/studio"));

  function reconnect() {
    daemon.dispose();
    sidebar.refresh(true);
  }

  const commands: Record<string, (item: { work: Work }) => unknown> = {
    ask: () => chat.ask(),
    approve: () => approvals.askAgain(),
    forget: () => chat.forget(),
    openStudio: () => studios.open(),
    createMinion: () => createMinion(daemon, approvals),
    refresh: () => sidebar.refresh(true),
    setToken: () => daemon.askForToken().then(reconnect),
    show: ({ work }) => (work.approvals[0] ? approvals.ask(work.approvals[0]) : changes.show(work)),
    showDiff: ({ work }) => changes.show(work),
    openTerminal: ({ work }) => vscode.window.createTerminal({ name: work.name, cwd: work.directory }).show(),
    openWindow: ({ work }) =>
      vscode.commands.executeCommand("vscode.openFolder", vscode.Uri.file(work.directory), { forceNewWindow: true }),
    land: ({ work }) => land(daemon, work),
  };

  context.subscriptions.push(
    daemon,
    chat,
    approvals,
    daemon.listen(approvals),
    daemon.listen(sidebar),
    followActiveFile(),
    vscode.chat.createChatParticipant("minionry.chat", chat.participate),
    vscode.window.registerTreeDataProvider("minionry.work", sidebar),
    vscode.window.registerWebviewPanelSerializer(STUDIO, studios),
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, changes),
    vscode.workspace.onDidChangeWorkspaceFolders(() => sidebar.refresh()),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("minionry.url") && reconnect()),
    ...Object.entries(commands).map(([name, act]) =>
      vscode.commands.registerCommand(`minionry.${name}`, (item: { work: Work }) =>
        Promise.resolve(item).then(act).catch(report),
      ),
    ),
  );
}
