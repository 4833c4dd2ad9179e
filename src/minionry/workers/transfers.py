"""Pushing and fetching through a remote that drops a connection now and then, or is away for a while."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from minionry.background import run_until
from minionry.errors import MinionryError
from minionry.git.travel import Denied, Rejected

_Result = TypeVar("_Result")

BRIEFLY, PATIENTLY = 20.0, 600.0  # seconds: while another worker might do better; and when work is at stake
_LONGEST_PAUSE = 10.0


async def persistently(
    transfer: Callable[[], _Result],
    seconds: float,
    stop: asyncio.Event,
    on_delay: Callable[[str], object] | None = None,
) -> _Result:
    """`on_delay` hears of it once, if the second try fails too."""
    deadline, tries = time.monotonic() + seconds, 0
    while True:
        try:
            return await asyncio.to_thread(transfer)
        except MinionryError as error:
            # Finished work is worth the wait for new credentials.
            is_final = isinstance(error, Rejected) or (isinstance(error, Denied) and seconds <= BRIEFLY)
            if is_final or stop.is_set() or time.monotonic() > deadline:
                raise
            if (tries := tries + 1) == 2 and on_delay:
                on_delay(f"it waits for the remote: {error.message}")
        await run_until(stop, asyncio.sleep(min(tries, _LONGEST_PAUSE)))
