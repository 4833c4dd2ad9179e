"""MCP's stdio transport, relayed message by message. The daemon keeps no session, so neither does this."""

import json
import sys
import threading
from typing import Any

from minionry.cli.client import Client, Unreachable, quoted
from minionry.errors import MinionryError

_VERSION_IN_META = "io.modelcontextprotocol/protocolVersion"
_PARSE_ERROR, _INTERNAL_ERROR = -32700, -32603


class _Bridge:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._target = f"/mcp?project={quoted(client.project)}"
        self._writing = threading.Lock()
        self._version: str | None = None  # from the handshake, for clients that make one

    def answer(self, message: object) -> None:
        with self._writing:
            print(json.dumps(message), flush=True)

    def forward(self, line: bytes) -> None:
        try:
            message = json.loads(line)
            headers, is_request = self._headers(message), "id" in message and "method" in message
        except (ValueError, TypeError, AttributeError, RecursionError):
            return self.answer(_failure(None, _PARSE_ERROR, "that is not a JSON-RPC message"))
        try:
            if message.get("method") == "tools/call":
                # This starts the daemon if it has gone, and gives the minions this client's environment.
                self._reach()
            _, content = self._client.exchange("POST", self._target, line, headers)
            reply = json.loads(content) if is_request else None
            if reply and "jsonrpc" not in reply:
                raise MinionryError(reply["error"], reply["hint"])
        except (MinionryError, ValueError) as error:
            said = f"{error.message} ({error.hint})" if isinstance(error, MinionryError) else "the answer was no JSON"
            reply = _failure(message["id"], _INTERNAL_ERROR, said) if is_request else None
        if reply and message["method"] == "initialize":
            self._version = reply.get("result", {}).get("protocolVersion")
        return self.answer({**reply, "id": message["id"]}) if reply else None

    def _reach(self) -> None:
        try:
            self._client.post("/api/projects")
        except Unreachable:
            self._client.post("/api/projects")

    def _headers(self, message: dict[str, Any]) -> dict[str, str]:
        parameters = message.get("params") or {}
        headers = {
            "Accept": "application/json, text/event-stream",
            "Mcp-Protocol-Version": (parameters.get("_meta") or {}).get(_VERSION_IN_META, self._version),
            "Mcp-Method": message.get("method"),
            "Mcp-Name": parameters.get("name"),
        }
        return {k: v for k, v in headers.items() if isinstance(v, str) and v.isascii() and v.isprintable()}


def relay(client: Client) -> None:
    """Until the input ends. Each message has a thread, since a call can wait for 25 seconds."""
    bridge = _Bridge(client)
    threads: list[threading.Thread] = []
    for line in filter(bytes.strip, sys.stdin.buffer):
        threads = [thread for thread in threads if thread.is_alive()]
        threads.append(threading.Thread(target=bridge.forward, args=(line,), daemon=True))
        threads[-1].start()
    for thread in threads:
        thread.join(5)


def _failure(request: object, code: int, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": request, "error": {"code": code, "message": message}}
