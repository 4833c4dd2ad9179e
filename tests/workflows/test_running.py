import json
from pathlib import Path

import psutil
import pytest

from tests.support.machine import eventually
from tests.support.screen import Screen
from tests.support.user import contents
from tests.workflows.support import files, lines, run, saved, shell, start, task, until, wait

EXAMPLE = Path(__file__).parents[2] / "examples/workflows/repository-report.json"


def test_the_example_ends_with_one_branch_and_leaves_the_checkout_alone(repo):
    repo.write({"README.md": "unsaved\n"})
    head, status = repo.head(), repo.git("status", "--porcelain")
    state = repo.json("workflow", "run", EXAMPLE)
    made = files(repo, state)
    assert made["AUTHORS.txt"] == "Tester" and "## Largest files, in bytes\n\n- " in made["REPORT.md"]
    assert (repo.head(), repo.git("status", "--porcelain")) == (head, status)
    assert repo.git("branch", "--format=%(refname:short)").split() == [state["branch"], "trunk"]
    assert repo.json("workspace", "list") == [] and repo.json("minion", "list") == []


def test_a_task_does_not_wait_for_a_slow_one_that_it_does_not_need(repo, tmp_path):
    slow = shell("slow", f"{until(tmp_path / 'go')}; ls > slow.txt")
    state = run(repo, [slow, shell("a", "echo a > a.txt"), shell("b", f"cp a.txt b.txt; touch {tmp_path}/go", "a")])
    assert files(repo, state) == {"a.txt": "a", "b.txt": "a", "slow.txt": "README.md\nslow.txt\nsrc"}


def test_no_more_tasks_run_at_once_than_jobs(repo, tmp_path):
    log = tmp_path / "log"
    meet = f"until test $(wc -l < {log}) -ge 2; do sleep 0.02; done"
    run(repo, [shell(n, f"echo 1 >> {log}; {meet}; sleep 0.3; echo -1 >> {log}") for n in range(6)], "--jobs", 2)
    steps = list(map(int, lines(log)))
    assert max(sum(steps[:end]) for end in range(len(steps))) == 2


MESSES = {
    "files": "echo x > new; echo x > a.log; mkdir -p ignored/deep src/empty; echo x > ignored/deep/x; rm README.md",
    "commits": "echo x >> README.md; git commit -qam mine; echo x > src/more; git add -A",
    "hidden": "git update-index --assume-unchanged README.md; echo x >> README.md; git rm -q --cached src/app.py",
    "branch": "git switch -qc elsewhere; echo x > new; git add -A; git commit -qm mine",
    "swaps": "rm -r src README.md; ln -s /nowhere src; mkdir README.md; echo x > README.md/inner",
    "modes": "echo x >> src/app.py; chmod 400 src/app.py",
}


@pytest.mark.parametrize("mess", MESSES)
def test_nothing_that_one_task_did_reaches_an_unrelated_one(repo, mess):
    look = "git status --porcelain --ignored; git log --format=%s; find . ! -name .git -exec ls -ld {} + | cut -c1-10"
    look += "; find . | sort; cat README.md src/app.py"
    state = run(repo, [shell("before", look), shell("messy", MESSES[mess]), shell("after", look)], "--jobs", 1)
    assert sorted(task(state, "after")["output"].split()) == sorted(task(state, "before")["output"].split())
    changed = repo.git("diff", "--name-only", state["base"], state["branch"]).split()
    assert changed and not any("ignored" in name or name.endswith(".log") for name in changed)


def test_new_files_are_found_however_deep_and_old_their_folder_is(repo):
    repo.commit({f"a/{name}/c/kept": "" for name in ("b", "*", "-x")})
    repo.ok("workspace", "warm")
    make = 'for d in a/b/c a/-x/c \'a/*\'; do echo new > "$d/new"; touch -t 200001010000 "$d"; done'
    state = run(repo, [shell("first", make), shell("second", "rm -r a/b; mkdir -p x/y; echo new > x/y/new", "first")])
    assert set(files(repo, state)) == {"a/-x/c/new", "a/*/new", "x/y/new"}


def test_tasks_get_setup_and_included_files_which_stay_out_of_the_result(repo):
    repo.write({".env": "KEY=1\n", ".worktreeinclude": ".env\n"})
    repo.configure('setup = "mkdir ignored && echo tool > ignored/tool"')
    spoil = shell("spoil", "cat .env ignored/tool > a.txt; echo spoiled > ignored/tool")
    state = run(repo, [spoil, shell("next", "cat .env ignored/tool > b.txt", "spoil")])
    assert files(repo, state) == dict.fromkeys(("a.txt", "b.txt"), "KEY=1\ntool")
    repo.configure('setup = "echo other"', trust=False)
    assert "minionry trust" in repo.fails("workflow", "run", saved(repo, [spoil]))


def test_outputs_reach_a_command_as_files_and_an_agent_in_its_prompt(repo, tmp_path):
    text = f"$(touch {tmp_path}/ran) `touch {tmp_path}/ran`"
    tasks = [
        shell("../odd: id", f"echo '{text}'"),
        shell("plain", "echo in front"),
        shell("copy", 'cat "$MINIONRY_INPUTS/..%2Fodd: id" # {Previous task output: ../odd: id}'),
        {"id": "agent", "prompt": "Look at <{Previous task output: copy}>", "dependencies": ["plain"]},
    ]
    heard = task(run(repo, tasks), "agent")["output"]
    assert heard.index("in front") < heard.index(f"Look at <{text}\n>") and not (tmp_path / "ran").exists()


def test_uncommitted_changes_can_be_carried(repo):
    repo.write({"draft.txt": "mine\n"})
    assert files(repo, run(repo, [shell("a", "cp draft.txt copy.txt")], "--with-changes")) == {"copy.txt": "mine"}


def test_retry_runs_only_what_failed_or_was_skipped(repo, tmp_path):
    log = tmp_path / "log"
    note = f"echo $MINIONRY_TASK | tee -a {log} > $MINIONRY_TASK.txt"
    flaky = shell("flaky", f"{note}; test -e {tmp_path}/fixed", "a", maxRetries=1)
    state = run(repo, [shell("a", note), flaky, shell("last", note, "flaky"), shell("free", note)], expect="failed")
    assert state["taskStatuses"] == {"a": "completed", "flaky": "failed", "last": "skipped", "free": "completed"}
    assert set(files(repo, state)) == {"a.txt", "free.txt"}
    (tmp_path / "fixed").touch()
    again = repo.json("workflow", "retry", state["executionId"])
    assert sorted(lines(log)) == ["a", "flaky", "flaky", "free", "last"]
    assert again["branch"] == state["branch"] and len(files(repo, again)) == 4
    assert "nothing to retry" in repo.fails("workflow", "retry", state["executionId"])


def test_a_retry_leaves_a_branch_alone_that_the_user_has_taken_over(repo, tmp_path):
    state = run(repo, [shell("a", f"echo a > a.txt; test -e {tmp_path}/fixed", maxRetries=1)], expect="failed")
    repo.git("switch", "-q", state["branch"])
    mine = repo.commit({"mine.txt": "mine\n"})
    (tmp_path / "fixed").touch()
    again = repo.json("workflow", "retry", state["executionId"])
    assert repo.head() == mine and again["branch"] != state["branch"] and files(repo, again) == {"a.txt": "a"}


def test_cancel_stops_agents_and_checks_and_keeps_the_accepted_work(repo, tmp_path):
    pids = tmp_path / "pids"
    tasks = [
        shell("done", "echo a > a.txt"),
        shell("deaf", f"trap '' TERM; echo half > half.txt; echo $$ >> {pids}; sleep 600", "done"),
        {"id": "agent", "prompt": f"spawn {tmp_path}/pid\nhang"},
        shell("checked", "true", check="sleep 600"),
        shell("later", "true", "deaf"),
    ]
    execution = start(repo, tasks)
    processes = [psutil.Process(int(lines(path)[0])) for path in (pids, tmp_path / "pid")]
    eventually(lambda: task(repo.json("workflow", "show", execution), "checked")["phase"] == "check")
    state = repo.json("workflow", "cancel", execution)
    assert state["status"] == "cancelled" and files(repo, state) == {"a.txt": "a"}
    assert list(state["taskStatuses"].values()) == ["completed", "failed", "failed", "failed", "skipped"]
    assert not any(process.is_running() and process.status() != "zombie" for process in processes)
    assert "half.txt" in repo.git("log", "--name-only", f"--glob=refs/minionry/executions/{execution}")
    assert repo.json("workspace", "list") == []


def test_without_a_repository_tasks_run_in_place_one_at_a_time(plain):
    plain.write({"old.txt": "old\n"})
    alone = "mkdir lock && sleep 0.1 && rmdir lock"
    tasks = [
        shell("a", f"{alone} && mkdir -p deep && echo a >> deep/a.txt", candidates=3, maxRetries=1),
        shell("b", f"{alone} && echo b >> b.txt && test $MINIONRY_ATTEMPT = 2"),
        shell("bad", "echo bad > bad.txt; false", maxRetries=1),
    ]
    result = plain.run("workflow", "run", saved(plain, tasks), "--jobs", 4, "--json")
    state = json.loads(result.stdout)
    assert "not in a git repository" in result.stderr and "one at a time" in result.stderr
    assert state["branch"] is None and list(state["taskStatuses"].values()) == ["completed", "completed", "failed"]
    assert [(plain / name).read_text() for name in ("deep/a.txt", "b.txt", "bad.txt")] == ["a\n", "b\nb\n", "bad\n"]
    plain.ok("workflow", "deliverables", state["executionId"])
    made = {name for name in contents(plain / "deliverables") if name.endswith(".txt")}
    assert made == {"deep/a.txt", "b.txt"}


def test_two_executions_do_not_share_a_directory_that_is_no_repository(plain, tmp_path):
    first = start(plain, [shell("a", until(tmp_path / "go"))])
    assert f"workflow wait {first}" in plain.fails("workflow", "run", saved(plain, [shell("b", "true")]))
    (tmp_path / "go").touch()
    assert wait(plain, first)["status"] == "completed"


def test_what_is_missing_is_refused_before_any_task_runs(repo, shared_user, tmp_path):
    first = shell("first", f"touch {tmp_path}/ran")
    unknown = {"id": "b", "prompt": "x", "agent": "nobody"}
    assert 'task "b"' in repo.fails("workflow", "run", saved(repo, [first, unknown]))
    judged = shell("b", "true", qcAgent={"agent": "shell"})
    assert "shell cannot review" in repo.fails("workflow", "run", saved(repo, [first, judged]))
    empty = shared_user.repository(tmp_path / "empty", files={})
    assert "no commits yet" in empty.fails("workflow", "run", saved(repo, [first]))
    assert "no execution" in repo.fails("workflow", "show", "nonsense")
    assert not (tmp_path / "ran").exists() and repo.json("workflow", "history") == []


def test_the_live_view_shows_phases_asks_for_approvals_and_cancels_on_ctrl_c(repo):
    tasks = [
        {"id": "asks", "title": "Tag \x1b[31m[red]it", "prompt": "run git tag asked"},
        shell("slow", "true", "asks", title="Check slowly", check="sleep 600"),
    ]
    with Screen(repo, "workflow", "run", saved(repo, tasks)) as screen:
        screen.wait_for("Allow?")
        screen.type("y\n")
        screen.wait_for("sleep 600")
        screen.type("\x03")
        assert screen.exit_status() == 1
        assert "check" in screen.text() and "[red]it" in screen.text() and "\x1b[31m[red]" not in screen.text()
    assert repo.git("tag") == "asked" and repo.json("workflow", "history")[0]["status"] == "cancelled"


def test_deleting_an_execution_keeps_only_its_branch(repo):
    state = run(repo, [shell("a", "echo a > a.txt")])
    repo.ok("workflow", "delete", state["executionId"])
    assert repo.git("for-each-ref", "refs/minionry/executions") == "" and files(repo, state) == {"a.txt": "a"}
    assert not (repo.user.home / "executions" / state["executionId"]).exists()
    assert "no execution" in repo.fails("workflow", "deliverables", state["executionId"])


def test_a_task_that_destroys_its_workspace_fails_alone(repo):
    tasks = [shell("gone", 'rm -rf "$PWD"'), shell("unlinked", "rm .git"), shell("next", "echo x > x.txt")]
    state = run(repo, tasks, "--jobs", 1, expect="failed")
    assert list(state["taskStatuses"].values()) == ["failed", "failed", "completed"]
    assert files(repo, state) == {"x.txt": "x"} and "unexpected" not in json.dumps(state)


def test_an_executions_branch_can_be_landed(repo):
    state = run(repo, [shell(n, f"echo {n} > {n}.txt") for n in range(5)])
    assert repo.json("land", state["executionId"])[0]["status"] == "landed"
    assert [(repo / f"{n}.txt").read_text() for n in range(5)] == [f"{n}\n" for n in range(5)]


def test_last_stands_for_the_projects_newest_execution_except_in_a_deletion(repo, plain):
    assert "no executions yet" in repo.fails("workflow", "show", "last")
    run(repo, [shell("a", "echo old > a.txt")])
    newest = start(repo, [shell("a", "echo new > a.txt")])
    run(plain, [shell("a", "true")])
    assert repo.json("workflow", "wait", "last")["executionId"] == newest
    repo.ok("workflow", "deliverables", "last")
    assert (repo / "deliverables/a.txt").read_text() == "new\n"
    assert 'no execution "last"' in repo.fails("workflow", "delete", "last")
