"""What is recorded about projects and workspaces: in the database, in git's folder for a tree, and in the trash."""

import json
import re
import secrets
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from minionry.errors import Fault, MinionryError
from minionry.files import write_atomically

BRANCH_PREFIX = "minionry/"
NEARBY_TRASH = ".trash"  # beside the worktrees
REPOSITORY_TRASH = "minionry-trash"  # in the common git directory
_NAME = re.compile(r"\w(?:[\w-]|\.(?=[\w-])){0,63}(?<!\.lock)")


def new_id() -> str:
    return secrets.token_hex(6)


def is_id(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{12}", text))


def check_name(name: str) -> str:
    """A workspace's or minion's name is also part of a branch's name and of a URL."""
    if _NAME.fullmatch(name):
        return name
    raise MinionryError(
        f'"{name[:80]}" cannot be a name: use up to 64 letters, digits, "-", "_" and inner dots',
        f"try {slug(name)}",
        Fault.INVALID,
    )


def slug(text: str) -> str:
    """A short name from the first words of a text."""
    name = ""
    for word in re.findall(r"[^\W_]+", text[:200].lower())[:5]:
        if name and len(name) + len(word) > 28:
            break
        name += f"-{word[:28]}"
    return name[1:] or "task"


def unused_name(stem: str, taken: set[str]) -> str:
    number = 1
    while (name := stem if number == 1 else f"{stem[:58].rstrip('.')}-{number}") in taken:
        number += 1
    return name


def to_json(record: BaseModel) -> str:
    """pydantic's own JSON refuses file names that are not UTF-8."""
    return json.dumps(record.model_dump(), default=str)


class Project(BaseModel, frozen=True):
    id: str
    path: Path
    git_directory: Path | None  # the common one; None if the project is no repository


class Workspace(BaseModel, frozen=True):
    id: str
    project: str
    name: str
    path: Path
    git_directory: Path
    checkout: Path  # the user's checkout, where the settings and included files come from
    branch: str | None
    base: str
    target: str | None
    ports: list[int]
    adopted: bool = False
    created: float

    def variables(self) -> dict[str, str]:
        """What a process that works here finds in its environment."""
        variables = {"MINIONRY_WORKSPACE": self.name}
        if self.ports:
            variables["MINIONRY_WORKSPACE_PORT"] = str(self.ports[0])
            variables["MINIONRY_WORKSPACE_PORTS"] = " ".join(map(str, self.ports))
        return variables


class Layout(BaseModel, frozen=True):
    """The settings that decide which bytes and modes a commit turns into. A tree is reused only under the same ones."""

    root: Path
    settings: dict[str, str]  # git's, for line ends, links and filters
    sparse: str  # the sparse-checkout patterns, if they are on
    attributes: str  # the repository's info/attributes
    personal_attributes: str = ""  # the text of core.attributesFile
    umask: int = -1
    skip_lfs: bool


class Preparation(BaseModel, frozen=True):
    """How a tree was made ready."""

    commit: str
    sealed: str  # the commit of the manifest and of the kept index; a hurried claim leaves them behind `commit`
    checkout: Path
    layout: Layout
    setup: str
    teardown: str
    hook: str  # a digest of the post-checkout hook
    included: dict[str, int] = {}  # the signature that each included file's original had
    copied: list[str] = []  # those of them that are in the tree
    leftovers: dict[str, int | None] = {}  # signatures of what setup or a hook changed and git does not ignore
    hook_ran: bool = False
    size: int = 0
    notes: list[str] = []


class Tree(BaseModel, frozen=True):
    """Our marker, in git's folder for a worktree. Nothing is ever removed without it."""

    format: Literal[1] = 1
    home: str
    id: str
    path: Path
    git_directory: Path
    prepared: Preparation | None = None  # None while the tree is being made or changed
    workspace: Workspace | None = None  # None for a spare

    @property
    def private(self) -> Path:
        return self.git_directory / "minionry"

    def save(self, git_directory: Path | None = None) -> "Tree":
        """`git_directory` is where git's folder is, if that is not its own place."""
        folder = (git_directory or self.git_directory) / "minionry"
        folder.mkdir(exist_ok=True)
        write_atomically(folder / "marker.json", to_json(self))
        return self

    def but(self, **changes: object) -> "Tree":
        return self.model_copy(update=changes)

    @staticmethod
    def load(git_directory: Path, home: str) -> "Tree | None":
        """The marker in a git folder, if it is this home's."""
        try:
            tree = Tree.model_validate(json.loads((git_directory / "minionry/marker.json").read_bytes()))
        except (OSError, ValueError):
            return None
        return tree if tree.home == home else None


def lock_reason(home: str, tree_id: str) -> str:
    """git writes this before anything else of a new worktree, so it marks one that is too young for a marker."""
    return f"Minionry manages this worktree ({tree_id} of {home})"
