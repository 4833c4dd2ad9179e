"""Where in a worktree an untracked file can be. Opening every folder takes git five times as long as this."""

import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path

_TICK_NANOSECONDS = 20_000_000  # two changes this close together may get the same time
_UNSURE = -1
_one_at_a_time = threading.Lock()  # threads that all make tiny system calls mostly wait for the interpreter's lock


class Folders:
    """A name cannot come into a folder without moving its ctime, which no program can set."""

    def __init__(self, root: Path, tracked: Iterable[str]) -> None:
        self._root = root
        recent = time.time_ns() - _TICK_NANOSECONDS
        self._times = {
            # A disk that keeps whole seconds could hide a quick change.
            name: _UNSURE if changed and (changed > recent or changed % 10**9 == 0) else changed
            for name, changed in self._look([".", *tracked])
        }

    def suspects(self) -> list[str]:
        """Whatever has been made since the start is at or below one of these paths."""
        changed = [name for name, now in self._look(self._times) if now != self._times[name]]
        if changed[:1] != ["."]:
            return changed
        return changed[1:] + [name for name in os.listdir(self._root) if name not in self._times and name != ".git"]

    def _look(self, names: Iterable[str]) -> list[tuple[str, int]]:
        found, root = [], os.open(self._root, os.O_RDONLY)
        try:
            with _one_at_a_time:
                for name in names:
                    try:
                        found.append((name, os.lstat(name, dir_fd=root).st_ctime_ns))
                    except OSError:
                        found.append((name, 0))
        finally:
            os.close(root)
        return found
