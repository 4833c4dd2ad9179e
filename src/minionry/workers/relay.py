"""A worker's minions, as its daemon hears of them and speaks to them. Lives on the event loop.

The worker's own event log holds whatever cannot be sent yet, so its agents work on through an outage.
"""

import asyncio
import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import select

from minionry.background import TaskSet, despite_failure
from minionry.errors import MinionryError
from minionry.minions.records import Approval, Origin
from minionry.minions.service import Minions
from minionry.store.database import Event
from minionry.store.feed import Feed, everyone
from minionry.store.grants import Grant, Grants
from minionry.store.worker_tables import reports, signals
from minionry.workers.clones import Clones
from minionry.workers.records import BEAT_SECONDS, DAEMON, Sighting, Signal
from minionry.workers.roster import notice

if TYPE_CHECKING:
    from minionry.store.postgres import PostgresStore

_OF_MINIONS = ("minion.", "turn.")
_CHANGES = ("minion.created", "minion.changed", "minion.asks", "minion.answered")
_REPORT_BYTES = 1_000_000  # and the event that crosses that


class Relay:
    def __init__(
        self, shared: "PostgresStore", minions: Minions, feed: Feed, clones: Clones, name: str, session: str
    ) -> None:
        self._shared = shared
        self._own = minions.services.store
        self._minions = minions
        self._feed = feed
        self._clones = clones
        self._name = name
        self._session = session
        self._sent = self._own.last_event()
        self._sending = asyncio.Lock()
        self._obeying = TaskSet()

    async def report(self) -> None:
        """For ever. The first report tells the daemon that the last session's minions have gone."""
        with despite_failure("report to the daemon"):
            await self.recap()
        while not self._feed.closed:
            with despite_failure("report to the daemon"):
                await self._feed.wait_for(lambda: self._own.last_event() > self._sent, 600, everyone)
                await self.flush()
                continue
            await asyncio.sleep(BEAT_SECONDS)

    async def flush(self) -> None:
        async with self._sending:
            while events := await asyncio.to_thread(self._own.events, self._sent):
                await self._send(_first_megabyte(events))

    async def obey(self) -> None:
        """Act on the signals that have come."""
        mine = select(signals).where(signals.c.session == self._session).order_by(signals.c.id)
        if rows := await asyncio.to_thread(self._shared.rows, mine):
            for row in rows:
                self._obeying.start_chore("obey the daemon", self._obey(Signal.model_validate(row.body)))
            done = signals.delete().where(signals.c.id.in_([row.id for row in rows]))
            await asyncio.to_thread(self._shared.rows, done)

    async def _obey(self, signal: Signal) -> None:
        conversation = self._minions.find(None, signal.minion)
        with suppress(MinionryError):  # it has ended meanwhile
            if signal.verb == "recap":
                await self.recap()
            elif conversation and signal.verb == "answer":
                await asyncio.to_thread(self._copy_grants, conversation.minion.project)
                await self._minions.approvals.answer(conversation.minion, signal.text, signal.allow)
            elif conversation and signal.verb == "resume":
                conversation.resume(None)
            elif conversation:
                await (conversation.pause(signal.text) if signal.verb == "pause" else conversation.stop())

    def _copy_grants(self, project: str) -> None:
        projects = self._minions.workspaces.projects
        projects.grants.replace(project, Grants(self._shared).of(projects.get(project).path.name))

    async def recap(self) -> None:
        """Have the next report name all of its minions."""

        def note() -> None:
            with self._own.write() as write:
                write.emit("worker.recap", None, None)

        await asyncio.to_thread(note)

    async def _send(self, events: list[Event]) -> None:
        theirs = {project.id: shared for shared, project in self._clones.projects().items()}
        wanted = [
            e for e in events if "assignment" in e.data or (e.project in theirs and e.kind.startswith(_OF_MINIONS))
        ]
        changed = {each.subject or "" for each in wanted if each.kind in _CHANGES}
        if is_recap := any(each.kind == "worker.recap" for each in events):
            changed |= {each.minion.id for each in self._minions.all() if each.minion.project in theirs}
        if wanted or is_recap:
            body: dict[str, Any] = {
                "events": [(each.kind, theirs.get(each.project or "", ""), each.subject, each.data) for each in wanted],
                "minions": [(await self._sighting(each, theirs)).model_dump(mode="json") for each in changed],
                "has_all_minions": is_recap,
            }
            row = {"host": self._name, "session": self._session, "up_to": events[-1].id, "body": body}
            await asyncio.to_thread(self._shared.rows, reports.insert().values(row))
            await asyncio.to_thread(self._shared.rows, notice(DAEMON))
        self._sent = events[-1].id

    async def _sighting(self, identity: str, theirs: dict[str, str]) -> Sighting:
        conversation = await self._minions.get(None, identity)
        minion = conversation.minion
        where = Path(f"{self._name}:{minion.working_directory}")
        there = {"project": theirs[minion.project], "host": self._name, "working_directory": where}
        there |= {"workspace": None, "owns_workspace": False, "session": None, "given": False, "origin": Origin.PASSING}
        questions: list[tuple[Approval, Grant | None]] = []
        for question in self._minions.approvals.questions(identity):
            if (shown := conversation.driver.fit_to_store(question.approval)) == question.approval:
                questions.append((shown, question.grant))
            else:  # to remember it would be to store its secret
                questions.append((shown.model_copy(update={"can_remember": False}), None))
        return Sighting(minion=minion.model_copy(update=there), questions=questions)


def _first_megabyte(events: list[Event]) -> list[Event]:
    size = 0
    for number, event in enumerate(events):
        if (size := size + len(json.dumps(event.data))) > _REPORT_BYTES:
            return events[: number + 1]
    return events
