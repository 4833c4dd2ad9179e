"""A record of every file in a tree as it was handed over, to find out later exactly what its occupant changed.

git cannot tell: it does not see ignored files, empty folders, most of a mode, or a change of line ends.
"""

import json
import os
import stat
from dataclasses import dataclass, field
from pathlib import Path

from minionry.files import signature, signature_of, write_atomically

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

    @classmethod
    def load(cls, path: Path) -> "Manifest | None":
        try:
            return cls({name: _Folder(*folder) for name, folder in json.loads(path.read_bytes()).items()})
        except (OSError, ValueError):
            return None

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


def _read(path: str) -> _Folder:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        own = os.fstat(descriptor)
        size, entries = own.st_blocks, {}
        for name in os.listdir(descriptor):
            status = os.lstat(name, dir_fd=descriptor)
            if stat.S_ISDIR(status.st_mode):
                entries[name + "/"] = hash((status.st_mode, status.st_uid, status.st_gid))
            else:
                entries[name] = signature_of(status)
                size += status.st_blocks
        return _Folder(signature_of(own), size * 512, entries)
    finally:
        os.close(descriptor)
