"""Getting the model's next answer: streamed, tried again while that may help, and cut to fit its context."""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import httpx2
from pydantic_ai import exceptions as failures
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelResponse,
    ModelResponsePart,
    ModelResponseStreamEvent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from minionry.agents.builtin import context
from minionry.agents.builtin.endpoint import Endpoint, NoKeyError
from minionry.agents.builtin.history import History, alternating
from minionry.agents.builtin.models import model_for
from minionry.agents.protocol import Launch, Text, Usage
from minionry.agents.turn import OVERFLOW, ReplyText, sendable
from minionry.errors import MinionryError
from minionry.processes import Environment

FIRST_WAIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 120.0
_RETRIES = {  # rate limits are counted by the minute; a server that is not there is worth little waiting
    failures.ModelRateLimitError: 8,
    failures.ModelUnavailableError: 6,
    failures.ModelServerError: 4,
    failures.ModelConnectionError: 2,
    failures.ModelEmptyResponseError: 2,
}


class TooLongError(MinionryError):
    """The prompt does not fit, even with all else left out."""


@dataclass
class Meter:
    """What a turn has said and used."""

    text: ReplyText
    usage: Usage = field(default_factory=Usage)
    spoke: bool = False


@dataclass
class Asker:
    launch: Launch
    endpoint: Endpoint
    environment: Environment
    instructions: str
    tools: list[ToolDefinition]
    history: History
    meter: Meter
    room: int | None  # the characters that the conversation may take, where known
    _said: list[str] = field(default_factory=list)  # of the present answer

    async def ask(self) -> ModelResponse:
        """The answer is added to the history, and so is as much as was said of one that fails or is stopped."""
        messages, retries = self.history.messages, 0
        if self.room is not None and context.size(*messages) > self.room:
            messages = await asyncio.to_thread(context.shrink, messages, self.room)
        self._said = []
        try:
            while True:
                try:
                    response = await self._stream(messages)
                except MinionryError:
                    raise
                except Exception as error:  # an answer in an unexpected shape can cause any kind
                    if not self._said and _is_overflow(error):
                        messages = await self._shrink(messages)
                    elif not self.endpoint.responses and "/v1/responses" in str(error):
                        self.endpoint = replace(self.endpoint, responses=True)  # a gateway, passing on OpenAI's advice
                    elif not self._said and retries < _retries_for(error):
                        await self._wait(error, retries := retries + 1)
                    else:
                        raise _explained(error, self.endpoint) from error
                else:
                    self.history.messages = [*messages, response]
                    return response
        except BaseException:
            if self._said:
                self.history.messages = [*messages, ModelResponse([TextPart(sendable("".join(self._said)))])]
            raise

    async def _stream(self, messages: list[ModelMessage]) -> ModelResponse:
        parts = [InstructionPart(self.instructions)]
        parameters = ModelRequestParameters(function_tools=self.tools, instruction_parts=parts)
        model = await model_for(self.endpoint, self.environment)
        request = model_request_stream(model, alternating(messages), model_request_parameters=parameters)
        async with request as stream:
            try:
                async for event in stream:
                    await self._pass_on(event)
            finally:
                self._count(response := stream.get())
        return replace(response, parts=list(map(_sendable_part, response.parts)))

    async def _pass_on(self, event: ModelResponseStreamEvent) -> None:
        match event:
            case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                if text and (self._said or text.strip()):
                    apart = "\n\n" if self.meter.spoke and not self._said else ""
                    self._said.append(text)
                    self.meter.spoke = True
                    await self.meter.text.add(apart + sendable(text))
            case (
                PartStartEvent(part=ThinkingPart(content=thought))
                | PartDeltaEvent(delta=ThinkingPartDelta(content_delta=thought))
            ) if thought:
                await self.launch.on_update(Text(sendable(thought), thought=True))

    def _count(self, response: ModelResponse) -> None:
        before, used = self.meter.usage, response.usage
        if not used.total_tokens:
            return
        dollars = before.dollars
        if not self.endpoint.own_server:
            with suppress(LookupError, ValueError):
                dollars = (dollars or 0) + float(response.cost().total_price)
        tokens = (before.input_tokens or 0) + used.input_tokens, (before.output_tokens or 0) + used.output_tokens
        self.meter.usage = Usage(*tokens, dollars)

    async def _shrink(self, messages: list[ModelMessage]) -> list[ModelMessage]:
        refused = context.size(*messages)
        shorter = await asyncio.to_thread(context.shrink, messages, refused)
        if context.size(*shorter) >= refused:
            message = f"the message does not fit in the context window of {self.endpoint.model}"
            raise TooLongError(message, "shorten it, or give the model a larger window")
        return shorter

    async def _wait(self, error: Exception, attempt: int) -> None:
        asked = error.retry_after if isinstance(error, failures.ModelAPIError) else None
        # At random, or agents that were refused together would return together.
        usual = FIRST_WAIT_SECONDS * min(2 ** (attempt - 1), 30) * random.uniform(0.75, 1.25)
        seconds = min(max(asked or 0, usual), _LONGEST_WAIT_SECONDS)
        note = f"[{_explained(error, self.endpoint).message}; trying again in {seconds:.0f} s]\n"
        await self.launch.on_update(Text(note, thought=True))
        await asyncio.sleep(seconds)


def _sendable_part(part: ModelResponsePart) -> ModelResponsePart:
    texts: dict[str, Any] = {name: sendable(value) for name, value in vars(part).items() if isinstance(value, str)}
    return replace(part, **texts)


def _retries_for(error: Exception) -> int:
    return next((count for kind, count in _RETRIES.items() if isinstance(error, kind)), 0)


def _is_overflow(error: Exception) -> bool:
    if isinstance(error, failures.ModelContextWindowExceededError):
        return True
    if not isinstance(error, failures.ModelHTTPError) or error.status_code == 429:
        return False
    # The library knows the providers' wording, and not that of every local server.
    return error.status_code == 413 or bool(OVERFLOW.search(str(error.body)))


def _explained(error: Exception, endpoint: Endpoint) -> MinionryError:
    said = getattr(error, "body", None) or str(error)
    while isinstance(said, dict) and (inner := said.get("error") or said.get("message")):
        said = inner
    words = sendable(str(said))
    words = context.clip(words.replace(endpoint.key, "[the key]") if len(endpoint.key) > 8 else words, 600)
    status = error.status_code if isinstance(error, failures.ModelHTTPError) else None
    if status == 401 or isinstance(error, failures.ModelAuthenticationError):
        what = "refused the key" if endpoint.key else "needs a key"
        return NoKeyError(f"{endpoint.host} {what}: {words}", endpoint.key_hint)
    if isinstance(error, failures.ModelConnectionError | httpx2.HTTPError):
        hint = "check that the server runs at that address, then send the message again"
        return MinionryError(f"the connection to {endpoint.host} failed: {words}", hint)
    hint = "send the message again once that is put right"
    if status == 404:
        hint = "check the model's name, and base_url, which for openai: usually ends with /v1"
    return MinionryError(f"{endpoint.model} at {endpoint.host} failed{f' ({status})' if status else ''}: {words}", hint)
