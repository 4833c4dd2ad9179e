"""Looking at terminals as a user does: through `read`, through a WebSocket, and through a pty."""

import json
import os
import select
import termios
from contextlib import contextmanager, suppress

import psutil
import pyte
from websockets.sync.client import connect

from tests.support.machine import eventually, need

BASH = ("bash", "--norc")


def servers(user):
    """The tmux processes of this user's home."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name().startswith("tmux") and process.cwd() == str(user.home / "terminals"):
                found.append(process)
    return found


@contextmanager
def with_terminals(user):
    """Terminals outlive the daemon, so a test has to end its own."""
    user.env["PATH"] += os.pathsep + os.path.dirname(need("tmux"))
    try:
        yield
    finally:
        for terminal in user.at(user.root).json("terminal", "list", "--all"):
            user.at(user.root).ok("terminal", "destroy", terminal["id"], "--force")
        eventually(lambda: not servers(user))


def start(folder, name, *command, env=None):
    """A terminal in the folder itself."""
    return json.loads(folder.ok("terminal", "new", name, "--dir", ".", "--json", "--", *command, env=env).stdout)


def shows(folder, name, text):
    return eventually(lambda: (screen := folder.json("terminal", "read", name)["text"]) and text in screen and screen)


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def open_socket(user, terminal, query="cols=80&rows=24", **options):
    address = user.daemon()
    options.setdefault("subprotocols", ["minionry", f"bearer.{address.token}"])
    url = f"{address.url.replace('http', 'ws')}/api/terminals/{terminal['id']}/socket?{query}"
    return connect(url, proxy=None, close_timeout=0.1, **options)


class Emulator(pyte.Screen):
    """Adds the scrolling by several lines that tmux uses when output comes in bursts."""

    def scroll_up(self, count=1):
        self._scroll(self.index, self.margins.bottom if self.margins else self.lines - 1, count)

    def scroll_down(self, count=1):
        self._scroll(self.reverse_index, self.margins.top if self.margins else 0, count)

    def _scroll(self, step, edge, count):
        row, self.cursor.y = self.cursor.y, edge
        for _ in range(count or 1):
            step()
        self.cursor.y = row

    def report_device_status(self, *_, **__):
        pass


class Sequences(pyte.ByteStream):
    csi = pyte.ByteStream.csi | {"S": "scroll_up", "T": "scroll_down"}
    events = pyte.ByteStream.events | {"scroll_up", "scroll_down"}


class Display:
    """A terminal emulator, which draws whatever `receive` gives it."""

    def __init__(self, receive, columns=80, rows=24):
        self.receive = receive
        self.screen = Emulator(columns, rows)
        self.raw = b""
        self._stream = Sequences(self.screen)

    def shows(self, text):
        while text not in "\n".join(self.screen.display):
            data = self.receive()
            self.raw += data
            self._stream.feed(data)
        return [line.rstrip() for line in self.screen.display]


def display(socket):
    return Display(lambda: socket.recv(timeout=20))


@contextmanager
def on_a_pty(folder, *arguments, env=None):
    """Run a command as in a terminal window: its process, the window's keyboard, and its display."""
    keyboard, device = os.openpty()
    termios.tcsetwinsize(keyboard, (24, 80))

    def receive():
        assert select.select([keyboard], [], [], 20)[0], "\n".join(window.screen.display)
        return os.read(keyboard, 65536)

    window = Display(receive)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    environment = {"TERM": "xterm-256color"} | (env or {})
    with folder.start(*arguments, env=environment, preexec_fn=lambda: os.login_tty(os.dup(0)), **streams) as process:
        try:
            yield process, keyboard, window
        finally:
            process.kill()
            os.close(keyboard)
            os.close(device)
