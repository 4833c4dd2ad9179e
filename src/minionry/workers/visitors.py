"""Workers' minions, as the daemon shows them and passes the user's word on to them. Lives on the event loop."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from functools import partial

from minionry.errors import MinionryError
from minionry.minions.approvals import Question
from minionry.minions.conversation import Conversation
from minionry.minions.records import Minion, State
from minionry.minions.service import Minions
from minionry.processes import Environment
from minionry.store import tables
from minionry.store.database import Transaction
from minionry.workers.records import Sighting, Signal

Send = Callable[[str, Signal], None]  # to the worker of that name


class Visitor(Conversation):
    def __init__(self, minion: Minion, minions: Minions, send: Send) -> None:
        super().__init__(minion, minions)
        self._send = partial(send, minion.host or "")

    @property
    def is_busy(self) -> bool:
        return self.minion.state is not State.ARCHIVED

    @property
    def is_settled(self) -> bool:
        return not self.is_busy

    def require_live(self) -> None:
        message = f'minion "{self.minion.name}" runs a workflow\'s task on the worker "{self.minion.host}"'
        raise MinionryError(f"{message}, and takes no messages", f"minionry minion log {self.minion.name}")

    def knock(self, waking: bool = True) -> None:
        pass

    async def interrupt(self) -> None:
        await self.stop()

    async def pause(self, reason: str) -> None:
        self._send(Signal(verb="pause", minion=self.minion.id, text=reason))

    def resume(self, environment: Environment | None) -> None:
        self._send(Signal(verb="resume", minion=self.minion.id))

    async def stop(self, state: State | None = State.STOPPED) -> None:
        if not self._minions.closing:  # it outlives this daemon
            self._send(Signal(verb="stop", minion=self.minion.id))


class Visitors:
    """Each change returns the minions whose records must follow, for `store`."""

    def __init__(self, minions: Minions, send: Send) -> None:
        self._minions = minions
        self._send = send
        self._present: dict[str, Visitor] = {}
        self._given_up: set[str] = set()  # a worker that was taken for lost may yet speak of them
        for minion in minions.ledger.minions(archived=False):
            if minion.host:
                self._see(Sighting(minion=minion, questions=[]))

    def hosts(self) -> set[str]:
        return {each.minion.host or "" for each in self._present.values()}

    def see(self, sightings: Sequence[Sighting]) -> list[Minion]:
        return list(map(self._see, sightings))

    def give_up(self, host: str, but: Collection[str] = ()) -> list[Minion]:
        lost = [each.minion for key, each in self._present.items() if each.minion.host == host and key not in but]
        self._given_up.update(minion.id for minion in lost)
        return self.see([Sighting(minion=minion, questions=[]) for minion in lost])

    def _see(self, sighting: Sighting) -> Minion:
        minion, approvals = sighting.minion, self._minions.approvals
        if minion.id in self._given_up:
            minion.state = State.ARCHIVED
        asked = {each[0].id: each for each in sighting.questions if minion.state is not State.ARCHIVED}
        for question in approvals.questions(minion.id):
            if not asked.pop(question.approval.id, None):
                approvals.withdraw(question)
        for approval, grant in asked.values():
            question = approvals.pose(approval, minion.project, grant)
            question.answer.add_done_callback(partial(self._pass_on, minion.host or "", question))
        if minion.id not in self._present:
            self._present[minion.id] = Visitor(minion, self._minions, self._send)
            self._minions.admit(self._present[minion.id])
        self._present[minion.id].minion = minion
        if minion.state is State.ARCHIVED:
            del self._present[minion.id]
            self._minions.dismiss(minion.id)
        return minion

    def _pass_on(self, host: str, question: Question, answer: asyncio.Future[bool]) -> None:
        approval = question.approval
        self._send(host, Signal(verb="answer", minion=approval.minion, text=approval.id, allow=answer.result()))


def store(write: Transaction, minions: Sequence[Minion]) -> None:
    for minion in minions:
        write.execute(tables.minions.delete().where(tables.minions.c.id == minion.id))
        write.insert(tables.minions, minion)
