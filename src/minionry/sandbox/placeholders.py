"""Keeping a command from making a reserved name. A mount can only cover what exists, so something is put there."""

import fcntl
import os
import secrets
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from minionry.sandbox.rules import GUARDED_NAMES, Rules

# The sticky bit tells ours from the user's, also after a crash.
_FOLDER_MODE, _FILE_MODE = 0o1755, 0o1644


@contextmanager
def holding(rules: Rules) -> Iterator[None]:
    """Placeholders are empty folders, which git does not see. What cannot be covered is put right afterwards."""
    # `ls` and `*.json` would show a placeholder whose name has no dot in front.
    # And a folder in place of .worktreeinclude would keep workspaces from being made meanwhile.
    plain = {rules.directory / name for name in GUARDED_NAMES if name[0] != "." or name == ".worktreeinclude"}
    links = {path: _link(path) for path in rules.reserved if path.is_symlink()}
    links |= {path: None for path in plain if not os.path.lexists(path)}
    locks: dict[Path, int] = {}
    try:
        for path, text in rules.reserved.items():
            if path.parent not in locks:
                locks[path.parent] = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
                fcntl.flock(locks[path.parent], fcntl.LOCK_SH)
            if path not in links and not os.path.lexists(path) and os.access(path.parent, os.W_OK):
                with suppress(FileExistsError):
                    _place(path, text)
        yield
    finally:
        for path, link in links.items():
            with suppress(OSError):
                _put_right(path, link)
        for folder, lock in locks.items():
            # Removing one uncovers the name in every sandbox, so it falls to the last command in the folder.
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for path, text in rules.reserved.items():
                    if path.parent == folder:
                        _remove(path, text)
            os.close(lock)


def _place(path: Path, text: str | None) -> None:
    if text is None:
        path.mkdir(_FOLDER_MODE)
        return
    # The user's own git must never find it half written.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(text)
        draft.flush()
        os.chmod(draft.name, _FILE_MODE)
        os.link(draft.name, path)


def _remove(path: Path, text: str | None) -> None:
    with suppress(OSError):
        if path.lstat().st_mode & stat.S_ISVTX:
            if text is None:
                path.rmdir()
            elif path.read_bytes() == text.encode():
                path.unlink()


def _link(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None


def _put_right(path: Path, link: str | None) -> None:
    if link is not None and _link(path) == link:
        return
    if os.path.lexists(path):
        path.rename(path.with_name(f"{path.name}.refused-{secrets.token_hex(3)}"))
    if link is not None:
        path.symlink_to(link)
