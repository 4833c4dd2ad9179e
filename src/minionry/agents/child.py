"""An agent's process, seen from the event loop.

asyncio's own subprocesses do not fit: they start on the loop, where a hung mount would stall the daemon, and they
count as running for as long as any background descendant holds one of their pipes.
"""

import asyncio
import errno
import fcntl
import io
import os
import signal
import struct
import subprocess
import tempfile
import termios
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO

import psutil

from minionry.errors import MinionryError
from minionry.processes import Environment, ProcessTree, session_members, tagged

_CHUNK_BYTES = 65_536
_MAX_CAPTURE_BYTES = 16_000_000
_Stream = int | IO[bytes]
_Started = tuple[subprocess.Popen[bytes], ProcessTree]


class Output:
    """What a child writes to one pipe. It ends when the child does, whoever else still holds the pipe."""

    def __init__(self, pipe: IO[bytes] | None, exited: asyncio.Future[int]) -> None:
        self._pipe = pipe or io.BytesIO()
        if pipe:
            os.set_blocking(pipe.fileno(), False)
        else:
            self._pipe.close()  # the stream goes elsewhere, so there is nothing to read
        self._exited = exited
        self._left: int | None = None  # once the child has exited: the bytes that it left in the pipe
        self._loop = exited.get_loop()

    async def read(self) -> bytes:
        """The next piece, or nothing at the end."""
        while not self._pipe.closed:
            await asyncio.sleep(0)  # a child that never pauses must not keep the loop to itself
            if self._pipe.closed:
                break
            if self._exited.done() and self._left is None:
                self._left = struct.unpack("i", fcntl.ioctl(self._pipe, termios.FIONREAD, bytes(4)))[0]
            if self._left == 0:
                break
            try:
                data = os.read(self._pipe.fileno(), min(self._left or _CHUNK_BYTES, _CHUNK_BYTES))
            except BlockingIOError:
                await self._readable()
                continue
            if self._left is not None:
                self._left -= len(data)
            return data
        return b""

    async def _readable(self) -> None:
        ready: asyncio.Future[int] = self._loop.create_future()
        self._loop.add_reader(self._pipe, lambda: None if ready.done() else ready.set_result(0))
        try:
            await asyncio.wait((ready, self._exited), return_when=asyncio.FIRST_COMPLETED)
        finally:
            if not self._pipe.closed:
                self._loop.remove_reader(self._pipe)

    def discard_the_rest(self) -> None:
        """Keep emptying the pipe, since a closed one would kill a background process at its next write."""

        def discard() -> None:
            try:
                if not os.read(self._pipe.fileno(), _CHUNK_BYTES):
                    self.close()
            except BlockingIOError:
                pass

        if not self._pipe.closed:
            self._loop.add_reader(self._pipe, discard)

    def close(self) -> None:
        if not self._pipe.closed:
            self._loop.remove_reader(self._pipe)
            self._pipe.close()


class Child:
    def __init__(
        self,
        process: subprocess.Popen[bytes],
        tree: ProcessTree,
        exited: asyncio.Future[int],
        orphans: list[psutil.Process],
    ) -> None:
        self.tree = tree
        self.exited = exited
        self._orphans = orphans  # what was left in its session when it exited, which may bear no other sign
        self.stdin = process.stdin
        self.stdout = Output(process.stdout, exited)
        self.stderr = Output(process.stderr, exited)

    @classmethod
    async def start(
        cls,
        command: Sequence[str],
        directory: Path,
        environment: Environment,
        *,
        stdin: _Stream = subprocess.DEVNULL,
        stdout: _Stream = subprocess.PIPE,
        stderr: _Stream = subprocess.PIPE,
    ) -> "Child":
        started: Future[_Started] = Future()
        exited: Future[int] = Future()
        exited.set_running_or_notify_cancel()
        orphans: list[psutil.Process] = []

        def run() -> None:
            try:
                process, tree = _spawn(command, directory, environment, (stdin, stdout, stderr))
            except Exception as error:
                if started.set_running_or_notify_cancel():
                    started.set_exception(error)
                return
            if started.set_running_or_notify_cancel():
                started.set_result((process, tree))
            else:
                _abandon(process, tree)
            status = process.wait()
            orphans.extend(session_members(process.pid))
            exited.set_result(status)

        threading.Thread(target=run, name="agent process", daemon=True).start()
        try:
            process, tree = await asyncio.wrap_future(started)
        except asyncio.CancelledError:
            if not started.cancel() and started.exception() is None:
                await asyncio.to_thread(_abandon, *started.result())
            raise
        return cls(process, tree, asyncio.wrap_future(exited), orphans)

    async def left_something(self) -> bool:
        """Whether anything that it started still runs."""
        return bool(await asyncio.to_thread(self.tree.members, self._orphans))

    async def end(self) -> None:
        """End it and all that it started."""
        await _in_own_thread(lambda: self.tree.end(self._orphans))
        await asyncio.wait((self.exited,), timeout=1)
        self.close_pipes()

    def close_pipes(self) -> None:
        self.stdout.close()
        self.stderr.close()


async def _in_own_thread(end: Callable[[], None]) -> None:
    # Ending must not wait for a turn in the loop's shared pool, where a cancellation would also call it off.
    ended: Future[None] = Future()
    ended.set_running_or_notify_cancel()

    def run() -> None:
        try:
            end()
        finally:
            ended.set_result(None)

    threading.Thread(target=run, name="ending processes").start()
    await asyncio.wrap_future(ended)


def _abandon(process: subprocess.Popen[bytes], tree: ProcessTree) -> None:
    """End a process that was cancelled while it started."""
    tree.end()
    for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
        pipe.close()


def _spawn(command: Sequence[str], directory: Path, environment: Environment, streams: Sequence[_Stream]) -> _Started:
    environment = {**tagged(environment), "PWD": str(directory)}
    try:
        process = subprocess.Popen(
            command,
            cwd=directory,
            env=environment,
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            bufsize=0,
            start_new_session=True,
        )
    except OSError as error:
        require_directory(directory)
        reason = "the interpreter on its first line is missing" if error.errno == errno.ENOENT else error.strerror
        raise MinionryError(f"cannot run {command[0]}: {reason}", "minionry doctor") from error
    except ValueError as error:
        raise MinionryError(f"cannot run {command[0]}: {error}", "correct the command or its environment") from error
    return process, ProcessTree.of(process.pid, environment)


def require_directory(directory: Path) -> tuple[int, int]:
    """Raise unless a process can run in the directory. Returns what tells it from a later one of the same name."""
    try:
        found = os.stat(os.path.join(directory, "."))
    except OSError as error:
        reason = "no longer exists" if error.errno == errno.ENOENT else f"cannot be entered: {error.strerror}"
        raise MinionryError(
            f"the working directory {directory} {reason}", "bring it back, or start a new minion elsewhere"
        ) from error
    return found.st_dev, found.st_ino


async def capture(command: Sequence[str], directory: Path, environment: Environment) -> tuple[int, str, str]:
    """The exit status, output and last errors of a short command. Nothing that it started outlives the call."""
    # A file, because JavaScript programs exit without waiting for a full pipe to empty.
    with tempfile.TemporaryFile() as output:
        child = await Child.start(command, directory, environment, stdout=output)
        try:
            errors = b""
            while data := await child.stderr.read():
                errors = (errors + data)[-2000:]
            status = await asyncio.shield(child.exited)
        finally:
            await child.end()
        output.seek(0)
        return status, output.read(_MAX_CAPTURE_BYTES).decode(errors="replace"), errors.decode(errors="replace")


def describe_exit(status: int) -> str:
    """`exited with status 3`, or `was killed by SIGKILL`."""
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by {next((known.name for known in signal.Signals if known == -status), f'signal {-status}')}"
