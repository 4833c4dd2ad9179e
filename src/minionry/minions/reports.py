"""Telling those who gave a minion its task how it ended. Lives on the event loop."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from minionry.agents import catalog
from minionry.agents.protocol import Outcome, Reply
from minionry.minions.conversation import Conversation
from minionry.minions.records import USER, CommType, Draft, State, TurnState
from minionry.store.retrying import until_stored

if TYPE_CHECKING:
    from minionry.minions.service import Minions

_REPORTED_CHARACTERS = 8000


class Reports:
    def __init__(self, minions: "Minions") -> None:
        self._minions = minions
        self._deferred: dict[str, Reply] = {}  # the last words of minions whose descendants were still at work

    def due(self, worker: Conversation, reply: Reply, stopped: bool) -> list[Draft]:
        """The comms that tell how a turn ended, if that ends a task or is a failure. The caller must store them."""
        minion = worker.minion
        self._deferred.pop(minion.id, None)
        if reply.outcome is Outcome.CANCELLED and not stopped:
            return []  # it carries on with the comm that interrupted it
        told = minion.task_givers or ([minion.parent] if minion.parent and reply.outcome is Outcome.FAILED else [])
        if told and reply.outcome is Outcome.COMPLETED and not self._is_quiet_below(worker):
            self._deferred[minion.id] = reply
            # A descendant may be busy only because it waits for this very report.
            told = [each.minion.id for each in self._minions.descendants(minion) if each.minion.id in told]
        minion.task_givers = [giver for giver in minion.task_givers if giver not in told]
        return [draft for giver in told if (draft := self._draft(worker, giver, reply, stopped))]

    async def send(self, worker: Conversation, reply: Reply, stopped: bool) -> None:
        """For a task that ends between the minion's turns."""
        drafts = self.due(worker, reply, stopped)
        write = partial(asyncio.to_thread, self._minions.ledger.report, worker.minion, drafts)
        await until_stored(f"the report of minion {worker.minion.id}", write, give_up=lambda: stopped)
        for draft in drafts:
            self._minions.post.announce(draft)

    def follow_up(self, rested: Conversation) -> None:
        """A minion may have come to rest, and that may end its own task or an ancestor's."""
        if self._deferred and not self._minions.closing:
            for each in (rested.minion.id, *self._minions.ancestors(rested.minion)):
                worker = self._minions.find(None, each) if each in self._deferred else None
                if worker and worker.is_settled and self._is_quiet_below(worker):
                    # As an errand, so that the team never looks finished before the report has arrived.
                    worker.run_errand(self._send_deferred(worker))

    def recover(self) -> None:
        """At the start: take up the reports that the last daemon had deferred."""
        ledger = self._minions.ledger
        owing = [each for each in self._minions.all() if each.minion.task_givers]
        for worker in owing:
            number = ledger.last_turn(worker.minion.id)
            if number and (turn := ledger.turn(number)).state is TurnState.COMPLETED:
                self._deferred[worker.minion.id] = Reply(Outcome.COMPLETED, turn.output)
        for worker in owing:
            # Work that `minionry down` stopped has not ended.
            if all(each.minion.state is not State.STOPPED for each in self._minions.descendants(worker.minion)):
                self.follow_up(worker)

    async def _send_deferred(self, worker: Conversation) -> None:
        if not worker.is_busy and (reply := self._deferred.get(worker.minion.id)):
            await asyncio.shield(self.send(worker, reply, stopped=False))

    def _is_quiet_below(self, worker: Conversation) -> bool:
        return all(each.is_settled for each in self._minions.descendants(worker.minion))

    def _draft(self, worker: Conversation, giver: str, reply: Reply, stopped: bool) -> Draft | None:
        recipient, completed = self._minions.find(None, giver), reply.outcome is Outcome.COMPLETED
        if giver != USER and (recipient is None or recipient.minion.agent == catalog.SHELL):
            return None
        text = reply.text.strip()
        if len(text) > _REPORTED_CHARACTERS:
            text = f"[its start is left out]\n{text[-_REPORTED_CHARACTERS:]}"
        summary = "finished its task" if completed else "was stopped" if stopped else "failed"
        content = "\n".join(filter(None, (text, reply.error and f"Error: {reply.error[:2000]}"))) or "(no words)"
        # No need to wake anybody twice, unless they have a task of their own to conclude.
        knows = completed and giver in worker.reported_to and not (recipient and recipient.minion.task_givers)
        quiet = knows or self._minions.closing or giver in self._minions.leaving
        kind = CommType.INFO if quiet else CommType.REPORT
        return self._minions.post.draft(worker.minion.project, worker, recipient, content, kind, summary=summary)
