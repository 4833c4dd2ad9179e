"""Bringing the results of tasks together, with an agent where they conflict. Lives on the event loop."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from minionry.git import execution_work, repository
from minionry.git.merging import Merge
from minionry.workflows import prompts, resolving
from minionry.workflows.benches import Benches
from minionry.workflows.context import Context, Tell
from minionry.workflows.records import Job, Resolution


@dataclass(frozen=True)
class Joined:
    """`commit` has all but those that are left out, and `error` says why they are."""

    commit: str
    left_out: Sequence[str] = ()
    error: str | None = None


class Joiner:
    def __init__(self, context: Context, benches: Benches) -> None:
        self._context = context
        self._benches = benches
        self._base = context.execution.setting.base or ""
        self._resolutions = f"{context.execution.refs}/resolved/"
        self._merges: dict[tuple[str, ...], asyncio.Task[tuple[str, list[str]]]] = {}
        # Tasks that meet the same conflict must get the same resolution, or their results would conflict again.
        self._resolving = asyncio.Lock()

    async def cleanly(self, commits: Sequence[str]) -> tuple[str, list[str]]:
        """A commit with all that merge without conflict, and those that do not."""
        key = tuple(commit for commit in dict.fromkeys(commits) if commit != self._base)
        if len(key) < 2:
            return (*key, self._base)[0], []
        if key not in self._merges:
            self._merges[key] = asyncio.create_task(asyncio.to_thread(self._merge, key, reusing=False))
        return await self._merges[key]

    async def join(self, commits: Sequence[str], agent: str | None, seconds: float | None, tell: Tell) -> Joined:
        commit, left_out = await self.cleanly(commits)
        if not left_out:
            return Joined(commit)
        async with self._resolving:
            commit, left_out = await asyncio.to_thread(self._merge, commits, reusing=True)
            for index, theirs in enumerate(left_out):
                joined = await asyncio.to_thread(execution_work.join, self._context.git, commit, theirs)
                if isinstance(joined, Merge):
                    sources = [each for each in commits if each not in left_out[index + 1 :]]
                    outcome = await self._resolve(joined, commit, theirs, sources, agent, seconds, tell)
                    if outcome.error:
                        return Joined(commit, left_out[index:], outcome.error)
                    joined = outcome.commit
                commit = joined
        return Joined(commit)

    def _merge(self, commits: Sequence[str], reusing: bool) -> tuple[str, list[str]]:
        git = self._context.git
        history = execution_work.history(git, commits, self._base)
        if reusing:
            wanted, known = {self._base, *history}, execution_work.bodies(git, self._resolutions)
            commits = [*(commit for commit, sources in known.items() if wanted.issuperset(sources[1:])), *commits]
            history = execution_work.history(git, commits, self._base)
        return execution_work.join_all(git, execution_work.independent(commits, history) or [self._base])

    async def _resolve(
        self,
        merge: Merge,
        ours: str,
        theirs: str,
        sources: Sequence[str],
        agent: str | None,
        seconds: float | None,
        tell: Tell,
    ) -> Joined:
        context, git = self._context, self._context.git
        conflict = f"the results of tasks conflict in {prompts.listed(merge.conflicts)}"
        if agent is None or context.stop.is_set():
            why = "it was cancelled" if context.stop.is_set() else "there is no agent to resolve that: shell cannot"
            return Joined(ours, error=f"{conflict}, and {why}")
        marked = await asyncio.to_thread(git.commit_privately, merge.tree, [ours, theirs], "A conflict\n")
        files = [name.encode(errors="replace").decode() for name in merge.conflicts]
        prompt, message = prompts.for_resolver(merge.conflicts, ours, theirs), f"{agent} is resolving: {conflict}"
        asked = Resolution(agent=agent, prompt=prompt, files=files, message=message, seconds=seconds)
        if context.crew:
            key, execution = f"{ours}-{theirs}-{tell.task}", context.execution.id
            job = Job(execution=execution, key=key, agents=[agent], start=ours, files=marked, duty=asked)
            done = await context.crew.run(context, job, tell)
        else:
            bench = await self._benches.take(ours, marked)
            try:
                done = await resolving.resolve(context, bench, asked, tell)
            finally:
                self._benches.give_back(bench)
        edited = done.attempt.commit or marked
        vouched = prompts.RESOLVED in (line.strip("*`. ") for line in done.output.strip().splitlines()[-1:])
        unresolved = await asyncio.to_thread(self._unresolved, merge, edited, vouched)
        if done.attempt.error:
            error = f"{conflict}, and {agent} failed to resolve that: {done.attempt.error}"
        elif unresolved:
            error = f"{conflict}, and {agent} left {prompts.listed(unresolved)} unresolved"
        else:
            error = None
        tell("merge-complete", passed=not error, files=files, message=error or "The conflict is resolved")
        if error:
            return Joined(ours, error=error)
        message = "\n".join(["Resolve a conflict between tasks\n\nJoins:", *sources, ""])
        commit = await asyncio.to_thread(git.commit_privately, f"{edited}^{{tree}}", [ours, theirs], message)
        await asyncio.to_thread(repository.set_ref, git, self._resolutions + commit[:12], commit)
        return Joined(commit)

    def _unresolved(self, merge: Merge, edited: str, vouched: bool) -> list[str]:
        """A binary or deleted file has no markers. Leaving it alone counts as a choice only if the agent says so."""
        git = self._context.git
        touched = set(repository.changed_paths(git, merge.tree, edited))
        marked = {path for path in merge.conflicts if execution_work.has_markers(git, edited, path)}
        return [path for path in merge.conflicts if path in marked or not (vouched or path in touched)]
