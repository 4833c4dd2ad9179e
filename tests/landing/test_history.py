"""What landings do to the target's history, and what a squash must not do to the work that follows it."""

from tests.landing.support import LINES, edited, hire, land, on_trunk, with_check, work


def test_work_that_took_its_target_in_does_not_push_that_off_the_first_parent_line(repo):
    a = work(repo, "a", {"a": "x"})
    a.sh("git add a; git commit -qm a")
    repo.commit({"other": "x"})
    before = repo.git("rev-parse", "trunk")
    repo.ok("workspace", "sync", "a")
    land(repo, "a")
    assert repo.git("rev-parse", "trunk^1") == before and {"a", "other"} <= on_trunk(repo)


def squashed_and_left_behind(repo):
    """A workspace whose first commit was squashed, and that lacks the target's commits."""
    repo.commit({"f": LINES})
    a = hire(repo, "a")
    a.sh("echo x > secret; echo one > kept; git add -A; git commit -qm first --date 2020-01-01T00:00:00")
    first = a.git("rev-parse", "HEAD")
    land(repo, "a", "--squash")
    a.git("reset", "--hard", first)
    return a


def test_a_sync_that_conflicts_after_a_squash_brings_no_deleted_file_back(repo):
    a = squashed_and_left_behind(repo)
    a.sh("rm secret; echo two > kept")
    a.write({"f": edited(3, "ours")})
    repo.commit({"f": edited(3, "theirs")})
    assert [each["files"] for each in repo.json("conflicts")] == [["f"]]
    assert "marked in: f\n" in repo.run("workspace", "sync", "a").stderr
    assert not (a / "secret").exists() and (a / "kept").read_text() == "two\n"
    assert a.git("rev-parse", "MERGE_HEAD") == repo.git("rev-parse", "trunk")
    a.sh("git commit -qam 'With its markers'")
    assert "unresolved conflicts in f" in land(repo, "a")[0]["error"]
    a.write({"f": edited(3, "both")})
    assert land(repo, "a")[0]["status"] == "landed" and "secret" not in on_trunk(repo)
    assert "Stand in" not in repo.git("log", "--all", "--format=%s", "--not", "--glob=refs/minionry")


def test_a_change_to_what_was_squashed_is_no_conflict(repo):
    a = squashed_and_left_behind(repo)
    with_check(repo, "grep two kept")
    a.write({"kept": "two\n"})
    picture = repo.json("conflicts", "--check")
    assert picture["conflicts"] == [] and picture["checks"][0]["merged"] == ["a"]


def test_a_landing_names_the_edits_that_git_was_told_to_overlook(repo):
    repo.commit({"assumed": "x", "skipped": "x", "untouched": "x"})
    a = work(repo, "a", {"assumed": "local", "skipped": "local", "real": "work"})
    a.sh("git update-index --assume-unchanged assumed untouched; git update-index --skip-worktree skipped")
    a.sh("touch -t 202001010000 untouched")
    [note] = [note for note in land(repo, "a")[0]["notes"] if note.startswith("left out")]
    assert note.endswith(": assumed, skipped")


def test_a_warning_that_landing_has_overtaken_is_not_reported_as_missed(repo):
    first, _ = repo.json("run", "edit README.md one", "edit README.md two")
    assert repo.json("conflicts")
    [ticket] = land(repo, first["name"])
    assert ticket["status"] == "landed" and not [note for note in ticket["notes"] if "never saw" in note]


def test_work_that_breaks_setup_fails_the_check(repo):
    repo.configure('spares = 0\nsetup = "test ! -e bad.lock || { echo cannot resolve; false; }"\ncheck = "true"')
    work(repo, "a", {"bad.lock": ""})
    [ticket] = land(repo, "a")
    assert ticket["status"] == "check-failed" and "cannot resolve" in ticket["details"]
