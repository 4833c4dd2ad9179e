"""What is recorded about a terminal: in the database, and in its own tmux server."""

from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel

from minionry.workspaces.records import Project


class State(StrEnum):
    RUNNING = "running"
    EXITED = "exited"  # its last screen can still be read
    LOST = "lost"  # its tmux server has gone, as after a reboot


class Terminal(BaseModel):
    id: str
    project: str
    name: str
    state: State = State.RUNNING
    exit_status: int | None = None  # as a shell reports it: 128 plus the number, for a signal
    program: str  # without its arguments, which may hold secrets
    working_directory: Path
    workspace: str | None  # the id of the one that holds its directory
    owns_workspace: bool  # it was made for this terminal
    tmux: str  # the program that started its server, since another version may not speak to it
    pid: int = -1
    started: float = 0  # when the process with that pid did
    created: float


class Label(BaseModel):
    """What a terminal's server carries, so that it can be listed again if the database is lost."""

    terminal: Terminal
    project: Project
    git_directory: Path | None  # its workspace's, which holds the marker
