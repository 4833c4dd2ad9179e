import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.machine import eventually, mounted
from tests.support.user import contents
from tests.workspaces.support import collect


def everything(work):
    asked = ["rev-parse HEAD", "symbolic-ref -q HEAD", "ls-files --stage -v --resolve-undo", "status --porcelain"]
    return contents(work.path), [work.git(*words.split(), check=False) for words in asked]


def trash_folder(repo, name):
    return next(Path(item["folder"]) for item in repo.json("trash", "list") if item["name"] == name)


def recycle(repo, name):
    """Have the pool take the removed tree. Returns whether it did."""
    repo.ok("workspace", "warm", "--count", str(len(repo.spares()) + 1))
    return not (trash_folder(repo, name) / "tree").exists()


def test_uncommitted_work_is_refused_without_force_whatever_git_is_told_to_hide(repo):
    repo.git("config", "status.showUntrackedFiles", "no")
    work = repo.workspace("auth")
    work.write({"new/a": "1", "new/b": "2", "README.md": "3"})
    assert repo.fails("workspace", "remove", "auth") == (
        'error: workspace "auth" has 3 uncommitted files\n'
        "hint:  minionry workspace remove auth --force   (undo with: minionry workspace restore auth)\n"
    )
    repo.ok("workspace", "remove", "auth", "--force")
    assert not work.path.exists() and work.path not in repo.worktrees()
    assert repo.json("workspace", "list") == []
    [item] = repo.json("trash", "list")
    assert item["size"] > 0 and item["expires"] - item["removed"] == 30 * 86_400


@pytest.mark.parametrize(
    ("landing", "kept"),
    [
        ("true", True),
        ("git merge -q minionry/w", False),
        ("git commit -q --allow-empty -m other; git merge -q --squash minionry/w; git commit -qm squashed", False),
        ("git commit -q --allow-empty -m other; git cherry-pick minionry/w~1", True),
    ],
)
def test_a_branch_stays_exactly_when_it_has_unmerged_work(repo, landing, kept):
    work = repo.workspace("w")
    work.commit({"one": "1"})
    tip = work.commit({"two": "2"})
    repo.sh(landing)
    assert bool(repo.json("workspace", "remove", "w")["kept_branch"]) == kept
    assert bool(repo.git("branch", "--list", "minionry/w")) == kept
    collect(repo)
    repo.ok("workspace", "restore", "w")
    assert (work.head(), work.git("branch", "--show-current")) == (tip, "minionry/w")


def test_a_branch_that_the_user_has_checked_out_is_not_deleted(repo):
    repo.workspace("w").git("switch", "--detach")
    repo.git("switch", "minionry/w")
    repo.ok("workspace", "remove", "w")
    assert repo.git("rev-parse", "--verify", "minionry/w")


CONFLICT = (
    "git switch -qc side; echo side > README.md; git commit -qam side; git switch -q -; "
    "echo mine > README.md; git commit -qam mine; "
)
SITUATIONS = {
    "edits": "echo 1 > README.md; git add .; echo 2 > README.md; echo s > .env; chmod 600 src/app.py; mkdir -p a/b",
    "detached": "git switch -q --detach; echo 1 > new; git add new; git commit -qm alone",
    "clone": "mkdir ignored; cd ignored; git init -q c; cd c; echo 1 > f; git add f; git commit -qm inner",
    "merge": CONFLICT + "git merge side || git branch -D side",
    "resolved": CONFLICT + "git merge side || git branch -D side; echo both > README.md; git add README.md",
    "rebase": CONFLICT + "echo 2 > two; git add two; git commit -qm two; git rebase side || git branch -D side",
    "orphan": "git checkout -q --orphan blank",
    "hidden": "git update-index --assume-unchanged README.md; echo hidden > README.md",
    "odd": "printf x > \"$(printf 'a\\nb\\377')\"; ln -s /nowhere dangling; mkfifo pipe; rm -r src; ln -s / src",
}


@pytest.mark.parametrize("recycled", [False, True], ids=["whole", "recycled"])
@pytest.mark.parametrize("situation", SITUATIONS)
def test_restore_gives_everything_back_also_after_a_collection(repo, situation, recycled):
    repo.configure("spares = 0")
    work = repo.workspace("w")
    work.sh(SITUATIONS[situation])
    before = everything(work)
    repo.ok("workspace", "remove", "w", "--force")
    assert not recycled or recycle(repo, "w")
    repo.sh("git gc --quiet --prune=now")
    assert repo.json("workspace", "restore", "w")["path"] == str(work.path)
    assert everything(work) == before
    work.git("fsck", "--no-dangling")
    assert repo.json("trash", "list") == [] and repo.git("for-each-ref", "refs/minionry/trash") == ""
    if situation == "rebase":
        work.sh("echo both > README.md; git add README.md; GIT_EDITOR=true git rebase --continue")
        assert work.git("log", "-3", "--format=%s").split() == ["two", "mine", "side"]


def test_commits_in_a_submodule_come_back(repo, tmp_path):
    library = repo.user.repository(tmp_path / "library")
    repo.sh(f"git -c protocol.file.allow=always submodule --quiet add {library.path} lib; git commit -qm lib")
    work = repo.workspace("w")
    inside = repo.user.at(work / "lib")
    commit = inside.commit({"fix": "1"})
    inside.write({"draft": "2"})
    before = everything(work)
    assert "uncommitted" in repo.fails("workspace", "remove", "w")
    repo.ok("workspace", "remove", "w", "--force")
    assert not recycle(repo, "w")
    collect(repo)
    repo.ok("workspace", "restore", "w")
    assert inside.head() == commit and everything(work) == before


def test_removal_needs_no_identity_signs_nothing_and_puts_no_secret_in_git(repo):
    work = repo.workspace("w")
    work.sh("echo staged > README.md; git add README.md; echo SECRET > .env")
    repo.sh("git config commit.gpgSign true; git config gpg.program false; git config user.name ''")
    repo.write({".git/hooks/reference-transaction": "#!/bin/sh\nexit 1\n"})
    (repo / ".git/hooks/reference-transaction").chmod(0o755)
    repo.ok("workspace", "remove", "w", "--force")
    assert "SECRET" not in repo.git("cat-file", "--batch-all-objects", "--batch")


def test_if_saving_fails_nothing_is_deleted(repo):
    work = repo.workspace("w")
    work.sh("echo staged > README.md; git add README.md")
    before = everything(work)
    repo.write({f".git/refs/minionry/trash/{work.made['id']}.lock": ""})
    assert "git failed" in repo.fails("workspace", "remove", "w", "--force")
    assert everything(work) == before and len(repo.json("workspace", "list")) == 1


def test_only_what_carries_the_marker_is_removed_and_no_link_is_followed(repo, tmp_path):
    linked, unmarked = repo.workspace("linked"), repo.workspace("unmarked")
    shutil.rmtree(linked.path)
    linked.path.symlink_to(repo.path)
    shutil.rmtree(Path(unmarked.made["git_directory"], "minionry"))
    assert "no longer its git worktree" in repo.fails("workspace", "remove", "linked")
    for name in ("linked", "unmarked"):
        assert "left as it is" in repo.ok("workspace", "remove", name, "--force").stderr
    repo.ok("trash", "empty")
    assert (repo / "README.md").exists() and (unmarked / "README.md").exists()


def test_a_workspace_whose_folder_was_deleted_can_be_removed_and_restored(repo):
    work = repo.workspace("w")
    tip = work.commit({"work": "committed"})
    shutil.rmtree(work.path)
    assert "is missing" in repo.fails("workspace", "remove", "w")
    repo.ok("workspace", "remove", "w", "--force")
    repo.ok("workspace", "restore", "w")
    assert work.head() == tip and work.git("status", "--porcelain") == ""


def test_other_peoples_worktrees_are_never_pruned(repo, tmp_path):
    repo.git("worktree", "add", tmp_path / "theirs")
    (tmp_path / "theirs").rename(tmp_path / "unmounted")
    repo.workspace("w")
    repo.ok("workspace", "remove", "w")
    repo.ok("trash", "empty")
    assert tmp_path / "theirs" in repo.worktrees()


def test_a_name_or_branch_that_has_moved_on_gives_a_restore_a_new_name(repo):
    first = repo.workspace("w")
    first.write({"notes": "first"})
    repo.ok("workspace", "remove", "w", "--force")
    second = repo.workspace("w")
    tip = second.commit({"other": "1"})
    assert repo.json("workspace", "restore", "w")["name"] == "w-2"
    assert (first / "notes").read_text() == "first"
    assert (first.git("branch", "--show-current"), first.head(), second.head()) == ("minionry/w-2", repo.head(), tip)


def test_a_restore_overwrites_nothing_at_the_old_path(repo):
    work = repo.workspace("w")
    work.write({"notes": "mine"})
    repo.ok("workspace", "remove", "w", "--force")
    work.write({"squatter": "theirs"})
    assert "something else is now at" in repo.fails("workspace", "restore", "w")
    shutil.rmtree(work.path)
    repo.ok("workspace", "restore", "w")
    assert (work / "notes").read_text() == "mine"


def test_a_tree_in_which_a_process_still_sits_is_not_recycled(repo):
    work = repo.workspace("w")
    with subprocess.Popen(["sh", "-c", "read x; echo late > late.txt"], cwd=work.path, stdin=subprocess.PIPE) as shell:
        repo.ok("workspace", "remove", "w")
        assert not recycle(repo, "w")
        shell.communicate(b"\n")
    repo.ok("workspace", "restore", "w")
    assert (work / "late.txt").read_text() == "late\n"


def test_a_recycled_tree_keeps_only_what_was_changed_and_setup_makes_the_rest_again(repo):
    repo.configure('spares = 0\nsetup = "mkdir ignored; echo a > ignored/a; echo b > ignored/b; pwd > ignored/path"')
    repo.write({".worktreeinclude": ".env", ".env": "as it was"})
    work = repo.workspace("w")
    work.sh("echo patched > ignored/a; rm ignored/b")
    before = everything(work)
    repo.write({".env": "changed since"})
    repo.ok("workspace", "remove", "w")
    assert recycle(repo, "w")
    assert set(contents(trash_folder(repo, "w") / "files")) == {".env", "ignored", "ignored/a"}
    [spare] = repo.spares()
    assert [(spare / name).read_text() for name in ("ignored/a", "ignored/b", "ignored/path", ".env")] == [
        *("a\n", "b\n", f"{spare}\n", "changed since")
    ]
    for _ in range(2):
        repo.ok("workspace", "restore", "w")
        assert everything(work) == before
        repo.ok("workspace", "remove", "w")
        assert recycle(repo, "w")


def test_a_setup_that_fails_at_the_restore_does_not_keep_the_work_away(repo, tmp_path):
    repo.configure(f'spares = 0\nsetup = "test ! -e {tmp_path}/offline; mkdir ignored; touch ignored/a"')
    work = repo.workspace("w")
    work.write({"ignored/a": "patched", "notes": "mine"})
    repo.ok("workspace", "remove", "w", "--force")
    assert recycle(repo, "w")
    (tmp_path / "offline").touch()
    assert "failed" in repo.ok("workspace", "restore", "w").stderr
    assert ((work / "ignored/a").read_text(), (work / "notes").read_text()) == ("patched", "mine")


def test_a_tree_on_another_file_system_goes_to_a_trash_beside_it(repo, tmp_path):
    with mounted(tmp_path / "other", "-t", "tmpfs", "none") as other:
        repo.configure(f'spares = 0\nworktrees_dir = "{other}"')
        work = repo.workspace("w")
        work.sh(SITUATIONS["edits"])
        before = everything(work)
        repo.ok("workspace", "remove", "w", "--force")
        assert trash_folder(repo, "w").parent == other / ".trash"
        repo.ok("workspace", "restore", "w")
        assert everything(work) == before


def test_emptying_the_trash_never_enters_a_mount(repo, tmp_path):
    work = repo.workspace("w")
    repo.ok("workspace", "remove", "w")
    repo.user.at(tmp_path).write({"data/precious": "x"})
    with mounted(trash_folder(repo, "w") / "data", "--bind", tmp_path / "data"):
        assert "mount point" in repo.fails("trash", "empty")
    assert (tmp_path / "data/precious").exists() and not work.path.exists()
    assert len(repo.json("trash", "empty")) == 1


def test_the_trash_survives_a_restart_and_expiry_loses_no_commit(user, own_repo):
    own_repo.workspace("kept").write({"notes": "mine"})
    on_branch = own_repo.workspace("branch").commit({"a": "1"})
    detached = own_repo.workspace("detached")
    detached.sh(SITUATIONS["detached"] + "; mkdir -p ignored/locked; chmod 500 ignored")
    alone = detached.head()
    for name in ("kept", "branch", "detached"):
        own_repo.ok("workspace", "remove", name, "--force")
    own_repo.ok("down")
    assert Path(own_repo.json("workspace", "restore", "kept")["path"], "notes").read_text() == "mine"
    user.configure("trash_days = 0.000001")
    eventually(lambda: own_repo.json("trash", "list") == [])
    collect(own_repo)
    assert all(own_repo.git("branch", "--contains", commit) for commit in (on_branch, alone))
    eventually(lambda: not any((user.home / "trash").iterdir()))
    assert own_repo.git("for-each-ref", "refs/minionry") == ""


def test_one_projects_commands_do_not_reach_anothers_workspaces(repo, tmp_path):
    repo.workspace("w"), repo.workspace("gone")
    repo.ok("workspace", "remove", "gone")
    other = repo.user.repository(tmp_path / "other")
    assert "no workspace" in other.fails("workspace", "remove", "w")
    assert other.json("trash", "empty") == [] and len(repo.json("trash", "list")) == 1
    assert other.json("-C", repo.path, "workspace", "path", "w")["name"] == "w"


def test_an_adopted_worktree_has_diffs_and_checkpoints_and_removal_only_forgets_it(repo, tmp_path):
    repo.git("worktree", "add", "-b", "feature", tmp_path / "My Feature")
    theirs = repo.user.at(tmp_path / "My Feature")
    theirs.commit({"one": "1"})
    repo.commit({"later": "2"})
    made = repo.json("workspace", "adopt", "../My Feature")
    assert (made["name"], made["branch"], made["target"]) == ("my-feature", "feature", "trunk")
    assert "already" in theirs.fails("workspace", "adopt", ".")
    assert "main checkout" in repo.fails("workspace", "adopt", ".")
    repo.ok("minion", "new", "m", "--agent", "shell", "--dir", theirs.path)
    repo.ok("minion", "send", "m", "echo 2 > two", "--wait")
    assert [file["path"] for file in repo.json("workspace", "diff", "my-feature")["files"]] == ["one", "two"]
    assert len(repo.json("checkpoint", "list", "my-feature")) == 2
    before = everything(theirs)
    repo.ok("workspace", "remove", "my-feature")
    assert everything(theirs) == before and repo.json("workspace", "list") == repo.json("trash", "list") == []
    repo.ok("minion", "send", "m", "true", "--wait")
