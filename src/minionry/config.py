"""The user's config.toml and a project's .minionry/config.toml. Both are read on use, so edits apply at once."""

import difflib
import os
import re
import stat
import tomllib
from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from minionry.errors import Fault, MinionryError

PROJECT_CONFIG = Path(".minionry/config.toml")
_MAX_BYTES = 1_000_000
_MOST_PROBLEMS = 10
_AS_UTF8 = "save it as UTF-8 (PowerShell's > and >> write UTF-16, and Set-Content -Encoding utf8 does not)"
# tomllib's time and memory grow with the square of the number of dots in a key.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}""")
# Each is matched against the text with a NUL at the place where its parser gave up.
_SYNTAX_SLIPS = {
    r"\0[\u2018-\u201f]": "write straight quotes in place of the curly ones",
    r"\0[\xa0\u200b\ufeff]": "an invisible character is there, such as a no-break space: type that part again",
    r"\0```": "remove the lines of ``` around it",
    r"\0\\|\\[^\"\n]?\0|\\[uU]\w{0,8}\0": "write / between folders, and a backslash as \\\\",
    r",\s*\0[\]}]|\0,\s*[\]}]|\0,[ \t]*(?:\n|$)": "remove the comma after the last value",
}
_PATTERN_SLIPS = {
    r"\\(?![ #!\[\]?\\])": "has a backslash: write / between folders",
    r"^!?(?:\.\.?|~)/": "starts with ./, ../ or ~/: write the path from the top of the project",
    r"^[\"'\u2018-\u201f].*[\"'\u2018-\u201f]\s*$": "is in quotes: remove them",
    r"^[\s\u200b\ufeff]": "starts with a space or an invisible character: remove it",
    r"[^\\]\s#": "has a comment after it: give that a line of its own",
    r",(?:\s|$)": "has a comma: give each pattern by itself",
}


class Permissions(StrEnum):
    """What an agent may do without asking."""

    ASK = "ask"
    EDITS = "edits"
    ALL = "all"


def syntax_slip(text: str, position: int) -> str | None:
    """What to change, if a common slip explains why JSON or TOML cannot be read from this position on."""
    marked = f"{text[max(position - 200, 0) : position]}\0{text[position : position + 200]}"
    return next((remedy for slip, remedy in _SYNTAX_SLIPS.items() if re.search(slip, marked)), None)


def pattern_slip(pattern: str) -> str | None:
    """Why a pattern that .gitignore's syntax allows is unlikely to match what its author meant."""
    return next((remedy for slip, remedy in _PATTERN_SLIPS.items() if re.search(slip, pattern)), None)


def is_pattern(text: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([text])
    except (ValueError, re.error):
        return False
    return True


def reason_of(problem: Mapping[str, Any]) -> str:
    """One of pydantic's findings, in words that make sense to somebody who has not seen the model."""
    plain = {
        "string_pattern_mismatch": "holds a NUL character" if "\\x00" in problem["msg"] else None,
        "string_unicode": "holds half of a surrogate pair, or bytes that are not UTF-8",
        "list_type": "must be a list, in [ ]",
    }
    return plain.get(problem["type"]) or str(problem["msg"]).removeprefix("Value error, ")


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


def read_user_file(path: Path) -> str:
    """The text of a small file that people edit by hand; empty if there is none."""
    try:
        if not stat.S_ISREG(mode := path.stat().st_mode):  # opening a pipe would wait for ever
            what = "a folder" if stat.S_ISDIR(mode) else "a pipe, a socket or a device"
            raise MinionryError(f"{path} is {what}, not a file", "put a text file in its place", Fault.INVALID)
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError) as error:
        if os.path.islink(path):
            message = f"{path} is a link to {os.readlink(path)}, which does not exist"
            raise MinionryError(message, "repair the link, or delete it", Fault.INVALID) from error
        return ""
    except UnicodeDecodeError as error:
        raise MinionryError(f"{path} is not UTF-8 text", _AS_UTF8, Fault.INVALID) from error
    except OSError as error:
        raise MinionryError(f"cannot read {path}: {error.strerror}", "make it a readable file") from error
    if len(text) > _MAX_BYTES:
        raise MinionryError(f"{path} is larger than 1 MB", "shorten it", Fault.INVALID)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        message = f"{path} has a NUL character in line {line}, as UTF-16 has"
        raise MinionryError(message, f"remove that character, or {_AS_UTF8}", Fault.INVALID)
    return text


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
