"""The worktrees that the radar looks at, and who works in each."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from minionry.errors import MinionryError
from minionry.files import signature
from minionry.git import repository, worktrees
from minionry.git.run import Git
from minionry.minions.conversation import Conversation
from minionry.minions.records import Origin
from minionry.minions.records import State as MinionState
from minionry.terminals.records import State, Terminal
from minionry.workspaces.directories import patiently
from minionry.workspaces.records import Tree
from minionry.workspaces.service import Workspaces


@dataclass
class Site:
    """A workspace, or a hand-made worktree in which a minion works and whose name it bears."""

    id: str
    project: str
    name: str
    path: Path
    git_directory: Path
    checkout: Path
    branch: str | None
    target: str | None
    base: str | None = None
    minions: list[Conversation] = field(default_factory=list)
    is_running: bool = False  # a turn or a terminal is

    def git(self, workspaces: Workspaces) -> Git:
        """Without its own `.git`, git would act on a repository above the folder."""
        if patiently(self.path, partial(worktrees.git_directory_of, self.path)) != self.git_directory:
            raise MinionryError(f"{self.path} is missing, or is no longer a worktree", "minionry status")
        return workspaces.projects.git(self.project, self.path)


def leftovers(home: str, top: Path, git_directory: Path) -> list[str]:
    """Unignored files that are as setup left them, and so are nobody's work."""
    tree = Tree.load(git_directory, home)
    left = tree.prepared.leftovers if tree and tree.prepared else {}
    return [path for path, known in left.items() if signature(top / path) == known]


class Sites:
    def __init__(self, workspaces: Workspaces) -> None:
        self._workspaces = workspaces
        self._passing: set[str] = set()  # workspaces that were made for one task of a workflow
        self._located: dict[Path, tuple[repository.Location | None, int | None]] = {}  # and its HEAD's signature

    def find(self, minions: Sequence[Conversation], terminals: Sequence[Terminal]) -> list[Site]:
        """Oldest first. Blocks."""
        found = {}
        self._passing.update(
            each.minion.workspace or ""
            for each in minions
            if each.minion.origin is Origin.PASSING and each.minion.owns_workspace
        )
        for each in self._workspaces.registry.all():
            if each.id not in self._passing:
                where = (each.path, each.git_directory, each.checkout)
                found[each.path] = Site(each.id, each.project, each.name, *where, each.branch, each.target, each.base)
        for conversation in (each for each in minions if each.minion.origin is not Origin.PASSING):
            directory = conversation.minion.working_directory
            workspace = self._workspaces.registry.holding(directory)
            if site := found.get(workspace.path) if workspace else self._hand_made(conversation, found):
                site.minions.append(conversation)
                site.is_running |= conversation.minion.state in (MinionState.WORKING, MinionState.WAITING)
        for terminal in (each for each in terminals if each.state is State.RUNNING):
            folders = (terminal.working_directory, *terminal.working_directory.parents)
            if site := next((found[folder] for folder in folders if folder in found), None):
                site.is_running = True
        return list(found.values())

    def _hand_made(self, conversation: Conversation, found: dict[Path, Site]) -> Site | None:
        minion, projects = conversation.minion, self._workspaces.projects
        directory, git = minion.working_directory, projects.git(minion.project, minion.working_directory)
        try:
            location = patiently(directory, partial(self._locate, git))
            if not location or not location.top or location.git_directory == location.common_directory:
                return None
            if location.top not in found and not worktrees.is_managed(location.git_directory):
                project = projects.register(location.top, location.common_directory)
                main = repository.locate(git.at(location.common_directory))
                target = main.branch if main and main.branch != location.branch else None
                identity = hashlib.sha256(bytes(location.top)).hexdigest()[:12]
                where = (location.top, location.git_directory, project.path)
                found[location.top] = Site(identity, project.id, minion.name, *where, location.branch, target)
        except MinionryError:
            return None  # the minion's own turn says what is wrong with its directory
        return found.get(location.top)

    def _locate(self, git: Git) -> repository.Location | None:
        """git is asked again only when the worktree has switched branches."""
        location, known = self._located.get(git.directory, (None, None))
        head = signature(location.git_directory / "HEAD") if location else None
        if git.directory not in self._located or head != known:
            location = repository.locate(git)
            self._located[git.directory] = location, head
        return location
