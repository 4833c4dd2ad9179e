"""What is kept of a tree as it was handed over, so that it can be recycled: its manifest, and a copy of its index."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from minionry.files import disk_use
from minionry.git import worktrees
from minionry.git.run import Git
from minionry.workspaces import manifest
from minionry.workspaces.manifest import Manifest
from minionry.workspaces.records import Preparation, Tree

SEALED_FILES = ("index", manifest.FILE_NAME)


@dataclass(frozen=True)
class Husk:
    """What is left of a removed tree once everything that its occupant touched has gone to the trash."""

    folder: Path  # holds `tree` and the sealed files
    prepared: Preparation
    manifest: Manifest


def seal(tree: Tree, prepared: Preparation, earlier: Manifest | None, hurried: bool) -> int:
    """Keep what recycling needs, for a tree that allows it. Returns the tree's size, or 0 if it was not measured."""
    path = tree.private / manifest.FILE_NAME
    path.unlink(missing_ok=True)
    whole_seconds = tree.path.stat().st_ctime_ns % 10**9 == 0  # such a file system could hide a quick edit
    if whole_seconds or prepared.layout.sparse or (tree.path / ".gitmodules").exists():
        return 0 if hurried else disk_use(tree.path)
    copy_index(tree.git_directory, tree.private)
    if hurried and not prepared.setup and not prepared.hook_ran:
        Manifest.defer(tree.path, path)
        return 0
    taken = Manifest.take(tree.path, earlier)
    taken.save(path)
    return taken.size


def settle(tree: Tree, git: Git) -> None:
    """git distrusts files written in the same second as the index, and reads them on each `status` until this."""
    worktrees.refresh_index(git.at(tree.path))
    if tree.prepared and tree.prepared.sealed == tree.prepared.commit:
        with suppress(OSError):  # the earlier copy is as right, and only slower
            copy_index(tree.git_directory, tree.private)


def copy_index(source: Path, destination: Path) -> None:
    """From one folder to another, in one step: the user's `git gc` reads every worktree's index, and fails on half."""
    draft = destination / ".index.new"
    shutil.copy2(source / "index", draft)
    draft.replace(destination / "index")
