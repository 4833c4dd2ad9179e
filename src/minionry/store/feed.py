"""Waiting for the database to change, without polling it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from minionry.store.database import Store

_Found = TypeVar("_Found")


class Feed:
    """Lives on the event loop; the store wakes it from whichever thread wrote."""

    def __init__(self, store: Store) -> None:
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._waiting = 0
        self.closed = False
        store.listeners.append(self._written)

    async def wait_for(self, look: Callable[[], _Found], seconds: float) -> _Found:
        """What `look` finds, as soon as that is true, or whatever it finds when time is up."""
        deadline = self._loop.time() + seconds
        self._waiting += 1
        try:
            while True:
                changed = self._changed
                found = await asyncio.to_thread(look)
                if found or self.closed or self._loop.time() >= deadline:
                    return found
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await changed.wait()
        finally:
            self._waiting -= 1

    def close(self) -> None:
        self.closed = True
        self._wake()

    def _written(self) -> None:
        if self._waiting and not self.closed:
            self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
