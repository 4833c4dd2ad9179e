"""One viewer of a terminal: a tmux client on a pty of its own.

tmux draws the screen anew for each, so nothing is replayed. The pty is read only as fast as the viewer takes it;
tmux drops what a client cannot keep up with and redraws later, so a slow viewer costs the others nothing.
"""

import asyncio
import os
import signal
import subprocess
import termios
from contextlib import suppress

from minionry.errors import Fault, MinionryError
from minionry.terminals import tmux
from minionry.terminals.programs import ready

_FRAME_BYTES = 65_536
_FLOOD_BYTES, _FLOOD_SECONDS = 1024, 0.01


class Viewer:
    """Lives on the event loop. If the daemon dies, the pty closes and tmux drops the client."""

    def __init__(self, server: tmux.Server, columns: int, rows: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._flooding = False
        self._pty, device = os.openpty()
        try:
            os.set_blocking(self._pty, False)
            termios.tcsetwinsize(self._pty, (rows, columns))
            self._client = subprocess.Popen(
                server.attach_command(tmux.BARE, "-T", "RGB"),
                cwd=server.folder,
                env={**tmux.client_environment(), "TERM": "xterm-256color"},
                stdin=device,
                stdout=device,
                stderr=device,
                start_new_session=True,
            )
        except OSError as error:
            os.close(self._pty)
            raise MinionryError(f"cannot run {server.program}: {error}", "minionry doctor", Fault.BROKEN) from error
        finally:
            os.close(device)

    async def read(self) -> bytes:
        """The next output; nothing once the client has ended."""
        if self._flooding:
            await asyncio.sleep(_FLOOD_SECONDS)  # few large frames leave the event loop to other terminals' keys
        output = b""
        while len(output) < _FRAME_BYTES:
            try:
                chunk = os.read(self._pty, _FRAME_BYTES)
            except BlockingIOError:
                if output:
                    break
                await ready(self._pty, self._loop.add_reader, self._loop.remove_reader)
                continue
            except OSError:  # Linux reports a closed pty as an error, and macOS as an empty read
                break
            if not chunk:
                break
            output += chunk
        self._flooding = len(output) > _FLOOD_BYTES
        return output

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        with suppress(OSError):  # the client has ended, which `read` reports
            while rest:
                try:
                    rest = rest[os.write(self._pty, rest) :]
                except BlockingIOError:
                    await ready(self._pty, self._loop.add_writer, self._loop.remove_writer)

    def resize(self, columns: int, rows: int) -> None:
        with suppress(termios.error):
            termios.tcsetwinsize(self._pty, (rows, columns))
        self._client.send_signal(signal.SIGWINCH)  # the pty is not its controlling terminal, so the system sends none

    async def close(self) -> None:
        """Nobody may still be reading or writing."""
        os.close(self._pty)
        self._client.kill()
        await asyncio.to_thread(self._client.wait)
