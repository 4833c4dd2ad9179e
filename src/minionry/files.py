"""Writing, moving and deleting files so that a crash at any instant leaves the old state or the new."""

import errno
import os
import re
import secrets
import shutil
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from minionry.errors import MinionryError
from minionry.processes import LOW_PRIORITY

_SCRAP_PREFIX = ".minionry-scrap-"


def write_atomically(path: Path, text: str, *, durable: bool = False) -> None:
    """Replace a file with one that only the user can read. `durable` also survives a power cut, for a few ms."""
    draft = path.with_name(f".{path.name}.new")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
        file.write(text)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)


def move_folder(source: Path, destination: Path) -> None:
    """Rename a folder, or copy it across file systems. If both exist after a crash, the destination is whole."""
    if not destination.exists():
        try:
            source.rename(destination)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        draft = destination.with_name(f".{destination.name}.new")
        delete_folder(draft)
        shutil.copytree(source, draft, symlinks=True, ignore=_special_files)
        draft.rename(destination)
    delete_folder(source)


def scrap_in(folder: Path) -> Path:
    """A new path for something that may be deleted once this process has gone."""
    return folder / f"{_SCRAP_PREFIX}{os.getpid()}-{secrets.token_hex(6)}"


def is_abandoned_scrap(path: Path) -> bool:
    owner = re.fullmatch(rf"{re.escape(_SCRAP_PREFIX)}(\d+)-\w+", path.name)
    if owner is None:
        return False
    try:
        maker = psutil.Process(int(owner[1]))
        return maker.status() == psutil.STATUS_ZOMBIE or maker.create_time() > path.lstat().st_ctime + 1
    except (psutil.Error, OSError):
        return True


def delete_folder(path: Path) -> None:
    """Delete for good, following no link and entering no mount. Only for what Minionry made."""
    if not os.path.lexists(path):
        return
    require_no_mount(path)
    # rm does not hold the interpreter's lock while it works through 100,000 files.
    remove = [*LOW_PRIORITY, "rm", "-rf", "--", str(path)]
    if subprocess.run(remove, capture_output=True).returncode:
        subprocess.run(["find", path, "-type", "d", "-exec", "chmod", "u+rwx", "{}", ";"], capture_output=True)
        if said := subprocess.run(remove, capture_output=True, errors="replace").stderr:
            raise MinionryError(f"cannot delete {path}: {said.splitlines()[0]}", "delete it by hand")


def delete_at_leisure(path: Path) -> None:
    """Its name is free at once. If this process ends before the rest is done, the next start sees to it."""

    def delete() -> None:
        with suppress(MinionryError):
            delete_folder(scrap)

    require_no_mount(path)
    scrap = path.rename(scrap_in(path.parent))
    threading.Thread(target=delete, daemon=True).start()


def require_no_mount(path: Path) -> None:
    if mounts := mounts_in(path):
        raise MinionryError(f"{mounts[0]} is a mount point, so {path} was not deleted", "unmount it, then try again")


def mounts_in(path: Path) -> list[str]:
    mounts = (partition.mountpoint for partition in psutil.disk_partitions(all=True))
    return [mount for mount in mounts if Path(mount).is_relative_to(path)]


def disk_use(path: Path) -> int:
    """The bytes that a folder takes on disk. Blocks that it shares with a clone count in full."""
    result = subprocess.run([*LOW_PRIORITY, "du", "-skx", "--", path], capture_output=True)
    return int(result.stdout.split()[0]) * 1024 if result.stdout else 0


def signature(path: Path | str) -> int | None:
    """A number that changes whenever the file does; None if there is no such file."""
    try:
        return signature_of(os.lstat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def signature_of(status: os.stat_result) -> int:
    return stamp_signature(status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size)


def stamp_signature(changed_ns: int, modified_ns: int, inode: int, size: int) -> int:
    # Any change to a file, even to its mode, links or attributes, moves its ctime, which no program can set.
    # git's index keeps 32 bits of the last two.
    return hash((changed_ns, modified_ns, inode & 0xFFFFFFFF, size & 0xFFFFFFFF))


def _special_files(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder, name).is_socket() or Path(folder, name).is_fifo()]
