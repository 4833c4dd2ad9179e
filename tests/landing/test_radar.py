import os
import sys
from pathlib import Path

import psutil
import pytest

from tests.landing.support import LINES, edited, events, hire, with_check, work
from tests.support.machine import eventually, need
from tests.support.team import at_rest, hears, prompts, uses
from tests.support.user import contents


@pytest.fixture(autouse=True)
def shared_file(request):
    for name in {"repo", "own_repo"}.intersection(request.fixturenames):
        request.getfixturevalue(name).commit({"f": LINES})
        request.getfixturevalue(name).configure("spares = 0", trust=False)


def pairs(repo):
    return [(each["workspaces"], each["files"]) for each in repo.json("conflicts")]


def warnings(repo):
    return [each for each in repo.json("comms") if each["sender"] == "minionry"]


def keep_busy(repo, tmp_path, *names):
    """Returns once each has its prompt, into which an early warning would otherwise go."""
    for name in names:
        repo.ok("minion", "send", name, f"say Busy\nwait {tmp_path}/go")
        hears(repo, name, "say Busy")


def test_only_what_git_cannot_merge_is_a_conflict_and_the_answer_is_for_now(repo):
    a, b = work(repo, "a", {"f": edited(2, "A")}), work(repo, "b", {"f": edited(20, "B")})
    assert pairs(repo) == []
    b.write({"f": edited(2, "B")})
    [conflict] = repo.json("conflicts")
    assert conflict["hunks"] == [{"path": "f", "line": 2, "sides": ["A\n", "B\n"]}]
    assert "a and b conflict in f\n  f:2\n    a | A\n    b | B" in repo.ok("conflicts", "--hunks").stdout
    b.sh("git checkout -q f; mv f renamed")
    assert pairs(repo) == []
    (b / "renamed").unlink()
    assert "modify/delete" in repo.json("conflicts")[0]["reasons"][0]
    b.sh("git checkout -q f; echo B > new; echo B > both.log")
    a.write({"new": "A\n", "both.log": "A\n"})
    assert pairs(repo) == [(["a", "b"], ["new"])]


def test_a_workspace_is_compared_with_its_target_and_others_do_not_take_the_blame(repo):
    work(repo, "old", {"f": edited(2, "old")})
    repo.commit({"f": edited(2, "trunk")})
    work(repo, "new", {"other": "x\n"})
    assert [(e["workspaces"], e["inherited"]) for e in repo.json("conflicts")] == [
        *((["old", "trunk"], False), (["old", "new"], True))
    ]
    assert repo.ok("conflicts").stdout.startswith("old and its target trunk conflict in f\nSee the lines")


def test_looking_leaves_no_trace_in_the_repository_and_needs_no_lock(repo):
    a = work(repo, "a", {"f": edited(2, "A"), "new": "x\n"})
    work(repo, "b", {"f": edited(2, "B")})
    Path(a.made["git_directory"], "index.lock").touch()
    before = contents(repo.path), contents(a.path)
    assert pairs(repo) == [(["a", "b"], ["f"])]
    assert (contents(repo.path), contents(a.path)) == before


def test_work_that_meets_no_other_costs_no_commit_and_no_merge(own_repo, tmp_path):
    own_repo.ok("down")
    own_repo.user.env["GIT_TRACE"] = str(trace := tmp_path / "trace")
    for name in "abc":
        work(own_repo, name, {name: "x"})
    trace.write_text("")
    assert pairs(own_repo) == []
    commands = [line.partition("built-in: git ")[2].split(" ")[0] for line in trace.read_text().splitlines()]
    assert commands.count("write-tree") >= 3 and not {"commit-tree", "merge-base", "merge-tree"} & set(commands)


def test_odd_names_are_shown_harmlessly_and_a_missing_folder_is_named(repo):
    odd = ["-\x1b[2J \n.txt", os.fsdecode(b"caf\xe9")] if sys.platform == "linux" else ["-\x1b[2J \n.txt"]
    for name in ("a", "b"):
        work(repo, name, dict.fromkeys(odd, f"{name}\x1b]0;x\x07\n"))
    gone = work(repo, "gone", {"x": "x"})
    gone.path.rename(gone.path.with_name("elsewhere"))
    result = repo.ok("conflicts", "--hunks")
    assert "\x1b" not in result.stdout and result.stdout.count(":1\n") == len(odd)
    assert 'cannot look at "gone"' in result.stderr
    gone.path.with_name("elsewhere").rename(gone.path)


def test_working_minions_are_both_told_once_and_hear_when_it_is_gone(repo, http, tmp_path):
    a, b = hire(repo, "a"), hire(repo, "b")
    keep_busy(repo, tmp_path, "a", "b")
    a.write({"f": edited(2, "from a")})
    b.write({"f": edited(2, "from b")})
    eventually(lambda: len(warnings(repo)) == 2)
    b.write({"f": edited(2, "from b, again")})
    eventually(lambda: "again" in http.get("/api/conflicts", params={"project": str(repo.path), "fresh": False}).text)
    assert "with b, in f" in repo.ok("status").stdout
    (tmp_path / "go").touch()
    told = hears(repo, "a", "conflicts with")
    assert 'minion "b", in f' in told and "| from a" in told and "| from b" in told and "near line 2" in told
    hears(repo, "b", 'minion "a", in f')
    at_rest(repo)
    assert len(warnings(repo)) == 2
    b.git("checkout", "f")
    assert pairs(repo) == []
    assert [each["content"] for each in warnings(repo)[2:]] == ['The conflict between "a" and "b" in f is gone.'] * 2
    own = [
        e["kind"]
        for e in events(http, "conflict.found", "conflict.gone")
        if e["project"] == warnings(repo)[0]["project"]
    ]
    assert own == ["conflict.found", "conflict.gone"]


def test_an_idle_minion_is_not_woken_and_an_unread_warning_is_taken_back(repo):
    hire(repo, "a")
    b = hire(repo, "b")
    for name in ("a", "b"):
        repo.ok("minion", "send", name, f"edit new {name}", "--wait")
    eventually(lambda: "a" in [each["recipient_name"] for each in warnings(repo)])
    at_rest(repo)
    assert len(prompts(repo, "a")) == 1
    assert uses(repo, "b", "list_conflicts")["conflicts"][0]["files"] == ["new"]
    (b / "new").unlink()
    assert pairs(repo) == []
    assert "conflict" not in repo.json("minion", "send", "a", "hello", "--wait")["output"]


def test_new_folders_commits_on_the_target_and_hand_made_worktrees_are_noticed(repo, tmp_path):
    repo.git("worktree", "add", "--quiet", "-b", "mine", tmp_path / "mine")
    repo.ok("minion", "new", "guest", "--dir", tmp_path / "mine/src")
    a, guest = hire(repo, "a"), repo.user.at(tmp_path / "mine")
    keep_busy(repo, tmp_path, "a", "guest")
    a.write({"x/y/z": "a\n", "f": edited(2, "a")})
    guest.write({"x/y/z": "guest\n"})
    eventually(lambda: len(warnings(repo)) == 2)
    guest.write({"x/y/z": "a\n"})
    eventually(lambda: not warnings(repo))
    repo.commit({"f": edited(2, "trunk")})
    [warning] = eventually(lambda: warnings(repo))
    assert warning["recipient_name"] == "a" and 'new commits on "trunk"' in warning["content"]
    assert "adopt" in repo.fails("land", "guest")
    (tmp_path / "go").touch()


@pytest.mark.skipif(sys.platform != "linux", reason="counts inotify's watches")
def test_only_unignored_folders_are_watched_and_only_while_something_runs(own_repo, tmp_path):
    need("tmux")
    repo, a = own_repo, hire(own_repo, "a")
    a.write({f"ignored/{number}/file": "" for number in range(100)})

    def watches():
        folder = Path(f"/proc/{repo.user.daemon().pid}/fdinfo")
        return repo.sh(f"cat {folder}/* 2>/dev/null | grep -c '^inotify'", check=False)

    assert watches() == "0"
    keep_busy(repo, tmp_path, "a")
    eventually(lambda: 2 <= int(watches()) < 10)
    repo.ok("comms", "halt")
    eventually(lambda: watches() == "0")
    repo.ok("comms", "resume")
    eventually(lambda: watches() != "0")
    (tmp_path / "go").touch()
    eventually(lambda: watches() == "0")
    repo.ok("terminal", "new", "t", "--", "sleep", "600")
    terminal = repo.user.at(repo.json("terminal", "list")[0]["working_directory"])
    try:
        a.write({"f": edited(2, "a")})
        eventually(lambda: watches() != "0")
        repo.ok("conflicts")
        terminal.write({"f": edited(2, "terminal")})
        eventually(lambda: warnings(repo))
        repo.user.kill_daemon()
        assert len(pairs(repo)) == 1 and len(warnings(repo)) == 1
        eventually(lambda: watches() != "0")
    finally:
        repo.ok("terminal", "destroy", "t", "--force")


def test_a_folder_without_file_events_is_looked_at_on_a_timer(tmp_path, monkeypatch):
    from minionry.git.run import Git
    from minionry.landing import watching
    from minionry.landing.sites import Site

    mount = psutil.disk_partitions(all=True)[0]._replace(mountpoint=str(tmp_path), fstype="nfs4")
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [mount])
    monkeypatch.setattr(watching, "_RESCAN_SECONDS", 0.01)
    site, looks = Site("id", "project", "name", tmp_path, tmp_path, tmp_path, None, None), []
    watcher = watching.Watcher(site, Git(tmp_path, {}), tmp_path, lambda *told: looks.append(told))
    try:
        eventually(lambda: looks.count(("id", None)) > 20)
    finally:
        watcher.stop()


def test_an_agents_own_git_never_meets_a_lock_of_the_radar(repo, tmp_path):
    work(repo, "rival", {"f": edited(2, "rival")})
    script = "for n in $(seq 150); do echo $n > f; git add -A; git status -s; git commit -qm $n; done"
    [job] = repo.json("run", "--agent", "shell", f"set -e; {script}")
    assert job["status"] == "completed" and "lock" not in job["output"] and job["diff"]["commits"] == 150


def test_the_check_on_everything_in_flight_names_the_fewest_that_break_it(repo):
    assert "has no check" in repo.fails("conflicts", "--check")
    with_check(repo, "if test -e b && test -e e; then echo both; exit 1; fi")
    folders = {name: work(repo, name, {name: "x\n"}) for name in "abcdeg"}
    head, result = repo.head(), repo.run("conflicts", "--check")
    assert result.returncode == 1 and "fails on trunk with b and e together.\n    both" in result.stdout
    (folders["e"] / "e").unlink()
    [check] = repo.json("conflicts", "--check")["checks"]
    assert check["passed"] and check["merged"] == list("abcdg") and check["left_out"] == []
    assert repo.head() == head and len(repo.worktrees()) == 7


def test_two_moves_of_one_submodule_are_a_conflict(own_repo, tmp_path):
    repo, library = own_repo, own_repo.user.repository(tmp_path / "library")
    repo.sh(f"git -c protocol.file.allow=always submodule -q add {library.path} lib; git commit -qm lib")
    for name in ("a", "b"):
        repo.workspace(name).sh(f"git -C lib commit -q --allow-empty -m {name}")
    assert pairs(repo) == [(["a", "b"], ["lib"])]
    assert "only copy" in repo.ok("land", "a").stderr and len(repo.json("workspace", "list")) == 2
