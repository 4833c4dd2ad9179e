"""What a minion needs from an agent, and what an agent tells it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from minionry.home import Home
from minionry.processes import Environment, ProcessTree


class ToolStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"


@dataclass(frozen=True)
class Text:
    """The next piece of the reply, or of the agent's reasoning."""

    text: str
    thought: bool = False


@dataclass(frozen=True)
class ToolCall:
    """All that is known of one tool call so far. It is sent again, whole, each time that it changes."""

    id: str
    title: str
    kind: str  # one of ACP's tool kinds: read, edit, delete, move, search, execute, think, fetch, switch_mode, other
    status: ToolStatus
    name: str | None = None  # the agent's own name for the tool, where it says
    paths: tuple[Path, ...] = ()  # absolute: every file that the call is known to touch
    command: str | None = None  # the whole shell command, for a call that runs one
    input: str = ""  # the call's arguments as JSON, for a call that neither paths nor a command describe
    output: str = ""
    of_team: bool = False  # it is one of the tools of `Launch.team`
    sandboxed: bool = False  # Minionry's own sandbox confines the command


@dataclass(frozen=True)
class Usage:
    """What one turn used. None means that the agent does not say."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    dollars: float | None = None


class Outcome(StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Reply:
    """How a turn ended. `error` and `hint` are set when it failed."""

    outcome: Outcome
    text: str
    usage: Usage = Usage()
    error: str | None = None
    hint: str | None = None
    needs_login: bool = False  # it failed for want of credentials
    too_long: bool = False  # it failed because the model's context window is too small


@dataclass(frozen=True)
class Image:
    media_type: str
    content: bytes


@dataclass(frozen=True)
class Option:
    id: str
    name: str  # for a command, what it does


@dataclass(frozen=True)
class Offer:
    """What an agent lets the user choose. `model` and `mode` are what a minion gets that has chosen none."""

    models: tuple[Option, ...] = ()
    model: str | None = None
    modes: tuple[Option, ...] = ()
    mode: str | None = None
    commands: tuple[Option, ...] = ()


@dataclass(frozen=True)
class Team:
    """Minionry's MCP server (streamable HTTP), and the bearer token that says which minion calls."""

    url: str
    token: str
    tools: tuple[str, ...]


@dataclass(frozen=True)
class Launch:
    """Where and how an agent runs, and how it reports. The callbacks are awaited in order, on the event loop."""

    directory: Path
    environment: Environment  # already cleaned; read again for each new process
    on_update: Callable[[Text | ToolCall], Awaitable[None]]
    on_permission: Callable[[ToolCall], Awaitable[bool]]  # cancelled if the turn ends first
    on_process: Callable[[ProcessTree], Awaitable[None]]  # a process was started
    on_session: Callable[[str], Awaitable[None]]  # once the agent first answers: the id to pass as `session` next time
    on_offer: Callable[[dict[str, object]], Awaitable[None]] | None = None  # some of the fields of an Offer
    session: str | None = None
    instructions: str = ""  # the role, given once at the start of a conversation; `shell` ignores it
    model: str | None = None
    mode: str | None = None  # None: the agent's mode that sends its approvals to us
    team: Team | None = None
    home: Home | None = None  # where the built-in agent keeps conversations, and what its sandbox hides
    tools: bool = True  # False: it may only talk
    git_directories: tuple[Path, ...] = ()  # what a sandboxed agent must be able to write to in order to commit
    dollars_spent: float | None = None  # by `session` so far; without it, the first turn's cost is not known


class Agent(Protocol):
    """One conversation. The process starts with the first prompt, and again after `close` or its own death."""

    async def prompt(self, text: str, images: Sequence[Image] = ()) -> Reply:
        """Run one turn. Whatever goes wrong with the agent, starting it included, is a failed Reply."""

    async def cancel(self) -> None:
        """Make a running `prompt` return a cancelled Reply within about two seconds, whatever the agent does."""

    async def close(self) -> None:
        """End every process that the agent started. A running `prompt` returns a cancelled Reply."""
