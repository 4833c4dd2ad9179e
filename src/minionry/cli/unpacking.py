"""Writing a zip of deliverables into a folder: never outside it, and never over a different file unasked."""

import io
import os
import zipfile
from pathlib import Path

from minionry.errors import MinionryError, count


def unpack(archive: bytes, target: Path, force: bool) -> list[str]:
    """All is checked before anything is written. Returns the names."""
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            due = [each for each in files.infolist() if not _is_same(_place(target, each.filename), files, each)]
            if not force and (different := [each.filename for each in due if os.path.lexists(target / each.filename)]):
                raise MinionryError(
                    f"{target} has {count(len(different), 'different file')} already: {', '.join(different[:10])}",
                    "name another folder with --to DIR, or replace them with --force",
                )
            for each in due:
                (path := target / each.filename).parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)  # a link is replaced, and not written through
                mode = 0o777 if each.external_attr >> 16 & 0o100 else 0o666
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                    file.write(files.read(each))
            return files.namelist()
    except OSError as error:
        raise MinionryError(f"cannot write {error.filename or target}: {error.strerror}", "try --to DIR") from error


def _place(target: Path, name: str) -> Path:
    *folders, last = parts = name.split("/")
    if {"", ".", "..", ".git"}.intersection(part.lower() for part in parts):
        raise MinionryError(f'the deliverable "{name}" has a name that is not safe', "take it from the branch instead")
    hint = "move it away, or name another folder with --to DIR"
    path = target
    for folder in folders:
        if (path := path / folder).is_symlink() or (path.exists() and not path.is_dir()):
            raise MinionryError(f"{path} is a {'link' if path.is_symlink() else 'file'}, where a folder is due", hint)
    if (path := path / last).is_dir() and not path.is_symlink():
        raise MinionryError(f"{path} is a folder, where a file is due", hint)
    return path


def _is_same(path: Path, files: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    is_alike = path.is_file() and not path.is_symlink() and path.stat().st_size == member.file_size
    return is_alike and path.read_bytes() == files.read(member)
