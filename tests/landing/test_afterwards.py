"""Syncing, undoing and pull requests."""

import json
import sys

import pytest

from tests.landing.support import LINES, edited, hire, hook, land, names, on_trunk, statuses, work

RECORDER = """#!{python}
import json, pathlib, sys
calls = pathlib.Path(sys.argv[0]).with_name("calls")
known = calls.exists()
calls.write_text(json.dumps(sys.argv[1:]))
print("a pull request already exists:" * known, "https://forge.example/pull/1")
sys.exit(known)
"""


def test_a_sync_leaves_unrelated_uncommitted_work_and_commits_what_the_target_reaches(repo):
    repo.commit({"f": LINES})
    a = work(repo, "a", {"f": edited(2, "mine"), "x.log": "mine"})
    assert "has all of trunk" in repo.ok("workspace", "sync", "a").stdout
    repo.commit({"new": "x"})
    assert repo.json("workspace", "sync", "a")["commits"] == 1
    assert a.head() == repo.head() and a.git("status", "--porcelain") == " M f"
    repo.commit({"f": edited(20, "theirs")})
    assert "committed first" in repo.ok("workspace", "sync", "a").stderr
    assert (a / "f").read_text() == edited(2, "mine").replace("line 20\n", "theirs\n")
    repo.sh("echo theirs > x.log; git add -f x.log; git commit -qm log")
    assert "x.log" in repo.fails("workspace", "sync", "a") and (a / "x.log").read_text() == "mine"


def test_a_sync_sets_up_again_after_a_lock_file_changed_and_runs_no_hook_of_the_workspace(repo, tmp_path):
    repo.commit({"uv.lock": "one"})
    repo.configure('spares = 0\nsetup = "cp uv.lock installed.log"')
    a = repo.workspace("a")
    repo.commit({"uv.lock": "two"})
    hook(repo, "post-merge", f"touch {tmp_path}/ran")
    repo.ok("workspace", "sync", "a")
    assert (a / "installed.log").read_text() == "two" and not (tmp_path / "ran").exists()


def test_landing_after_a_sync_does_not_move_a_submodule_back(own_repo, tmp_path):
    repo, library = own_repo, own_repo.user.repository(tmp_path / "library")
    repo.sh(
        f"git config --global protocol.file.allow always; git submodule -q add {library.path} lib; git commit -qm lib"
    )
    a, newer = work(repo, "a", {"a": "x"}), library.commit({"new": "x"})
    repo.sh("git -C lib pull -q; git commit -qam bump")
    repo.ok("workspace", "sync", "a")
    a.write({"lib/unsaved": "x"})
    assert "changes in a submodule" in land(repo, "a")[0]["error"]
    (a / "lib/unsaved").unlink()
    assert statuses(land(repo, "a")) == {"a": "landed"} and repo.git("rev-parse", "trunk:lib") == newer


@pytest.mark.parametrize("options", [[], ["--squash"]], ids=["merged", "squashed"])
def test_an_undo_reverts_one_landing_and_the_work_can_land_again(repo, options):
    repo.workspace("a").sh("echo 1 > a1; git add -A; git commit -qm 1; echo 2 > a2")
    hire(repo, "b").write({"b": "x"})
    work(repo, "c", {"c": "x"})
    land(repo, "a", "b", "c", *options)
    landed = repo.head()
    assert statuses(land(repo, "--undo", "a")) == {"a": "landed"}
    assert on_trunk(repo) & {"a1", "a2", "b", "c"} == {"b", "c"} and repo.git("rev-parse", "HEAD^") == landed
    assert 'no landing of "a"' in repo.fails("land", "--undo", "a")
    assert [land(repo, "--undo")[0]["name"] for _ in range(2)] == ["c", "b"]
    repo.ok("workspace", "restore", "a")
    assert statuses(land(repo, "a", "b", *options)) == {"a": "landed", "b": "landed"}
    assert on_trunk(repo) & {"a1", "a2", "b", "c"} == {"a1", "a2", "b"}


def test_an_undo_that_later_commits_build_on_changes_nothing(repo):
    work(repo, "a", {"a": "one\n"})
    land(repo, "a")
    head = repo.commit({"a": "two\n"})
    assert statuses(land(repo, "--undo")) == {"a": "conflict"} and repo.head() == head


def test_an_adopted_worktree_lands_and_stays_the_users(repo, tmp_path):
    repo.git("worktree", "add", "--quiet", "-b", "mine", tmp_path / "mine")
    repo.ok("workspace", "adopt", tmp_path / "mine")
    (tmp_path / "mine/a").write_text("x")
    assert statuses(land(repo, "mine")) == {"mine": "landed"}
    assert (tmp_path / "mine/a").exists() and repo.git("rev-parse", "mine") == repo.head()


@pytest.mark.parametrize(("program", "host", "options"), [("gh", "github", []), ("glab", "gitlab", ["--squash"])])
def test_a_pull_request_pushes_the_branch_and_leaves_the_target(repo, tmp_path, program, host, options):
    a, head, remote = repo.workspace("a"), repo.head(), repo.user.at(tmp_path / "remote.git")
    assert "no remote" in repo.fails("land", "a", "--pr")
    repo.sh(f"git clone -q --bare . {remote.path}; git remote add origin git@{host}.example:team/app.git")
    repo.git("config", "remote.origin.pushurl", remote.path)
    repo.user.at(tmp_path).write({f"bin/{program}": RECORDER.format(python=sys.executable)})
    (tmp_path / "bin" / program).chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:{repo.user.env['PATH']}"}
    assert "no commit that trunk lacks" in land(repo, "a", "--pr", env=env)[0]["error"]
    a.commit({"one": "x"}, "--web $(one)")
    for number in range(2):
        a.write({f"more{number}": "x"})
        [ticket] = land(repo, "a", "--pr", *options, env=env)
        assert ticket["url"] == "https://forge.example/pull/1"
        assert remote.git("rev-parse", "minionry/a^{tree}") == a.git("rev-parse", "HEAD^{tree}")
    assert remote.git("rev-list", "--count", "trunk..minionry/a") == ("2" if options else "3")
    assert "--title=--web $(one)" in json.loads((tmp_path / "bin/calls").read_text())
    assert repo.head() == head and names(repo, "workspace") == ["a"]


def test_an_executions_branch_lands_by_the_executions_id(repo, tmp_path):
    (tmp_path / "flow.json").write_text(json.dumps({"tasks": [{"id": "one", "prompt": "touch made"}]}))
    execution = repo.json("workflow", "run", tmp_path / "flow.json", "--agent", "shell")["executionId"]
    assert statuses(land(repo, execution)) == {execution: "landed"} and (repo / "made").exists()
