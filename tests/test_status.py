import shutil

from tests.support import stand_in_agent
from tests.support.machine import eventually, hung_mount
from tests.terminals.support import start, with_terminals


def named(folder, kind, name, *options):
    state = folder.json("status", *options)
    [project] = [each["id"] for each in state["projects"] if each["path"] == str(folder.path)]
    [found] = [each for each in state[kind] if (each["project"], each["name"]) == (project, name)]
    return found


def test_sizes_appear_without_being_waited_for_and_can_be_measured_afresh(repo):
    workspace = repo.workspace("big")
    workspace.write({"data": b"1" * 3_000_000})
    assert 3_000_000 <= eventually(lambda: named(repo, "workspaces", "big")["size"]) < 4_000_000
    workspace.write({"more": b"1" * 3_000_000})
    assert named(repo, "workspaces", "big", "--measure")["size"] >= 6_000_000


def test_a_minion_that_works_without_an_event_is_flagged_as_stuck(repo):
    repo.ok("minion", "new", "slow", "--agent", "shell", "--worktree")
    assert named(repo, "minions", "slow", "--stuck-after", "0")["flags"] == []
    repo.ok("minion", "send", "slow", "sleep 600")
    eventually(lambda: named(repo, "minions", "slow")["state"] == "working")
    assert named(repo, "minions", "slow")["flags"] == []
    assert named(repo, "minions", "slow", "--stuck-after", "0")["flags"] == ["stuck"]
    assert named(repo, "workspaces", "slow")["state"] == "working"
    assert "minionry minion log slow" in repo.ok("status", "--stuck-after", "0").stdout
    repo.ok("minion", "stop", "slow")


def test_everything_that_misses_its_directory_is_flagged(repo):
    with with_terminals(repo.user):
        gone = repo.workspace("gone")
        repo.workspace("fine")
        start(gone, "inside", "cat")
        repo.ok("minion", "new", "mia", "--agent", "shell", "--dir", gone.path)
        shutil.rmtree(gone.path)
        for kind, name in (("workspaces", "gone"), ("terminals", "inside"), ("minions", "mia")):
            assert named(repo, kind, name)["flags"] == ["missing"]
        assert [each["flags"] for each in repo.json("workspace", "list")] == [["missing"], []]
        assert f"{gone.path}  (missing)" in repo.ok("workspace", "list").stdout
        assert f"MISSING its directory  {gone.path}" in repo.ok("status").stdout


def test_a_hung_mount_is_flagged_and_hides_nothing_else(own_repo):
    hung = own_repo.workspace("hung")
    own_repo.workspace("fine")
    own_repo.ok("workspace", "warm")
    with hung_mount(hung.path):
        assert [each["flags"] for each in own_repo.json("workspace", "list")] == [["unreachable"], []]
        assert [each["flags"] for each in own_repo.json("status")["workspaces"]] == [["unreachable"], []]
    eventually(lambda: named(own_repo, "workspaces", "hung")["flags"] == [])


def test_low_disk_is_reported_and_broken_settings_do_not_hide_the_status(user, own_repo):
    user.configure("min_free_gb = 1e9")
    assert "LOW DISK" in own_repo.ok("status").stdout
    user.configure("min_free_gb = 0")
    assert [disk["low"] for disk in own_repo.json("status")["disks"]] == [False]
    user.configure("not TOML")
    assert "Nothing is going on" in own_repo.ok("status").stdout


def test_costs_are_shown_and_a_minion_that_waits_for_approval_is_flagged(user, own_repo):
    user.configure(stand_in_agent.CONFIG)
    own_repo.ok("minion", "new", "mia", "--agent", "stand-in", "--worktree")
    own_repo.ok("minion", "send", "mia", "say hello", "--wait")
    assert named(own_repo, "minions", "mia")["dollars"] == named(own_repo, "workspaces", "mia")["dollars"] == 0.01
    own_repo.ok("minion", "send", "mia", "run true")
    eventually(lambda: named(own_repo, "minions", "mia", "--stuck-after", "0")["flags"] == ["waiting"])
    text = own_repo.ok("status").stdout
    assert "minionry minion approve mia" in text and text.count("110 tokens, $0.01") == 1
