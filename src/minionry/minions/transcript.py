"""Writing what an agent says and does to the event log, which is the minion's transcript."""

import asyncio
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
_MOST_TEXT = 8000  # in one event, since a client that stops reading holds on to a page of 500
_MOST_TOOL_TEXT = 20_000


class Transcript:
    def __init__(self, store: Store, minion: Minion) -> None:
        self.watchers: list[Callable[[str, dict[str, JsonValue]], None]] = []  # they hear of all but text
        self._store = store
        self._minion = minion
        self._in_order = asyncio.Lock()
        self._text: Text | None = None
        self._timer: asyncio.Task[None] | None = None
        self._tools: dict[str, tuple[str, str]] = {}

    async def add(self, update: Text | ToolCall) -> None:
        if isinstance(update, ToolCall):
            return await self._add_tool(update)
        if self._text and self._text.thought != update.thought:
            await self.flush()
        self._text = replace(update, text=(self._text.text if self._text else "") + update.text)
        if len(self._text.text) > _MOST_GATHERED:
            await self.flush()
        elif self._timer is None:
            self._timer = asyncio.create_task(self._flush_soon())
        return None

    async def note(self, kind: str, /, **data: JsonValue) -> None:
        await self.flush()
        await self._write(kind, data)
        for watcher in self.watchers:
            watcher(kind, data)

    async def flush(self) -> None:
        text, self._text = self._text, None
        if text:
            starts = range(0, len(text.text), _MOST_TEXT)
            pieces: list[dict[str, JsonValue]] = [{"text": text.text[at : at + _MOST_TEXT]} for at in starts]
            await self._write("thought" if text.thought else "text", *pieces)
        else:
            async with self._in_order:  # the timer's write may still be on its way
                pass

    async def _flush_soon(self) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        self._timer = None
        with suppress(MinionryError):  # a full disk fails the turn at its next write
            await self.flush()

    async def _add_tool(self, call: ToolCall) -> None:
        # A running command's output grows with each update. The last update has it all.
        if self._tools.get(call.id) != (call.title, call.status):
            self._tools[call.id] = (call.title, call.status)
            if call.status in (ToolStatus.COMPLETED, ToolStatus.FAILED):
                del self._tools[call.id]
            short = replace(call, input=call.input[:_MOST_TOOL_TEXT], output=call.output[-_MOST_TOOL_TEXT:])
            await self.note("tool", **to_jsonable_python(short))

    async def _write(self, kind: str, *events: dict[str, JsonValue]) -> None:
        minion = self._minion

        def write() -> None:
            with speaking(Speaker(minion.id, minion.parent is not None)), self._store.write() as transaction:
                for data in events:
                    transaction.emit(f"minion.{kind}", minion.project, minion.id, **data)

        async with self._in_order:
            await asyncio.to_thread(write)
