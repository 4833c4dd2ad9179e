"""Running DBOS only while executions need it, since it asks its database for work every second. Lives on the loop."""

import asyncio
import importlib
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

from sqlalchemy import Engine

from minionry.background import TaskSet, despite_failure
from minionry.store.database import Store
from minionry.store.sqlite import SqliteStore

if TYPE_CHECKING:
    from minionry.store.postgres import PostgresStore
    from minionry.workflows.engine import Find

_log = logging.getLogger(__name__)

_REST_SECONDS = 10


class Standby:
    def __init__(self, store: Store, home: str, find: "Find") -> None:
        self._store = store
        self._home = home
        self._find = find
        self._database: Engine | None = None
        self._is_launched = False
        self._switching = asyncio.Lock()
        self._users = self._uses = 0
        self._timers = TaskSet()

    @contextmanager
    def needed(self) -> Iterator[None]:
        """Once launched within this, DBOS stays up until its end."""
        self._users, self._uses = self._users + 1, self._uses + 1
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._timers.start(self._rest(self._uses))

    async def launch(self) -> None:
        async with self._switching:
            if not self._is_launched:
                engine = await asyncio.to_thread(importlib.import_module, "minionry.workflows.engine")
                self._database = await asyncio.to_thread(self._prepare, engine.QUEUE)
                engine.launch(self._database, self._find)
                self._is_launched = True

    def sweep(self, is_running: Callable[[str], bool]) -> None:
        """Drop what DBOS holds of executions that have ended. Blocks."""
        if self._database:
            from minionry.workflows import launching

            launching.sweep(self._database, is_running)

    def _prepare(self, queue: str) -> Engine:
        from minionry.workflows import launching

        if self._database:
            self._database.connect().close()  # which waits out an outage here, and not on the loop
            return self._database
        if isinstance(self._store, SqliteStore):
            database = launching.on_sqlite(os.path.join(self._home, "workflows.db"))
        else:
            database = launching.on_postgres(cast("PostgresStore", self._store))
        launching.make_queue(database, launching.DAEMON, queue)
        return database

    async def _rest(self, uses: int) -> None:
        await asyncio.sleep(_REST_SECONDS)
        if self._is_launched and self._database:
            from minionry.workflows import launching

            with despite_failure("stop the idle workflow engine"):
                # A workflow outlives its execution for as long as a full disk refuses its last checkpoint.
                if not await asyncio.to_thread(launching.has_work, self._database):
                    await self._halt_unless_used(uses)
                elif uses == self._uses:
                    self._timers.start(self._rest(uses))

    async def _halt_unless_used(self, uses: int) -> None:
        from minionry.workflows import launching

        async with self._switching:
            if uses == self._uses:
                self._is_launched = False
                await launching.halt()
                _log.info("the workflow engine rests until the next execution")
