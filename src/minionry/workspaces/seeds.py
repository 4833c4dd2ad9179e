"""Sharing disk blocks between trees, on file systems that can clone files (APFS, btrfs, XFS).

A seed is a clone of one bare checkout, which nobody works in. A new tree starts as a clone of the seed, and git then
verifies every file and writes those that differ, so a damaged or half-deleted seed costs only time.
"""

import hashlib
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from minionry.files import delete_folder, scrap_in
from minionry.git import repository, worktrees
from minionry.git.run import Git
from minionry.workspaces.recipe import Recipe

_CLONE = ["cp", "-R", "-P", "-c" if sys.platform == "darwin" else "--reflink=always"]
_MOST_CHANGES = 500  # a seed that is further than this from the base is replaced


def can_clone(root: Path) -> bool:
    try:
        return _try_cloning(root)
    except OSError:
        return False  # for now: the disk may be full


@cache
def _try_cloning(root: Path) -> bool:
    with tempfile.TemporaryDirectory(dir=root, prefix=scrap_in(root).name) as folder:
        Path(folder, "original").write_text("x")
        return _clone(Path(folder, "original"), Path(folder, "clone"))


def sow(git: Git, recipe: Recipe) -> bool:
    """Fill git's empty worktree from a seed that is close to the recipe's commit, if there is one."""
    for seed in _folder(recipe.layout.root, recipe.common_directory).glob(f"{_layout(recipe)}-*"):
        commit = repository.find_commit(git, seed.name.partition("-")[2])
        moved = repository.changed_paths(git, commit, recipe.commit) if commit else []
        if commit and len(moved) <= _MOST_CHANGES and not worktrees.changes_every_file(moved):
            _clone(f"{seed}/.", git.directory)
            worktrees.assume_files(git, commit)
            return True
    return False


def keep(tree: Path, recipe: Recipe) -> None:
    """Make a tree that has only just been checked out the project's seed."""
    folder, draft = _folder(recipe.layout.root, recipe.common_directory), scrap_in(recipe.layout.root)
    draft.mkdir()
    seed = draft / f"{_layout(recipe)}-{recipe.commit}"
    if _clone(tree, seed):
        (seed / ".git").unlink()
        discard(recipe.layout.root, recipe.common_directory)
        with suppress(OSError):  # another new tree got there first
            draft.rename(folder)
    delete_folder(draft)


def discard(root: Path, common_directory: Path) -> None:
    with suppress(FileNotFoundError):
        delete_folder(_folder(root, common_directory).rename(scrap_in(root)))


def _folder(root: Path, common_directory: Path) -> Path:
    return root / f".seed-{hashlib.sha256(bytes(common_directory)).hexdigest()[:12]}"


def _layout(recipe: Recipe) -> str:
    return hashlib.sha256(recipe.layout.model_dump_json().encode()).hexdigest()[:12]


def _clone(source: Path | str, destination: Path) -> bool:
    return subprocess.run([*_CLONE, source, destination], capture_output=True).returncode == 0
