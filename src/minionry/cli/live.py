"""The live view of a run: one line for each minion, saying what it is doing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from minionry.cli import output, transcript

_MARKS = {"completed": ("✓", "green"), "failed": ("✗", "red"), "cancelled": ("■", "yellow"), "asks": ("?", "yellow")}


class _Row:
    def __init__(self, name: str) -> None:
        self.name = name
        self.state = "working"
        self.activity = "starting"
        self.said = ""
        self.started = time.monotonic()
        self.ended: float | None = None
        self.spinner = Spinner("dots", style="cyan")


class View:
    """A picture that is drawn again and again below the terminal's text, and leaves nothing behind."""

    def __init__(self) -> None:
        self._live = self._new_view()

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    @contextmanager
    def pause(self) -> Iterator[None]:
        self._live.stop()
        try:
            yield
        finally:
            # A Live that is started again would first erase as many lines as it last drew.
            self._live = self._new_view()
            self._live.start()

    def _new_view(self) -> Live:
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        return Live(console=self._console, get_renderable=self._draw, transient=True, refresh_per_second=10)

    def _draw(self) -> RenderableType:
        raise NotImplementedError


class Board(View):
    def __init__(self) -> None:
        self._rows: dict[str, _Row] = {}
        self._waiting = Spinner("dots", "Preparing workspaces", style="cyan")
        super().__init__()

    def add(self, minion: dict[str, Any]) -> None:
        self._rows = {**self._rows, minion["id"]: _Row(minion["name"])}

    def show(self, event: dict[str, Any]) -> None:
        kind, data = event["kind"], event["data"]
        if event["subject"] not in self._rows:
            self.add({"id": event["subject"], "name": f"+ {data.get('name', '')}"})  # a child
        row = self._rows[event["subject"]]
        if kind == "turn.started":
            row.state, row.ended, row.said = "working", None, ""
        elif kind == "minion.changed" and data["state"] in ("queued", "paused"):
            row.activity = data["state"]
        elif kind == "minion.text":
            row.said = (row.said + data["text"])[-2000:]
            row.activity = output.safe(row.said).strip().rpartition("\n")[2][-200:]
        elif kind == "minion.thought":
            row.activity = "thinking"
        elif kind == "minion.tool":
            row.said, row.activity = "", transcript.call(data)
        elif kind in ("minion.asks", "minion.answered"):
            row.state = "asks" if kind == "minion.asks" else "working"
        elif kind == "turn.ended":
            row.state, row.ended, row.activity = data["state"], time.monotonic(), data["error"] or row.activity

    def _draw(self) -> Table | Spinner:
        if not self._rows:
            return self._waiting
        table = Table.grid(padding=(0, 2), expand=True)
        for ratio in (None, None, None, 1):
            table.add_column(no_wrap=True, overflow="ellipsis", ratio=ratio)
        for row in self._rows.values():
            mark = Text(*_MARKS[row.state]) if row.state in _MARKS else row.spinner
            elapsed = output.span((row.ended or time.monotonic()) - row.started)
            table.add_row(mark, Text(row.name, "bold"), Text(elapsed, "dim"), Text(output.line(row.activity)))
        return table
