"""Making and removing workspaces, beside plain git and warmtree.

python -m benchmarks.workspaces [django] [linux] [create] [burst] [remove] [cycles]
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import MINIONRY, Bench, Timings, bench, choose, cpu_seconds, heading, ms

_ADD = ("git", "worktree", "add", "--quiet")


def create(b: Bench, source: Path, rounds: int) -> None:
    ours, theirs, warmtree = b.clone(source, "ours"), b.clone(source, "theirs"), inputs.warmtree()
    times, http, daemon = Timings(), b.http(), b.daemon()

    def post(name: str) -> None:
        http.post("/api/workspaces", json={"project": str(ours), "name": name}).raise_for_status()

    before = cpu_seconds(daemon)
    with times.of("filling"):
        pool = b.minionry(ours, "workspace", "warm")
    cost = cpu_seconds(daemon) - before
    for number in range(rounds):
        b.minionry(ours, "workspace", "warm")
        b.run(theirs, warmtree, "fill")
        _settle()
        with times.of("`workspace new`"):
            b.run(ours, MINIONRY, "workspace", "new", f"cli{number}")
        with times.of("`POST /api/workspaces`"):
            post(f"http{number}")
        with times.of("`warmtree take`"):
            b.run(theirs, warmtree, "take", "--no-refill", f"take{number}")
    b.configure(ours, "spares = 0")
    b.minionry(ours, "workspace", "warm")
    for number in range(rounds):
        _settle()
        with times.of("`git worktree add`"):
            b.run(theirs, *_ADD, "-b", f"git{number}", b.root / f"git{number}")
        _settle()
        with times.of("the same, with an empty pool"):
            post(f"cold{number}")
    times.compare("`workspace new`", "`warmtree take`")
    times.compare("`POST /api/workspaces`", "`git worktree add`")
    times.compare("the same, with an empty pool", "`git worktree add`")
    size = f"{pool['size'] / 1e6:,.0f} MB"
    print(f"| filling a pool of {pool['ready']}: {size}, {cost:.1f} s of CPU | {ms(times['filling'])} | | | |")


def burst(b: Bench, source: Path, rounds: int) -> None:
    """16 at once from a remote-tracking branch, with the default two spares."""
    ours, theirs, times, http = b.clone(source, "ours"), b.clone(source, "theirs"), Timings(), b.http()
    failures = {"git": 0, "minionry": 0}

    def post(_: int) -> bool:
        return http.post("/api/workspaces", json={"project": str(ours), "from": "origin/main"}).is_error

    for number in range(max(rounds // 3, 1)):
        names = [f"b{number}-{each}" for each in range(16)]
        b.minionry(ours, "workspace", "warm")
        _settle()
        with times.of("16 `git worktree add` at once"):
            adds = [[*_ADD, "--no-track", "-b", name, str(b.root / name), "origin/main"] for name in names]
            failures["git"] += b.at_once(theirs, adds)
        _settle()
        with times.of("16 `workspace new` at once"):
            failures["minionry"] += b.at_once(ours, [[MINIONRY, "workspace", "new", "--from", "origin/main"]] * 16)
        b.minionry(ours, "workspace", "warm")
        _settle()
        with times.of("16 `POST /api/workspaces` at once"), ThreadPoolExecutor(16) as threads:
            failures["minionry"] += sum(threads.map(post, range(16)))
    times.compare("16 `workspace new` at once", "16 `git worktree add` at once")
    times.compare("16 `POST /api/workspaces` at once", "16 `git worktree add` at once")
    print(f"| failures: {failures['minionry']} | | failures: {failures['git']} | | |")


def remove(b: Bench, source: Path, rounds: int) -> None:
    """With 20 files changed and committed. Both tools keep the branch."""
    ours, theirs, warmtree = b.clone(source, "ours"), b.clone(source, "theirs"), inputs.warmtree()
    times, files = Timings(), _some_files(b, ours)
    b.run(theirs, warmtree, "fill")
    for number in range(rounds):
        for label, options in (("`workspace remove`", []), ("`workspace remove --force`", ["--force"])):
            b.minionry(ours, "workspace", "warm")
            name = f"w{number}-{len(options)}"
            _edit(b, Path(b.minionry(ours, "workspace", "new", name)["path"]), files, commit=True)
            b.minionry(ours, "workspace", "warm")
            _settle()
            with times.of(label):
                b.run(ours, MINIONRY, "workspace", "remove", name, *options)
        b.minionry(ours, "workspace", "warm")
        _edit(b, Path(b.run(theirs, warmtree, "take", "--no-refill", f"t{number}").strip()), files, commit=True)
        _settle()
        with times.of("`warmtree release`"):
            b.run(theirs, warmtree, "release", "--keep-branch", f"t{number}")
    times.compare("`workspace remove`", "`warmtree release`")
    times.compare("`workspace remove --force`", "`warmtree release`")


def cycles(b: Bench, source: Path, _: int) -> None:
    """Create, edit 20 files, remove; 20 times, every other one committed. Our time includes refilling the pool."""
    ours, theirs, times = b.clone(source, "ours"), b.clone(source, "theirs"), Timings()
    files, forces = _some_files(b, ours), [[], ["--force"]] * 10
    b.minionry(ours, "workspace", "warm")
    _settle()
    with times.of("20 cycles of create, edit, remove"):
        for force in forces:
            made = b.minionry(ours, "workspace", "new")
            _edit(b, Path(made["path"]), files, commit=not force)
            b.minionry(ours, "workspace", "remove", made["name"], *force)
        b.minionry(ours, "workspace", "warm")
    _settle()
    with times.of("the same with plain git"):
        for number, force in enumerate(forces):
            b.run(theirs, *_ADD, "-b", f"plain{number}", b.root / "plain")
            _edit(b, b.root / "plain", files, commit=not force)
            b.run(theirs, "git", "worktree", "remove", *force, b.root / "plain")
    times.compare("20 cycles of create, edit, remove", "the same with plain git")


def _some_files(b: Bench, repository: Path) -> list[str]:
    sources = b.run(repository, "git", "ls-files", "*.py", "*.c").split("\n")[:-1]
    return sources[:: len(sources) // 20][:20]


def _edit(b: Bench, tree: Path, files: list[str], commit: bool) -> None:
    for name in files:
        with (tree / name).open("a") as file:
            file.write(f"\n# {time.time()}\n")
    if commit:
        b.run(tree, "git", "commit", "--quiet", "--all", "--message", "Edit")


def _settle() -> None:
    """One contestant's unwritten pages must not slow the next."""
    os.sync()


if __name__ == "__main__":
    for tree in [name for name in ("django", "linux") if name in sys.argv] or ["django", "linux"]:
        heading(tree.title())
        for part in choose({"create": create, "burst": burst, "remove": remove, "cycles": cycles}):
            # Sixteen Linux trees, three times over, would take 70 GB.
            if (tree, part) != ("linux", burst):
                with bench() as scratch:
                    part(scratch, inputs.repository(tree), 9 if tree == "django" else 3)
