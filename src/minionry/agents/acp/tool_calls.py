"""Turning the pieces that agents send about a tool call into one ToolCall that a policy can decide on."""

import json
import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from minionry.agents.acp import team
from minionry.agents.acp.link import Json, table, tables
from minionry.agents.protocol import Team, ToolCall, ToolStatus
from minionry.agents.recipes import Recipe

_MAX_OUTPUT_CHARACTERS = 100_000
_FILE_KINDS = ("read", "edit", "delete", "move")
_KINDS = (*_FILE_KINDS, "search", "execute", "think", "fetch", "switch_mode")
_PATH_ARGUMENTS = ("file_path", "filePath", "notebook_path", "path", "source", "destination")
_STATUSES = {"in_progress": ToolStatus.RUNNING, "completed": ToolStatus.COMPLETED, "failed": ToolStatus.FAILED}


class ToolCalls:
    """The tool calls of one turn."""

    def __init__(self, recipe: Recipe, directory: Path, home: str | None, own: Team | None = None) -> None:
        self._recipe = recipe
        self._directory = directory
        self._home = home
        self._team = own
        self._fields: dict[str, Json] = {}

    def merge(self, piece: Json) -> ToolCall:
        """Take in a piece, whose fields replace those sent before, and return all that is known."""
        id = str(piece.get("toolCallId"))
        fields = self._fields.setdefault(id, {})
        fields.update((key, value) for key, value in piece.items() if value is not None)
        meta = table(piece, "_meta")
        if name := meta.get("toolName") or table(meta, "claudeCode").get("toolName"):
            fields["name"] = name
        if data := table(meta, "terminal_output_delta").get("data"):
            fields["printed"] = (fields.get("printed", "") + str(data))[-_MAX_OUTPUT_CHARACTERS:]

        kind = fields["kind"] if fields.get("kind") in _KINDS else "other"
        command = self._command(id, fields) if kind == "execute" else None
        paths = tuple(dict.fromkeys(path for named in _named_paths(kind, fields) for path in self._absolute(named)))
        described = command or (paths and kind in _FILE_KINDS)
        arguments = None if described else fields.get("rawInput")
        return ToolCall(
            id=id,
            title=str(fields.get("title") or command or fields.get("name") or kind),
            kind=kind,
            status=_STATUSES.get(str(fields.get("status")), ToolStatus.PENDING),
            name=str(fields["name"]) if fields.get("name") else None,
            paths=paths,
            command=command,
            input=json.dumps(arguments, ensure_ascii=False, sort_keys=True) if arguments else "",
            output=_output(fields)[-_MAX_OUTPUT_CHARACTERS:],
            of_team=team.is_call(self._team, fields),
        )

    def forget(self, id: str) -> None:
        self._fields.pop(id, None)

    def _command(self, id: str, fields: Json) -> str | None:
        match table(fields, "rawInput").get("command"):
            case str(command):
                return _unquoted(command) if self._recipe.name == "codex" else command
            case [*words]:
                return shlex.join(map(str, words))
        # Gemini sends no arguments. The title of its shell tool is the whole command.
        if self._recipe.name == "gemini" and id.startswith("run_shell_command") and fields.get("title"):
            return str(fields["title"])
        return None

    def _absolute(self, named: str) -> Iterator[Path]:
        if self._home and named.partition("/")[0] == "~":
            named = self._home + named[1:]
        path = self._directory / named
        yield Path(os.path.normpath(path))
        # After a link, `..` leads elsewhere for the system than for an agent that tidies the text first.
        yield path


def _named_paths(kind: str, fields: Json) -> list[str]:
    arguments = table(fields, "rawInput")
    named = [location.get("path") for location in tables(fields, "locations")]
    named += [item.get("path") for item in tables(fields, "content") if item.get("type") == "diff"]
    if kind in _FILE_KINDS:
        named += [arguments.get(key) for key in _PATH_ARGUMENTS]
    # opencode gives a command's own directory as a location.
    return [path for path in named if isinstance(path, str) and path and path != arguments.get("cwd")]


def _unquoted(command: str) -> str:
    """Codex leaves a command quoted as one word, as it is handed to the shell, when it needs both kinds of quote."""
    if command.startswith(("'", '"')):
        with suppress(ValueError):
            (command,) = shlex.split(command)
    return command


def _output(fields: Json) -> str:
    if printed := fields.get("printed"):
        return str(printed)
    if isinstance(raw := fields.get("rawOutput"), str):
        return raw
    if str(fields.get("status")) not in _STATUSES:
        return ""  # until the call runs, its content only describes it
    texts = (table(item, "content").get("text") for item in tables(fields, "content"))
    return "\n".join(text for text in texts if isinstance(text, str))
