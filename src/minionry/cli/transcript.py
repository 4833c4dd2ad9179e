"""Showing a minion's events as text."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from minionry.cli import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TextIO


def action(approval: dict[str, Any]) -> str:
    """All of what would be done: the user must see what they approve."""
    if approval["command"]:
        return output.visible(f"run {approval['command']}")
    if _is_about_files(approval):
        return output.visible(f"{approval['kind']} {', '.join(approval['paths'])}")
    return output.visible(" ".join(filter(None, (approval["title"], approval["input"], *approval["paths"]))))


def _is_about_files(approval: dict[str, Any]) -> bool:
    return bool(approval["paths"]) and not approval["input"] and approval["kind"] != "other"


def request(name: str, approval: dict[str, Any], with_commands: bool) -> str:
    text = f"{name} wants to {'' if approval['command'] or _is_about_files(approval) else 'use '}{action(approval)}"
    always = " [--always]" * approval["can_remember"]
    commands = f"\n  allow:  minionry minion approve {name}{always}\n  refuse: minionry minion deny {name}"
    return text + commands * with_commands


def call(tool: dict[str, Any]) -> str:
    """Some agents' titles name no file, and some nothing else."""
    names = [os.path.basename(path) for path in tool["paths"]]
    if tool["command"] or not names:
        return str(tool["command"] or tool["title"])
    if not any(name in tool["title"] for name in names):
        return f"{tool['title']}: {', '.join(names)}"
    return str(f"{tool['kind']} {tool['title']}" if tool["paths"][0].endswith(tool["title"]) else tool["title"])


class Printer:
    """The agent's own words go to `words`, and everything about them to `remarks`."""

    def __init__(self, name: str, words: TextIO, remarks: TextIO, only_turn: int | None = None) -> None:
        self._name = name
        self._words = words
        self._remarks = remarks
        self._only_turn = only_turn
        self._showing = only_turn is None
        self._mid_line = False

    def show(self, event: dict[str, Any]) -> None:
        kind, data, whole = event["kind"], event["data"], self._only_turn is None
        if kind in ("turn.started", "turn.ended") and not whole:
            self._showing = kind == "turn.started" and data["turn"] == self._only_turn
        elif not self._showing:
            return
        elif kind == "minion.text":
            print(text := output.safe(data["text"]), end="", file=self._words, flush=True)
            self._mid_line = not text.endswith("\n") if text else self._mid_line
        elif kind == "minion.tool" and data["status"] in ("completed", "failed"):
            self._remark(f"  [{output.line(call(data))}{': failed' * (data['status'] == 'failed')}]")
        elif kind == "minion.notice":
            self._remark(f"note: {output.safe(data['text'])}")
        elif kind == "comm.sent":
            self._remark(f"  [{data['type']} to {data['recipient_name']}: {output.line(data['summary'])}]")
        elif kind == "turn.started":
            self._remark("\n".join(f"> {line}" for line in output.safe(data["prompt"]).split("\n")))
        elif kind == "minion.asks" and whole:
            self._remark(f"  [{request(self._name, data, with_commands=False)}]")
        elif kind == "minion.answered" and whole:
            self._remark(f"  [{({True: 'allowed', False: 'refused', None: 'not answered'})[data['allowed']]}]")
        elif kind == "turn.ended":
            self._remark(f"[{data['state']}{': ' + output.safe(data['error']) if data['error'] else ''}]\n")

    def end_line(self) -> None:
        if self._mid_line:
            print(file=self._words, flush=True)
            self._mid_line = False

    @contextmanager
    def pause(self) -> Iterator[None]:
        self.end_line()
        yield

    def _remark(self, text: str) -> None:
        self.end_line()
        print(text, file=self._remarks, flush=True)
