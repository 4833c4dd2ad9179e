"""kill -9 at random instants. MINIONRY_TEST_CRASHES sets how many, and MINIONRY_TEST_SEED which."""

import itertools
import os
import random
import threading
import time
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support import stand_in_agent
from tests.support.machine import eventually
from tests.support.user import FILES, contents

CRASHES = int(os.environ.get("MINIONRY_TEST_CRASHES", 8))
SEED = int(os.environ.get("MINIONRY_TEST_SEED", 1))
SETUP = 'spares = 1\nsetup = "mkdir ignored; echo dependency > ignored/dep; echo other > ignored/other"'


class Worker(threading.Thread):
    """Creates, edits, runs turns, removes and restores until the daemon dies, and remembers what must survive."""

    def __init__(self, repo, seed, known):
        super().__init__()
        self.repo, self.random, self.known = repo, random.Random(seed), known
        self.names = (f"w{seed}-{number}" for number in itertools.count())
        self.http = repo.user.http()
        self.failure = None

    def post(self, path, **body):
        response = self.http.post(f"/api/{path}", json={"project": str(self.repo.path), **body})
        assert response.status_code == 200, response.text
        return response.json()

    def run(self):
        try:
            while True:
                self.cycle(next(self.names))
        except httpx.TransportError:
            self.http.close()
        except BaseException as failure:
            self.failure = failure

    def cycle(self, name):
        made = self.post("workspaces", name=name)
        if self.random.random() < 0.5:
            agent, text = self.random.choice(
                [("stand-in", "say hi\nedit said"), ("shell", "echo ran >> ran; sleep 0.05")]
            )
            self.post("minions", name=name, agent=agent, working_directory=made["path"])
            turn = self.post(f"minions/{name}/send", text=text)["turn"]
            assert self.http.get(f"/api/turns/{turn}?wait=60").json()["state"] == "completed"
        work = self.repo.user.at(made["path"])
        work.sh(f"echo {name} | tee .env ignored/dep new > README.md; rm src/app.py; git add new")
        if self.random.random() < 0.5:
            work.git("commit", "--quiet", "--message", name)
        self.known[name] = (work, state(work))
        for _ in range(self.random.randint(1, 2)):
            self.post(f"workspaces/{name}/remove", force=True)
            time.sleep(self.random.choice([0, 0.05]))
            self.post(f"workspaces/{name}/restore")
        self.post(f"workspaces/{name}/remove", force=True)


def state(work):
    return (
        contents(work.path),
        work.git("ls-files", "--stage"),
        work.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD"),
    )


def check_and_clear(repo, known, http):
    """Every workspace that was worked in is live or restorable, exactly as it was."""
    body = {"project": str(repo.path)}
    eventually(lambda: all(m["state"] != "working" for m in http.get("/api/minions").json()))
    for minion in http.get("/api/minions").json():
        ran = Path(minion["working_directory"], "ran")
        assert not ran.exists() or ran.read_text() in ("", "ran\n")
        assert minion["error"] is None or "interrupted" in minion["error"], minion["error"]
        http.post(f"/api/minions/{minion['id']}/dispose", json=body).raise_for_status()
    for name, (work, before) in known.items():
        restored = http.post(f"/api/workspaces/{name}/restore", json=body)
        assert restored.status_code in (200, 404), restored.text
        assert http.get(f"/api/workspaces/{name}", params=body).json()["path"] == str(work.path)
        assert state(work) == before
    known.clear()
    for workspace in http.get("/api/workspaces").json():
        http.post(f"/api/workspaces/{workspace['id']}/remove", json=body | {"force": True})
    eventually(lambda: http.get("/api/workspaces").json() == [])
    http.post("/api/trash/empty", json=body).raise_for_status()


@pytest.mark.timeout(120 + CRASHES * 10)
def test_a_crash_at_any_instant_costs_only_time(user, tmp_path):
    chance = random.Random(SEED)
    user.configure(stand_in_agent.CONFIG)
    user.env["CRASH_TEST"] = str(tmp_path)
    repo = user.repository(tmp_path / "repo", FILES | {f"many/{number}": "x" for number in range(60)})
    repo.configure(SETUP)
    known = {}
    for crash in range(CRASHES):
        workers = [Worker(repo, SEED * 100_000 + crash * 2 + each, known) for each in range(2)]
        for worker in workers:
            worker.start()
        time.sleep(chance.uniform(0, 0.9))
        user.kill_daemon()
        for worker in workers:
            worker.join()
            assert worker.failure is None, worker.failure
        with user.http() as http:
            check_and_clear(repo, known, http)

    repo.ok("workspace", "warm")
    [spare] = eventually(lambda: len(spares := repo.spares()) == 1 and spares)
    eventually(lambda: os.listdir(user.home / "worktrees") == [spare.name] == os.listdir(repo / ".git/worktrees"))
    eventually(lambda: os.listdir(user.home / "trash") == [])
    assert [path for path in (repo / ".git").rglob("*") if path.suffix == ".lock" or "scrap" in path.name] == []
    assert repo.git("for-each-ref", "refs/minionry/trash") == ""
    repo.git("fsck", "--no-dangling")
    repo.ok("down")
    everyone = psutil.process_iter(["environ", "cmdline"])
    assert [
        each.info["cmdline"] for each in everyone if (each.info["environ"] or {}).get("CRASH_TEST") == str(tmp_path)
    ] == []
