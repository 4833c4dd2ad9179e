"""The model's own tools. Each class is the arguments of one, and its docstring is what the model is told."""

import asyncio
import glob
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field
from pydantic_ai.tools import ToolDefinition

from minionry import sandbox
from minionry.agents.builtin.commands import run_command
from minionry.agents.builtin.context import clip
from minionry.agents.builtin.folder import Document, ToolError
from minionry.agents.builtin.workbench import Workbench
from minionry.agents.child import capture
from minionry.config import Text
from minionry.git.run import Git

_SEARCH_SECONDS = 60
_MAX_MATCH = 400  # a minified file is one line


@dataclass(frozen=True)
class Plan:
    """A call that has been checked and not yet run, as the user is shown it."""

    title: str
    kind: str
    run: Callable[[], Awaitable[str]]
    paths: tuple[Path, ...] = ()
    command: str | None = None
    input: str = ""
    sandboxed: bool = False

    @property
    def needs_approval(self) -> bool:
        return self.kind in ("edit", "delete", "execute")


class Tool(BaseModel):
    @abstractmethod
    def plan(self, bench: Workbench) -> Plan:
        """Blocks. It raises for a call that cannot work, so that nobody is asked to approve one."""


def _on_file(verb: str, kind: str, bench: Workbench, path: Path, act: Callable[[], str]) -> Plan:
    return Plan(f"{verb} {path.relative_to(bench.folder.root)}", kind, partial(asyncio.to_thread, act), (path,))


class Read(Tool):
    """Show a text file, with a number before each line. For a long one, ask again with a later first_line."""

    file_path: str
    first_line: int = Field(default=1, ge=1)
    line_count: int = Field(default=2000, ge=1)

    def plan(self, bench: Workbench) -> Plan:
        path = bench.folder.locate(self.file_path)

        def read() -> str:
            lines, shown, room = bench.folder.read(path).lines, [], bench.limit - 100
            if self.first_line > len(lines):
                return f"The file has {len(lines)} lines."
            for number, line in enumerate(lines[self.first_line - 1 :][: self.line_count], self.first_line):
                text = f"{number}\t{clip(line, bench.limit // 2)}"
                if (room := room - len(text) - 1) < 0:
                    break
                shown.append(text)
            if (following := self.first_line + len(shown)) <= len(lines):
                shown.append(f"[The file has {len(lines)} lines. For more, set first_line to {following}.]")
            return "\n".join(shown)

        return _on_file("Read", "read", bench, path, read)


class Write(Tool):
    """Create a file and any folders above it, or replace all of its text."""

    file_path: str
    content: str

    def plan(self, bench: Workbench) -> Plan:
        path = bench.folder.locate(self.file_path, writing=True)

        def write() -> str:
            before = Document("")
            with suppress(FileNotFoundError, ToolError):
                before = bench.folder.read(path)
            bench.folder.write(path, before.rewritten(self.content))
            return f"Wrote {self.file_path}."

        return _on_file("Write", "edit", bench, path, write)


class Edit(Tool):
    """Replace old_text in a file. Copy it exactly, without line numbers. It must occur once, unless replace_all."""

    file_path: str
    old_text: str = Field(min_length=1)
    new_text: str
    replace_all: bool = False

    def plan(self, bench: Workbench) -> Plan:
        path = bench.folder.locate(self.file_path, writing=True)

        def edited() -> Document:
            return bench.folder.read(path).edited(self.old_text, self.new_text, self.replace_all)

        def edit() -> str:
            bench.folder.write(path, edited())  # afresh: the user may have changed the file before approving
            return f"Edited {self.file_path}."

        edited()
        return _on_file("Edit", "edit", bench, path, edit)


class Delete(Tool):
    """Delete one file, link or empty folder."""

    file_path: str

    def plan(self, bench: Workbench) -> Plan:
        path = bench.folder.locate(self.file_path, writing=True, follow=False)

        def delete() -> str:
            bench.folder.delete(path)
            return f"Deleted {self.file_path}."

        path.lstat()
        return _on_file("Delete", "delete", bench, path, delete)


class List(Tool):
    """Name what is in a folder. Folders end with / and links with @."""

    path: str = "."

    def plan(self, bench: Workbench) -> Plan:
        path = bench.folder.locate(self.path)
        return _on_file("List", "read", bench, path, lambda: "\n".join(bench.folder.names(path)) or "It is empty.")


class Grep(Tool):
    """Find the lines that match a regular expression, in a file or below a folder. glob, such as *.py, picks files."""

    pattern: Text
    path: str = "."
    glob: Text = ""
    ignore_case: bool = False
    include_ignored: bool = Field(default=False, description="Also search what .gitignore names.")

    def plan(self, bench: Workbench) -> Plan:
        root, path = bench.folder.root, bench.folder.locate(self.path)
        path.stat()
        if ".." in self.glob.split("/"):
            raise ToolError("glob cannot lead out of the folder")
        name = path.relative_to(root)
        wanted = f":(glob){Path(glob.escape(str(name)), '**')}/{self.glob.lstrip('/')}"
        places = [wanted if self.glob and path.is_dir() else f":(literal){name}"]
        places += [f":(exclude,literal){hidden.relative_to(root)}" for hidden in bench.folder.hidden]
        options = ["--no-index", "--no-color", "--no-column", "--no-full-name", "-I", "-n", "-e", self.pattern]
        options += ["-i"] * self.ignore_case + ["--exclude-standard"] * (path.is_dir() and not self.include_ignored)

        # git, because it follows no link and knows what is ignored; and a slow pattern in `re` would stall the daemon.
        async def search(dialect: str = "--perl-regexp") -> str:
            git = Git(root, bench.environment)
            command = git.command("-c", "core.quotePath=false", "grep", dialect, *options, "--", *places)
            try:
                status, found, errors = await asyncio.wait_for(capture(command, root, git.environment), _SEARCH_SECONDS)
            except TimeoutError:
                raise ToolError("the search took too long. Narrow it") from None
            if "USE_LIBPCRE" in errors:
                return await search("--extended-regexp")
            if status not in (0, 1):
                raise ToolError(errors.strip())
            lines = found.removesuffix("\n").split("\n", bench.limit)[: bench.limit]
            return "\n".join(line[:_MAX_MATCH].rstrip("\r") for line in lines) or "Nothing matches."

        return Plan(f"Search {name} for {self.pattern}", "search", search, (path,))


class Bash(Tool):
    """Run a shell command in the working directory, with no input. Whatever it leaves running is ended with it."""

    command: Annotated[Text, Field(min_length=1)]
    timeout_seconds: int = Field(default=120, ge=1, le=3600)

    def plan(self, bench: Workbench) -> Plan:
        sandboxed = sandbox.available(bench.environment, bench.folder.root)
        run = partial(run_command, bench, self.command, self.timeout_seconds, sandboxed)
        return Plan(self.command, "execute", run, command=self.command, sandboxed=sandboxed)


TOOLS: dict[str, type[Tool]] = {
    "read_file": Read,
    "write_file": Write,
    "edit_file": Edit,
    "delete_file": Delete,
    "list_files": List,
    "grep": Grep,
    "bash": Bash,
}


def _definition(name: str, tool: type[Tool]) -> ToolDefinition:
    schema = tool.model_json_schema()
    # Local servers turn a schema into a grammar, and refuse patterns and bounds that they cannot express.
    properties: dict[str, Any] = {
        key: {word: value for word, value in described.items() if word in ("type", "default", "description")}
        for key, described in schema["properties"].items()
    }
    parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
    return ToolDefinition(name=name, description=schema["description"], parameters_json_schema=parameters, strict=False)


DEFINITIONS = [_definition(name, tool) for name, tool in TOOLS.items()]
