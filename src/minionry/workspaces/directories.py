"""The one check that every working directory passes, whichever front names it."""

import errno
import os
import stat
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from minionry.errors import Fault, MinionryError
from minionry.workspaces import mapping

PATIENCE_SECONDS = 5.0
_Result = TypeVar("_Result")

# Paths at which a thread is still stuck. Asking again would only lose another thread to the same mount.
_hung: set[str] = set()


def check_directory(
    text: str,
    *,
    relative_to: Path | None = None,
    home: str | None = None,
    allowed_roots: Sequence[str] = (),
    writable: bool = True,
) -> Path:
    """The real path of an existing, readable and writable directory, or an error with the exact cause."""
    path = _absolute(text, relative_to, home)
    return patiently(path, lambda: _examine(path, allowed_roots, home, writable))


def patiently(path: str | Path, action: Callable[[], _Result]) -> _Result:
    """Run something that touches a path, and give up if its file system does not answer."""
    key = str(path)
    outcome: Future[_Result] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(action())
        except Exception as error:
            outcome.set_exception(error)

    if key not in _hung:
        threading.Thread(target=attempt, daemon=True).start()
        try:
            return outcome.result(PATIENCE_SECONDS)
        except TimeoutError:
            _hung.add(key)
            outcome.add_done_callback(lambda _: _hung.discard(key))
    raise MinionryError(
        f"{path} did not answer within {PATIENCE_SECONDS:g} seconds",
        "if it is on a network mount, check that the mount is alive",
        Fault.INVALID,
    )


def local_roots(allowed_roots: Sequence[str]) -> list[str]:
    """In a container the setting may have the host's paths."""
    mounted = mapping.configured()
    return [mounted.allowed_root(root) if mounted else root for root in allowed_roots]


def require_allowed(path: Path, allowed_roots: Sequence[str], home: str | None = None) -> None:
    roots = [os.path.realpath(_absolute(root, None, home)) for root in local_roots(allowed_roots)]
    if roots and not any(path.is_relative_to(root) for root in roots):
        raise MinionryError(
            f"{path} is outside allowed_roots ({', '.join(roots)})",
            "choose a directory under one of them, or add to allowed_roots in your config.toml",
            Fault.FORBIDDEN,
        )


def _absolute(text: str, relative_to: Path | None, home: str | None) -> str:
    if not text:
        raise _invalid("the directory's name is empty", "give the path of a directory")
    _require_plain(text)
    if home and (text == "~" or text.startswith("~/")):
        text = home + text[1:]
    elif text.startswith("~") and (text := os.path.expanduser(text)).startswith("~"):
        raise _invalid(f"{text} names the home of a user who does not exist", f"if it is a folder, write ./{text}")
    if os.path.isabs(text):
        return text
    if relative_to is None:
        raise _invalid(f'"{text}" is a relative path', "give the full path, starting with / or ~")
    return os.path.join(relative_to, text)


def _require_plain(text: str) -> None:
    if any(character in "\0\n\r" or "\ud800" <= character <= "\udfff" for character in text):
        raise _invalid(f"the path {text!r} holds a line break, a NUL or bytes that are not UTF-8", "rename it")


def _examine(path: str, roots: Sequence[str], home: str | None, writable: bool) -> Path:
    try:
        is_directory = stat.S_ISDIR(os.stat(path).st_mode)
    except OSError as error:
        raise _unreachable(path, error) from error
    real = Path(os.path.realpath(path))
    _require_plain(str(real))
    if (mounted := mapping.configured()) and not real.is_relative_to(mounted.root):
        raise mounted.refusal(f"{path} leads to a place that")
    require_allowed(real, roots, home)
    if not is_directory:
        raise _invalid(f"{path} is a file, not a directory", "name the directory that holds it")
    if not os.access(real, os.R_OK | os.X_OK):
        raise _invalid(f"you have no permission to read {real}", "change its permissions, or choose another")
    if writable and not os.access(real, os.W_OK):
        if os.statvfs(real).f_flag & os.ST_RDONLY:
            raise _invalid(f"{real} is on a read-only file system", "mount it read-write, or choose another")
        raise _invalid(f"you have no permission to write to {real}", "change its permissions, or choose another")
    return real


def _unreachable(path: str, error: OSError) -> MinionryError:
    match error.errno:
        case errno.ENOENT if os.path.islink(path):
            return _invalid(f"{path} is a link to {os.readlink(path)}, which does not exist", "repair the link")
        case errno.ENOENT:
            return _invalid(f"{path} does not exist", "check the path, or create or mount the directory")
        case errno.ENOTDIR:
            return _invalid(f"{path} does not exist: part of it is a file", "check the path")
        case errno.ELOOP:
            return _invalid(f"{path} is a loop of links", "repair the link")
        case errno.EACCES:
            return _invalid(f"you have no permission to enter a directory above {path}", "change its permissions")
        case errno.ENAMETOOLONG:
            return _invalid(f"the path {path[:60]}... is longer than this system allows", "choose a shorter one")
    return _invalid(f"cannot reach {path}: {error.strerror}", "check that its disk or mount is there")


def _invalid(message: str, hint: str) -> MinionryError:
    return MinionryError(message, hint, Fault.INVALID)
