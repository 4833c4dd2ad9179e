"""From the command to a workspace in which the tests can start, on real projects with warm package caches.

python -m benchmarks.readiness [flask] [mcp] [fastify]
"""

import sys
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import MINIONRY, Bench, Timings, bench, heading

# One of each project's tests, and then where its code was imported from.
_PROOFS = {
    "flask": ".venv/bin/python -m pytest -q tests/test_json.py && .venv/bin/python -c 'import flask; print(flask)'",
    "mcp": ".venv/bin/python -m pytest -q tests/test_types.py && .venv/bin/python -c 'import mcp; print(mcp)'",
    "fastify": "node --test test/chainable.test.js && node -p \"require.resolve('./')\"",
}


def ready(b: Bench, name: str) -> None:
    b.run(b.root, "git", "clone", "--quiet", inputs.repository(name), name)
    project, times = b.root / name, Timings()
    setup = b.minionry(project, "init", "--yes")["setup"]
    b.minionry(project, "trust", "--yes")
    ours, theirs = f"`workspace new` in {name}", f"`git worktree add` and `{setup}`"
    for number in range(3):
        b.minionry(project, "workspace", "warm")
        with times.of(ours):
            tree = Path(b.run(project, MINIONRY, "workspace", "new").strip())
        b.minionry(project, "workspace", "warm")
        with times.of(theirs):
            b.run(project, "git", "worktree", "add", "--quiet", b.root / f"plain{number}")
            b.run(b.root / f"plain{number}", "sh", "-c", setup)
    if str(tree) not in b.run(tree, "sh", "-c", _PROOFS[name]).splitlines()[-1]:
        raise RuntimeError(f"the tests of {name} did not import the workspace's code")
    times.compare(ours, theirs)


if __name__ == "__main__":
    heading("Ready for the tests")
    for chosen in sys.argv[1:] or _PROOFS:
        with bench() as scratch:
            ready(scratch, chosen)
