"""Each limit in docs/api.md, on a daemon whose memory is capped."""

import json
import re
import resource
import socket
import sys
import tracemalloc
from pathlib import Path

import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from minionry.workflows import planning, reading
from tests.support.machine import lacking
from tests.support.team import with_settings
from tests.support.user import User

CAP = 1_000_000_000  # of data, which includes 8 MB for each thread's stack
GROWTH = 200_000_000
JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
DOORS = ["/api/workspaces", "/api/workflows/validate", "/v1/chat/completions", "/mcp", "/auth/session"]


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    if not hasattr(resource, "prlimit"):
        lacking("prlimit, to cap a running process's memory")
    user = User(tmp_path_factory.mktemp("capped").resolve())
    with_settings(user)
    with user.http() as http:
        resource.prlimit(user.daemon().pid, resource.RLIMIT_DATA, (CAP, CAP))
        http.headers.update(JSON)
        http.user, http.project = user, str(user.repository(user.root / "repo").path)
        yield http
    user.close()


@pytest.fixture
def http(capped):
    """It fails a test during which the daemon's memory grew by more than GROWTH."""
    process = Path("/proc", str(pid := capped.user.daemon().pid))
    (process / "clear_refs").write_text("5")  # forgets the peak so far
    before = psutil.Process(pid).memory_info().rss
    yield capped
    assert int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) * 1024 - before < GROWTH


def refused(response, status):
    assert response.status_code == status, response.text[:300]
    return str(response.json()["error"])


def tool(http, name, /, **arguments):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    return http.post("/mcp", params={"project": http.project}, json=call).json()["result"]


def test_a_body_that_is_too_large_is_refused_at_every_door_also_without_a_length(http):
    for door in DOORS:
        assert "16 MB" in refused(http.post(door, content=(b" " * 1_000_000 for _ in range(17))), 413)
    flood = (b" " * 1_000_000 for _ in range(300))
    assert "16 MB" in refused(http.post("/mcp", content=flood), 413)
    largest = b'{"tasks": [{"id": "a", "title": "A"}]}'.ljust(16_000_000)
    assert http.post("/api/workflows/validate", content=iter([largest[:9], largest[9:]])).json()["valid"]


def test_a_body_that_parsing_would_blow_up_is_refused_at_every_door(http):
    for door in DOORS:
        assert "nested more than 100 deep" in refused(http.post(door, content="[" * 101 + "]" * 101), 400)
        assert "values" in refused(http.post(door, content=f"[{'[],' * 600_000}1]"), 400)
    assert "100,000 values" in refused(http.post("/api/terminals", json={"command": [1] * 3_000_000}), 400)
    assert "values" in refused(http.post("/mcp", content=json.dumps([[]] * 60_000).encode("utf-16")), 400)
    assert "1,000 fields" in refused(http.post("/api/workflows/save", json=dict.fromkeys(range(300_000))), 400)
    assert "env.0" in refused(http.post("/api/workflows/save", json={"env": dict.fromkeys(range(300_000))}), 400)


def test_headers_that_never_end_are_refused_without_a_token(http):
    with socket.create_connection((http.base_url.host, http.base_url.port)) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nPadding: ")
        with pytest.raises(ConnectionError):
            for _ in range(100):
                connection.sendall(b"x" * 1_000_000)
    assert http.get("/health").status_code == 200


def test_an_environment_with_which_no_process_could_start_is_refused(http):
    for env in ({"A": "x" * 140_000}, {f"V{n}": "x" * 100_000 for n in range(30)}, {"PATH": "/" + "x" * 300}):
        assert "env: " in refused(http.post("/api/projects", json={"project": http.project, "env": env}), 400)


def test_a_socket_is_closed_on_a_frame_that_is_too_much(http):
    terminal = {"project": http.project, "working_directory": ".", "command": ["cat"]}
    address = f"/api/terminals/{http.post('/api/terminals', json=terminal).json()['id']}"
    frames = [("/api/event-socket", b"x" * 17_000_000), (f"{address}/socket", b"x" * 17_000_000)]
    try:
        for path, frame in [*frames, (f"{address}/socket", f"[{'[],' * 3_000_000}1]")]:
            url, headers = (
                f"ws://127.0.0.1:{http.base_url.port}{path}",
                {"Authorization": http.headers["Authorization"]},
            )
            with connect(url, additional_headers=headers, proxy=None) as socket, pytest.raises(ConnectionClosed) as end:
                socket.send(frame)
                while True:
                    socket.recv(60)
            assert end.value.rcvd is None or end.value.rcvd.code == 1009  # a reset may overtake the reason
    finally:
        http.post(f"{address}/destroy", json={"force": True}).raise_for_status()


def test_a_workflow_is_refused_just_past_its_limits(http):
    def problems(**body):
        return " ".join(each["message"] for each in http.post("/api/workflows/validate", json=body).json()["problems"])

    def nested(depth):
        return [{"id": "a", "title": "A", "x": json.loads("[" * (depth - 3) + "]" * (depth - 3))}]

    tasks = [{"id": number, "title": "T"} for number in range(10_001)]
    assert not problems(tasks=tasks[1:]) and "the limit is 10,000" in problems(tasks=tasks)
    assert "10,000" in refused(http.post("/api/execute-workflow", json={"tasks": tasks}), 400)
    assert not problems(tasks=nested(64)) and "more than 64 deep" in problems(tasks=nested(66))
    assert not problems(text=json.dumps({"tasks": nested(64)}))
    assert "more than 64 deep" in problems(text=json.dumps({"tasks": nested(65)}))
    assert "10 MB" in problems(text=" " * 10_000_001)
    assert "valid string" in problems(tasks=[tasks[0] | {"dependencies": [None] * 300_000}])


def test_a_comm_is_refused_just_past_its_limit(http):
    http.post("/api/minions", json={"project": http.project, "name": "reader"}).raise_for_status()
    comm = {"project": http.project, "to": "reader", "type": "info"}
    assert http.post("/api/comms", json=comm | {"content": "é" * 100_000}).status_code == 200
    assert "100,000 characters" in refused(http.post("/api/comms", json=comm | {"content": "x" * 100_001}), 413)
    for answer in (
        tool(http, "send_comm", to_minion_name="reader", content="x" * 100_001),
        tool(http, "spawn_minion", name="kid", role="x", task="x" * 100_001),
    ):
        assert answer["isError"] and "100,000 characters" in answer["content"][0]["text"]


def test_of_an_agents_flood_the_start_and_the_end_are_kept(http):
    prompt = {"role": "user", "content": "echo first; yes | head -c 250000000; echo last"}
    body = {"model": "shell", "messages": [prompt], "working_directory": http.project}
    text = http.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]["content"]
    assert text.startswith("first") and text.endswith("last\n") and "characters left out" in text
    assert 8_000_000 < len(text) < 8_000_100


def test_a_message_from_an_agent_that_never_ends_fails_its_turn(http):
    body = {"messages": [{"role": "user", "content": "flood 1 70000000"}], "working_directory": http.project}
    assert "over 64 MB" in refused(http.post("/v1/chat/completions", json=body), 502)


SHAPES = {
    "chain": lambda n, size: {"dependencies": [n - 1][:n], "parallelGroup": n},
    "fan": lambda n, size: {"dependencies": list(range(n)) if n == size - 1 else []},
    "cycles": lambda n, size: {"dependencies": [n ^ 1]},
    "faults": lambda n, size: {"maxRetries": "many"},
    "scripts": lambda n, size: {"taskType": "transformer", "lambdaId": size - 1},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_checking_a_workflow_costs_in_proportion_to_its_tasks(shape):
    """Lines that are run stand for time, since their number does not depend on the machine's load."""

    def cost(size):
        tasks = [{"id": n, "title": "T"} | SHAPES[shape](n, size) for n in range(size)]
        text = json.dumps({"tasks": tasks, "lambdas": [{"id": n, "script": "x"} for n in range(size)]})
        steps = 0

        def count(frame, event, argument):
            nonlocal steps
            steps += 1
            return count

        tracemalloc.start()
        previous = sys.gettrace()
        sys.settrace(count)
        try:
            if workflow := reading.read_text(text).workflow:
                reading.graph_of(workflow).order()
                list(planning.commands_in(workflow))
            return steps, tracemalloc.get_traced_memory()[1]
        finally:
            sys.settrace(previous)
            tracemalloc.stop()

    cost(2)  # the models are built on first use
    (few_steps, little), (many_steps, much) = cost(60), cost(240)
    assert many_steps < 5 * few_steps and much < 6 * little
