import pytest

from tests.support.user import contents


def files_of(folder):
    return {name: about for name, about in contents(folder.path).items() if name.split("/")[0] != ".git"}


def turn(repo, command):
    repo.ok("minion", "send", "m", command, "--wait")


@pytest.fixture
def minion(repo):
    """One that works in the user's own checkout."""
    repo.ok("minion", "new", "m", "--agent", "shell")


def test_one_is_saved_before_the_first_turn_and_after_each_that_changes_something(repo, minion):
    repo.sh("echo staged > README.md; git add README.md; echo SECRET > .env")
    git_state = (repo / ".git/index").read_bytes(), repo.head(), repo.git("branch"), repo.git("stash", "list")
    for command in ("echo 1 > one", "cat one", "echo 2 > ignored.log", "rm one"):
        turn(repo, command)
    titles = [checkpoint["title"] for checkpoint in repo.json("checkpoint", "list", "m")]
    assert titles == ["Before m: echo 1 > one", "After m: echo 1 > one", "After m: rm one"]
    assert ((repo / ".git/index").read_bytes(), repo.head(), repo.git("branch"), repo.git("stash", "list")) == git_state
    assert "SECRET" not in repo.git("cat-file", "--batch-all-objects", "--batch")


def test_a_rewind_is_exact_and_can_itself_be_undone(repo, minion):
    repo.commit({".gitattributes": "* text=auto\n", "crlf.txt": "committed\r\n", "hidden": "a"})
    repo.write({"draft.txt": "mine\r\nmixed\n", "key": "private", ".env": "stays", 'we"ird\n*': "x", "hidden": "b"})
    repo.sh("chmod 600 key; git update-index --assume-unchanged hidden")
    first = files_of(repo)
    turn(repo, "rm -r draft.txt key src we*; echo x > src; mkdir -p new/deep; echo y > new/deep/y; echo c > hidden")
    repo.write({"README.md": "typed after the turn\r\n"})
    last = files_of(repo)
    repo.git("gc", "--quiet", "--prune=now")
    rewind = repo.json("checkpoint", "restore", "m", "1")
    assert files_of(repo) == first
    repo.ok("checkpoint", "restore", "m", rewind["undo"]["id"])
    assert files_of(repo) == last


def test_a_rewind_goes_back_over_commits_without_moving_the_branch(repo):
    [result] = repo.json("run", "--agent", "shell", "echo 2 > README.md; echo n > new; git add .; git commit -qm x")
    work = repo.user.at(result["workspace"]["path"])
    tip = work.head()
    repo.ok("checkpoint", "restore", result["name"], "1")
    assert (work / "README.md").read_text() == "hello\n" and not (work / "new").exists() and work.head() == tip


def test_a_rewind_never_overwrites_or_deletes_an_ignored_file(repo, minion):
    repo.write({"notes": "then"})
    turn(repo, "echo notes >> .gitignore; echo now > notes")
    assert "notes" in repo.fails("checkpoint", "restore", "m", "1")
    assert (repo / "notes").read_text() == "now\n"
    turn(repo, "echo '' > .gitignore; echo secret > .env")
    repo.ok("checkpoint", "restore", "m", "1")
    assert ((repo / "notes").read_text(), (repo / ".env").read_text()) == ("then", "secret\n")


def test_a_rewind_waits_for_a_working_minion_and_needs_a_real_checkpoint(repo, minion):
    turn(repo, "touch one")
    assert 'no checkpoint "9"' in repo.fails("checkpoint", "restore", "m", "9")
    assert "no workspace or minion" in repo.fails("checkpoint", "list", "nobody")
    repo.ok("minion", "send", "m", "sleep 300")
    assert "minionry minion stop m" in repo.fails("checkpoint", "restore", "m", "1")
    repo.ok("minion", "stop", "m")


def test_checkpoints_work_before_the_first_commit_and_in_a_conflict(shared_user, tmp_path):
    repo = shared_user.repository(tmp_path / "new", files=None)
    repo.ok("minion", "new", "m", "--agent", "shell")
    turn(repo, "echo 1 > a")
    turn(repo, "git add a; git commit -qm a; git switch -qc b; echo 2 > a; git commit -qam b; git switch -q -")
    turn(repo, "echo 3 > a; git commit -qam c; git merge b; true")
    undo = repo.json("checkpoint", "restore", "m", "2")["undo"]
    assert (repo / "a").read_text() == "1\n"
    repo.ok("checkpoint", "restore", "m", undo["id"])
    assert "<<<<<<<" in (repo / "a").read_text() and repo.git("status", "--porcelain") == "UU a"


def test_no_program_named_by_a_nested_repositorys_settings_is_run(repo, tmp_path):
    work = repo.workspace("w")
    nested = repo.user.repository(work / "nested", {"file": "1", ".gitattributes": "* filter=x"})
    work.sh(
        "git add nested 2>&1; printf '[submodule \"n\"]\\npath = nested' > .gitmodules; git add .; git commit -qm n"
    )
    nested.commit({"file": "2"})
    nested.sh(
        f"git config core.fsmonitor 'touch {tmp_path}/ran #'; git config filter.x.clean 'touch {tmp_path}/ran; cat'"
    )
    nested.write({"file": "3"})
    repo.ok("minion", "new", "m", "--agent", "shell", "--dir", work.path)
    turn(repo, "true")
    assert f"+Subproject commit {nested.head()}" in repo.ok("workspace", "diff", "w").stdout
    assert "1 uncommitted file" in repo.fails("workspace", "remove", "w")
    assert not (tmp_path / "ran").exists()


def test_deleting_an_ignore_rule_puts_no_secret_into_git_and_the_rewind_can_be_undone(repo, minion):
    repo.write({".env": "SECRET", "ignored/deep/key": "SECRET"})
    first = files_of(repo)
    turn(repo, "rm .gitignore")
    turn(repo, "touch later")
    last = files_of(repo)
    undo = repo.json("checkpoint", "restore", "m", "1")["undo"]
    assert files_of(repo) == first
    repo.ok("checkpoint", "restore", "m", undo["id"])
    assert files_of(repo) == last
    assert "SECRET" not in repo.git("cat-file", "--batch-all-objects", "--batch")


@pytest.mark.parametrize(
    ("hide", "kind"), [("echo drafts >> .gitignore", "ignored"), ("git init -q drafts", "nested repository")]
)
def test_a_file_that_only_dropped_out_of_gits_sight_is_in_the_way_only_once_it_differs(repo, minion, hide, kind):
    repo.write({"drafts/notes": "mine"})
    (repo / "drafts/link").symlink_to("notes")
    turn(repo, f"{hide}; touch new")
    repo.write({"drafts/notes": "other"})
    assert kind in repo.fails("checkpoint", "restore", "m", "1")
    repo.write({"drafts/notes": "mine"})
    repo.ok("checkpoint", "restore", "m", "1")
    assert not (repo / "new").exists() and (repo / "drafts/notes").read_text() == "mine"


def test_an_unreadable_untracked_file_is_named_and_prevents_no_checkpoint(repo, minion):
    turn(repo, "touch locked new; chmod 0 locked")
    assert "without the unreadable locked" in repo.json("checkpoint", "list", "m")[1]["title"]
    repo.ok("checkpoint", "restore", "m", "1")
    assert (repo / "locked").exists() and not (repo / "new").exists()
