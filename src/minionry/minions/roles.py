"""Roles: named instructions, as Markdown files with optional front matter."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from minionry.config import Text
from minionry.errors import Fault, MinionryError
from minionry.handwritten import read_user_file, reason_of, syntax_slip
from minionry.home import Home
from minionry.workspaces.records import slug, unused_name
from minionry.workspaces.refusals import explained

_SHIPPED = Path(__file__).with_name("shipped_roles")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_OPENING = re.compile(r"\s*---[ \t]*\n")
# As a word processor, a chat or another tool's syntax leaves it. It would pass for the start of the instructions.
_MISTYPED_OPENING = re.compile(
    r"\s*(?:[-\u2013\u2014]+|\+\+\+|```\w*\n---)\s*\n(?:name|description|type|capabilities) ?[:=]", re.IGNORECASE
)
_KEYS = ("name", "description", "type", "capabilities")
_MOST_FRONT_MATTER = 20_000


def _as_list(value: object) -> object:
    return [word.strip() for word in value.split(",") if word.strip()] if isinstance(value, str) else value


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


class Role(BaseModel):
    """Other keys in the front matter are allowed, since files written for other tools have them."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    id: str  # the file's name without .md
    name: Text = ""
    description: Text = ""
    type: Annotated[Literal["worker", "qc"], BeforeValidator(_lower)] = "worker"
    capabilities: Annotated[list[Annotated[Text, Field(max_length=100)]], BeforeValidator(_as_list)] = Field(
        default=[], max_length=100
    )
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
            problem, shown = _shown(f"{error.message} ({error.hint})"), Path(_shown(str(path)))
            found.append(Role(id=shown.stem, name=shown.stem, instructions="", path=shown, problem=problem))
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

    if _shown(path.name) != path.name:
        raise MinionryError(f"the name of {path} is not UTF-8", "rename it", Fault.INVALID)
    text = read_user_file(path)
    fields: object = {}
    keys: Counter[str] = Counter()

    def invalid(reason: str, hint: str) -> MinionryError:
        return MinionryError(f"the front matter of {path} is not valid: {reason}", hint, Fault.INVALID)

    if front := _FRONT_MATTER.match(text):
        if len(front[0]) > _MOST_FRONT_MATTER:
            raise invalid(f"it is longer than {_MOST_FRONT_MATTER:,} characters", "move long text below it")
        try:
            # The blank line stands for the opening dashes, so that an error has the file's own line number.
            loader = yaml.BaseLoader(f"\n{front[1] or ''}")
            node, text = loader.get_single_node(), text[front.end() :]
            fields = (node and loader.construct_document(node)) or {}
            keys.update(key.value.lower() for key, _ in (node.value if isinstance(node, yaml.MappingNode) else ()))
        except RecursionError as error:
            raise invalid("it is nested too deep", _hint("", "")) from error
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            reason = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
            raise invalid(reason, _hint(reason, front[0])) from error
    elif _OPENING.match(text):
        raise invalid("it has no closing --- line", "add one before the instructions")
    elif _MISTYPED_OPENING.match(text):
        raise invalid("the file does not start with a --- line", "put it between two lines of three hyphens")
    if twice := [key for key in _KEYS if keys[key] > 1]:
        raise invalid(f"{twice[0]} is given twice", "keep one")
    if not isinstance(fields, dict):
        raise invalid("it must be lines of `key: value`", _hint("", front[0] if front else ""))
    known = {key.lower(): value for key, value in fields.items() if value not in ("", "null", "~")}
    ours = {"id": path.stem, "instructions": text.strip(), "path": path, "problem": None}
    try:
        return Role.model_validate({"name": path.stem, **known, **ours})
    except ValidationError as error:
        problems = error.errors()[:3]
        reason = "; ".join(f"{problem['loc'][0]}: {reason_of(problem)}" for problem in problems)
        hint = f"correct the value of {problems[0]['loc'][0]}, or leave it out"
        raise invalid(
            reason, (isinstance(value := problems[0]["input"], str) and syntax_slip(value, 0)) or hint
        ) from error


def _shown(text: str) -> str:
    return text.encode(errors="replace").decode()


def _hint(reason: str, front_matter: str) -> str:
    if "unacceptable character" in reason:
        return "remove that character"
    if "\xa0" in front_matter:
        return "replace its no-break spaces with ordinary ones"
    if "escape" in reason:
        return "put a value that has a backslash between single quotes"
    if "'\\t'" in reason:
        return "indent with spaces, not tabs"
    if "mapping values are not allowed" in reason:
        return "a value that holds a colon needs quotes"
    return "write each line as `key: value`, with quotes around a value that starts with a symbol"
