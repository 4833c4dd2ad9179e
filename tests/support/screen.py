"""A command in a real terminal."""

import fcntl
import os
import pty
import select
import struct
import termios

from tests.support.machine import eventually


class Screen:
    def __init__(self, folder, *arguments, env=None):
        self._near, far = pty.openpty()
        fcntl.ioctl(far, termios.TIOCSWINSZ, struct.pack("4H", 40, 140, 0, 0))
        self.shown = b""
        self.process = folder.start(
            *arguments,
            env={"TERM": "xterm-256color", **(env or {})},
            stdin=far,
            stdout=far,
            stderr=far,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self._far = far

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._near)
        os.close(self._far)

    def text(self):
        while select.select([self._near], [], [], 0)[0]:
            self.shown += os.read(self._near, 65536)
        return self.shown.decode(errors="replace")

    def wait_for(self, text, times=1):
        eventually(lambda: self.text().count(text) >= times)

    def type(self, keys):
        os.write(self._near, keys.encode())

    def exit_status(self):
        eventually(lambda: self.text() is not None and self.process.poll() is not None, 90)
        self.text()
        return self.process.returncode
