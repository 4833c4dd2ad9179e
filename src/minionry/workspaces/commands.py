"""Running a repository's own programs to their end: setup, teardown and git hooks."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from minionry.git.run import Git
from minionry.processes import LOW_PRIORITY, TAG, ProcessTree, tagged
from minionry.store.children import Children

_KEPT_BYTES = 8000


@dataclass(frozen=True)
class Finished:
    failure: str | None  # such as "exit status 2"
    output: str  # the end of it

    def report(self, what: str) -> str:
        return f"{what} failed ({self.failure})" + (f":\n{self.output}" if self.output else "")


def shell(git: Git, text: str) -> list[str]:
    return [*(LOW_PRIORITY if git.background else ()), "/bin/sh", "-ec", text]


def run_to_end(children: Children, git: Git, command: Sequence[str], seconds: float) -> Finished:
    """Run in git's directory and environment. A server that the command leaves running is teardown's to stop."""
    environment = tagged(git.environment)
    children.remember(ProcessTree(-1, 0, environment[TAG]))  # by its tag alone, in case the daemon dies as it starts
    # A file and not a pipe, which such a server would hold open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            cwd=git.directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        tree = ProcessTree.of(process.pid, environment)
        try:
            children.remember(tree)
            status = process.wait(seconds)
            failure = f"exit status {status}" if status else None
        except subprocess.TimeoutExpired:
            failure = f"still running after {seconds:g} seconds; setup_timeout sets the limit"
        finally:
            if process.poll() != 0:
                tree.end()
                process.wait()
            children.forget(tree)
        output.seek(max(0, output.seek(0, os.SEEK_END) - _KEPT_BYTES))
        return Finished(failure, output.read().decode(errors="replace").strip())
