"""Splitting a removed tree into what its occupant changed and what can be made again, and joining the two.

Within a trash entry's folder:

    tree                  the whole tree
    tree, delta.json      the split has begun
    files, delta.json     split: `files` holds everything new or changed, as it was
    rebuilt               a new checkout, over which `files` is being laid

Every step moves files by renaming, and can run twice.
"""

import json
import os
import stat
from pathlib import Path

import psutil

from minionry.files import delete_folder, mounts_in, scrap_in, write_atomically
from minionry.processes import paths_in_use
from minionry.workspaces.manifest import Manifest

_PLAN = "delta.json"


def is_split(folder: Path) -> bool:
    return (folder / _PLAN).exists()


def plan(earlier: Manifest, folder: Path, also_keep: list[str]) -> bool:
    """Decide what to take out of a whole tree. False if there is anything unusual about it: it then stays whole."""
    tree = folder / "tree"
    if not tree.is_dir() or mounts_in(tree) or _is_occupied(tree):
        return False
    try:
        difference = earlier.compare(tree)
    except OSError:
        return False
    changed = set(difference.changed)
    covered = changed.union(difference.missing)
    changed.update(path for path in also_keep if not covered.intersection(map(str, [Path(path), *Path(path).parents])))
    if ".git" in covered or not all(_can_move(tree / path) for path in changed):
        return False
    above = {str(parent) for folder in set(map(os.path.dirname, changed)) for parent in Path(folder, "_").parents[:-1]}
    record = {
        "changed": sorted(changed),
        "missing": difference.missing,
        "mode": stat.S_IMODE(tree.stat().st_mode),
        "folders": {path: stat.S_IMODE((tree / path).stat().st_mode) for path in above if (tree / path).is_dir()},
    }
    write_atomically(folder / _PLAN, json.dumps(record), durable=True)
    return True


def split(folder: Path) -> Path | None:
    """Carry out the plan. Returns a scrap folder whose `tree` holds the rest, unless that has gone already."""
    tree = folder / "tree"
    if not tree.exists():
        return None
    for path in json.loads((folder / _PLAN).read_bytes())["changed"]:
        if os.path.lexists(tree / path):
            (folder / "files" / path).parent.mkdir(parents=True, exist_ok=True)
            (tree / path).rename(folder / "files" / path)
    scrap = scrap_in(folder.parent)
    scrap.mkdir(mode=0o700)
    tree.rename(scrap / "tree")
    return scrap


def join(folder: Path) -> None:
    """Lay the occupant's files over `rebuilt`, which then is the whole tree again."""
    rebuilt = folder / "rebuilt"
    if is_split(folder):
        record = json.loads((folder / _PLAN).read_bytes())
        waiting = {path for path in record["changed"] if os.path.lexists(folder / "files" / path)}
        for path in set(record["missing"]).difference(record["changed"]) | waiting:
            _clear(rebuilt, path, make_way=path in waiting)
            if path in waiting:
                (folder / "files" / path).rename(rebuilt / path)
        for path, mode in record.get("folders", {}).items():
            if (rebuilt / path).is_dir() and not (rebuilt / path).is_symlink():
                (rebuilt / path).chmod(mode)
        rebuilt.chmod(record["mode"])
        (folder / _PLAN).unlink()
    delete_folder(folder / "files")
    rebuilt.rename(folder / "tree")


def _clear(root: Path, path: str, make_way: bool) -> None:
    """Remove what a new checkout has at a path, following no link on the way."""
    for parent in (root / step for step in reversed(Path(path).parents[:-1])):
        if parent.is_symlink() or not parent.is_dir():
            if not make_way:
                return
            parent.unlink(missing_ok=True)
            parent.mkdir()
    target = root / path
    if target.is_dir() and not target.is_symlink():
        delete_folder(target)
    else:
        target.unlink(missing_ok=True)


def _can_move(path: Path) -> bool:
    is_folder = path.is_dir() and not path.is_symlink()
    return os.access(path.parent, os.W_OK) and (not is_folder or os.access(path, os.W_OK))


def _is_occupied(tree: Path) -> bool:
    """A process that is still inside, or has a file open, would follow it and write into the next occupant's tree."""
    return any(f"{path}/".startswith(f"{tree}/") for pid in psutil.pids() for path in paths_in_use(pid))
