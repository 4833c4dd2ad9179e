"""What a confined command may do with each path, whichever system enforces it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from minionry.config import UserConfig
from minionry.git.run import Git
from minionry.home import Home
from minionry.processes import Environment

# Files and folders whose contents can grant an agent permissions, or make it run a command when it starts.
SETTINGS_PATHS = frozenset(
    {
        *(".claude", ".claude.json", ".claude-plugin", ".mcp.json"),
        *(".codex", ".agents", ".gemini", ".qwen"),
        *(".opencode", "opencode.json", "opencode.jsonc"),
    }
)
GUARDED_NAMES = SETTINGS_PATHS | {".git", ".minionry", ".worktreeinclude"}

# In a checkout's git folder. The text is that of a file which changes nothing; None stands for a folder.
_GIT_SETTINGS = {"commondir": ".\n", "config.worktree": "", "minionry": None, "modules": None}
_SHARED_GIT_SETTINGS = {"config": "", "hooks": None, "info": None, "worktrees": None}


class Access(IntEnum):
    """From the most to the least."""

    WRITE = 0
    READ = 1
    NONE = 2


@dataclass
class Rules:
    """Everything can be read and nothing written, except as `paths` say. The deepest path decides."""

    directory: Path
    paths: dict[Path, Access] = field(default_factory=dict)
    # Names that must not be made or replaced either, each with the text of a harmless file, or None for a folder.
    reserved: dict[Path, str | None] = field(default_factory=dict)
    # Read-only, but git must be able to take packed-refs.lock in it to delete any ref, even its own CHERRY_PICK_HEAD.
    shared_git: Path | None = None
    network: bool = False

    def add(self, access: Access, *paths: Path | str) -> None:
        for path in map(real, paths):
            self.paths[path] = max(access, self.paths.get(path, access))

    def reserve(self, path: Path, text: str | None = None) -> None:
        self.reserved[path] = text
        self.protect(path)

    def protect(self, *paths: Path) -> None:
        """Take away writing. A link that leads somewhere hidden must not bring that into view."""
        self.add(Access.READ, *(path for path in paths if self.access(real(path)) is Access.WRITE))

    def widen(self, path: Path) -> None:
        """Allow writing, unless a rule keeps the path from the command."""
        if self.ruling(real(path)) is None:
            self.add(Access.WRITE, path)

    def ruling(self, path: Path) -> Path | None:
        return next((each for each in (path, *path.parents) if each in self.paths), None)

    def access(self, path: Path) -> Access:
        return self.paths[ruling] if (ruling := self.ruling(path)) else Access.READ

    def in_order(self) -> list[tuple[Path, Access]]:
        """A later rule overrides an earlier one. The folders on the way to a protected path are named as well,
        since renaming one of them would carry the protection off and free the name."""
        ways = {
            folder: Access.WRITE
            for path, access in self.paths.items()
            for folder in path.parents
            if access is not Access.WRITE and self.access(folder) is Access.WRITE
        }
        return sorted((ways | self.paths).items())


def real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


def user_home(environment: Environment) -> Path:
    return Path(environment.get("HOME") or os.path.expanduser("~"))


def private_paths(home: Home) -> list[Path]:
    """Minionry's own files. Those inside its folders are named too, since each may be a link to elsewhere."""
    folders = (home.root, os.path.dirname(home.config))
    return [real(path) for path in (*folders, home.config, home.token, home.database, home.trash)]


def common_and_own(git_directories: Sequence[Path]) -> tuple[Path, Path]:
    """A linked worktree's own folder lies inside the common one."""
    return min(map(real, git_directories)), max(map(real, git_directories))


def hooks_folder(git: Git) -> Path | None:
    """core.hooksPath may name one in the working tree. None outside a repository."""
    found = git.attempt("rev-parse", "--path-format=absolute", "--git-path", "hooks")
    return None if found.returncode else real(os.fsdecode(found.stdout[:-1]))


def rules_for(
    directory: Path, git_directories: Sequence[Path], home: Home, settings: UserConfig, environment: Environment
) -> Rules:
    rules = Rules(real(directory))
    os.stat(rules.directory)
    rules.add(Access.WRITE, directory)
    rules.add(Access.NONE, *private_paths(home))
    if git_directories:
        common, own = common_and_own(git_directories)
        _allow_commits(rules, common, own)
        _protect_other_trees(rules, common, own)
    for text in settings.sandbox_writable:
        tilde = text == "~" or text.startswith("~/")
        rules.widen(user_home(environment) / text[2:] if tilde else Path(os.path.expanduser(text)))
    for name in GUARDED_NAMES:
        if not git_directories or rules.directory / name != own:
            rules.reserve(rules.directory / name)
    if git_directories:
        if (hooks := hooks_folder(Git(directory, environment))) and hooks != rules.directory:
            missing = next((path for path in (*reversed(hooks.parents), hooks) if not os.path.lexists(path)), None)
            if missing and rules.access(missing) is Access.WRITE:
                rules.reserve(missing)
            else:
                rules.protect(hooks)
        submodules = re.findall(r"^\s*path\s*=\s*(.+?)\s*$", _text(rules.directory / ".gitmodules"), re.MULTILINE)
        rules.protect(*(rules.directory / path / ".git" for path in submodules))
    return rules


def _allow_commits(rules: Rules, common: Path, own: Path) -> None:
    rules.add(Access.WRITE, own)
    rules.shared_git = None if own == common else common
    rules.add(Access.READ, common / "refs" if own == common else common)
    rules.add(Access.WRITE, *(common / name for name in ("objects", "reftable", "lfs", "rr-cache")))
    # git replaces a ref through a lock file beside it, so the branch's folder is the least that will do.
    head = _text(own / "rebase-merge/head-name") or _text(own / "HEAD").removeprefix("ref: ")
    if head.startswith("refs/heads/") and ".." not in head and not (common / "reftable").exists():
        for base in (common, common / "logs"):
            folder = (base / head).parent
            if real(folder) == folder and os.access(common, os.W_OK):
                folder.mkdir(parents=True, exist_ok=True)  # packing the refs removes it
                rules.add(Access.WRITE, folder)
    for name, text in (_GIT_SETTINGS | (_SHARED_GIT_SETTINGS if own == common else {})).items():
        rules.reserve(own / name, text)
    rules.protect(own / "gitdir", own / "locked", *(common / name for name in ("objects/pack", "objects/info")))
    rules.protect(common / "packed-refs")


def _protect_other_trees(rules: Rules, common: Path, own: Path) -> None:
    links = {link.parent: _text(link) for link in common.glob("worktrees/*/gitdir")}
    trees = {folder: Path(os.path.normpath(folder / text)).parent for folder, text in links.items() if text}
    for folder, tree in trees.items():
        if folder != own and rules.directory in tree.parents:
            rules.protect(tree)
        elif folder == own and tree in rules.directory.parents:
            rules.add(Access.READ, tree)  # the rest of a workspace that lies in the hidden home
    # Workspaces on another disk than the home have their trash beside them.
    beside = {tree.parent / ".trash" for tree in trees.values()} | {rules.directory / ".minionry/worktrees/.trash"}
    rules.add(Access.NONE, *filter(os.path.isdir, beside))


def _text(path: Path) -> str:
    return os.fsdecode(path.read_bytes()).strip() if path.is_file() else ""
