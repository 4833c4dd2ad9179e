"""One agent process and the JSON-RPC connection to it.

Messages stay plain JSON: the library's models drop fields that agents use for tokens, models and errors.
"""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from minionry import __version__
from minionry.agents.child import Child, describe_exit
from minionry.agents.recipes import Recipe
from minionry.agents.turn import sendable
from minionry.errors import MinionryError

Json = dict[str, Any]

AUTH_REQUIRED = -32000
_MAX_LINE_BYTES = 64_000_000
_MAX_NOISE_LINES = 1000
_TAIL_BYTES = 2000
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


class Link:
    """The library's transport, too. Updates are handed over as they are read, which keeps them in order and makes
    an agent that floods wait for its listener instead of filling our memory."""

    def __init__(
        self,
        recipe: Recipe,
        child: Child,
        on_update: Callable[[Json], Awaitable[None]],
        on_permission: Callable[[Json], Awaitable[Json]],
    ) -> None:
        self.recipe = recipe
        self.capabilities: Json = {}
        self.version = ""
        self._child = child
        self._on_update = on_update
        self._on_permission = on_permission
        self._stdin: asyncio.WriteTransport | None = None
        self._unread = bytearray()
        self._printed = b""  # the end of all that it wrote outside the protocol
        self._fault: Exception | None = None
        self._closed = False
        self._draining = asyncio.create_task(self._drain_stderr())
        self._connection = Connection(self._handle, self)

    @property
    def alive(self) -> bool:
        return not (self._closed or self._child.exited.done())

    async def initialize(self) -> None:
        loop = asyncio.get_running_loop()
        self._stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, self._child.stdin)
        answer = await self.request(
            "initialize",
            protocolVersion=PROTOCOL_VERSION,
            clientInfo={"name": "minionry", "version": __version__},
            # Without `notices`, agents put their warnings into the reply.
            clientCapabilities={"session": {"notices": {}}},
        )
        if (version := answer.get("protocolVersion")) != PROTOCOL_VERSION:
            message = f"{self.recipe.name} speaks version {version} of ACP, and Minionry version {PROTOCOL_VERSION}"
            raise MinionryError(message, "update the older of the two")
        self.capabilities = table(answer, "agentCapabilities")
        self.version = str(table(answer, "agentInfo").get("version", ""))

    def offers(self, group: str, capability: str) -> bool:
        return table(self.capabilities, group).get(capability) is not None

    async def request(self, method: str, **parameters: Any) -> Json:
        """The agent's answer. Its refusal is a RequestError, and its death a MinionryError."""
        try:
            answer = await self._connection.send_request(method, parameters)
        except ConnectionError:
            if self._fault:
                raise self._fault from None
            await asyncio.wait((self._child.exited, self._draining), timeout=1)
            exited = self._child.exited
            raise self.failure(describe_exit(exited.result()) if exited.done() else "closed its output") from None
        return answer if isinstance(answer, dict) else {}

    async def notify(self, method: str, **parameters: Any) -> None:
        with suppress(ConnectionError):
            await self._connection.send_notification(method, parameters)

    def failure(self, what: str) -> MinionryError:
        """The process's misbehaviour, with the last that it printed."""
        # A word that was cut may be the end of a secret, which could no longer be recognised and hidden.
        whole = self._printed if len(self._printed) < _TAIL_BYTES else re.sub(rb"^\S{1,500}\s", b"", self._printed)
        printed = _COLOURS.sub("", whole.decode(errors="replace")).strip()
        message = f"{self.recipe.name} {what}" + (f". It last printed:\n{printed}" if printed else "")
        return MinionryError(message, "send the message again; if it fails again, run: minionry doctor")

    async def end(self) -> None:
        """End the process and all that it started."""
        self._closed = True
        try:
            await self._connection.close()
        finally:
            # Input closes last: an agent that left at the end of it would orphan children that are not found yet.
            await self._child.end()
            self._draining.cancel()
            if self._stdin is None and self._child.stdin:
                self._child.stdin.close()
            elif self._stdin and not self._stdin.is_closing():
                self._stdin.abort()

    async def send(self, message: Json) -> None:
        if self._stdin and not self._stdin.is_closing():
            self._stdin.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> Json | None:
        try:
            while (message := await self._next_message()) is not None:
                if message.get("method") != "session/update":
                    return message
                await self._on_update(table(message, "params", "update"))
                await asyncio.sleep(0)
        except Exception as error:
            self._fault = error
        self._closed = True
        return None

    async def close(self) -> None:
        """The library's call on its transport. The pipes belong to the process, so `end` closes them."""

    async def _next_message(self) -> Json | None:
        # Wrappers and plug-ins print banners, which do no harm. A damaged message may be the one that we wait for.
        for _ in range(_MAX_NOISE_LINES):
            line = b""
            while not line.strip():
                if not (line := await self._next_line()):
                    return None
            with suppress(ValueError, RecursionError):
                message = json.loads(line.decode(errors="replace"))
                if _SURROGATE.search(line):
                    message = json.loads(sendable(json.dumps(message, ensure_ascii=False)))
                # The library would raise, and log a traceback, at an error that is no object.
                if isinstance(message, dict) and "jsonrpc" in message and isinstance(message.get("error") or {}, dict):
                    return message
            self._keep(line)
            if b'"jsonrpc"' in line and line.endswith(b"\n"):
                break
        raise self.failure("wrote something that is not ACP")

    async def _next_line(self) -> bytes:
        searched = 0
        while (end := self._unread.find(b"\n", searched) + 1) == 0:
            searched = len(self._unread)
            if searched > _MAX_LINE_BYTES:
                raise self.failure(f"wrote a line of over {_MAX_LINE_BYTES // 1_000_000} MB")
            if not (data := await self._child.stdout.read()):
                end = searched
                break
            self._unread += data
        line = bytes(self._unread[:end])
        del self._unread[:end]
        return line

    async def _handle(self, method: str, parameters: Any, is_notification: bool) -> Json | None:
        if is_notification:
            return None
        if method == "session/request_permission" and isinstance(parameters, dict):
            return await self._on_permission(parameters)
        raise RequestError.method_not_found(method)

    async def _drain_stderr(self) -> None:
        while data := await self._child.stderr.read():
            self._keep(data)

    def _keep(self, data: bytes) -> None:
        self._printed = (self._printed + data)[-_TAIL_BYTES:]


def table(value: Any, *keys: str) -> Json:
    """The object under these keys; empty if the agent left it out or sent something else."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def tables(value: Json, key: str) -> list[Json]:
    """The objects in the list under this key."""
    items = value.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def explain(error: RequestError) -> str:
    """The agent's own words for an error, which it may have put in the message or beside it."""
    message = str(error).removeprefix("Internal error").lstrip(": ")
    data = error.data if isinstance(error.data, dict) else {"details": error.data}
    details = str(data.get("details") or data.get("message") or "")
    return ": ".join(filter(None, (message, "" if details in message else details))) or "an internal error"
