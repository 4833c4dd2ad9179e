"""Holding a result in memory while the disk is full, and storing it once there is room."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from minionry.errors import Fault, MinionryError

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")

PAUSE_SECONDS = 2


async def until_stored(
    what: str, write: Callable[[], Awaitable[_Result]], give_up: Callable[[], bool] = lambda: False
) -> _Result:
    """Repeat `write` while it lacks room. `give_up` is asked after each such failure, and lets that one through."""
    while True:
        try:
            return await write()
        except MinionryError as error:
            if error.fault is not Fault.NO_SPACE:
                raise
            _log.warning("cannot record %s yet: %s", what, error.message)
            if give_up():
                raise
        await asyncio.sleep(PAUSE_SECONDS)
