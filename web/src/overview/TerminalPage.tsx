import { FitAddon } from "@xterm/addon-fit";
import { Terminal as Screen } from "@xterm/xterm";
import "@xterm/xterm/css/xterm.css";
import { SquareTerminal } from "lucide-react";
import { useEffect, useRef } from "react";
import { useTerminals } from "../api/lists";
import type { Project } from "../api/types";
import { Gone } from "../shell/Gone";
import { Page } from "../shell/Page";
import { pageOf } from "../shell/places";
import { openSocket, useSession } from "../shell/session";
import { Menu, PathText, Pending, State } from "../ui/parts";
import { destroyTerminal } from "./actions";

export default function TerminalPage({ project, id }: { project: Project; id: string }) {
  const terminals = useTerminals();
  const terminal = terminals.data?.find((each) => each.id === id);
  if (!terminal && (!terminals.data || terminals.isFetching)) return <Pending query={terminals} />;
  if (!terminal || terminal.state === "lost") {
    return (
      <Gone
        project={project}
        name={terminal?.name ?? "Terminal"}
        icon={SquareTerminal}
        fate="This terminal has gone"
        onward={{ href: pageOf(project.id), label: "Start another from the overview" }}
      />
    );
  }
  return (
    <Page
      fills
      project={project}
      title={terminal.name}
      beside={
        <>
          <State state={terminal.state} />
          <span className="facts wide-only">
            <PathText path={terminal.working_directory} />
          </span>
        </>
      }
      actions={
        <Menu label="Actions" items={[{ label: "Destroy", danger: true, act: () => destroyTerminal(terminal) }]} />
      }
    >
      <Viewer id={id} />
    </Page>
  );
}

const RETRY_MS = 1000;

function Viewer({ id }: { id: string }) {
  const holder = useRef<HTMLDivElement>(null);
  const offline = useSession((session) => session.offline);
  useEffect(() => {
    if (offline || !holder.current) return;
    const { fontFamily, backgroundColor: background } = getComputedStyle(holder.current);
    // tmux keeps the scrollback, and draws everything again for a new viewer.
    const screen = new Screen({
      fontFamily,
      fontSize: 13,
      scrollback: 0,
      theme: { background },
      minimumContrastRatio: 4.5,
    });
    const fit = new FitAddon();
    screen.loadAddon(fit);
    screen.open(holder.current);
    fit.fit();
    screen.focus();

    let socket: WebSocket;
    let retry: number | undefined;
    const send = (message: string | Uint8Array<ArrayBuffer>) =>
      socket.readyState === WebSocket.OPEN && socket.send(message);
    const resize = () => send(JSON.stringify({ type: "resize", cols: screen.cols, rows: screen.rows }));
    function connect() {
      socket = openSocket(`/api/terminals/${id}/socket?cols=${screen.cols}&rows=${screen.rows}`);
      socket.onopen = resize;
      socket.onmessage = ({ data }: MessageEvent<ArrayBuffer>) => screen.write(new Uint8Array(data));
      socket.onclose = () => (retry = setTimeout(connect, RETRY_MS));
    }
    connect();
    screen.onData((data) => send(new TextEncoder().encode(data)));
    screen.onBinary((data) => send(Uint8Array.from(data, (character) => character.charCodeAt(0))));
    screen.onResize(resize);
    const watcher = new ResizeObserver(() => fit.fit());
    watcher.observe(holder.current);
    return () => {
      clearTimeout(retry);
      watcher.disconnect();
      socket.onclose = null;
      socket.close();
      screen.dispose();
    };
  }, [id, offline]);
  return (
    <div className="terminal-frame">
      <div ref={holder} />
    </div>
  );
}
