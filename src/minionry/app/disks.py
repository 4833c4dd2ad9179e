"""Looking at many folders for one quick answer, which neither a hung mount nor a large tree may hold up."""

import os
import shutil
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from minionry.files import disk_use

_Answer = TypeVar("_Answer")

_PATIENCE_SECONDS = 0.25
_FRESH_SECONDS = 60
_MEASURING_SECONDS = 30  # after which the next folder no longer waits for this one


class Disks:
    """Safe to use from any thread. It works only when asked."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stuck: set[str] = set()
        self._sizes: dict[str, tuple[int, float]] = {}
        self._measuring: set[str] = set()

    def presence(self, folders: Iterable[str], worktrees: Collection[str]) -> dict[str, bool]:
        """Whether each is there. One whose file system does not answer is left out."""
        # An unmounted disk can leave an empty folder behind, so a worktree is judged by its .git.
        return self._survey(folders, lambda path: os.access(f"{path}/{'.git' * (path in worktrees)}", os.F_OK))

    def free(self, folders: Iterable[str]) -> dict[str, tuple[int, int]]:
        """The device of each folder that answers, and the bytes that are free on it."""
        return self._survey(folders, lambda path: (os.stat(path).st_dev, shutil.disk_usage(path).free))

    def sizes(self, folders: Collection[str], wait: bool) -> dict[str, int]:
        """The last known sizes; old ones are measured again in the background. `wait` measures all, now."""
        with self._lock:
            self._sizes = {path: self._sizes[path] for path in folders if path in self._sizes}
            now = time.monotonic()
            fresh = {path for path, (_, measured) in self._sizes.items() if now - measured < _FRESH_SECONDS}
            due = [path for path in folders if wait or not (path in fresh or path in self._measuring)]
            self._measuring.update(due)
        if wait:
            self._measure_all(due)
        elif due:
            threading.Thread(target=self._measure_all, args=(due,), name="sizes", daemon=True).start()
        with self._lock:
            return {path: size for path, (size, _) in self._sizes.items()}

    def _measure_all(self, folders: list[str]) -> None:
        for path in folders:
            thread = threading.Thread(target=self._measure, args=(path,), daemon=True)
            thread.start()
            thread.join(_MEASURING_SECONDS)

    def _measure(self, path: str) -> None:
        try:
            size = disk_use(Path(path))
            with self._lock:
                self._sizes[path] = (size, time.monotonic())
        finally:
            self._measuring.discard(path)

    def _survey(self, paths: Iterable[str], look: Callable[[str], _Answer]) -> dict[str, _Answer]:
        """One thread looks at the paths in turn. When it hangs at one, another takes over the rest."""
        answers: dict[str, _Answer] = {}
        waiting = deque(paths)
        while waiting:
            # When two in one folder hang, so does the folder, and asking for the rest would only lose more threads.
            stuck = self._stuck.copy()
            parents = Counter(map(os.path.dirname, stuck))
            if stuck:
                waiting = deque(path for path in waiting if path not in stuck and parents[os.path.dirname(path)] < 2)
            asking: list[str] = []
            thread = threading.Thread(target=self._look, args=(waiting, asking, look, answers), daemon=True)
            thread.start()
            while thread.is_alive():
                asked = len(asking)
                thread.join(_PATIENCE_SECONDS)
                with self._lock:
                    if thread.is_alive() and len(asking) == asked > 0 and asking[-1] not in answers:
                        self._stuck.add(asking[-1])
                        rest = waiting.copy()
                        waiting.clear()
                        waiting = rest
                        break
        return answers.copy()

    def _look(
        self, waiting: deque[str], asking: list[str], look: Callable[[str], _Answer], answers: dict[str, _Answer]
    ) -> None:
        while True:
            with self._lock:
                self._stuck.difference_update(asking[-1:])
                if not waiting:
                    return
                asking.append(waiting.popleft())
            with suppress(OSError):
                answers[asking[-1]] = look(asking[-1])
