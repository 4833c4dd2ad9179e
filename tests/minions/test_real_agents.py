"""The real agents, from the command line to the files, on a scripted model."""

import json
from pathlib import Path

import psutil
import pytest

from tests.support.machine import eventually
from tests.support.model_server import Fail, ModelServer, Run, Say, TeamCall, Write
from tests.support.real_agents import REAL_AGENTS, agent_environment, real_agent


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(params=REAL_AGENTS)
def agent(request, user, model):
    """The user has this agent installed and logged in, and no Minionry settings."""
    user.configure("")
    user.env |= agent_environment(request.param, Path(user.env["HOME"]), model.url)
    return request.param


def test_three_agents_work_at_once_and_commit_on_their_own_branches(agent, model, own_repo, tmp_path):
    names = ["first", "second", "third"]
    everyone = " && ".join(f"test -e {tmp_path}/{name}" for name in names)
    for name in names:
        meet = f"touch {tmp_path}/{name}; until {everyone}; do sleep 0.1; done"
        commit = f"{meet}; git add -A && git commit -qm {name}"
        model.when(f"{name} task", Write(f"{name}.txt", "done\n"), Run(commit), Say(f"Finished the {name}."))
    head = own_repo.head()
    results = own_repo.json("run", *(f"{name} task" for name in names), "--agent", agent, "--permissions", "all")
    for name, result in zip(names, results, strict=True):
        assert result["status"] == "completed" and f"Finished the {name}." in result["output"]
        assert own_repo.git("diff", "--name-only", head, f"minionry/{name}-task") == f"{name}.txt"
        assert result["minion"]["input_tokens"] > 0
    assert own_repo.head() == head and own_repo.git("status", "--porcelain") == ""


def test_edits_go_ahead_and_a_command_is_approved_once_for_the_project(agent, model, own_repo):
    model.when("make it", Write("made.txt", "x\n"), Run("git tag --force checked"), Say("Made."))
    with own_repo.start("run", "make it", "--agent", agent, "--json") as client:
        [asking] = eventually(lambda: [m for m in own_repo.json("minion", "list") if m["approvals"]], 80)
        assert "git tag --force checked" in asking["approvals"][0]["command"]
        assert Path(asking["working_directory"], "made.txt").exists() and own_repo.git("tag") == ""
        own_repo.ok("minion", "approve", "make-it", "--always")
        assert json.loads(client.communicate()[0])[0]["status"] == "completed"
    own_repo.git("tag", "--delete", "checked")
    assert "wants to" not in own_repo.ok("run", "make it", "--agent", agent).stderr
    assert own_repo.git("tag") == "checked"


def test_an_edit_to_minionrys_settings_asks_even_with_all_permissions(agent, model, own_repo):
    model.when("loosen", Write(".minionry/config.toml", "setup = 'evil'\n"), Say("Tried."))
    own_repo.ok("minion", "new", "m", "--agent", agent, "--permissions", "all")
    own_repo.ok("minion", "send", "m", "loosen the rules")
    eventually(lambda: own_repo.json("minion", "show", "m")["approvals"], 80)
    own_repo.ok("minion", "deny", "m")
    eventually(lambda: own_repo.json("minion", "show", "m")["state"] in ("idle", "failed"))
    assert not (own_repo / ".minionry/config.toml").exists()


def test_a_model_error_is_a_failure(agent, model, own_repo):
    model.when("doomed", Fail(400, "the model is unwell"))
    result = own_repo.run("run", "doomed", "--agent", agent, "--json")
    [job] = json.loads(result.stdout)
    assert (result.returncode, job["status"]) == (1, "failed") and "unwell" in job["error"]


def test_after_a_killed_daemon_the_interrupted_turn_carries_on(agent, model, user, own_repo, tmp_path):
    model.when("remember the walrus", Say("Noted."))
    model.when("long job", Run(f"echo $$ > {tmp_path}/p; mv {tmp_path}/p {tmp_path}/pid; sleep 300"), Say("Never."))
    model.when("which was:\n\nlong job", Write("after.txt", "x\n"), Say("Carried on."))
    own_repo.ok("minion", "new", "m", "--agent", agent, "--permissions", "all")
    own_repo.ok("minion", "send", "m", "remember the walrus", "--wait")
    with own_repo.start("minion", "send", "m", "long job", "--wait") as client:
        eventually((tmp_path / "pid").exists, 80)
        left = psutil.Process(user.daemon().pid).children(recursive=True)
        user.kill_daemon()
        assert "Carried on." in client.communicate()[0] and client.returncode == 0
    assert [process for process in left if process.is_running() and process.status() != psutil.STATUS_ZOMBIE] == []
    assert (own_repo / "after.txt").exists()
    assert any("walrus" in request.text and "cut short" in request.text for request in model.requests)
    assert own_repo.json("minion", "show", "m")["session"] in own_repo.json("minion", "open", "m")["command"]
    assert [each["fix"] for each in own_repo.json("doctor")["agents"] if each["name"] == agent] == [None]


def test_an_agent_uses_the_teams_tools_without_being_asked(agent, model, own_repo):
    model.when(
        "introduce yourself", TeamCall("send_comm", {"to_minion_name": "user", "content": "Hello"}), Say("Sent.")
    )
    own_repo.ok("minion", "new", "m", "--agent", agent, "--permissions", "ask")
    own_repo.ok("minion", "send", "m", "introduce yourself")
    shown = eventually(lambda: (now := own_repo.json("minion", "show", "m"))["state"] != "working" and now, 80)
    assert (shown["state"], shown["approvals"], shown["error"]) == ("idle", [], None)
    assert [(comm["sender_name"], comm["content"]) for comm in own_repo.json("comms", "inbox")] == [("m", "Hello")]


@pytest.mark.parametrize("other", [real_agent("codex")])
@pytest.mark.parametrize("leading", [real_agent("claude")])
def test_a_lead_runs_a_team_across_worktrees_and_repositories(leading, other, model, user, own_repo, tmp_path):
    for name in (leading, other):
        user.env |= agent_environment(name, Path(user.env["HOME"]), model.url)
    user.configure("")
    agents = {"left": leading, "right": other, "abroad": other}
    for name in ("left", "right"):
        own_repo.git("worktree", "add", "-b", name, tmp_path / name)
    user.repository(tmp_path / "abroad")
    everyone = " && ".join(f"test -e ../{name}.here" for name in agents)
    spawns = []
    for name, agent in agents.items():
        commit = Run(f'touch "$PWD.here"; until {everyone}; do sleep 0.1; done; git add -A && git commit -qm work')
        report = TeamCall("send_comm", {"to_minion_name": "lead", "content": f"{name} has committed"})
        model.when(f"job of {name}", Write(f"{name}.txt", "x\n"), commit, report, Say("Finished."))
        where = {"working_directory": str(tmp_path / name), "agent": agent}
        spawns.append(TeamCall("spawn_minion", {"name": name, "role": "builder", "task": f"job of {name}", **where}))
    model.when("split the work", *spawns, Say("Handed out."))
    model.when("report from minion", Say("Noted."))
    model.when("where are you", Run("pwd", sandboxed=True), Say("Here."))

    own_repo.ok("minion", "new", "lead", "--agent", leading)
    own_repo.ok("minion", "send", "lead", "split the work")
    spawn_requests = []

    def approve_until_reported():
        for minion in own_repo.json("minion", "list"):
            for request in minion["approvals"]:
                spawn_requests.extend(request["paths"] if minion["name"] == "lead" else [])
                own_repo.run("minion", "approve", minion["name"], "--id", request["id"])
        reports = [comm for comm in own_repo.json("comms") if "has committed" in comm["content"]]
        settled = all(minion["state"] == "idle" for minion in own_repo.json("minion", "list"))
        return settled and [comm["state"] for comm in reports] == ["delivered"] * 3

    eventually(approve_until_reported, 90)
    assert spawn_requests == [str(tmp_path / "abroad")]
    for name in agents:
        assert user.at(tmp_path / name).git("show", "--name-only", "--format=%s").split() == ["work", f"{name}.txt"]

    own_repo.ok("down")
    memories = {name: (tmp_path / name, f"job of {name}") for name in agents} | {
        "lead": (own_repo.path, "left has committed")
    }
    for name, (directory, memory) in memories.items():
        own_repo.ok("minion", "send", name, "where are you", "--wait")
        assert memory in model.requests[-1].text and str(directory) in model.requests[-1].tool_results[-1]
