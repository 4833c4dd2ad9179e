"""A terminal's program: finding it, hearing of its end, and ending it with everything that it started."""

import asyncio
import os
import pwd
import select
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from minionry.errors import Fault, MinionryError
from minionry.processes import TAG, Environment, ProcessTree
from minionry.terminals.records import Terminal
from minionry.terminals.tmux import MARK


def resolve(command: Sequence[str], directory: Path, environment: Environment) -> list[str]:
    """The command with its program's full path. Without one, the user's shell."""
    name, *arguments = command or [environment.get("SHELL") or _login_shell()]
    path = os.pathsep.join(str(directory / entry) for entry in environment.get("PATH", os.defpath).split(os.pathsep))
    if found := shutil.which(str(directory / name) if "/" in name else name, path=path):
        return [found, *arguments]
    problem = f"is not an executable file, seen from {directory}" if "/" in name else "is not on your PATH"
    hint = "check its name; for a shell command, write: -- sh -c 'COMMAND'" if command else "set SHELL to your shell"
    raise MinionryError(f'"{name[:200]}" {problem}', hint, Fault.INVALID)


def start_time(pid: int) -> float | None:
    """None unless the process is alive."""
    with suppress(psutil.Error, ValueError):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return process.create_time()
    return None


async def ending(pid: int) -> None:
    """Return when a process ends. It is tmux's child and not ours, so the kernel is asked to tell."""
    try:
        if sys.platform == "linux":
            descriptor = os.pidfd_open(pid)
        else:
            queue = select.kqueue()
            queue.control([select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)], 0)
            descriptor = os.dup(queue.fileno())
            queue.close()
    except ProcessLookupError:
        return
    loop = asyncio.get_running_loop()
    try:
        await ready(descriptor, loop.add_reader, loop.remove_reader)
    finally:
        os.close(descriptor)


async def ready(descriptor: int, watch: Callable[[int, Callable[[], None]], None], stop: Callable[[int], bool]) -> None:
    """Wait until a descriptor can be read or written, with the event loop's pair of methods for that."""
    event = asyncio.Event()
    watch(descriptor, event.set)
    try:
        await event.wait()
    finally:
        stop(descriptor)


def end(terminal: Terminal) -> None:
    """Its server too, and whatever has left its session but still bears its mark."""
    marked = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            environment = process.environ()
            # The daemon and its minions inherit the mark from a command that was typed in the terminal.
            if environment.get(MARK) == terminal.id and TAG not in environment and pid != os.getpid():
                marked.append(process)
    ProcessTree(terminal.pid, terminal.started, terminal.id).end(marked)


def _login_shell() -> str:
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"
    return "/bin/sh"
