"""What the trash must withstand from the user's own git commands, and must not do to their repository."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.machine import eventually, mounted
from tests.support.user import contents
from tests.workspaces.support import COLLECT, collect, let_the_pool_rest
from tests.workspaces.test_removal import CONFLICT, everything, recycle, trash_folder


def test_git_clean_reaches_neither_the_trash_nor_the_pool_inside_the_repository(shared_user, tmp_path):
    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", "size=4g", "none") as disk:
        files = {".minionry/config.toml": 'spares = 0\nworktrees_dir = ".minionry/worktrees"'}
        repo = shared_user.repository(disk / "repo", files)
        repo.workspace("live")
        work = repo.workspace("w")
        work.write({"notes": "mine"})
        repo.ok("workspace", "remove", "w", "--force")
        repo.ok("workspace", "warm", "--count", "1")
        repo.git("clean", "-fdx")
        repo.workspace("next")
        assert repo.git("status", "--porcelain") == ""
        repo.ok("workspace", "restore", "w")
        assert (work / "notes").read_text() == "mine"
        let_the_pool_rest(repo)  # before its disk goes, since the daemon is shared


def test_an_entry_that_is_out_of_reach_is_not_reported_as_deleted(own_repo, tmp_path):
    own_repo.configure("spares = 0")  # or the pool would be at work in the trash while it is moved
    own_repo.workspace("w")
    own_repo.ok("workspace", "remove", "w")
    folder = trash_folder(own_repo, "w")
    folder.parent.rename(tmp_path / "unmounted")
    assert '"w" was not deleted' in own_repo.fails("trash", "empty")
    folder.parent.mkdir()
    assert len(own_repo.json("trash", "empty")) == 1 and own_repo.git("for-each-ref", "refs/minionry") == ""


@pytest.mark.parametrize(
    ("begin", "end"),
    [("git rebase --exec false --root || true", "git rebase --abort"), ("git bisect start", "git bisect reset")],
    ids=["rebase", "bisect"],
)
def test_unfinished_work_restored_under_a_new_name_leaves_the_old_names_branch_alone(repo, begin, end):
    first = repo.workspace("w")
    first.sh(begin)
    repo.ok("workspace", "remove", "w", "--force")
    second = repo.workspace("w")
    tip = second.commit({"other": "1"})
    repo.ok("workspace", "restore", first.made["id"])
    first.sh(end)
    assert (first.git("branch", "--show-current"), repo.git("rev-parse", "minionry/w")) == ("minionry/w-2", tip)


def test_a_restored_rebase_does_not_reset_a_branch_that_has_moved_on(repo):
    work = repo.workspace("w")
    work.sh("git switch -qc side; git rebase --exec false --root || true")
    repo.ok("workspace", "remove", "w", "--force")
    repo.git("switch", "side")
    tip = repo.commit({"other": "1"})
    assert "side has moved on" in repo.ok("workspace", "restore", "w").stderr
    work.git("rebase", "--abort")
    assert repo.git("rev-parse", "side") == tip


@pytest.mark.parametrize("deleted", [False, True])
def test_a_branch_stays_if_it_is_the_last_to_hold_the_commits_that_it_started_from(repo, deleted):
    repo.git("switch", "-c", "feature")
    tip = repo.commit({"feature": "1"})
    repo.git("switch", "trunk")
    repo.workspace("w", "--from", "feature")
    repo.sh("git branch -D feature" if deleted else "true")
    assert bool(repo.json("workspace", "remove", "w")["kept_branch"]) == deleted
    repo.ok("trash", "empty")
    assert repo.git("branch", "--contains", tip)


UNCOMMITTED_TREES = "echo 1 > src/new; git add src; git commit -qm '' || true"
STASHED = "echo s > README.md; git stash -q; echo c > README.md; git commit -qam c; "


@pytest.mark.parametrize(
    "situation",
    [
        UNCOMMITTED_TREES,
        CONFLICT + "git branch -f two; git reset -q --hard HEAD~; " + STASHED + UNCOMMITTED_TREES + "; ! git stash pop",
        STASHED + "! git stash pop; rm -f $(git rev-parse --git-path AUTO_MERGE); git stash drop; "
        "git show HEAD:README.md > README.md; git add README.md",
    ],
    ids=["failed commit", "then a conflict", "resolved to nothing"],
)
def test_a_restored_index_does_not_break_the_users_next_collection(repo, situation):
    work = repo.workspace("w")
    work.sh(situation)
    staged = work.git("ls-files", "--stage")
    repo.ok("workspace", "remove", "w", "--force")
    collect(repo)
    repo.ok("workspace", "restore", "w")
    collect(repo, f"{COLLECT} && git fsck --no-dangling")
    assert work.git("ls-files", "--stage") == staged


def test_a_worktree_inside_a_workspace_survives_pruning_and_its_commits_outlast_the_trash(repo):
    work = repo.workspace("w")
    work.git("worktree", "add", "--detach", "ignored/inner")
    inner = repo.user.at(work / "ignored/inner")
    tip = inner.commit({"inner": "1"})
    repo.ok("workspace", "remove", "w")
    collect(repo, f"git worktree prune; {COLLECT}")
    repo.ok("workspace", "restore", "w")
    assert inner.head() == tip and not (repo / ".git/worktrees/inner/locked").exists()
    repo.ok("workspace", "remove", "w")
    repo.ok("trash", "empty")
    repo.git("worktree", "prune")
    assert inner.path not in repo.worktrees() and repo.git("branch", "--contains", tip)


def test_git_may_be_told_to_distrust_bare_repositories(repo):
    strict = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.bareRepository", "GIT_CONFIG_VALUE_0": "explicit"}
    repo.workspace("w", env=strict).write({"notes": "mine"})
    assert "+mine" in repo.ok("workspace", "diff", "w", env=strict).stdout
    for words in ("workspace remove w --force", "workspace restore w", "workspace remove w --force", "trash empty"):
        repo.ok(*words.split(), env=strict)


def test_from_inside_a_removed_workspace_the_undo_works_and_nothing_else_runs(repo):
    work = repo.workspace("w")
    refused = "! minionry minion new m --agent shell 2>&1; ! minionry checkpoint list w 2>&1"
    said = work.sh(f"cd src; minionry workspace remove w; {refused}; minionry workspace restore w")
    assert said.count("hint:  minionry workspace restore w") == 2 and (work / "README.md").exists()


def test_a_branchs_upstream_goes_to_the_trash_with_it(repo, tmp_path):
    repo.sh(f"git init -q --bare {tmp_path}/remote; git remote add origin {tmp_path}/remote")
    first = repo.workspace("w")
    first.git("push", "-u", "origin", "HEAD")
    repo.ok("workspace", "remove", "w")
    assert repo.workspace("w").git("status", "-sb") == "## minionry/w"
    repo.ok("workspace", "restore", first.made["id"])
    assert first.git("status", "-sb") == "## minionry/w-2...origin/minionry/w"


def test_a_restore_does_not_run_a_setup_whose_approval_was_revoked(repo, tmp_path):
    repo.configure(f'spares = 0\nsetup = "pwd >> {tmp_path}/runs"')
    work = repo.workspace("w")
    work.write({"notes": "mine"})
    repo.ok("workspace", "remove", "w", "--force")
    assert recycle(repo, "w")
    repo.ok("trust", "--revoke")
    assert "no longer approved" in repo.ok("workspace", "restore", "w").stderr
    assert (tmp_path / "runs").read_text().count(str(work.path)) == 1 and (work / "notes").exists()


def test_a_damaged_index_is_explained_and_does_not_prevent_a_forced_removal(repo):
    work = repo.workspace("w")
    work.write({"notes": "mine"})
    Path(work.made["git_directory"], "index").write_bytes(b"")
    repair = repo.fails("workspace", "remove", "w").rpartition("everything: ")[2]
    repo.ok("workspace", "remove", "w", "--force")
    repo.ok("workspace", "restore", "w")
    work.sh(repair)
    assert work.git("status", "--porcelain") == "?? notes"


def test_a_workspace_that_lost_its_git_file_goes_to_the_trash_and_comes_back_usable(repo):
    work = repo.workspace("w")
    work.write({"notes": "mine"})
    before = everything(work)
    (work / ".git").unlink()
    repo.ok("workspace", "remove", "w", "--force")
    assert not work.path.exists()
    repo.ok("workspace", "restore", "w")
    assert everything(work) == before


def test_a_refused_restore_is_not_carried_out_by_the_next_daemon(own_repo):
    work = own_repo.workspace("w")
    own_repo.ok("workspace", "remove", "w")
    work.write({"squatter": "theirs"})
    own_repo.fails("workspace", "restore", "w")
    own_repo.ok("down")
    shutil.rmtree(work.path)
    assert own_repo.json("workspace", "list") == [] and len(own_repo.json("trash", "list")) == 1


def test_a_moved_repository_keeps_its_workspaces_and_its_trash(repo, tmp_path):
    repo.configure("spares = 0")
    for name in ("live", "recycled", "whole"):
        repo.workspace(name).write({"notes": name})
    repo.ok("workspace", "remove", "recycled", "--force")
    assert recycle(repo, "recycled")
    repo.ok("workspace", "remove", "whole", "--force")
    moved = repo.user.at(repo.path.rename(tmp_path / "moved"))
    for name in ("recycled", "whole"):
        moved.ok("workspace", "restore", name)
    listed = moved.json("workspace", "list")
    assert sorted(each["name"] for each in listed) == ["live", "recycled", "whole"] and not repo.path.exists()
    for each in listed:
        assert Path(each["path"], "notes").read_text() == each["name"] and Path(each["path"]) in moved.worktrees()
        assert [file["path"] for file in moved.json("workspace", "diff", each["name"])["files"]] == ["notes"]


def test_a_full_disk_is_named_when_it_prevents_a_removal(shared_user, tmp_path):
    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", "size=2m", "none") as disk:
        repo = shared_user.repository(disk / "repo")
        repo.configure("spares = 0", trust=False)
        work = repo.workspace("w")
        repo.sh("cat /dev/zero > ../filler", check=False)
        assert "is full" in repo.fails("workspace", "remove", "w", "--force") and (work / "README.md").exists()


@pytest.mark.parametrize("attributes", [".git/info/attributes", "../own/user/.config/git/attributes"])
def test_a_recycled_entry_comes_back_the_same_under_other_attributes_and_another_umask(own_repo, attributes):
    own_repo.configure('spares = 0\nsetup = "touch made.log"')
    own_repo.write({".worktreeinclude": "key", "ignored/key": "secret"})
    work = own_repo.workspace("w")
    before = contents(work.path)
    own_repo.ok("workspace", "remove", "w")
    assert recycle(own_repo, "w")
    own_repo.ok("down")
    own_repo.write({attributes: "* text eol=crlf"})
    own_repo.ok("workspace", "restore", "w", umask=0o077)
    assert contents(work.path) == before


def test_a_restore_carries_on_from_a_tree_that_a_crash_left_unmarked(own_repo):
    own_repo.configure("spares = 0")
    work = own_repo.workspace("w")
    work.write({"new": "precious"})
    before, reason = contents(work.path), (own_repo / ".git/worktrees" / work.made["id"] / "locked").read_text().strip()
    own_repo.ok("workspace", "remove", "w", "--force")
    assert recycle(own_repo, "w")
    own_repo.git("worktree", "add", "--detach", "--no-checkout", "--lock", "--reason", reason, work.path)
    own_repo.ok("workspace", "restore", "w")
    assert contents(work.path) == before


def test_a_tree_in_which_a_file_is_still_open_is_not_recycled(repo):
    work = repo.workspace("w")
    with (work / "README.md").open("a") as file:
        writer = subprocess.Popen(["sh", "-c", "read x; echo late"], stdin=subprocess.PIPE, stdout=file)
    repo.ok("workspace", "remove", "w")
    assert not recycle(repo, "w")
    writer.communicate(b"\n")
    repo.ok("workspace", "restore", "w")
    assert (work / "README.md").read_text() == "hello\nlate\n"


@pytest.mark.parametrize("way", ["empty", "list"])
def test_an_entry_that_cannot_be_deleted_holds_up_neither_the_others_nor_the_list(user, own_repo, way):
    own_repo.configure("spares = 0")
    for name in ("older", "stuck", "newer"):
        own_repo.workspace(name)
    for name in ("older", "stuck", "newer"):
        own_repo.ok("workspace", "remove", name)
    with mounted(trash_folder(own_repo, "stuck") / "tree/data", "-t", "tmpfs", "none"):
        if way == "empty":
            said = own_repo.fails("trash", "empty")
            assert "mount point" in said and "deleted 2 others" in said
        else:
            user.configure("trash_days = 0.000001")
        eventually(lambda: [item["name"] for item in own_repo.json("trash", "list")] == ["stuck"])
