"""The user's config.toml and a project's .minionry/config.toml. Both are read on use, so edits apply at once."""

import difflib
import re
import tomllib
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Annotated, TypeVar

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from minionry.errors import Fault, MinionryError

PROJECT_CONFIG = Path(".minionry/config.toml")
_MAX_BYTES = 1_000_000


class Permissions(StrEnum):
    """What an agent may do without asking."""

    ASK = "ask"
    EDITS = "edits"
    ALL = "all"


def _absolute(path: str) -> str:
    if not path.startswith(("/", "~")):
        raise ValueError("must start with / or ~")
    return path


def _pattern(text: str) -> str:
    try:
        GitIgnoreSpec.from_lines([text])
    except (ValueError, re.error) as error:
        raise ValueError("is not a pattern as in .gitignore, with / between folders") from error
    return text


def _unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Command = Annotated[Text, AfterValidator(_unix_lines)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class AgentConfig(_Table):
    """One `[agents.NAME]` table: any ACP agent, the built-in one, or changes to a known one."""

    command: list[Text] = []
    env: dict[Text, Text] = {}
    model: Text | None = None
    # A table with a PROVIDER:MODEL and no command is the built-in agent, which also has these.
    base_url: Text | None = None
    max_tool_calls: int = Field(default=200, ge=1)
    context_tokens: int | None = Field(default=None, ge=1000)


class Budget(_Table):
    """Work pauses when either is reached."""

    tokens: int | None = Field(default=None, ge=0)
    dollars: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class UserConfig(_Table):
    default_agent: Text | None = None
    permissions: Permissions = Permissions.EDITS
    max_workspaces: int = Field(default=1000, ge=1)
    allowed_roots: list[Annotated[Text, AfterValidator(_absolute)]] = []
    allowed_hosts: list[Text] = []
    sandbox_network: bool = False
    sandbox_writable: list[Annotated[Text, AfterValidator(_absolute)]] = []
    max_minions: int = Field(default=200, ge=1)
    max_depth: int = Field(default=4, ge=0)
    max_hops: int = Field(default=30, ge=1)
    max_running_agents: int = Field(default=16, ge=1)
    minion_budget: Budget = Budget()
    project_budget: Budget = Budget()
    agent_idle_minutes: float = Field(default=10, gt=0)
    trash_days: float = Field(default=30, gt=0)
    idle_hours: float = Field(default=72, gt=0)
    min_free_gb: float = Field(default=2, ge=0)
    agents: dict[str, AgentConfig] = {}


class ProjectConfig(_Table):
    setup: Command = ""
    teardown: Command = ""
    check: Command = ""
    setup_inputs: list[Annotated[Text, AfterValidator(_pattern)]] = []
    setup_timeout: float = Field(default=1800, gt=0, le=86_400)
    check_timeout: float = Field(default=1800, gt=0, le=86_400)
    landing_tries: int = Field(default=3, ge=1, le=100)
    spares: int = Field(default=2, ge=0, le=100)
    ports: int = Field(default=1, ge=0, le=100)
    worktrees_dir: Text | None = None
    skip_lfs: bool = False
    remote: Text = Field(default="origin", min_length=1)


_Config = TypeVar("_Config", bound=_Table)


def user_config(path: str) -> UserConfig:
    return _load(Path(path), UserConfig)


def project_config(checkout: Path) -> ProjectConfig:
    return _load(checkout / PROJECT_CONFIG, ProjectConfig)


def read_user_file(path: Path) -> str:
    """The text of a small file that people edit by hand; empty if there is none."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except UnicodeDecodeError as error:
        raise MinionryError(f"{path} is not UTF-8 text", "save it as UTF-8", Fault.INVALID) from error
    except OSError as error:
        raise MinionryError(f"cannot read {path}: {error.strerror}", "make it a readable file") from error
    if len(text) > _MAX_BYTES:
        raise MinionryError(f"{path} is larger than 1 MB", "shorten it", Fault.INVALID)
    return text


def _load(path: Path, model: type[_Config]) -> _Config:
    config = _parse(path, read_user_file(path), model)
    assert isinstance(config, model)
    return config


@lru_cache(maxsize=64)
def _parse(path: Path, text: str, model: type[_Table]) -> _Table:
    try:
        return model.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise MinionryError(f"{path} is not valid TOML: {error}", f"correct {path}", Fault.INVALID) from error
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key, reason = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                depth = len(problem["loc"])
                known = (model if depth == 1 else Budget if depth == 2 else AgentConfig).model_fields
                close = difflib.get_close_matches(str(problem["loc"][-1]).lower(), known, n=1)
                reason = f"unknown setting ({f'did you mean {close[0]}?' if close else 'known: ' + ', '.join(known)})"
            problems.append(f"{key}: {reason}")
        raise MinionryError(f"{path}: {'; '.join(problems)}", f"correct {path}", Fault.INVALID) from error
