"""Transformers: scripts that turn the outputs of some tasks into another, each in a process of its own."""

import asyncio
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from minionry.agents.turn import MAX_REPLY_CHARACTERS
from minionry.errors import Fault, MinionryError
from minionry.git.run import Git
from minionry.masking import Mask
from minionry.processes import Environment
from minionry.workflows import turns
from minionry.workflows.context import Context
from minionry.workflows.format import Lambda, Task, Workflow
from minionry.workflows.records import TaskRecord

_SECONDS = 60
_RUNNERS = Path(__file__).with_name("runners")
_FILES = {"python": "script.py", "javascript": "script.js", "typescript": "script.ts"}
_NODE = {"javascript": ("18", "fetch"), "typescript": ("22.13", "require('module').stripTypeScriptTypes")}


@dataclass(frozen=True)
class Transformed:
    output: str
    log: str = ""
    error: str | None = None


def interpreter(language: str, environment: Environment) -> list[str]:
    """The command that runs a script. Blocks."""
    if language == "python":
        return [sys.executable, "-I", "-X", "utf8", str(_RUNNERS / "python.py")]
    oldest, feature = _NODE[language]
    needs, hint = f"a {language} transformer needs Node {oldest} or newer", "install it, or write the script in python"
    if not (node := shutil.which("node", path=environment.get("PATH", ""))):
        raise MinionryError(f"{needs}, and there is no node on PATH", hint, Fault.INVALID)
    try:
        ask = [node, "-p", f"process.version + ' ' + typeof {feature}"]
        said = subprocess.run(ask, env=environment, cwd="/", capture_output=True, errors="replace", timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MinionryError(f"{needs}, and {node} does not start: {error}", hint, Fault.INVALID) from error
    version, _, kind = said.strip().partition(" ")
    if kind != "function":
        raise MinionryError(f"{needs}, and {node} is {version[:40] or 'broken'}", hint, Fault.INVALID)
    return [node, "--no-warnings", str(_RUNNERS / "node.mjs"), _FILES[language]]


async def transform(context: Context, workflow: Workflow, task: Task, inputs: Sequence[TaskRecord]) -> Transformed:
    script = workflow.script_of(task)
    if not script.script:
        return Transformed("\n\n".join(each.output.rstrip("\n") for each in inputs)[:MAX_REPLY_CHARACTERS])
    given = {
        "tasks": [_described(each, workflow.tasks[each.number]) for each in inputs],
        "meta": {
            "transformerId": task.id,
            "lambdaName": script.name or script.id,
            "dependencyCount": len(inputs),
            "executionId": context.execution.id,
        },
    }
    with tempfile.TemporaryDirectory(prefix="minionry-", ignore_cleanup_errors=True) as name:
        git = Git(Path(name), context.environment)
        command = await asyncio.to_thread(_prepare, git, script, given)
        finished = await turns.run_command(context, git, command, task.timeout or _SECONDS, confined=False)
        result = git.directory / "output"
        if finished.failure:
            return Transformed("", finished.output, finished.report("the script"))
        if not result.is_file():
            return Transformed("", finished.output, "the script exited before transform had returned")
        if result.stat().st_size > MAX_REPLY_CHARACTERS:
            return Transformed("", finished.output, f"its output is over {MAX_REPLY_CHARACTERS // 10**6} MB")
        mask = await asyncio.to_thread(Mask().learn, context.services.workspaces.home, git.environment, git.directory)
        output = (await asyncio.to_thread(result.read_bytes)).decode(errors="replace")
        return Transformed(mask(output), finished.output)


def _prepare(git: Git, script: Lambda, given: dict[str, Any]) -> list[str]:
    (git.directory / _FILES[script.language]).write_bytes(script.script.encode())
    (git.directory / "input.json").write_text(json.dumps(given))
    return interpreter(script.language, git.environment)


def _described(record: TaskRecord, task: Task) -> dict[str, Any]:
    verdict = record.latest.verdict if record.latest else None
    return {
        "taskId": record.id,
        "taskTitle": task.title or task.id,
        "taskType": task.task_type,
        "status": "success",
        "workerOutput": None if task.is_transformer else record.output,
        "transformerOutput": record.output if task.is_transformer else None,
        "qcResult": verdict.model_dump(by_alias=True) if verdict else None,
    }
