"""Workflows: `python -m benchmarks.workflows [PART...]`. The parts are listed at the end."""

import json
import statistics
import threading
import time
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks import inputs
from benchmarks.harness import Bench, bench, choose, ms

_TASKS, _WIDTH = 40, 8
_IDEAL_SECONDS = _TASKS / _WIDTH
_SCRIPT = f"""seq {_TASKS} | xargs -P{_WIDTH} -I% sh -ec '
    until git worktree add -q -b task-% ../tree-% 2>/dev/null; do git branch -qD task-% || true; done
    (cd ../tree-% && sleep 1 && echo % > task-%.txt && git add task-%.txt && git commit -qm %)
    git worktree remove ../tree-%'
"""
Task = dict[str, Any]


def run(scratch: Bench, repository: Path, tasks: list[Task]) -> float:
    """The seconds that the whole command takes, until the branch and the deliverables are there."""
    (file := scratch.root / "workflow.json").write_text(json.dumps({"tasks": tasks}))
    began = time.perf_counter()
    scratch.minionry(repository, "workflow", "run", str(file), "--agent", "shell", "--jobs", str(_WIDTH))
    return time.perf_counter() - began


def load_engine(scratch: Bench) -> float:
    """A daemon's first execution also loads DBOS."""
    (plain := scratch.root / "plain").mkdir()
    scratch.daemon()
    return run(scratch, plain, [{"id": "a", "prompt": "true"}])


def warm(scratch: Bench, repository: Path) -> None:
    scratch.minionry(repository, "workspace", "warm", "--count", str(_WIDTH))


def side_by_side() -> list[Task]:
    return [{"id": f"t{n}", "prompt": f"sleep 1 && echo {n} > task-{n}.txt"} for n in range(_TASKS)]


def handoff() -> None:
    """From the last act of one task's command to the first of its successor's."""
    with bench() as scratch:
        repository, log = scratch.clone(inputs.repository("django"), "django"), scratch.root / "times"
        print(f"\nThe first execution of a new home, one task: {ms(load_engine(scratch))}")
        scratch.minionry(repository, "workspace", "warm")
        stamp = f"date +%s.%N >> {log}"
        tasks: list[Task] = [
            {"id": n, "prompt": f"{stamp}; echo {n} > task-{n}.txt; sleep 0.1; {stamp}", "dependencies": [n - 1][:n]}
            for n in range(41)
        ]
        run(scratch, repository, tasks)
        times = [float(line) for line in log.read_text().split()]
        gaps = sorted(start - end for end, start in zip(times[1::2], times[2::2], strict=False))
        print(f"Handoff on Django, of {len(gaps)}: median {ms(statistics.median(gaps))}, ", end="")
        print(f"90th percentile {ms(gaps[len(gaps) * 9 // 10 - 1])}, worst {ms(gaps[-1])}")


def _wide(tree: str, rounds: int) -> None:
    with bench() as scratch:
        repository = scratch.clone(inputs.repository(tree), tree)
        load_engine(scratch)
        cold = run(scratch, repository, side_by_side())
        print(f"\n{_TASKS} one-second tasks, {_WIDTH} wide, on {tree} (ideal: {_IDEAL_SECONDS:g} s)")
        print(f"From an empty pool: {cold:.2f} s, {cold / _IDEAL_SECONDS:.2f}x", flush=True)
        times = []
        for _ in range(rounds):
            warm(scratch, repository)
            times.append(run(scratch, repository, side_by_side()))
        median, each = statistics.median(times), ", ".join(f"{seconds:.2f}" for seconds in times)
        print(f"From a warm pool: {median:.2f} s, {median / _IDEAL_SECONDS:.2f}x (the median of {each})", flush=True)


def django() -> None:
    _wide("django", 3)


def linux() -> None:
    _wide("linux", 1)


def script() -> None:
    """The same work on the Linux tree without Minionry. It merges nothing."""
    with bench() as scratch:
        repository = scratch.clone(inputs.repository("linux"), "linux")
        began = time.perf_counter()
        scratch.run(repository, "sh", "-c", _SCRIPT)
        print(f"\nThe script with git worktree and xargs, on linux: {time.perf_counter() - began:.1f} s")


def scale() -> None:
    """Eight chains, whose tasks each change their chain's file."""
    with bench() as scratch:
        repository = scratch.small_repository("small")
        load_engine(scratch)
        seconds = {}
        for size in (200, 2000):
            warm(scratch, repository)
            tasks: list[Task] = [
                {"id": n, "prompt": f"echo {n} > chain-{n % 8}.txt", "dependencies": [n - 8] * (n >= 8)}
                for n in range(size)
            ]
            seconds[size] = run(scratch, repository, tasks)
            print(f"{size:,} tasks: {seconds[size]:.1f} s, {seconds[size] / seconds[200]:.1f}x", flush=True)


def streams() -> None:
    with bench() as scratch, scratch.http() as http:
        repository = scratch.small_repository("small")
        load_engine(scratch)
        for clients in (1, 200):
            warm(scratch, repository)
            body = {"tasks": side_by_side(), "agent": "shell", "project": str(repository)}
            began = time.perf_counter()
            heard = _listen(http, http.post("/api/execute-workflow", json=body).json()["executionId"], clients)
            same = sum(ids == heard[0] and len(ids) == _TASKS * 4 + 2 for ids in heard)
            print(f"{same} of {clients} stream clients got all events, in {time.perf_counter() - began:.2f} s")


def _listen(http: httpx.Client, execution: str, clients: int) -> list[list[str]]:
    heard: list[list[str]] = []
    limits = httpx.Limits(max_connections=None)
    with httpx.Client(base_url=http.base_url, headers=http.headers, limits=limits, timeout=60, trust_env=False) as many:

        def listen() -> None:
            text = many.get(f"/api/execution-stream/{execution}").text
            heard.append([line for line in text.split("\n") if line.startswith("id: ")])

        threads = [threading.Thread(target=listen) for _ in range(clients)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    return heard


def cancel() -> None:
    """Commands that ignore SIGTERM, which is the slowest case."""
    with bench() as scratch, scratch.http() as http:
        repository, log = scratch.small_repository("small"), scratch.root / "pids"
        tasks = [{"id": n, "prompt": f"trap '' TERM; echo $$ >> {log}; sleep 600"} for n in range(_WIDTH)]
        body = {"tasks": tasks, "agent": "shell", "project": str(repository)}
        execution = http.post("/api/execute-workflow", json=body).json()["executionId"]
        while not log.exists() or len(log.read_text().split()) < _WIDTH:
            time.sleep(0.05)
        began = time.perf_counter()
        status = http.post(f"/api/cancel-execution/{execution}").json()["status"]
        left = sum(psutil.pid_exists(int(pid)) for pid in log.read_text().split())
        print(f"\n{_WIDTH} tasks {status} in {ms(time.perf_counter() - began)}, with {left} processes left")


if __name__ == "__main__":
    for part in choose({part.__name__: part for part in (handoff, django, linux, script, scale, streams, cancel)}):
        part()
