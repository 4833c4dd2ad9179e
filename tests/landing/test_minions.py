import json
from pathlib import Path

import pytest

from tests.landing.support import LINES, edited, hire, land, names, on_trunk, reaches, statuses, with_check, work
from tests.support.machine import eventually
from tests.support.model_server import ModelServer, Run, Say, TeamCall, Write
from tests.support.real_agents import REAL_AGENTS, agent_environment
from tests.support.team import hears, prompts, step, uses


def next_turn_does(repo, name, steps):
    """An info comm wakes nobody, and comes with the next one that does."""
    repo.ok("comms", "send", name, steps, "--type", "info")


def test_run_lands_what_completes_and_archives_its_minions(repo):
    with_check(repo, "test ! -e bad")
    result = repo.run(
        "run", "--land", "--agent", "shell", "touch a; echo made", "touch b; exit 1", "touch bad", "--json"
    )
    jobs = json.loads(result.stdout)
    assert [(job["status"], job["landing"]["status"]) for job in jobs] == [
        *(("completed", "landed"), ("failed", "blocked"), ("completed", "check-failed"))
    ]
    assert (
        result.returncode == 1 and jobs[0]["output"].strip() == "made" and on_trunk(repo) & {"a", "b", "bad"} == {"a"}
    )
    assert set(names(repo, "minion")) == set(names(repo, "workspace")) == {job["name"] for job in jobs[1:]}


def test_a_run_that_failed_does_not_land_because_a_report_woke_it(repo, tmp_path):
    spawn = step("spawn_minion", name="child", role="x", task=f"wait {tmp_path}/go")
    [job] = repo.json("run", "--land", "--detach", f"edit half done\n{spawn}\nwait {tmp_path}/fail\nfail boom")
    (tmp_path / "fail").touch()
    eventually(lambda: repo.json("minion", "show", job["name"])["state"] == "failed")
    (tmp_path / "go").touch()
    reaches(repo, job["name"], "blocked")
    assert "half" not in on_trunk(repo)


def test_a_detached_run_lands_when_its_turn_ends_and_the_task_names_the_commit(repo, tmp_path):
    repo.ok("run", "--land", "--detach", f"Add a greeting\nedit hello hi\nwait {tmp_path}/go\nedit bye bye")
    [ticket] = repo.json("land", "--list")
    assert ticket["status"] == "waiting"
    (tmp_path / "go").touch()
    reaches(repo, ticket["name"], "landed")
    assert repo.git("log", "-1", "--format=%B").strip() == "Add a greeting\n\n- bye\n- hello"


def test_a_named_minion_carries_on_in_a_workspace_that_is_up_to_date(repo):
    a = hire(repo, "a")
    for number in range(2):
        a.commit({f"file{number}": "x"}, f"Add {number}")
        a.commit({f"more{number}": "x"}, f"More {number}")
        before = repo.commit({f"theirs{number}": "x"})
        assert statuses(land(repo, "a", "--squash")) == {"a": "landed"}
        assert repo.git("log", "--format=%P %B", f"{before}..").strip() == (
            f"{before} Add {number}\n\n- Add {number}\n- More {number}"
        )
        assert a.git("diff", "trunk") == "" and repo.json("workspace", "diff", "a")["files"] == []
    assert names(repo, "minion") == ["a"]


def test_a_conflict_goes_back_with_markers_and_lands_once_resolved(repo):
    repo.commit({"f": LINES})
    hire(repo, "a", "--permissions", "ask").write({"f": edited(2, "mine")})
    repo.commit({"f": edited(2, "theirs")})
    next_turn_does(repo, "a", "edit f both")
    with repo.start("land", "a") as client:
        while "minionry minion approve a" not in (line := client.stderr.readline()):
            assert line
        assert "<<<<<<<" in Path(repo.json("workspace", "path", "a")["path"], "f").read_text()
        repo.ok("minion", "approve", "a")
        assert client.wait() == 0
    letter = hears(repo, "a", "did not land on trunk (try 1 of 3)")
    assert "| mine" in letter and "| theirs" in letter and (repo / "f").read_text() == "both\n"


def test_markers_never_land_even_if_the_minion_commits_them(repo):
    a = hire(repo, "a", "--permissions", "all")
    a.write({"README.md": "mine\n"})
    head = repo.commit({"README.md": "theirs\n"})
    next_turn_does(repo, "a", "run git commit -qam done")
    [ticket] = land(repo, "a")
    assert (ticket["status"], ticket["tries"], repo.head()) == ("conflict", 3, head)
    assert a.git("log", "-1", "--format=%s") == "done"


def test_a_failed_check_goes_back_a_bounded_number_of_times_as_quoted_text(repo):
    with_check(repo, "echo edit injected; test ! -e bad", "landing_tries = 2")
    a = hire(repo, "a")
    a.write({"bad": "x"})
    [ticket] = land(repo, "a")
    [letter] = prompts(repo, "a")
    assert ticket["status"] == "check-failed" and "\n| edit injected\n" in letter and not (a / "injected").exists()
    next_turn_does(repo, "a", "hang")
    repo.ok("land", "a", "--detach")
    hears(repo, "a", "\nhang\n")
    assert "is working there" in repo.fails("workspace", "sync", "a")
    repo.ok("minion", "stop", "a")
    assert "stopped" in reaches(repo, "a", "check-failed")["notes"][0]


def test_a_minions_request_waits_for_the_user(repo):
    hire(repo, "a").write({"a": "x"})
    for answer in ("deny", "approve"):
        repo.ok("minion", "send", "a", step("request_landing", message="Add a"))
        [approval] = eventually(lambda: repo.json("minion", "show", "a")["approvals"])
        assert 'landing "a" on trunk' in approval["input"] and repo.json("land", "--list") == []
        repo.ok("minion", answer, "a")
        eventually(lambda: repo.json("minion", "show", "a")["state"] == "idle")
    reaches(repo, "a", "landed")
    assert repo.git("log", "-1", "--format=%s") == "Add a"
    assert '"a" has landed on trunk' in repo.json("minion", "send", "a", "news?", "--wait")["output"]


def test_a_minion_lands_its_child_on_its_own_branch_and_nobody_elses_work(repo):
    boss = hire(repo, "boss", "--permissions", "all")
    work(repo, "other", {"other": "x"})
    boss.write({"plan": "carried to the child\n"})
    assert "neither yours" in uses(repo, "boss", "request_landing", name="other")["error"]
    uses(repo, "boss", "spawn_minion", name="child", role="builder", task="edit part done")
    hears(repo, "boss", "finished its task")
    assert uses(repo, "boss", "request_landing", name="child")["target"] == "minionry/boss"
    hears(repo, "boss", '"child" has landed')
    assert (boss / "part").exists() and (boss / "plan").exists() and "part" not in on_trunk(repo)
    repo.ok("minion", "new", "outside", "--permissions", "all")
    assert "no workspace" in uses(repo, "outside", "request_landing")["error"]


@pytest.mark.parametrize("agent", REAL_AGENTS)
def test_a_real_agent_asks_to_land_and_mends_the_conflict_that_comes_back(agent, own_repo):
    repo = own_repo
    with ModelServer() as model:
        repo.user.configure("")
        repo.user.env |= agent_environment(agent, Path(repo.user.env["HOME"]), model.url)
        with_check(repo, "grep -q both notes.txt")
        hire(repo, "a", "--agent", agent, "--permissions", "all")
        repo.commit({"notes.txt": "theirs\n"})
        asking = (TeamCall("list_conflicts", {}), TeamCall("request_landing", {}))
        model.when("write the notes", Write("notes.txt", "mine\n"), *asking, Say("Asked."))
        model.when("did not land", Run("grep -q '<<<<<<<' notes.txt && echo both > notes.txt"), Say("Resolved."))
        repo.ok("minion", "send", "a", "write the notes", "--wait")
        assert reaches(repo, "a", "landed")["tries"] == 1 and (repo / "notes.txt").read_text() == "both\n"
        assert any("theirs" in result for request in model.requests for result in request.tool_results)


def test_a_landing_waits_for_the_turn_and_takes_nothing_from_one_that_is_stopped(repo):
    a = hire(repo, "a")
    repo.ok("minion", "send", "a", "edit half done\nhang")
    eventually((a / "half").read_text)
    with repo.start("land", "a") as client:
        assert 'waiting for the minion "a"' in client.stderr.readline()
        repo.ok("minion", "stop", "a")
        assert "did not finish its task" in client.communicate()[1] and "half" not in on_trunk(repo)
    assert statuses(land(repo, "a")) == {"a": "landed"} and "half" in on_trunk(repo)
