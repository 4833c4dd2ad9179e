"""One project's spares: handing them out, and keeping enough of them up to date in the background."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from minionry.config import UserConfig
from minionry.errors import Fault, MinionryError
from minionry.files import delete_folder
from minionry.git import repository, worktrees
from minionry.git.run import Git
from minionry.workspaces import seeds
from minionry.workspaces.recipe import Recipe
from minionry.workspaces.records import Tree
from minionry.workspaces.sealing import Husk, settle
from minionry.workspaces.trees import Trees, was_edited

_log = logging.getLogger(__name__)

_TICK_SECONDS = 2.0  # between looks at the base: a few stat calls
_QUIET_SECONDS = 1.0  # after a claim, the machine belongs to the agent that is starting
_LINGER_SECONDS = 600.0  # how long a burst's extra spares stay, and a removed tree that the pool does not need
_RETRY_SECONDS = 600.0
_LOAN_SECONDS = 60.0  # a workflow that ends sooner gives its trees back, and none need be built in their place


class PoolStatus(BaseModel):
    ready: int
    wanted: int
    busy: bool
    size: int
    problem: str | None


@dataclass(frozen=True)
class Removed:
    """A tree in the trash. `strip` takes its occupant's files out of it, if it is still there and allows that."""

    since: float
    strip: Callable[[], Husk | None]


@dataclass(frozen=True)
class Surroundings:
    """What a pool needs from the rest of the package."""

    trees: Trees
    git: Callable[[], Git]
    settings: Callable[[], UserConfig]
    recipe: Callable[[Path], Recipe]  # for a checkout's HEAD; the same object while nothing has changed
    keep: Callable[[Tree], None]  # takes over a spare that somebody has started to work in


class Pool:
    def __init__(self, around: Surroundings) -> None:
        self.lent: dict[str, float] = {}  # by id: since when a workflow has had a tree that it will give back
        self._around = around
        self._trees = around.trees
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._closed = False
        self._checkout: Path | None = None
        self._used = 0.0
        self._burst = (0, 0.0)
        self._ready: list[Tree] = []
        self._unsettled: dict[str, float] = {}
        self._removed: list[Removed] = []
        self._roots: set[tuple[Path, Path]] = set()  # where it may have a seed
        self._claims = 0
        self._warmers = 0
        self._wanted = 0
        self._rounds = 0  # begun by the background thread
        self._idle_round = 0  # the last that found nothing left to do
        self._making = False
        self._recycling = False
        self._awaited = False
        self._tree_size: int | None = None
        self._problem: MinionryError | None = None
        self._failed: tuple[Recipe | None, float] = (None, 0.0)

    def take(self, recipe: Recipe, before_slow_work: Callable[[], None]) -> Tree:
        """A tree that meets the recipe, by the quickest means there is."""
        with self._changed:
            self._claims += 1
        try:
            while True:
                source = self._source(recipe)
                if isinstance(source, Tree) and source.prepared and recipe.is_met_by(source.prepared):
                    return source
                try:
                    before_slow_work()
                except MinionryError:
                    self.give(source)
                    raise
                if source is None:
                    return self._trees.build(recipe)
                if tree := self._make_from(source, recipe):
                    return tree
        finally:
            with self._changed:
                self._claims -= 1
                self._roots.add((recipe.layout.root, recipe.common_directory))
                self._use(recipe.checkout)

    def give(self, tree: Tree | Removed | None) -> None:
        """Add a spare, or a removed tree that can become one."""
        with self._changed:
            if isinstance(tree, Removed):
                self._removed.append(tree)
            elif tree and tree.prepared:
                self._ready.append(tree)
                self._roots.add((tree.path.parent, tree.git_directory.parents[1]))
                self._tree_size = tree.prepared.size or self._tree_size
            self._wake()

    def resume(self, checkout: Path, used: float) -> None:
        """Follow a checkout again after a restart."""
        with self._changed:
            if used > self._used:
                self._checkout, self._used = checkout, used
            self._wake()

    def expect(self, checkout: Path, claims: int = 0) -> None:
        """Start to fill, and grow ahead of this many claims."""
        with self._changed:
            if claims:
                self._burst = (claims, time.time())
            self._failed = (None, 0.0)
            self._use(checkout)

    def warm(self, checkout: Path, claims: int = 0) -> PoolStatus:
        """Return when the pool is full and up to date."""
        with self._changed:
            self.expect(checkout, claims)
            begun = self._rounds
            self._warmers += 1
            self._changed.wait_for(lambda: self._idle_round > begun or self._closed)
            self._warmers -= 1
            if self._closed:
                raise MinionryError("the daemon stopped before the pool was full", "minionry workspace warm")
            if self._problem:
                raise MinionryError(self._problem.message, self._problem.hint, self._problem.fault)
            return self.status()

    def status(self) -> PoolStatus:
        with self._changed:
            size = sum(tree.prepared.size for tree in self._ready if tree.prepared)
            problem = self._problem.message if self._problem else None
            return PoolStatus(
                ready=len(self._ready), wanted=self._wanted, busy=self._making, size=size, problem=problem
            )

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def drain(self) -> None:
        """Close the pool, and delete its spares."""
        self.close()
        if thread := self._thread:
            thread.join()
        self._wanted = 0
        while self._ready:
            self._discard(self._ready.pop())
        self._drop_seed()

    def _use(self, checkout: Path) -> None:
        self._checkout, self._used = checkout, time.time()
        self._wake()

    def _wake(self) -> None:
        if self._thread is None and not self._closed:
            self._thread = threading.Thread(target=self._work, name="pool", daemon=True)
            self._thread.start()
        self._changed.notify_all()

    def _source(self, recipe: Recipe) -> Tree | Removed | None:
        while True:
            with self._changed:
                usable = [tree for tree in self._ready if tree.prepared and tree.prepared.layout == recipe.layout]
                if not usable:
                    # Two recyclings at once slow each other down, but a new checkout is slower than either.
                    worth_waiting = self._making and not self._awaited and (self._recycling or not self._removed)
                    if not worth_waiting:
                        return self._removed.pop(0) if self._removed else None
                    self._awaited = True
                    self._changed.wait()
                    self._awaited = False
                    continue
                spare = max(usable, key=lambda tree: bool(tree.prepared and recipe.is_met_by(tree.prepared)))
                self._ready.remove(spare)
                self._unsettled.pop(spare.id, None)
            if self._is_sound(spare):
                return spare

    def _make_from(self, source: Tree | Removed, recipe: Recipe | None) -> Tree | None:
        if isinstance(source, Tree):
            return self._trees.update(source, recipe) if recipe else None
        if (husk := source.strip()) is None:
            return None
        try:
            return self._trees.reuse(husk, recipe) if recipe and recipe.layout == husk.prepared.layout else None
        finally:
            delete_folder(husk.folder)

    def _is_sound(self, spare: Tree, scan: bool = False) -> bool:
        """Spares show in `git worktree list`, so somebody may have deleted one, or moved in."""
        if worktrees.git_directory_of(spare.path) != spare.git_directory or not spare.private.is_dir():
            if not spare.path.exists():
                self._trees.destroy(spare, self._around.git())
            return False
        in_place = spare.prepared and worktrees.is_detached_at(spare.git_directory, spare.prepared.commit)
        if in_place and not (scan and was_edited(spare, replace(self._around.git(), background=True))):
            return True
        self._around.keep(spare)
        return False

    def _discard(self, spare: Tree) -> None:
        if self._is_sound(spare, scan=True):
            self._trees.destroy(spare, self._around.git())

    def _drop_seed(self) -> None:
        while self._roots:
            seeds.discard(*self._roots.pop())

    def _work(self) -> None:
        while True:
            with self._changed:
                if self._closed or not (self._checkout or self._ready or self._removed or self._roots):
                    self._thread = None
                    return
                self._rounds += 1
                checkout = self._checkout
            try:
                self._round(checkout)
            except Exception:
                _log.exception("the pool of %s met an unexpected error", checkout)
                with self._changed:
                    self._problem = MinionryError("the pool met an unexpected error", "see the daemon's log")
                    self._rest(_TICK_SECONDS * 15)

    def _round(self, checkout: Path | None) -> None:
        recipe, problem, settings = None, None, UserConfig()
        try:
            settings = self._around.settings()
            recipe = self._around.recipe(checkout) if checkout else None
            if recipe and self._tree_size is None:
                self._tree_size = repository.checkout_size(recipe.git, recipe.commit)
        except MinionryError as error:
            problem = error
        spare_bytes = _free_bytes(recipe.layout.root) - settings.min_free_gb * 1e9 if recipe else 0.0
        with self._changed:
            if checkout != self._checkout:
                return None
            if recipe is not None and recipe is self._failed[0] and time.time() < self._failed[1]:
                recipe, problem = None, self._problem
            self._problem = problem
            job = self._choose(recipe, settings, spare_bytes)
            if not callable(job):
                return self._rest(job)
            self._making = True
        tree = None
        try:
            tree = job()
        except MinionryError as error:
            _log.warning("cannot prepare a spare of %s: %s", checkout, error.message.partition("\n")[0])
            self._problem, self._failed = error, (recipe, time.time() + _RETRY_SECONDS)
        finally:
            with self._changed:
                self._making = self._recycling = False
                self.give(tree)

    def _rest(self, seconds: float | None) -> None:
        """Sleep until the next look. None means that all is done; a number, that something is due then."""
        if seconds is None or self._problem:
            self._idle_round = self._rounds
            self._changed.notify_all()
        self._changed.wait(seconds or _TICK_SECONDS)

    def _choose(
        self, recipe: Recipe | None, settings: UserConfig, spare_bytes: float
    ) -> Callable[[], Tree | None] | float | None:
        """The most useful job; else the seconds until there is one; else None."""
        now, idle_seconds = time.time(), settings.idle_hours * 3600
        linger = min(_LINGER_SECONDS, idle_seconds)
        if now - self._used > idle_seconds and not self._warmers:
            self._checkout, self._wanted, recipe = None, 0, None
        elif recipe:
            burst = self._burst[0] if now - self._burst[1] < linger else 0
            loans, most = list(self.lent.values()), max(recipe.config.spares, burst)
            soon_back = 0 if self._warmers else sum(now - since < _LOAN_SECONDS for since in loans)
            self._wanted = max(recipe.config.spares - soon_back, burst - len(loans), min(most, len(self._ready)))
        else:
            self._wanted = max(self._wanted, len(self._ready))
        slow = recipe and replace(recipe, git=replace(recipe.git, background=True))

        for spare in self._ready:
            unusable = recipe and spare.prepared and spare.prepared.layout != recipe.layout
            if unusable or len(self._ready) > self._wanted or spare_bytes < 0:
                self._ready.remove(spare)
                return partial(self._discard, spare)
        short = len(self._ready) < self._wanted
        if self._removed and slow and short and spare_bytes >= 0:
            self._recycling = True
            return partial(self._refresh, self._removed.pop(0), slow)
        if self._removed and (now - self._removed[0].since > linger or spare_bytes < 0):
            return partial(self._make_from, self._removed.pop(0), None)
        if slow is None:
            return self._drop_seed if self._roots and self._checkout is None else None
        if self._claims and not self._warmers:
            return _QUIET_SECONDS
        for spare in self._ready:
            if not spare.prepared or not slow.is_met_by(spare.prepared):
                self._ready.remove(spare)
                return partial(self._refresh, spare, slow)
        if short and spare_bytes < (self._tree_size or 0):
            self._problem = MinionryError(
                f"the pool stops at {len(self._ready)} spares, to keep {settings.min_free_gb:g} GB of the disk free",
                "free some space (minionry trash empty), or lower min_free_gb in your config.toml",
                Fault.NO_SPACE,
            )
        elif short:
            quiet_in = 0 if self._warmers else self._used + _QUIET_SECONDS - now
            return quiet_in if quiet_in > 0 else partial(self._refresh, None, slow)
        for spare in self._ready:
            if due := self._unsettled.get(spare.id):
                if due > now:
                    return due - now
                self._ready.remove(spare)
                del self._unsettled[spare.id]
                return partial(self._settle, spare, slow.git)
        return None

    def _refresh(self, source: Tree | Removed | None, recipe: Recipe) -> Tree | None:
        if isinstance(source, Tree) and not self._is_sound(source, scan=True):
            return None
        tree = self._make_from(source, recipe) if source else self._trees.build(recipe)
        if tree and source is None:
            self._unsettled[tree.id] = int(time.time()) + 1.02
        return tree

    def _settle(self, spare: Tree, git: Git) -> Tree | None:
        if not self._is_sound(spare):
            return None
        settle(spare, git)
        return spare


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists())).free
