"""Listing folders, for choosing a working directory in a browser that cannot see the daemon's file system."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from minionry.errors import MinionryError
from minionry.workspaces import mapping
from minionry.workspaces.directories import check_directory, local_roots, patiently, require_allowed

MOST_FOLDERS = 2000


class Folder(BaseModel):
    name: str
    path: Path
    is_repository: bool


class Listing(BaseModel):
    here: Folder
    parent: Folder | None  # None at the top of what may be seen
    folders: list[Folder]
    left_out: int
    roots: list[Folder]  # where browsing may start


def browse(text: str | None, relative_to: Path | None, home: str | None, allowed_roots: Sequence[str]) -> Listing:
    def checked(text: str) -> Path:
        return check_directory(text, relative_to=relative_to, home=home, allowed_roots=allowed_roots, writable=False)

    def usable(*texts: str) -> list[Path]:
        found = []
        for text in texts:
            with suppress(MinionryError):
                found.append(checked(text))
        return found

    def is_allowed(entry: os.DirEntry[str]) -> bool:
        with suppress(OSError, MinionryError, UnicodeEncodeError):
            entry.name.encode()  # a name that is not UTF-8 cannot be a working directory
            if entry.is_symlink():
                require_allowed(Path(entry.path).resolve(), allowed_roots, home)
            return entry.is_dir()
        return False

    mounted = mapping.configured()
    starts = local_roots(allowed_roots) or ([str(mounted.root)] if mounted else ["~", "/"])
    roots = usable(*starts)
    here = checked(text or str(roots[0] if roots else starts[0]))
    above = usable(str(here.parent)) if here != here.parent else []

    def read() -> Listing:
        with os.scandir(here) as entries:
            names = sorted((entry.name for entry in entries if is_allowed(entry)), key=_order)
        return Listing(
            here=describe(here),
            parent=describe(above[0]) if above else None,
            folders=[describe(here / name) for name in names[:MOST_FOLDERS]],
            left_out=len(names[MOST_FOLDERS:]),
            roots=list(map(describe, roots)),
        )

    return patiently(here, read)


def describe(path: Path) -> Folder:
    return Folder(name=path.name or "/", path=path, is_repository=os.path.lexists(path / ".git"))


def _order(name: str) -> tuple[bool, str]:
    return name.startswith("."), name.casefold()
