"""Only the owner gets in. This wraps the whole application, so a new route is closed unless it is listed here."""

import hmac
import json
import re
from collections.abc import Mapping

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from minionry import __version__
from minionry.app.services import App

MAX_BODY_BYTES = 16_000_000
# A browser cannot set headers on a WebSocket, so it offers two subprotocols: this one, and "bearer.TOKEN".
SUBPROTOCOL = "minionry"
MCP = "/mcp"
_OPEN = ("/health", "/auth/config")
_ANY_VERSION = ("/api/shutdown",)
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


def refusal(status: int, message: str, hint: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps({"error": message, "hint": hint}), status, headers, "application/json")


def too_large() -> Response:
    return refusal(413, f"the request is larger than {MAX_BODY_BYTES // 10**6} MB", "put long material in a file")


class Guard:
    def __init__(self, app: ASGIApp, token: str, services: App) -> None:
        self._app = app
        self._services = services
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (refused or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # A web page can reach loopback under a name of its own (DNS rebinding), or from its own origin.
        if not _LOOPBACK.fullmatch(host):
            return refusal(403, "this daemon answers only to a loopback Host", "use http://127.0.0.1 and its port")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return refusal(403, "requests from other origins are refused", "call the API from a program, not a page")
        if scope["path"] in _OPEN and scope.get("method") == "GET":
            return None
        offers = [headers.get("authorization", "").partition(" ")]
        offers += [offer.partition(".") for offer in scope.get("subprotocols", ())]
        tokens = [token.strip().encode() for scheme, _, token in offers if scheme.lower() == "bearer"]
        if not any(hmac.compare_digest(token, self._token) for token in tokens):
            # A minion's token says who calls the team's tools, and opens nothing else.
            caller = self._services.minions.by_token(tokens[0].decode()) if tokens and scope["path"] == MCP else None
            if caller is None:
                hint = "send Authorization: Bearer TOKEN, with the token from: minionry up --json"
                return refusal(401, "the token is missing or wrong", hint, {"WWW-Authenticate": "Bearer"})
            scope["minion"] = caller
        version = headers.get("minionry-version", __version__)
        if version != __version__ and scope["path"] not in _ANY_VERSION:
            message = f"the daemon is Minionry {__version__}, and this command is {version[:40]}"
            return refusal(409, message, "minionry down   (it stops running minions; the next command starts anew)")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return too_large()
        return None
