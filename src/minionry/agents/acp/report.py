"""What an agent reports during one turn: passing it on, answering its requests, and judging how the turn ended."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from minionry.agents.acp.link import Json, table, tables
from minionry.agents.acp.tool_calls import ToolCalls
from minionry.agents.protocol import Launch, Text, ToolCall, ToolStatus
from minionry.agents.recipes import Recipe
from minionry.agents.turn import ReplyText
from minionry.errors import MinionryError

NO_ANSWER: Json = {"outcome": {"outcome": "cancelled"}}
_log = logging.getLogger(__name__)
_REMEMBERED_CALLS = 100  # that have ended: a late piece may follow, and a turn of hours must not keep them all
_CARRY_ON = "send a message that tells it to carry on"
_EARLY_ENDS = {
    "refusal": ("'s model refused the request", "reword the request, or use another model"),
    "max_tokens": ("'s answer was cut off at the model's limit on tokens", _CARRY_ON),
    "max_turn_requests": (" reached its limit on model calls in one turn", _CARRY_ON),
    "cancelled": (" cancelled the turn by itself", _CARRY_ON),
}


class Report:
    def __init__(self, recipe: Recipe, launch: Launch, on_activity: Callable[[], Awaitable[None]]) -> None:
        self.text = ReplyText(launch)
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self._name = recipe.name
        self._sandboxed = recipe.sandboxed
        self._launch = launch
        self._on_activity = on_activity
        self._tools = ToolCalls(recipe, launch.directory, {**launch.environment, **recipe.env}.get("HOME"), launch.team)
        self._calls: dict[str, ToolCall] = {}
        self._ended: dict[str, None] = {}  # in the order in which they did
        self._questions: set[asyncio.Future[bool]] = set()
        self._in_order = asyncio.Lock()  # requests arrive in tasks of their own
        self._asking = True
        self._last_words = ""
        self._separator = ""  # keeps the words before a tool call from running into those after it
        self._rejected: ToolCall | None = None  # since it last spoke
        self._broken = False

    async def take(self, update: Json) -> None:
        async with self._in_order:
            await self._take(update)

    async def _take(self, update: Json) -> None:
        match update:
            case {"content": {"text": str(text)}, "_meta": {"parentToolCallId": str()}} if text:
                await self._launch.on_update(Text(text, thought=True))  # a sub-agent's words are not the reply
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}} if text:
                await self._on_activity()
                await self.text.add(self._separator + text)
                self._separator = ""
                if text.strip():
                    self._last_words, self._rejected = text, None
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": str(text)}} if text:
                await self._launch.on_update(Text(text, thought=True))
            case {"sessionUpdate": "notice", "title": str(title)}:
                words = ": ".join(filter(None, (title, str(update.get("description") or ""))))
                await self._launch.on_update(Text(words + "\n", thought=True))
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                await self._show(self._tools.merge(update))
            case {"_meta": {"codex": {"threadStatus": {"type": str(status)}}}}:
                # The only sign that Codex's model failed: the error follows as text, and the turn ends normally.
                self._broken = status == "systemError" or (self._broken and status != "active")
        # Qwen counts each model call here, and nothing at the end.
        if usage := table(update, "_meta", "usage"):
            self._count(usage)

    async def ask(self, request: Json) -> Json:
        """Put a request for permission to the listener. Never "always": the agent would then stop asking us."""
        async with self._in_order:
            call = self._tools.merge(table(request, "toolCall"))
            await self._show(call)
        if not self._asking:
            return NO_ANSWER
        question = asyncio.ensure_future(self._launch.on_permission(call))
        self._questions.add(question)
        try:
            await asyncio.wait((question,))
        finally:
            question.cancel()
            self._questions.discard(question)
        if question.cancelled():
            return NO_ANSWER
        if error := question.exception():
            _log.error("could not decide on a tool call, so it is denied", exc_info=error)
        kind = "allow_once" if not error and question.result() else "reject_once"
        option = next((option for option in tables(request, "options") if option.get("kind") == kind), None)
        if option is None or kind == "reject_once":
            self._rejected = call
        elif self._sandboxed and call.kind == "edit":
            await asyncio.to_thread(_make_folders, call)
        return {"outcome": {"outcome": "selected", "optionId": option.get("optionId")}} if option else NO_ANSWER

    async def withdraw_questions(self) -> None:
        self._asking = False
        for question in self._questions:
            question.cancel()
        if self._questions:
            await asyncio.wait(self._questions, timeout=0.2)

    async def fail_open_calls(self) -> None:
        for call in list(self._calls.values()):
            if call.status in (ToolStatus.PENDING, ToolStatus.RUNNING):
                await self._show(replace(call, status=ToolStatus.FAILED))

    def count_turn(self, answer: Json) -> None:
        if usage := table(answer, "usage"):
            self.input_tokens = self.output_tokens = None
            self._count(usage)

    def conclude(self, answer: Json, *, may_be_silent: bool) -> None:
        """Take in the answer to the prompt, and raise unless the agent finished its work."""
        self.count_turn(answer)
        reason = str(answer.get("stopReason"))
        if self._broken:
            raise MinionryError(f"{self._name} failed: {self._last_words.strip()}", "send the message again")
        if self._rejected and reason in ("end_turn", "cancelled"):
            raise MinionryError(
                f"{self._name} stopped because it was denied: {self._rejected.command or self._rejected.title}",
                "send a message that says what to do instead",
            )
        if reason != "end_turn":
            what, hint = _EARLY_ENDS.get(reason, (f" stopped for an unknown reason ({reason})", _CARRY_ON))
            raise MinionryError(self._name + what, hint)
        if not (self._last_words or self._calls or may_be_silent):
            raise MinionryError(
                f"{self._name} ended its turn without saying or doing anything",
                "its model may have refused: reword the request, or send it again",
            )

    async def _show(self, call: ToolCall) -> None:
        await self._on_activity()
        if call.id not in self._calls and self._last_words and not self._last_words.endswith("\n"):
            self._separator = "\n\n"
        before, self._calls[call.id] = self._calls.get(call.id), call
        # A call is sent whole, so following each line of a build's output would send megabytes.
        if before and call.status is ToolStatus.RUNNING:
            before = replace(before, output=call.output)
        if call.status in (ToolStatus.COMPLETED, ToolStatus.FAILED):
            self._ended[call.id] = None
            if len(self._ended) > _REMEMBERED_CALLS:
                del self._ended[oldest := next(iter(self._ended))], self._calls[oldest]
                self._tools.forget(oldest)
        if before != call:
            await self._launch.on_update(call)

    def _count(self, usage: Json) -> None:
        counts = {key: value for key, value in usage.items() if isinstance(value, int)}
        read = sum(counts.get(key, 0) for key in ("inputTokens", "cachedReadTokens", "cachedWriteTokens"))
        written = counts.get("outputTokens", 0)
        # Agents differ on whether input includes cached tokens and output includes thoughts. The total settles both.
        if (total := counts.get("totalTokens", 0)) >= written + counts.get("inputTokens", 0):
            read = min(read, total - written)
            written = total - read
        self.input_tokens = (self.input_tokens or 0) + read
        self.output_tokens = (self.output_tokens or 0) + written


def _make_folders(call: ToolCall) -> None:
    """Codex's sandbox opens up for the approved files alone, so it cannot make the folders that they go in."""
    for path in call.paths:
        with suppress(OSError):  # Codex meets the same error, and tells its model
            path.parent.mkdir(parents=True, exist_ok=True)
