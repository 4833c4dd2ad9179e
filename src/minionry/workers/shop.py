"""Doing jobs on a worker, with the code that runs a task on the daemon's machine. Lives on the event loop."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from minionry.agents import catalog
from minionry.config import Permissions
from minionry.errors import MinionryError
from minionry.workers.clones import Clones
from minionry.workers.records import DONE
from minionry.workers.transfers import BRIEFLY, PATIENTLY, persistently
from minionry.workflows import reading, resolving
from minionry.workflows.bench import Bench
from minionry.workflows.benches import Benches
from minionry.workflows.context import Cancelled, Context, Services, Tell, explain
from minionry.workflows.format import Workflow
from minionry.workflows.journal import Journal
from minionry.workflows.records import Attempt, Done, Execution, Job, Setting, Work
from minionry.workflows.trying import Brief, Try

_IDLE_SECONDS = 5  # after which an execution's workspaces go back to the pool


@dataclass
class _Stall:
    """What the jobs of one execution share."""

    execution: Execution  # as the daemon has it
    workflow: Workflow
    benches: Benches | None = None
    busy: int = 0
    used: float = field(default_factory=time.monotonic)


@dataclass
class Order:
    """An assignment, for as long as it is worked on here."""

    id: str
    check: Callable[[], Awaitable[None]]  # brings the rest up to date
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    is_revoked: bool = False


class Shop:
    def __init__(self, services: Services, shared: Journal, clones: Clones) -> None:
        self._services = services
        self._shared = shared
        self._clones = clones
        self._stalls: dict[str, _Stall] = {}
        self._opening = asyncio.Lock()  # new benches take any of their execution's workspaces for leftovers

    async def perform(self, order: Order, job: Job) -> Done:
        """Its events and its result go into this host's event log."""
        attempt = job.duty.attempt if isinstance(job.duty, Work) else Attempt(number=1)
        stall = context = None
        try:
            stall = await self._enter(job.execution)
            context = await self._prepare(stall, order, job)
            done = await self._work(stall, context, order, job)
        except Exception as error:
            done = Done(attempt=attempt.model_copy(update={"error": explain(error)}), declined=True)
        finally:
            if stall:
                stall.busy, stall.used = stall.busy - 1, time.monotonic()
        await self.conclude(order.id, job.execution, done, context)
        return done

    async def conclude(self, assignment: str, execution: str, done: Done, context: Context | None = None) -> None:
        context = context or Context(self._services, _stand_in(execution, ""), None)
        await Tell(context)(DONE, assignment=assignment, **done.model_dump(mode="json"))

    async def tidy(self) -> None:
        async with self._opening:
            for name, stall in list(self._stalls.items()):
                if not stall.busy and time.monotonic() - stall.used > _IDLE_SECONDS:
                    del self._stalls[name]
                    if stall.benches:
                        await stall.benches.clear()

    async def clear_leftovers(self) -> None:
        """The last session's workspaces go to the trash, and their files onto their executions' refs."""
        registry = self._services.workspaces.registry
        async with self._opening:
            for project in self._clones.projects().values():
                names = (re.match(r"workflow-(\w+)-", each.name) for each in registry.all(project.id))
                for execution in {name[1] for name in names if name}:
                    await Benches(Context(self._services, _stand_in(execution, project.id), None)).clear()

    async def _enter(self, name: str) -> _Stall:
        def read() -> _Stall:
            return _Stall(self._shared.get(name), reading.read(self._shared.document(name)).require())

        async with self._opening:
            stall = self._stalls[name] = self._stalls.get(name) or await asyncio.to_thread(read)
            stall.busy += 1
            return stall

    async def _prepare(self, stall: _Stall, order: Order, job: Job) -> Context:
        workspaces = self._services.workspaces
        for agent in job.agents:
            await asyncio.to_thread(catalog.choose, agent, workspaces.settings(), workspaces.projects.environment(None))
        execution = await persistently(partial(self._clones.prepare, stall.execution, job), BRIEFLY, order.stop)
        stall.benches = stall.benches or Benches(Context(self._services, execution, None))
        context = Context(self._services, execution, None)
        context.stop = order.stop
        return context

    async def _work(self, stall: _Stall, context: Context, order: Order, job: Job) -> Done:
        assert stall.benches
        await context.proceed()
        bench = await stall.benches.take(job.start, job.files)
        tell = Tell(context, about={"assignment": order.id})
        try:
            done = await self._do(stall, context, bench, job, tell)
        finally:
            stall.benches.give_back(bench)
        if (commit := done.attempt.commit) and commit not in job.refs and not order.is_revoked:
            # A ref for each assignment, so a worker that was taken for lost cannot overwrite its successor's.
            remote, done.ref = self._clones.remote(stall.execution), f"{stall.execution.refs}/results/{order.id}"
            push = partial(remote.push, commit, done.ref)
            await persistently(push, PATIENTLY, order.stop, lambda message: tell("task-paused", message=message))
            await order.check()
            if order.is_revoked:  # the daemon may have cleared up already
                with suppress(MinionryError):
                    await asyncio.to_thread(remote.delete, [done.ref])
        return done

    async def _do(self, stall: _Stall, context: Context, bench: Bench, job: Job, tell: Tell) -> Done:
        if not isinstance(work := job.duty, Work):
            return await resolving.resolve(context, bench, work, tell)
        inputs = await asyncio.to_thread(self._shared.tasks, job.execution, work.inputs)
        brief = Brief(stall.workflow.tasks[work.task], inputs, work.feedback, work.has_readers)
        one = Try(context, brief, work.attempt, tell)
        try:
            await one.work(bench)
        except (Cancelled, MinionryError, OSError) as error:
            await context.unless_closing()
            one.attempt.error = explain(error)
        return Done(attempt=one.attempt, output=one.output)


def _stand_in(execution: str, project: str) -> Execution:
    """For when no more is known of it, or needed."""
    setting = Setting.model_validate({"directory": "/", "jobs": 1, "permissions": Permissions.ASK})
    return Execution(id=execution, project=project, name="", setting=setting, started=0)
