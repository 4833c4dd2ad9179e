"""Which worker has which job. Here alone a result is accepted, and an assignment ends once. Lives on the event loop."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from typing import Any

from sqlalchemy import select

from minionry.store.database import Store, Transaction
from minionry.store.worker_tables import assignments, workers
from minionry.workers.records import DONE, Assignment, WorkerState
from minionry.workers.roster import notice
from minionry.workers.seats import Seats
from minionry.workflows.journal import PREFIX, Entry
from minionry.workflows.listeners import Listeners
from minionry.workflows.records import Done

Ending = Done | WorkerState  # a result, or what has become of the worker instead
Given = tuple[Assignment, asyncio.Future[Ending]]
Said = tuple[str, str, str, dict[str, Any]]  # an event's kind, project, subject and data


class Board:
    def __init__(self, store: Store, listeners: Listeners) -> None:
        self.seats = Seats()
        self._store = store
        self._listeners = listeners
        self._open: dict[str, Given] = {}
        self._changing = asyncio.Lock()
        for assignment in store.records(Assignment, select(assignments).where(assignments.c.done.is_(None))):
            self.seats.taken[assignment.session] += 1
            self._open[assignment.id] = (assignment, asyncio.Future())

    def open(self) -> list[Assignment]:
        return [assignment for assignment, _ in self._open.values()]

    async def find(self, key: str) -> Given | None:
        """What an earlier daemon gave out."""
        query = select(assignments).where(assignments.c.key == key)
        async with self._changing:
            for assignment in await asyncio.to_thread(self._store.records, Assignment, query):
                if assignment.done is None:
                    return self._open[assignment.id]
                (ended := asyncio.Future[Ending]()).set_result(assignment.done)
                return assignment, ended
        return None

    async def assign(self, assignment: Assignment) -> Given | None:
        """Its seat has been taken. None if the worker has just been drained or has left."""
        takes = (workers.c.session == assignment.session) & ~workers.c.draining & ~workers.c.stopped

        def store(write: Transaction) -> None:
            # Locked, so that whoever drains the worker either prevents this or sees it.
            if write.execute(select(workers.c.name).where(takes).with_for_update(read=True)).all():
                write.execute(assignments.delete().where(assignments.c.key == assignment.key))
                write.insert(assignments, assignment)
                stored.append(assignment)

        stored: list[Assignment] = []
        async with self._changing:
            await self.write(store)
            if stored:
                return self._open.setdefault(assignment.id, (assignment, asyncio.Future()))
        self.seats.close(assignment.session)
        return None

    async def cancel(self, assignment: Assignment) -> None:
        def store(write: Transaction) -> None:
            write.execute(assignments.update().where(assignments.c.id == assignment.id).values(cancelling=True))
            write.execute(notice(assignment.session))

        await self.write(store)

    async def revoke(self, meant: Collection[Assignment], why: WorkerState) -> None:
        """No result of theirs counts from here on."""

        def store(write: Transaction) -> None:
            write.execute(assignments.delete().where(assignments.c.id.in_([each.id for each in revoked])))
            for session in {each.session for each in revoked}:
                write.execute(notice(session))

        async with self._changing:
            if revoked := [each for each in meant if each.id in self._open]:
                await self.write(store)
            for assignment in revoked:
                self._end(assignment.id, why)

    async def clear(self, execution: str) -> None:
        await self.revoke([each for each in self.open() if each.execution == execution], WorkerState.STOPPED)
        await self.write(lambda write: write.execute(assignments.delete().where(assignments.c.execution == execution)))

    async def accept(self, events: Sequence[Said], beside: Callable[[Transaction], None]) -> None:
        """Store what workers have said, in one transaction with `beside`. A job's events count while it is theirs."""
        results: dict[str, Done] = {}

        def store(write: Transaction) -> None:
            beside(write)
            for are_of_jobs, stretch in groupby(events, lambda event: event[0].startswith(PREFIX)):
                if are_of_jobs:
                    for kind, _, _, data in stretch:
                        store_of_a_job(write, data.pop("assignment"), kind.removeprefix(PREFIX), data)
                else:
                    write.emit_all(stretch)

        def store_of_a_job(write: Transaction, key: str, name: str, data: dict[str, Any]) -> None:
            if key not in self._open or key in results:
                return
            if name == DONE:
                write.execute(assignments.update().where(assignments.c.id == key).values(done=data))
                results[key] = Done.model_validate(data)
            else:
                its = self._open[key][0]
                Entry.telling(its.task, name, its.about | data).store(write, its.project, its.execution)

        async with self._changing:
            await self.write(store)
            for key, done in results.items():
                self._end(key, done)
        for subject in {subject for _, _, subject, _ in events}:
            self._listeners.wake(subject)

    async def write(self, act: Callable[[Transaction], object]) -> None:
        def write() -> None:
            with self._store.write() as transaction:
                act(transaction)

        await asyncio.to_thread(write)

    def _end(self, assignment: str, how: Ending) -> None:
        ended, future = self._open.pop(assignment)
        future.set_result(how)
        self.seats.release(ended.session)
