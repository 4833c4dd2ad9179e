"""Checking everything in flight, merged together, and finding the fewest sites that break it. Blocks."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from pydantic import BaseModel

from minionry.git import execution_work, merging, trials
from minionry.landing import reverting
from minionry.landing.batch import target_of
from minionry.landing.book import Book
from minionry.landing.lab import Lab, first_failing
from minionry.landing.sites import Site, leftovers
from minionry.workspaces.service import Workspaces

Group = tuple[str, ...]
_FEW = 8


class Rehearsal(BaseModel):
    target: str
    merged: list[str]
    left_out: list[str]  # they conflict with the target, or with one that was merged
    passed: bool
    breaking: list[str]  # none, if the target fails by itself
    output: str


def rehearse(workspaces: Workspaces, lab: Lab, book: Book, sites: Sequence[Site]) -> Rehearsal:
    """The sites have one target. Nobody's files or branches change."""
    git, target = workspaces.projects.git(sites[0].project, sites[0].path), sites[0].target or ""
    lab.read_check(target, branch := target_of(git, target))
    names, tip = {site.id: site.name for site in sites}, branch.commit
    histories = {site.id: book.history(site.project, site.id, site.branch) for site in sites}

    def snapshot(site: Site) -> str:
        unwanted = leftovers(workspaces.home.root, site.path, site.git_directory)
        tree, parents = trials.present_state(site.git(workspaces), site.git_directory, unwanted)
        return git.commit_privately(tree, list(parents), site.name)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as threads:
        commits = dict(zip(names, threads.map(snapshot, sites), strict=True))

    @cache
    def add(base: str, identity: str) -> str | None:
        ours = reverting.with_squashed_work(git, base, commits[identity], histories[identity])
        merge = merging.merge(git, ours, commits[identity])
        return git.commit_privately(merge.tree, [base, commits[identity]], "Trial merge") if merge.is_clean else None

    @cache
    def combine(group: Group) -> tuple[str, Group]:
        members = [each for each in names if each in group]
        if len(members) > _FEW and not any(histories[each] for each in members):
            # Many sites mostly change files of their own, and then a few merges do for all.
            commit, left_out = execution_work.join_all(git, [tip, *(commits[each] for each in members)])
            if not left_out:
                return commit, tuple(members)
        commit, taken = tip, list[str]()
        for identity in members:
            if merged := add(commit, identity):
                commit, taken = merged, [*taken, identity]
        return commit, tuple(taken)

    def fails(group: Group) -> bool:
        return lab.check(combine(group)[0]).failure is not None

    everything = combine(tuple(names))[1]
    breaking = smallest_failing(everything, fails) if fails(everything) else None
    return Rehearsal(
        target=target,
        merged=[names[each] for each in everything],
        left_out=[name for each, name in names.items() if each not in everything],
        passed=breaking is None,
        breaking=[name for each, name in names.items() if each in (breaking or ())],
        output="" if breaking is None else lab.check(combine(breaking)[0]).output,
    )


def smallest_failing(group: Group, fails: Callable[[Group], bool]) -> Group:
    """A set that fails and has no member to spare; of several separate ones, the smallest. The whole group fails."""
    found = []
    while True:
        found.append(needed := _needed((), group, fails))
        group = tuple(each for each in group if each not in needed)
        if len(needed) <= 1 or not fails(group):
            return min(found, key=len)


def _needed(known: Group, candidates: Group, fails: Callable[[Group], bool]) -> Group:
    if not candidates or fails(known):
        return known
    length = first_failing(len(candidates), lambda length: fails(known + candidates[:length]))
    return _needed((*known, candidates[length - 1]), candidates[: length - 1], fails)
