"""Hearing the workers' reports, and noticing their silence. Lives on the event loop.

Only the daemon writes the journal and the event log. So a worker that hangs holds no lock that anybody needs.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from pydantic import ValidationError
from sqlalchemy import select

from minionry.background import TaskSet, despite_failure
from minionry.minions.records import Minion
from minionry.minions.service import Minions
from minionry.store.database import Transaction
from minionry.store.worker_tables import reports, signals, workers
from minionry.workers import visitors
from minionry.workers.board import Board
from minionry.workers.records import BEAT_SECONDS, DAEMON, LOST_SECONDS, ROSTER_CHANGED, Report, Signal, WorkerState
from minionry.workers.roster import Roster, notice
from minionry.workers.visitors import Visitors

if TYPE_CHECKING:
    from minionry.store.postgres import PostgresStore

_MOST_REPORTS = 100  # in one transaction
_HEARD = select(workers.c.heard).where(workers.c.session == reports.c.session).scalar_subquery()
_UNHEARD = select(reports.c.host, reports.c.session).distinct()
_WAITING = select(reports, _HEARD.label("heard")).order_by(reports.c.id).limit(_MOST_REPORTS)


class Office:
    def __init__(self, store: "PostgresStore", board: Board, minions: Minions) -> None:
        self.chores = TaskSet()
        self._store = store
        self._board = board
        self._roster = Roster(store)
        self._visitors = Visitors(minions, self._signal)
        self._shown: dict[str, object] = {}  # what clients were last told of each worker
        self._has_news = asyncio.Event()
        self._signalling = asyncio.Lock()
        self._looked = self._awake_since = float("-inf")
        self._must_look = True
        for host in self._visitors.hosts():
            self._signal(host, Signal(verb="recap"))
        self.chores.start_chore("listen for the workers", store.listen(DAEMON, self._hear))
        self.chores.start(self._attend())

    def _hear(self, payload: str) -> None:
        self._must_look |= payload == ROSTER_CHANGED
        self._has_news.set()

    async def _attend(self) -> None:
        while True:
            self._has_news.clear()
            with despite_failure("take the workers' reports"):
                await self._receive()  # first, since a worker's last words come before its leaving
            if self._must_look or time.monotonic() - self._looked >= BEAT_SECONDS:
                with despite_failure("look for lost workers"):
                    await self._look()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), BEAT_SECONDS)

    async def _look(self) -> None:
        self._must_look, board = False, self._board
        given, found = board.open(), await asyncio.to_thread(self._roster.all)
        # After an outage, or a sleep of this machine, the silence may have been ours.
        if (now := time.monotonic()) - self._looked > 3 * BEAT_SECONDS:
            self._awake_since = now
        self._looked, is_sure = now, now - self._awake_since > LOST_SECONDS
        board.seats.offer(found)
        # Those whose reports still wait may have finished before they went.
        unheard = await asyncio.to_thread(self._store.rows, _UNHEARD)
        given = [each for each in given if (each.host, each.session) not in unheard]
        lost = {each.session for each in found if each.state is WorkerState.LOST and is_sure}
        present = [each for each in found if each.state is not WorkerState.STOPPED and each.session not in lost]
        sessions = {each.session for each in present}
        # One that has died and been restarted at once was never silent for long, but it did not say that it stopped.
        stopped = {each.session for each in found if each.state is WorkerState.STOPPED}
        await board.revoke([each for each in given if each.session in stopped], WorkerState.STOPPED)
        await board.revoke([each for each in given if each.session not in sessions], WorkerState.LOST)
        deserted = self._visitors.hosts() - {each.name for each in present} - {row.host for row in unheard}
        minions = [minion for host in deserted for minion in self._visitors.give_up(host)]
        known, self._shown = self._shown, {each.name: each.model_dump(exclude={"seen"}) for each in found}
        changed = [name for name in {*known, *self._shown} if known.get(name) != self._shown.get(name)]

        def store(write: Transaction) -> None:
            _store_given_up(write, minions)
            write.execute(signals.delete().where(signals.c.session.not_in(select(workers.c.session))))
            for name in changed:
                write.emit("worker.changed", None, name)

        if minions or changed:
            await board.write(store)

    async def _receive(self) -> None:
        if not (rows := await asyncio.to_thread(self._store.rows, _WAITING)):
            return
        if len(rows) == _MOST_REPORTS:
            self._has_news.set()
        heard: dict[str, int] = {}
        seen: dict[str, Minion] = {}
        given_up, events = [], []
        for row in rows:
            if row.up_to <= heard.get(row.session, row.heard or 0):
                continue  # a worker that did not see its report arrive has sent it again
            heard[row.session] = row.up_to
            with suppress(ValidationError):  # a worker of another version, which has no jobs
                report = Report.model_validate(row.body)
                events += report.events
                # In memory first, so that whoever hears of an approval finds it open.
                seen |= {minion.id: minion for minion in self._visitors.see(report.minions)}
                if report.has_all_minions:
                    given_up += self._visitors.give_up(row.host, but={each.minion.id for each in report.minions})

        def store(write: Transaction) -> None:
            visitors.store(write, list(seen.values()))
            _store_given_up(write, given_up)
            for session, number in heard.items():
                write.execute(workers.update().where(workers.c.session == session).values(heard=number))
            write.execute(reports.delete().where(reports.c.id.in_([row.id for row in rows])))

        await self._board.accept(events, store)

    def _signal(self, host: str, signal: Signal) -> None:
        def store(write: Transaction) -> None:
            for session in write.execute(select(workers.c.session).where(workers.c.name == host)).scalars():
                write.execute(signals.insert(), {"session": session, "body": signal.model_dump(mode="json")})
                write.execute(notice(session))

        async def in_order() -> None:
            async with self._signalling:
                await self._board.write(store)

        self.chores.start_chore(f"signal the worker {host}", in_order())


def _store_given_up(write: Transaction, minions: Sequence[Minion]) -> None:
    visitors.store(write, minions)
    for minion in minions:
        write.emit("minion.notice", minion.project, minion.id, text=f'its worker "{minion.host}" has gone')
        write.emit("minion.changed", minion.project, minion.id, state=minion.state.value)
