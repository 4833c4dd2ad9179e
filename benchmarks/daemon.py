"""What the daemon itself costs: starting, memory, idling, and recovering 500 workspaces.

python -m benchmarks.daemon [start] [many]
"""

import sys
import time

from benchmarks.harness import MINIONRY, Bench, Timings, bench, choose, cpu_seconds, megabytes, ms


def start(b: Bench) -> None:
    times = Timings()
    with times.of("first"):
        b.run(b.root, MINIONRY, "up", "--no-browser")
    for _ in range(5):
        b.run(b.root, MINIONRY, "down")
        with times.of("start"):
            b.run(b.root, MINIONRY, "up", "--no-browser")
    for _ in range(31):
        with times.of("python"):
            b.run(b.root, sys.executable, "-c", "pass")
        with times.of("status"):
            b.run(b.root, MINIONRY, "status")
    print(f"daemon ready: {ms(times['start'])}, and {ms(times['first'])} with a new database")
    print(f"idle memory: {megabytes(b.daemon()):.0f} MB")
    print(f"status: {ms(times['status'])}, {times['status'] / times['python']:.1f}x a bare Python start")


def many(b: Bench) -> None:
    project, times, http = b.small_repository("project"), Timings(), b.http()
    for total, more in ((5, 5), (500, 495)):
        for _ in range(more):
            http.post("/api/workspaces", json={"project": str(project)}).raise_for_status()
        b.minionry(project, "workspace", "warm")
        for _ in range(15):
            with times.of(f"list {total}"):
                b.run(project, MINIONRY, "workspace", "list")
    print(f"workspace list: {ms(times['list 500'])} with 500, {times['list 500'] / times['list 5']:.2f}x that with 5")
    b.daemon().kill()
    time.sleep(0.2)
    with times.of("recovery"):
        found = len(b.minionry(project, "workspace", "list"))
    print(f"from kill -9 to a list of {found} workspaces: {ms(times['recovery'])}")
    daemon = b.daemon()
    time.sleep(7)  # past the first housekeeping
    before = cpu_seconds(daemon)
    time.sleep(20)
    print(f"idle with them: {(cpu_seconds(daemon) - before) / 20:.2%} of a core, {megabytes(daemon):.0f} MB")
    http = b.http()

    def run_a_workflow(name: str) -> None:
        with times.of(name):
            tasks = [{"id": "a", "agent": "shell", "prompt": "true"}]
            started = http.post("/api/execute-workflow", json={"tasks": tasks})
            http.get(f"/api/execution-stream/{started.json()['executionId']}")

    for name in ("first", "warm", "warm", "warm"):
        run_a_workflow(name)
    time.sleep(12)  # until the engine rests
    before = cpu_seconds(daemon)
    time.sleep(20)
    print(f"idle after a workflow: {(cpu_seconds(daemon) - before) / 20:.2%} of a core, {megabytes(daemon):.0f} MB")
    run_a_workflow("rested")
    print(f"a workflow of one task: {ms(times['warm'])}, and {ms(times['rested'])} after the engine has rested")


if __name__ == "__main__":
    for part in choose({"start": start, "many": many}):
        with bench() as scratch:
            part(scratch)
