import json
import re

import httpx
import pytest


@pytest.fixture
def http(shared_user):
    with shared_user.http() as client:
        yield client


def test_every_route_that_returns_data_or_acts_needs_the_token(http):
    routes = [(method, path) for path, item in http.get("/openapi.json").json()["paths"].items() for method in item]
    assert len(routes) > 25
    with httpx.Client(base_url=http.base_url, trust_env=False) as stranger:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}):
            answers = {
                (method, path): stranger.request(method, re.sub(r"{\w+}", "1", path), headers=headers).status_code
                for method, path in [*routes, ("get", "/openapi.json")]
            }
            opened = {route for route, status in answers.items() if status != 401}
            assert opened == {("get", "/health"), ("get", "/auth/config"), ("post", "/auth/session")}
        assert stranger.post("/auth/session", json={"code": "guess"}).status_code == 403
        for path in ("/assets/..%2Fdaemon.py", "/assets/%2E%2E", "/assets/x/../../api/status"):
            assert stranger.get(path).status_code in (401, 404)
        assert stranger.get("/auth/config").json() == {"devLoginEnabled": False, "oauthProviders": []}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Origin": "http://page.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_host_or_origin_is_refused_even_with_the_token(http, headers):
    for path in ("/health", "/api/status", "/api/event-stream"):
        response = http.get(path, headers=headers)
        assert response.status_code == 403 and "access-control-allow-origin" not in response.headers
    assert http.get("/api/status", headers={"Origin": str(http.base_url).rstrip("/")}).status_code == 200


def test_a_workspace_needs_only_a_project_and_a_name(http, repo):
    made = http.post("/api/workspaces", json={"project": str(repo.path), "name": "api"}).json()
    assert {"id", "name", "path", "branch", "base", "ports"} <= set(made)
    assert http.get(f"/api/workspaces/{made['id']}").json()["path"] == made["path"]


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        (b"{", 400, "JSON"),
        (b"[]", 400, "the body"),
        (b"{}", 400, "project"),
        (b'{"project": "/", "nmae": "x"}', 400, "nmae"),
        (b'{"project": "/no/such/place"}', 400, "does not exist"),
        (b'{"project": "/\\u0000"}', 400, "NUL"),
        (b'{"project": "/\\ud800"}', 400, "UTF-8"),
        (b'{"project": "/", "name": "\\ud800"}', 400, "name"),
        (b'{"project": "/", "env": {"A=": "x"}}', 400, "env"),
        (b'{"project": "/", "env": {"A": "\\ud800"}}', 400, "env"),
        (b"[" * 100_000, 400, "body"),
        (b" " * 16_000_001, 413, "16 MB"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_callers_mistake_has_an_error_and_a_hint(http, body, status, says):
    response = http.post("/api/workspaces", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status and set(response.json()) == {"error", "hint"}
    assert says in response.json()["error"]


def test_unknown_routes_and_things_have_the_same_shape(http):
    for path in ("/api/nothing", "/api/workspaces/nothing", "/api/minions/nothing", "/api/turns/999999999"):
        response = http.get(path)
        assert response.status_code == 404 and set(response.json()) == {"error", "hint"}


def test_the_event_stream_replays_what_a_client_missed(http, repo):
    def next_event(lines):
        return next(json.loads(line[6:]) for line in lines if line.startswith("data: "))

    minion = repo.json("minion", "new", "m", "--agent", "shell")
    address = f"/api/event-stream?subject={minion['id']}"
    with http.stream("GET", address) as stream:
        repo.ok("minion", "send", "m", "echo live", "--wait")
        first = next_event(stream.iter_lines())
    assert first["kind"] == "turn.queued"
    logged = http.get("/api/events", params={"subject": minion["id"], "after": first["id"]}).json()
    with http.stream("GET", address, headers={"Last-Event-ID": str(first["id"])}) as stream:
        lines = stream.iter_lines()
        assert [next_event(lines) for _ in logged] == logged
    assert [event["id"] for event in logged] == sorted({event["id"] for event in logged})
    assert logged[-1]["kind"] == "turn.ended"
