"""Where a task's agents work, and the kind of place that has no repository. Everything here blocks."""

import difflib
import json
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from minionry.errors import MinionryError
from minionry.files import signature_of, write_atomically
from minionry.git.run import Git

FOLDER = 0  # the stamp of every folder
_MOST_FILES = 1_000_000
_MOST_SHOWN_BYTES = 100_000


class Site(Protocol):
    git: Git  # at its top, with the environment for commands that run there
    omission: str | None  # why the last seal lacks some of the worker's work, and what to do about it

    def seal(self, title: str, is_accepted: bool) -> str | None:
        """Record the files as they are. Returns their commit, where there is a repository.

        `is_accepted` says that nothing can fail them any more.
        """

    def diff(self) -> str:
        """What the task had changed when it was last sealed."""

    def disturb(self) -> None:
        """Something is about to run here."""


def stamps(root: Path, names: Iterable[str], enter: Callable[[str], bool]) -> dict[str, int]:
    """A signature for each of the named paths, and for all below those folders that `enter` allows."""
    found, waiting = {}, list(names)
    while waiting:
        name = waiting.pop()
        with suppress(OSError):
            status = os.lstat(path := f"{root}/{name}")
            is_folder = status.st_mode & 0o170000 == 0o040000
            found[name] = FOLDER if is_folder else signature_of(status)
            if is_folder and enter(name):
                waiting += [f"{name}/{inner}" for inner in os.listdir(path)]
        if len(found) > _MOST_FILES:
            raise MinionryError(f"{root} holds over {_MOST_FILES:,} files outside git", "work in a smaller directory")
    return found


class PlainDirectory:
    """The user's own directory. Nothing in it is ever reset, and the times of its files tell what a task changed."""

    def __init__(self, git: Git, memory: Path, home: str) -> None:
        """`memory` is a file that keeps, across a restart, how the task found the directory."""
        self.git = git
        self.omission: str | None = None
        self._home = Path(home)
        self._changed: list[str] = []
        if not memory.exists():
            memory.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(memory, json.dumps(self._look()))
        self._before: dict[str, int] = json.loads(memory.read_bytes())

    def seal(self, title: str, is_accepted: bool) -> None:
        changed = (name for name, stamp in self._look().items() if stamp not in (FOLDER, self._before.get(name)))
        paths = ((name, self.git.directory / name) for name in sorted(changed))
        self._changed = [name for name, path in paths if path.is_file() and not path.is_symlink()]

    def diff(self) -> str:
        parts = ["There is no repository, so here are the new and changed files in full.\n"]
        for name in self._changed[:200]:
            with suppress(OSError), (self.git.directory / name).open("rb") as file:
                content = file.read(_MOST_SHOWN_BYTES)
                lines = ["(binary)"] if b"\0" in content else content.decode(errors="replace").splitlines()
                parts += difflib.unified_diff([], lines or [""], "/dev/null", name, lineterm="")
        return "\n".join(parts).encode(errors="replace").decode()

    def disturb(self) -> None:
        pass

    def copy_changes(self, folder: Path) -> None:
        for name in self._changed:
            for above in (folder / step for step in Path(name).parents[:-1]):
                if above.is_file():  # an earlier task's file, where this one made a folder
                    above.unlink()
            if (target := folder / name).is_dir():
                shutil.rmtree(target)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            with suppress(FileNotFoundError):  # the check may have cleaned up
                shutil.copy(self.git.directory / name, target, follow_symlinks=False)

    def _look(self) -> dict[str, int]:
        root = self.git.directory
        found = stamps(root, os.listdir(root), lambda name: root / name != self._home and not _is_gits(name))
        return {name: stamp for name, stamp in found.items() if not _is_gits(name)}


def _is_gits(name: str) -> bool:
    return os.path.basename(name) == ".git"
