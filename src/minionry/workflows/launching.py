"""Starting DBOS, on a SQLite file of its own or on the team's Postgres. Importing this module takes half a second."""

import asyncio
import errno
import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer
from sqlalchemy import Engine, ExceptionContext, event

from minionry.background import provide_threads
from minionry.errors import Fault, MinionryError
from minionry.store import sqlite

if TYPE_CHECKING:
    from minionry.store.postgres import PostgresStore

ALIVE = ("ENQUEUED", "PENDING", "DELAYED")
LOOK_SECONDS = 2.0  # between looks at a queue that nobody has woken
MOST_RECOVERIES = 10_000
_SCHEMA = "minionry_dbos"
_BATCH = 500


@dataclass(frozen=True)
class Role:
    """DBOS gives a process only the workflows of its own application and version, also when it recovers them."""

    application: str
    version: str  # the default is a hash of the source, with which an upgrade would strand whatever was running


DAEMON, WORKER = Role("minionry", "1"), Role("minionry-worker", "worker-1")


def on_sqlite(path: str) -> Engine:
    try:
        with _needing_room():
            database = sqlite.engine_for(path, pool_size=8, isolation_level="IMMEDIATE", timeout=30)
            database.connect().close()
            _migrate(f"sqlite:///{path}")
    except MinionryError:
        raise
    except Exception as error:
        hint = "if it is damaged, move it away: it holds nothing that is not known elsewhere"
        raise MinionryError(f"cannot open {path}: {getattr(error, 'orig', error)}", hint) from error
    event.listen(database, "handle_error", _wait_for_room)
    return database


@contextmanager
def _needing_room() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _lacks_room(error) or _lacks_room(error.__cause__):
            raise MinionryError("the disk is full", "free some space", Fault.NO_SPACE) from error
        raise


def _lacks_room(error: BaseException | None) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) or getattr(error, "errno", 0) == errno.ENOSPC


def _wait_for_room(failure: ExceptionContext) -> None:
    """DBOS tries again after these words. After any others it drops the workflow, whose execution would never end."""
    if _lacks_room(failure.original_exception):
        raise sqlite3.OperationalError(f"database is locked until its disk has room: {failure.original_exception}")


def on_postgres(store: "PostgresStore") -> Engine:
    store.engine.connect().close()  # which waits out an outage
    try:
        _migrate(store.url.render_as_string(hide_password=False))
    except Exception as error:
        message = f"cannot prepare the queues in {store.name}: {getattr(error, 'orig', type(error).__name__)}"
        raise MinionryError(message, "check that this user owns the database") from None
    return store.engine


def _migrate(url: str) -> None:
    logging.getLogger("dbos").addHandler(logging.NullHandler())  # or it would write to stderr instead of our log
    DBOS.migrate(url, schema=_SCHEMA)


def client(database: Engine, role: Role) -> DBOSClient:
    return DBOSClient(
        system_database_engine=database,
        dbos_system_schema=_SCHEMA,
        application_name=role.application,
        serializer=DBOSPortableJSONSerializer(),
    )


def make_queue(database: Engine, role: Role, queue: str) -> None:
    """A queue that is registered after the launch stays unserved for a second."""
    with _needing_room():
        client(database, role).register_queue(queue, polling_interval_sec=LOOK_SECONDS)


def launch(database: Engine, role: Role, queue: str, executor: str) -> None:
    """Call it on the event loop, where the workflows then run."""
    DBOS(
        config={
            "name": role.application,
            "application_version": role.version,
            "executor_id": executor,
            "system_database_url": f"{database.dialect.name}://unused@unused/given-as-an-engine",
            "system_database_engine": database,
            "dbos_system_schema": _SCHEMA,
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": "WARNING",
            "enable_otlp": False,
            "use_listen_notify": False,
            "notification_listener_polling_interval_sec": 0.25,  # `halt` waits it out; it has no messages to seek
            "run_migrations": False,
        }
    )
    DBOS.listen_queues([queue])
    try:
        with _needing_room():
            DBOS.launch()
    except Exception:
        DBOS.destroy()  # or it would take itself for launched
        raise


def has_work(database: Engine) -> bool:
    return bool(client(database, DAEMON).list_workflows(status=list(ALIVE), limit=1, load_input=False))


async def halt() -> None:
    """No workflow is alive. DBOS has put its own threads in the place of the loop's, and now ends them."""
    # It drops the calls that no thread has taken up yet. They are taken in order, and none comes after this one.
    last = asyncio.get_running_loop().run_in_executor(None, lambda: None)
    provide_threads()
    await last
    await asyncio.to_thread(DBOS.destroy)


def sweep(database: Engine, is_running: Callable[[str], bool]) -> None:
    """Delete the checkpoints of executions that have ended. Each workflow's id starts with its execution's. Blocks."""
    yesterday = (datetime.now(UTC) - timedelta(days=1)).timestamp() * 1000
    applications, dbos = [DAEMON.application, WORKER.application], client(database, DAEMON)
    spent = [
        each.workflow_id
        for each in dbos.list_workflows(load_input=False, load_output=False, application_name=applications)
        # A dead worker's stay alive for ever.
        if not is_running(each.workflow_id.partition("-")[0])
        and (each.status not in ALIVE or (each.updated_at or 0) < yesterday)
    ]
    for start in range(0, len(spent), _BATCH):
        dbos.delete_workflows(spent[start : start + _BATCH])
