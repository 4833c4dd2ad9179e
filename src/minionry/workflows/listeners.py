"""Passing an execution's events to whoever follows it. Lives on the event loop."""

import asyncio
from contextlib import suppress
from weakref import WeakValueDictionary

from minionry.store.database import Event, Store


class _Moment:
    """The time between two of an execution's writes. Listeners that have seen the same share one query."""

    def __init__(self) -> None:
        self.over = asyncio.Event()
        self.queries: dict[int, asyncio.Task[list[Event]]] = {}


class Listeners:
    """Unlike the store's feed, it wakes them only for the writes of their own execution."""

    def __init__(self, store: Store) -> None:
        self.closed = False
        self._store = store
        self._moments: WeakValueDictionary[str, _Moment] = WeakValueDictionary()

    async def events(self, execution: str, after: int, seconds: float) -> list[Event]:
        """The next ones, as soon as there are any; none if the time runs out."""
        with suppress(TimeoutError):
            deadline = asyncio.get_running_loop().time() + seconds
            while not self.closed:
                moment = self._moments.setdefault(execution, _Moment())
                if after not in moment.queries:
                    query = asyncio.to_thread(self._store.events, after, [execution])
                    moment.queries[after] = asyncio.create_task(query)
                if found := await asyncio.shield(moment.queries[after]):
                    return found
                async with asyncio.timeout_at(deadline):
                    await moment.over.wait()
        return []

    def wake(self, execution: str) -> None:
        if moment := self._moments.pop(execution, None):
            moment.over.set()

    def close(self) -> None:
        self.closed = True
        for execution in list(self._moments):
            self.wake(execution)
