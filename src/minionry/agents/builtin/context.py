"""Making a conversation fit the model's context window. Sizes are in characters."""

from dataclasses import replace

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from minionry.agents.builtin.history import pieces

CHARACTERS_PER_TOKEN = 3  # code takes more tokens than prose
_TARGET = 0.6  # of the room: far enough that the provider's cache of the prompt serves many more steps
_ENOUGH = 0.85  # no step is dropped if cutting output gets it this far
_STUB = 300
_PER_PART = 40
_PER_IMAGE = 5000
_GAP = "[Older steps were dropped here to make room. Look at the files again for anything that you need from them.]"


def clip(text: str, limit: int, left_out: int = 0) -> str:
    """The start and the end, which is where errors are. `left_out` are already missing from the middle."""
    if len(text) <= limit and not left_out:
        return text
    half = min(limit, len(text)) // 2
    return f"{text[:half]}\n[{len(text) - 2 * half + left_out:,} characters left out]\n{text[len(text) - half :]}"


def size(*messages: ModelMessage) -> int:
    total = 0
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, ToolCallPart):
            total += _PER_PART + len(str(part.args))
        elif isinstance(part, UserPromptPart):
            total += _PER_PART + sum(len(piece) if isinstance(piece, str) else _PER_IMAGE for piece in pieces(part))
        elif isinstance(part, TextPart | ThinkingPart | ToolReturnPart):
            total += _PER_PART + len(str(part.content))
    return total


def shrink(messages: list[ModelMessage], room: int) -> list[ModelMessage]:
    """Give up the cheapest things first, oldest first: tools' output, then the model's steps, then earlier prompts.

    It ends well below `room`, unless the latest prompt, which stays whole, is too large for that.
    """
    steps: list[list[ModelMessage]] = []  # a prompt, or an answer with the results of its calls
    for message in messages:
        if isinstance(message, ModelRequest) and isinstance(message.parts[0], ToolReturnPart):
            steps[-1].append(message)
        else:
            steps.append([message])
    excess = size(*messages) - int(room * _TARGET)
    for step in steps[:-1]:
        if excess > 0:
            shorter = [_shortened(message, _STUB) for message in step]
            excess -= size(*step) - size(*shorter)
            step[:] = shorter
    if excess < room * (_ENOUGH - _TARGET):
        excess = 0

    *prompts, latest = (
        index for index, step in enumerate(steps) if isinstance(step[0], ModelRequest) and not _is_gap(step)
    )
    answers = [index for index, step in enumerate(steps[:-1]) if isinstance(step[0], ModelResponse)]
    # The first prompt usually states the task.
    for index in (*answers, *prompts[1:], *prompts[:1]):
        if excess > 0:
            excess -= size(*steps[index])
            steps[index] = [ModelRequest([UserPromptPart(_GAP)])]
    if excess > 0 and latest != len(steps) - 1:
        share = max(_STUB, (size(*steps[-1]) - excess) // len(steps[-1]))
        steps[-1] = [_shortened(message, share) for message in steps[-1]]
    kept = (step for index, step in enumerate(steps) if not (index and _is_gap(step) and _is_gap(steps[index - 1])))
    return [message for step in kept for message in step]


def _is_gap(step: list[ModelMessage]) -> bool:
    return any(isinstance(part, UserPromptPart) and part.content == _GAP for part in step[0].parts)


def _shortened(message: ModelMessage, limit: int) -> ModelMessage:
    def short(value: object) -> object:
        return clip(value, limit) if isinstance(value, str) and len(value) > limit + _PER_PART else value

    def call(part: ToolCallPart) -> ToolCallPart:
        if len(str(part.args)) <= limit:
            return part
        return replace(part, args={name: short(value) for name, value in part.args_as_dict().items()})

    if isinstance(message, ModelResponse):
        return replace(
            message, parts=[call(part) if isinstance(part, ToolCallPart) else part for part in message.parts]
        )
    if isinstance(part := message.parts[0], ToolReturnPart):
        return ModelRequest([ToolReturnPart(part.tool_name, str(short(part.content)), part.tool_call_id)])
    return message
