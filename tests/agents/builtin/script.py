"""Settings and script steps for the built-in agent."""

from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import pytest

from minionry.config import AgentConfig, UserConfig
from tests.support import model_server
from tests.support.model_apis import Answer
from tests.support.model_server import Call

on_both_apis = pytest.mark.parametrize("api", ["openai", "anthropic"])


def url(api, model):
    return model.url + ("/v1" if api == "openai" else "")


def settings(api, server, **table):
    return UserConfig(agents={"local": AgentConfig(**{"model": f"{api}:small", "base_url": url(api, server), **table})})


def read(path, **more):
    return Call("read_file", {"file_path": str(path), **more})


def edit(path, old, new, **more):
    return Call("edit_file", {"file_path": str(path), "old_text": old, "new_text": new, **more})


def delete(path):
    return Call("delete_file", {"file_path": str(path)})


def grep(pattern, **more):
    return Call("grep", {"pattern": pattern, **more})


@dataclass(frozen=True)
class Saying:
    """Say something, and take a step in the same answer."""

    text: str
    call: Call

    def answer(self, request):
        return Answer(self.text, self.call.tool, self.call.arguments)


def refuse(model, failure):
    """Answer with what `failure(request)` returns, whenever that is something."""
    respond = model.respond
    model.respond = lambda request: failure(request) or respond(request)


@contextmanager
def headers_seen():
    seen, post = [], model_server._Handler.do_POST
    with mock.patch.object(model_server._Handler, "do_POST", lambda self: (seen.append(str(self.headers)), post(self))):
        yield seen


def in_full(events):
    """A Responses stream with the events and fields that OpenAI sends and Codex does without."""
    items = []
    for name, data in events:
        if "response" in data:
            data["response"] = {**data["response"], "created_at": 1, "output": items, "status": name.partition(".")[2]}
        if name == "response.output_item.done":
            if data["item"]["type"] == "function_call":
                yield "response.output_item.added", {**data, "type": "response.output_item.added"}
            items = [data["item"]]
        yield name, data
