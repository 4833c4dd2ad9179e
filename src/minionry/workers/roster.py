"""The list of workers, which the daemon and any worker may read and change. Everything here blocks."""

import socket
from typing import TYPE_CHECKING, Any

from sqlalchemy import Executable, Float, cast, extract, func, select
from sqlalchemy.dialects.postgresql import insert

from minionry import __version__
from minionry.errors import Fault, MinionryError
from minionry.store.worker_tables import assignments, workers
from minionry.workers.records import DAEMON, LOST_SECONDS, ROSTER_CHANGED, Application, Worker, WorkerState

if TYPE_CHECKING:
    from minionry.store.postgres import PostgresStore

# By the database's clock, since those of the hosts may differ.
_NOW = cast(extract("epoch", func.clock_timestamp()), Float)
_IS_LOST = workers.c.seen < _NOW - LOST_SECONDS
_RUNNING = select(func.count()).where(assignments.c.session == workers.c.session, assignments.c.done.is_(None))
_ALL = select(workers, _IS_LOST.label("lost"), _RUNNING.scalar_subquery().label("running")).order_by(workers.c.name)


def notice(channel: str, payload: str = "") -> Executable:
    return select(func.pg_notify(channel, payload))


class Roster:
    def __init__(self, store: "PostgresStore") -> None:
        self._store = store

    def all(self) -> list[Worker]:
        return [Worker(**row._asdict(), state=_state(row)) for row in self._store.rows(_ALL)]

    def get(self, name: str) -> Worker:
        for worker in self.all():
            if worker.name == name:
                return worker
        raise MinionryError(f'there is no worker "{name[:80]}"', "minionry workers", Fault.NOT_FOUND)

    def set_draining(self, name: str, draining: bool) -> Worker:
        self._change(workers.update().where(workers.c.name == name).values(draining=draining))
        return self.get(name)

    def forget(self, name: str) -> Worker:
        if not (worker := self.get(name)).is_gone:
            raise MinionryError(f'worker "{name}" is running', f"minionry workers drain {name}, then stop it")
        self._change(workers.delete().where(workers.c.session == worker.session))
        return worker

    def join(self, application: Application, agents: list[str], home: str, session: str) -> None:
        """A name can be taken over by the same home, or when its worker has gone. It stays drained if it was."""
        row: dict[str, Any] = {"home": home, "session": session, "host": socket.gethostname(), "version": __version__}
        row |= {"agents": agents, "capacity": application.capacity, "stopped": False, "seen": _NOW, "heard": 0}
        is_free = (workers.c.home == home) | workers.c.stopped | _IS_LOST
        joining = insert(workers).values(name=application.name, draining=False, **row)
        joining = joining.on_conflict_do_update(index_elements=["name"], set_=row, where=is_free)
        if not self._store.rows(joining.returning(workers.c.name)):
            message = f'a worker named "{application.name}" is running on {self.get(application.name).host}'
            raise MinionryError(message, f"choose another name, or stop that one and wait {LOST_SECONDS:g} seconds")
        self._store.rows(notice(DAEMON, ROSTER_CHANGED))

    def beat(self, session: str) -> bool:
        """False if the session is no longer on the list."""
        beating = workers.update().where(workers.c.session == session).values(seen=_NOW)
        return bool(self._store.rows(beating.returning(workers.c.name)))

    def leave(self, session: str) -> None:
        self._change(workers.update().where(workers.c.session == session).values(stopped=True))

    def _change(self, statement: Executable) -> None:
        self._store.rows(statement)
        self._store.rows(notice(DAEMON, ROSTER_CHANGED))


def _state(row: Any) -> WorkerState:
    if row.stopped or row.lost:
        return WorkerState.STOPPED if row.stopped else WorkerState.LOST
    if row.draining:
        return WorkerState.DRAINING if row.running else WorkerState.DRAINED
    return WorkerState.ACTIVE if row.version == __version__ else WorkerState.OUTDATED
