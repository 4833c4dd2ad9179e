"""The durable part, on DBOS: a workflow for each round of an execution, and a child on a queue for each task.

After a crash DBOS runs a workflow's body again and answers its finished steps from their checkpoints. So the bodies
are sequential, and decide only from what steps return. A step may itself run twice: each looks at the journal first.
Changing the order of a body's steps needs `DBOS.patch_async`.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypedDict

from dbos import DBOS, SetWorkflowID
from sqlalchemy import Engine, exc

from minionry.errors import MinionryError
from minionry.workflows import launching
from minionry.workflows.context import explain
from minionry.workflows.graph import Schedule
from minionry.workflows.launching import ALIVE, LOOK_SECONDS, MOST_RECOVERIES
from minionry.workflows.records import TaskState
from minionry.workflows.run import Run

QUEUE = "tasks"
_COURTESY_SECONDS = 0.05  # SQLite has one writer, and the next task's start is more urgent than this one's checkpoint

Find = Callable[[str, int], Awaitable[Run | None]]  # an execution's round, unless that has ended
_find: Find


class Order(TypedDict):
    """All that a task is given. It starts from the merge of the commits."""

    execution: str
    round: int
    task: int
    commits: list[str]


class Outcome(TypedDict):
    task: int
    state: str
    commit: str | None


def launch(database: Engine, find: Find) -> None:
    """Call it on the event loop."""
    global _find
    _find = find
    launching.launch(database, launching.DAEMON, QUEUE, "daemon")


async def start(run: Run) -> None:
    """Begin a round, unless DBOS has it already and so recovers it by itself."""
    execution = run.execution
    name = f"{execution.id}-{execution.round}"
    known = await DBOS.get_workflow_status_async(name)
    if known is None:
        with SetWorkflowID(name):
            await DBOS.start_workflow_async(_execution, execution.id, execution.round)
    elif known.status not in ALIVE:  # a power cut can take the journal's last writes and spare those of DBOS
        await run.finish("its records were cut short")


@DBOS.workflow(name="execution", max_recovery_attempts=MOST_RECOVERIES)
async def _execution(execution: str, round: int) -> None:
    if (run := await _find(execution, round)) is None:
        return
    error = None
    try:
        await _schedule(run)
    except Exception as failure:
        error = explain(failure)
    await _finish(execution, round, error)


async def _schedule(run: Run) -> None:
    execution, graph = run.execution, run.graph
    results = {each["task"]: each["commit"] for each in await _completed_earlier(run)}
    schedule = Schedule(graph, execution.setting.jobs, results.keys())
    groups: dict[int, list[str]] = {}
    is_cancelled = False
    while True:
        for task in () if is_cancelled else schedule.start():
            commits = [commit for other in graph.needs[task] if (commit := results[other])]
            if (rank := graph.after.get(task)) is not None:
                if rank not in groups:
                    groups[rank] = await _join_group(run, [c for each in graph.groups[rank] if (c := results[each])])
                commits += groups[rank]
            order = Order(execution=execution.id, round=execution.round, task=task, commits=commits)
            with SetWorkflowID(_child(run, task)):
                await DBOS.enqueue_workflow_async(QUEUE, _task, order)
            DBOS.wake_queue(QUEUE)
        if not schedule.running:
            return
        outcomes, is_cancelled = await _wait(run, sorted(schedule.running))
        for outcome in outcomes:
            task, results[task] = outcome["task"], outcome["commit"]
            skipped = schedule.settle(task, outcome["state"] == TaskState.COMPLETED)
            if skipped and not is_cancelled:
                await _skip(run, skipped, task)


def _child(run: Run, task: int) -> str:
    return f"{run.execution.id}-{run.execution.round}-{task}"


@DBOS.step(name="completed_earlier")
async def _completed_earlier(run: Run) -> list[Outcome]:
    outcomes = await run.outcomes(range(run.graph.size))
    return [each for each in _settled(outcomes) if each["state"] == TaskState.COMPLETED]


@DBOS.step(name="join_group")
async def _join_group(run: Run, commits: list[str]) -> list[str]:
    """Once for the whole group, or two groups of a thousand would make a million edges."""
    if commits:
        with suppress(MinionryError):  # the tasks then meet the same error, and only they fail
            joined, left_out = await run.tasks.joiner.cleanly(commits)
            return [joined, *left_out]
    return commits


@DBOS.step(name="wait")
async def _wait(run: Run, running: list[int]) -> tuple[list[Outcome], bool]:
    """The tasks that have ended, and whether the execution is cancelled. DBOS's own waiting polls once a second."""
    while True:
        run.tasks.changed.clear()
        if settled := _settled(await run.outcomes(running)):
            return settled, run.context.stop.is_set()
        with suppress(TimeoutError):
            await asyncio.wait_for(run.tasks.changed.wait(), LOOK_SECONDS)
            continue
        names = {_child(run, task): task for task in running}
        with suppress(exc.OperationalError):  # the database is restarting
            for child in await DBOS.list_workflows_async(workflow_ids=list(names), load_input=False, load_output=False):
                if child.status not in ALIVE:
                    await run.abandon(names[child.workflow_id], f"it ended without a result ({child.status})")


def _settled(outcomes: dict[int, tuple[TaskState, str | None]]) -> list[Outcome]:
    ended = sorted((task, state, commit) for task, (state, commit) in outcomes.items() if state.is_settled)
    return [Outcome(task=task, state=state.value, commit=commit) for task, state, commit in ended]


@DBOS.step(name="skip")
async def _skip(run: Run, tasks: list[int], cause: int) -> None:
    pending = [task for task, (state, _) in (await run.outcomes(tasks)).items() if state is TaskState.PENDING]
    await run.tasks.skip(pending, f'it waits for "{run.workflow.tasks[cause].id[:80]}", which failed')


@DBOS.step(name="finish")
async def _finish(execution: str, round: int, error: str | None) -> None:
    if run := await _find(execution, round):
        await run.finish(error)


@DBOS.workflow(name="task", max_recovery_attempts=MOST_RECOVERIES)
async def _task(order: Order) -> Outcome:
    while (outcome := await _attempt(order))["state"] == TaskState.EXECUTING:
        pass
    return outcome


@DBOS.step(name="attempt")
async def _attempt(order: Order) -> Outcome:
    if (run := await _find(order["execution"], order["round"])) is None:
        return Outcome(task=order["task"], state=TaskState.SKIPPED.value, commit=None)
    record = await run.tasks.advance(order["task"], order["commits"])
    if record.state.is_settled:
        await asyncio.sleep(_COURTESY_SECONDS)
    return Outcome(task=record.number, state=record.state.value, commit=record.result)
