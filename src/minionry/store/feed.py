"""Waiting for the database to change, without polling it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from minionry.store.database import Store

_Found = TypeVar("_Found")


@dataclass(frozen=True)
class Speaker:
    minion: str
    is_child: bool


Hearing = Callable[[Speaker], bool]
_speaker: ContextVar[Speaker | None] = ContextVar("speaker", default=None)


def nobody(_: Speaker) -> bool:
    return False


def everyone(_: Speaker) -> bool:
    return True


@contextmanager
def speaking(speaker: Speaker) -> Iterator[None]:
    """Around writes that only add to a transcript. Nearly all do, and they wake only those who hear that minion."""
    before = _speaker.set(speaker)
    try:
        yield
    finally:
        _speaker.reset(before)


class Feed:
    """Lives on the event loop; the store wakes it from whichever thread wrote."""

    def __init__(self, store: Store) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[asyncio.Event, Hearing] = {}
        self.closed = False
        store.listeners.append(self._written)

    async def wait_for(self, look: Callable[[], _Found], seconds: float, hears: Hearing = nobody) -> _Found:
        """What `look` finds, as soon as that is true, or whatever it finds when time is up.

        If it looks at what agents say and do, `hears` must say at whose.
        """
        deadline, changed = self._loop.time() + seconds, asyncio.Event()
        self._waiting[changed] = hears
        try:
            while True:
                changed.clear()
                found = await asyncio.to_thread(look)
                if found or self.closed or self._loop.time() >= deadline:
                    return found
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await changed.wait()
        finally:
            del self._waiting[changed]

    def close(self) -> None:
        self.closed = True
        self._wake(None)

    def _written(self) -> None:
        if self._waiting and not self.closed:
            self._loop.call_soon_threadsafe(self._wake, _speaker.get())

    def _wake(self, speaker: Speaker | None) -> None:
        for changed, hears in self._waiting.items():
            if speaker is None or hears(speaker):
                changed.set()
