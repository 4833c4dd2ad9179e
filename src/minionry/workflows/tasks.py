"""Taking a task one attempt further, and recording how that went. Lives on the event loop."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from minionry.errors import MinionryError
from minionry.git.run import Git
from minionry.workflows import casting, deliverables
from minionry.workflows.bench import Bench
from minionry.workflows.benches import Benches
from minionry.workflows.context import Cancelled, Context, Tell, explain
from minionry.workflows.format import Task, Workflow
from minionry.workflows.graph import Graph
from minionry.workflows.joining import Joiner
from minionry.workflows.journal import Entry, News
from minionry.workflows.records import Attempt, Phase, TaskRecord, TaskState
from minionry.workflows.sites import PlainDirectory
from minionry.workflows.trying import Brief, Try

CANCELLED = "the execution was cancelled"


class Tasks:
    def __init__(self, context: Context, workflow: Workflow, graph: Graph, states: Sequence[TaskState]) -> None:
        self.benches = Benches(context)
        self.joiner = Joiner(context, self.benches)
        self.changed = asyncio.Event()  # set whenever an attempt has been recorded
        self._busy: set[int] = set()
        self._context = context
        self._workflow = workflow
        self._graph = graph
        self._begun = sum(state is not TaskState.PENDING for state in states)
        self._ended = sum(state.is_settled for state in states)

    async def advance(self, number: int, commits: Sequence[str]) -> TaskRecord:
        """Make the next attempt, from the merge of the commits. The record says which that is, so none runs twice."""
        self._busy.add(number)
        try:
            return await self._advance(number, commits)
        finally:
            self._busy.remove(number)
            self.changed.set()

    async def stop(self) -> None:
        """Return when no attempt is running."""
        self._context.stop.set()
        while self._busy:
            self.changed.clear()
            await self.changed.wait()

    async def _advance(self, number: int, commits: Sequence[str]) -> TaskRecord:
        context, task = self._context, self._workflow.tasks[number]
        wanted = [number, *self._graph.needs[number]]
        record, *inputs = await asyncio.to_thread(context.services.journal.tasks, context.execution.id, wanted)
        if record.state.is_settled:
            return record
        if not context.crew and not context.stop.is_set():  # a distributed task is pending until a worker has room
            self._begin(record)
        try:
            await context.proceed()
            if context.has_repository and record.base is None:
                tell = self._teller(record)
                agent = casting.resolver(context.execution.setting, task)
                joined = await self.joiner.join(commits, agent, task.timeout, tell)
                if joined.error:
                    return await self.fail(record, joined.error)
                record.base = joined.commit
            has_readers = any(node < self._graph.size for node in self._graph.followers[number])  # not a group
            await self._attempt(record, Brief(task, inputs, record.error, has_readers))
        except Exception as error:
            return await self.fail(record, explain(error))
        return record

    async def fail(self, record: TaskRecord, reason: str) -> TaskRecord:
        record.error = reason
        await self._store(record, is_final=True)
        return record

    def skip(self, numbers: Sequence[int], reason: str) -> asyncio.Future[None]:
        self._begun += len(numbers)
        self._ended += len(numbers)
        tasks = (self._workflow.tasks[number] for number in numbers)
        news = [("task-skip", {"taskId": task.id, "taskTitle": task.label, "message": reason}) for task in tasks]
        skipped = {number: {"state": TaskState.SKIPPED, "error": reason} for number in numbers}
        return self._context.record(Entry(news, skipped))

    def _begin(self, record: TaskRecord) -> None:
        if record.state is not TaskState.PENDING:
            return
        self._begun += 1
        record.state, record.phase, record.started = TaskState.EXECUTING, Phase.PREPARING, time.time()
        news = [("task-start", {**_about(record), "progress": self._begun, "total": self._graph.size})]
        self._context.record(Entry(news, {record.number: record.model_dump(include={"state", "phase", "started"})}))

    async def _attempt(self, record: TaskRecord, brief: Brief) -> None:
        context, task = self._context, brief.task
        number = record.latest.number + 1 if record.latest else 1
        several = task.candidates > 1 and context.has_repository and not task.is_transformer
        tries = []
        for candidate in range(1, task.candidates + 1 if several else 2):
            tell = self._teller(record, attemptNumber=number, **({"candidate": candidate} if several else {}))
            tries.append(Try(context, brief, Attempt(number=number, candidate=candidate), tell))
        benches: dict[Try, Bench] = {}
        await asyncio.gather(*(self._try(each, record, task, benches) for each in tries))
        best = max(tries, key=_merit)
        best.attempt.kept = True
        is_final = not best.attempt.error or number >= task.attempts or context.stop.is_set()
        for each, bench in benches.items():
            self.benches.give_back(bench, None if is_final or each is not best else record.number)
        if self._begun == self._graph.size and is_final:
            self.benches.retire_idle()
        record.attempts = [*record.attempts, *(each.attempt for each in tries)]
        record.result = best.attempt.commit or record.result or record.base
        record.error, record.output = best.attempt.error, best.output
        await self._store(record, is_final)

    def _teller(self, record: TaskRecord, **about: Any) -> Tell:
        return Tell(self._context, record.number, _about(record) | about, partial(self._begin, record))

    async def _try(self, one: Try, record: TaskRecord, task: Task, benches: dict[Try, Bench]) -> None:
        context = self._context
        try:
            if task.is_transformer:
                await one.transform(self._workflow)
            elif record.base and context.crew:
                await one.delegate(context.crew, record)
            elif record.base:
                benches[one] = await self.benches.take(record.base, record.result, record.number)
                await one.work(benches[one])
            else:
                await self._try_in_place(one, record.number)
        except (Cancelled, MinionryError, OSError) as error:
            await context.unless_closing()
            one.attempt.error = explain(error)

    async def _try_in_place(self, one: Try, number: int) -> None:
        context, home = self._context, self._context.services.workspaces.home
        git = Git(context.execution.setting.directory, context.environment)
        site = await asyncio.to_thread(PlainDirectory, git, context.folder / f"before/{number}.json", home.root)
        await one.work(site)
        if not one.attempt.error:
            await asyncio.to_thread(site.copy_changes, deliverables.gathered_in(context.folder))

    async def _store(self, record: TaskRecord, is_final: bool) -> None:
        if record.state is TaskState.PENDING and self._context.stop.is_set():
            record.state = TaskState.SKIPPED
            return await self.skip([record.number], CANCELLED)
        self._begin(record)
        news: list[News] = []
        record.phase = None if is_final else Phase.PREPARING
        if is_final:
            self._ended += 1
            record.state, record.ended = TaskState.FAILED if record.error else TaskState.COMPLETED, time.time()
            data = {
                **_about(record),
                "status": "failure" if record.error else "success",
                "duration": round((record.ended - (record.started or record.ended)) * 1000),
                "progress": self._ended,
                "total": self._graph.size,
                **({"message": record.error} if record.error else {}),
            }
            news = [(name, data) for name in ("task-complete", "task-fail")[: 2 if record.error else 1]]
        changes = record.model_dump(exclude={"number", "id", "title", "minion_id", "host"})
        return await self._context.record(Entry(news, {record.number: changes}))


def _about(record: TaskRecord) -> dict[str, Any]:
    return {"taskId": record.id, "taskTitle": record.title}


def _merit(one: Try) -> tuple[bool, float, bool]:
    """Of equals, `max` keeps the first."""
    attempt = one.attempt
    return not attempt.error, attempt.verdict.score if attempt.verdict else -1, attempt.commit is not None
