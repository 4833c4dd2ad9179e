"""Work in the background, whose failure nobody is waiting to hear of."""

import asyncio
import logging
from collections.abc import Awaitable

from minionry.errors import MinionryError

_log = logging.getLogger(__name__)


async def logging_failure(work: Awaitable[object]) -> bool:
    """False if it failed."""
    try:
        await work
        return True
    except MinionryError as error:
        _log.warning("%s", error.message)
    except Exception:
        _log.exception("work in the background met an unexpected error")
    return False


class Chores:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[bool]] = set()

    def add(self, *works: Awaitable[object]) -> None:
        for work in works:
            self._running.add(task := asyncio.create_task(logging_failure(work)))
            task.add_done_callback(self._running.discard)

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()
