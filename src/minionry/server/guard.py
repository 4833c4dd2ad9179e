"""Only the owner gets in. This wraps the whole application, so a new route is closed unless it is listed here."""

import json
import re
from collections.abc import Mapping

from starlette.datastructures import Headers, QueryParams
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from minionry import __version__
from minionry.app.services import App
from minionry.server.signin import SignIn

MAX_BODY_BYTES = 16_000_000
# A browser cannot set headers on a WebSocket, so it offers two subprotocols: this one, and "bearer.TOKEN".
_SUBPROTOCOL = "minionry"
MCP = "/mcp"
_OPEN = re.compile(r"GET (/health|/auth/config|/|/assets/[^/]+)|POST /auth/session")
_ANY_VERSION = ("/api/shutdown",)
_TAKES_TOKEN_IN_QUERY = "/api/execution-stream/"  # a browser's EventSource cannot set a header
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


def openai_error(status: int, message: str, hint: str) -> dict[str, dict[str, str | None]]:
    kind = "authentication_error" if status == 401 else "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": f"{message} ({hint})" if hint else message, "type": kind, "param": None, "code": None}}


def refusal(scope: Scope, status: int, message: str, hint: str, headers: Mapping[str, str] | None = None) -> Response:
    body = openai_error(status, message, hint) if scope["path"].startswith("/v1/") else {"error": message, "hint": hint}
    return Response(json.dumps(body), status, headers, "application/json")


def too_large(scope: Scope) -> Response:
    return refusal(
        scope, 413, f"the request is larger than {MAX_BODY_BYTES // 10**6} MB", "put long material in a file"
    )


async def accept(socket: WebSocket) -> None:
    await socket.accept(_SUBPROTOCOL if _SUBPROTOCOL in socket.scope["subprotocols"] else None)


class Guard:
    def __init__(self, app: ASGIApp, sign_in: SignIn, services: App) -> None:
        self._app = app
        self._services = services
        self._sign_in = sign_in

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (refused or self._app)(scope, receive, send)

    def _is_allowed(self, host: str) -> bool:
        allowed = {name.lower() for name in self._services.minions.limits().allowed_hosts}
        return bool(allowed & {host.lower(), re.sub(r":\d+$", "", host.lower())})

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # A web page can reach loopback under a name of its own (DNS rebinding), or from its own origin.
        if not _LOOPBACK.fullmatch(host) and not self._is_allowed(host):
            hint = "use http://127.0.0.1 and its port, or add the name to allowed_hosts in config.toml"
            return refusal(scope, 403, "this daemon does not answer to that Host", hint)
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return refusal(scope, 403, "requests from other origins are refused", "call the API from a program")
        if _OPEN.fullmatch(f"{scope.get('method')} {scope['path']}"):
            return None
        offers = [headers.get("authorization", "").partition(" ")]
        offers += [offer.partition(".") for offer in scope.get("subprotocols", ())]
        if scope["path"].startswith(_TAKES_TOKEN_IN_QUERY) and scope.get("method") == "GET":
            offers.append(("bearer", " ", QueryParams(scope["query_string"]).get("access_token", "")))
        tokens = [token.strip() for scheme, _, token in offers if scheme.lower() == "bearer"]
        if not any(map(self._sign_in.admits, tokens)):
            # A minion's token says who calls the team's tools, and opens nothing else.
            caller = self._services.minions.by_token(tokens[0]) if tokens and scope["path"] == MCP else None
            if caller is None:
                hint = "send Authorization: Bearer TOKEN, with the token from: minionry up --json"
                return refusal(scope, 401, "the token is missing or wrong", hint, {"WWW-Authenticate": "Bearer"})
            scope["minion"] = caller
        version = headers.get("minionry-version", __version__)
        if version != __version__ and scope["path"] not in _ANY_VERSION:
            message = f"the daemon is Minionry {__version__}, and this command is {version[:40]}"
            return refusal(
                scope, 409, message, "minionry down   (it stops running minions; the next command starts anew)"
            )
        if (outage := self._services.hosts.outage) and scope["path"] not in _ANY_VERSION:
            return refusal(scope, 503, outage.message, outage.hint)
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return too_large(scope)
        return None
