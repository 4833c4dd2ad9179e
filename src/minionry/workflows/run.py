"""One round of an execution in this daemon: what it holds in memory, and how it ends. Lives on the event loop."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from minionry.git import execution_work
from minionry.workflows import casting, deliverables
from minionry.workflows.context import Cancelled, Context, Tell, explain
from minionry.workflows.format import Workflow
from minionry.workflows.graph import Graph
from minionry.workflows.joining import Joined
from minionry.workflows.journal import Entry, News
from minionry.workflows.records import Deliverable, Status, TaskRecord, TaskState
from minionry.workflows.tasks import CANCELLED, Tasks
from minionry.workspaces.records import BRANCH_PREFIX


class Run:
    def __init__(self, context: Context, workflow: Workflow, graph: Graph, states: Sequence[TaskState]) -> None:
        self.context = context
        self.graph = graph
        self.workflow = workflow
        self.tasks = Tasks(context, workflow, graph, states)
        self.execution = context.execution
        self.ended = asyncio.Event()
        self._journal = context.services.journal

    async def cancel(self) -> None:
        """The intent is stored first, so that a crash cannot bring the work back."""
        await self.context.record(Entry([], changes={"cancelling": True}))
        self.context.stop.set()

    async def outcomes(self, numbers: Sequence[int]) -> dict[int, tuple[TaskState, str | None]]:
        return await asyncio.to_thread(self._journal.outcomes, self.execution.id, numbers)

    async def abandon(self, number: int, reason: str) -> None:
        """Fail a task that nothing is working on any more."""
        [record] = await asyncio.to_thread(self._journal.tasks, self.execution.id, [number])
        if not record.state.is_settled:
            await self.tasks.fail(record, reason)

    async def finish(self, error: str | None = None) -> None:
        """`error` is what has gone wrong apart from any task."""
        context, execution = self.context, self.execution
        if is_broken := bool(error):
            await self.tasks.stop()
        records = await asyncio.to_thread(self._journal.summaries, execution.id)
        for record in (each for each in records if each.state is TaskState.EXECUTING):
            await self.abandon(record.number, error or "it was interrupted")
        if unstarted := [record.number for record in records if record.state is TaskState.PENDING]:
            await self.tasks.skip(unstarted, error or CANCELLED)
        completed = [record for record in records if record.state is TaskState.COMPLETED]
        branch, files = execution.branch, []
        self.tasks.benches.retire_idle()
        try:
            joined = await self._join(completed) if context.has_repository else None
            unmerged = [record for record in completed if joined and record.result in joined.left_out]
            if joined:
                branch = await asyncio.to_thread(self._publish, joined.commit)
                error = error or (joined.error and f"{joined.error}. The branch lacks: {_named(unmerged)}")
            files = await asyncio.to_thread(deliverables.collect, context, joined.commit if joined else None, unmerged)
        except Exception as failure:
            error = error or explain(failure)
        await self.tasks.benches.clear()
        if context.crew:
            await context.crew.finish(context)
        is_whole = len(completed) == len(records) and not error
        otherwise = Status.CANCELLED if context.stop.is_set() and not is_broken else Status.FAILED
        await self._announce(Status.COMPLETED if is_whole else otherwise, branch, files, error)
        self.ended.set()

    async def _join(self, completed: Sequence[TaskRecord]) -> Joined:
        results = {record.number: record.result or "" for record in completed}
        commits = [results[number] for number in self.graph.heads(results)]
        agent, tell = casting.resolver(self.execution.setting, None), Tell(self.context)
        try:
            return await self.tasks.joiner.join(commits, agent, None, tell)
        except Cancelled:  # the second time it starts no agent
            return await self.tasks.joiner.join(commits, agent, None, tell)

    def _publish(self, commit: str) -> str:
        execution = self.execution
        first = f"{BRANCH_PREFIX}workflow-{execution.id}"
        names = [execution.branch or first, f"{first}.{execution.round}"]
        return execution_work.publish(self.context.git, names, f"{execution.refs}/result", commit)

    async def _announce(self, status: Status, branch: str | None, files: list[Deliverable], error: str | None) -> None:
        context, execution, now = self.context, self.execution, time.time()
        states = list((await asyncio.to_thread(self._journal.statuses, execution.id)).values())
        summary: dict[str, Any] = {
            "executionId": execution.id,
            "status": status,
            "successful": states.count(TaskState.COMPLETED),
            "failed": states.count(TaskState.FAILED),
            "skipped": states.count(TaskState.SKIPPED),
            "total": len(states),
            "totalDuration": round((now - execution.started) * 1000),
            "branch": branch,
            "deliverables": [file.model_dump(by_alias=True) for file in files],
        }
        news: list[News] = [("error", {"message": error})] if error else []
        changes = {"status": status, "branch": branch, "error": error, "notes": list(context.notes), "ended": now}
        await context.record(Entry([*news, ("execution-complete", summary)], changes=changes))


def _named(records: Sequence[TaskRecord]) -> str:
    names = (f'task "{record.id[:80]}" (commit {(record.result or "")[:12]})' for record in records[:20])
    return ", ".join(names) or "that work"
