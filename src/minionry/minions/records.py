"""What is recorded about minions and their turns."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel, computed_field

from minionry.agents.protocol import Usage
from minionry.config import Permissions


class State(StrEnum):
    IDLE = "idle"
    WORKING = "working"
    QUEUED = "queued"  # for its turn under max_running_agents
    WAITING = "waiting"  # for an approval
    PAUSED = "paused"  # its turns wait until it is resumed; `error` says why
    STOPPED = "stopped"
    FAILED = "failed"  # its last turn did
    ARCHIVED = "archived"


class Origin(StrEnum):
    NAMED = "named"  # by `minion new` or `spawn_minion`
    RUN = "run"
    PASSING = "passing"  # it serves one chat request or one workflow task, and does not outlive the daemon


class Minion(BaseModel):
    id: str
    project: str
    name: str
    state: State = State.IDLE
    role: str
    agent: str
    model: str | None
    mode: str | None
    permissions: Permissions
    working_directory: Path
    workspace: str | None  # the id of the one that holds its directory
    owns_workspace: bool  # it was made for this minion
    origin: Origin = Origin.NAMED
    given: bool = True  # the user named its directory, or approved it
    capabilities: list[str] = []
    parent: str | None = None
    task_givers: list[str] = []  # who is told when its present task ends
    session: str | None = None  # the agent's own id for the conversation
    host: str | None = None  # the worker that it runs on; its working directory then starts with that name and a colon
    error: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    dollars: float | None = None
    created: float

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reports_to(self) -> str | None:
        """The first of `task_givers`."""
        return next(iter(self.task_givers), None)

    def owe_report(self, *senders: str | None) -> None:
        self.task_givers = [each for each in dict.fromkeys([*self.task_givers, *senders]) if each and each != MINIONRY]

    def take_tasks(self, batch: "Sequence[Comm]") -> None:
        self.owe_report(*(comm.sender for comm in batch if comm.type is CommType.TASK))

    def add(self, usage: Usage) -> None:
        for name, amount in vars(usage).items():
            if amount is not None:
                setattr(self, name, (getattr(self, name) or 0) + amount)


class TurnState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


OPEN = (TurnState.QUEUED, TurnState.RUNNING)


class Turn(BaseModel):
    id: int
    minion: str
    state: TurnState
    prompt: str
    output: str = ""
    error: str | None = None
    hint: str | None = None
    sender: str | None = None  # of the comm that is this turn's prompt, as a command for `shell` is
    hops: int = 0
    images: list[str] = []
    after_comm: int | None = None  # the latest comm when its prompt was sent


USER = "user"
MINIONRY = "minionry"  # as a sender: the daemon itself


class CommType(StrEnum):
    TASK = "task"
    QUESTION = "question"
    REPORT = "report"
    INFO = "info"


class Priority(StrEnum):
    NONE = "none"
    PIVOT = "pivot"
    HALT = "halt"


class CommState(StrEnum):
    WAITING = "waiting"  # and it wakes its recipient; for the user, unread
    QUIET = "quiet"  # it wakes nobody, but is handed over at the first chance
    HELD = "held"  # until something else wakes its recipient
    HANDED = "handed"  # to an agent, which has not yet shown that it has it
    DELIVERED = "delivered"
    UNDELIVERABLE = "undeliverable"  # too long for its recipient's model; its sender was told
    UNSENT = "unsent"  # it is sent only if the daemon dies


class Draft(BaseModel):
    """`sender` and `recipient` are minions' ids, "user" or "minionry"."""

    project: str
    sender: str
    sender_name: str
    recipient: str
    recipient_name: str
    type: CommType
    priority: Priority = Priority.NONE
    summary: str = ""
    content: str
    state: CommState = CommState.WAITING
    hops: int = 0  # how many comms have led to this one since the user last spoke


class Comm(Draft):
    id: int
    created: float


class Approval(BaseModel):
    """Something that an agent wants to do, and waits for an answer to."""

    id: str
    minion: str
    title: str
    kind: str
    command: str | None
    paths: list[Path]
    input: str
    can_remember: bool
