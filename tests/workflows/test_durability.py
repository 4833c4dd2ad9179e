import json
import os
import random
import sqlite3
import time
from contextlib import closing

import psutil
import pytest

from tests.support.machine import eventually
from tests.workflows.support import events, files, lines, run, saved, shell, start, until, wait

CRASHES = int(os.environ.get("MINIONRY_TEST_WORKFLOW_CRASHES", "4"))


@pytest.mark.parametrize("how", ["kill", "down", "lose the engine's file"])
def test_an_execution_carries_on_and_only_the_interrupted_attempt_runs_again(how, user, own_repo, tmp_path):
    log, pids = tmp_path / "log", tmp_path / "pids"
    note = f"echo $MINIONRY_TASK$MINIONRY_ATTEMPT | tee -a {log} kept.log >> work.txt"
    stuck = f"{note}; test $MINIONRY_ATTEMPT = 2 || exit 1; echo $$ >> {pids}; {until(tmp_path / 'go')}"
    execution = start(own_repo, [shell("a", note), shell("b", stuck, "a"), shell("c", note, "b")])
    earlier = psutil.Process(int(lines(pids)[0]))
    if how == "down":
        own_repo.ok("down")
    else:
        user.kill_daemon()
    for path in user.home.glob("workflows.db*") if how.startswith("lose") else ():
        path.unlink()
    own_repo.ok("up", "--no-browser")
    lines(pids, at_least=2)
    assert not earlier.is_running() or earlier.status() == "zombie"
    (tmp_path / "go").touch()
    state = wait(own_repo, execution)
    assert state["status"] == "completed" and lines(log) == ["a1", "b1", "b2", "b2", "c1"]
    assert files(own_repo, state) == {"work.txt": "a1\nb1\nb2\nc1"} and own_repo.json("workspace", "list") == []


def test_kills_at_random_moments_repeat_no_finished_task_and_lose_no_event(user, own_repo, tmp_path):
    chance, log, size = random.Random(int(os.environ.get("MINIONRY_TEST_SEED", "1"))), tmp_path / "log", 8 * CRASHES
    work = f"echo $MINIONRY_TASK >> {log}; sleep 0.05; echo once >> $MINIONRY_TASK.txt"
    tasks = [shell(n, work, *chance.sample(range(n)[-6:], min(n, 2))) for n in range(size)]
    execution, runs, begun = start(own_repo, tasks, "--jobs", 3), {}, []

    def completed():
        with closing(sqlite3.connect(user.home / "minionry.db")) as database:
            return [name for (name,) in database.execute("SELECT id FROM execution_tasks WHERE state = 'completed'")]

    for crash in range(CRASHES):
        if chance.random() < 0.8 and len(runs) < size - 3:
            lines(log, at_least=len(begun) + 1)
        if crash == CRASHES - 1:  # on a slow machine, every kill so far may have come before the first task's end
            eventually(completed)
        time.sleep(chance.random() * 0.4)
        user.kill_daemon()
        begun = log.read_text().split() if log.exists() else []
        for name in completed():
            runs.setdefault(name, begun.count(name))
        own_repo.ok("up", "--no-browser")
    state = wait(own_repo, execution)
    assert state["status"] == "completed" and files(own_repo, state) == {f"{n}.txt": "once" for n in range(size)}
    assert runs and all(lines(log).count(name) == times for name, times in runs.items())
    with user.http() as http:
        ends = [data["taskId"] for name, data, _ in events(http, execution) if name == "task-complete"]
    assert sorted(map(int, ends)) == list(range(size))
    assert own_repo.json("workspace", "list") == []
    assert own_repo.git("branch", "--format=%(refname:short)").split() == [state["branch"], "trunk"]


def test_a_workspace_that_a_crash_left_without_a_record_leaves_no_branch(user, own_repo, tmp_path):
    waiting = f"git branch --show-current >> {tmp_path}/log; {until(tmp_path / 'go')}"
    first = [shell(name, f"touch {name}; git switch --detach") for name in "ab"]  # so that "c" gets a new one
    start(own_repo, [*first, shell("c", waiting, "a", "b")])
    [branch] = lines(tmp_path / "log")
    user.kill_daemon()
    with closing(sqlite3.connect(user.home / "minionry.db")) as database, database:
        database.execute("DELETE FROM workspaces")
        database.execute("UPDATE executions SET status = 'failed'")  # so that recovery gets to it first
    eventually(lambda: branch not in str(own_repo.json("workspace", "list")) + own_repo.git("branch"))


def test_a_command_that_follows_an_execution_outlasts_the_daemon(user, own_repo, tmp_path):
    file = saved(own_repo, [shell("a", f"echo x >> {tmp_path}/log; {until(tmp_path / 'go')}; echo a > a.txt")])
    with own_repo.start("workflow", "run", file, "--json") as client:
        lines(tmp_path / "log")
        user.kill_daemon()
        lines(tmp_path / "log", at_least=2)
        (tmp_path / "go").touch()
        state = json.loads(client.communicate()[0])
    assert files(own_repo, state) == {"a.txt": "a"}
    user.kill_daemon()
    own_repo.ok("workflow", "deliverables", state["executionId"])
    assert (own_repo / "deliverables/a.txt").read_text() == "a\n"
    assert not any("workflows.db" in file.path for file in psutil.Process(user.daemon().pid).open_files())


def test_a_cancel_outlasts_a_crash(user, own_repo, tmp_path):
    execution = start(own_repo, [shell("a", f"trap '' TERM; echo x >> {tmp_path}/log; sleep 600")])
    lines(tmp_path / "log")
    with own_repo.start("workflow", "cancel", execution), closing(sqlite3.connect(user.home / "minionry.db")) as stored:
        eventually(lambda: stored.execute("SELECT cancelling FROM executions").fetchone()[0])
        user.kill_daemon()
    assert wait(own_repo, execution)["status"] == "cancelled" and lines(tmp_path / "log") == ["x"]


def test_a_damaged_engine_file_is_named_and_dbos_variables_and_reset_do_no_harm(user, own_repo, tmp_path):
    user.env |= {"DBOS__CLOUD": "true", "DBOS__VMID": "other"}
    own_repo.ok("up", "--no-browser")
    (user.home / "workflows.db").write_text("not a database" * 100)
    state = run(own_repo, [shell("a", "echo $DBOS__VMID > a.txt")], expect="failed")
    assert "workflows.db" in state["error"] and "move it away" in state["error"]
    (user.home / "workflows.db").unlink()
    assert files(own_repo, own_repo.json("workflow", "retry", state["executionId"])) == {"a.txt": "other"}
    execution = start(own_repo, [shell("a", f"echo x >> {tmp_path}/log; sleep 600")])
    lines(tmp_path / "log")
    own_repo.ok("reset", "--yes")
    assert own_repo.json("workflow", "show", execution)["status"] == "cancelled"
