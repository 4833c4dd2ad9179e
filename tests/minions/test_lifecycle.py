import json
from pathlib import Path

import psutil

from tests.support import stand_in_agent
from tests.support.machine import eventually


def ask(repo, text, name="m", **options):
    return repo.json("minion", "send", name, text, "--wait", **options)["output"]


def state(repo, name="m"):
    return repo.json("minion", "show", name)["state"]


def is_gone(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_minion_has_its_role_model_and_mode_and_counts_its_cost(repo):
    made = repo.json("minion", "new", "m", "--role", "You review.", "--model", "large", "--mode", "auto")
    assert (made["state"], made["working_directory"], made["parent"]) == ("idle", str(repo.path), None)
    assert "You review." in ask(repo, "Hello")
    assert json.loads(ask(repo, "settings")) == {"model": "large", "mode": "auto", "directory": str(repo.path)}
    shown = repo.json("minion", "show", "m")
    assert (shown["input_tokens"], shown["output_tokens"], round(shown["dollars"], 2)) == (200, 20, 0.02)
    assert "already exists" in repo.fails("minion", "new", "m")
    assert "there are: m" in repo.fails("minion", "send", "n", "x")


def test_messages_to_a_busy_minion_run_afterwards_in_order(repo, tmp_path):
    repo.ok("minion", "new", "m", "--agent", "shell")
    repo.ok("minion", "send", "m", f"until test -e {tmp_path}/go; do sleep 0.02; done; echo 0 > order; echo earlier")
    for number in "123":
        repo.ok("minion", "send", "m", f"echo {number} >> order")
    assert state(repo) == "working"
    with repo.start("minion", "send", "m", "cat order", "--wait") as last:
        (tmp_path / "go").touch()
        assert last.communicate()[0] == "0\n1\n2\n3\n"
    assert state(repo) == "idle"


def test_each_message_brings_its_own_environment(repo):
    repo.ok("minion", "new", "m", "--agent", "shell")
    assert [ask(repo, "printf $WHO", env={"WHO": who}) for who in ("one", "two")] == ["one", "two"]


def test_the_transcript_has_prompts_text_and_tools_and_outlives_the_minion(repo):
    repo.ok("minion", "new", "m")
    ask(repo, "say Looking\nedit a.txt\nsay Done")
    repo.fails("minion", "send", "m", "fail no credit", "--wait")
    assert state(repo) == "failed"
    repo.ok("minion", "dispose", "m")
    shown = repo.ok("minion", "log", "m").stdout
    assert "> say Done\nLooking\n  [Write a.txt]\n" in shown and "Done\n[completed]" in shown
    assert "no credit]" in shown
    assert repo.json("minion", "list") == [] and state(repo) == "archived" and (repo / "a.txt").exists()
    assert "disposed" in repo.fails("minion", "send", "m", "x")


def test_stop_ends_the_turn_and_every_process_and_a_message_wakes_it(repo, tmp_path):
    repo.ok("minion", "new", "m")
    repo.ok("minion", "send", "m", f"say hi\nspawn {tmp_path}/pid\nfreeze")
    repo.ok("minion", "send", "m", "edit queued.txt")
    eventually((tmp_path / "pid").exists)
    assert repo.json("minion", "stop", "m")["state"] == "stopped"
    assert is_gone(tmp_path / "pid") and not (repo / "queued.txt").exists()
    assert "freeze" in ask(repo, "history")


def test_stopping_just_after_sending_leaves_nothing_running(repo):
    repo.ok("minion", "new", "m")
    with repo.user.http() as http:
        body = {"project": str(repo.path)}
        for _ in range(8):
            turn = http.post("/api/minions/m/send", json=body | {"text": "hang"}).json()["turn"]
            assert http.post("/api/minions/m/stop", json=body).json()["state"] == "stopped"
            assert http.get(f"/api/turns/{turn}").json()["state"] == "cancelled"


def test_an_idle_agents_process_ends_and_its_conversation_comes_back(user, own_repo, tmp_path):
    user.configure(f"agent_idle_minutes = 0.002\n{stand_in_agent.CONFIG}")
    own_repo.ok("minion", "new", "m", "--agent", "stand-in", "--permissions", "all")
    ask(own_repo, f"run echo $PPID > {tmp_path}/pid")
    eventually(lambda: is_gone(tmp_path / "pid"))
    assert "echo" in ask(own_repo, "history")


def test_directory_and_conversation_survive_a_restart(user, own_repo, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    own_repo.ok("minion", "new", "m", "--dir", "../elsewhere")
    ask(own_repo, f"say hi\nspawn {tmp_path}/pid")
    own_repo.ok("down")
    assert is_gone(tmp_path / "pid")
    assert json.loads(ask(own_repo, "settings"))["directory"] == str(tmp_path / "elsewhere")
    assert "spawn" in ask(own_repo, "history")
    assert "replayed" not in own_repo.ok("minion", "log", "m").stdout


def test_dispose_removes_its_workspace_only_if_no_work_is_unlanded(repo):
    commands = {"clean": "true", "dirty": "touch x", "ahead": "git commit --allow-empty -qm x", "shared": "true"}
    for name, command in commands.items():
        repo.ok("minion", "new", name, "--worktree", "--agent", "shell")
        ask(repo, command, name)
    repo.ok("minion", "new", "guest", "--dir", repo.json("workspace", "path", "shared")["path"])
    notes = {name: repo.ok("minion", "dispose", name).stderr for name in [*commands, "guest"]}
    assert [each["name"] for each in repo.json("workspace", "list")] == ["dirty", "ahead", "shared"]
    assert "unlanded work" in notes["dirty"] and "unlanded work" in notes["ahead"] and "guest" in notes["shared"]
    assert [item["name"] for item in repo.json("trash", "list")] == ["clean"]


def test_a_workspace_is_not_removed_under_a_working_minion_unless_forced(repo, tmp_path):
    made = repo.json("minion", "new", "m", "--worktree")
    repo.ok("minion", "send", "m", f"edit draft.txt\nspawn {tmp_path}/pid\nhang")
    eventually((tmp_path / "pid").exists)
    assert 'minion "m" is working' in repo.fails("workspace", "remove", "m")
    repo.ok("workspace", "remove", "m", "--force")
    assert is_gone(tmp_path / "pid") and state(repo) == "stopped"
    assert "minionry workspace restore m" in repo.fails("minion", "send", "m", "say x", "--wait")
    repo.ok("workspace", "restore", "m")
    history = ask(repo, "history")
    assert Path(made["working_directory"], "draft.txt").exists()
    assert made["working_directory"] in history and str(repo.path) not in history


def test_a_flood_of_output_becomes_few_events_and_loses_nothing(repo):
    repo.ok("minion", "new", "m")
    assert ask(repo, "flood 5000 100") == "x" * 500_000
    pieces = [event["data"]["text"] for event in repo.json("minion", "log", "m") if event["kind"] == "minion.text"]
    assert "".join(pieces) == "x" * 500_000 and len(pieces) < 1000


def test_output_that_is_no_text_is_kept_as_well_as_it_can_be(repo):
    repo.ok("minion", "new", "m", "--agent", "shell")
    assert ask(repo, r"printf 'a\377\000b'") == "a\ufffd\0b"
    assert "no interface" in repo.fails("minion", "open", "m")
