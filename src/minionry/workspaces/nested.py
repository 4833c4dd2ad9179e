"""Worktrees that somebody made inside a workspace. They go to the trash with it, and git must not prune them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from minionry.git import worktrees
from minionry.workspaces.records import Workspace, is_id


def lock(workspace: Workspace) -> None:
    for git_directory in _registered_in(workspace):
        with suppress(FileExistsError), (git_directory / "locked").open("x") as file:
            file.write(_reason(workspace))


def unlock(workspace: Workspace) -> None:
    """A lock of the user's own stays."""
    for git_directory in locked_for(workspace):
        (git_directory / "locked").unlink()


def locked_for(workspace: Workspace) -> list[Path]:
    """git's folders for them."""
    locks = (git_directory / "locked" for git_directory in _registered_in(workspace))
    return [file.parent for file in locks if file.is_file() and file.read_bytes() == _reason(workspace).encode()]


def _registered_in(workspace: Workspace) -> Iterator[Path]:
    folder = workspace.git_directory.parent
    for name in os.listdir(folder) if folder.is_dir() else []:
        # Ours are always locked, and there may be hundreds.
        if not is_id(name) and (path := worktrees.path_of(folder / name)) and path.is_relative_to(workspace.path):
            yield folder / name


def _reason(workspace: Workspace) -> str:
    return f"In Minionry's trash, with the workspace {workspace.id}\n"
