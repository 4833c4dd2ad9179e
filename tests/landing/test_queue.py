import os
import random
import signal
import time

import pytest

from tests.landing.support import (
    LINES,
    edited,
    events,
    hook,
    land,
    names,
    on_trunk,
    reaches,
    statuses,
    with_check,
    work,
)
from tests.support.machine import eventually, need
from tests.support.user import contents

CRASHES = int(os.environ.get("MINIONRY_TEST_LANDING_CRASHES", 3))


def gated(repo, then="true"):
    """A check that waits to be let through, and the function that does so. The sandbox shows it git's objects."""
    gate = repo / ".git/objects/info/gate"
    with_check(repo, f"until test -e {gate}; do sleep 0.05; done; {then}")
    return gate.touch


def test_uncommitted_work_lands_in_the_users_name_and_the_workspace_goes_to_the_trash(repo, http):
    with_check(repo, "test -e new")
    work(repo, "a", {"new": "x\n", "notes.log": "mine"})
    [ticket] = land(repo, "a")
    assert ticket["merged"] == repo.head() and (repo / "new").read_text() == "x\n"
    assert repo.git("log", "-1", "--format=%an %ce %s") == "Tester tester@example.com Update new"
    assert repo.git("status", "--porcelain") == "" and names(repo, "workspace") == []
    assert repo.git("branch", "--format=%(refname:short)") == "trunk"
    seen = [
        e["data"]["status"] for e in events(http, "landing.changed", "landing.ended") if e["subject"] == ticket["id"]
    ]
    assert seen == ["waiting", "queued", "checking", "finishing", "landed"]
    assert (repo.user.at(repo.json("workspace", "restore", "a")["path"]) / "notes.log").read_text() == "mine"


def test_two_that_pass_alone_and_fail_together_never_both_land(repo):
    with_check(repo, "! { test -e a && test -e b; } && ! { test -e c && test -e d; }")
    for name in "abcd":
        work(repo, name, {name: "x\n"})
    assert statuses(land(repo, "a", "b")) == {"a": "landed", "b": "check-failed"}
    with repo.start("land", "c") as one, repo.start("land", "d") as other:
        assert sorted([one.wait(), other.wait()]) == [0, 1]
    assert len(on_trunk(repo) & set("abcd")) == 2 and statuses(land(repo, "b")) == {"b": "check-failed"}


def test_a_batch_is_bisected_and_the_target_only_ever_stands_on_commits_that_passed(repo):
    everyone, start = [f"w{number}" for number in range(8)], repo.head()
    remember = f"git rev-parse HEAD >> {repo.path}/.git/objects/passed"
    with_check(repo, f"if test -e w2 || test -e w6; then echo broken; exit 1; fi; {remember}")
    for name in everyone:
        work(repo, name, {name: "x\n"})
    tickets = land(repo, *everyone)
    assert [(e["name"], e["details"]) for e in tickets if e["status"] != "landed"] == [
        ("w2", "broken"),
        ("w6", "broken"),
    ]
    assert on_trunk(repo) & set(everyone) == set(everyone) - {"w2", "w6"} and names(repo, "workspace") == ["w2", "w6"]
    stood = repo.git("rev-list", "--walk-reflogs", "trunk").split()
    passed = (repo / ".git/objects/passed").read_text().split()
    assert set(stood) - {start} <= set(passed) and len(stood) == 4


def test_a_check_sees_neither_model_keys_nor_what_the_last_check_left(repo):
    clean = 'test ! -e residue; test -z "$(git status -s)"; touch residue; echo x >> README.md'
    with_check(repo, f'test -z "$ANTHROPIC_API_KEY$OPENAI_API_KEY"; test "$MINE"; {clean}; test ! -e bad')
    work(repo, "good", {"good": "x"})
    work(repo, "bad", {"bad": "x"})
    env = {"ANTHROPIC_API_KEY": "made-up", "OPENAI_API_KEY": "made-up", "MINE": "yes"}
    assert statuses(land(repo, "good", "bad", env=env)) == {"good": "landed", "bad": "check-failed"}
    eventually(lambda: len(repo.worktrees()) == 2)


def test_a_broken_target_is_named_and_can_be_mended_and_a_slow_check_is_ended(repo):
    with_check(repo, check := "test ! -e slow || sleep 600; test -e fix")
    for name in ("bystander", "fix", "slow"):
        work(repo, name, {name: "x"})
    assert "so does trunk without it" in land(repo, "bystander")[0]["error"]
    assert statuses(land(repo, "bystander", "fix")) == {"bystander": "landed", "fix": "landed"}
    with_check(repo, check, "check_timeout = 1")
    assert "its time limit" in land(repo, "slow")[0]["error"]


def test_a_target_that_moves_during_the_check_is_merged_and_checked_again(repo):
    let_through = gated(repo, "! { test -e b && test -e theirs; }")
    work(repo, "a", {"a": "x"})
    work(repo, "b", {"b": "x"})
    repo.ok("land", "a", "b", "--detach")
    reaches(repo, "b", "checking")
    assert "landing" in repo.ok("status").stdout
    theirs = repo.commit({"theirs": "x"})
    assert "with other options" in repo.fails("land", "a", "--squash")
    repo.ok("land", "a", "--detach")
    let_through()
    assert reaches(repo, "b", "check-failed") and reaches(repo, "a", "landed") and len(repo.json("land", "--list")) == 2
    assert repo.git("rev-parse", "trunk^1") == theirs


@pytest.mark.parametrize("path", ["README.md", "untracked", ".env", "ignored"])
def test_the_users_files_block_a_landing_and_stay_as_they_are(repo, path):
    repo.workspace("a").sh(f"echo agent > {path}; git add -f {path}")
    work(repo, "b", {"b": "x"})
    mine = "ignored/inner" if path == "ignored" else path
    repo.write({mine: "mine\n", "src/app.py": "staged\n"})
    repo.sh("git add src; echo unstaged >> src/app.py")
    blocked, other = land(repo, "a", "b")
    assert (blocked["status"], blocked["files"], other["status"]) == ("blocked", [mine], "landed")
    assert (repo / mine).read_text() == "mine\n" and (repo / "src/app.py").read_text() == "staged\nunstaged\n"
    assert repo.git("show", ":src/app.py") == "staged" and repo.git("stash", "list") == ""
    repo.sh("git checkout -q README.md; rm -rf untracked .env ignored")
    assert statuses(land(repo, "a")) == {"a": "landed"}


def test_a_file_that_the_user_makes_during_the_check_is_not_overwritten(repo):
    let_through = gated(repo)
    repo.workspace("a").sh("echo agent > .env; git add -f .env")
    repo.ok("land", "a", "--detach")
    reaches(repo, "a", "checking")
    repo.write({".env": "mine"})
    let_through()
    assert reaches(repo, "a", "blocked")["files"] == [".env"] and (repo / ".env").read_text() == "mine"


def test_a_target_that_is_not_checked_out_moves_alone_and_one_being_rebased_waits(repo):
    work(repo, "a", {"a": "x"})
    repo.commit({"later": "x"})
    repo.sh("GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD~1")
    assert "is being rebased" in land(repo, "a")[0]["error"]
    repo.sh("git rebase --abort; git switch -qc other; echo mine > a")
    head = repo.head()
    assert statuses(land(repo, "a")) == {"a": "landed"} and "a" in on_trunk(repo)
    assert repo.head() == head and (repo / "a").read_text() == "mine\n"


def test_bad_requests_are_refused_at_once_and_queue_nothing(repo):
    repo.git("switch", "--quiet", "--detach")
    work(repo, "a", {"a": "x"})
    assert "--onto BRANCH" in repo.fails("land", "a")
    assert 'no branch "nowhere"' in repo.fails("land", "a", "--onto", "nowhere")
    assert 'or branch "typo"' in repo.fails("land", "a", "typo", "--onto", "trunk")
    assert "on itself" in repo.fails("land", "a", "--onto", "minionry/a")
    assert "no landing to undo" in repo.fails("land", "--undo") and "not in the" in repo.fails("land", "--cancel", "a")
    repo.configure('check = "true"', trust=False)
    assert "minionry trust" in repo.fails("land", "a", "--onto", "trunk")
    assert "minionry trust" in repo.fails("run", "--land", "--onto", "trunk", "say hi")
    assert [repo.run("land", *words).returncode for words in ([], ["a", "--undo", "--squash"])] == [2, 2]
    assert repo.json("land", "--list") == [] and names(repo, "minion") == []
    repo.ok("trust", "--yes")
    assert statuses(land(repo, "a", "a", "--onto", "trunk")) == {"a": "landed"} and names(repo, "workspace") == []


def test_a_conflict_is_shown_and_can_be_resolved_after_a_sync(repo):
    repo.commit({"f": LINES})
    work(repo, "a", {"f": edited(2, "A")})
    b = work(repo, "b", {"f": edited(2, "B")})
    ticket = land(repo, "a", "b")[1]
    assert (ticket["status"], ticket["files"]) == ("conflict", ["f"]) and "| A" in ticket["details"]
    assert (b / "f").read_text() == edited(2, "B")
    assert "marked in: f" in repo.fails("workspace", "sync", "b") and "<<<<<<<" in (b / "f").read_text()
    b.git("add", "f")
    assert "unresolved" in land(repo, "b")[0]["error"]
    b.write({"f": edited(2, "A and B")})
    assert statuses(land(repo, "b")) == {"b": "landed"} and (repo / "f").read_text() == edited(2, "A and B")


def test_hooks_and_signing_apply_to_every_commit_that_lands(repo, tmp_path):
    repo.sh(f"{need('ssh-keygen')} -q -t ed25519 -N '' -f {tmp_path}/key")
    repo.sh(f"git config gpg.format ssh; git config user.signingKey {tmp_path}/key; git config commit.gpgSign true")
    a, start = work(repo, "a", {"a": "x", "secret": "x"}), repo.head()
    work(repo, "b", {"b": "x"})
    work(repo, "c", {"c": "x"})
    hook(repo, "pre-commit", "test ! -e secret || { echo no secrets; exit 1; }")
    hook(repo, "commit-msg", 'printf "\\nSeen-by: hook\\n" >> "$1"')
    [ticket] = land(repo, "a")
    assert (ticket["status"], ticket["details"], repo.head()) == ("blocked", "no secrets", start)
    (a / "secret").unlink()
    assert set(statuses(land(repo, "a", "b", "-m", "Add $(it)") + land(repo, "c", "--squash")).values()) == {"landed"}
    commits = [repo.git("cat-file", "commit", each) for each in repo.git("rev-list", f"{start}..").split()]
    assert len(commits) == 4 and all("\ngpgsig " in each for each in commits)
    assert sum("Add $(it)\n\nSeen-by: hook" in each for each in commits) == 2


def test_work_that_cannot_be_committed_whole_is_blocked_and_untouched(repo):
    nested = repo.workspace("nested")
    nested.sh("git init -q inner; echo x > inner/file; git -C inner add .; git -C inner commit -qm x")
    repo.workspace("rebasing").sh(
        "git commit -q --allow-empty -m x; GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi @~"
    )
    before = contents(nested.path)
    one, other = land(repo, "nested", "rebasing")
    assert "a repository of its own" in one["error"] and "middle of a rebase" in other["error"]
    assert contents(nested.path) == before


def test_what_setup_left_does_not_land_and_a_branch_can(repo):
    repo.configure('spares = 0\nsetup = "touch generated"\ncheck = "test -e generated"')
    work(repo, "a", {"a": "x"})
    repo.sh("git switch -qc feature; echo x > f; git add f; git commit -qm f; git switch -q trunk")
    assert statuses(land(repo, "a", "feature")) == {"a": "landed", "feature": "landed"}
    assert (
        {"a", "f"} <= on_trunk(repo) and "generated" not in on_trunk(repo) and repo.git("branch", "--list", "feature")
    )


def test_ctrl_c_cancels_its_own_landing_and_reset_cancels_the_rest(own_repo):
    repo, head = own_repo, own_repo.head()
    gated(repo)
    work(repo, "a", {"a": "x"})
    work(repo, "b", {"b": "x"})
    repo.ok("land", "b", "--detach")
    reaches(repo, "b", "checking")
    with repo.start("land", "a") as client:
        reaches(repo, "a", "queued")
        client.send_signal(signal.SIGINT)
        assert "was cancelled" in client.communicate()[1] and client.returncode == 1
    reaches(repo, "b", "checking")
    repo.ok("reset", "--yes")
    assert reaches(repo, "b", "blocked") and repo.head() == head and repo.worktrees() == [repo.path]


def test_the_queue_carries_on_after_kill_9_during_a_check(own_repo):
    let_through = gated(own_repo)
    work(own_repo, "a", {"a": "x"})
    with own_repo.start("land", "a") as client:
        reaches(own_repo, "a", "checking")
        own_repo.user.kill_daemon()
        let_through()
        assert "landed on trunk" in client.communicate()[0]
    eventually(lambda: own_repo.worktrees() == [own_repo.path])


def test_whenever_the_daemon_is_killed_each_good_branch_lands_exactly_once(own_repo):
    repo, chance = own_repo, random.Random(int(os.environ.get("MINIONRY_TEST_SEED", 8)))
    with_check(repo, "! ls bad-*")
    for number in range(CRASHES):
        start, everyone = repo.head(), [f"one-{number}", f"bad-{number}", f"two-{number}"]
        for name in everyone:
            work(repo, name, {name: "x"})
        repo.ok("land", *everyone, "--squash", "--detach")
        time.sleep(chance.random() ** 2)
        repo.user.kill_daemon()
        for name, status in zip(everyone, ("landed", "check-failed", "landed"), strict=True):
            reaches(repo, name, status)
        assert repo.git("log", "--format=%s", f"{start}..").split("\n") == [
            f"Update two-{number}",
            f"Update one-{number}",
        ]
        assert repo.git("status", "--porcelain") == ""
    assert names(repo, "workspace") == [f"bad-{number}" for number in range(CRASHES)]
