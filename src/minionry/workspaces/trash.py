"""The trash: one folder for each removed workspace, which describes itself.

It holds `entry.json`, git's own folder for the worktree as `git`, and the files (see delta.py). A ref keeps the
objects that they need. Each step here can run twice, so one that a crash interrupts is finished at the next start.
"""

import errno
import json
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import select

from minionry.background import despite_failure
from minionry.errors import Fault, MinionryError, count
from minionry.files import delete_folder, disk_use, move_folder, require_no_mount, scrap_in, write_atomically
from minionry.git import repository, worktrees
from minionry.git.run import Git
from minionry.home import Home
from minionry.store import tables
from minionry.store.database import Store
from minionry.workspaces import checkpoints, delta, nested
from minionry.workspaces.manifest import Manifest
from minionry.workspaces.projects import Projects
from minionry.workspaces.records import BRANCH_PREFIX, NEARBY_TRASH, REPOSITORY_TRASH, Preparation, Workspace, to_json
from minionry.workspaces.refusals import explained
from minionry.workspaces.sealing import SEALED_FILES, Husk

PINS = "refs/minionry/trash/"


def pin_of(workspace: Workspace) -> str:
    return PINS + workspace.id


class Entry(BaseModel, frozen=True):
    format: Literal[1] = 1
    home: str
    workspace: Workspace
    prepared: Preparation | None
    removed: float
    head: str | None
    head_branch: str | None
    tip: str | None  # of the workspace's own branch
    branch_kept: bool
    branch_settings: list[tuple[str, str]] = []  # its upstream and the like, if the branch was deleted
    restoring: Workspace | None = None  # what it is being restored as

    @property
    def common_directory(self) -> Path:
        return self.workspace.git_directory.parents[1]

    @property
    def pin(self) -> str:
        return pin_of(self.workspace)

    def save(self, folder: Path) -> None:
        write_atomically(folder / "entry.json", to_json(self), durable=True)

    @staticmethod
    def load(folder: Path) -> "Entry | None":
        try:
            return Entry.model_validate(json.loads((folder / "entry.json").read_bytes()))
        except (OSError, ValueError):
            return None


class TrashRow(BaseModel):
    id: str
    project: str
    name: str
    folder: Path
    removed: float


class TrashItem(TrashRow):
    expires: float
    size: int
    branch: str | None  # set if it stayed in the repository because it has unmerged commits


class Trash:
    def __init__(self, home: Home, store: Store, projects: Projects) -> None:
        self._home = home
        self._store = store
        self._projects = projects
        self._locks: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)
        self._sizes: dict[str, int] = {}

    def rows(self, project: str | None = None) -> list[TrashRow]:
        """Newest first."""
        query = select(tables.trash).order_by(tables.trash.c.removed.desc())
        return self._store.records(TrashRow, query.where(tables.trash.c.project == project) if project else query)

    def items(self, project: str | None, days: float) -> list[TrashItem]:
        def describe(row: TrashRow) -> TrashItem:
            with self.opened(row.folder) as entry:
                if row.id not in self._sizes:
                    self._sizes[row.id] = disk_use(row.folder)
                branch = entry.workspace.branch if entry and entry.branch_kept else None
                expires = row.removed + days * 86_400
                return TrashItem(**row.model_dump(), expires=expires, size=self._sizes[row.id], branch=branch)

        with ThreadPoolExecutor(4) as threads:
            return list(threads.map(describe, self.rows(project)))

    def find(self, project: str | None, name: str) -> TrashRow:
        rows = self.rows()
        for row in rows:
            if row.id == name or (row.project, row.name) == (project, name):
                return row
        raise MinionryError(f'the trash holds no workspace "{name}"', "minionry trash list", Fault.NOT_FOUND)

    @contextmanager
    def opened(self, folder: Path) -> Iterator[Entry | None]:
        """The entry, for nobody else to change meanwhile; None if it has gone."""
        with self._locks[folder.name], explained(folder):
            yield Entry.load(folder)

    def places_for(self, workspace: Workspace) -> list[Path]:
        """Only a rename is quick and all-or-nothing, so a tree goes to the first that is on its own file system."""
        # `git clean` would take a trash inside the checkout for rubbish.
        inside = workspace.path.is_relative_to(workspace.checkout)
        in_repository = [workspace.git_directory.parents[1] / REPOSITORY_TRASH] if inside else []
        return [Path(self._home.trash), *in_repository, workspace.path.parent / NEARBY_TRASH]

    def put(self, entry: Entry, with_files: bool) -> Path:
        """Move a pinned workspace in. If anything fails before its files have moved, it stays as it was."""
        workspace, git = entry.workspace, self._projects.git(entry.workspace.project)
        with self._locks[workspace.id], explained(workspace.path.parent):
            for root in self.places_for(workspace):
                folder = root / workspace.id
                try:
                    root.mkdir(mode=0o700, exist_ok=True)
                    folder.mkdir(exist_ok=True)
                    entry.save(folder)
                    if with_files:
                        nested.lock(workspace)
                        workspace.path.rename(folder / "tree")
                    break
                except OSError as error:
                    self.forget(folder, None)
                    if error.errno != errno.EXDEV or root.name == NEARBY_TRASH:
                        repository.delete_refs(git, [entry.pin])
                        nested.unlock(workspace)
                        raise
            self.finish_removal(entry, folder)
        return folder

    def finish_removal(self, entry: Entry, folder: Path) -> None:
        workspace = entry.workspace
        if workspace.git_directory.exists():
            if workspace.branch and entry.tip and not entry.branch_kept:
                git = self._projects.git(workspace.project)
                repository.delete_branch(git, workspace.branch, entry.tip)
                if entry.branch_settings and workspace.branch not in repository.branches(git, workspace.branch):
                    with worktrees.repository_lock(entry.common_directory):
                        repository.replace_branch_settings(git, workspace.branch, [])
            move_folder(workspace.git_directory, folder / "git")
        self.record(entry, folder)

    def record(self, entry: Entry, folder: Path) -> None:
        workspace = entry.workspace
        row = TrashRow(
            id=workspace.id, project=workspace.project, name=workspace.name, folder=folder, removed=entry.removed
        )
        with self._store.write() as write:
            write.execute(tables.workspaces.delete().where(tables.workspaces.c.id == workspace.id))
            write.execute(tables.trash.delete().where(tables.trash.c.id == workspace.id))
            write.insert(tables.trash, row)
            write.emit("workspace.removed", workspace.project, workspace.id, name=workspace.name)

    def strip(self, folder: Path) -> Husk | None:
        """Keep only what the occupant changed, and hand over the rest."""
        with self.opened(folder) as entry:
            if entry is None or entry.prepared is None or entry.restoring or delta.is_split(folder):
                return None
            git = replace(self._projects.git(entry.workspace.project), background=True)
            earlier = Manifest.load(folder / "git/minionry", git) if entry.common_directory.is_dir() else None
            if earlier is None or not delta.plan(earlier, folder, entry.prepared.copied):
                return None
            self._sizes.pop(entry.workspace.id, None)
            scrap = delta.split(folder)
            assert scrap is not None
            for name in SEALED_FILES:
                (folder / "git/minionry" / name).rename(scrap / name)
            return Husk(scrap, entry.prepared, earlier)

    def forget(self, folder: Path, entry: Entry | None) -> None:
        """Drop an entry that holds no files: one that was restored, or never filled."""
        self._sizes.pop(folder.name, None)
        if not any((folder / name).exists() for name in ("tree", "files", "rebuilt", "git")):
            if entry and entry.common_directory.is_dir():
                repository.delete_refs(self._projects.git(entry.workspace.project), [entry.pin])
                nested.unlock(entry.workspace)
            delete_folder(folder)

    def purge(self, row: TrashRow) -> None:
        """Delete an entry for good. Commits that no branch has get one first."""
        with self.opened(row.folder) as entry:
            has_repository = entry and entry.common_directory.is_dir()
            git = self._projects.git(row.project)
            if entry and has_repository:
                _rescue_commits(git, entry)
                nested.unlock(entry.workspace)
            if entry:
                require_no_mount(row.folder)
                delete_folder(row.folder.rename(scrap_in(row.folder.parent)))
            with self._store.write() as write:
                write.execute(tables.trash.delete().where(tables.trash.c.id == row.id))
                write.emit("trash.deleted", row.project, row.id, name=row.name)
            if entry and has_repository:
                saved = repository.list_refs(git, checkpoints.prefix(entry.home, entry.workspace.path))
                repository.delete_refs(git, [entry.pin, *saved])
            elif _is_reachable(row) and not row.folder.exists() and git.directory.is_dir():
                repository.delete_refs(git, [PINS + row.id])
        self._sizes.pop(row.id, None)
        self._locks.pop(row.id, None)

    def empty(self, project: str | None, name: str | None, ids: list[str] | None) -> list[TrashRow]:
        rows = self.rows(project) if name is None else [self.find(project, name)]
        if ids is not None:
            wanted = set(ids)
            rows = [row for row in rows if row.id in wanted]
        failures = []
        for row in rows:
            try:
                _require_reachable(row)
                self.purge(row)
            except MinionryError as error:
                failures.append(error)
        if failures:
            first, deleted = failures[0], len(rows) - len(failures)
            others = f"; deleted {count(deleted, 'other')}" if deleted else ""
            raise MinionryError(first.message + others, first.hint, first.fault)
        return rows

    def expire(self, project: str | None, days: float) -> None:
        """An entry on a disk that is not mounted loses only its row, and recovery lists it again with the disk."""
        for row in self.rows(project):
            if row.removed + days * 86_400 < time.time():
                with despite_failure(f"expire {row.folder}"):
                    self.purge(row)


def _is_reachable(row: TrashRow) -> bool:
    return row.folder.parent.is_dir()


def _require_reachable(row: TrashRow) -> None:
    if not _is_reachable(row):
        message = f'"{row.name}" was not deleted, since {row.folder.parent} is not there'
        raise MinionryError(message, "mount its disk; if that is gone, the entry expires by itself")


def _rescue_commits(git: Git, entry: Entry) -> None:
    """A detached HEAD's commits are held by the entry alone, and so are those of a worktree inside it."""
    workspace = entry.workspace
    heads = [entry.head] if entry.head and not entry.head_branch else []
    heads += [f"worktrees/{git_directory.name}/HEAD" for git_directory in nested.locked_for(workspace)]
    for head in filter(None, (repository.find_commit(git, name) for name in heads)):
        if not repository.is_on_a_branch(git, head):
            repository.set_ref(git, f"refs/heads/{BRANCH_PREFIX}{workspace.name}-{head[:8]}", head)
