"""The live view of an execution: one line for each task, with its phase."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from rich.console import Group, RenderableType
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from minionry.cli import output
from minionry.cli.live import View

_MARKS = {"completed": ("✓", "green"), "failed": ("✗", "red"), "skipped": ("-", "dim"), "pending": ("·", "dim")}
_URGENCY = {"executing": 0, "failed": 1, "pending": 2, "completed": 3, "skipped": 4}


@dataclass
class _Row:
    title: str
    state: str
    phase: str = ""
    attempt: int = 1
    remark: str = ""
    started: float | None = None
    ended: float | None = None


class TaskBoard(View):
    def __init__(self, state: dict[str, Any]) -> None:
        self._heading = output.line(state["name"], 60)
        self._rows = {task["id"]: _Row(task["title"], task["state"]) for task in state["tasks"]}
        self._last = _Row("Merging the results", "executing", "resolving")
        self._spinner = Spinner("dots", style="cyan")
        super().__init__()

    def show(self, name: str, data: dict[str, Any], when: float) -> None:
        row = self._rows.get(data.get("taskId", ""))
        if row is None and name == "merge-start":
            row, self._last.started = self._last, self._last.started or when
        if row is None:
            return
        row.phase, row.attempt = data.get("phase", row.phase), data.get("attemptNumber", row.attempt)
        row.remark = data.get("message", "")
        if name == "task-start":
            row.state, row.phase, row.started = "executing", "preparing", when
        elif name == "task-complete":
            row.state, row.ended = "completed" if data["status"] == "success" else "failed", when
        elif name == "task-skip":
            row.state = "skipped"

    def _draw(self) -> RenderableType:
        rows, room = list(self._rows.values()), max(self._console.height - 4, 3)
        states = Counter(row.state for row in rows)
        counts = ", ".join(f"{states[state]} {state}" for state in _URGENCY if states[state])
        if len(rows) > room:
            shown = sorted(range(len(rows)), key=lambda index: _URGENCY[rows[index].state])[:room]
            rows = [rows[index] for index in sorted(shown)]
        table = Table.grid(padding=(0, 2), expand=True)
        for width, ratio in ((None, None), (self._console.width // 3, None), (None, None), (None, None), (None, 1)):
            table.add_column(no_wrap=True, overflow="ellipsis", max_width=width, ratio=ratio)
        for row in [*rows, self._last] if self._last.started else rows:
            mark = Text(*_MARKS[row.state]) if row.state in _MARKS else self._spinner
            phase = row.phase if row.state == "executing" else row.state
            phase += f", attempt {row.attempt}" * (row.attempt > 1)
            elapsed = output.span((row.ended or time.time()) - row.started) if row.started else ""
            title, remark = Text(output.line(row.title), "bold"), Text(output.line(row.remark), "dim")
            table.add_row(mark, title, Text(phase), Text(elapsed, "dim"), remark)
        return Group(Text(f"{self._heading}: {counts}", no_wrap=True, overflow="ellipsis"), table)
