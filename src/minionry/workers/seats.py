"""Which worker gets which job. Lives on the event loop, and reads and writes nothing."""

import asyncio
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from minionry.workers.records import Worker


@dataclass(eq=False)
class Wish:
    agents: frozenset[str]
    refused: Collection[str] = ()  # the sessions that have declined this job
    suspects: Collection[str] = ()  # those that have declined others like it, and get it only if nobody else can
    seat: asyncio.Future[Worker | None] = field(default_factory=asyncio.Future)  # None: all that could have declined


class Seats:
    def __init__(self) -> None:
        self.taken: Counter[str] = Counter()  # by session
        self._workers: list[Worker] = []
        self._waiting: dict[Wish, None] = {}

    def offer(self, workers: Collection[Worker]) -> None:
        self._workers = [worker for worker in workers if worker.is_active]
        self._fill()

    def close(self, session: str) -> None:
        """Until the next offer."""
        self._workers = [worker for worker in self._workers if worker.session != session]

    def able(self, agents: frozenset[str]) -> list[Worker]:
        return [worker for worker in self._workers if agents.issubset(worker.agents)]

    def ask(self, wish: Wish, is_urgent: bool) -> None:
        """A task that has begun goes before those that have not."""
        if not self._grant(wish):
            self._waiting = {wish: None, **self._waiting} if is_urgent else self._waiting
            self._waiting[wish] = None

    def withdraw(self, wish: Wish) -> None:
        self._waiting.pop(wish, None)
        if wish.seat.done() and (worker := wish.seat.result()):
            self.release(worker.session)

    def release(self, session: str) -> None:
        self.taken[session] -= 1
        if not self.taken[session]:
            del self.taken[session]
        self._fill()

    def _fill(self) -> None:
        served = []
        for wish in self._waiting:
            if not any(map(self._has_room, self._workers)):
                break
            if self._grant(wish):
                served.append(wish)
        for wish in served:
            del self._waiting[wish]

    def _grant(self, wish: Wish) -> bool:
        able = [worker for worker in self.able(wish.agents) if worker.session not in wish.refused]
        trusted = [worker for worker in able if worker.session not in wish.suspects] or able
        worker = min(filter(self._has_room, trusted), key=self._load, default=None)
        if worker:
            self.taken[worker.session] += 1
        elif able or not wish.refused:
            return False
        wish.seat.set_result(worker)
        return True

    def _has_room(self, worker: Worker) -> bool:
        return self.taken[worker.session] < worker.capacity

    def _load(self, worker: Worker) -> float:
        return (self.taken[worker.session] + 1) / worker.capacity
