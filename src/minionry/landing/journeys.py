"""Each ticket's way from the request to its end. Lives on the event loop.

Every stage is stored before it is acted on and can run twice, so the next daemon takes a ticket up where it stands.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from minionry.agents import catalog
from minionry.background import despite_failure
from minionry.config import project_config
from minionry.errors import MinionryError
from minionry.git import repository
from minionry.git.trials import printable
from minionry.landing import intake, letters, syncing
from minionry.landing.book import Book
from minionry.landing.queue import Queue, cancelled, unexpected
from minionry.landing.records import ENDED, Stage, Ticket, again
from minionry.landing.syncing import Synced
from minionry.minions.conversation import Conversation
from minionry.minions.records import MINIONRY, CommType, Draft, State
from minionry.minions.service import Minions
from minionry.store.database import Store
from minionry.store.retrying import until_stored
from minionry.workspaces.records import Workspace
from minionry.workspaces.refusals import explained

_log = logging.getLogger(__name__)

_MOST_REST_SECONDS = 0.4
_MOST_COMMITTING = 8
_CANCEL_SECONDS = 10.0
_NOT_WELL = (State.STOPPED, State.FAILED, State.PAUSED, State.ARCHIVED)


class Journeys:
    def __init__(self, store: Store, minions: Minions, tidy_up: Callable[[Ticket], Awaitable[list[str]]]) -> None:
        """`tidy_up` sees to the minion and workspace of a ticket that has landed, and returns notes."""
        self.book = Book(store)
        self._store = store
        self._minions = minions
        self._workspaces = minions.workspaces
        self._tidy_up = tidy_up
        self._open: dict[str, Ticket] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._cancelled: set[str] = set()
        self._queues: dict[str, Queue] = {}
        self._adding = asyncio.Lock()
        self._committing = asyncio.Semaphore(_MOST_COMMITTING)
        self._changing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # a workspace's files and branch
        for ticket in self.book.unfinished():
            self._start(ticket)

    def unfinished(self) -> list[Ticket]:
        return list(self._open.values())

    def under_way(self, ticket: Ticket) -> Ticket | None:
        """The unfinished ticket for the same work."""
        return next((each for each in self._open.values() if _work(each) == _work(ticket)), None)

    async def add(self, tickets: Sequence[Ticket]) -> list[Ticket]:
        """All or none. Asking again for what is under way joins it."""
        async with self._adding:
            after = await asyncio.to_thread(self._store.last_event)
            tickets = [each.but(after=after) for each in tickets]
            chosen = {_work(each): self.under_way(each) or each for each in reversed(tickets)}
            for asked in tickets:
                known = chosen[_work(asked)]
                if known.target != asked.target or asked.squash > known.squash or asked.pr != known.pr:
                    why = f'"{known.name}" is already on its way to {known.target}, with other options'
                    raise MinionryError(why, f"minionry land --cancel {known.name}")
            new = [each for each in tickets if chosen[_work(each)] is each]
            await asyncio.to_thread(self.book.save, *new)
            for ticket in new:
                self._start(ticket)
            return [chosen[_work(each)] for each in tickets]

    async def cancel(self, ticket: Ticket) -> None:
        """Returns when it has ended, or soon. One that has reached its target stays there."""
        if task := self._tasks.get(ticket.id):
            self._cancelled.add(ticket.id)
            await self._queue(ticket).withdraw(ticket.id)
            await asyncio.wait([task], timeout=_CANCEL_SECONDS)

    async def cancel_all(self) -> None:
        await asyncio.gather(*map(self.cancel, self.unfinished()))
        await asyncio.gather(*(queue.emptied() for queue in self._queues.values()))

    async def sync(self, workspace: Workspace, target: str, may_commit: bool = True) -> Synced:
        def sync() -> Synced:
            history = self.book.history(workspace.project, workspace.id, workspace.branch)
            with explained(workspace.path):
                synced = syncing.sync(self._workspaces, workspace, target, history, may_commit)
            with self._store.write() as write:
                about = synced.model_dump(include={"name", "commits"})
                write.emit("workspace.synced", workspace.project, workspace.id, **about)
            return synced

        async with self._changing[workspace.id]:
            return await asyncio.to_thread(sync)

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*(queue.close() for queue in self._queues.values()))

    def _start(self, ticket: Ticket) -> None:
        self._open[ticket.id] = ticket
        self._tasks[ticket.id] = asyncio.create_task(self._travel(ticket))

    def _queue(self, ticket: Ticket) -> Queue:
        if ticket.project not in self._queues:
            self._queues[ticket.project] = Queue(self._workspaces, self.book, ticket.project)
        return self._queues[ticket.project]

    async def _travel(self, ticket: Ticket) -> None:
        try:
            while ticket.status not in ENDED:
                ticket = await self._step(ticket)
        except MinionryError as error:
            ticket = ticket.failed(Stage.BLOCKED, error.message, error.hint)
        except Exception:
            _log.exception("landing %s met an unexpected error", ticket.id)
            ticket = unexpected(ticket)
        async with self._adding:  # whoever hears of the end and asks again must get a new ticket
            await self._save(ticket, self._last_word(ticket))
            del self._open[ticket.id], self._tasks[ticket.id]
            self._cancelled.discard(ticket.id)

    async def _step(self, ticket: Ticket) -> Ticket:
        if ticket.status is Stage.FINISHING:
            await self._save(ticket)
            notes = ["its minion and workspace could not be seen to: see the daemon's log"]
            with despite_failure(f"tidy up after landing {ticket.id}"):  # it is on the target, whatever happens
                notes = await self._tidy_up(ticket)
            return ticket.but(status=Stage.LANDED, notes=[*ticket.notes, *map(printable, notes)])
        is_queued = ticket.status in (Stage.QUEUED, Stage.CHECKING)
        if not is_queued and (given_up := await self._wait_for_rest(ticket)):
            return given_up
        queue, outcome = self._queue(ticket), None
        with queue.expecting():
            ticket = ticket if is_queued else await self._prepare(ticket)
            if ticket.status not in ENDED:
                if ticket.id in self._cancelled:
                    return cancelled(ticket)
                outcome = queue.submit(ticket)
        ticket = await outcome if outcome else ticket
        if ticket.status in (Stage.FINISHING, Stage.LANDED) or ticket.id in self._cancelled:
            return ticket
        ticket = ticket.but(tries=ticket.tries + 1)
        if ticket.tries >= (most := project_config(ticket.checkout).landing_tries):
            return ticket
        if ticket.repairable:
            return await self._hand_back(ticket, most)
        return ticket.afresh(Stage.QUEUED) if await self._clear_the_way(ticket) else ticket

    async def _wait_for_rest(self, ticket: Ticket) -> Ticket | None:
        """Wait until nobody is changing its work. Returns the ticket if it ends instead."""
        seconds = 0.02
        # Coming to rest is no event, and this looks only at memory.
        while ticket.id not in self._cancelled and not self._is_at_rest(ticket):
            await asyncio.sleep(seconds := min(seconds * 1.2, _MOST_REST_SECONDS))
        if ticket.id in self._cancelled:
            return cancelled(ticket)
        author = self._minions.find(None, ticket.minion or "")
        state = author.minion.state if author else State.ARCHIVED
        if state in _NOT_WELL and ticket.status is Stage.RETURNED:
            note = f"it went back to its minion, whose state is now: {state}"
            return ticket.but(status=ticket.failure, notes=[*ticket.notes, note])
        # A teammate's report can wake a minion that has failed, and that turn does not make up for it.
        has_failed = partial(self._minions.ledger.has_failed_since, ticket.minion or "", ticket.after)
        if ticket.after_turn and not ticket.tries and await asyncio.to_thread(has_failed):
            state = State.FAILED
        if state in _NOT_WELL and ticket.after_turn and ticket.minion:
            why = f"its minion did not finish its task, and its state is: {state}"
            return ticket.failed(Stage.BLOCKED, why, f"to land what there is: {again(ticket)}")
        return None

    def _is_at_rest(self, ticket: Ticket) -> bool:
        workspace = self._workspaces.registry.find(None, ticket.workspace or "")
        author = self._minions.find(None, ticket.minion or "")
        if workspace is None:
            return True
        if author and (author.is_busy or (ticket.after_turn and not ticket.tries and not author.is_settled)):
            return False
        team = self._minions.working_in(workspace.path)
        team += self._minions.descendants(author.minion) if author and ticket.after_turn else []
        if any(not each.is_settled and each.minion.state is not State.PAUSED for each in team):
            return False
        # What is to land on its branch comes first. Only younger workspaces count, so two never wait for each other.
        feeders = (
            each for each in self._open.values() if (each.project, each.target) == (ticket.project, ticket.branch)
        )
        sources = (self._workspaces.registry.find(None, each.workspace or "") for each in feeders)
        return not any(source is None or source.created > workspace.created for source in sources)

    async def _prepare(self, ticket: Ticket) -> Ticket:
        async with self._committing, self._changing[ticket.workspace or ticket.id]:
            if ticket.minion and ticket.turn is None:
                ticket = ticket.but(turn=await asyncio.to_thread(self._minions.ledger.last_turn, ticket.minion))
            ticket = await asyncio.to_thread(intake.prepare, self._workspaces, self.book, ticket)
        if ticket.status is Stage.QUEUED:
            await self._save(ticket)
        return ticket

    async def _hand_back(self, ticket: Ticket, most: int) -> Ticket:
        """A shell cannot act on words, so its failures end here, with its files as they were."""
        author = self._minions.find(None, ticket.minion or "")
        workspace = self._workspaces.registry.find(None, ticket.workspace or "")
        if not author or not workspace or author.minion.agent == catalog.SHELL or author.minion.state is State.PAUSED:
            return ticket
        synced = None
        if ticket.failure is not Stage.BLOCKED and not any(e.is_busy for e in self._minions.working_in(workspace.path)):
            with suppress(MinionryError):  # the minion is told to do it, or that it is still unresolved
                synced = await self.sync(workspace, ticket.target)
        text, summary = letters.returned(ticket, synced, most), f"did not land: {ticket.failure}"
        ticket = ticket.but(status=Stage.RETURNED)
        await self._save(ticket, self._draft(ticket, author, text, CommType.TASK, summary))
        return ticket

    async def _clear_the_way(self, ticket: Ticket) -> bool:
        """A child lands on its parent's branch, where the files in the way are an agent's and can be committed."""
        if ticket.status is not Stage.BLOCKED or not ticket.files:
            return False
        git = self._workspaces.projects.git(ticket.project)
        target = (await asyncio.to_thread(repository.branches, git, ticket.target)).get(ticket.target)
        # Only on its own branch: one that has switched to another would get its work there unchecked.
        for host in (each for each in self._workspaces.registry.all(ticket.project) if each.branch == ticket.target):
            theirs = any(each.minion.owns_workspace for each in self._minions.working_in(host.path))
            if target and str(host.path) == target.checked_out_at and theirs:
                with suppress(MinionryError):
                    async with self._changing[host.id]:
                        return await asyncio.to_thread(syncing.commit_work, self._workspaces, host)
        return False

    def _last_word(self, ticket: Ticket) -> Draft | None:
        """The end of its own landing wakes no minion: one that asked again at every failure would never stop."""
        if ticket.requester is None:
            return None
        asker = self._minions.find(None, ticket.requester)
        if asker and asker.minion.id != ticket.minion:
            return self._draft(ticket, asker, letters.outcome(ticket), CommType.REPORT)
        if ticket.status is Stage.LANDED and asker:
            return self._draft(ticket, asker, letters.outcome(ticket), CommType.INFO)
        hint = f" ({ticket.hint})" if ticket.hint else ""
        return self._draft(ticket, None, letters.outcome(ticket) + hint, CommType.INFO)

    def _draft(self, ticket: Ticket, to: Conversation | None, text: str, kind: CommType, summary: str = "") -> Draft:
        project = to.minion.project if to else ticket.project
        return self._minions.post.draft(project, MINIONRY, to, text, kind, summary=summary)

    async def _save(self, ticket: Ticket, telling: Draft | None = None) -> None:
        write = partial(asyncio.to_thread, self.book.save, ticket, telling=telling)
        comm = await until_stored(f"landing {ticket.id}", write)
        self._open[ticket.id] = ticket
        if comm:
            self._minions.post.announce(comm)


def _work(ticket: Ticket) -> tuple[str, str | None]:
    return ticket.project, ticket.undoes or ticket.workspace or ticket.branch
