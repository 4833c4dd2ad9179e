"""OpenAI's chat completions, answered by an agent that works in the caller's directory."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from minionry.agents.protocol import Outcome, Reply, Text, Usage
from minionry.app import chatting
from minionry.app.chatting import Chat, Remark
from minionry.config import Text as PlainText
from minionry.errors import Fault, MinionryError
from minionry.minions.budgets import OverBudgetError
from minionry.server.asking import Services, disconnection
from minionry.server.guard import openai_error
from minionry.server.translation import ClientPath, in_prose


class ChatError(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class ChatRefusal(BaseModel):
    error: ChatError


router = APIRouter(
    prefix="/v1", tags=["chat"], responses={"4XX": {"model": ChatRefusal}, "5XX": {"model": ChatRefusal}}
)
Json = dict[str, Any]

_HEARTBEAT_SECONDS = 10
_FINAL = {"X-Should-Retry": "false"}
# Most clients send some of these unasked. They tune a single call to a model, and an agent makes its own calls.
_HINTS = {
    *("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty", "seed", "reasoning_effort"),
    *("max_tokens", "max_completion_tokens", "verbosity", "parallel_tool_calls", "service_tier", "store"),
    *("user", "metadata", "safety_identifier", "prompt_cache_key", "tool_parameters", "max_tool_calls"),
}
# The values with which a field asks for nothing.
_NEUTRAL: dict[str, list[object]] = {
    "n": [1],
    "tool_choice": ["auto", "none"],
    "response_format": [{"type": "text"}],
    "modalities": [["text"]],
}


def _text_of(content: object) -> object:
    if not isinstance(content, list):
        return "" if content is None else content
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise ValueError("only text is supported; put other material in the working directory, and name the file")
    return "\n".join(part["text"] for part in content)


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[PlainText, BeforeValidator(_text_of)] = ""


class StreamOptions(BaseModel):
    include_usage: bool = False


class Completion(BaseModel):
    model_config = ConfigDict(extra="allow")

    model: PlainText = Field(default="", description="An agent's name. Any other gets the default agent.")
    messages: list[ChatMessage] = Field(min_length=1, max_length=10_000)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    working_directory: ClientPath | None = Field(default=None, description="Default: an empty scratch folder.")
    enable_tools: bool = True

    def as_request(self) -> chatting.Request:
        extra = self.model_extra or {}
        if refused := [
            k for k, value in extra.items() if value and k not in _HINTS and value not in _NEUTRAL.get(k, [])
        ]:
            hint = "leave it out: the agent brings its own tools, and answers once, in text"
            raise MinionryError(f"cannot honour {', '.join(name[:40] for name in refused[:5])}", hint, Fault.INVALID)
        system = [message.content for message in self.messages if message.role in ("system", "developer")]
        history = [(str(m.role), m.content) for m in self.messages if m.role in ("user", "assistant")]
        if not history or history[-1][0] != "user" or not history[-1][1].strip():
            raise MinionryError("there is nothing to answer", "end messages with one from the user", Fault.INVALID)
        tools = self.enable_tools and extra.get("tool_choice") != "none"
        return chatting.Request(self.model, "\n\n".join(system), history, self.working_directory or None, tools)


@router.get("/models")
def list_models(app: Services) -> Json:
    models = [{"id": name, "object": "model", "created": 0, "owned_by": "minionry"} for name in chatting.agents(app)]
    return {"object": "list", "data": models}


@router.get("/models/{name:path}")
def show_model(app: Services, name: str) -> Json:
    found: list[Json] = [model for model in list_models(app)["data"] if model["id"] == name]
    if not found:
        raise MinionryError(f'there is no model "{name[:80]}"', "GET /v1/models lists them", Fault.NOT_FOUND)
    return found[0]


@router.post("/chat/completions", responses={200: {"content": {"text/event-stream": {}}}})
async def complete_chat(app: Services, body: Completion, request: Request) -> Response:
    """A client that disconnects cancels the turn."""
    try:
        chat = await Chat.start(app, body.as_request())
    except OverBudgetError as error:
        return JSONResponse(openai_error(429, error.message, error.hint), 429, _FINAL)
    listening = disconnection(request)
    listening.add_done_callback(lambda _: chat.close())
    head = {"id": f"chatcmpl-{chat.minion.id}", "created": int(time.time()), "model": chat.minion.agent}
    head["working_directory"] = str(chat.minion.working_directory)
    if body.stream:
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        frames = _frames(chat, head | {"object": "chat.completion.chunk"}, with_usage, listening)
        return StreamingResponse(frames, media_type="text/event-stream", headers={"Cache-Control": "no-cache"})

    remarks = []
    while not isinstance(update := await chat.updates.get(), Reply):
        if isinstance(update, Remark) and update.lasting:
            remarks.append(f"> {in_prose(update.text)}\n\n")
    listening.cancel()
    if update.outcome is not Outcome.COMPLETED:
        # OpenAI's clients would send it again, and the agent would do its work twice.
        return JSONResponse(_failure(update), 502, _FINAL)
    message = {"role": "assistant", "content": "".join(remarks) + update.text}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    return JSONResponse(head | {"object": "chat.completion", "choices": choices, "usage": _usage(update.usage)})


async def _frames(chat: Chat, head: Json, with_usage: bool, listening: asyncio.Future[Any]) -> AsyncIterator[str]:
    def frame(delta: Json, finish: str | None = None, **more: object) -> str:
        return _data(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more})

    try:
        yield frame({"role": "assistant", "content": ""})
        gap = ""
        while True:
            try:
                async with asyncio.timeout(_HEARTBEAT_SECONDS):
                    update = await chat.updates.get()
            except TimeoutError:
                yield ": waiting\n\n"
                continue
            if isinstance(update, Reply):
                break
            if isinstance(update, Text):
                yield frame({"reasoning_content" if update.thought else "content": update.text})
                gap = gap if update.thought else "\n\n"
            else:
                yield frame({"content": f"{gap}> {in_prose(update.text)}\n\n"})
                gap = ""
        if update.outcome is not Outcome.COMPLETED:
            # As text too, for clients that read nothing else.
            yield frame({"content": f"{gap}> Failed: {chatting.code(in_prose(update.error or ''))}\n"})
            yield _data(_failure(update))
        elif with_usage:
            yield frame({}, "stop")
            yield _data(head | {"choices": [], "usage": _usage(update.usage)})
        else:
            yield frame({}, "stop", usage=_usage(update.usage))
        yield "data: [DONE]\n\n"
    finally:
        listening.cancel()


def _data(value: Json) -> str:
    return f"data: {json.dumps(value)}\n\n"


def _failure(reply: Reply) -> Json:
    said = f"\n{reply.text[-2000:]}" if reply.text.strip() else ""
    return openai_error(502, f"{reply.error}{said}", reply.hint or "")


def _usage(usage: Usage) -> Json:
    read, written = usage.input_tokens or 0, usage.output_tokens or 0
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
