"""What reaches the target is all of the work, and nothing that must not."""

import json

import pytest

from tests.landing.support import hire, land, on_trunk, reaches, statuses, with_check, work

CONFIG = {".minionry/config.toml": 'spares = 0\ncheck = "test ! -e bad"\n'}


@pytest.mark.parametrize("options", [[], ["--squash"]], ids=["merged", "squashed"])
def test_a_branch_that_was_squashed_lands_its_later_deletions(repo, options):
    def on_branch(script):
        repo.sh(f"git switch -q b; {script}; git add -A; git commit -qm more; git switch -q trunk")

    repo.git("branch", "b")
    on_branch("echo x > secret; echo one > kept")
    land(repo, "b", "--squash")
    repo.commit({"other": "x"})
    on_branch("rm secret; echo two > kept")
    for again in (False, True):
        if again:
            land(repo, "--undo")
            assert "secret" in on_trunk(repo)
        assert statuses(land(repo, "b", *options)) == {"b": "landed"}
        assert on_trunk(repo) & {"secret", "other"} == {"other"} and (repo / "kept").read_text() == "two\n"


def test_the_sync_after_a_squash_does_not_bring_a_deleted_file_back(repo):
    gate = repo / ".git/objects/info/gate"
    with_check(repo, f"until test -e {gate}; do sleep 0.05; done")
    a = work(repo, "a", {"secret": "x"})
    # Made in the same second, the squashed commit would be this very one.
    a.sh("git add secret; git commit -qm secret --date 2020-01-01T00:00:00")
    repo.ok("land", "a", "--squash", "--detach")
    reaches(repo, "a", "checking")
    a.sh("git rm -q secret; git commit -qm gone")
    gate.touch()
    reaches(repo, "a", "landed")
    assert a.git("merge-base", "HEAD", "trunk") == repo.head() and not (a / "secret").exists()
    land(repo, "a", "--squash")
    assert "secret" not in on_trunk(repo)


def test_a_checkout_on_another_branch_does_not_waive_the_targets_check(repo):
    repo.git("branch", "old")
    head = repo.commit(CONFIG)
    repo.ok("trust", "--yes")
    work(repo, "a", {"bad": "x"})
    repo.git("switch", "--quiet", "old")
    assert "trunk has a check" in repo.fails("land", "a") and repo.git("rev-parse", "trunk") == head
    repo.git("switch", "--quiet", "trunk")
    assert statuses(land(repo, "a")) == {"a": "check-failed"}


def test_a_landing_that_brings_the_first_check_says_that_none_ran(repo):
    work(repo, "a", CONFIG)
    said = repo.ok("land", "a").stderr
    assert "no check ran" in said and "Checking" not in said


def test_the_markers_of_a_sync_are_a_conflict_and_do_not_land_once_committed(repo):
    repo.commit({"guide": ">>>>>>> refs/heads/trunk\n"})
    a = work(repo, "a", {"README.md": "mine\n", "guide": "Like this:\n>>>>>>> refs/heads/trunk\n"})
    head = repo.commit({"README.md": "theirs\n"})
    repo.run("workspace", "sync", "a")
    assert [(each["workspaces"], each["files"]) for each in repo.json("conflicts")] == [(["a", "trunk"], ["README.md"])]
    a.git("commit", "-qam", "wip")
    [ticket] = land(repo, "a")
    assert (ticket["status"], ticket["files"], repo.head()) == ("conflict", ["README.md"], head)
    a.write({"README.md": "both\n"})
    assert statuses(land(repo, "a")) == {"a": "landed"} and (repo / "README.md").read_text() == "both\n"


def test_undone_work_lands_again_under_another_of_its_names(repo, tmp_path):
    (tmp_path / "flow.json").write_text(json.dumps({"tasks": [{"id": "one", "prompt": "touch made"}]}))
    state = repo.json("workflow", "run", tmp_path / "flow.json", "--agent", "shell")
    land(repo, state["executionId"])
    land(repo, "--undo", state["branch"])
    assert "made" not in on_trunk(repo)
    land(repo, state["branch"])
    assert "made" in on_trunk(repo)


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_was_told_to_overlook_does_not_land(repo, flag):
    work(repo, "a", {"README.md": "a local secret\n", "real": "work"}).git("update-index", flag, "README.md")
    land(repo, "a")
    assert "real" in on_trunk(repo) and "secret" not in repo.git("log", "--patch")


def test_work_is_not_committed_past_the_check_in_a_workspace_that_has_switched_to_its_target(repo):
    with_check(repo, "test ! -e bad")
    a, head = work(repo, "a", {"bad": "x"}), repo.head()
    repo.git("switch", "--quiet", "--create", "other")
    a.git("switch", "--quiet", "trunk")
    [ticket] = land(repo, "a")
    assert (ticket["status"], repo.git("rev-parse", "trunk")) == ("blocked", head)
    assert "has trunk itself checked out" in ticket["error"] and (a / "bad").exists()


def test_a_minion_that_has_switched_to_the_target_does_not_get_its_files_committed_by_anothers_landing(repo):
    work(repo, "a", {"README.md": "a\n"})
    b, head = hire(repo, "b"), repo.head()
    repo.git("switch", "--quiet", "--create", "other")
    b.sh("git switch -q trunk; echo b > README.md")
    assert statuses(land(repo, "a")) == {"a": "blocked"} and repo.git("rev-parse", "trunk") == head
