import json
from pathlib import Path

import pytest

from minionry.workflows.prompts import verdict_in
from tests.support.machine import eventually
from tests.support.model_server import ModelServer, Run, Say, Write
from tests.support.real_agents import REAL_AGENTS, agent_environment
from tests.workflows.support import events, files, run, shell, start, task, until, verdict, wait


def reviewed(name, command, *steps, **fields):
    """The stand-in, which reviews for `shell`, takes the lines of its role as steps."""
    return shell(name, command, qcRole="\n".join(["Steps:", *steps]), **fields)


@pytest.mark.parametrize("agent", REAL_AGENTS)
def test_a_real_agent_fails_review_once_gets_the_feedback_and_passes(agent, user, own_repo):
    refusal = {"passed": False, "score": 30, "issues": ["It is curt"], "requiredFixes": ["Add the word please"]}
    with ModelServer() as model:
        user.env |= agent_environment(agent, Path(user.env["HOME"]), model.url)
        model.when("Write a request", Write("request.txt", "pass the salt\n"), Say("Written."))
        model.when("+pass the salt", Say(f"Not yet.\n```json\n{json.dumps(refusal)}\n```"))
        model.when("Add the word please", Run("echo please >> request.txt"), Say("Corrected."))
        model.when("+please", Say('{"passed": true, "score": 95}'))
        tasks = [{"id": "ask", "prompt": "Write a request", "verificationCriteria": ["It is polite"]}]
        state = run(own_repo, tasks, "--agent", agent, "--permissions", "all")
    assert files(own_repo, state) == {"request.txt": "pass the salt\nplease"}
    first, second = task(state, "ask")["attempts"]
    assert first["verdict"]["issues"] == ["It is curt"] and second["verdict"]["score"] == 95
    assert own_repo.git("rev-list", "--count", f"{state['base']}..{state['branch']}") == "1"
    review = model.requests[-1]
    assert "It is polite" in review.text and "Not yet." not in review.text and review.tool_results == []


def test_a_failed_check_goes_back_to_the_worker_with_its_files(repo):
    work = 'echo try >> work.txt; echo try >> build.log; cat build.log; echo "$MINIONRY_FEEDBACK"'
    check = 'echo junk > junk.txt; echo "only $(wc -l < work.txt) so far"; test $(wc -l < work.txt) = 3'
    state = run(repo, [shell("a", work, check=check, maxRetries=3)])
    assert files(repo, state) == {"work.txt": "try\ntry\ntry"}
    assert (
        task(state, "a")["output"].startswith("try\ntry\ntry\nthe check") and "2 so far" in task(state, "a")["output"]
    )


def test_neither_the_check_nor_the_reviewer_can_change_the_result(repo, tmp_path):
    meddling = [f"run cp a.txt {tmp_path}/seen", "edit a.txt mine", "run git commit -qam mine", verdict(True)]
    tasks = [reviewed("a", "echo a > a.txt", *meddling, check="echo check > a.txt"), shell("b", "cp a.txt b.txt", "a")]
    state = run(repo, tasks, "--permissions", "all")
    assert files(repo, state) == {"a.txt": "a", "b.txt": "a"} and (tmp_path / "seen").read_text() == "a\n"


def test_without_a_repository_the_reviewer_sees_the_files_and_cannot_touch_them(plain):
    meddled = reviewed("b", "true", f"edit {plain / 'a.txt'} mine", verdict(True), maxRetries=1)
    tasks = [reviewed("a", "echo content > a.txt", verdict(True)), meddled]
    state = run(plain, tasks, "--permissions", "all", expect="failed")
    assert state["taskStatuses"] == {"a": "completed", "b": "failed"}
    assert (plain / "a.txt").read_text() == "content\n"
    assert "+content" in plain.ok("minion", "log", task(state, "a")["attempts"][0]["reviewerId"]).stdout


def test_no_verdict_is_a_failure_and_a_refusal_is_reported(repo, http):
    refusal = verdict(False, 20, feedback="Thin.", issues=["No test"], requiredFixes=["Add one"])
    tasks = [
        reviewed("mute", "echo x > x.txt", "say Looks good to me."),
        reviewed("bad", "true", refusal, maxRetries=1),
    ]
    state = run(repo, tasks, expect="failed")
    assert [each["error"] for each in task(state, "mute")["attempts"]] == ["the reviewer gave no verdict"] * 2
    assert files(repo, state) == {}
    mine = [(name, data) for name, data, _ in events(http, state["executionId"]) if data.get("taskId") == "bad"]
    names = ["task-start", "worker-start", "worker-complete", "qc-start", "qc-complete", "task-complete", "task-fail"]
    assert [name for name, _ in mine] == names
    assert mine[4][1]["gap"] == {"feedback": "Thin.", "issues": ["No test"], "requiredFixes": ["Add one"]}
    assert (mine[4][1]["passed"], mine[4][1]["score"], mine[5][1]["status"]) == (False, 20, "failure")
    assert "- Add one" in http.get(f"/api/execution-deliverable/{state['executionId']}/task-reports/bad.md").text


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('It says {"passed": true, "score": 99}, but:\n```json\n{"pass": "false", "score": "10"}\n```', (False, 10)),
        ('{"passed": true, "score": 250, "issues": [{"line": 3}], "fixes": "none", "feedback": null}', (True, 100)),
        ('{"passed": true} and then {"passed": "maybe"}', None),
        ('{"passed": true, "score": NaN}', None),
        ('{"passed": tr', None),
        ("PASS", None),
        ('{"a":' * 20_000, None),
        ('{"passed":false,"score":10,"criteria":[{"name":"compiles","passed":true}]}', (False, 10)),
        ('{"passed":false,"criteria":[{"passed":true}],"feedback":"cut sh', None),
        ('{passed: false, criteria: [{"passed": true}]}', None),
        ('It says {"passed": true}. Mine: {"passed": false,}', None),
        ('[{"passed": false}, {"passed": true}]', None),
        (
            '```js\nf({"a": [\n```\nIt prints "{" twice. {"passed": true, "feedback": "a } and\n```"} {"n": 1}',
            (True, 100),
        ),
    ],
    ids=range(13),
)
def test_only_the_last_verdict_counts(reply, expected):
    found = verdict_in(reply)
    assert (found and (found.passed, found.score)) == expected


def test_candidates_run_at_once_and_the_best_that_passes_is_kept(user, own_repo, tmp_path):
    with ModelServer() as model:
        user.configure(f'[agents.local]\nmodel = "openai:scripted"\nbase_url = "{model.url}/v1"\n')
        for number, (passed, score) in enumerate([(True, 60), (False, 99), (True, 80)], 1):
            model.when(f"+candidate {number}", Say(json.dumps({"passed": passed, "score": score})))
        meet = "; ".join([f"touch {tmp_path}/$MINIONRY_CANDIDATE", *(until(tmp_path / other) for other in "123")])
        work = f"{meet}; echo candidate $MINIONRY_CANDIDATE > $MINIONRY_CANDIDATE.txt"
        state = run(own_repo, [shell("a", work, candidates=3, successCriteria="Good", qcAgent={"agent": "local"})])
    assert files(own_repo, state) == {"3.txt": "candidate 3"}
    assert [each["kept"] for each in task(state, "a")["attempts"]] == [False, False, True]


def test_limits_stop_an_attempt_while_it_runs(repo):
    tasks = [
        {"id": "slow", "prompt": "hang", "timeout": 0.5, "maxRetries": 1},
        shell("slow check", "true", check="sleep 600", timeout="1", maxRetries=1),
        {"id": "busy", "prompt": "edit a\nedit b\nedit c\nhang", "maxToolCalls": 2, "maxRetries": 1},
        {"id": "within", "prompt": "edit x\nedit y", "maxToolCalls": 2},
    ]
    state = run(repo, tasks, expect="failed")
    assert "time limit" in task(state, "slow")["error"] and "time limit" in task(state, "slow check")["error"]
    assert "more than 2 tool calls" in task(state, "busy")["error"] and set(files(repo, state)) == {"x", "y"}


def test_waiting_for_an_approval_does_not_count_against_the_timeout(repo, http):
    execution = start(repo, [{"id": "a", "prompt": "run touch a.txt", "timeout": 6, "maxRetries": 1}])

    def asked():
        found = http.get(f"/api/execution-events/{execution}").json()
        return [event for event in found if event["kind"] == "execution.approval-needed"]

    [event] = eventually(asked)
    assert http.get(f"/api/execution-events/{execution}", params={"after": event["id"], "wait": 6.2}).json() == []
    http.post(event["data"]["answerUrl"], json={"allow": True}).raise_for_status()
    assert files(repo, wait(repo, execution)) == {"a.txt": ""}


def test_roles_come_from_their_files_and_a_recommended_model_can_name_the_agent(repo):
    repo.write({".minionry/roles/poet.md": "say in verse"})
    tasks = [
        {"id": "named", "title": "T", "workerAgent": {"preamble": "poet", "role": "say in prose"}},
        {"id": "unknown", "title": "T", "workerAgent": {"preamble": "nobody", "role": "Steps:\nsay in prose"}},
    ]
    chosen = [each | {"recommendedModel": "stand-in"} for each in tasks]
    other = {"id": "other", "prompt": "echo by shell", "recommendedModel": "gpt-4.1"}
    state = run(repo, [*chosen, other], "--agent", "shell")
    outputs = [each["output"] for each in state["tasks"]]
    assert "in verse" in outputs[0] and outputs[1:] == ["in prose", "by shell\n"]
