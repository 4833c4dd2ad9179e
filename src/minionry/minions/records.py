"""What is recorded about minions and their turns."""

from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel

from minionry.config import Permissions


class State(StrEnum):
    IDLE = "idle"
    WORKING = "working"
    WAITING = "waiting"  # for an approval
    PAUSED = "paused"  # its turns wait until it is resumed; `error` says why
    STOPPED = "stopped"
    FAILED = "failed"  # its last turn did
    ARCHIVED = "archived"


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
    parent: str | None = None
    session: str | None = None  # the agent's own id for the conversation
    error: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    dollars: float | None = None
    created: float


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
