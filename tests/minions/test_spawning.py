import json
from pathlib import Path

import pytest

from tests.support.machine import eventually
from tests.support.screen import Screen
from tests.support.team import at_rest, hears, step, uses, with_settings


def spawn(repo, parent, name, **more):
    return uses(repo, parent, "spawn_minion", name=name, role="helper", **more)


def asked(repo, name="lead"):
    return eventually(lambda: repo.json("minion", "show", name)["approvals"])[0]


def test_a_child_works_in_the_project_with_its_parents_limits_and_reports_back(repo):
    lead = repo.json("minion", "new", "lead", "--dir", "src", "--model", "large")
    child = spawn(repo, "lead", "kid", task="edit made.txt\nsay all done")
    assert (child["working_directory"], child["parent"]) == (str(repo.path), "lead")
    assert 'report from minion "kid": finished its task\n' in hears(repo, "lead", "\nall done\n")
    shown = repo.json("minion", "show", "kid")
    assert (shown["parent"], shown["permissions"], shown["model"]) == (lead["id"], "edits", "large")
    assert (repo / "made.txt").exists() and uses(repo, "lead", "whoami")["children"] == ["kid"]


def test_a_parent_hears_of_a_failure_or_a_stop(repo):
    repo.ok("minion", "new", "lead")
    spawn(repo, "lead", "frail", task="fail out of credit")
    assert "failed" in hears(repo, "lead", "Error: stand-in failed: out of credit")
    spawn(repo, "lead", "slow", task="say started\nhang")
    hears(repo, "slow", "hang")
    repo.ok("minion", "stop", "slow")
    hears(repo, "lead", '"slow": was stopped')


def test_a_task_ends_only_when_the_childs_own_children_have(repo, tmp_path):
    repo.ok("minion", "new", "lead")
    spawn(repo, "lead", "middle", task=step("spawn_minion", name="leaf", role="x", task=f"say hi\nwait {tmp_path}/go"))
    eventually(lambda: [m["state"] for m in repo.json("minion", "list")] == ["idle", "idle", "working"])
    assert [comm for comm in repo.json("comms") if comm["recipient_name"] == "lead"] == []
    (tmp_path / "go").touch()
    hears(repo, "lead", '"middle": finished its task')


@pytest.mark.parametrize("ending", ["rest", "crash", "stop"])
def test_a_task_ends_when_a_descendant_that_owes_no_report_does(user, own_repo, tmp_path, ending):
    own_repo.ok("minion", "new", "lead")
    question = step("send_comm", to_minion_name="leaf", content=f"say hi\nwait {tmp_path}/go", comm_type="question")
    spawn(own_repo, "lead", "middle", task=f"{step('spawn_minion', name='leaf', role='x')}\n{question}\nsay my part")
    eventually(lambda: [m["state"] for m in own_repo.json("minion", "list")] == ["idle", "idle", "working"])
    assert [comm for comm in own_repo.json("comms") if comm["recipient_name"] == "lead"] == []
    if ending == "stop":
        own_repo.ok("minion", "stop", "middle")
        hears(own_repo, "lead", '"middle": was stopped')
        return
    if ending == "crash":
        user.kill_daemon()
    (tmp_path / "go").touch()
    assert "my part" in hears(own_repo, "lead", '"middle": finished its task')


def test_the_users_task_to_a_child_is_reported_to_the_user(repo):
    repo.ok("minion", "new", "lead")
    spawn(repo, "lead", "kid")
    repo.ok("comms", "send", "kid", "say for you")
    assert eventually(lambda: repo.json("comms", "inbox"))[0]["content"] == "for you"
    assert [comm["recipient_name"] for comm in repo.json("comms")] == ["kid", "user"]


def test_run_fails_with_its_lead_although_a_childs_report_wakes_it_later(repo, tmp_path):
    with repo.start(
        "run", f"{step('spawn_minion', name='kid', role='x', task=f'wait {tmp_path}/go')}\nfail no credit"
    ) as run:
        eventually(lambda: "failed" in [m["state"] for m in repo.json("minion", "list")])
        (tmp_path / "go").touch()
        assert "stand-in failed: no credit" in run.communicate()[0] and run.returncode == 1


def test_declining_a_worktree_keeps_a_child_in_its_parents_workspace(repo):
    [result] = repo.json("run", step("spawn_minion", name="kid", role="x", worktree=False, task="edit made"))
    assert [file["path"] for file in result["diff"]["files"]] == ["made"] and not (repo / "made").exists()


def test_a_worktree_of_a_repository_of_which_only_a_part_was_given_needs_approval(repo, tmp_path):
    other = repo.user.repository(tmp_path / "other")
    repo.ok("minion", "new", "lead", "--dir", other / "src")
    for more in ({}, {"working_directory": "."}):
        repo.ok("minion", "send", "lead", step("spawn_minion", name="kid", role="x", worktree=True, **more))
        assert asked(repo)["paths"] == [str(other.path)]
        repo.ok("minion", "deny", "lead")
        at_rest(repo)
    assert len(repo.json("minion", "list")) == 1


def test_a_parent_in_a_workspace_gives_its_child_a_new_one_with_its_present_files(repo):
    lead = repo.user.at(repo.json("minion", "new", "lead", "--worktree")["working_directory"])
    commit = lead.commit({"committed": "1"})
    lead.write({"draft": "2"})
    child = repo.user.at(spawn(repo, "lead", "kid")["working_directory"])
    assert child.path not in (lead.path, repo.path)
    assert (child.head(), (child / "draft").read_text()) == (commit, "2")
    assert repo.json("workspace", "path", "kid")["target"] == "minionry/lead"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"working_directory": "nope"}, "does not exist"),
        ({"working_directory": "README.md"}, "is a file"),
        ({"working_directory": ".git"}, "no minion may work there"),
        ({"working_directory": ".claude"}, "no minion may work there"),
        ({"working_directory": "~/../minionry-home"}, "no minion may work there"),
        ({"name": "lead"}, "already exists"),
        ({"name": "user"}, "reserved"),
        ({"name": "a/b"}, "cannot be a name"),
        ({"agent": "nope"}, 'no agent "nope"'),
        ({"permissions": "all"}, "permissions"),
        ({"task": "x" * 100_001}, "at most 100,000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_spawn_is_an_error_with_a_hint_and_makes_nothing(repo, arguments, says):
    (repo / ".claude").mkdir()
    repo.ok("minion", "new", "lead", "--permissions", "all")
    error = uses(repo, "lead", "spawn_minion", **{"name": "kid", "role": "x"} | arguments)["error"]
    assert says in error and "\nhint: " in error
    assert len(repo.json("minion", "list")) == 1 and repo.json("workspace", "list") == []


def test_only_a_directory_that_is_new_to_the_project_needs_approval(repo, tmp_path):
    repo.git("worktree", "add", tmp_path / "handmade")
    for name in ("given/inner", "foreign", "free"):
        (tmp_path / name).mkdir(parents=True)
    (repo / "link").symlink_to(tmp_path / "foreign")
    repo.ok("minion", "new", "other", "--dir", tmp_path / "given", "--permissions", "all")
    repo.ok("minion", "new", "lead")
    for name, directory in (("a", "../handmade"), ("b", tmp_path / "given/inner"), ("c", "src")):
        assert spawn(repo, "lead", name, working_directory=str(directory))["name"] == name
    assert spawn(repo, "other", "d", working_directory=str(tmp_path / "free"))["name"] == "d"
    for directory, answer in (("link", "deny"), ("../free", "deny"), ("link", "approve")):
        with repo.start(
            "minion", "send", "lead", step("spawn_minion", name="e", role="x", working_directory=directory), "--wait"
        ) as turn:
            assert asked(repo)["paths"] == [str((repo / directory).resolve())]
            repo.ok("minion", answer, "lead")
            assert ("the user refused" in turn.communicate()[0]) == (answer == "deny")
    assert spawn(repo, "lead", "f", working_directory="../foreign")["name"] == "f"
    repo.ok("minion", "dispose", "lead")
    assert (tmp_path / "foreign").exists() and (tmp_path / "handmade/README.md").exists()


def test_a_shell_minion_is_no_way_round_the_permissions(repo):
    repo.ok("minion", "new", "lead")
    repo.ok("minion", "new", "sh", "--agent", "shell")
    tries = [
        step("spawn_minion", name="kid", role="x", agent="shell", task="touch ran"),
        step("send_comm", to_minion_name="sh", content="touch ran"),
    ]
    for attempt in tries:
        repo.ok("minion", "send", "lead", attempt)
        assert asked(repo)["command"] == "touch ran"
        repo.ok("minion", "deny", "lead")
        at_rest(repo)
    assert (
        "is a shell"
        in uses(repo, "lead", "send_comm", to_minion_name="sh", content="touch ran", comm_type="info")["error"]
    )
    assert not (repo / "ran").exists() and len(repo.json("minion", "list")) == 2
    repo.ok("minion", "send", "lead", step("send_comm", to_minion_name="sh", content="echo $((6 * 7))"))
    asked(repo)
    repo.ok("minion", "approve", "lead")
    hears(repo, "lead", "\n42\n")


def test_an_approval_that_comes_late_or_never_is_told_by_a_comm(user, own_repo, tmp_path):
    for name in ("late", "never"):
        (tmp_path / name).mkdir()
        own_repo.ok("minion", "new", name)
        own_repo.ok(
            "minion", "send", name, step("spawn_minion", name=f"of-{name}", role="x", working_directory=f"../{name}")
        )
    eventually(lambda: [m["state"] for m in own_repo.json("minion", "list")] == ["idle"] * 2, 60)
    own_repo.ok("minion", "approve", "late")
    hears(own_repo, "late", 'The user approved spawning "of-late"')
    user.kill_daemon()
    hears(own_repo, "never", "restarted before the user answered")
    assert [m["name"] for m in own_repo.json("minion", "list")] == ["late", "never", "of-late"]


def test_depth_and_number_are_limited(user, own_repo):
    with_settings(user, "max_depth = 1\nmax_minions = 3")
    own_repo.ok("minion", "new", "lead")
    spawn(own_repo, "lead", "one")
    assert "max_depth (1)" in spawn(own_repo, "one", "deep")["error"]
    spawn(own_repo, "lead", "two")
    assert "max_minions (3)" in spawn(own_repo, "lead", "three")["error"]


def test_a_minion_disposes_of_its_descendants_only(repo):
    repo.ok("minion", "new", "lead")
    spawn(repo, "lead", "one", worktree=True), spawn(repo, "lead", "two"), spawn(repo, "one", "leaf")
    for who, whom in (("one", "lead"), ("one", "two"), ("one", "one")):
        assert "not one of your descendants" in uses(repo, who, "dispose_minion", minion_name=whom)["error"]
    assert uses(repo, "lead", "dispose_minion", minion_name="one")["disposed"] == ["one", "leaf"]
    assert [m["name"] for m in repo.json("minion", "list")] == ["lead", "two"] and repo.json("workspace", "list") == []


def test_roles_come_from_the_project_the_user_and_minionry_and_give_capabilities(user, own_repo):
    user.at(user.home).write({"roles/Tester.md": "Mine.", "roles/dba.md": "The user's."})
    own_repo.write(
        {".minionry/roles/dba.md": "\ufeff---\r\ncapabilities: SQL, Postgres\r\ntools: x\r\n---\r\nOurs.\r\n"}
    )
    found = {role["id"]: role["instructions"] for role in own_repo.json("roles")}
    assert set(found) == {"builder", "reviewer", "planner", "Tester", "dba"}
    assert (found["Tester"], found["dba"]) == ("Mine.", "Ours.")
    own_repo.ok("minion", "new", "lead", "--role", "planner", "--capability", "leading")
    uses(own_repo, "lead", "spawn_minion", name="kid", role="DBA", capabilities=["tuning"], task="Hello")
    assert hears(own_repo, "kid", "Hello").startswith("Ours.")
    for word, names in (("postgres", ["kid"]), ("ing", ["lead", "kid"]), ("rust", [])):
        assert [m["name"] for m in uses(own_repo, "lead", "search_capability", capability=word)["minions"]] == names
    own_repo.write({".minionry/roles/dba.md": "---\nname: a\ndescription: b: c\n---\nx"})
    said = own_repo.fails("minion", "new", "m", "--role", "dba")
    assert "dba.md" in said and "line 3" in said


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("---\ndescription: Use when: things break\n---\nx", "colon needs quotes"),
        ("---\ntype: Reviewer\n---\nx", "correct the value of type"),
        ("---\nname: a\0\n---\nx", "remove that character"),
        ("---\nname:\xa0a\n---\nx", "no-break spaces"),
        ("--- \nname: a\nx", "add one before the instructions"),
    ],
    ids=range(5),
)
def test_a_bad_role_is_named_with_its_remedy_and_the_rest_are_listed(repo, text, hint):
    repo.write({".minionry/roles/bad.md": text})
    listed = repo.ok("roles")
    assert "builder" in listed.stdout and "bad" not in listed.stdout
    assert "bad.md" in listed.stderr and hint in listed.stderr
    with repo.user.http() as http:
        for kind in ("preambles", "agents"):
            found = http.get(f"/api/{kind}", params={"project": str(repo.path)}).json()
            assert len(found[kind]) == 4 and hint in found["problems"][0]


def test_run_waits_for_the_whole_team_and_asks_for_the_children_too(repo):
    prompt = step("spawn_minion", name="kid", role="x", task="run touch made\nsay the child is done")
    with Screen(repo, "run", prompt) as screen:
        screen.wait_for("Allow?")
        assert "kid wants to run touch made" in screen.text()
        screen.type("y\n")
        assert screen.exit_status() == 0
        assert "+ kid" in screen.text().rpartition("STATUS")[2]
    assert Path(repo.json("minion", "show", "kid")["working_directory"], "made").exists()
    [result] = repo.json("run", prompt.replace("kid", "other").replace("run touch", "edit"))
    assert "the child is done" in result["output"] and [m["name"] for m in result["descendants"]] == ["other"]


def test_with_one_agent_allowed_at_a_time_a_waiting_parent_lets_its_children_run(user, own_repo, tmp_path):
    with_settings(user, "max_running_agents = 1\npermissions = 'all'")
    alone = f"run mkdir {tmp_path}/only && sleep 0.2 && rmdir {tmp_path}/only && echo x >> {tmp_path}/done"
    steps = [step("spawn_minion", name=name, role="x", task=alone) for name in "ab"] + [step("wait_for_comms")]
    own_repo.ok("minion", "new", "lead")
    output = own_repo.json("minion", "send", "lead", "\n".join(steps), "--wait")["output"]
    assert json.loads(output.split("\n")[2])["comms"][0]["from"] == "a"
    results = own_repo.json("run", *[alone] * 3)
    at_rest(own_repo)
    assert len(results) == 3 and (tmp_path / "done").read_text() == "x\n" * 5
