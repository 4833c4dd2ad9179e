"""Ordinary work beside every kind of fault at once. MINIONRY_TEST_SOAK sets the seconds; `-s` shows the figures."""

import errno
import json
import os
import random
import shutil
import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support import stand_in_agent
from tests.support.machine import eventually, mounted
from tests.support.team import prompts
from tests.support.user import User
from tests.terminals.support import with_terminals

SECONDS = int(os.environ.get("MINIONRY_TEST_SOAK", 15))
SEED = int(os.environ.get("MINIONRY_TEST_SEED", 1))
ROUND_SECONDS = 5
DISK = 200_000_000
SETTINGS = f'default_agent = "stand-in"\npermissions = "all"\nmin_free_gb = 0\n{stand_in_agent.CONFIG}'
UPGRADE = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {}==\r\n"


class Soak:
    """Each public method is one party's share of a round."""

    def __init__(self, repo, http):
        self.repo, self.http, self.chance = repo, http, random.Random(SEED)
        self.sent, self.refusals, self.full_until, self.busy_seconds = [], 0, 0, 2
        for name in ("listener", "flooder"):
            self._post("minions", name=name)
        self._post("minions", name="shell", agent="shell")
        flood = ["sh", "-c", "while :; do head -c 3000 /dev/urandom | base64; sleep 0.05; done"]
        self.terminal = self._post("terminals", name="flood", command=flood, working_directory=".")

    def fill_the_disk(self, _):
        """At about the same points of the others' work, however fast the machine is."""
        for _ in range(3):
            time.sleep(self.chance.uniform(0, 0.2 * self.busy_seconds))
            self._fill(self.chance.uniform(0.02, 0.15) * self.busy_seconds)

    def keep_work(self, name):
        path = Path(self._workspace(name := f"kept-{name}")["path"])
        work = dict.fromkeys(("README.md", "new", ".env"), name * 1000)
        self._write(path, work)
        self._post(f"workspaces/{name}/remove", force=True, done=404)
        self._post(f"workspaces/{name}/restore", done=404)
        assert {file: (path / file).read_text() for file in work} == work
        self._post(f"workspaces/{name}/remove", force=True, done=404)

    def land(self, name):
        self._write(Path(self._workspace(name := f"landed-{name}")["path"]), {"landed": name})

        def landed():
            if self.repo.git("show", "HEAD:landed", check=False) != name:
                [ticket] = self._post("landings", names=[name])
                ticket = self.http.get(f"/api/landings/{ticket['id']}?wait=60").json()
                assert "unexpected" not in str(ticket), ticket
            return self.repo.git("show", "HEAD:landed", check=False) == name

        eventually(landed, 60)
        assert (self.repo / "landed").read_text() == name

    def send_comms(self, name):
        for number in range(4):
            self._post("comms", to="listener", content=(text := f"<{name} {number}>"), type="question")
            self.sent.append(text)
            time.sleep(0.3)

    def flood(self, _):
        self._turn("flooder", "flood 100 8000\nbrood 50 8000")
        turn = self._turn("shell", "yes | head -c 1000000")
        assert len(turn["output"]) == 1_000_000 or "disk" in turn["error"], turn["error"]

    def hang(self, name):
        self._post("minions", name=(name := f"stuck-{name}"))
        self._post(f"minions/{name}/send", text=self.chance.choice(["hang", "freeze", "crash", "spawn /dev/null/x"]))
        time.sleep(0.5)
        self._post(f"minions/{name}/dispose")

    def lose_a_directory(self, name):
        path = self._workspace(name := f"lost-{name}")["path"]
        self._post("minions", name=name, working_directory=path)
        self._post(f"minions/{name}/send", text="hang")
        time.sleep(0.3)
        eventually(lambda: shutil.rmtree(path, ignore_errors=True) or not os.path.exists(path))
        self._post(f"minions/{name}/stop")
        assert self._turn(name, "say here")["state"] == "failed"
        self._post(f"minions/{name}/dispose")
        self._post(f"workspaces/{name}/remove", force=True, done=404)

    def run_a_workflow(self, name):
        tasks = [{"id": "a", "agent": "shell", "prompt": f"echo {name} > made"}]
        execution = self._post("execute-workflow", tasks=tasks)["executionId"]

        def completed():
            state = self.http.get(f"/api/execution-state/{execution}").json()
            assert "unexpected" not in str(state), state
            if state["status"] == "failed":
                self._post(f"retry-execution/{execution}")
            return state["status"] == "completed" and state

        assert self.repo.git("show", f"{eventually(completed, 60)['branch']}:made") == name
        assert "event: execution-complete" in self.http.get(f"/api/execution-stream/{execution}").text

    def come_and_go_without_reading(self, _):
        with self.deaf_clients("flood 100 8000\nhang"):
            time.sleep(2)

    @contextmanager
    def deaf_clients(self, prompt):
        address, upgrade = self.repo.user.daemon(), UPGRADE.format("A" * 22)
        chat = json.dumps({"messages": [{"role": "user", "content": prompt}], "stream": True})
        requests = [
            ("GET /api/event-stream?after=0", "", ""),
            ("GET /api/event-socket", upgrade, ""),
            (f"GET /api/terminals/{self.terminal['id']}/socket", upgrade, ""),
            ("POST /v1/chat/completions", f"Content-Type: application/json\r\nContent-Length: {len(chat)}\r\n", chat),
        ]
        with ExitStack() as stack:
            clients = [stack.enter_context(socket.socket()) for _ in requests]
            for client, (line, headers, body) in zip(clients, requests, strict=True):
                client.settimeout(60)
                client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
                client.connect(("127.0.0.1", self.http.base_url.port))
                headers += f"Host: 127.0.0.1\r\nAuthorization: Bearer {address.token}\r\n"
                client.sendall(f"{line} HTTP/1.1\r\n{headers}\r\n{body}".encode())
            yield
            for client in clients:
                assert client.recv(12) in (b"HTTP/1.1 101", b"HTTP/1.1 200", b"HTTP/1.1 507")

    def settle(self):
        busy = []

        def at_rest():
            minions = self.http.get("/api/minions").json()
            busy[:] = [each for each in minions if each["name"].startswith("chat-") or each["state"] == "working"]
            return len(busy) <= 1  # the chat of the client that stays

        with suppress(AssertionError):
            eventually(at_rest, 60)
        assert len(busy) <= 1, [(each["name"], each["state"], each["error"]) for each in busy]
        self._post("trash/empty")

    def _fill(self, seconds):
        filler = self.repo.path.with_name("filler")
        self.full_until, end = float("inf"), time.monotonic() + seconds
        with open(filler, "wb", buffering=0) as file:
            while time.monotonic() < end:  # whatever is freed meanwhile is taken too
                with suppress(OSError):
                    os.posix_fallocate(file.fileno(), filler.stat().st_size, shutil.disk_usage(filler).free)
                time.sleep(0.02)
        filler.unlink()
        self.full_until = time.monotonic()

    def _workspace(self, name):
        self._post("workspaces", name=name)
        return self.http.get(f"/api/workspaces/{name}", params={"project": str(self.repo.path)}).json()

    def _write(self, folder, files):
        def written():
            try:
                self.repo.user.at(folder).write(files)
            except OSError as error:
                assert error.errno == errno.ENOSPC
                return False
            return True

        eventually(written)

    def _turn(self, minion, text):
        number = self._post(f"minions/{minion}/send", text=text)["turn"]

        def ended():
            turn = self.http.get(f"/api/turns/{number}?wait=1").json()
            assert "unexpected" not in str(turn["error"]), turn
            return turn["state"] not in ("queued", "running") and turn

        return eventually(ended, 60)

    def _post(self, path, done=None, **body):
        """Only a full disk excuses a refusal. `done` is the answer if such a request took effect after all."""
        again = False
        while True:
            began = time.monotonic()
            response = self.http.post(f"/api/{path}", json={"project": str(self.repo.path), **body})
            if response.status_code == 200 or (again and response.status_code == done):
                return response.json()
            assert "unexpected" not in response.text and began < self.full_until, f"{path}: {response.text}"
            self.refusals, again = self.refusals + 1, True
            time.sleep(0.2)


@pytest.fixture
def repo(tmp_path):
    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", f"size={DISK}", "none") as disk:
        user = User(tmp_path / "own")
        user.home = disk / "home"
        user.env["MINIONRY_HOME"] = str(user.home)
        user.configure(SETTINGS)
        (tmp_path / "logs").mkdir()
        (user.home / "logs").symlink_to(tmp_path / "logs")  # or a traceback would go unseen
        try:
            with with_terminals(user):
                yield user.repository(disk / "repo")
        finally:
            user.close()


def measure(user):
    daemon = psutil.Process(user.daemon().pid)
    with closing(sqlite3.connect(f"file:{user.home}/minionry.db?mode=ro", uri=True)) as database:
        [(events, written)] = database.execute("SELECT sum(length(data)), max(id) FROM events")
    return {
        "memory": daemon.memory_info().rss,
        "threads": daemon.num_threads(),
        "files": daemon.num_fds(),
        "children": len(daemon.children(recursive=True)),
        "events": events,
        "written": written,
        "database": sum(file.stat().st_size for file in user.home.glob("minionry.db*")),
        "log": sum(file.stat().st_size for file in (user.home / "logs").iterdir()),
        "disk": shutil.disk_usage(user.home).used,
        "cpu": round(sum(daemon.cpu_times()[:4])),
    }


@pytest.mark.timeout(300 + SECONDS * 2)
def test_faults_lose_nothing_and_leave_nothing_growing(repo):
    user, figures = repo.user, []
    repo.configure('spares = 1\nsetup = "mkdir ignored; echo dependency > ignored/dep"\ncheck = "true"')
    with user.http() as http, ThreadPoolExecutor(16) as threads:
        soak, end = Soak(repo, http), time.monotonic() + SECONDS
        parties = [soak.fill_the_disk, soak.keep_work, soak.land, soak.send_comms, soak.flood, soak.hang]
        parties += [soak.lose_a_directory, soak.run_a_workflow, soak.come_and_go_without_reading]
        with soak.deaf_clients("brood 300 8000\nhang"):
            while len(figures) < 2 or time.monotonic() < end - 1:
                began = time.monotonic()
                for share in [threads.submit(party, str(len(figures))) for party in parties]:
                    share.result()
                soak.busy_seconds = min(time.monotonic() - began, 15)
                soak.settle()
                time.sleep(max(0, began + ROUND_SECONDS - time.monotonic()))
                figures.append(measure(user))
                print(len(figures), figures[-1], "refusals:", soak.refusals, flush=True)

        eventually(lambda: (heard := str(prompts(repo, "listener"))) and all(text in heard for text in soak.sent))
        eventually(lambda: measure(user)["events"] < DISK / 20)
        flooded = http.get("/api/minions/flooder/transcript", params={"project": str(repo.path)}).json()
        assert flooded[-1]["kind"] == "turn.ended"

    # A leak raises the least of a measure, which work that happens to be under way does not.
    early, late = figures[len(figures) // 4 : len(figures) // 2], figures[len(figures) * 3 // 4 :]
    for name, slack in {"memory": 80_000_000, "threads": 30, "files": 30, "children": 10}.items():
        assert min(each[name] for each in late) <= max(each[name] for each in early) + slack, name
    assert figures[-1]["database"] < DISK / 3 and figures[-1]["log"] <= 20_000_000
    repo.git("fsck", "--no-dangling")
    assert repo.git("status", "--porcelain") == ""
