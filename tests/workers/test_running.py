"""Distributed workflows, on three workers that stay up. The daemon's machine has no agent."""

import json

import psutil
import pytest

from tests.support import stand_in_agent
from tests.support.machine import eventually, need
from tests.support.model_server import ModelServer, Run, Say
from tests.support.postgres import PASSWORD
from tests.workers.support import Team, on_origin
from tests.workflows.support import events, files, lines, run, saved, shell, start, task, until, verdict, wait

KEY = "canary-key-of-a-worker"


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def team(postgres, model, tmp_path_factory):
    team = Team(tmp_path_factory.mktemp("team").resolve(), postgres)
    local = f'[agents.local]\nmodel = "openai:m"\nbase_url = "{model.url}/v1"\nenv = {{ OPENAI_API_KEY = "{KEY}" }}\n'
    logged_out = f"[agents.stranger]\ncommand = {json.dumps([*stand_in_agent.COMMAND, '--logged-out'])}\n"
    try:
        team.add("a", "--capacity", "2")
        team.add("b", "--capacity", "2", settings=stand_in_agent.CONFIG + logged_out)
        team.add("c", "--capacity", "1", settings=local)
        for host in team.hosts.values():
            host.ready()
        yield team
    finally:
        team.close()


@pytest.fixture
def repo(team, tmp_path):
    return team.project(tmp_path)


def agent(name, prompt, *dependencies, **fields):
    return shell(name, prompt, *dependencies, agent="stand-in", **fields)


def test_workers_advertise_what_they_can_run(team):
    listed = {each["name"]: (each["state"], each["agents"], each["capacity"]) for each in team.here.json("workers")}
    both = ["stand-in", "shell"]
    assert listed == {"a": ("active", both, 2), "b": ("active", both, 2), "c": ("active", ["local", "shell"], 1)}
    assert "does not offer stranger" in team.hosts["b"].said()
    assert "0 of 2" in team.here.ok("workers").stdout
    there = team.hosts["a"].at(team.root)
    assert len(there.json("workers")) == 3
    assert "starts no workflows" in there.fails("workflow", "run", saved(there, [shell("a", "true")]))
    assert "already using" in there.fails("worker", "--name", "second")


def test_code_and_output_pass_between_hosts_and_no_ref_stays(team, repo, tmp_path):
    repo.write({"uncommitted": "mine\n", ".env": "canary-ignored", ".worktreeinclude": ".env\n"})
    gate, log = tmp_path / "gate", tmp_path / "log"
    first = [shell(f"t{n}", f"echo $HOST_NAME | tee -a {log} t{n}; {until(gate)}; printf '\\0'") for n in range(8)]
    last = shell(
        "last", 'cat t? uncommitted > all; cat "$MINIONRY_INPUTS/t0"; test ! -e .env', *(t["id"] for t in first)
    )
    execution = start(repo, [*first, last], "--distributed", "--with-changes")
    assert sorted(lines(log, 5)) == ["a", "a", "b", "b", "c"]
    state = repo.json("workflow", "show", execution)
    assert list(state["taskStatuses"].values()).count("executing") == 5 and state["remote"] == "origin"
    assert [each["running"] for each in repo.json("workers")] == [2, 2, 1]
    assert all(ref.startswith(f"refs/minionry/executions/{execution}/") for ref in on_origin(repo).split()[1::2])
    gate.touch()
    state = wait(repo, execution)
    hosts = [task(state, each["id"])["attempts"][0]["host"] for each in first]
    assert state["status"] == "completed" and len(lines(log)) == 8
    assert files(repo, state)["all"].split() == [*hosts, "mine"]
    assert repo.json("workflow", "show", execution, "last")["output"] == f"{hosts[0]}\n\0"
    assert on_origin(repo) == ""
    repo.ok("workflow", "deliverables", execution, "--to", tmp_path / "out")
    assert (tmp_path / "out/t7").read_text() == f"{hosts[7]}\n"


def test_without_the_switch_nothing_leaves_this_machine(repo, tmp_path):
    state = run(repo, [shell("a", "echo ${HOST_NAME:-here} > a")])
    assert files(repo, state) == {"a": "here"} and state["remote"] is None
    assert not list((tmp_path / "origin.git/objects").glob("??"))


def test_a_task_goes_only_to_a_worker_with_its_agents_and_its_transcript_comes_back(team, repo, model):
    model.when("use the sandbox", Run("echo $HOST_NAME > made && git add made && git commit -qm made"), Say("Made."))
    need("bwrap")
    review = {"qcAgent": {"agent": "stand-in"}, "qcRole": verdict(True)}
    tasks = [shell(f"t{n}", f"echo $HOST_NAME > t{n}", **review) for n in range(5)]
    state = run(repo, [*tasks, shell("built-in", "use the sandbox", agent="local")], "--distributed")
    made = files(repo, state)
    assert made.pop("made") == "c" and set(made.values()) == {"a", "b"}
    assert task(state, "t0")["attempts"][0]["verdict"]["passed"]
    minion = task(state, "built-in")["attempts"][0]["workerId"]
    assert "git commit" in (log := repo.ok("minion", "log", minion).stdout) and "Made." in log
    shown = repo.json("minion", "show", minion)
    assert (shown["state"], shown["host"]) == ("archived", "c") and shown["input_tokens"] > 0
    with team.owner.http() as http:
        names = [name for name, data, _ in events(http, state["executionId"]) if data.get("taskId") == "t0"]
    stages = ["task-start", "task-assigned", "worker-start", "worker-complete", "qc-start", "qc-complete"]
    assert names == [*stages, "task-complete"]
    assert not any(secret in team.postgres.dump(team.database) for secret in (KEY, PASSWORD[:11], "canary-ignored"))


def test_what_cannot_run_is_refused_before_anything_is_pushed(repo, team, tmp_path):
    def refusal(folder, *tasks):
        return folder.fails("workflow", "run", saved(folder, tasks), "--distributed")

    assert "no worker has claude" in refusal(repo, shell("a", "x", agent="claude"))
    mixed = shell("a", "x", agent="local", qcAgent={"agent": "stand-in"}, qcRole="r")
    assert "no worker has local and stand-in" in refusal(repo, mixed)
    assert "not in a git repository" in refusal(team.here, shell("a", "true"))
    repo.git("remote", "set-url", "origin", "http://me:canary-token@127.0.0.1:1/x.git?canary")
    assert 'remote "origin" failed' in (said := refusal(repo, shell("a", "true"))) and "canary" not in said
    repo.configure('remote = "elsewhere"', trust=False)
    assert 'no remote "elsewhere"' in refusal(repo, shell("a", "true"))


def test_retries_candidates_transformers_and_a_conflict_that_a_workers_agent_resolves(team, repo, model):
    model.when("merge conflict", Run("echo both on $HOST_NAME > README.md"), Say("RESOLVED"))
    tasks = [
        shell("again", "echo $MINIONRY_ATTEMPT | tee -a tries", check="grep -q 2 tries"),
        shell("best", "echo $MINIONRY_CANDIDATE | tee best", check="grep -q 3 best", candidates=3),
        {"id": "sum", "title": "Sum", "taskType": "transformer", "dependencies": ["again", "best"]},
        *(shell(side, f"echo {side} > README.md") for side in ("left", "right")),
        *(shell(name, f"cp README.md {name}", "left", "right") for name in ("one", "two")),
    ]
    team.owner.configure('default_agent = "local"')
    try:
        state = run(repo, tasks, "--distributed")
    finally:
        team.owner.configure("")
    resolved = dict.fromkeys(("README.md", "one", "two"), "both on c")
    assert files(repo, state) == {"tries": "1\n2", "best": "3", **resolved}
    assert task(state, "sum")["output"] == "2\n\n3" and on_origin(repo) == ""
    with team.owner.http() as http:
        assert [name for name, _, _ in events(http, state["executionId"])].count("merge-start") == 1


def test_an_approval_is_answered_at_the_daemon_and_remembered_for_all_workers(repo):
    execution = start(repo, [agent("a", "run touch ran")], "--distributed")
    [waiting] = eventually(lambda: [each for each in repo.json("status")["minions"] if each["approvals"]])
    assert waiting["flags"] == ["waiting"] and waiting["approvals"][0]["command"] == "touch ran"
    assert waiting["working_directory"].startswith(f"{waiting['host']}:/")
    assert "takes no messages" in repo.fails("minion", "send", waiting["name"], "hello")
    repo.ok("minion", "approve", waiting["name"], "--always")
    assert files(repo, wait(repo, execution)) == {"ran": ""} and repo.json("minion", "list") == []
    assert files(repo, run(repo, [agent(n, "run touch ran") for n in "wxyz"], "--distributed")) == {"ran": ""}

    execution = start(repo, [agent("a", "run touch other", maxRetries=1)], "--distributed")
    [waiting] = eventually(lambda: [each for each in repo.json("minion", "list") if each["approvals"]])
    repo.ok("minion", "deny", waiting["name"])
    assert files(repo, wait(repo, execution)) == {}


def test_a_workers_key_stays_out_of_the_database_when_its_agent_shows_it(team, repo, model):
    model.when("show the key", Run(f"echo {KEY}"), Say(f"It is {KEY}"))
    execution = start(repo, [shell("a", "show the key", agent="local")], "--distributed", "--permissions", "ask")
    [waiting] = eventually(lambda: [each for each in repo.json("minion", "list") if each["approvals"]])
    assert "[hidden" in waiting["approvals"][0]["command"] and not waiting["approvals"][0]["can_remember"]
    repo.ok("minion", "deny", waiting["name"])
    wait(repo, execution)
    assert KEY not in team.postgres.dump(team.database)


def test_halting_and_stopping_reach_a_workers_minion(repo, tmp_path):
    def reaches(state):
        return eventually(lambda: [each for each in repo.json("minion", "list") if each["state"] == state])[0]

    execution = start(repo, [agent("a", "hang", maxRetries=1)], "--distributed")
    reaches("working")
    repo.ok("comms", "halt")
    reaches("paused")
    repo.ok("comms", "resume")
    repo.ok("minion", "stop", reaches("working")["name"])
    assert "it was stopped" in task(wait(repo, execution), "a")["error"]


def test_a_cancel_ends_the_processes_there_and_a_retry_carries_on(team, repo, tmp_path):
    pids, gate = tmp_path / "pids", tmp_path / "gate"
    slow = [shell(f"t{n}", f"echo draft > t{n}; echo $$ >> {pids}; {until(gate)}", "first") for n in range(7)]
    execution = start(repo, [shell("first", "touch first"), *slow], "--distributed")
    lines(pids, 5)
    state = repo.json("workflow", "cancel", execution)
    assert not any(psutil.pid_exists(int(pid)) for pid in lines(pids))
    state = wait(repo, execution)
    assert state["status"] == "cancelled" and files(repo, state) == {"first": ""} and on_origin(repo) == ""
    assert sorted(state["taskStatuses"].values()) == ["completed", *["failed"] * 5, *["skipped"] * 2]
    clone = team.hosts["c"].at(team.hosts["c"].home / "clones" / state["project"])
    eventually(lambda: "draft" in clone.git("log", "--patch", f"--glob=refs/minionry/executions/{execution}/attempts"))
    gate.touch()
    assert len(files(repo, repo.json("workflow", "retry", execution))) == 8


def test_a_drained_worker_finishes_its_task_and_gets_no_more(team, repo, tmp_path):
    log, gate = tmp_path / "log", tmp_path / "gate"
    tasks = [shell(f"t{n}", f"echo $HOST_NAME | tee -a {log} t{n}; {until(gate)}") for n in range(12)]
    execution = start(repo, tasks, "--distributed")
    lines(log, 5)
    try:
        assert repo.json("workers", "drain", "a", "--detach")["state"] == "draining"
        assert "is running" in repo.fails("workers", "forget", "a")
        gate.touch()
        assert repo.json("workers", "drain", "a")["state"] == "drained"
        assert list(files(repo, wait(repo, execution)).values()).count("a") == 2
    finally:
        assert repo.json("workers", "resume", "a")["state"] == "active"
    assert 'no worker "z"' in repo.fails("workers", "drain", "z")


def test_setup_runs_there_once_it_is_trusted_and_a_worker_that_fails_it_passes_the_task_on(repo):
    setup = 'test $HOST_NAME = b && mkdir ignored && echo "$HOST_NAME é" > ignored/made'
    repo.configure(f"spares = 0\nsetup = '{setup}'", trust=False)
    tasks = [shell(f"t{n}", f"cp ignored/made t{n}", maxRetries=1) for n in range(3)]
    assert "minionry trust" in repo.fails("workflow", "run", saved(repo, tasks), "--distributed")
    repo.ok("trust", "--yes")
    assert set(files(repo, run(repo, tasks, "--distributed")).values()) == {"b é"}
    repo.configure('spares = 0\nsetup = "echo no compiler; false"')
    error = task(run(repo, tasks[:1], "--distributed", expect="failed"), "t0")["error"]
    assert all(f'worker "{name}" could not do it' in error for name in "abc") and "no compiler" in error


def test_large_files_travel_both_ways(team, tmp_path):
    need("git-lfs")
    for user in (team.owner, *team.hosts.values()):
        user.at(tmp_path).git("lfs", "install", "--skip-repo")
    repo = team.project(tmp_path, files={".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "large\n"})
    repo.git("remote", "set-url", "origin", f"file://{tmp_path}/origin.git")
    state = run(repo, [shell("a", "cat a.bin a.bin > b.bin")], "--distributed")
    assert files(repo, state)["b.bin"].startswith("version https://git-lfs")
    repo.ok("workflow", "deliverables", state["executionId"], "--to", tmp_path / "out")
    assert (tmp_path / "out/b.bin").read_text() == "large\nlarge\n"


def test_a_submodule_is_there_and_its_relative_address_follows_the_remote(team, repo, tmp_path):
    for user in (team.owner, *team.hosts.values()):
        user.at(tmp_path).git("config", "--global", "protocol.file.allow", "always")
    team.owner.repository(tmp_path / "library", {"shared": "from the library\n"})
    repo.git("remote", "set-url", "origin", tmp_path / "origin.git")
    repo.sh("git submodule --quiet add ../library lib; git commit -qm lib")
    assert files(repo, run(repo, [shell("a", "cp lib/shared copy")], "--distributed")) == {"copy": "from the library"}


def test_the_projects_budget_holds_back_the_next_task_until_it_is_raised(team, repo):
    team.owner.configure("[project_budget]\ntokens = 100")
    try:
        execution = start(repo, [agent("a", "edit a"), agent("b", "edit b", "a")], "--distributed")
        with team.owner.http() as http:
            eventually(lambda: "project_budget" in http.get(f"/api/execution-events/{execution}").text)
        assert repo.json("workflow", "show", execution)["taskStatuses"] == {"a": "completed", "b": "pending"}
    finally:
        team.owner.configure("")
    assert set(files(repo, wait(repo, execution))) == {"a", "b"}


def test_a_worker_of_another_version_gets_no_task(team, repo):
    team.postgres.query(team.database, "UPDATE minionry.workers SET version = version || '.other' WHERE name <> 'c'")
    try:
        team.reaches(a="other-version", b="other-version", c="active")
        repo.ok("workers", "resume", "c")  # which has the daemon read the list again
        state = run(repo, [shell(n, f"echo $HOST_NAME > {n}") for n in "xyz"], "--distributed")
        assert set(files(repo, state).values()) == {"c"}
    finally:
        team.postgres.query(team.database, "UPDATE minionry.workers SET version = replace(version, '.other', '')")
        repo.ok("workers", "resume", "c")
