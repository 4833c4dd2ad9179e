"""Work that runs beside its caller: keeping it alive, stopping it, and logging its failure."""

import asyncio
import logging
from collections.abc import Awaitable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from minionry.errors import MinionryError

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")

# Threads here mostly wait for git or for a setup command, so there can be many more of them than cores.
THREADS = 256


def provide_threads() -> None:
    """Give the running loop a new pool for `asyncio.to_thread`."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))


class TaskSet(set[asyncio.Task[Any]]):
    """Those that are still running. The loop itself holds a task only weakly."""

    def start(self, work: Coroutine[Any, Any, _Result]) -> asyncio.Task[_Result]:
        self.add(task := asyncio.create_task(work))
        task.add_done_callback(self.discard)
        return task

    def start_chore(self, what: str, work: Awaitable[object]) -> None:
        """Nobody waits for its end, so a failure is logged."""

        async def logged() -> None:
            with despite_failure(what):
                await work

        self.start(logged())

    def cancel(self) -> None:
        for task in self:
            task.cancel()


@contextmanager
def despite_failure(what: str) -> Iterator[None]:
    """Nobody waits to hear of it, and one damaged thing must not keep the rest from being seen to."""
    try:
        yield
    except (MinionryError, OSError) as error:
        _log.warning("cannot %s: %s", what, error)
    except Exception:
        _log.exception("cannot %s", what)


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
