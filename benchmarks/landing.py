"""The conflict radar and the merge queue: python -m benchmarks.landing [django] [linux] [radar] [queue]"""

import statistics
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks import inputs
from benchmarks.harness import MINIONRY, Bench, Timings, bench, choose, cpu_seconds, heading, megabytes, ms

_WORKSPACES, _BRANCHES, _SAVES = 20, 16, 15
_CHECK = "sleep 2; test ! -e bad"
_IDLE_SECONDS = 15


def radar(b: Bench, source: Path) -> None:
    """Every workspace has a minion in a turn and ten edited files, one of which all edit, each in its own place."""
    repository = b.clone(source, "ours", "spares = 0")
    sources = b.run(repository, "git", "ls-files", "*.py", "*.c").split("\n")[:-1]
    shared = next(name for name in sources if (repository / name).read_bytes().count(b"\n") > 20 * _WORKSPACES)
    jobs = b.minionry(repository, "run", "--detach", "--agent", "shell", *["sleep 3600"] * _WORKSPACES)
    trees = [Path(job["workspace"]["path"]) for job in jobs]
    for number, tree in enumerate(trees):
        _replace_line(tree / shared, 10 + number * 10, f"edited by {number}")
        for name in [name for name in sources[number :: len(sources) // 10] if name != shared][:9]:
            _replace_line(tree / name, 0, f"edited by {number}")
    _measure(b, repository, trees, shared)


def _measure(b: Bench, repository: Path, trees: list[Path], shared: str) -> None:
    with b.http() as http:
        assert b.minionry(repository, "conflicts") == []
        _report_cost(b, f"{_WORKSPACES} watched workspaces, in turns that change nothing")
        _report("from a save to the warning", _warnings(http, trees, shared))
        with _typing([tree / f"typing-{tree.name}.txt" for tree in trees]):
            _report("the same while each saves a file every 5 s", _warnings(http, trees, shared))
        _until_quiet(b)
        times = Timings()
        for _ in range(3):
            with times.of("conflicts"):
                b.run(repository, MINIONRY, "conflicts")
        print(f"`conflicts`: {ms(times['conflicts'])}", flush=True)
    b.minionry(repository, "comms", "halt")
    _report_cost(b, "the same with no turn running")


def _report_cost(b: Bench, title: str) -> None:
    _until_quiet(b)
    daemon = b.daemon()
    before = cpu_seconds(daemon)
    time.sleep(_IDLE_SECONDS)
    share = (cpu_seconds(daemon) - before) / _IDLE_SECONDS
    print(f"{title}: {share:.2%} of a core, {megabytes(daemon):.0f} MB", flush=True)


def _warnings(http: httpx.Client, trees: list[Path], shared: str) -> list[float]:
    seconds, seen = [], 0

    def until(kind: str) -> None:
        nonlocal seen
        while events := http.get("/api/events", params={"after": seen, "wait": 60 * bool(kind)}).json():
            seen = events[-1]["id"]
            if any(event["kind"] == kind for event in events):
                return
        assert not kind, f"no {kind} came"

    for number in range(_SAVES):
        file = trees[number] / shared
        earlier = file.read_bytes()
        time.sleep(0.3 + number * 0.013)  # so that the saves fall at different moments of a watcher's step
        until("")
        began = time.perf_counter()
        _replace_line(file, 10 + (number + 1) * 10, "in the neighbour's place")
        until("conflict.found")
        seconds.append(time.perf_counter() - began)
        file.write_bytes(earlier)
        until("conflict.gone")
    return seconds


def _report(title: str, seconds: list[float]) -> None:
    print(f"{title}: median {ms(statistics.median(seconds))}, slowest of {len(seconds)} {ms(max(seconds))}", flush=True)


@contextmanager
def _typing(files: list[Path]) -> Iterator[None]:
    stopped = threading.Event()

    def save() -> None:
        while not stopped.wait(5 / len(files)):
            files.append(files.pop(0))
            files[0].write_text(f"{time.time()}\n")

    thread = threading.Thread(target=save)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def _until_quiet(b: Bench) -> None:
    daemon, before = b.daemon(), -1.0
    while (now := cpu_seconds(daemon)) - before > 0.1 or any(each.name() == "git" for each in daemon.children()):
        before = now
        time.sleep(2)


def _replace_line(file: Path, number: int, text: str) -> None:
    lines = file.read_bytes().split(b"\n")
    lines[number] = f"# {text}".encode()
    file.write_bytes(b"\n".join(lines))


def queue(b: Bench, source: Path) -> None:
    """Ours includes making the tree in which the check runs, and removing the workspaces that have landed."""
    heading(f"{_BRANCHES} branches, and a check of 2 s")
    ours, theirs, times = b.clone(source, "ours", f'check = "{_CHECK}"'), b.clone(source, "theirs"), Timings()
    b.minionry(ours, "trust", "--yes")
    for label, bad in (("all good", None), ("one bad", _BRANCHES // 2 + 2)):
        names = [f"{label.replace(' ', '-')}-{number}" for number in range(_BRANCHES)]
        for number, name in enumerate(names):
            commit = f"echo {name} > {'bad' if number == bad else name} && git add -A && git commit -qm {name}"
            b.run(Path(b.minionry(ours, "workspace", "new", name)["path"]), "sh", "-c", commit)
            b.run(theirs, "sh", "-c", f"git switch -qc {name} && {commit} && git switch -q main")
        b.minionry(ours, "workspace", "warm")
        _until_quiet(b)
        with times.of(f"`land`, {label}"), suppress(RuntimeError):
            b.run(ours, MINIONRY, "land", *names)
        _until_quiet(b)
        with times.of(f"one by one, {label}"):
            for name in names:
                b.run(theirs, "sh", "-c", f"git merge -q --no-edit {name} && {{ {_CHECK} || git reset -q --hard @^; }}")
        assert b.run(ours, "git", "rev-parse", "main:") == b.run(theirs, "git", "rev-parse", "main:")
        times.compare(f"`land`, {label}", f"one by one, {label}")


if __name__ == "__main__":
    for tree in [name for name in ("django", "linux") if name in sys.argv] or ["django", "linux"]:
        print(f"\n{tree.title()}\n", flush=True)
        for part in choose({"radar": radar, "queue": queue}):
            if (tree, part) != ("linux", queue):  # its time is the check's, whatever the tree
                with bench() as scratch:
                    part(scratch, inputs.repository(tree))
