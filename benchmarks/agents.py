"""What Minionry adds between agents, and between a chat client and a model. Neither end does any work of its own.

python -m benchmarks.agents [comms] [chat] [memory]
"""

import json
import statistics
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx

from benchmarks import inputs
from benchmarks.harness import STAND_IN, Bench, Timings, bench, choose, megabytes, ms

_ROUNDS = 200


class _Team:
    """Minions of the tests' stand-in agent, a real ACP process."""

    def __init__(self, b: Bench) -> None:
        b.home.mkdir()
        settings = f"max_hops = 100000\nmax_running_agents = 200\n[agents.stand-in]\ncommand = {STAND_IN}\n"
        (b.home / "config.toml").write_text(settings)
        self.project, self.http = b.small_repository("project"), b.http()

    def post(self, path: str, **body: object) -> Any:
        return self.http.post(f"/api/{path}", json={"project": str(self.project), **body}).raise_for_status().json()

    def turn(self, name: str, text: str) -> str:
        number = self.post(f"minions/{name}/send", text=text)["turn"]
        return str(self.http.get(f"/api/turns/{number}?wait=60").json()["output"])

    def hire(self, name: str) -> str:
        """Returns its token."""
        self.post("minions", name=name, agent="stand-in")
        return self.turn(name, "token").split()[1]

    def call(self, token: str, tool: str, **arguments: str) -> None:
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
        self.http.post("/mcp", json=body, headers=headers).raise_for_status()


def comms(b: Bench) -> None:
    team, times, delays = _Team(b), Timings(), []
    token, _ = team.hire("sender"), team.hire("recipient")
    stamp = b.root / "stamp"
    for _round in range(_ROUNDS):
        sent = time.time()
        team.call(token, "send_comm", to_minion_name="recipient", content=f"clock {stamp}", comm_type="question")
        time.sleep(0.05)
        while not stamp.exists():
            time.sleep(0.01)
        delays.append(float(stamp.read_text()) - sent)
        stamp.unlink()
        with times.of("whoami"):
            team.call(token, "whoami")
    delay = statistics.median(delays)
    print(f"send_comm to the recipient's prompt: {ms(delay)}, {delay / times['whoami']:.1f}x a call of whoami")
    daemon = b.daemon()
    before = megabytes(daemon)
    for number in range(100):
        team.call(team.hire(f"m{number}"), "whoami")
    print(f"the daemon grows by {(megabytes(daemon) - before) * 10:.0f} kB for each of 100 minions with a live agent")


def memory(b: Bench) -> None:
    """With ACP, MCP, a terminal, the radar and a workflow all in use."""
    team = _Team(b)
    for number in range(3):
        team.post("minions", name=f"m{number}", agent="stand-in", worktree=True)
        team.turn(f"m{number}", f"edit file0.txt {number}\ncall list_conflicts")
    terminal = b.minionry(team.project, "terminal", "new")["id"]
    (b.root / "flow.json").write_text(
        json.dumps({"tasks": [{"id": name, "prompt": f"touch {name}"} for name in "abc"]})
    )
    b.minionry(team.project, "workflow", "run", str(b.root / "flow.json"), "--agent", "shell")
    print(f"with everything but the built-in agent in use: {megabytes(b.daemon()):.0f} MB")
    b.minionry(team.project, "terminal", "destroy", terminal)


class _Model(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        choice = {"index": 0, "delta": {"role": "assistant", "content": "Token"}, "finish_reason": "stop"}
        chunk = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
        body = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def chat(b: Bench) -> None:
    model = ThreadingHTTPServer(("127.0.0.1", 0), _Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    url, times = f"http://127.0.0.1:{model.server_port}", Timings()
    b.home.mkdir()
    (b.home / "config.toml").write_text(f'[agents.local]\nmodel = "openai:m"\nbase_url = "{url}/v1"\n')
    places = {"a small repository": b.small_repository("small"), "Django": b.clone(inputs.repository("django"), "big")}
    direct, ours = httpx.Client(base_url=url, trust_env=False), b.http()

    def first_token(name: str, client: httpx.Client, directory: Path) -> None:
        body = {"model": "local", "stream": True, "messages": [{"role": "user", "content": "Hello"}]}
        request = client.build_request(
            "POST", "/v1/chat/completions", json=body | {"working_directory": str(directory)}
        )
        with times.of(name):
            lines = client.send(request, stream=True).iter_lines()
            next(line for line in lines if '"Token"' in line)
        list(lines)
        time.sleep(0.02)

    for name, directory in places.items():
        for _ in range(50):
            first_token("direct", direct, directory)
            first_token(name, ours, directory)
        print(f"first token in {name}: {ms(times[name])}, against {ms(times['direct'])} straight from the model")
    model.shutdown()


if __name__ == "__main__":
    for part in choose({"comms": comms, "chat": chat, "memory": memory}):
        with bench() as scratch:
            part(scratch)
