"""Work in the background, whose failure nobody is waiting to hear of."""

import logging
from collections.abc import Awaitable

from minionry.background import TaskSet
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
        self._running = TaskSet()

    def add(self, *works: Awaitable[object]) -> None:
        for work in works:
            self._running.start(logging_failure(work))

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()
