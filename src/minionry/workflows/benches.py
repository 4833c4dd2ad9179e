"""An execution's workspaces: as few as its tasks need at once. Lives on the event loop."""

import asyncio
import logging
import os
import secrets
import time
from contextlib import suppress
from functools import cached_property

from minionry.background import TaskSet
from minionry.config import project_config
from minionry.errors import MinionryError
from minionry.git import changes, repository
from minionry.git.run import Git
from minionry.workflows.bench import Bench, attempt_ref
from minionry.workflows.context import Context, explain
from minionry.workspaces.projects import Place
from minionry.workspaces.recipe import Recipe
from minionry.workspaces.records import Tree, Workspace
from minionry.workspaces.service import Start

_log = logging.getLogger(__name__)


class Benches:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._workspaces = context.services.workspaces
        self._execution = context.execution
        self._stem = f"workflow-{context.execution.id}-"
        self._idle: list[Bench] = []
        self._held: dict[int, Bench] = {}  # by task, between its attempts
        self._making = self._waiting = 0
        self._freed = asyncio.Event()
        self._leaving = TaskSet()
        for workspace in self._workspaces.registry.all(self._execution.project):
            if workspace.name.startswith(self._stem):  # a dead daemon's
                self._retire(workspace, is_sealed=False)

    async def take(self, commit: str, files: str | None = None, task: int | None = None) -> Bench:
        """One at a commit, with the files of a later one laid over it. That held for the task has its ignored files."""
        bench = self._held.pop(task, None) if task is not None else None
        if bench and not await asyncio.to_thread(self._resume, bench, files or commit):
            self._retire(bench.workspace, is_sealed=True)
            bench = None
        if bench is None:
            bench = await self._take(commit)
            try:
                if files and files != commit:
                    await asyncio.to_thread(bench.restore, files)
            except (MinionryError, OSError):
                self._retire(bench.workspace, is_sealed=True)
                raise
        bench.is_sealed = False
        return bench

    def give_back(self, bench: Bench, hold_for: int | None = None) -> None:
        if not bench.is_sealed:
            self._retire(bench.workspace, is_sealed=False)
        elif hold_for is None:
            self._idle.append(bench)
            self._freed.set()
        else:
            self._held[hold_for] = bench

    def retire_idle(self) -> None:
        """Send those that are not in use to the trash, from where the pool recycles them."""
        while len(self._idle) > self._waiting:
            self._retire(self._idle.pop().workspace, is_sealed=True)

    async def clear(self) -> None:
        while self._held:
            self._idle.append(self._held.popitem()[1])
        self.retire_idle()
        await asyncio.gather(*self._leaving)

    async def _take(self, commit: str) -> Bench:
        await self._have_room()
        if self._idle:
            self._idle.remove(bench := max(self._idle, key=lambda each: each.commit == commit))
            if await asyncio.to_thread(self._move, bench, commit):
                return bench
            self._retire(bench.workspace, is_sealed=True)
        self._making += 1
        try:
            return await asyncio.to_thread(self._make, commit)
        finally:
            self._making -= 1
            self._freed.set()

    async def _have_room(self) -> None:
        """More checkouts than cores only delay the first, which might serve a second task before the last is ready."""
        self._waiting += 1
        try:
            # A setup command mostly waits for the network.
            while not self._idle and self._making >= (os.cpu_count() or 1) and not self._has_setup:
                self._freed.clear()
                await self._freed.wait()
        finally:
            self._waiting -= 1
        await self._context.proceed()

    @cached_property
    def _has_setup(self) -> bool:
        return bool(project_config(self._execution.setting.directory).setup)

    @cached_property
    def _recipe(self) -> Recipe:
        setting = self._execution.setting
        return self._workspaces.supply.recipe(self._execution.project, setting.directory, setting.base or "HEAD")

    def _move(self, bench: Bench, commit: str) -> bool:
        # Whatever keeps this one from serving again, a new one does not have.
        with suppress(MinionryError, OSError):
            self._workspaces.registry.require_open(bench.workspace)
            return self._workspaces.is_present(bench.workspace) and bench.move(commit, self._recipe)
        return False

    def _resume(self, bench: Bench, files: str) -> bool:
        with suppress(MinionryError, OSError):
            if self._workspaces.is_present(bench.workspace):
                bench.restore(files)
                return True
        return False

    def _make(self, commit: str) -> Bench:
        workspaces, execution, checkout = self._workspaces, self._execution, self._execution.setting.directory
        git = Git(checkout, self._context.environment)
        place = Place(workspaces.projects.get(execution.project), git, None, checkout)
        if commit != execution.setting.base:  # or a crash could leave the branch as a merge's only ref, and so for good
            repository.set_ref(git, execution.start_ref(commit), commit)
        workspace = workspaces.create(place, Start(commit, execution.setting.target), self._stem + secrets.token_hex(3))
        workspaces.supply.pool(execution.project).lent[workspace.id] = time.time()
        self._context.notes.update(dict.fromkeys(workspace.notes))
        tree = Tree.load(workspace.git_directory, workspaces.home.root)
        assert tree and tree.prepared
        git = Git(workspace.path, workspaces.environment(workspace, git.environment))
        return Bench(workspace, git, tree.prepared, execution.refs)

    def _retire(self, workspace: Workspace, is_sealed: bool) -> None:
        self._leaving.start(self._remove(workspace, is_sealed))

    async def _remove(self, workspace: Workspace, is_sealed: bool) -> None:
        await self._context.unless_closing()
        try:
            with suppress(MinionryError):  # the trash then keeps its branch, as it does its files
                await asyncio.to_thread(self._free_branch, workspace, is_sealed)
            await self._context.services.remove(workspace)
        except Exception as error:
            _log.warning("cannot remove %s: %s", workspace.name, reason := explain(error))
            if self._workspaces.registry.find(None, workspace.id):
                self._context.notes[f'workspace "{workspace.name}" stays: {reason}'] = None
        finally:
            self._workspaces.supply.pool(workspace.project).lent.pop(workspace.id, None)

    def _free_branch(self, workspace: Workspace, is_sealed: bool) -> None:
        """A removed workspace leaves its branch behind if that has commits. Ours are on the execution's refs."""
        git, branch = self._workspaces.git(workspace), f"refs/heads/{workspace.branch}"
        if not is_sealed:
            files, title = changes.snapshot(git, workspace.git_directory), "Interrupted attempt"
            commit = git.commit_privately(files, ["HEAD", branch], f"{title}\n")
            repository.set_ref(git, attempt_ref(self._execution.refs, title, commit), commit)
        repository.set_ref(git, branch, workspace.base)
