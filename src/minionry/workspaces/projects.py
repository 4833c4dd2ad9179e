"""Which project a directory belongs to, and with which settings and environment a request acts on it."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sqlalchemy import select

from minionry.config import ProjectConfig, project_config
from minionry.errors import Fault, MinionryError
from minionry.git.repository import Location, locate
from minionry.git.run import Git
from minionry.processes import TAG, Environment, clean_environment
from minionry.store import tables
from minionry.store.database import Store
from minionry.store.grants import Grant, Grants
from minionry.workspaces.directories import check_directory
from minionry.workspaces.records import Project, Tree, is_id

COMMANDS = ("setup", "teardown", "check")


@dataclass(frozen=True)
class Place:
    """Where a request came from."""

    project: Project
    git: Git  # in the request's directory, with the environment for child processes
    location: Location | None
    checkout: Path  # the user's checkout: from inside a workspace, that workspace's own
    removed: str | None = None  # the workspace in the trash that holds the directory: it only says which project

    @property
    def directory(self) -> Path:
        if self.removed:
            hint = f"minionry workspace restore {self.removed}   (or cd to your project)"
            raise MinionryError(f'this directory belongs to workspace "{self.removed}", which is in the trash', hint)
        return self.git.directory

    @property
    def top(self) -> Path:
        """The top of the work tree that holds the directory; outside a repository, the directory itself."""
        return (self.location and self.location.top) or self.directory

    @cached_property
    def config(self) -> ProjectConfig:
        return project_config(self.checkout)

    def repository(self) -> Location:
        if self.location is None:
            raise MinionryError(
                f"{self.directory} is not in a git repository, and a workspace is a git worktree",
                "git init && git add -A && git commit -m Start   (or work without one: minionry minion new NAME)",
                Fault.INVALID,
            )
        return self.location

    def head(self) -> str:
        if head := self.repository().head:
            return head
        raise MinionryError(
            f"the branch checked out in {self.top} has no commits yet, and a workspace starts from one",
            "git add -A && git commit --allow-empty -m Start",
            Fault.INVALID,
        )


class Projects:
    def __init__(self, home: str, store: Store, own_environment: Environment) -> None:
        self.grants = Grants(store)
        self.on_first_sight: Callable[[Project], None] = lambda _: None
        self._home = home
        self._store = store
        self._own = own_environment
        self._environments: dict[str, Environment] = {}
        self._known = {project.id: project for project in store.records(Project, select(tables.projects))}
        self._registering = threading.RLock()

    def all(self) -> list[Project]:
        return list(self._known.values())

    def get(self, project_id: str) -> Project:
        return self._known[project_id]

    def environment(self, project_id: str | None) -> Environment:
        """That of the project's latest command, else the daemon's own."""
        return self._environments.get(project_id or "", self._own)

    def git(self, project_id: str, directory: Path | None = None) -> Git:
        """git in one of the project's directories; by default, in its common git directory."""
        project = self._known[project_id]
        directory = directory or project.git_directory or project.path
        return Git(directory, self.environment(project_id), in_git_directory=directory == project.git_directory)

    def open(self, path: str, environment: Environment | None = None, repositories_only: bool = False) -> Place:
        """The project that holds a path. The environment is a CLI command's, and is kept only in memory."""
        cleaned = None if environment is None else {**clean_environment(environment), TAG: self._own[TAG]}
        directory = check_directory(path, home=(cleaned or self._own).get("HOME"), writable=False)
        if removed := self._in_the_trash(directory):
            project = self._known[removed[0]]
            return Place(project, Git(directory, cleaned or self._own), None, project.path, removed[1])
        location = locate(Git(directory, cleaned or self._own))
        if repositories_only and location is None:
            raise MinionryError(f"{directory} is not in a git repository", "git init", Fault.INVALID)
        checkout = (location and location.top) or directory
        if location and (tree := Tree.load(location.git_directory, self._home)) and tree.workspace:
            checkout = tree.workspace.checkout
        project = self.register(checkout, location.common_directory if location else None)
        if cleaned is not None:
            self._environments[project.id] = cleaned
        return Place(project, Git(directory, self.environment(project.id)), location, checkout)

    def _in_the_trash(self, directory: Path) -> tuple[str, str] | None:
        """The project and the name of the entry. A shell that was in a workspace follows its folder there."""
        for folder in (directory, *directory.parents):
            if folder.name == "tree" and is_id(folder.parent.name):
                query = select(tables.trash.c.project, tables.trash.c.name)
                for project, name in self._store.rows(query.where(tables.trash.c.id == folder.parent.name)):
                    return project, name
        return None

    def register(self, checkout: Path, git_directory: Path | None) -> Project:
        project_id = _id_of(git_directory or checkout)
        with self._registering:
            if project_id not in self._known:
                main = git_directory.parent if git_directory and git_directory.name == ".git" else checkout
                project = Project(id=project_id, path=main, git_directory=git_directory)
                with self._store.write() as write:
                    write.insert(tables.projects, project)
                    write.emit("project.added", project_id, None, path=str(main))
                self._known[project_id] = project
                self.on_first_sight(project)
        return self._known[project_id]

    def untrusted(self, project_id: str, config: ProjectConfig) -> list[Grant]:
        commands = (Grant(kind=name, text=getattr(config, name)) for name in COMMANDS)
        return [command for command in commands if command.text and not self.grants.has(project_id, command)]

    def may_tear_down(self, tree: Tree, text: str) -> bool:
        """For a command that was approved when the tree was made."""
        return self.grants.has(_id_of(tree.git_directory.parents[1]), Grant(kind="teardown", text=text))

    def require_trust(self, project_id: str, config: ProjectConfig, name: str) -> None:
        text = getattr(config, name)
        if text and not self.grants.has(project_id, Grant(kind=name, text=text)):
            raise MinionryError(f"this project's {name} command is new or has changed: {text}", "minionry trust")


def _id_of(path: Path) -> str:
    """It follows from the path, so markers and the trash still name their project if the database is lost."""
    return hashlib.sha256(bytes(path)).hexdigest()[:12]
