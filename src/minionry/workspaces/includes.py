"""The ignored files that a workspace needs from the user's checkout: `.worktreeinclude`, agents' settings, hooks."""

import errno
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from minionry.errors import Fault, MinionryError
from minionry.files import signature
from minionry.git import repository
from minionry.git.run import Git
from minionry.handwritten import is_pattern, pattern_slip, read_user_file

PATTERNS_FILE = ".worktreeinclude"
MOST_FILES = 100_000
_MOST_PATTERNS = 1000  # every file in the checkout is matched against each

# Agents' local instructions and allow rules. A change to one of them is no reason to run setup again.
AGENT_SETTINGS = (
    *("CLAUDE.local.md", "CLAUDE.md", ".claude/settings.local.json", ".claude/settings.json", ".mcp.json"),
    *("AGENTS.md", "AGENTS.override.md", ".codex/config.toml", "opencode.json", "opencode.jsonc"),
    *("GEMINI.md", ".gemini/settings.json", "QWEN.md", ".qwen/settings.json"),
)
_DEPENDENCY_FOLDERS = ("node_modules", "__pycache__")
_SETTLED_NS = 2_000_000_000  # a folder changed more recently could change again within the same tick of its clock


@dataclass(frozen=True)
class _Listing:
    stamp: int | None
    folders: list[str]
    matches: list[str]
    is_virtual_environment: bool = False


@dataclass(frozen=True)
class Included:
    files: dict[str, int]  # each file's signature
    notes: list[str]


class Includes:
    """Lists one checkout's included files. It reads a folder again only when that folder has changed."""

    def __init__(self, checkout: Path) -> None:
        self._checkout = checkout
        self._text = ""
        self._spec = GitIgnoreSpec.from_lines([])
        self._slips: list[str] = []
        self._listings: dict[str, _Listing] = {}
        self._last: tuple[object, Included] | None = None
        self._index: int | None = None  # its signature, while there is a note that committing would answer

    def find(self, git: Git, hooks_path: str | None, rules: list[Path], index: Path) -> Included:
        """`rules` are the ignore files outside the checkout."""
        self._read_patterns()
        notes = [*self._slips]
        paths = [*self._copyable(AGENT_SETTINGS), *self._matches(notes), *self._copyable(self._hooks(hooks_path))]
        found = {path: sign for path in paths if (sign := signature_in_reach(self._checkout / path)) is not None}
        if not found and not notes:
            return Included({}, [])
        folders = {above for folder in set(map(os.path.dirname, found)) for above in Path(folder, "_").parents}
        rules = [*rules, *(self._checkout / folder / ".gitignore" for folder in folders)]
        key, tracked_now = (found, notes, {path: signature_in_reach(path) for path in rules}), signature(index)
        if self._last is None or self._last[0] != key or self._index not in (None, tracked_now):
            reachable = [path for path in found if _is_plain_route(self._checkout, path)]
            ignored = repository.ignored(git, reachable)
            tracked = set(git.fields("ls-files", "-z")) if len(ignored) < len(reachable) else set()
            loose = [path for path in reachable if path not in ignored and path not in tracked]
            files = {path: self._signature(path) for path in reachable if path in ignored}
            self._index = tracked_now if loose else None
            self._last = key, Included(files, notes + _not_ignored(loose))
        # A link's own signature does not change with the file that it points to.
        return Included({path: self._signature(path) for path in self._last[1].files}, self._last[1].notes)

    def _copyable(self, paths: Iterable[str]) -> list[str]:
        """Files and links. While a confined command runs in the checkout, `.mcp.json` may be an empty folder."""
        full = ((path, f"{self._checkout}/{path}") for path in paths)
        return [path for path, file in full if os.path.isfile(file) or os.path.islink(file)]

    def _signature(self, path: str) -> int:
        full = self._checkout / path
        return signature(full.resolve() if full.is_symlink() and full.is_file() else full) or 0

    def _read_patterns(self) -> None:
        text = read_user_file(path := self._checkout / PATTERNS_FILE)
        if text == self._text:
            return
        numbered = enumerate(text.split("\n"), 1)
        lines = {number: line for number, line in numbered if line.strip() and not line.lstrip().startswith("#")}
        if len(lines) > _MOST_PATTERNS:
            message = f"{path} has {len(lines):,} patterns, and the limit is {_MOST_PATTERNS:,}"
            raise MinionryError(message, "name folders, or use *, in place of single files", Fault.INVALID)
        for number, line in lines.items():
            if not is_pattern(line):
                hint = "write it as in .gitignore, with / between folders"
                raise MinionryError(f"{path}, line {number}: {line[:80]} is not a pattern", hint, Fault.INVALID)
        slips = ((number, slip) for number, line in lines.items() if (slip := pattern_slip(line)))
        self._slips = [f"line {number} of {PATTERNS_FILE} {slip}" for number, slip in slips][:5]
        self._spec, self._text, self._listings = GitIgnoreSpec.from_lines(lines.values()), text, {}

    def _matches(self, notes: list[str]) -> Iterator[str]:
        waiting, number = [""] if self._text.strip() else [], 0
        while waiting:
            folder = waiting.pop()
            listing = self._listings.get(folder)
            stamp = signature_in_reach(f"{self._checkout}/{folder}")
            if listing is None or listing.stamp != stamp:
                self._listings[folder] = listing = self._read(folder, stamp)
            if listing.is_virtual_environment:
                notes.append(f"{folder} is a virtual environment, which is never copied: have setup build it")
            waiting += listing.folders
            yield from listing.matches
            if (number := number + len(listing.matches)) > MOST_FILES:
                hint = "narrow its patterns, and have setup install dependencies"
                raise MinionryError(f"{PATTERNS_FILE} matches more than {MOST_FILES:,} files", hint, Fault.INVALID)

    def _read(self, folder: str, stamp: int | None) -> _Listing:
        path = self._checkout / folder
        try:
            settled = time.time_ns() - path.stat().st_ctime_ns > _SETTLED_NS
            entries = {entry.name: entry for entry in os.scandir(path)}
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return _Listing(None, [], [])
        stamp = stamp if settled else None
        if folder:
            # A pattern such as `.env` is not meant for the files of dependencies, caches or other repositories.
            named = self._spec.match_file(folder) or any(
                line.lstrip("/").startswith(folder) for line in self._text.splitlines()
            )
            # The sandbox's placeholder for .git is an empty folder.
            is_repository = ".git" in entries and (entries[".git"].is_file() or os.path.lexists(path / ".git/HEAD"))
            if "pyvenv.cfg" in entries or is_repository:
                return _Listing(stamp, [], [], named and "pyvenv.cfg" in entries)
            if not named and (path.name in _DEPENDENCY_FOLDERS or "CACHEDIR.TAG" in entries):
                return _Listing(stamp, [], [])
        entries.pop(".git", None)
        folders = [f"{folder}{name}/" for name, entry in entries.items() if entry.is_dir(follow_symlinks=False)]
        files = (folder + name for name, e in entries.items() if e.is_symlink() or e.is_file(follow_symlinks=False))
        return _Listing(stamp, folders, [file for file in files if self._spec.match_file(file)])

    def _hooks(self, hooks_path: str | None) -> Iterator[str]:
        """A relative core.hooksPath is looked up in each worktree, and git skips the hooks if it is missing."""
        folder = os.path.normpath(hooks_path or ".")
        if not folder.startswith(("/", "~", "../", ".git/")) and folder not in (".", ".."):
            for parent, _, names in os.walk(self._checkout / folder):
                yield from (os.path.relpath(os.path.join(parent, name), self._checkout) for name in names)


def signature_in_reach(path: Path | str) -> int | None:
    """None also for a path that leads through a folder that the user cannot enter, or through a loop of links."""
    try:
        return signature(path)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.ELOOP):
            return None
        raise


def copy_in(git: Git, checkout: Path, paths: list[str]) -> tuple[list[str], list[str]]:
    """Copy files to git's directory, over nothing that is there. Returns those that were copied, and notes."""
    copied, notes = [], []
    for path in sorted(paths, key=lambda path: (checkout / path).is_symlink()):  # a link after what it may point to
        source, destination = checkout / path, git.directory / path
        if os.path.lexists(destination) or not _is_plain_route(git.directory, path):
            continue
        destination.parent.mkdir(parents=True, exist_ok=True)
        if link := _link_for(checkout, git.directory, path):
            destination.symlink_to(link)
            if source.exists() and not destination.exists():
                notes.append(f"{path} is a link to {link}, which the workspace lacks: list that in {PATTERNS_FILE}")
        else:
            shutil.copy2(source, destination)
        copied.append(path)
    # A secret that this commit does not ignore would be committed with the agent's first `git add -A`.
    ignored = repository.ignored(git, copied)
    exposed = [path for path in copied if path not in ignored]
    take_out(git.directory, exposed)
    return [path for path in copied if path in ignored], notes + _not_ignored(exposed)


def _link_for(checkout: Path, tree: Path, path: str) -> str | None:
    """The link that stands for an included file in a tree, and never leads to the checkout. None means a copy."""
    source = checkout / path
    if not source.is_symlink():
        return None
    link, target = os.readlink(source), Path(os.path.realpath(source))
    if not target.is_relative_to(checkout):
        return None if source.is_file() else str(target)
    own = tree / target.relative_to(checkout)
    if source.is_file() and (os.path.isabs(link) or not own.is_file()):
        return None
    return (
        link
        if os.path.realpath((tree / path).parent / link) == str(own)
        else os.path.relpath(own, (tree / path).parent)
    )


def take_out(tree: Path, paths: list[str]) -> None:
    for path in paths:
        (tree / path).unlink(missing_ok=True)
        for parent in Path(path).parents[:-1]:
            if not (tree / parent).is_dir() or any((tree / parent).iterdir()):
                break
            (tree / parent).rmdir()


def _is_plain_route(top: Path, path: str) -> bool:
    """Whether the way to the file leads through no link and no file."""
    parents = (top / parent for parent in Path(path).parents[:-1])
    return not any(parent.is_symlink() or parent.is_file() for parent in parents)


def _not_ignored(paths: list[str]) -> list[str]:
    if not paths:
        return []
    names = ", ".join(paths[:5]) + (" and more" if len(paths) > 5 else "")
    return [f"not copied, since the workspace would not ignore them: {names} (commit them, or a .gitignore rule)"]
