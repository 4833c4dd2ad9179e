"""Holding a result in memory while the disk is full, and storing it once there is room."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from minionry.errors import MinionryError

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")

_PAUSE_SECONDS = 2


async def until_stored(
    what: str, write: Callable[[], Awaitable[_Result]], give_up: Callable[[], bool] = lambda: False
) -> _Result:
    """Repeat `write` until it succeeds. `give_up` is asked after each failure, and lets that failure through."""
    while True:
        try:
            return await write()
        except MinionryError as error:
            _log.warning("cannot record %s yet: %s", what, error.message)
            if give_up():
                raise
        await asyncio.sleep(_PAUSE_SECONDS)
