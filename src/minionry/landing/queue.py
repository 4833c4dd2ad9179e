"""One repository's merge queue: whatever waits goes into the next batch. Lives on the event loop."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from minionry.errors import MinionryError
from minionry.landing.batch import Batch
from minionry.landing.book import Book
from minionry.landing.lab import Lab
from minionry.landing.records import Stage, Ticket, again
from minionry.workspaces.service import Workspaces

_log = logging.getLogger(__name__)

_GATHERING_SECONDS = 10.0  # how long a batch waits for work that is still being committed
_MOST_FRUITLESS_ROUNDS = 10


class Queue:
    def __init__(self, workspaces: Workspaces, book: Book, project: str) -> None:
        self._workspaces = workspaces
        self._book = book
        self._project = project
        self._waiting: dict[str, tuple[Ticket, asyncio.Future[Ticket]]] = {}
        self._batch: list[Ticket] = []
        self._withdrawn: set[str] = set()
        self._seen: set[str] = set()  # the last batch
        self._expected = 0
        self._gathered = asyncio.Event()
        self._gathered.set()
        self._lab: Lab | None = None
        self._worker: asyncio.Task[None] | None = None

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """Held while an entry is being made ready, so that those asked for together are checked together."""
        self._expected += 1
        self._gathered.clear()
        try:
            yield
        finally:
            self._expected -= 1
            if not self._expected:
                self._gathered.set()

    def submit(self, entry: Ticket) -> asyncio.Future[Ticket]:
        """Gives the entry back when it is on the target, or has failed."""
        self._waiting[entry.id] = (entry, outcome := asyncio.get_running_loop().create_future())
        self._worker = self._worker or asyncio.create_task(self._work())
        return outcome

    async def withdraw(self, identity: str) -> None:
        """One that is just then reaching the target still lands."""
        if identity not in self._waiting:
            return
        if self._lab and any(entry.id == identity for entry in self._batch):
            self._withdrawn.add(identity)
            await asyncio.to_thread(self._lab.interrupt)
        else:
            self._settle(cancelled(self._waiting[identity][0]))

    async def emptied(self) -> None:
        if self._worker:
            await asyncio.wait([self._worker])

    async def close(self) -> None:
        """The entries stay on record, for the next daemon."""
        if self._worker:
            self._worker.cancel()
        if self._lab:
            await asyncio.to_thread(self._lab.interrupt)

    async def _work(self) -> None:
        fruitless: Counter[str] = Counter()
        try:
            while self._waiting:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._gathered.wait(), _GATHERING_SECONDS)
                for entry in await self._round(fruitless):
                    self._settle(entry)
                while self._withdrawn:
                    if found := self._waiting.get(self._withdrawn.pop()):
                        self._settle(cancelled(found[0]))
                if not self._waiting:
                    await self._close_lab()
        finally:
            self._worker = None

    async def _round(self, fruitless: Counter[str]) -> list[Ticket]:
        waiting = sorted((entry for entry, _ in self._waiting.values()), key=lambda entry: entry.created)
        if not waiting:
            return []
        first = waiting[0]
        if self._lab and self._lab.checkout != first.checkout:
            await self._close_lab()
            return []
        self._lab = lab = self._lab or Lab(self._workspaces, self._project, first.checkout)
        self._batch = batch = [
            each for each in waiting if (each.target, each.checkout) == (first.target, first.checkout)
        ]
        lab.is_interrupted = False
        if not self._seen.issuperset(each.id for each in batch):
            lab.forget_failures()
        self._seen = {each.id for each in batch}
        try:
            settled = await asyncio.to_thread(lambda: Batch(self._workspaces, self._book, lab, batch).run())
        except Exception:
            _log.exception("the merge queue met an unexpected error")
            settled = list(map(unexpected, batch))
        self._batch = []
        fruitless[first.id] += not settled and not lab.is_interrupted
        if fruitless[first.id] >= _MOST_FRUITLESS_ROUNDS:
            why = f"{first.target} changed during each of {fruitless.pop(first.id)} checks"
            return [entry.failed(Stage.BLOCKED, why, "land again when it is at rest") for entry in batch]
        return settled

    async def _close_lab(self) -> None:
        lab, self._lab = self._lab, None
        try:
            if lab:
                await asyncio.to_thread(lab.close)
        except (OSError, MinionryError) as error:  # the next start deletes it
            _log.warning("cannot delete the tree in which checks ran: %s", error)

    def _settle(self, entry: Ticket) -> None:
        if not (outcome := self._waiting.pop(entry.id)[1]).done():
            outcome.set_result(entry)


def cancelled(entry: Ticket) -> Ticket:
    return entry.failed(Stage.BLOCKED, "the landing was cancelled", again(entry))


def unexpected(entry: Ticket) -> Ticket:
    return entry.failed(Stage.BLOCKED, "Minionry met an unexpected error", "see the daemon's log")
