"""A tree from the pool in which the project's check runs, on one commit after another. Blocks."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from minionry import sandbox
from minionry.config import PROJECT_CONFIG, project_config
from minionry.errors import MinionryError, SetupFailed
from minionry.files import delete_at_leisure, delete_folder
from minionry.git import advancing, worktrees
from minionry.git.repository import Branch
from minionry.git.run import Git
from minionry.processes import ProcessTree
from minionry.workspaces import commands
from minionry.workspaces.commands import Finished
from minionry.workspaces.recipe import Recipe
from minionry.workspaces.records import BRANCH_PREFIX, Tree, Workspace
from minionry.workspaces.refusals import explained
from minionry.workspaces.service import Workspaces

_PASSED = Finished(None, "")


class Interrupted(Exception):
    """The check was ended, so it says nothing about the commit."""


def without_model_keys(git: Git) -> Git:
    """For running code that an agent wrote, which has the network."""
    return replace(git, environment=sandbox.without_model_keys(git.environment))


def trusted_check(workspaces: Workspaces, project: str, checkout: Path, name: str, target: Branch) -> str:
    """The check for a target, empty if there is none. A checkout on another branch cannot waive the target's."""
    config = project_config(checkout)
    workspaces.projects.require_trust(project, config, "check")
    is_its_own = target.checked_out_at == str(checkout) and (checkout / PROJECT_CONFIG).exists()
    if config.check or is_its_own or name.startswith(BRANCH_PREFIX):  # an agent's branch sets no rules
        return config.check
    committed = workspaces.projects.git(project).attempt("cat-file", "blob", f"{target.commit}:{PROJECT_CONFIG}")
    hint = f"there: git switch {name}, or put the check in {PROJECT_CONFIG}; then: minionry trust"
    try:
        named = tomllib.loads(committed.stdout.decode("utf-8-sig")).get("check")
    except (ValueError, RecursionError) as error:
        raise MinionryError(f"{name} may have a check, but its {PROJECT_CONFIG} is not valid TOML", hint) from error
    if named:
        raise MinionryError(f"{name} has a check in its {PROJECT_CONFIG}, but {checkout} names none", hint)
    return ""


def first_failing(count: int, fails: Callable[[int], bool]) -> int:
    """The length of a prefix that fails while the one before passes. The whole fails; the empty one is not tried."""
    good, bad = 0, count
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if fails(middle) else (middle, bad)
    return bad


class Lab:
    """It is on no list of workspaces, since it holds nobody's work."""

    def __init__(self, workspaces: Workspaces, project: str, checkout: Path) -> None:
        self.checkout = checkout
        self.command = ""
        self.is_interrupted = False
        self._workspaces = workspaces
        self._project = project
        self._tree: Tree | None = None
        self._untracked: Sequence[str] = ()  # what was there before the last check
        self._running: ProcessTree | None = None
        self._verdicts: dict[tuple[str, str], Finished] = {}

    def read_check(self, name: str, target: Branch) -> None:
        """Once for a round, whose verdicts must not follow a checkout that changes meanwhile."""
        self.command = trusted_check(self._workspaces, self._project, self.checkout, name, target)

    def check(self, commit: str) -> Finished:
        """With no check configured, everything passes."""
        if not self.command:
            return _PASSED
        if (commit, self.command) not in self._verdicts:
            self._verdicts[commit, self.command] = self._run(commit, self.command)
        return self._verdicts[commit, self.command]

    def forget_failures(self) -> None:
        """Whoever asks again means the check to run again."""
        self._verdicts = {key: verdict for key, verdict in list(self._verdicts.items()) if not verdict.failure}

    def has_failed(self, commit: str) -> bool:
        return any(known == commit and verdict.failure for (known, _), verdict in self._verdicts.items())

    def interrupt(self) -> None:
        self.is_interrupted = True
        if running := self._running:
            running.end()

    def close(self) -> None:
        if tree := self._tree:
            self._tree = None
            self._workspaces.trees.destroy(tree, self._workspaces.projects.git(self._project), delete_at_leisure)

    def _run(self, commit: str, text: str) -> Finished:
        workspaces = self._workspaces
        recipe = workspaces.supply.recipe(self._project, self.checkout, commit)
        recipe = replace(recipe, git=without_model_keys(recipe.git))
        try:
            tree = self._prepare(recipe)
        except MinionryError as error:
            if self.is_interrupted:
                raise Interrupted from error
            if not isinstance(error, SetupFailed):
                raise
            return Finished("its setup failed", error.message)
        name = f"check {tree.id}"  # with a space, which no workspace's name has
        ports = workspaces.registry.reserve(self._project, name, 10**9, recipe.config.ports)
        try:
            about = {"name": "check", "path": tree.path, "checkout": self.checkout, "ports": ports}
            git = Git(
                tree.path, workspaces.environment(Workspace.model_construct(None, **about), recipe.git.environment)
            )
            command, seconds = commands.shell(git, text), recipe.config.check_timeout
            result = workspaces.commands.run(git, command, seconds, confined=True, on_start=self._started)
        finally:
            self._running = None
            workspaces.registry.release(self._project, name)
        if self.is_interrupted:
            raise Interrupted
        return result

    def _started(self, running: ProcessTree) -> None:
        self._running = running
        if self.is_interrupted:
            running.end()

    def _prepare(self, recipe: Recipe) -> Tree:
        if self._tree and self._tree.prepared and self._tree.prepared.layout == recipe.layout:
            with explained(self._tree.path):
                self._tidy(recipe.git.at(self._tree.path), self._tree.prepared.commit, recipe)
            used, self._tree = self._tree, None  # an update that fails destroys it
            self._tree = self._workspaces.trees.update(used, recipe)
        else:
            self.close()
            self._tree = self._workspaces.supply.pool(self._project).take(recipe, lambda: None)
        # Marked as unfinished, it is deleted after a crash and never taken for a spare.
        with explained(self._tree.path):
            self._tree.but(prepared=None).save()
        self._untracked = advancing.untracked(recipe.git.at(self._tree.path))
        return self._tree

    def _tidy(self, git: Git, commit: str, recipe: Recipe) -> None:
        """Nothing that one check wrote may decide the next: a cache can take an edited file for the same."""
        worktrees.detach_head(git, commit)  # or a branch that the check switched to would move
        worktrees.check_out(git, commit, recipe.layout.settings)
        for name in set(advancing.untracked(git)).difference(self._untracked):
            if name.endswith("/"):
                delete_folder(git.directory / name)
            else:
                (git.directory / name).unlink()
