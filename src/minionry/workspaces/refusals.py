"""Turning the file system's refusals into errors for the user."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from minionry.errors import MinionryError
from minionry.git.run import disk_full


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """`path` is named if the disk is full, or if the refusal names no file."""
    try:
        yield
    except OSError as error:
        where = error.filename or path
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(path) from error
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise MinionryError(f"no permission to use {where}", "give your user write access there") from error
        raise MinionryError(
            f"cannot use {where}: {error.strerror or error}", "check that path, then try again"
        ) from error
