"""Where in a worktree an untracked file can be. Looking at each folder's time is much quicker than opening it."""

import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_TICK_NANOSECONDS = 20_000_000  # two changes this close together may get the same time


class Folders:
    """A name cannot come into a folder without moving its ctime, which no program can set."""

    def __init__(self, root: Path, tracked: Sequence[str], stamp: Path) -> None:
        """`stamp` is a file of our own, outside the tree."""
        self._root = root
        self._top = {".git", *(name for name in tracked if "/" not in name)}
        self._clock = _clock_offset()
        # In the daemon, thousands of tiny system calls would hold up all its other threads.
        paths = [os.fsencode(f"./{name}") for name in tracked]
        self._command = [b"find", b".git", *paths, b"-prune", b"-cnewer", bytes(stamp), b"-print0"]
        os.utime(root)
        now = root.stat().st_ctime_ns  # by the clock of the tree's own disk, which may keep only whole seconds
        since = now - (_TICK_NANOSECONDS if now % 10**9 else 2 * 10**9)
        stamp.touch()
        os.utime(stamp, ns=(since, since))

    def suspects(self) -> list[str] | None:
        """Whatever has been made since the start is at or below one of these paths. None if it could be anywhere."""
        with suppress(OSError):  # too many folders for one command
            found = subprocess.run(self._command, cwd=self._root, env={"PATH": os.defpath}, capture_output=True)
            if not found.returncode and _clock_offset() > self._clock - _TICK_NANOSECONDS // 2:
                changed = [name[2:] for name in os.fsdecode(found.stdout).split("\0") if name.startswith("./")]
                return changed + [name for name in os.listdir(self._root) if name not in self._top]
        return None


def _clock_offset() -> int:
    """It falls when the clock is put back."""
    return time.time_ns() - time.monotonic_ns()
