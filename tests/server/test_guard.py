"""Every route of the real application, also those that OpenAPI leaves out, against everyone who is not the owner."""

import re
import socket

import httpx
import pytest
from fastapi.routing import iter_route_contexts
from starlette.routing import WebSocketRoute

from minionry.server.api import make_api
from minionry.server.signin import SignIn
from tests.support.team import with_settings

OPEN = {"GET /health", "GET /auth/config", "POST /auth/session", "GET /", "GET /assets/{name}"}
METHODS = ("GET", "POST", "PUT", "DELETE", "OPTIONS")  # for a route that takes any
UPGRADE = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
UPGRADE["Sec-WebSocket-Key"] = f"{'A' * 22}=="


@pytest.fixture(scope="module")
def routes():
    api, found = make_api(None, SignIn("unused"), lambda: None), set()
    for route in iter_route_contexts(api.routes):
        methods = ["SOCKET"] if isinstance(route.original_route, WebSocketRoute) else route.methods or METHODS
        found |= {(method, route.path.replace(":path}", "}")) for method in methods}
    assert {"/mcp", "/", "/openapi.json", *api.openapi()["paths"]} <= {path for _, path in found}
    assert {("SOCKET", "/api/event-socket"), ("SOCKET", "/api/terminals/{name}/socket")} <= found
    return found


def status(port, method, target, headers):
    """Over a bare socket, which can ask for a WebSocket as well, and does not wait for a stream to end."""
    lines = [f"{method} {target} HTTP/1.1", "Host: 127.0.0.1", *(f"{name}: {text}" for name, text in headers.items())]
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        with connection.makefile("rb") as answer:
            return int(answer.readline().split()[1])


def opened(port, routes, token):
    """What a token opens, offered in every way that any route takes one."""
    headers = {"Authorization": f"Bearer {token}", "Sec-WebSocket-Protocol": f"minionry, bearer.{token}"}
    headers, query = (headers, f"?access_token={token}") if token else ({}, "")
    asked = [(method, path, headers) for method, path in routes if method != "SOCKET"]
    asked += [(method, path, headers | UPGRADE) for method, path in routes if method == "SOCKET"]
    return {
        f"{method} {path}"
        for method, path, sent in asked
        if status(port, method.replace("SOCKET", "GET"), re.sub(r"{\w+}", "1", path) + query, sent) != 401
    }


def test_every_route_needs_the_owners_token_and_a_minions_opens_only_the_teams_tools(user, own_repo, routes, tmp_path):
    with_settings(user)
    own_repo.ok("minion", "new", "a")
    own_repo.ok("minion", "send", "a", f"token {tmp_path}/token", "--wait")
    url, minions = (tmp_path / "token").read_text().split()
    port, owners = httpx.URL(url).port, user.daemon().token

    assert opened(port, routes, None) == OPEN
    assert opened(port, routes, owners[:-1]) == OPEN
    assert {route for route in opened(port, routes, minions) - OPEN if not route.endswith(" /mcp")} == set()

    assert status(port, "POST", "/mcp", {"Authorization": f"Bearer {minions}"}) != 401
    assert status(port, "GET", "/api/event-socket", UPGRADE | {"Authorization": f"Bearer {owners}"}) == 101
    assert status(port, "GET", f"/api/status?access_token={owners}", {}) == 401
    signing_in = httpx.post(url.replace("/mcp", "/auth/session"), json={"code": minions}, trust_env=False)
    assert signing_in.status_code == 403
