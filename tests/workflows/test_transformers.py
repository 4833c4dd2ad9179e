import json
import os

import pytest

from tests.support.machine import lacking
from tests.support.real_agents import PROGRAMS
from tests.workflows.support import files, run, saved, shell, task, verdict


@pytest.fixture
def with_node(shared_user):
    """The test agents bring a Node that is new enough for TypeScript."""
    if not (PROGRAMS / "node").exists():
        lacking("the Node from scripts/install-test-agents")
    return {"PATH": f"{PROGRAMS}{os.pathsep}{shared_user.env['PATH']}"}


def transformer(name, language, script, *dependencies, **fields):
    fields |= {"lambdaLanguage": language, "lambdaScript": script, "dependencies": list(dependencies)}
    return {"id": name, "title": name, "taskType": "transformer", "maxRetries": 1, **fields}


def test_a_script_gets_its_inputs_and_passes_their_code_on(repo):
    echo = "def transform(input):\r\n    print('a log line')\r\n    return input\r\n"
    tasks = [
        shell("a", "echo ünï | tee a.txt", title="First", qcRole=f"Steps:\n{verdict(True, 70)}"),
        transformer("joined", "python", "", "a"),
        transformer("echo", "python", echo, "a", "joined"),
        shell("last", 'cp a.txt b.txt; cp "$MINIONRY_INPUTS/echo" given.json', "echo"),
    ]
    state = run(repo, tasks)
    given = json.loads(files(repo, state)["given.json"])
    first, second = given["tasks"]
    assert (first["taskTitle"], first["workerOutput"], first["qcResult"]["score"]) == ("First", "ünï\n", 70)
    assert (second["taskType"], second["transformerOutput"]) == ("transformer", "ünï")
    assert given["meta"] == {
        "transformerId": "echo",
        "lambdaName": "echo",
        "dependencyCount": 2,
        "executionId": state["executionId"],
    }
    assert task(state, "echo")["attempts"][0]["log"] == "a log line" and files(repo, state)["b.txt"] == "ünï"


def test_javascript_and_typescript_run_in_every_usual_form(repo, with_node):
    forms = [
        ("js", "function transform(input) { setInterval(() => {}, 99); return input.meta.dependencyCount } // end"),
        ("js", "module.exports = async () => require('path').basename('/a/0')"),
        ("js", "import path from 'node:path'; export default () => path.basename('/a/0')"),
        ("ts", "export function transform(input: {tasks: string[]}): number { return input.tasks.length }"),
        ("ts", "enum Count { None }\nconst transform = (input: any): Count => Count.None"),
    ]
    state = run(repo, [transformer(n, *form) for n, form in enumerate(forms)], env=with_node)
    assert [each["output"] for each in state["tasks"]] == ["0"] * len(forms)


def test_a_file_from_another_tool_runs_as_it_is(repo, with_node):
    script = "function transform(input: any): string { return input.tasks.map((t: any) => t.taskTitle).join('+') }"
    part = {"id": "dev", "name": "Developer", "role": "Writes code", "type": "worker", "preamble": "dev"}
    tasks = [
        {"id": "2.1", "title": "Act", "dependencies": ["1.2", "all"], "parallelGroup": 1, "executionStatus": "failed"},
        {"id": "1.1", "taskType": "agent", "title": "Look", "parallelGroup": 1, "workerAgent": part, "maxRetries": 0},
        {"id": "1.2", "title": "Ask", "qcRole": "", "verificationCriteria": "", "estimatedDuration": ""},
        {"id": "all", "taskType": "transformer", "title": "G", "lambdaId": "titles", "dependencies": ["1.1", "1.2"]},
    ]
    lambdas = [{"id": "titles", "name": "Titles", "language": "typescript", "script": script}]
    repo.write({".mimir/workflows/audit.json": json.dumps({"tasks": tasks, "lambdas": lambdas, "parallelGroups": []})})
    assert "Look+Ask" in task(repo.json("workflow", "run", "audit", env=with_node), "2.1")["output"]


def test_a_script_that_goes_wrong_fails_its_task_with_the_reason(repo):
    scripts = {
        "ZeroDivisionError": "def transform(input): return 1 / 0",
        "no function transform": "x = 1",
        "before transform had returned": "raise SystemExit",
        "over 8 MB": "def transform(input): return 'x' * 9_000_000",
    }
    tasks = [transformer(reason, "python", script) for reason, script in scripts.items()]
    tasks.append(transformer("time limit", "python", "while True: pass", timeout=0.5))
    for each in run(repo, tasks, expect="failed")["tasks"]:
        assert each["id"] in each["error"]


def test_a_node_that_is_missing_or_too_old_is_refused_at_the_start(repo, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    (programs / "git").symlink_to(repo.sh("command -v git"))
    file = saved(repo, [transformer("a", "typescript", "const transform = () => 1")])
    assert "no node on PATH" in repo.fails("workflow", "run", file, env={"PATH": str(programs)})
    (programs / "node").write_text("#!/bin/sh\necho v20.1.0 undefined\n")
    (programs / "node").chmod(0o755)
    error = repo.fails("workflow", "run", file, env={"PATH": str(programs)})
    assert "needs Node 22.13 or newer" in error and "is v20.1.0" in error
