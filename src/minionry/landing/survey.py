"""One repository's trial merges. Each answer is kept until one of its sides changes. Blocks; one caller at a time."""

import os
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from minionry.errors import MinionryError
from minionry.files import delete_folder, disk_use
from minionry.git import advancing, repository, trials
from minionry.git.run import Git
from minionry.git.trials import Clash, Footprint
from minionry.landing import reverting
from minionry.landing.book import Book
from minionry.landing.records import Conflict
from minionry.landing.sites import Site, leftovers
from minionry.workspaces.refusals import explained
from minionry.workspaces.service import Workspaces

_MOST_SCRATCH_BYTES = 500_000_000
_SWEEPS_BETWEEN_WEIGHINGS = 50
_INDEXES = "indexes"


class Snapshot(NamedTuple):
    """What committing everything in a site would give. The commit is made only for a trial, which most never need."""

    site: str
    tree: str
    parents: tuple[str, ...]


_Sides = tuple[Snapshot, Snapshot | str]  # the second may be a target's tip


@dataclass(frozen=True)
class View:
    """A site's files, and how they stand to its target."""

    files: Snapshot
    tip: str | None = None  # the target's; after a squash, a stand-in that also has the squashed history
    fork: str | None = None  # where it left the target, if that is one commit
    own_commits: frozenset[str] = frozenset()
    has_work: bool = True
    unresolved: tuple[str, ...] = ()  # the files of an unfinished merge

    @property
    def tree(self) -> str:
        return self.files.tree

    @property
    def parents(self) -> tuple[str, ...]:
        return self.files.parents


@dataclass(frozen=True)
class Findings:
    """The mappings are by the site's id."""

    conflicts: list[Conflict] = field(default_factory=list)
    active: list[Site] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # why
    trees: dict[str, str] = field(default_factory=dict)
    files: dict[str, frozenset[str]] = field(default_factory=dict)  # those that it changes
    incoming: dict[str, frozenset[str]] = field(default_factory=dict)  # those that its target has changed since


class Survey:
    def __init__(self, workspaces: Workspaces, book: Book, project: str) -> None:
        self._workspaces = workspaces
        self._book = book
        self._project = project
        # A snapshot for every save would fill the user's repository with loose objects, so they go here.
        self._scratch = Path(workspaces.home.root, "radar", project)
        self._variables: dict[str, str] = {}
        self._sweeps = 0
        self._views: dict[str, View] = {}
        self._glances: dict[str, object] = {}  # at the sites in which nothing ran, before their views were made
        self._paired: dict[str, View] = {}
        self._met: dict[str, set[str]] = {}  # whom each of those views could meet
        self._clashes: dict[_Sides, Clash | None] = {}
        self._commit = lru_cache(10_000)(self._make_commit)
        self._bases: Callable[[str, str], list[str]] = lru_cache(100_000)(self._find_bases)
        self._footprint: Callable[[str, str], Footprint] = lru_cache(10_000)(self._find_footprint)
        self.reread_landings()

    def sweep(self, sites: Sequence[Site], changed: Collection[str]) -> Findings:
        """Look again at the files of the sites with these ids, and of those never seen."""
        with explained(self._scratch):
            self._prepare_scratch()
            for identity in self._views.keys() - {site.id for site in sites}:
                delete_folder(self._scratch / _INDEXES / identity)
                self._glances.pop(identity, None)
        targets = repository.branches(self._git, *{site.target for site in sites})
        unreadable = {}

        def look(site: Site) -> View | None:
            try:
                with explained(site.path):
                    target = targets.get(site.target or "")
                    return self._view(site, site.id in changed, target.commit if target else None)
            except MinionryError as error:
                unreadable[site.id] = f'cannot look at "{site.name}": {error.message}'
                return None

        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as threads:
            self._views = {site.id: view for site, view in zip(sites, threads.map(look, sites), strict=True) if view}
            seen = [site for site in sites if site.id in self._views]
            active = [site for site in seen if self._views[site.id].has_work or site.minions or site.is_running]
            pairs: list[tuple[Site, Site | None]] = [(site, None) for site in active]
            pairs = [pair for pair in pairs if self._could_meet(*pair) or self._unresolved(*pair)]
            pairs += self._that_meet(active)
            self._clashes = dict(threads.map(lambda pair: self._try(*pair), pairs))
        conflicts = [self._conflict(*pair, clash) for pair in pairs if (clash := self._clash(*pair))]
        trees = {identity: view.tree for identity, view in self._views.items()}
        forked = [(identity, view.fork, view) for identity, view in self._views.items() if view.fork]
        files = {identity: self._footprint(fork, view.tree).paths for identity, fork, view in forked}
        incoming = {identity: self._footprint(fork, view.tip or fork).paths for identity, fork, view in forked}
        in_flight = [site for site in active if self._views[site.id].has_work]
        return Findings(conflicts, in_flight, unreadable, trees, files, incoming)

    def reread_landings(self) -> None:
        """One has ended. This may be called during a sweep."""
        self._stand_in: Callable[[str, str | None, str, str], str] = lru_cache(10_000)(self._find_stand_in)

    def start_over(self) -> None:
        self._variables = {}

    def discard(self) -> None:
        self.start_over()
        delete_folder(self._scratch)

    @property
    def _git(self) -> Git:
        return self._workspaces.projects.git(self._project).with_variables(**self._variables)

    def _prepare_scratch(self) -> None:
        self._sweeps += 1
        is_usable = bool(self._variables) and self._scratch.is_dir()
        if is_usable and self._sweeps % _SWEEPS_BETWEEN_WEIGHINGS == 0:
            is_usable = disk_use(self._scratch / "objects") < _MOST_SCRATCH_BYTES
        if not is_usable:
            delete_folder(self._scratch)
            self._views, self._clashes = {}, {}
            self._commit.cache_clear()
            self.reread_landings()
            self._variables = trials.keep_objects_in(self._scratch / "objects", self._git.directory)

    def _view(self, site: Site, changed: bool, tip: str | None) -> View:
        view = before = self._views.get(site.id)
        if view is None or changed:
            view = self._of_files(site, view)
        if tip and tip not in view.parents:
            tip = self._stand_in(site.id, site.branch, tip, view.parents[0])
        if view is before and view.tip == tip:
            return view
        if tip is None:
            has_work = bool(self._footprint(site.base or view.parents[0], view.tree).paths) or not site.base
            return View(view.files, has_work=has_work)
        forks = self._bases(self._history(view), tip)
        fork = forks[0] if len(forks) == 1 else None
        own = trials.own_commits(self._git, view.parents, tip) if view.parents != (fork,) else frozenset()
        has_work = fork is None or bool(self._footprint(fork, view.tree).paths)
        return replace(view, tip=tip, fork=fork, own_commits=own, has_work=has_work)

    def _of_files(self, site: Site, view: View | None) -> View:
        """The view itself, if the files are as they were."""
        git = site.git(self._workspaces).with_variables(**self._variables)
        index = trials.refreshed_index(git, site.git_directory, self._scratch / _INDEXES / site.id)
        known, glance = self._glances.pop(site.id, None), None
        if view and not site.is_running:
            glance = trials.glance(git, site.git_directory, index)
        if view is None or glance is None or glance != known:
            unwanted = leftovers(self._workspaces.home.root, site.path, site.git_directory)
            now = Snapshot(site.id, *trials.present_state(git, site.git_directory, unwanted, index))
            if view is None or view.files != now:
                view = View(now)
                glance = None  # the change may have come after it
            files = advancing.unresolved(git, site.git_directory) if now.parents[1:] else []
            if (unresolved := tuple(map(trials.printable, files))) != view.unresolved:
                view = replace(view, unresolved=unresolved)
        self._glances[site.id] = glance
        return view

    def _that_meet(self, sites: list[Site]) -> list[tuple[Site, Site]]:
        """Among hundreds, one save must not cost a look at every pair."""
        same = {site.id for site in sites if self._paired.get(site.id) is self._views[site.id]}
        found = [
            (one, other)
            for one, other in combinations(sites, 2)
            if (other.id in self._met[one.id] if one.id in same and other.id in same else self._could_meet(one, other))
        ]
        self._paired, self._met = {site.id: self._views[site.id] for site in sites}, {site.id: set() for site in sites}
        for one, other in found:
            self._met[one.id].add(other.id)
            self._met[other.id].add(one.id)
        return found

    def _could_meet(self, site: Site, other: Site | None) -> bool:
        """No other site means the target."""
        one = self._views[site.id]
        if other is None:
            if one.tip is None:
                return False
            theirs, bases = one.tip, self._bases(self._history(one), one.tip)
        else:
            two = self._views[other.id]
            theirs = two.tree
            # Sides that share no commit but the target's have their forks' ancestor, and few forks differ.
            if one.fork and two.fork and one.tip == two.tip and one.own_commits.isdisjoint(two.own_commits):
                bases = self._bases(one.fork, two.fork)
            else:
                bases = self._bases(self._history(one), self._history(two))
        if len(bases) != 1:
            return bool(bases)  # unrelated histories have no merge
        return self._footprint(bases[0], one.tree).meets(self._footprint(bases[0], theirs))

    def _history(self, view: View) -> str:
        """A commit with the view's merge bases. Sites share their parents, and so the answers."""
        return self._commit(view.files) if view.parents[1:] else view.parents[0]

    def _key(self, site: Site, other: Site | None) -> _Sides:
        view = self._views[site.id]
        return view.files, self._views[other.id].files if other else view.tip or ""

    def _try(self, site: Site, other: Site | None) -> tuple[_Sides, Clash | None]:
        key = self._key(site, other)
        if key in self._clashes:
            return key, self._clashes[key]
        # In a worktree, since git takes merge drivers from the .gitattributes that it finds there.
        git = self._git.at(site.path) if (site.path / ".git").exists() else self._git
        ours, theirs = (side if isinstance(side, str) else self._commit(side) for side in key)
        return key, trials.clash(git, (ours, theirs), _names(site, other))

    def _unresolved(self, site: Site, other: Site | None) -> tuple[str, ...]:
        """A trial takes an unfinished merge of the target for finished, markers and all."""
        view = self._views[site.id]
        is_with_target = other is None and view.tip and view.own_commits.isdisjoint(view.parents[1:])
        return view.unresolved if is_with_target else ()

    def _clash(self, site: Site, other: Site | None) -> Clash | None:
        clash = self._clashes[self._key(site, other)]
        if not (unresolved := self._unresolved(site, other)):
            return clash
        clash = clash or Clash([], [], [])
        reason = f"CONFLICT (unresolved): the merge of {site.target} into {site.name} is unfinished"
        return Clash(sorted({*clash.files, *unresolved}), clash.hunks, [*clash.reasons, reason])

    def _conflict(self, site: Site, other: Site | None, clash: Clash) -> Conflict:
        one, two, inherited = self._views[site.id], self._views[other.id] if other else None, False
        if two and one.fork and two.fork and one.tip == two.tip:
            inherited = not self._footprint(one.fork, one.tree).meets(self._footprint(two.fork, two.tree))
        ids = (site.id, other.id if other else None)
        return Conflict(workspaces=_names(site, other), ids=ids, inherited=inherited, **vars(clash))

    def _make_commit(self, files: Snapshot) -> str:
        return self._git.commit_privately(files.tree, list(files.parents), files.site)

    def _find_bases(self, one: str, other: str) -> list[str]:
        return [one] if one == other else trials.merge_bases(self._git, one, other)

    def _find_stand_in(self, site: str, branch: str | None, tip: str, head: str) -> str:
        return reverting.with_squashed_work(self._git, tip, head, self._book.history(self._project, site, branch))

    def _find_footprint(self, old: str, new: str) -> Footprint:
        return trials.footprint(self._git, old, new)


def _names(site: Site, other: Site | None) -> tuple[str, str]:
    return site.name, other.name if other else site.target or ""
