"""Running a repository's own programs to their end: setup, teardown, check and git hooks."""

import fcntl
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from minionry import sandbox
from minionry.config import user_config
from minionry.git import repository, worktrees
from minionry.git.run import Git
from minionry.home import Home
from minionry.masking import Mask
from minionry.processes import LOW_PRIORITY, TAG, Environment, ProcessTree, tagged
from minionry.store.children import Children
from minionry.workspaces.records import Tree

_KEPT_BYTES = 8000
_MOST_BYTES, _WATCH_SECONDS = 16_000_000, 0.25


@dataclass(frozen=True)
class Finished:
    failure: str | None  # such as "exit status 2"
    output: str  # the end of it
    processes: ProcessTree | None = None  # set if some may still be running

    def report(self, what: str) -> str:
        return f"{what} failed ({self.failure})" + (f":\n{self.output}" if self.output else "")


def shell(git: Git, text: str) -> list[str]:
    return [*(LOW_PRIORITY if git.background else ()), "/bin/sh", "-ec", text]


def included_files(home: Home, directory: Path) -> list[str]:
    """Those that were copied from the user's checkout, if the directory is one of our trees."""
    git_directory = worktrees.git_directory_of(directory)
    tree = Tree.load(git_directory, home.root) if git_directory else None
    return tree.prepared.copied if tree and tree.prepared else []


class _Watch(threading.Thread):
    """Holds a command to its time, and keeps its output from filling the disk."""

    def __init__(self, tree: ProcessTree, output: int, seconds: float) -> None:
        super().__init__(name="command", daemon=True)
        self.is_late = False
        self._tree = tree
        self._output = output
        self._seconds = seconds
        self._over = threading.Event()
        self._emptied = b""  # the end of what the file held before

    def run(self) -> None:
        deadline = time.monotonic() + self._seconds
        while not self._over.wait(min(_WATCH_SECONDS, deadline - time.monotonic())):
            if time.monotonic() >= deadline:
                self.is_late = True
                self._tree.end()
                return
            if os.fstat(self._output).st_size > _MOST_BYTES:
                self._emptied = self.last_output()
                os.ftruncate(self._output, 0)

    def stop(self) -> None:
        self._over.set()
        if self.is_alive():
            self.join()

    def last_output(self) -> bytes:
        most = 2 * _KEPT_BYTES
        return (self._emptied + os.pread(self._output, most, max(0, os.fstat(self._output).st_size - most)))[-most:]


class Commands:
    def __init__(self, home: Home, children: Children) -> None:
        self._home = home
        self._children = children

    def run(
        self,
        git: Git,
        command: Sequence[str],
        seconds: float,
        *,
        confined: bool = False,
        on_start: Callable[[ProcessTree], None] = lambda _: None,
        included: Iterable[str] = (),
    ) -> Finished:
        """Run in git's directory and environment. To cancel it, end each tree that `on_start` gets.

        `confined` is for code that an agent may have written: it runs in the sandbox, with the network, and leaves
        nothing running. Otherwise a server that a successful command starts is the caller's to stop. `included`
        names the files that were copied into a tree whose marker does not say so yet.
        """
        included = [*included, *included_files(self._home, git.directory)]
        mask = Mask().learn(self._home, git.environment, git.directory, included)
        if not confined:
            return self._run(git, command, git.environment, seconds, on_start, mask, may_leave=True)
        location = repository.locate(git)
        while True:
            with sandbox.confine(
                command,
                directory=git.directory,
                git_directories=(location.common_directory, location.git_directory) if location else (),
                home=self._home,
                settings=user_config(self._home.config),
                environment=git.environment,
                installing=True,
            ) as inside:
                finished = self._run(git, inside.command, inside.environment, seconds, on_start, mask, may_leave=False)
            if not (finished.failure and inside.never_began(finished.output)):
                return finished

    def _run(
        self,
        git: Git,
        command: Sequence[str],
        environment: Environment,
        seconds: float,
        on_start: Callable[[ProcessTree], None],
        mask: Mask,
        may_leave: bool,
    ) -> Finished:
        environment = tagged(environment)
        self._children.remember(ProcessTree(-1, 0, environment[TAG]))  # in case the daemon dies as it starts
        # A file and not a pipe, which such a server would hold open.
        with tempfile.TemporaryFile() as output:
            fcntl.fcntl(output, fcntl.F_SETFL, os.O_APPEND)  # so that it can be emptied under the writer
            process = subprocess.Popen(
                command,
                cwd=git.directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                umask=git.umask,
            )
            tree = ProcessTree.of(process.pid, environment)
            # Popen.wait with a timeout would poll, and notice the end up to 50 ms late.
            watch = _Watch(tree, output.fileno(), seconds)
            try:
                self._children.remember(tree)
                on_start(tree)
                watch.start()
                status = process.wait()
            finally:
                watch.stop()
                if process.poll() != 0 or not may_leave:
                    tree.end()
                    process.wait()
                self._children.forget(tree)
            failure = f"exit status {status}" if status else None
            if watch.is_late:
                failure = f"still running after {seconds:g} seconds, its time limit"
            said = watch.last_output().decode(errors="replace")
            said = mask.cover(said, start=max(0, len(said) - _KEPT_BYTES)).strip()  # the cut may divide a secret
            return Finished(failure, said, tree if may_leave and not failure else None)
