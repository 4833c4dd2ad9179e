"""Noticing that a site's files or branches may have changed: by file events, or else by a slow timer."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from minionry.errors import MinionryError
from minionry.git import repository, trials
from minionry.git.run import Git
from minionry.landing.sites import Site

_log = logging.getLogger(__name__)

_RESCAN_SECONDS = 5.0
_RESCANS_BETWEEN_TRIES = 12
_SHARE_OF_WATCHES = 0.75  # the user's editor and dev servers need some too
_MOST_SIFTED = 200  # more changes than this at once are not worth asking git about
# These report no change that another machine makes.
_REMOTE = ("nfs", "cifs", "smb", "afp", "9p", "drvfs", "virtiofs", "vboxsf", "ceph", "lustre", "fuse.", "fakeowner")
# macOS watches a whole tree for the price of one folder.
_WHOLE_TREES = sys.platform == "darwin"

_held: dict[object, int] = {}  # the number of watches that each watcher has
_counting = threading.Lock()
_starting = threading.Semaphore(2)


class _Stop:
    """The library first asks this when its watches are in place. What changed before then gave no event."""

    def __init__(self, stopped: threading.Event, begun: Callable[[], object]) -> None:
        self._stopped = stopped
        self._begun: Callable[[], object] | None = begun

    def is_set(self) -> bool:
        if begun := self._begun:
            self._begun = None
            begun()
        return self._stopped.is_set()


class Watcher:
    """Calls `changed` from a thread of its own, with the site's id and the files; no id if only its target moved."""

    def __init__(
        self, site: Site, git: Git, common_directory: Path, changed: Callable[[str | None, list[str] | None], object]
    ) -> None:
        self._top = site.path
        self._git = git
        self._site = site.id
        self._tell = changed
        self._target = common_directory / "refs/heads" / (site.target or "")
        refs = [common_directory / "refs/heads" / name for name in (site.branch, site.target) if name]
        own = [site.git_directory / name for name in ("HEAD", "MERGE_HEAD", "index")]
        self._git_files = {*refs, *own, common_directory / "reftable/tables.list"}
        self._stopped = threading.Event()
        threading.Thread(target=self._work, name="watcher", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _changed(self, paths: list[Path] | None = None) -> None:
        """Without paths, anything may have."""
        if self._stopped.is_set():
            return
        if paths == [self._target]:
            self._tell(None, None)
        else:
            files = (str(path.relative_to(self._top)) for path in paths or () if path not in self._git_files)
            self._tell(self._site, None if paths is None or len(paths) > _MOST_SIFTED else list(files))

    def _work(self) -> None:
        while not self._stopped.is_set():
            try:
                self._watch()
            except (OSError, RuntimeError, UnicodeError, MinionryError) as error:
                if isinstance(error, FileNotFoundError) and not self._stopped.wait(0.5) and self._top.is_dir():
                    self._changed()
                    continue  # a folder went between the listing and the watching
                _log.info("rescanning %s on a timer: %s", self._top, error)
                for _ in range(_RESCANS_BETWEEN_TRIES):
                    self._changed()
                    if self._stopped.wait(_RESCAN_SECONDS):
                        return

    def _watch(self) -> None:
        """Until it is stopped, or other folders need watching."""
        import watchfiles

        with _starting:
            if self._stopped.is_set():
                return
            _require_local(self._top)
            folders = {str(self._top)} if _WHOLE_TREES else set(self._folders())
        folders.update(str(file.parent) for file in self._git_files if file.parent.is_dir())
        with _reserved(self, len(folders)) as watchers:
            # The library wakes once a step even when nothing happens, so the steps grow with the watchers.
            batches = watchfiles.watch(
                *folders,
                watch_filter=None,
                debounce=100,
                step=max(120, 10 * watchers),
                stop_event=_Stop(self._stopped, self._changed),
                rust_timeout=0,
                force_polling=False,
                recursive=_WHOLE_TREES,
                ignore_permission_denied=True,
            )
            for batch in batches:
                paths = self._sift({Path(path) for _, path in batch})
                if paths:
                    self._changed(paths)
                made = {path for change, path in batch if change == watchfiles.Change.added}
                new = (path for path in paths if str(path) in made and path.is_dir() and not path.is_symlink())
                if not _WHOLE_TREES and (any(new) or any(path.name == ".gitignore" for path in paths)):
                    return

    def _folders(self) -> Iterator[str]:
        ignored = {str(self._top / path) for path in trials.ignored_folders(self._git)}
        for folder, inner, _ in os.walk(self._top):
            inner[:] = [name for name in inner if name != ".git" and f"{folder}/{name}" not in ignored]
            yield folder

    def _sift(self, paths: set[Path]) -> list[Path]:
        inside = {str(path.relative_to(self._top)): path for path in paths if path.is_relative_to(self._top)}
        if len(inside) <= _MOST_SIFTED:
            with suppress(MinionryError):  # git answers for no path in a submodule
                for name in repository.ignored(self._git, list(inside)):
                    del inside[name]
        return [*inside.values(), *paths & self._git_files]


def _require_local(path: Path) -> None:
    mounts = [each for each in psutil.disk_partitions(all=True) if path.is_relative_to(each.mountpoint)]
    nearest = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    if nearest and nearest.fstype.startswith(_REMOTE):
        raise OSError(f"{nearest.fstype} gives no file events")


@contextmanager
def _reserved(watcher: Watcher, watches: int) -> Iterator[int]:
    """Gives the number of watchers."""
    most = sys.maxsize
    with suppress(FileNotFoundError):
        most = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text())
    with _counting:
        if sum(_held.values()) + watches > most * _SHARE_OF_WATCHES:
            raise OSError(f"{watches} more watches would leave too few of fs.inotify.max_user_watches ({most})")
        _held[watcher] = watches
    try:
        yield len(_held)
    finally:
        with _counting:
            del _held[watcher]
