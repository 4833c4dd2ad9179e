"""Following an execution to its end, and showing where it stands as text."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from typing import Any

from minionry.cli import output
from minionry.cli.client import Client
from minionry.cli.command import Result
from minionry.cli.following import CtrlC, Follower

State = dict[str, Any]
_MOST_ROWS = 40
_WORTH_A_LINE = ("task-complete", "merge-start", "task-moved")
_OUTCOMES = {"success": "completed", "failure": "failed"}


def begun(args: Namespace, client: Client, state: State) -> Result:
    name, origin = state["executionId"], f" from {state['base'][:8]}" if state["base"] else ""
    if not args.json:
        print(f"Started execution {name}{origin}.", file=sys.stderr)
    output.notes(state["notes"])
    if args.detach:
        return Result(state, f"Follow it: minionry workflow wait {name}")
    return followed(args, client, state, owns_it=True)


def followed(args: Namespace, client: Client, state: State, owns_it: bool) -> Result:
    name, told = state["executionId"], state["notes"] if owns_it else []
    watcher = _Watcher(client, args, {}, state["after"])
    try:
        if state["status"] == "running":
            CtrlC.release()
            watcher.to_the_end(state, args.json)
    except KeyboardInterrupt:
        if not owns_it:
            raise
        print("\nCancelling. The work that was accepted stays.", file=sys.stderr)
        client.post(f"/api/cancel-execution/{name}", project=None)
    state = watcher.state(name)
    failed = state["status"] != "completed"
    if failed:
        reasons = [f"{task['id']}: {output.line(task['error'])}" for task in state["tasks"] if _has_failed(task)][:10]
        headline = f"execution {name} {'failed' if state['status'] == 'failed' else 'was cancelled'}"
        output.error("\n  ".join(filter(None, [headline, *reasons, state["error"]])), f"minionry workflow retry {name}")
    return Result(state, summary(state), [note for note in state["notes"] if note not in told], failed)


def _has_failed(task: dict[str, Any]) -> bool:
    return bool(task["state"] == "failed")


class _Watcher(Follower):
    """It follows an execution instead of turns, with the same patience for a crash and the same questions."""

    def state(self, name: str) -> State:
        state: State = self._get(f"/api/execution-state/{name}")
        return state

    def to_the_end(self, state: State, is_quiet: bool) -> None:
        with ExitStack() as screen:
            board = None
            if sys.stderr.isatty() and not is_quiet:
                from minionry.cli.workflow_view import TaskBoard

                board = screen.enter_context(TaskBoard(state))
            for name, data, when in self._events(state):
                if board:
                    board.show(name, data, when)
                elif name == "task-paused" or (name in _WORTH_A_LINE and not is_quiet):
                    said = _OUTCOMES[data["status"]] if name == "task-complete" else data["message"]
                    print(output.line(f"{data.get('taskTitle', 'At the end')}: {said}", 600), file=sys.stderr)
                if name == "approval-needed" and self._is_open(data["approval"]):
                    with board.pause() if board else nullcontext():
                        self._ask(data["approval"])

    def _events(self, state: State) -> Iterator[tuple[str, dict[str, Any], float]]:
        while True:
            for event in self._get(f"/api/execution-events/{state['executionId']}", after=self._seen, wait=60):
                self._seen, name = event["id"], event["kind"].removeprefix("execution.")
                if name == "execution-complete":
                    return
                yield name, event["data"], event["time"]


def summary(state: State) -> str:
    name, tasks = state["executionId"], state["tasks"]
    shown = tasks if len(tasks) <= _MOST_ROWS else [t for t in tasks if t["phase"] or _has_failed(t)][:_MOST_ROWS]
    rows = [["TASK", "STATUS", "ATTEMPTS", "TIME", ""]]
    for task in shown:
        attempts = str(task["attempts"][-1]["number"]) if task["attempts"] else ""
        took = output.span(task["ended"] - task["started"]) if task["started"] and task["ended"] else ""
        said = output.line(task["error"] or task["output"], 70)
        rows.append([output.line(task["id"], 40), task["phase"] or task["state"], attempts, took, said])
    counts = ", ".join(f"{number} {word}" for word, number in Counter(state["taskStatuses"].values()).items())
    steps = [["Details:", f"minionry workflow show {name} TASK"]]
    if state["status"] == "running":
        steps.append(["Follow:", f"minionry workflow wait {name}"])
    else:
        steps.append(["Files:", f"minionry workflow deliverables {name}"])
    if state["branch"] and state["status"] != "running":
        steps += [["Review:", f"git diff {state['base'][:12]} {state['branch']}"], ["Land:", f"minionry land {name}"]]
    heading = f"{output.line(state['name'], 60)}: {state['status']} ({counts})"
    parts = [output.table(rows) if shown else "", heading, output.safe(state["error"] or ""), output.table(steps)]
    return "\n\n".join(filter(None, parts))
