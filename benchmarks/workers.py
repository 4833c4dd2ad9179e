"""Workers: `pg_virtualenv -o fsync=on python -m benchmarks.workers [PART...]`, which gives it a Postgres of its own.

The daemon, Postgres, the remote and all workers share this machine.
"""

import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil
import psycopg
from sqlalchemy import URL

from benchmarks.harness import MINIONRY, Bench, bench, choose, cpu_seconds, megabytes, ms

_CAPACITY, _TASKS, _WAIT = 2, 32, 5
_TALK = "import time\nfor _ in range(200): print('word ' * 20, flush=True); time.sleep(0.05)"


class Team:
    def __init__(self, scratch: Bench, stack: ExitStack) -> None:
        self.scratch, self._stack = scratch, stack
        self.workers: list[psutil.Process] = []
        self.sql = stack.enter_context(psycopg.connect(autocommit=True))
        name, about = f"bench_{secrets.token_hex(4)}", self.sql.info
        self.sql.execute(f"CREATE DATABASE {name}")
        url = URL.create("postgresql", about.user, about.password, "127.0.0.1", about.port, name)
        scratch.env["MINIONRY_DATABASE_URL"] = url.render_as_string(hide_password=False)
        self.postgres = psutil.Process(psutil.Process(about.backend_pid).ppid())
        self.daemon = scratch.daemon()
        self.repository = scratch.small_repository("project")
        scratch.run(self.repository, "sh", "-c", "git init -q --bare ../origin && git remote add origin ../origin")

    def add(self, count: int, capacity: int) -> None:
        for _ in range(count):
            name = f"worker-{len(self.workers)}"
            command = [MINIONRY, "worker", "--name", name, "--capacity", str(capacity), "--agent", "shell", "--json"]
            environment = self.scratch.env | {"MINIONRY_HOME": str(self.scratch.root / name)}
            process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            self._stack.enter_context(process)
            self._stack.callback(process.terminate)
            assert process.stdout and process.stdout.readline()
            self.workers.append(psutil.Process(process.pid))
        self.run([{"id": n, "prompt": "sleep 1"} for n in range(len(self.workers) * capacity)])  # each makes its clone

    def run(self, tasks: list[dict[str, Any]], *options: str) -> float:
        (file := self.scratch.root / "workflow.json").write_text(json.dumps({"tasks": tasks}))
        began = time.perf_counter()
        arguments = ("workflow", "run", str(file), "--agent", "shell", *(options or ["--distributed"]))
        self.scratch.minionry(self.repository, *arguments)
        return time.perf_counter() - began

    @contextmanager
    def cost(self, title: str, units: float) -> Iterator[None]:
        before = self._used()
        yield
        postgres, daemon, log = ((after - earlier) / units for after, earlier in zip(self._used(), before, strict=True))
        print(f"{title}: {ms(postgres)} of Postgres's CPU, {ms(daemon)} of the daemon's, {log / 1000:.1f} kB of WAL")

    def one(self, query: str) -> float:
        return float(self.sql.execute(query).fetchall()[0][0])

    def _used(self) -> tuple[float, float, float]:
        postgres = cpu_seconds(self.postgres) + sum(map(cpu_seconds, self.postgres.children()))
        return postgres, cpu_seconds(self.daemon), self.one("SELECT pg_current_wal_lsn() - '0/0'")


@contextmanager
def team() -> Iterator[Team]:
    with bench() as scratch, ExitStack() as stack:
        yield Team(scratch, stack)


def throughput() -> None:
    """Tasks that wait, and then write a file."""
    tasks: list[dict[str, Any]] = [{"id": n, "prompt": f"sleep {_WAIT}; echo {n} > {n}.txt"} for n in range(_TASKS)]
    with team() as hosts:
        hosts.add(1, _CAPACITY)
        one = hosts.run(tasks)
        hosts.add(3, _CAPACITY)
        four = hosts.run(tasks)
        print(f"\n{_TASKS} tasks of {_WAIT} s, {_CAPACITY} at once on each worker")
        print(f"One worker: {one:.1f} s. Four: {four:.1f} s, {one / four:.2f}x the throughput")
        print(f"The daemon alone, eight at once: {hosts.run(tasks, '--jobs', '8'):.1f} s")


def handoff() -> None:
    """From the end of one task's command to the start of its successor's."""
    with team() as hosts:
        hosts.add(2, 1)
        stamp = f"date +%s.%N >> {(log := hosts.scratch.root / 'times')}"
        chain = [
            {"id": n, "prompt": f"{stamp}; echo {n} > {n}; {stamp}", "dependencies": [n - 1][:n]} for n in range(22)
        ]
        for title, options in (("On workers", ()), ("On the daemon's machine", ("--jobs", "1"))):
            hosts.run(chain, *options)
            times = list(map(float, Path(log).read_text().split()))[-2 * len(chain) :]
            gaps = sorted(start - end for end, start in zip(times[1::2], times[2::2], strict=False))
            print(f"{title}, from one task to the next: {ms(gaps[len(gaps) // 2])}")


def cost() -> None:
    with team() as hosts:
        print()
        hosts.run([{"id": 1, "prompt": "true"}], "--jobs", "1")
        time.sleep(10)
        with hosts.cost("A second with no worker", 20):
            time.sleep(20)
        hosts.add(4, 10)
        time.sleep(10)
        with hosts.cost("A second with four idle workers", 20):
            time.sleep(20)
        with hosts.cost("A task that writes a file", 200):
            hosts.run([{"id": n, "prompt": f"echo {n} > {n}.txt"} for n in range(200)])
        with hosts.cost("A piece of an agent's text, with 40 agents that each send 20 a second", 40 * 200):
            seconds = hosts.run([{"id": n, "prompt": f'{sys.executable} -ISc "{_TALK}"'} for n in range(40)])
        print(f"Those 10 s of talk took {seconds:.1f} s")
        connections = hosts.one("SELECT count(*) FROM pg_stat_activity WHERE datname LIKE 'bench%'")
        print(f"{connections:.0f} connections. A worker takes {megabytes(hosts.workers[0]):.0f} MB")


if __name__ == "__main__":
    if "PGPORT" not in os.environ:
        sys.exit(__doc__)
    for part in choose({"throughput": throughput, "handoff": handoff, "cost": cost}):
        part()
