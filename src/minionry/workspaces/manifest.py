"""A record of every file in a tree as it was handed over, to find out later exactly what its occupant changed.

git cannot tell: it does not see ignored files, empty folders, most of a mode, or a change of line ends.
"""

import json
import os
import stat
from dataclasses import dataclass, field
from pathlib import Path

from minionry.files import signature, signature_of, stamp_signature, write_atomically
from minionry.git import worktrees
from minionry.git.run import Git

FILE_NAME = "manifest.json"


@dataclass
class Difference:
    """A folder in `changed` stands for everything in it."""

    changed: list[str] = field(default_factory=list)  # new, or not as they were
    missing: list[str] = field(default_factory=list)


@dataclass
class _Folder:
    stamp: int  # changes when a name is added, removed or replaced
    size: int
    entries: dict[str, int]  # a folder's name ends in a slash


class Manifest:
    def __init__(self, folders: dict[str, _Folder]) -> None:
        self._folders = folders

    @classmethod
    def take(cls, root: Path, earlier: "Manifest | None" = None) -> "Manifest":
        """With `earlier`, only folders whose names changed are read again, which is enough after git's own work.

        A file written in place then keeps its old signature, and later counts as changed: the safe side.
        """
        folders: dict[str, _Folder] = {}
        waiting = [""]
        while waiting:
            name = waiting.pop()
            path = f"{root}/{name}"
            known = earlier._folders.get(name) if earlier else None
            folders[name] = folder = known if known and known.stamp == signature(path) else _read(path)
            waiting += [name + entry for entry in folder.entries if entry[-1] == "/"]
        return cls(folders)

    @staticmethod
    def defer(root: Path, path: Path) -> None:
        """For a tree that only git has written to. Its index has every file's times, so no scan need hold it up."""
        write_atomically(path, json.dumps([signature(root / ".git"), _folder_signature(root.stat())]))

    @classmethod
    def load(cls, folder: Path, git: Git) -> "Manifest | None":
        """From a folder that holds a tree's sealed files."""
        try:
            stored = json.loads((folder / FILE_NAME).read_bytes())
        except (OSError, ValueError):
            return None
        if isinstance(stored, dict):
            return cls({name: _Folder(*about) for name, about in stored.items()})
        link, any_folder = stored
        folders = {"": _Folder(0, 0, {".git": link})}
        for path, stamp in worktrees.index_stamps(git, folder / "index"):
            parent = ""
            *steps, name = path.split("/")
            for step in steps:
                if (inner := f"{parent}{step}/") not in folders:
                    folders[parent].entries[f"{step}/"], folders[inner] = any_folder, _Folder(0, 0, {})
                parent = inner
            folders[parent].entries[name] = stamp_signature(*stamp)
        return cls(folders)

    def save(self, path: Path) -> None:
        folders = {name: (folder.stamp, folder.size, folder.entries) for name, folder in self._folders.items()}
        write_atomically(path, json.dumps(folders, separators=(",", ":")))

    @property
    def size(self) -> int:
        return sum(folder.size for folder in self._folders.values())

    def compare(self, root: Path) -> Difference:
        difference = Difference()
        waiting = [""]
        while waiting:
            name = waiting.pop()
            before, now = self._folders[name].entries, _read(f"{root}/{name}").entries
            if now != before:
                difference.changed += [(name + e).rstrip("/") for e in now if now[e] != before.get(e)]
                difference.missing += [(name + e).rstrip("/") for e in before if e not in now]
            waiting += [name + entry for entry in now if entry[-1] == "/" and now[entry] == before.get(entry)]
        return difference


def _folder_signature(status: os.stat_result) -> int:
    return hash((status.st_mode, status.st_uid, status.st_gid))


def _read(path: str) -> _Folder:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        own = os.fstat(descriptor)
        size, entries = own.st_blocks, {}
        for name in os.listdir(descriptor):
            status = os.lstat(name, dir_fd=descriptor)
            if stat.S_ISDIR(status.st_mode):
                entries[name + "/"] = _folder_signature(status)
            else:
                entries[name] = stamp_signature(status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size)
                size += status.st_blocks
        return _Folder(signature_of(own), size * 512, entries)
    finally:
        os.close(descriptor)
