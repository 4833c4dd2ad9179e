"""What workers and their daemon know of each other, and what they say."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from minionry.minions.records import Approval, Minion
from minionry.store.grants import Grant
from minionry.workflows.records import Done, Record

BEAT_SECONDS = 2.0
LOST_SECONDS = 15.0  # without a beat
DAEMON = "minionry_daemon"  # its channel; a worker's is its session
ROSTER_CHANGED = "roster"
DONE = "job-done"


@dataclass(frozen=True)
class Application:
    """`minionry worker`, as it was typed."""

    name: str
    capacity: int
    agents: list[str] | None
    say: Callable[[str], None]  # to whoever runs it


class WorkerState(StrEnum):
    ACTIVE = "active"
    DRAINING = "draining"
    DRAINED = "drained"
    STOPPED = "stopped"
    LOST = "lost"
    OUTDATED = "other-version"  # than the daemon's, so it gets no tasks


class Worker(Record):
    name: str
    state: WorkerState
    host: str = Field(description="What its machine calls itself.")
    version: str
    agents: list[str]
    capacity: int
    running: int
    seen: float
    session: str = Field(description="It has a new one each time that it starts.")

    @property
    def is_active(self) -> bool:
        return self.state is WorkerState.ACTIVE

    @property
    def is_gone(self) -> bool:
        return self.state in (WorkerState.STOPPED, WorkerState.LOST)


class Assignment(Record):
    id: str
    key: str
    execution: str
    project: str
    host: str
    session: str
    task: int | None
    about: dict[str, Any]  # the data that all its events have
    cancelling: bool = False
    done: Done | None = None


class Sighting(Record):
    """One of a worker's minions, as it is now."""

    minion: Minion
    questions: list[tuple[Approval, Grant | None]]


class Report(Record):
    """A stretch of a worker's own event log."""

    events: list[tuple[str, str, str, dict[str, Any]]]  # each one's kind, project, subject and data
    minions: list[Sighting]
    has_all_minions: bool


class Signal(Record):
    verb: Literal["answer", "stop", "pause", "resume", "recap"]
    minion: str = ""
    text: str = ""  # the approval's id, or the reason for a pause
    allow: bool = False
