"""The user's config.toml and a project's .minionry/config.toml. Both are read on use, so edits apply at once."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from minionry.errors import Fault, MinionryError
from minionry.handwritten import is_pattern, pattern_slip, read_user_file, reason_of, syntax_slip

PROJECT_CONFIG = Path(".minionry/config.toml")
_MOST_PROBLEMS = 10
# tomllib's time and memory grow with the square of the number of dots in a key.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}""")


class Permissions(StrEnum):
    """What an agent may do without asking."""

    ASK = "ask"
    EDITS = "edits"
    ALL = "all"


def _path(path: str) -> str:
    if re.search(r"[\\\x00-\x1f]", path):  # between double quotes, the \t of ..\trees is a tab
        raise ValueError("must have / between folders, and no backslash")
    if re.match(r"[A-Za-z]:/", path):
        raise ValueError("cannot start with a drive: in WSL, C:/ is /mnt/c/")
    if path.startswith(("$", "%")):
        raise ValueError("cannot start with a variable: write ~ for your home")
    if os.path.expanduser(path).startswith("~"):
        raise ValueError("names the home of a user who does not exist: write ~/ for your own")
    return path


def _absolute(path: str) -> str:
    if not _path(path).startswith(("/", "~")):
        raise ValueError("must start with / or ~")
    return path


def _pattern(text: str) -> str:
    if not is_pattern(text):
        raise ValueError("is not a pattern as in .gitignore, with / between folders")
    if slip := pattern_slip(text.replace("\t", "\\t").replace("\b", "\\b")):
        raise ValueError(slip)
    return text


def _host(name: str) -> str:
    if "/" in name:
        raise ValueError("must be a name alone, without http:// or a path")
    return name


def _variable(name: str) -> str:
    if not name or "=" in name:
        raise ValueError("cannot be the name of a variable")
    return name


def _unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Command = Annotated[Text, AfterValidator(_unix_lines)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _no_boolean_for_a_number(cls, value: object, about: ValidationInfo) -> object:
        if isinstance(value, bool) and cls.model_fields[about.field_name or ""].annotation is not bool:
            raise ValueError("cannot be true or false")
        return value


class AgentConfig(_Table):
    """One `[agents.NAME]` table: any ACP agent, the built-in one, or changes to a known one."""

    command: list[Text] = []
    env: dict[Annotated[Text, AfterValidator(_variable)], Text] = {}
    model: Text | None = None
    # A table with a PROVIDER:MODEL and no command is the built-in agent, which also has these.
    base_url: Text | None = None
    max_tool_calls: int = Field(default=200, ge=1)
    context_tokens: int | None = Field(default=None, ge=1000)


class Budget(_Table):
    """Work pauses when either is reached."""

    tokens: int | None = Field(default=None, ge=0)
    dollars: float | None = Field(default=None, ge=0)


class UserConfig(_Table):
    default_agent: Text | None = None
    permissions: Permissions = Permissions.EDITS
    max_workspaces: int = Field(default=1000, ge=1)
    allowed_roots: list[Annotated[Text, AfterValidator(_absolute)]] = []
    allowed_hosts: list[Annotated[Text, AfterValidator(_host)]] = []
    sandbox_network: bool = False
    sandbox_writable: list[Annotated[Text, AfterValidator(_absolute)]] = []
    max_minions: int = Field(default=200, ge=1)
    max_depth: int = Field(default=4, ge=0)
    max_hops: int = Field(default=30, ge=1)
    max_running_agents: int = Field(default=16, ge=1)
    minion_budget: Budget = Budget()
    project_budget: Budget = Budget()
    agent_idle_minutes: float = Field(default=10, gt=0, le=1_000_000)
    trash_days: float = Field(default=30, gt=0, le=1_000_000)
    idle_hours: float = Field(default=72, gt=0, le=1_000_000)
    min_free_gb: float = Field(default=2, ge=0, le=1_000_000_000)
    agents: dict[Text, AgentConfig] = {}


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
    worktrees_dir: Annotated[Text, AfterValidator(_path)] | None = None
    skip_lfs: bool = False
    remote: Text = Field(default="origin", min_length=1)


_Config = TypeVar("_Config", bound=_Table)


def user_config(path: str) -> UserConfig:
    return _load(Path(path), UserConfig)


def project_config(checkout: Path) -> ProjectConfig:
    return _load(checkout / PROJECT_CONFIG, ProjectConfig)


def _load(path: Path, model: type[_Config]) -> _Config:
    config = _parse(path, read_user_file(path), model)
    assert isinstance(config, model)
    return config


@lru_cache(maxsize=64)
def _parse(path: Path, text: str, model: type[_Table]) -> _Table:
    def invalid(what: str, remedy: str | None = None) -> MinionryError:
        return MinionryError(f"{path}{what}", remedy or f"correct {path}", Fault.INVALID)

    too_deep = " is not valid TOML: it is nested far deeper than any setting"
    if _DEEP_KEY.search(text):
        raise invalid(too_deep)
    try:
        return model.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise invalid(f" is not valid TOML: {error}", _remedy(text, str(error))) from error
    except RecursionError as error:
        raise invalid(too_deep) from error
    except ValidationError as error:
        problems = [_explained(problem, model) for problem in error.errors()[:_MOST_PROBLEMS]]
        raise invalid(f": {'; '.join(problems)}") from error
    except ValueError as error:
        raise invalid(" holds a number with thousands of digits") from error


def _remedy(text: str, said: str) -> str | None:
    """It never quotes the line, which may hold a key."""
    if said.startswith(("Cannot overwrite", "Cannot declare", "Duplicate")):
        return "a key or a table is given twice: keep one"
    position = len(text)
    if place := re.search(r"line (\d+), column (\d+)\)$", said):
        position = sum(len(line) + 1 for line in text.split("\n")[: int(place[1]) - 1]) + int(place[2]) - 1
    return syntax_slip(text, position) or 'write a setting as key = "text", key = 1, key = true or key = ["a", "b"]'


def _explained(problem: Mapping[str, Any], model: type[_Table]) -> str:
    place = [str(part)[:80] for part in problem["loc"] if part != "[key]"]
    if problem["type"] != "extra_forbidden":
        return f"{'.'.join(place)}: {reason_of(problem)}"
    name, known = place[-1].lower(), (model, Budget, AgentConfig)[len(place) - 1].model_fields
    if len(place) > 1 and name in model.model_fields:
        remedy = "move it above the first [table]"
    elif name not in model.model_fields and name in {*UserConfig.model_fields, *ProjectConfig.model_fields}:
        remedy = f"it belongs in {PROJECT_CONFIG if model is UserConfig else 'your own config.toml'}"
    elif close := difflib.get_close_matches(name, known, n=1):
        remedy = f"did you mean {close[0]}?"
    elif len(place) == 3 and isinstance(problem["input"], dict):
        remedy = f'a name with a dot needs quotes: [agents."{place[1]}.{place[2]}"]'
    else:
        remedy = f"known: {', '.join(known)}"
    return f"{'.'.join(place)}: unknown setting ({remedy})"
