"""max_running_agents: which agent processes may be at work."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

PATIENCE_SECONDS = 30.0


class Slots:
    """First come, first served. A parent that waits for its children must not keep them from running."""

    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._holders: dict[str, Sequence[str]] = {}  # and each one's ancestors
        self._lent: Counter[str] = Counter()
        self._queue: dict[str, tuple[Sequence[str], asyncio.Event]] = {}

    def try_take(self, minion: str, ancestors: Sequence[str]) -> bool:
        if self._queue or not self._has_room():
            return False
        self._holders[minion] = ancestors
        return True

    async def take(self, minion: str, ancestors: Sequence[str]) -> None:
        """Call `give_back` afterwards, also if this was cancelled."""
        admitted = asyncio.Event()
        self._queue[minion] = (ancestors, admitted)
        self._admit()
        while not admitted.is_set():
            try:
                await asyncio.wait_for(admitted.wait(), PATIENCE_SECONDS)
            except TimeoutError:
                # A parent may be waiting in a way that we cannot see, such as sleeping. It gets one child at a time.
                relatives = {ancestor for above in self._holders.values() for ancestor in above}
                if minion in self._queue and any(a in self._holders and a not in relatives for a in ancestors):
                    self._let_in(minion)
                self._admit()  # the limit may have been raised

    def give_back(self, minion: str) -> None:
        self._holders.pop(minion, None)
        self._queue.pop(minion, None)
        self._admit()

    @contextmanager
    def lent(self, minion: str) -> Iterator[None]:
        """While a minion only waits, another may run. It then carries on at once, even above the limit."""
        self._lent[minion] += 1
        self._admit()
        try:
            yield
        finally:
            self._lent -= Counter([minion])

    def _has_room(self) -> bool:
        return sum(minion not in self._lent for minion in self._holders) < self._limit()

    def _admit(self) -> None:
        while self._queue and self._has_room():
            self._let_in(next(iter(self._queue)))

    def _let_in(self, minion: str) -> None:
        self._holders[minion], admitted = self._queue.pop(minion)
        admitted.set()
