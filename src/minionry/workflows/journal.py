"""The stored side of executions. A result is stored in the transaction that announces it. Everything here blocks."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import bindparam, func, select

from minionry.errors import Fault, MinionryError
from minionry.store.columns import Words
from minionry.store.database import Store, Transaction
from minionry.store.tables import events
from minionry.store.workflow_tables import execution_tasks, executions
from minionry.workflows.records import Execution, Status, TaskRecord, TaskState

PREFIX = "execution."  # of the kinds of its events, which go on with their names in the stream
EXCERPT = 2000
News = tuple[str, dict[str, Any]]

_KEPT = {"phase": "phase", "minionId": "minion_id", "host": "host"}
_tasks = execution_tasks.c
_EXECUTIONS = select(*(column for column in executions.c if column.name != "document"))
_BRIEFLY = (column for column in _tasks if column.name != "output")
_EXCERPT = func.substr(_tasks.output, 1, EXCERPT, type_=Words).label("output")
_SUMMARIES = select(*_BRIEFLY, _EXCERPT).order_by(_tasks.number)
_UPDATE_TASK = execution_tasks.update().where(_tasks.execution == bindparam("of"), _tasks.number == bindparam("task"))
_SOME = (_tasks.execution == bindparam("of"), _tasks.number.in_(bindparam("tasks", expanding=True)))
_SOME_RECORDS = select(execution_tasks).where(*_SOME)
_SOME_STATES = select(_tasks.number, _tasks.state, _tasks.result).where(*_SOME)


@dataclass(frozen=True)
class Entry:
    """Events, and the changes that they announce: to each of some tasks, and to the execution."""

    news: Sequence[News]
    tasks: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    changes: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def telling(task: int | None, name: str, data: dict[str, Any]) -> "Entry":
        """What an event says of a task's phase, minion and host goes into that task's record too."""
        changes = {column: data[key] for key, column in _KEPT.items() if key in data}
        return Entry([(name, data)], {task: changes} if changes and task is not None else {})

    def store(self, write: Transaction, project: str, execution: str) -> None:
        for number, values in self.tasks.items():
            write.execute(_UPDATE_TASK, {"of": execution, "task": number, **values})
        if self.changes:
            write.execute(executions.update().where(executions.c.id == execution), self.changes)
        for name, data in self.news:
            write.emit(PREFIX + name, project, execution, **data)


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, execution: Execution, document: Any, tasks: Sequence[TaskRecord]) -> None:
        with self._store.write() as write:
            write.execute(executions.insert(), {**execution.model_dump(mode="json"), "document": document})
            write.execute(execution_tasks.insert(), [{"execution": execution.id, **dict(task)} for task in tasks])
            _announce(write, execution, [("execution-start", {"name": execution.name, "total": len(tasks)})])

    def find(self, execution: str) -> Execution | None:
        return next(iter(self._store.records(Execution, _EXECUTIONS.where(executions.c.id == execution))), None)

    def get(self, execution: str) -> Execution:
        if found := self.find(execution):
            return found
        raise MinionryError(f'there is no execution "{execution[:80]}"', "minionry workflow history", Fault.NOT_FOUND)

    def latest(self, project: str | None, limit: int, offset: int = 0, status: Status | None = None) -> list[Execution]:
        query = _EXECUTIONS.order_by(executions.c.started.desc()).limit(limit).offset(offset)
        query = query.where(executions.c.status == status) if status else query
        return self._store.records(Execution, query.where(executions.c.project == project) if project else query)

    def delete(self, execution: Execution) -> None:
        with self._store.write() as write:
            write.execute(execution_tasks.delete().where(_tasks.execution == execution.id))
            write.execute(executions.delete().where(executions.c.id == execution.id))
            _announce(write, execution, [("execution-deleted", {})])

    def running(self) -> list[Execution]:
        return self._store.records(Execution, _EXECUTIONS.where(executions.c.status == Status.RUNNING))

    def last_event(self, execution: str) -> int:
        return self._store.rows(select(func.max(events.c.id)).where(events.c.subject == execution))[0][0] or 0

    def document(self, execution: str) -> Any:
        return self._store.rows(select(executions.c.document).where(executions.c.id == execution))[0][0]

    def statuses(self, execution: str) -> dict[str, TaskState]:
        query = select(_tasks.id, _tasks.state).where(_tasks.execution == execution).order_by(_tasks.number)
        return {name: TaskState(state) for name, state in self._store.rows(query)}

    def summaries(self, execution: str) -> list[TaskRecord]:
        """With only the start of each output."""
        return self._store.records(TaskRecord, _SUMMARIES.where(_tasks.execution == execution))

    def task(self, execution: str, name: str) -> TaskRecord:
        query = select(execution_tasks).where(_tasks.execution == execution, _tasks.id == name)
        for found in self._store.records(TaskRecord, query):
            return found
        message = f'execution {execution} has no task "{name[:80]}"'
        raise MinionryError(message, f"minionry workflow show {execution}", Fault.NOT_FOUND)

    def tasks(self, execution: str, numbers: Sequence[int]) -> list[TaskRecord]:
        """In the order asked for."""
        found = self._store.records(TaskRecord, _SOME_RECORDS.params(of=execution, tasks=numbers))
        by_number = {task.number: task for task in found}
        return [by_number[number] for number in numbers]

    def outcomes(self, execution: str, numbers: Collection[int]) -> dict[int, tuple[TaskState, str | None]]:
        """The state and the commit of each."""
        rows = self._store.rows(_SOME_STATES.params(of=execution, tasks=list(numbers)))
        return {number: (TaskState(state), result) for number, state, result in rows}

    def record(self, execution: Execution, entries: Sequence[Entry]) -> None:
        with self._store.write() as write:
            for entry in entries:
                entry.store(write, execution.project, execution.id)

    def reopen(self, execution: Execution) -> Execution:
        """Begin another round, for the tasks that did not complete."""
        again: dict[str, Any] = {"status": Status.RUNNING, "cancelling": False, "error": None, "ended": None}
        again |= {"round": execution.round + 1, "after": self._store.last_event(), "started": time.time()}
        afresh = dict.fromkeys(("phase", "minion_id", "host", "base", "result", "error", "started", "ended"))
        unfinished = (_tasks.execution == execution.id, _tasks.state != TaskState.COMPLETED)
        with self._store.write() as write:
            unchanged = (executions.c.id == execution.id, executions.c.round == execution.round)
            if write.execute(executions.update().where(*unchanged), again).rowcount:
                pending: dict[str, Any] = {"state": TaskState.PENDING, "attempts": [], "output": "", **afresh}
                write.execute(execution_tasks.update().where(*unfinished), pending)
                _announce(write, execution, [("execution-start", {"name": execution.name, "retry": True})])
        return self.get(execution.id)


def _announce(write: Transaction, execution: Execution, news: Sequence[News]) -> None:
    Entry(news).store(write, execution.project, execution.id)
