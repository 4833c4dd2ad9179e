"""Writing and running workflows in tests."""

import json
import secrets

from tests.support.machine import eventually


def shell(name, command, *dependencies, **fields):
    return {"id": name, "agent": "shell", "prompt": command, "dependencies": list(dependencies), **fields}


def verdict(passed, score=90, **fields):
    """A line that makes the stand-in give this verdict when it reviews, and that a worker passes over."""
    return f"say {json.dumps({'passed': passed, 'score': score, **fields})}"


def saved(folder, tasks, **document):
    path = folder.user.root / f"workflow-{secrets.token_hex(4)}.json"
    path.write_text(json.dumps({"tasks": tasks, **document}))
    return path


def run(folder, tasks, *options, expect="completed", **settings):
    """The execution's state at its end."""
    result = folder.run("workflow", "run", saved(folder, tasks), *options, "--json", **settings)
    state = json.loads(result.stdout)
    assert state.get("status") == expect and result.returncode == (expect != "completed"), result.stderr
    return state


def start(folder, tasks, *options):
    return folder.json("workflow", "run", saved(folder, tasks), *options, "--detach")["executionId"]


def wait(folder, execution):
    return json.loads(folder.run("workflow", "wait", execution, "--json").stdout)


def task(state, name):
    return next(each for each in state["tasks"] if each["id"] == name)


def files(folder, state):
    """What the execution's branch has added or changed, with its text."""
    names = folder.git("diff", "--name-only", "-z", "--diff-filter=d", state["base"], state["branch"]).split("\0")[:-1]
    return {name: folder.git("show", f"{state['branch']}:{name}") for name in names}


def until(path):
    """A shell command that waits for a file."""
    return f"until test -e {path}; do sleep 0.02; done"


def lines(path, at_least=0):
    return eventually(lambda: path.exists() and len(found := path.read_text().split()) >= at_least and found)


def frames(text):
    """A stream's events as (name, data, id). Each must have the form that the strictest client needs."""
    assert "\r" not in text and text.endswith("\n\n")
    found = []
    for frame in (frame for frame in text.split("\n\n")[:-1] if not frame.startswith(":")):
        fields = [line.split(": ", 1) for line in frame.split("\n")]
        assert [name for name, _ in fields] in (["event", "data"], ["event", "data", "id"])
        found.append((fields[0][1], json.loads(fields[1][1]), int(fields[2][1]) if fields[2:] else None))
    return found


def events(http, execution, **headers):
    return frames(http.get(f"/api/execution-stream/{execution}", headers=headers).text)
