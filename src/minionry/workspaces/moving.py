"""Following a repository that was moved. A copy takes over nothing while the original is there."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from minionry.git import repository, worktrees
from minionry.workspaces.directories import patiently
from minionry.workspaces.records import Project, Tree, Workspace
from minionry.workspaces.service import Workspaces
from minionry.workspaces.trash import PINS, Entry

_Record = TypeVar("_Record", bound=BaseModel)


@dataclass(frozen=True)
class _Move:
    """From one common git directory to another."""

    old: Path
    new: Path
    project: str

    def record(self, record: _Record) -> _Record:
        changes = {name: self.path(value) for name, value in record if isinstance(value, Path)}
        inner = {name: self.record(value) for name, value in record if isinstance(value, BaseModel)}
        owner = {"project": self.project} if isinstance(record, Workspace) else {}
        return record.model_copy(update={**changes, **inner, **owner})

    def path(self, path: Path) -> Path:
        with_checkout = self.old.name == self.new.name == ".git"
        old, new = (self.old.parent, self.new.parent) if with_checkout else (self.old, self.new)
        return new / path.relative_to(old) if path.is_relative_to(old) else path


def take_over_tree(workspaces: Workspaces, project: Project, tree: Tree, git_directory: Path) -> Tree | None:
    """The marker as it should be now, if the tree is this repository's."""
    move = _Move(tree.git_directory.parents[1], git_directory.parents[1], project.id)
    moved = move.record(tree)
    linked = worktrees.git_directory_of(moved.path)
    if linked not in (tree.git_directory, git_directory):
        return None
    was_repaired = linked == git_directory and moved.path == tree.path
    if not was_repaired and patiently(move.old, move.old.is_dir):
        return None
    _link(moved, moved.path, git_directory)
    if tree.workspace:
        workspaces.registry.trashed(tree.workspace)  # it is about to be listed anew
    return moved.save()


def take_over_trash(workspaces: Workspaces, project: Project, common: Path) -> None:
    """An entry's ref moved with its repository, and so says whose it is."""
    trash = workspaces.trash
    others = {row.id: row for row in trash.rows() if row.project != project.id}
    for ref in repository.list_refs(workspaces.projects.git(project.id), PINS) if others else []:
        row = others.get(ref.removeprefix(PINS))
        old = workspaces.projects.get(row.project).git_directory if row else None
        if row is None or old is None or patiently(old, old.is_dir):
            continue
        move = _Move(old, common, project.id)
        with trash.opened(folder := move.path(row.folder)) as entry:
            if entry:
                _move_entry(workspaces, move.record(entry), move, folder)


def _move_entry(workspaces: Workspaces, entry: Entry, move: _Move, folder: Path) -> None:
    if tree := Tree.load(folder / "git", entry.home):
        _link(move.record(tree).save(folder / "git"), folder / "tree", folder / "git")
    entry.save(folder)
    workspaces.trash.record(entry, folder)


def _link(tree: Tree, files: Path, git_directory: Path) -> None:
    """What `git worktree repair` does, for a tree whose two folders may be in the trash."""
    (git_directory / "gitdir").write_bytes(os.fsencode(f"{tree.path / '.git'}\n"))
    if files.is_dir() and worktrees.git_directory_of(files) != tree.git_directory:
        worktrees.link(files, tree.git_directory)
