"""The processes that setup or a hook leaves running. They last as long as their tree, also across daemons."""

import json
from dataclasses import astuple
from pathlib import Path

from minionry.git import worktrees
from minionry.processes import ProcessTree, session_members

FILE_NAME = "lingering.jsonl"


def remember(path: Path, finished: ProcessTree) -> None:
    """Looking for them here spares a removal that search, unless there are any."""
    # Each by its own pid, since a server may overwrite the environment that holds its tag.
    left = [
        ProcessTree(each.pid, each.create_time(), finished.tag)
        for each in finished.members(session_members(finished.pid))
    ]
    if left and (git_directory := worktrees.git_directory_of(path)):
        with (git_directory / "minionry" / FILE_NAME).open("a") as file:
            file.write("".join(f"{json.dumps(astuple(each))}\n" for each in left))


def end(git_directory: Path) -> None:
    file = git_directory / "minionry" / FILE_NAME
    if file.exists():
        for line in file.read_text().split("\n")[:-1]:
            ProcessTree(*json.loads(line)).end()
        file.unlink()
