"""Writing what an agent says and does to the event log, which is the minion's transcript."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from minionry.agents.protocol import Text, ToolCall, ToolStatus
from minionry.errors import MinionryError
from minionry.minions.records import Minion
from minionry.store.database import Store
from minionry.store.feed import Speaker, speaking

_GATHER_SECONDS = 0.04  # tokens that arrive this close together become one event
_MOST_GATHERED = 64_000
_MOST_UNWRITTEN = 100  # events; the agent then waits for the disk, and its turn fails if that is full
_MOST_TEXT = 8000  # in one event, since a client that stops reading holds on to a page of 500
_MOST_TOOL_TEXT = 20_000


class Transcript:
    def __init__(self, store: Store, minion: Minion) -> None:
        self.watchers: list[Callable[[str, dict[str, JsonValue]], None]] = []  # they hear of all but text
        self._store = store
        self._minion = minion
        self._in_order = threading.Lock()
        self._unwritten: list[tuple[str, dict[str, JsonValue]]] = []
        self._text: Text | None = None
        self._timer: asyncio.Task[None] | None = None
        self._tools: dict[str, tuple[str, str]] = {}

    async def add(self, update: Text | ToolCall) -> None:
        if isinstance(update, ToolCall):
            return await self._add_tool(update)
        if self._text and self._text.thought != update.thought:
            self._close_text()
        self._text = replace(update, text=(self._text.text if self._text else "") + update.text)
        if len(self._text.text) > _MOST_GATHERED or len(self._unwritten) > _MOST_UNWRITTEN:
            await self.flush()
        elif self._timer is None:
            self._timer = asyncio.create_task(self._flush_soon())
        return None

    async def note(self, kind: str, /, **data: JsonValue) -> None:
        self._close_text()
        self._unwritten.append((kind, data))
        await self.flush()
        for watcher in self.watchers:
            watcher(kind, data)

    async def flush(self) -> None:
        """What a full disk refuses is written by the next call."""
        self._close_text()
        if self._unwritten:
            await asyncio.to_thread(self._write)

    def _close_text(self) -> None:
        if text := self._text:
            pieces = (text.text[start : start + _MOST_TEXT] for start in range(0, len(text.text), _MOST_TEXT))
            self._unwritten += [("thought" if text.thought else "text", {"text": piece}) for piece in pieces]
            self._text = None

    async def _flush_soon(self) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        self._timer = None
        with suppress(MinionryError):  # a full disk
            await self.flush()

    async def _add_tool(self, call: ToolCall) -> None:
        # A running command's output grows with each update. The last update has it all.
        if self._tools.get(call.id) != (call.title, call.status):
            self._tools[call.id] = (call.title, call.status)
            if call.status in (ToolStatus.COMPLETED, ToolStatus.FAILED):
                del self._tools[call.id]
            short = replace(call, input=call.input[:_MOST_TOOL_TEXT], output=call.output[-_MOST_TOOL_TEXT:])
            await self.note("tool", **to_jsonable_python(short))

    def _write(self) -> None:
        minion = self._minion
        with self._in_order:
            if batch := self._unwritten[:]:
                with speaking(Speaker(minion.id, minion.parent is not None)), self._store.write() as transaction:
                    for kind, data in batch:
                        transaction.emit(f"minion.{kind}", minion.project, minion.id, **data)
                del self._unwritten[: len(batch)]
