"""From a file's text to a workflow that can run, or to everything that is wrong with it."""

import difflib
import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, islice
from typing import Any

from pydantic import TypeAdapter, ValidationError

from minionry.errors import Fault, MinionryError, count
from minionry.handwritten import reason_of, syntax_slip
from minionry.workflows.format import MOST_TASKS, Id, Task, Workflow
from minionry.workflows.graph import Graph
from minionry.workflows.records import Problem

MOST_BYTES = 10_000_000
MOST_VALUES = 1_000_000  # parsed, a value can take 30 times the room of its text
_MOST_DEPTH = 64
_MOST_PROBLEMS = 200
_MOST_COMPARISONS = 100_000  # of ids, in looking for suggestions
_FIELDS = {each.alias or name for name, each in Task.model_fields.items()}
_SHOWN_ONLY = {"estimatedDuration", "estimatedToolCalls"}
_NO_STRUCTURE = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^"\[\]{},]++)++', re.DOTALL)
_JSON_SLIPS = {
    r"\Z": "the text ends too early",
    r"/[/*]|#": "JSON has no comments",
    r"'": "write double quotes in place of single ones",
    r"[\n\t]": "a quote is missing, or a text has a line break or a tab that should be \\n or \\t",
}
_ID: TypeAdapter[str] = TypeAdapter(Id)


@dataclass
class Reading:
    document: Any = None  # as it was written, unknown fields included
    workflow: Workflow | None = None  # only if there are no problems
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def require(self, what: str = "the workflow") -> Workflow:
        if self.workflow:
            return self.workflow
        number = f"{'at least ' * (len(self.problems) == _MOST_PROBLEMS)}{count(len(self.problems), 'problem')}"
        message = "\n  ".join([f"{what} has {number}:", *map(str, self.problems)])
        raise MinionryError(message, "correct it; minionry workflow schema describes every field", Fault.INVALID)


def excess(text: str, most_depth: int, most_values: int) -> str | None:
    """What JSON has too much of, found without parsing it. Each list, object and comma counts as a value."""
    if len(text) <= most_values and text.count("[") + text.count("{") <= most_depth:
        return None
    structure = _NO_STRUCTURE.sub("", text)
    if len(structure) - structure.count("]") - structure.count("}") > most_values:
        return f"holds more than {most_values:,} values"
    steps = (1 if mark in "[{" else -1 for mark in structure[: 2 * most_values].replace(",", ""))
    return f"is nested more than {most_depth} deep" if max(accumulate(steps), default=0) > most_depth else None


def read_bytes(content: bytes) -> Reading:
    if len(content) > MOST_BYTES:
        return _refused(f"it is larger than {MOST_BYTES // 10**6} MB")
    try:
        return read_text(content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError:
        return _refused("it is not UTF-8 text: save it as UTF-8")


def read_text(text: str) -> Reading:
    repeated: list[Problem] = []

    def note_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            twice = [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]
            repeated.extend(Problem(task=_id_of(fields), field=_shown(key), message="is given twice") for key in twice)
        return fields

    if len(text) > MOST_BYTES:
        return _refused(f"it is larger than {MOST_BYTES // 10**6} MB")
    if too_much := excess(text := text.removeprefix("\ufeff"), _MOST_DEPTH, MOST_VALUES):
        return _refused(f"it {too_much}")
    try:
        document = json.loads(text, object_pairs_hook=note_repeats)
    except json.JSONDecodeError as error:
        return _refused(f"it is not valid JSON at line {error.lineno}, column {error.colno}: {_cause(error)}")
    except ValueError:
        return _refused("it holds a number with thousands of digits")
    reading = read(document)
    if repeated:
        reading.workflow, reading.problems = None, [*repeated, *reading.problems][:_MOST_PROBLEMS]
    return reading


def read(document: Any) -> Reading:
    if _is_too_deep(document):
        return _refused(f"it is nested more than {_MOST_DEPTH} deep")
    try:
        json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        where = _shown(".".join(next(_unwritable(document), ["it"])) or "it")
        return _refused(f"{where} holds NaN, Infinity or half of a surrogate pair, which JSON does not allow")
    if not isinstance(document, dict) or not isinstance(entries := document.get("tasks"), list) or not entries:
        return _refused('it must be an object with at least one task: {"tasks": [{"id": "a", ...}]}', document)
    if len(entries) > MOST_TASKS:
        return _refused(f"it has {len(entries):,} tasks, and the limit is {MOST_TASKS:,}")
    workflow, problems = None, []
    try:
        workflow = Workflow.model_validate(document)
    except ValidationError as error:
        problems = [_explained(each, entries) for each in error.errors()[:_MOST_PROBLEMS]]
    tasks = workflow.tasks if workflow else list(filter(None, map(_salvaged, entries)))
    lambdas = document.get("lambdas")
    scripts = [name for name in map(_id_of, lambdas) if name] if isinstance(lambdas, list) else []
    problems += islice(_between_tasks(tasks, scripts), _MOST_PROBLEMS - len(problems))
    return Reading(document, None if problems else workflow, problems, _misspellings(entries))


def graph_of(workflow: Workflow) -> Graph:
    numbers = {task.id: number for number, task in enumerate(workflow.tasks)}
    needs = [[numbers[name] for name in task.needs] for task in workflow.tasks]
    return Graph(needs, [task.parallel_group for task in workflow.tasks])


def _refused(message: str, document: Any = None) -> Reading:
    return Reading(document, problems=[Problem(message=message)])


def _cause(error: json.JSONDecodeError) -> str:
    slips = (cause for start, cause in _JSON_SLIPS.items() if re.compile(start).match(error.doc, error.pos))
    return syntax_slip(error.doc, error.pos) or next(slips, error.msg.removesuffix(" at"))


def _unwritable(value: Any) -> Iterator[list[str]]:
    """The places of what JSON cannot hold."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from ([str(key), *place] for place in _unwritable(inner))
    elif not math.isfinite(value) if isinstance(value, float) else re.search("[\ud800-\udfff]", str(value)):
        yield []


def _is_too_deep(document: Any) -> bool:
    level = [document]
    for _ in range(_MOST_DEPTH + 1):
        containers = (each for each in level if isinstance(each, dict | list))
        level = [inner for each in containers for inner in (each.values() if isinstance(each, dict) else each)]
    return bool(level)


def _shown(text: str) -> str:
    return text[:80].encode(errors="backslashreplace").decode()


def _id_of(entry: Any) -> str | None:
    with suppress(ValidationError, AttributeError):
        return _ID.validate_python(str(name) if type(name := entry.get("id")) in (int, float) else name)
    return None


def _explained(finding: Mapping[str, Any], entries: list[Any]) -> Problem:
    task, place = None, finding["loc"]
    if len(place) > 1 and place[0] == "tasks" and isinstance(number := place[1], int):
        task, place = _id_of(entries[number]) or f"#{number + 1}", place[2:]
    message = reason_of(finding).removeprefix("Input ").partition(" or instance of")[0]
    return Problem(task=task, field=".".join(map(str, place)) or None, message=message)


def _salvaged(entry: Any) -> Task | None:
    """A task without its faulty fields, so that what is wrong between tasks is reported at the same time."""
    try:
        return Task.model_validate(entry)
    except ValidationError as error:
        faulty = {each["loc"][0] for each in error.errors() if each["loc"]}
    if not faulty or "id" in faulty:
        return None
    stand_in = {"title": "?"} if faulty & {"title", "prompt"} else {}
    return Task.model_validate({key: value for key, value in entry.items() if key not in faulty} | stand_in)


def _between_tasks(tasks: list[Task], scripts: list[str]) -> Iterator[Problem]:
    ids, known_scripts, comparisons = Counter(task.id for task in tasks), Counter(scripts), 0

    def unknown(what: str, name: str, known: Collection[str]) -> str:
        nonlocal comparisons
        comparisons += len(known)
        short = (each for each in known if len(each) < 100)
        close = difflib.get_close_matches(name, short, n=1) if comparisons <= _MOST_COMPARISONS else []
        return f'there is no {what} "{name[:80]}"' + (f' (did you mean "{close[0]}"?)' if close else "")

    for name, times in ids.items():
        if times > 1:
            free = next(each for number in range(2, len(ids) + 3) if (each := f"{name}-{number}") not in ids)
            yield Problem(task=name, field="id", message=f'{times} tasks have this id (call one "{free[-80:]}")')
    for name, times in known_scripts.items():
        if times > 1:
            yield Problem(field="lambdas", message=f'{times} of them have the id "{name[:80]}"')
    for task in tasks:
        if not task.instructions:
            yield Problem(task=task.id, field="prompt", message="it needs a prompt or a title")
        for where, names in (("dependencies", task.dependencies), ("prompt", task.quoted)):
            for name in (name for name in dict.fromkeys(names) if name not in ids):
                yield Problem(task=task.id, field=where, message=unknown("task", name, ids))
        if task.is_transformer and task.lambda_id and not task.lambda_script and task.lambda_id not in known_scripts:
            yield Problem(task=task.id, field="lambdaId", message=unknown("lambda", task.lambda_id, known_scripts))
    yield from _cycles({task.id: task.needs for task in tasks})


def _cycles(needs: dict[str, list[str]]) -> Iterator[Problem]:
    for _ in range(20):
        try:
            return TopologicalSorter(needs).prepare()
        except CycleError as error:
            path = error.args[1][::-1]
        shown = path if len(path) <= 40 else [*path[:20], "...", *path[-20:]]
        message = f"these wait for each other in a cycle: {' -> '.join(name[:80] for name in shown)}"
        yield Problem(task=path[0], field="dependencies", message=message)
        needs |= {name: [] for name in path}
    return None


def _misspellings(entries: list[Any]) -> list[str]:
    """Unknown fields are allowed, so a mistyped one would otherwise be passed over in silence."""
    known = {name.lower(): name for name in _FIELDS} | {"dependson": "dependencies", "needs": "dependencies"}
    keys = dict.fromkeys(key for entry in entries if isinstance(entry, dict) for key in entry)
    strange = [key for key in keys if key not in _FIELDS and key not in _SHOWN_ONLY and len(key) < 40][:100]
    close = ((key, difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.8)) for key in strange)
    return [f'the field "{key}" has no effect (did you mean "{known[like[0]]}"?)' for key, like in close if like]
