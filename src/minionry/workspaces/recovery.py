"""Making the records agree with the disk and with git again, after a crash or the loss of the database."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVarTuple

from minionry.background import despite_failure
from minionry.config import project_config
from minionry.errors import MinionryError
from minionry.files import delete_folder, is_abandoned_scrap
from minionry.git import worktrees
from minionry.workspaces import delta, moving, removal, restoring
from minionry.workspaces.directories import patiently
from minionry.workspaces.recipe import worktrees_root
from minionry.workspaces.records import NEARBY_TRASH, REPOSITORY_TRASH, Project, Tree, is_id
from minionry.workspaces.service import Workspaces
from minionry.workspaces.trash import Entry
from minionry.workspaces.trees import unmarked

_Arguments = TypeVarTuple("_Arguments")
_FEW_AT_ONCE = threading.Semaphore(4)


def recover(workspaces: Workspaces) -> None:
    """At the start. What is slow, such as deleting and rebuilding, goes on in the background."""
    home, projects = workspaces.home, workspaces.projects
    known = {workspace.path for workspace in workspaces.registry.all()}
    for path in _inside(Path(home.worktrees)):
        git_directory = None if path in known else worktrees.git_directory_of(path)
        if git_directory and (tree := Tree.load(git_directory, home.root)):
            with despite_failure(f"recover {path}"):
                checkout = tree.prepared.checkout if tree.prepared else git_directory.parents[2]
                projects.register(checkout, git_directory.parents[1])
    with despite_failure(f"recover {home.trash}"):
        _recover_trash(workspaces, Path(home.trash))
    _sweep(Path(home.worktrees))
    for project in projects.all():
        recover_project(workspaces, project)
    projects.on_first_sight = lambda project: recover_project(workspaces, project)


def recover_project(workspaces: Workspaces, project: Project) -> None:
    if (common := project.git_directory) is None:
        return
    with despite_failure(f"recover {project.path}"):
        if not patiently(common, common.is_dir):
            return
        with despite_failure(f"recover {common}"):
            moving.take_over_trash(workspaces, project, common)
        _recover_trash(workspaces, common / REPOSITORY_TRASH, project.id)
        roots = {row.folder.parent.parent for row in workspaces.trash.rows(project.id)}
        roots.update(w.path.parent for w in workspaces.registry.all(project.id) if not w.adopted)
        with suppress(MinionryError):
            roots.add(worktrees_root(project.path, project_config(project.path), workspaces.home.worktrees))
        for root in roots:
            _recover_trash(workspaces, root / NEARBY_TRASH, project.id)
            if root != Path(workspaces.home.worktrees):
                _sweep(root)
        _sweep(common)
        # In this order, so that a restore that ends meanwhile is in one of the two.
        in_trash = {row.id for row in workspaces.trash.rows(project.id)}
        known = {workspace.git_directory for workspace in workspaces.registry.all(project.id)}
        for git_directory in _inside(common / "worktrees"):
            if git_directory not in known and git_directory.name not in in_trash:
                with despite_failure(f"recover {git_directory}"):
                    _recover_tree(workspaces, project, git_directory)


def _recover_tree(workspaces: Workspaces, project: Project, git_directory: Path) -> None:
    home = workspaces.home.root
    tree = Tree.load(git_directory, home) or unmarked(home, git_directory, workspaces.home.worktrees)
    if tree is None:
        return
    was_listed = workspaces.registry.find(None, tree.id) is not None
    if tree.git_directory != git_directory:
        tree = moving.take_over_tree(workspaces, project, tree, git_directory)
        if tree is None:
            return
    if tree.workspace:
        if not tree.path.exists() and not tree.path.parent.exists():
            return  # its disk may only be unmounted
        workspaces.registry.note_unused(tree.id)
        workspaces.keep(project.id, tree)
        if not was_listed:
            _in_background(git_directory, _drop_if_empty, workspaces, tree)
    elif tree.prepared:
        pool = workspaces.supply.pool(project.id)
        pool.resume(tree.prepared.checkout, (tree.private / "marker.json").stat().st_mtime)
        pool.give(tree)
    else:
        _in_background(git_directory, workspaces.trees.destroy, tree, workspaces.projects.git(project.id))


def _drop_if_empty(workspaces: Workspaces, tree: Tree) -> None:
    """An orphan stays if it holds any work, or if somebody has come to it. Else it leaves as every workspace does."""
    workspace = workspaces.registry.get(None, tree.id)
    if removal.is_untouched(workspaces.git(workspace), tree) and not removal.holds_unlanded_work(workspaces, workspace):
        with workspaces.registry.closing_if_unused(workspace) as unused:
            if unused:
                removal.remove(workspaces, workspace)


def _recover_trash(workspaces: Workspaces, root: Path, project: str | None = None) -> None:
    trash = workspaces.trash
    listed = {row.id for row in trash.rows()}
    _sweep(root)
    for folder in _inside(root):
        if not is_id(folder.name) or folder.is_symlink() or not folder.is_dir():
            continue
        with despite_failure(f"recover {folder}"), trash.opened(folder) as entry:
            if entry is None:
                if {inner.name for inner in _inside(folder)} <= {".entry.json.new"}:
                    trash.forget(folder, None)
            elif entry.home == workspaces.home.root and project in (None, entry.workspace.project):
                _recover_entry(workspaces, entry, folder, folder.name in listed)


def _recover_entry(workspaces: Workspaces, entry: Entry, folder: Path, listed: bool) -> None:
    workspace = entry.workspace
    workspaces.projects.register(workspace.checkout, entry.common_directory)
    is_live = workspaces.registry.find(None, workspace.id) is not None
    if entry.restoring:
        if not listed and not is_live:
            workspaces.trash.record(entry, folder)
        if delta.is_split(folder):
            _in_background(folder, restoring.restore, workspaces, folder)
        else:
            restoring.restore(workspaces, folder)
    elif not any((folder / name).exists() for name in ("tree", "git")):
        workspaces.trash.forget(folder, entry)  # nothing had moved yet, so the workspace is as it was
    else:
        if is_live or not listed:
            workspaces.trash.finish_removal(entry, folder)
            workspaces.registry.trashed(workspace)
        if delta.is_split(folder) and (rest := delta.split(folder)):
            _in_background(rest, delete_folder, rest)
        removal.offer_to_pool(workspaces, entry, folder)


def _sweep(folder: Path) -> None:
    for path in _inside(folder):
        if is_abandoned_scrap(path):
            _in_background(path, delete_folder, path)


def _inside(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def _in_background(subject: Path, action: Callable[[*_Arguments], object], *arguments: *_Arguments) -> None:
    def run() -> None:
        with _FEW_AT_ONCE, despite_failure(f"recover {subject}"):
            action(*arguments)

    threading.Thread(target=run, name="recovery", daemon=True).start()
