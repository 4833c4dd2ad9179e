"""A diff between two trees, one file at a time."""

import re
from dataclasses import dataclass
from typing import Literal

from minionry.git.run import Git

Status = Literal["added", "deleted", "renamed", "modified"]
_STATUSES: dict[str, Status] = {"A": "added", "D": "deleted", "R": "renamed"}


@dataclass(frozen=True)
class Version:
    """One side of a changed file. A submodule has the size 0."""

    path: str
    mode: str
    blob: str
    size: int


@dataclass(frozen=True)
class Change:
    status: Status
    old: Version | None
    new: Version | None


def list_changes(git: Git, old: str, new: str) -> list[Change]:
    """In the order of `changes.file_changes`."""
    fields, entries = iter(git.fields("diff-tree", "-r", "-M", "-z", "--raw", old, new)), []
    for field in fields:
        about, path = field[1:].split(), next(fields)
        entries.append((about, (path, next(fields) if about[4][0] == "R" else path)))
    blobs = "".join(
        f"{about[side + 2]}\n" for about, _ in entries for side in (0, 1) if about[side][:2] in ("10", "12")
    )
    listing = git.run("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=blobs).splitlines()
    sizes = {blob: int(size) for blob, size in map(str.split, listing) if size.isdigit()}

    def version(about: list[str], paths: tuple[str, str], side: int) -> Version | None:
        blob = about[side + 2]
        return Version(paths[side], about[side], blob, sizes.get(blob, 0)) if int(about[side]) else None

    return [
        Change(_STATUSES.get(about[4][0], "modified"), version(about, paths, 0), version(about, paths, 1))
        for about, paths in entries
    ]


def patch_of(git: Git, old: str, new: str, change: Change, context: int) -> str:
    paths = [version.path for version in (change.old, change.new) if version]
    only = [f":(literal){path}" for path in paths]
    options = ("-r", "-M", f"--unified={context}", "--patch")
    patch = git.raw("-c", "core.quotePath=false", "diff-tree", *options, old, new, "--", *only)
    # A path also matches what is in a folder of that name, where one has taken a file's place.
    sections = re.split(rb"(?m)^(?=diff --git )", patch)[1:]
    inside = [f" b/{path}/".encode(errors="surrogateescape") for path in paths] if len(sections) > 1 else []
    own = (each for each in sections if not any(mark in each.partition(b"\n")[0] for mark in inside))
    return b"".join(own).decode(errors="replace")


def content(git: Git, version: Version) -> bytes:
    return git.raw("cat-file", "blob", version.blob) if version.size else b""
