"""Having an agent draft a workflow. Nothing here runs one."""

import asyncio
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from minionry.agents import catalog
from minionry.errors import Fault, MinionryError
from minionry.git import execution_work
from minionry.handwritten import read_user_file
from minionry.minions import budgets
from minionry.minions.conversation import Conversation
from minionry.minions.driver import Manner
from minionry.minions.records import Origin
from minionry.minions.service import Minions, Traits
from minionry.workflows import prompts, reading, turns
from minionry.workflows.format import Workflow
from minionry.workflows.records import Shown
from minionry.workspaces.projects import Place

_TRIES = 3
_SECONDS = 900
_MOST_PATHS = 400
_ROLE = "You plan work for a team of coding agents. You have no tools in this conversation."
_FORMAT = """\
Draft a workflow for the goal below. Reply with one JSON object: {"name": "a few words", "tasks": [TASK, ...]}

Each task is done by a coding agent in a copy of the project, which starts from the merged code of the tasks that it
depends on and is given their final answers. Tasks that do not depend on each other run at once, so they should change
different files. Use as few tasks as will do, seldom more than eight. A TASK is an object with these fields:
- id: short and unique
- title: a few words
- prompt: complete instructions; the agent sees nothing else of the plan
- dependencies: a list of ids, with no cycle
- agentRoleDescription (optional): who the agent should be
- verificationCriteria (optional): a list of what a reviewer must find true of the task's diff
- check (optional): a shell command that must pass afterwards, only if you know that the project has it"""


class Command(Shown):
    """Something that running the workflow would run as it stands."""

    task: str
    kind: Literal["shell", "check", "python", "javascript", "typescript"]
    text: str


def commands_in(workflow: Workflow) -> Iterator[Command]:
    """A script that several tasks share is given once, with the first of them."""
    given: set[tuple[str, str]] = set()
    for task in workflow.tasks:
        script = workflow.script_of(task) if task.is_transformer else None
        if script and script.script and (script.language, script.script) not in given:
            given.add((script.language, script.script))
            yield Command(task=task.id, kind=script.language, text=script.script)
        if not task.is_transformer and catalog.SHELL in (task.agent, task.worker_agent and task.worker_agent.agent):
            yield Command(task=task.id, kind="shell", text=task.instructions)
        if task.check:
            yield Command(task=task.id, kind="check", text=task.check)


async def draft(minions: Minions, place: Place, goal: str, agent: str | None) -> tuple[dict[str, Any], Workflow]:
    """The planner may only talk, in an empty folder, so that planning changes nothing."""
    traits = await asyncio.to_thread(minions.complete, Traits(role=_ROLE, agent=agent), place)
    if traits.agent == catalog.SHELL:
        raise MinionryError("shell cannot draft a workflow", "name another agent with --agent", Fault.INVALID)
    prompt = "\n\n".join([_FORMAT, *await asyncio.to_thread(_overview, place), f"The goal:\n{goal}"])
    with turns.empty_folder(minions.workspaces.home) as folder:
        name, manner = f"planner-{secrets.token_hex(3)}", Manner(tools=False, team=False, checkpoints=False)
        conversation = await minions.create(
            place.project.id, name, traits, folder, given=False, origin=Origin.PASSING, manner=manner
        )
        try:
            async with asyncio.timeout(_SECONDS):
                return await _converse(minions, conversation, prompt, place)
        except TimeoutError as error:
            raise MinionryError(f"{traits.agent} gave no plan in {_SECONDS // 60} minutes", "try again") from error
        finally:
            await minions.archive(conversation)


async def _converse(
    minions: Minions, conversation: Conversation, prompt: str, place: Place
) -> tuple[dict[str, Any], Workflow]:
    minion, problems = conversation.minion, ""
    for _ in range(_TRIES):
        # The turn would otherwise pause, and its caller wait in silence for the time limit.
        await budgets.require_left(minions.ledger, minions.limits(), minion.project, minion)
        reply = await conversation.ask(prompt, place.git.environment)
        if failure := turns.failure_of(reply):
            raise MinionryError(f"{minion.agent} could not draft a workflow: {failure}", reply.hint or "try again")
        document = prompts.last_object(reply.text, "tasks")
        read = await asyncio.to_thread(reading.read, document)
        if document and read.workflow:
            return document, read.workflow
        problems = "\n".join(f"- {problem}" for problem in read.problems[:20])
        prompt = f"That is not a valid workflow:\n{problems}\nReply with the whole corrected JSON object."
    message = f"{minion.agent} gave no valid workflow in {_TRIES} tries:\n{problems}"
    raise MinionryError(message, f"minionry minion log {minion.name}")


def _overview(place: Place) -> list[str]:
    if place.location and place.location.head:
        paths = execution_work.tracked(place.git.at(place.top))
    else:
        paths = sorted(os.listdir(place.top)) if place.top.is_dir() else []
    shown = sorted(sorted(paths, key=lambda path: path.count("/"))[:_MOST_PATHS])
    parts = [prompts.quoted(f"{len(shown)} of the project's {len(paths)} files", "\n".join(map(json.dumps, shown)))]
    for name in ("README.md", "AGENTS.md", "CLAUDE.md"):
        with suppress(MinionryError):
            if not (place.top / name).is_symlink() and (text := read_user_file(place.top / name)):
                parts.append(prompts.quoted(f"Its {name}", text[:6000]))
    return parts + ([f"Its tests run with: {place.config.check}"] if place.config.check else [])
