"""A worker: a daemon of its own host that also takes jobs from the team's. Lives on the event loop."""

import asyncio
import os
import secrets
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from sqlalchemy import select

from minionry.agents import catalog
from minionry.background import TaskSet, despite_failure
from minionry.config import UserConfig
from minionry.errors import Fault, MinionryError, count
from minionry.processes import Environment
from minionry.store import binding
from minionry.store.feed import Feed
from minionry.store.grants import Grants
from minionry.store.worker_tables import assignments
from minionry.workers.clones import Clones
from minionry.workers.records import BEAT_SECONDS, Application
from minionry.workers.relay import Relay
from minionry.workers.roster import Roster
from minionry.workers.shop import Order, Shop
from minionry.workflows import delivery, launching
from minionry.workflows.context import Services
from minionry.workflows.journal import Journal
from minionry.workflows.records import Attempt, Done, Job, Work
from minionry.workspaces.records import check_name

if TYPE_CHECKING:
    from minionry.store.postgres import PostgresStore

_ARRIVAL_SECONDS = 60  # for the job of an assignment to come off the queue
_LEAVING_SECONDS = 5


class Member:
    def __init__(self, shared: "PostgresStore", services: Services, feed: Feed, application: Application) -> None:
        self.name = check_name(application.name)
        self.roster = Roster(shared)
        self._shared = shared
        self._own = services.store
        self._application = application
        self._session = f"minionry_{secrets.token_hex(8)}"
        self._home = binding.identity(services.workspaces.home)
        self._journal = Journal(shared)
        self._clones = Clones(services.workspaces, Grants(shared), application.say)
        self._shop = Shop(services, self._journal, self._clones)
        self._relay = Relay(shared, services.minions, feed, self._clones, self.name, self._session)
        self._workspaces = services.workspaces
        self._agents: list[str] = []
        self._orders: dict[str, Order] = {}
        self._known: dict[str, float | None] = {}  # its assignments; with a time, since when the job is awaited
        self._called = asyncio.Event()
        self._chores = TaskSet()

    async def start(self) -> None:
        application, workspaces = self._application, self._workspaces
        environment = workspaces.projects.environment(None)
        self._agents = await asyncio.to_thread(_offered, application, workspaces.settings(), environment)
        self._application = application = _within_limits(application, workspaces.settings(), self._agents)
        database = await asyncio.to_thread(launching.on_postgres, self._shared)
        await asyncio.to_thread(launching.make_queue, database, launching.WORKER, delivery.queue_of(self.name))
        await self._shop.clear_leftovers()
        await asyncio.to_thread(self.roster.join, application, self._agents, self._home, self._session)
        delivery.receive(database, self.name, self._session, self._perform)
        self._chores.start(self._every_beat("send a heartbeat", self._beat))
        self._chores.start(self._every_beat("tidy up after jobs", self._shop.tidy))
        self._chores.start(self._attend())
        self._chores.start(self._relay.report())
        self._chores.start_chore("listen for the daemon", self._shared.listen(self._session, self._hear))
        state = (await asyncio.to_thread(self.roster.get, self.name)).state
        room, agents = count(application.capacity, "task"), ", ".join(self._agents)
        application.say(f'Worker "{self.name}" is {state}, with room for {room} and these agents: {agents}')

    async def close(self) -> None:
        """Called when its minions have stopped. The daemon moves their jobs at once."""
        self._chores.cancel()
        self._shared.is_patient = False
        with suppress(MinionryError, TimeoutError):
            async with asyncio.timeout(_LEAVING_SECONDS):
                await self._relay.flush()
                await asyncio.to_thread(self.roster.leave, self._session)

    def expire(self) -> None:
        self._clones.expire(self._journal)

    def _hear(self, _: str) -> None:
        delivery.wake(self.name)
        self._called.set()

    async def _every_beat(self, what: str, act: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            with despite_failure(what):
                await act()

    async def _beat(self) -> None:
        if self._own.is_full:  # it could not even say that it has failed, so its silence must move its jobs
            await self._relay.recap()
        if not await asyncio.to_thread(self.roster.beat, self._session):
            try:  # it was forgotten while it was cut off
                await asyncio.to_thread(self.roster.join, self._application, self._agents, self._home, self._session)
            except MinionryError as error:
                self._application.say(f"Stopping, since {error.message}")
                os.kill(os.getpid(), signal.SIGTERM)
        self._called.set()

    async def _attend(self) -> None:
        while True:
            await self._called.wait()
            self._called.clear()
            with despite_failure("see which jobs are still this worker's"):
                await self._reconcile()
            with despite_failure("read the daemon's signals"):
                await self._relay.obey()

    async def _reconcile(self) -> None:
        """Stop what has been cancelled, or given to another."""
        columns, held, now = assignments.c, list(self._orders.values()), time.monotonic()
        mine = select(columns.id, columns.execution, columns.cancelling).where(columns.session == self._session)
        rows = {row.id: row for row in await asyncio.to_thread(self._shared.rows, mine.where(columns.done.is_(None)))}
        for order in held:
            order.is_revoked = order.id not in rows
            if order.is_revoked or rows[order.id].cancelling:
                order.stop.set()
        self._known = {key: None if key in self._orders else self._known.get(key, now) for key in rows}
        for key, since in list(self._known.items()):
            if since and now - since > _ARRIVAL_SECONDS:
                self._known[key] = None
                missing = Done(attempt=Attempt(number=1, error="its job did not arrive"), declined=True)
                await self._shop.conclude(key, rows[key].execution, missing)

    async def _perform(self, assignment: str, job: Job) -> None:
        mine = select(assignments).where(assignments.c.id == assignment, assignments.c.session == self._session)
        if not (rows := await asyncio.to_thread(self._shared.rows, mine.where(assignments.c.done.is_(None)))):
            return
        self._orders[assignment] = order = Order(assignment, self._reconcile)
        if rows[0].cancelling:
            order.stop.set()
        title = rows[0].about.get("taskId", "")[:80]
        what = f'task "{title}"' if isinstance(job.duty, Work) else "a conflict"
        self._application.say(f"{job.execution}: {what} has started")
        try:
            done = await self._shop.perform(order, job)
        finally:
            self._known[assignment] = None
            del self._orders[assignment]
        outcome = "it was given to another worker" if order.is_revoked else done.attempt.error
        self._application.say(
            f"{job.execution}: {what} " + (f"has failed: {outcome[:300]}" if outcome else "has passed")
        )


def _within_limits(application: Application, config: UserConfig, agents: list[str]) -> Application:
    limits = {"max_workspaces": config.max_workspaces}
    if any(name != catalog.SHELL and not catalog.is_builtin(name, config) for name in agents):
        limits["max_running_agents"] = config.max_running_agents
    if (most := limits[name := min(limits, key=limits.__getitem__)]) < application.capacity:
        application.say(f"Its capacity is {most}, which is {name} in its config.toml")
    return replace(application, capacity=min(most, application.capacity))


def _offered(application: Application, config: UserConfig, environment: Environment) -> list[str]:
    """The agents that are installed, and not known to lack a login. Blocks."""
    wanted = application.agents or [*catalog.available(config, environment), catalog.SHELL]
    offered = []
    for found in catalog.diagnose(config, environment, [name for name in wanted if name != catalog.SHELL]):
        if found.fix is None:
            offered.append(found.name)
        elif application.agents:
            raise MinionryError(f"it cannot offer {found.name}: {found.detail}", found.fix, Fault.INVALID)
        else:
            application.say(f"It does not offer {found.name}: {found.detail} ({found.fix})")
    return offered + [catalog.SHELL] * (catalog.SHELL in wanted)
