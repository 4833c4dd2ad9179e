"""Path mapping at the edge: a client's paths are mapped as they are read, and ours as a reply is written."""

import json
from contextvars import ContextVar
from typing import Annotated, Any

from pydantic import AfterValidator
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from minionry.workspaces.mapping import PathMap

_PATHS = frozenset({"path", "paths", "working_directory", "directory", "checkout", "git_directory", "folder"})
_PROSE = frozenset({"error", "hint", "message", "notes", "problem", "problems", "detail", "fix"})
_THE_USERS_OWN = frozenset({"tasks", "workflow", "lambdas", "env", "choices"})

_active: ContextVar[PathMap | None] = ContextVar("path_map", default=None)


def inbound(text: str) -> str:
    return mapping.to_container(text) if (mapping := _active.get()) else text


def in_prose(text: str) -> str:
    return mapping.in_prose(text) if (mapping := _active.get()) else text


ClientPath = Annotated[str, AfterValidator(inbound)]


def outbound(mapping: PathMap, value: Any, key: str = "") -> Any:
    """A JSON value with the host's paths. What agents said, and the content of files, stay as they are."""
    if isinstance(value, dict):
        return {name: item if name in _THE_USERS_OWN else outbound(mapping, item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [outbound(mapping, item, key) for item in value]
    if isinstance(value, str):
        return mapping.to_host(value) if key in _PATHS else mapping.in_prose(value) if key in _PROSE else value
    return value


def is_from_host(scope: Scope) -> bool:
    """Minions, and the CLI inside the container, use the container's own paths."""
    return "minion" not in scope and Headers(scope=scope).get("minionry-paths") != "container"


class Translation:
    def __init__(self, app: ASGIApp, mapping: PathMap) -> None:
        self._app = app
        self._mapping = mapping

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # MCP's replies hold their JSON twice, so that server maps its own.
        if scope["type"] != "http" or scope["path"] in ("/mcp", "/openapi.json") or not is_from_host(scope):
            return await self._app(scope, receive, send)
        start: Message = {}
        kind = ""

        async def translating(message: Message) -> None:
            nonlocal start, kind
            if message["type"] == "http.response.start":
                headers = Headers(raw=message["headers"])
                kind = "" if "content-disposition" in headers else headers.get("content-type", "").partition(";")[0]
                if kind == "application/json":
                    start = message  # it waits for the new length
                    return
            elif kind == "application/json":
                message["body"] = self._json(message["body"])
                MutableHeaders(scope=start)["content-length"] = str(len(message["body"]))
                await send(start)
            elif kind == "text/event-stream":  # every frame is sent whole
                lines = message.get("body", b"").split(b"\n")
                message["body"] = b"\n".join(
                    b"data: " + self._json(line[6:]) if line.startswith(b"data: {") else line for line in lines
                )
            await send(message)

        previous = _active.set(self._mapping)
        try:
            return await self._app(scope, receive, translating)
        finally:
            _active.reset(previous)

    def _json(self, body: bytes) -> bytes:
        return json.dumps(outbound(self._mapping, json.loads(body))).encode() if body else body
