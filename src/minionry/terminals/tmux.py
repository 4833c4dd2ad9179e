"""The only code that runs tmux. Everything here blocks.

Each terminal has a server of its own. A server hands the environment that it started with to its program, so none
passes through a command line or a file, and none reaches another terminal. It is also single-threaded, so a flood
in a shared one would delay everybody's keys.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import termios
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from minionry.errors import Fault, MinionryError
from minionry.processes import TAG, Environment
from minionry.terminals.records import Label

MARK = "MINIONRY_TERMINAL"
# Two sessions show the one window: with a status line for `attach`, and without for the WebSocket.
ATTACHED, BARE = "attached", "bare"

_CONFIG = Path(__file__).with_name("tmux.conf")
_INSTALL = "install tmux 3.2 or newer: sudo apt install tmux, or brew install tmux"
_LABEL, _SCRIPT = "MINIONRY_TERMINAL_LABEL", "MINIONRY_TERMINAL_SCRIPT"
# The daemon ends whatever bears its tag, and the rest describe the caller's own terminal.
_DROPPED = (TAG, "TMUX", "TMUX_PANE", "STY", "COLUMNS", "LINES")
_PANE = "%0"
_PATIENCE_SECONDS = 10
_KEY = re.compile(
    r"([CMS]-)*([!-~]|F[1-9]|F1[0-2]|Enter|Escape|B?Tab|B?Space|Up|Down|Left|Right|Home|End|Page(Up|Down)|Insert|Delete)"
)


class Gone(MinionryError):
    """No server listens on the terminal's socket."""


@dataclass(frozen=True)
class Pane:
    server: int
    pid: int
    device: str
    closed: bool
    exit_status: int | None


def find(environment: Environment) -> str:
    if program := shutil.which("tmux", path=environment.get("PATH", os.defpath)):
        return os.path.abspath(program)
    raise MinionryError("terminals need tmux, which is not on your PATH; everything else works without it", _INSTALL)


def version(program: str) -> str:
    said = _run([program, "-V"], "/", {}).stdout.decode(errors="replace").strip()
    number = re.match(r"tmux (?:next-)?(\d+)\.(\d+)", said)
    if number and (int(number[1]), int(number[2])) < (3, 2):
        raise MinionryError(f"{program} is {said}, which is too old for terminals", _INSTALL)
    return said


@dataclass(frozen=True)
class Server:
    """tmux runs in `folder` and gets the socket's bare name, because a socket's path is limited to about 100 bytes."""

    program: str
    folder: Path
    id: str

    def command(self, *arguments: str) -> list[str]:
        """To be run in `folder`. It never starts a server."""
        return [self.program, "-u", "-N", "-S", self.id, *arguments]

    def attach_command(self, session: str, *options: str) -> list[str]:
        return self.command(*options, "attach-session", "-E", "-t", session)

    def start(self, label: Label, command: Sequence[str], environment: Environment) -> None:
        # A shell changes the directory, because tmux falls back to the home when it cannot. It reads its script
        # from a variable, because tmux interprets its own arguments and limits them to 16 kB.
        directory = shlex.quote(str(label.terminal.working_directory))
        script = f"cd {directory} && unset {_LABEL} {_SCRIPT} TMUX TMUX_PANE OLDPWD && exec {shlex.join(command)}"
        variables = {name: value for name, value in environment.items() if name not in _DROPPED}
        variables |= {MARK: self.id, _SCRIPT: script, _LABEL: label.model_dump_json().encode().hex()}
        arguments = [self.program, "-u", "-f", str(_CONFIG), "-S", self.id]
        arguments += ["new-session", "-d", "-s", ATTACHED, "-n", label.terminal.name, "-x", "120", "-y", "40"]
        arguments += ["/bin/sh", "-c", f'eval "${_SCRIPT}"', ";"]
        arguments += ["new-session", "-d", "-s", BARE, "-t", ATTACHED, "-x", "120", "-y", "40", ";"]
        arguments += ["set-option", "-t", BARE, "status", "off"]
        result = _run(arguments, self.folder, variables)
        if result.returncode or result.stderr:  # it exits with 0 when it cannot make its socket
            version(self.program)
            said = result.stderr.decode(errors="replace").strip()
            raise MinionryError(f"tmux did not start in {self.folder}: {said}", "minionry doctor", Fault.BROKEN)

    def label(self) -> Label:
        return Label.model_validate_json(bytes.fromhex(self._ask("show-environment", "-g", _LABEL).partition("=")[2]))

    def pane(self) -> Pane:
        fields = "#{pid},#{pane_pid},#{pane_tty},#{pane_dead},#{pane_dead_status},#{pane_dead_signal}"
        server, pid, device, dead, status, killer = self._ask("display-message", "-pt", _PANE, fields).split(",")
        if killer := killer.strip().upper():  # a number or a name, by platform
            status = str(128 + (int(killer) if killer.isdecimal() else getattr(signal, f"SIG{killer}", 0)))
        return Pane(int(server), int(pid), device, dead == "1", int(status) if status else None)

    def ended_pane(self) -> Pane:
        """The pane of a program that seems to have ended, once tmux has its status and the last of its output."""
        deadline = time.monotonic() + 1
        while ((pane := self.pane()).exit_status is None or not pane.closed) and time.monotonic() < deadline:
            with suppress(OSError):
                os.kill(pane.server, signal.SIGCHLD)  # a tmux built with utempter can miss the real one
            time.sleep(0.01)
        return pane

    def screen(self, history: int) -> str:
        """Plain text, with wrapped lines joined."""
        text = self._ask("capture-pane", "-pJ", "-t", _PANE, "-S", str(-history))
        return "\n".join(line.rstrip(" ") for line in text.split("\n")).rstrip("\n")

    def type(self, text: str) -> None:
        """Through a buffer, so that no text is taken for a key's name, an option or a format, or shows in `ps`."""
        data = text.replace("\r\n", "\n").encode()
        self._require_room(data)
        # As a paste, a line break does not submit half of the text and a tab does not complete it. Anything else is
        # typed, because an editor would insert a pasted command instead of obeying it.
        paste = f"paste-buffer -d {'-p' * (chr(10) in text or chr(9) in text)} -b typed -t {_PANE}"
        unless_ended = ["if-shell", "-F", "-t", _PANE, "#{pane_dead}", "delete-buffer -b typed", paste]
        self._ask("load-buffer", "-b", "typed", "-", ";", *unless_ended, data=data)

    def press(self, keys: Sequence[str]) -> None:
        if unknown := [key for key in keys if not _KEY.fullmatch(key)]:
            hint = "name keys like C-c, M-x, Escape, Enter, Tab, BSpace, Up, PageDown, F5 or q"
            raise MinionryError(f'"{unknown[0][:40]}" is not a key', hint, Fault.INVALID)
        # A viewer who has scrolled back would otherwise get the keys.
        escaped = (key.replace(";", r"\;") for key in keys)
        self._ask("copy-mode", "-q", "-t", _PANE, ";", "send-keys", "-t", _PANE, "--", *escaped)

    def _require_room(self, data: bytes) -> None:
        """The system silently cuts a long line that is typed to a program which leaves line editing to it."""
        longest = max(map(len, data.splitlines()), default=0)
        most = 4095 if os.uname().sysname == "Linux" else 1023
        if longest <= most:
            return
        with suppress(OSError, termios.error), open(os.open(self.pane().device, os.O_RDONLY | os.O_NOCTTY)) as device:
            if termios.tcgetattr(device)[3] & termios.ICANON:
                message = f"a line of {longest} bytes would be cut: the program now reads lines of at most {most}"
                raise MinionryError(message, "wait for its prompt, break the line up, or put the text in a file")

    def _ask(self, *arguments: str, data: bytes = b"") -> str:
        result = _run(self.command(*arguments), self.folder, {}, data)
        if not result.returncode:
            return result.stdout.decode(errors="replace")
        said = result.stderr.decode(errors="replace").strip()
        hint = f"minionry terminal destroy {self.id}"
        if re.search("no server running|No such file|Connection refused|server exited|lost server", said):
            raise Gone("the terminal's tmux server has gone, and its screen with it", hint)
        raise MinionryError(f"tmux failed: {said}", hint, Fault.BROKEN)


def client_environment() -> dict[str, str]:
    """A client starts no program, so it needs only what tmux itself does: a locale, and terminal descriptions."""
    return {name: value for name, value in os.environ.items() if name.startswith(("LANG", "LC_CTYPE", "TERMINFO"))}


def _run(
    command: Sequence[str], folder: Path | str, environment: Environment, data: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env=environment or client_environment(),
            input=data,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired as error:
        message = f"tmux did not answer within {_PATIENCE_SECONDS} seconds"
        raise MinionryError(message, "try again, or: minionry terminal destroy NAME", Fault.BROKEN) from error
    except OSError as error:
        message = f"cannot run {command[0]} in {folder}: {error.strerror}"
        raise MinionryError(message, "minionry doctor", Fault.BROKEN) from error
