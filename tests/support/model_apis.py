"""The four model APIs that agents speak: reading a request, and streaming an answer."""

import json
import secrets
from dataclasses import dataclass


@dataclass(frozen=True)
class Answer:
    text: str = ""
    tool: str | None = None
    arguments: dict | str | None = None  # a string for a tool that takes free text
    ending: str = "done"  # or "refusal" or "length"
    input_tokens: int = 0
    output_tokens: int = 0


def texts(content):
    """The text in a message's content, whichever API shaped it."""
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content or [] if isinstance(part.get("text"), str)]


def _id(prefix):
    return prefix + secrets.token_hex(10)


def _typed(kind, **fields):
    return kind, {"type": kind, **fields}


class Messages:
    """Anthropic's."""

    @staticmethod
    def tools(body):
        return [tool["name"] for tool in body.get("tools", [])]

    @staticmethod
    def history(body):
        for message in body["messages"]:
            parts = [{"text": message["content"]}] if isinstance(message["content"], str) else message["content"]
            for part in parts:
                if part.get("type") == "tool_result":
                    yield "tool", "\n".join(texts(part.get("content")))
                elif "text" in part:
                    yield message["role"], part["text"]

    @staticmethod
    def stream(answer, model):
        usage = {"input_tokens": answer.input_tokens, "output_tokens": 0}
        message = {"id": _id("msg_"), "type": "message", "role": "assistant", "model": model, "content": []}
        yield _typed("message_start", message={**message, "usage": usage})
        if answer.tool:
            block = {"type": "tool_use", "id": _id("toolu_"), "name": answer.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer.text}
        yield _typed("content_block_start", index=0, content_block=block)
        yield _typed("content_block_delta", index=0, delta=delta)
        yield _typed("content_block_stop", index=0)
        done = "tool_use" if answer.tool else "end_turn"
        reason = {"done": done, "refusal": "refusal", "length": "max_tokens"}[answer.ending]
        yield _typed("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": answer.output_tokens})
        yield _typed("message_stop")


class Responses:
    """OpenAI's newer one."""

    @staticmethod
    def tools(body):
        groups = [group for item in body["input"] for group in item.get("tools", [])]
        tools = [*body.get("tools", []), *(tool for group in groups for tool in group.get("tools", []))]
        return [tool.get("name") or tool["type"] for tool in tools]

    @staticmethod
    def history(body):
        for item in body["input"]:
            if item.get("type", "").endswith("call_output"):
                yield "tool", "\n".join(texts(item["output"]))
            elif "role" in item:
                yield from ((item["role"], text) for text in texts(item.get("content")))

    @staticmethod
    def stream(answer, model):
        response = {"id": _id("resp_"), "model": model}
        yield _typed("response.created", response=response)
        call = {"id": _id("fc_"), "call_id": _id("call_"), "name": answer.tool}
        if isinstance(answer.arguments, str):
            item = {"type": "custom_tool_call", **call, "input": answer.arguments}
        elif answer.tool:
            item = {"type": "function_call", **call, "arguments": json.dumps(answer.arguments)}
        else:
            item = {"type": "message", "id": _id("msg_"), "role": "assistant", "content": []}
            yield _typed("response.output_item.added", output_index=0, item=item)
            yield _typed("response.output_text.delta", item_id=item["id"], content_index=0, delta=answer.text)
            item = {**item, "content": [{"type": "output_text", "text": answer.text}]}
        yield _typed("response.output_item.done", output_index=0, item=item)
        response["usage"] = {
            "input_tokens": answer.input_tokens,
            "output_tokens": answer.output_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
        }
        if answer.ending == "done":
            yield _typed("response.completed", response=response)
        else:
            reason = {"refusal": "content_filter", "length": "max_output_tokens"}[answer.ending]
            yield _typed("response.incomplete", response={**response, "incomplete_details": {"reason": reason}})


class ChatCompletions:
    """OpenAI's older one."""

    @staticmethod
    def tools(body):
        return [tool["function"]["name"] for tool in body.get("tools", [])]

    @staticmethod
    def history(body):
        for message in body["messages"]:
            yield message["role"], "\n".join(texts(message.get("content")))

    @staticmethod
    def stream(answer, model):
        chunk = {"id": _id("chatcmpl-"), "object": "chat.completion.chunk", "created": 1, "model": model}
        delta = {"role": "assistant", "content": answer.text}
        if answer.tool:
            function = {"name": answer.tool, "arguments": json.dumps(answer.arguments)}
            delta["tool_calls"] = [{"index": 0, "id": _id("call_"), "type": "function", "function": function}]
        yield None, {**chunk, "choices": [{"index": 0, "delta": delta}]}
        done = "tool_calls" if answer.tool else "stop"
        reason = {"done": done, "refusal": "content_filter", "length": "length"}[answer.ending]
        usage = {
            "prompt_tokens": answer.input_tokens,
            "completion_tokens": answer.output_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
        }
        yield None, {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}
        yield None, "[DONE]"


class GenerateContent:
    """Google's."""

    @staticmethod
    def tools(body):
        return [tool["name"] for group in body.get("tools", []) for tool in group.get("functionDeclarations", [])]

    @staticmethod
    def history(body):
        for message in body["contents"]:
            for part in message["parts"]:
                if "functionResponse" in part:
                    yield "tool", json.dumps(part["functionResponse"]["response"])
                elif "text" in part:
                    yield "assistant" if message.get("role") == "model" else "user", part["text"]

    @staticmethod
    def stream(answer, model):
        call = {"functionCall": {"name": answer.tool, "args": answer.arguments}}
        candidate = {
            "content": {"role": "model", "parts": [call if answer.tool else {"text": answer.text}]},
            "finishReason": {"done": "STOP", "refusal": "SAFETY", "length": "MAX_TOKENS"}[answer.ending],
        }
        usage = {
            "promptTokenCount": answer.input_tokens,
            "candidatesTokenCount": answer.output_tokens,
            "totalTokenCount": answer.input_tokens + answer.output_tokens,
        }
        yield None, {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}


def api_at(path):
    endings = {
        "/messages": Messages,
        "/responses": Responses,
        "/chat/completions": ChatCompletions,
        ":streamGenerateContent": GenerateContent,
        ":generateContent": GenerateContent,
    }
    return next((api for ending, api in endings.items() if path.endswith(ending)), None)
