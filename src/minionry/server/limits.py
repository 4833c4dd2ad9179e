"""How large a request may be. What is larger is refused before it costs time or memory."""

import json

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from minionry.server.guard import MAX_BODY_BYTES, refusal, too_large
from minionry.workflows import reading

_MOST_HEADER_BYTES = 1_000_000
MOST_DEPTH = 100
MOST_VALUES = 100_000  # each may become a finding of pydantic's, which takes 1 kB
_WITH_A_WORKFLOW = ("/api/execute-workflow", "/api/workflows/save", "/api/workflows/validate")


class BodyLimits:
    """Reads a request's body, and refuses one that parsing would blow up, whichever library is to parse it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        body, more = bytearray(), True
        while more:
            if (message := await receive())["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > MAX_BODY_BYTES:
                return await too_large(scope)(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]
        del body, message
        most = reading.MOST_VALUES if scope["path"] in _WITH_A_WORKFLOW else MOST_VALUES
        if too_much := _excess(unread[0]["body"], most):
            refused = refusal(scope, 400, f"the body {too_much}", "send less at a time, or put the material in a file")
            return await refused(scope, receive, send)

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, receive_again, send)


def _excess(body: bytes, most_values: int) -> str | None:
    return reading.excess(body.decode(json.detect_encoding(body), "replace"), MOST_DEPTH, most_values)


class BoundedHeaders(HttpToolsProtocol):
    """httptools has no limit on a request's address and headers."""

    _received: int | None = 0  # None while a body is being read

    def data_received(self, data: bytes) -> None:
        if self._received is not None:
            self._received += len(data)
            if self._received > _MOST_HEADER_BYTES:
                return self.send_400_response("The address and headers are larger than 1 MB.")
        return super().data_received(data)

    def on_headers_complete(self) -> None:
        self._received = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._received = 0
        super().on_message_complete()
