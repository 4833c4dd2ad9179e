"""Real interactive shells, whose only setting is the line that docs/shell.md gives."""

import fcntl
import os
import pty
import select
import struct
import termios
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import pytest

from tests.support.machine import eventually, need
from tests.support.user import Command, write

STARTUP = {
    "bash": (".bashrc", 'eval "$(minionry shell-init bash)"'),
    "zsh": (".zshrc", 'eval "$(minionry shell-init zsh)"'),
    "fish": (".config/fish/config.fish", "minionry shell-init fish | source"),
}
# `show FILE WORD...` writes the words as the shell has understood them.
SHOW = """#!/bin/sh
file=$1; shift
printf '%s\\0' "$@" >"$file.new" && mv "$file.new" "$file"
"""
START_OF_LINE = "\x01"


class Shell:
    def __init__(self, name, home, terminal):
        self.name, self.shown = name, b""
        self._home, self._terminal, self._numbers = home, terminal, count()

    def completes(self, keys):
        """The words after `minionry` once these keys have been pressed."""
        return self._words(f"minionry {keys}{START_OF_LINE}{{show}} \r")[1:]

    def after(self, command):
        """The status of a command, and the directory in which it leaves the shell."""
        status, directory = self._words(f'{command}; {{show}} {"$status" if self.name == "fish" else "$?"} "$PWD"\r')
        return int(status), Path(directory)

    def _words(self, keys):
        file = self._home / f"words-{next(self._numbers)}"
        self._until(self._reads_keys)
        os.write(self._terminal, keys.replace("{show}", f"~/show ~/{file.name}").encode())
        self._until(file.exists)
        return os.fsdecode(file.read_bytes()).split("\0")[:-1]

    def _reads_keys(self):
        """Until then the terminal's own line editor would take them."""
        return not termios.tcgetattr(self._terminal)[3] & termios.ICANON

    def _until(self, look):
        def drained():
            while select.select([self._terminal], [], [], 0)[0]:
                self.shown += os.read(self._terminal, 65536)
            return look()

        try:
            eventually(drained)
        except AssertionError as error:
            raise AssertionError(f"{self.name} shows: {self.shown[-2000:]!r}") from error


@pytest.fixture(params=STARTUP)
def shell(request, tmp_path):
    """Open the shell in a folder."""
    name, program, home = request.param, need(request.param), tmp_path / "shell-home"
    write(home, {STARTUP[name][0]: f"{STARTUP[name][1]}\n", "show": SHOW})
    (home / "show").chmod(0o755)
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)  # or fish reads every manual page

    @contextmanager
    def opened(folder):
        near, far = pty.openpty()
        fcntl.ioctl(far, termios.TIOCSWINSZ, struct.pack("4H", 40, 200, 0, 0))
        with Command(
            [program, *["--no-globalrcs"] * (name == "zsh"), "-i"],
            cwd=folder.path,
            env=folder.user.env | {"HOME": str(home), "TERM": "xterm" if name != "fish" else "dumb"},
            stdin=far,
            stdout=far,
            stderr=far,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        ) as process:
            try:
                yield Shell(name, home, near)
            finally:
                process.kill()
                os.close(near)
                os.close(far)

    with ExitStack() as shells:
        yield lambda folder: shells.enter_context(opened(folder))
