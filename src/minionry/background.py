"""Work on the event loop that runs beside its caller: keeping it alive, and stopping it."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class TaskSet(set[asyncio.Task[Any]]):
    """Those that are still running. The loop itself holds a task only weakly."""

    def start(self, work: Coroutine[Any, Any, _Result]) -> asyncio.Task[_Result]:
        self.add(task := asyncio.create_task(work))
        task.add_done_callback(self.discard)
        return task


async def run_until(stop: asyncio.Event, work: Coroutine[Any, Any, object]) -> None:
    """Run `work`, and cancel it if `stop` is set first."""
    working, stopping = asyncio.create_task(work), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait((working, stopping), return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopping.cancel()
        working.cancel()
        await asyncio.wait((working,))
    if not working.cancelled():
        working.result()
