"""Running one agent's turn or one command for a task, within the attempt's limits. Lives on the event loop."""

import asyncio
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from minionry.agents.protocol import Outcome, Reply, Text, ToolCall
from minionry.background import run_until
from minionry.errors import MinionryError, count
from minionry.git.run import Git
from minionry.home import Home
from minionry.minions.conversation import Conversation
from minionry.minions.driver import Manner
from minionry.minions.records import Origin, State
from minionry.minions.service import Traits
from minionry.processes import ProcessTree
from minionry.workflows.context import Context, Tell
from minionry.workflows.journal import News
from minionry.workspaces.commands import Finished
from minionry.workspaces.records import slug
from minionry.workspaces.refusals import explained

_GLANCE_SECONDS = 0.2  # between looks at a minion's state, which is in memory
_HELD_UP = (State.WAITING, State.QUEUED, State.PAUSED)


class Clock:
    """The time that an attempt has left."""

    def __init__(self, seconds: float | None) -> None:
        self.limit = seconds
        self.left = seconds or float("inf")


@dataclass(frozen=True)
class Turn:
    name: str
    agent: str
    role: str
    directory: Path
    prompt: str
    variables: Mapping[str, str] | None = None
    most_calls: int | None = None
    tools: bool = True


@contextmanager
def empty_folder(home: Home) -> Iterator[Path]:
    """For an agent that may only talk: some read files without asking."""
    folder = Path(home.scratch, secrets.token_hex(6))
    with explained(folder):
        folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()


async def take(context: Context, turn: Turn, clock: Clock, tell: Tell, opening: News) -> tuple[Reply, str]:
    """The reply and the id of a new minion, which has gone with all its processes by the time that this returns.

    `opening` is the event that announces it, to which the minion's name and id are added.
    """
    await context.proceed()
    minions, execution = context.services.minions, context.execution
    conversation = await minions.create(
        execution.project,
        f"{slug(turn.name)}-{secrets.token_hex(3)}",
        Traits(role=turn.role, agent=turn.agent, permissions=execution.setting.permissions),
        turn.directory,
        owns_workspace=context.has_repository,
        given=False,
        origin=Origin.PASSING,
        manner=Manner(tools=turn.tools, team=False, checkpoints=False),
    )
    minion, calls, too_many = conversation.minion, set[str](), asyncio.Event()

    def count_call(update: Text | ToolCall) -> None:
        if isinstance(update, ToolCall) and turn.most_calls:
            calls.add(update.id)
            if len(calls) > turn.most_calls:
                too_many.set()

    conversation.driver.watchers.append(count_call)
    # With no environment, an agent that lacks its key pauses instead of failing.
    environment = {**context.environment, **turn.variables} if turn.variables else context.asked_with
    asking = asyncio.create_task(conversation.ask(turn.prompt, environment))
    alarms = [asyncio.create_task(event.wait()) for event in (context.stop, too_many)]
    try:
        tell(opening[0], **opening[1], minion=minion.name, minionId=minion.id)
        in_time = await _watch(context, conversation, [asking, *alarms], clock, tell)
    finally:
        for alarm in alarms:
            alarm.cancel()
        await context.unless_closing()
        await minions.archive(conversation)
    try:
        reply = await asking
    except MinionryError as error:  # it was archived before its turn was queued
        reply = Reply(Outcome.CANCELLED, "", error=error.message)
    await context.proceed()
    if too_many.is_set():
        overrun = f"it was stopped for making more than {count(turn.most_calls or 0, 'tool call')} (maxToolCalls)"
    elif not in_time:
        overrun = f"it was stopped at its time limit of {clock.limit:g} seconds (timeout)"
    else:
        return reply, minion.id
    return replace(reply, outcome=Outcome.FAILED, error=overrun, hint=None), minion.id


def failure_of(reply: Reply) -> str | None:
    return None if reply.outcome is Outcome.COMPLETED else reply.error or "it was stopped"


async def _watch(
    context: Context, conversation: Conversation, endings: Sequence[asyncio.Task[Any]], clock: Clock, tell: Tell
) -> bool:
    """Wait for the first of the endings, and pass on whatever needs the user. False if the time runs out."""
    minion, told = conversation.minion, set[str]()
    while clock.left > 0:
        began = time.monotonic()
        ended, _ = await asyncio.wait(endings, timeout=min(_GLANCE_SECONDS, clock.left), return_when="FIRST_COMPLETED")
        if minion.state not in _HELD_UP:
            clock.left -= time.monotonic() - began
        if ended:
            return True
        for approval in map(conversation.driver.fit_to_store, context.services.minions.approvals.waiting(minion.id)):
            if approval.id not in told:
                told.add(approval.id)
                answer = f"minionry minion approve {minion.name}   (or: minionry minion deny {minion.name})"
                tell(
                    "approval-needed",
                    message=f"{minion.name} asks for approval: {approval.command or approval.title}. Answer: {answer}",
                    approval=approval.model_dump(mode="json"),
                    command=answer,
                    answerUrl=f"/api/minions/{minion.id}/answer",
                )
        if minion.state is State.PAUSED and (reason := minion.error or "") not in told:
            told.add(reason)
            tell("task-paused", message=f"{minion.name} is paused: {reason}")
    return False


async def run_command(context: Context, git: Git, command: Sequence[str], seconds: float, confined: bool) -> Finished:
    await context.proceed()
    started: list[ProcessTree] = []

    def note(tree: ProcessTree) -> None:
        started.append(tree)
        if context.stop.is_set():
            tree.end()

    run = context.services.workspaces.commands.run
    running = asyncio.create_task(asyncio.to_thread(run, git, command, seconds, confined=confined, on_start=note))
    try:
        await run_until(context.stop, asyncio.wait([running]))
        if started and not (running.done() and confined):  # only the sandbox ends what a command leaves running
            await asyncio.to_thread(started[-1].end)
        return await running
    finally:
        await context.proceed()
