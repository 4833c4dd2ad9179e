"""Roles: named instructions, as Markdown files with optional front matter."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from minionry.config import read_user_file
from minionry.errors import Fault, MinionryError
from minionry.home import Home
from minionry.workspaces.records import slug, unused_name
from minionry.workspaces.trees import explained

_SHIPPED = Path(__file__).with_name("shipped_roles")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_OPENING = re.compile(r"\s*---[ \t]*\n")
_MOST_FRONT_MATTER = 20_000


def _as_list(value: object) -> object:
    return [word.strip() for word in value.split(",") if word.strip()] if isinstance(value, str) else value


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


class Role(BaseModel):
    """Other keys in the front matter are allowed, since files written for other tools have them."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    id: str  # the file's name without .md
    name: str = ""
    description: str = ""
    type: Annotated[Literal["worker", "qc"], BeforeValidator(_lower)] = "worker"
    capabilities: Annotated[list[str], BeforeValidator(_as_list)] = Field(default=[], max_length=100)
    instructions: str
    path: Path
    problem: str | None = None  # only in a listing: why the file cannot be used


def user_folder(home: Home) -> Path:
    return Path(home.config).with_name("roles")


def files(home: Home, checkout: Path | None) -> dict[str, Path]:
    """By name, in lower case. The project's hide the user's, which hide those that Minionry ships."""
    folders = [_SHIPPED, user_folder(home), *([checkout / ".minionry/roles"] if checkout else [])]
    return {path.stem.casefold(): path for folder in folders for path in sorted(folder.glob("[!.]*.[mM][dD]"))}


def find(home: Home, checkout: Path | None, name: str) -> Role | None:
    path = files(home, checkout).get(name.strip().casefold()) if 0 < len(name) < 200 else None
    return load(path) if path else None


def listing(home: Home, checkout: Path | None) -> list[Role]:
    """One that is not valid is there too, with its `problem`: it still hides any other of its name."""
    found = []
    for _, path in sorted(files(home, checkout).items()):
        try:
            found.append(load(path))
        except MinionryError as error:
            problem = f"{error.message} ({error.hint})"
            found.append(Role(id=path.stem, name=path.stem, instructions="", path=path, problem=problem))
    return found


def create(home: Home, instructions: str, kind: str) -> Role:
    """A new role in the user's folder, named for its first words."""
    if not instructions.strip():
        raise MinionryError("the role's description is empty", "say what the agent is to do", Fault.INVALID)
    path = user_folder(home) / f"{unused_name(slug(instructions), set(files(home, None)))}.md"
    with explained(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(f"---\ntype: {kind}\n---\n{instructions.strip()}\n")
    return load(path)


def load(path: Path) -> Role:
    import yaml  # 15 ms that a daemon without roles need not pay

    text = read_user_file(path)
    fields: object = {}

    def invalid(reason: str, hint: str) -> MinionryError:
        return MinionryError(f"the front matter of {path} is not valid: {reason}", hint, Fault.INVALID)

    if front := _FRONT_MATTER.match(text):
        if len(front[0]) > _MOST_FRONT_MATTER:
            raise invalid(f"it is longer than {_MOST_FRONT_MATTER:,} characters", "move long text below it")
        try:
            # The blank line stands for the opening dashes, so that an error has the file's own line number.
            fields, text = yaml.load(f"\n{front[1] or ''}", yaml.BaseLoader) or {}, text[front.end() :]
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            reason = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
            raise invalid(reason, _hint(reason, front[0])) from error
    elif _OPENING.match(text):
        raise invalid("it has no closing --- line", "add one before the instructions")
    if not isinstance(fields, dict):
        raise invalid("it must be lines of `key: value`", _hint("", front[0] if front else ""))
    known = {key.lower(): value for key, value in fields.items() if value != ""}
    ours = {"id": path.stem, "instructions": text.strip(), "path": path, "problem": None}
    try:
        return Role.model_validate({"name": path.stem, **known, **ours})
    except ValidationError as error:
        problems = error.errors()[:3]
        reason = "; ".join(f"{problem['loc'][0]}: {problem['msg']}" for problem in problems)
        raise invalid(reason, f"correct the value of {problems[0]['loc'][0]}, or leave it out") from error


def _hint(reason: str, front_matter: str) -> str:
    if "unacceptable character" in reason:
        return "remove that character"
    if "\xa0" in front_matter:
        return "replace its no-break spaces with ordinary ones"
    if "mapping values are not allowed" in reason:
        return "a value that holds a colon needs quotes"
    return "write each line as `key: value`, with quotes around a value that starts with a symbol"
