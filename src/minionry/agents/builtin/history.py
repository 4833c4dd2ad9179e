"""A conversation with a model: one line of JSON for each step, added as it happens."""

import secrets
from collections.abc import Sequence
from dataclasses import replace

from pydantic import ValidationError
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)

from minionry.agents.builtin.sessions import session_file
from minionry.agents.protocol import Image
from minionry.agents.turn import sendable
from minionry.errors import MinionryError
from minionry.files import write_atomically
from minionry.home import Home

_INTERRUPTED = "This call was interrupted. It may have done all, some or none of its work."

ModelMessagesTypeAdapter.rebuild()  # or a first burst of chats would build it in each of their threads


class History:
    """`load` and `save` block. Without a home it lives in memory only."""

    def __init__(self, home: Home | None, session: str | None) -> None:
        self.session = session or secrets.token_hex(12)
        self.messages: list[ModelMessage] = []
        self._home = home
        self._loaded = session is None
        self._saved: list[ModelMessage] | None = None  # what the file is known to hold

    def load(self) -> None:
        if self._loaded:
            return
        hint = "start a new minion; this one's transcript stays"
        if self._home is None:
            raise MinionryError("the conversation was not kept", hint)
        path = session_file(self._home, self.session)
        try:
            *lines, _torn = path.read_bytes().split(b"\n")
            self.messages = [message for line in lines for message in ModelMessagesTypeAdapter.validate_json(line)]
        except OSError as error:
            raise MinionryError(f"cannot read the conversation in {path}: {error.strerror}", hint) from error
        except ValidationError as error:
            raise MinionryError(f"the conversation in {path} is damaged", hint) from error
        self._loaded = True

    def save(self) -> None:
        if self._home is None:
            return
        path, messages = session_file(self._home, self.session), list(self.messages)
        saved, self._saved = self._saved, None
        try:
            if saved is not None and messages[: len(saved)] == saved and path.exists():
                with open(path, "a", encoding="utf-8") as file:
                    file.write(_lines(messages[len(saved) :]))
            else:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_atomically(path, _lines(messages))
        except OSError as error:
            hint = "make room there, or make it writable; then send the message again"
            raise MinionryError(f"cannot save the conversation in {path.parent}: {error.strerror}", hint) from error
        self._saved = messages

    def add_prompt(self, text: str, images: Sequence[Image] = ()) -> None:
        """The APIs refuse a conversation in which a call has no result, as after a crash or a stop."""
        open_calls: list[ToolCallPart] = []
        for message in self.messages:
            if isinstance(message, ModelResponse):
                open_calls = message.tool_calls
            elif isinstance(message.parts[0], ToolReturnPart):
                open_calls = open_calls[1:]  # results come in the order of the calls
        for call in open_calls:
            self.add_result(call, _INTERRUPTED, failed=True)
        pictures = [BinaryContent(image.content, media_type=image.media_type) for image in images]
        self.messages.append(ModelRequest([UserPromptPart([sendable(text), *pictures] if images else sendable(text))]))

    def add_result(self, call: ToolCallPart, text: str, *, failed: bool) -> None:
        # Not `outcome="failed"`, with which chat completions wrap the text in JSON and escape every line of it.
        content = sendable(f"Error: {text}" if failed else text)
        self.messages.append(ModelRequest([ToolReturnPart(call.tool_name, content, call.tool_call_id)]))


def alternating(messages: list[ModelMessage]) -> list[ModelMessage]:
    """Join what follows one another from our side. Some local models' templates refuse two prompts in a row."""
    joined: list[ModelMessage] = []
    for message in messages:
        if joined and isinstance(last := joined[-1], ModelRequest) and isinstance(message, ModelRequest):
            before, part = last.parts[-1], message.parts[0]
            if isinstance(before, UserPromptPart) and isinstance(part, UserPromptPart):
                joined[-1] = ModelRequest([*last.parts[:-1], _together(before, part)])
            else:
                joined[-1] = ModelRequest([*last.parts, part])
        elif message.parts:
            joined.append(message)
    return joined


def pieces(prompt: UserPromptPart) -> Sequence[UserContent]:
    return [prompt.content] if isinstance(prompt.content, str) else prompt.content


def _together(first: UserPromptPart, second: UserPromptPart) -> UserPromptPart:
    if isinstance(first.content, str) and isinstance(second.content, str):
        return replace(second, content=f"{first.content}\n\n{second.content}")
    return replace(second, content=[*pieces(first), *pieces(second)])


def _lines(messages: list[ModelMessage]) -> str:
    return "".join(f"{ModelMessagesTypeAdapter.dump_json([message]).decode()}\n" for message in messages)
