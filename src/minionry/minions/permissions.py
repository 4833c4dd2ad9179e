"""Which of an agent's requests need the user, and what "always allow" remembers of one."""

import os
import re
from pathlib import Path

from minionry.agents.protocol import ToolCall
from minionry.config import Permissions
from minionry.git.run import Git
from minionry.home import Home
from minionry.sandbox import GUARDED_NAMES, hooks_folder
from minionry.store.grants import Grant

WRITING_KINDS = ("edit", "delete", "move")
_READING_KINDS = ("read", "search")

# Whoever can write to these can run commands, or give itself permissions.
_GUARDED = frozenset(name.casefold() for name in GUARDED_NAMES)


def is_guarded(call: ToolCall, git: Git, home: Home) -> bool:
    """Whether the call needs the user whatever the permissions are. `git` is in the working directory. Blocks."""
    if call.kind not in WRITING_KINDS:
        return False
    directory, hooks = git.directory, hooks_folder(git)
    for path in _spellings(call):
        inside = path.is_relative_to(directory)
        if has_guarded_part(path.relative_to(directory) if inside else path):
            return True
        in_home = path.is_relative_to(home.root) and not any(map(path.is_relative_to, (home.worktrees, home.scratch)))
        if in_home or path == Path(home.config) or (hooks and _is_a_hook(path, hooks, directory)):
            return True
    return False


def has_guarded_part(path: Path) -> bool:
    return bool(_GUARDED.intersection(part.casefold() for part in path.parts))


def is_allowed(call: ToolCall, permissions: Permissions, directory: Path) -> bool:
    if permissions is Permissions.EDITS and call.sandboxed:
        return True
    if permissions is Permissions.EDITS and call.kind in WRITING_KINDS + _READING_KINDS and not call.command:
        return bool(call.paths) and not outside(call, directory)
    return permissions is Permissions.ALL


def outside(call: ToolCall, directory: Path) -> list[Path]:
    """The call's paths that lead out of the directory, by `..` or by a link."""
    return [real for path in call.paths if not (real := Path(os.path.realpath(path))).is_relative_to(directory)]


def grant_for(call: ToolCall, directory: Path) -> Grant | None:
    """The same action in another of the project's workspaces gives the same grant. None if it is too vague to keep."""
    if call.command:
        # Doubling the braces keeps anything that an agent writes from passing for its directory.
        pieces = (piece.replace("{", "{{") for piece in call.command.strip().split(str(directory)))
        return Grant(kind="run", text="{directory}".join(pieces))
    if call.paths:
        real = (Path(os.path.realpath(path)) for path in call.paths)
        names = sorted(str(path.relative_to(directory) if path.is_relative_to(directory) else path) for path in real)
        return Grant(kind=f"{call.kind} files", text="\n".join(names))
    if call.input and call.kind not in (*WRITING_KINDS, "execute"):
        return Grant(kind="use", text=f"{call.name or call.title} {call.input}")
    return None


def _is_a_hook(path: Path, hooks: Path, directory: Path) -> bool:
    if directory.is_relative_to(hooks):  # the hooks lie among the project's own files
        return path.parent == hooks and bool(re.fullmatch("[a-z0-9]+(-[a-z]+)+|update", path.name.casefold()))
    # Many file systems ignore case. Moving a folder above the hooks replaces them too.
    folded, folder = (Path(str(each).casefold()) for each in (path, hooks))
    return folded.is_relative_to(folder) or (path != directory and folder.is_relative_to(folded))


def _spellings(call: ToolCall) -> set[Path]:
    return {Path(resolve(path)) for path in call.paths for resolve in (os.path.normpath, os.path.realpath)}
