"""Checkpoints of a git working directory. They live on private refs, and nowhere else."""

import hashlib
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from minionry.errors import Fault, MinionryError
from minionry.git import checkpoints as saved
from minionry.git import repository
from minionry.git.repository import Location
from minionry.git.run import Git
from minionry.store.database import Store
from minionry.workspaces.refusals import explained


class Checkpoint(BaseModel):
    id: str
    title: str
    created: float
    commit: str


class Rewind(BaseModel):
    restored: Checkpoint
    undo: Checkpoint  # the files as they were just before
    changed: int


def prefix(home: str, top: Path | None = None) -> str:
    """Where the refs of one home are, or of one of its working directories."""
    keys = (hashlib.sha256(str(path).encode()).hexdigest()[:12] for path in (home, top) if path)
    return f"refs/minionry/checkpoints/{'/'.join(keys)}/"


class Checkpoints:
    def __init__(self, home: str, store: Store) -> None:
        self._home = home
        self._store = store
        self._locks: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)

    def take(self, git: Git, project: str, title: str) -> Checkpoint | None:
        """Save the files around git's directory, unless the last checkpoint has them. None outside a repository."""
        location = repository.locate(git)
        if location is None or location.top is None:
            return None
        with self._at(git, location) as (git, location):
            return self._save(git, location, project, title)[0]

    def all(self, git: Git) -> list[Checkpoint]:
        """Oldest first."""
        with self._at(git, repository.locate(git)) as (git, _):
            return self._list(git)

    def restore(self, git: Git, project: str, checkpoint_id: str, list_command: str) -> Rewind:
        """Put the files back as they were. The branch and the index stay as they are."""
        with self._at(git, repository.locate(git)) as (git, location):
            checkpoint = next((known for known in self._list(git) if known.id == checkpoint_id), None)
            if checkpoint is None:
                raise MinionryError(f'there is no checkpoint "{checkpoint_id}" here', list_command, Fault.NOT_FOUND)
            wanted = saved.load(git, checkpoint.commit)
            undo, now = self._save(git, location, project, f"Before the rewind to {checkpoint.id}", wanted)
            changed = saved.put_back(git, now, wanted)
        with self._store.write() as write:
            write.emit("checkpoint.restored", project, None, id=checkpoint.id, directory=str(git.directory))
        return Rewind(restored=checkpoint, undo=undo, changed=changed)

    def expire(self, git: Git, days: float, except_for: list[Path]) -> None:
        spared = tuple(prefix(self._home, path) for path in except_for)
        oldest = time.time() - days * 86_400
        found = saved.describe(git, prefix(self._home))
        repository.delete_refs(git, [ref for ref, _, made, _ in found if made < oldest and not ref.startswith(spared)])

    @contextmanager
    def _at(self, git: Git, location: Location | None) -> Iterator[tuple[Git, Location]]:
        if location is None or location.top is None:
            message = f"{git.directory} is not in a git repository, so it has no checkpoints"
            raise MinionryError(message, "git init", Fault.INVALID)
        with self._locks[location.top], explained(location.top):
            yield git.at(location.top), location

    def _list(self, git: Git) -> list[Checkpoint]:
        found = saved.describe(git, prefix(self._home, git.directory))
        listed = [Checkpoint(id=r.rpartition("/")[2], title=t, created=made, commit=c) for r, c, made, t in found]
        return sorted(listed, key=lambda checkpoint: int(checkpoint.id))

    def _save(
        self, git: Git, location: Location, project: str, title: str, next_: saved.Files | None = None
    ) -> tuple[Checkpoint, saved.Files]:
        last = next(reversed(self._list(git)), None)
        before = saved.load(git, last.commit) if last else None
        files = saved.capture(git, location, before, next_)
        if last and before == files:
            return last, files
        number = str(int(last.id) + 1 if last else 1)
        commit = saved.save(git, files, location.head, title, prefix(self._home, git.directory) + number)
        with self._store.write() as write:
            write.emit("checkpoint.taken", project, None, id=number, directory=str(git.directory))
        return Checkpoint(id=number, title=title, created=time.time(), commit=commit), files
