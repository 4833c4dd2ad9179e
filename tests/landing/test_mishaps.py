"""A landing that meets trouble says what is true, and its hint leads to what was asked for."""

import re

from tests.landing.support import hire, land, on_trunk, statuses, with_check, work


def test_the_commands_in_a_hint_keep_to_the_branch_that_was_named(repo):
    repo.git("branch", "release")
    a = work(repo, "a", {"README.md": "mine\n"})
    repo.sh("git switch -q release; echo theirs > README.md; git commit -qam theirs; git switch -q trunk")
    head = repo.head()
    [ticket] = land(repo, "a", "--onto", "release")
    sync, again = (command.split() for command in re.findall("minionry ([^,]*)", ticket["hint"]))
    assert "marked in: README.md" in repo.fails(*sync)
    a.write({"README.md": "both\n"})
    repo.ok(*again)
    assert repo.git("show", "release:README.md") == "both" and repo.head() == head


def test_a_hint_names_no_branch_when_none_is_needed(repo):
    with_check(repo, "test ! -e bad")
    work(repo, "a", {"bad": "x"})
    assert land(repo, "a")[0]["hint"].endswith("sync a, correct what the check reports, then: minionry land a")


def test_a_closed_folder_in_the_checkout_blocks_only_the_work_that_reaches_into_it(repo):
    repo.workspace("a").sh("mkdir ignored; echo x > ignored/new; git add -f ignored")
    work(repo, "b", {"b": "x"})
    (repo / "ignored").mkdir(mode=0)
    blocked, other = land(repo, "a", "b")
    assert (blocked["status"], other["status"]) == ("blocked", "landed")
    assert f"no permission to use {repo.path}/ignored" in blocked["error"]


def test_work_that_has_landed_is_not_called_blocked_because_its_workspace_cannot_follow(repo):
    a = hire(repo, "a")
    a.write({"a": "x"})
    (a / "ignored").mkdir(mode=0)
    repo.sh("mkdir ignored; echo x > ignored/new; git add -f ignored; git commit -qm new")
    [ticket] = land(repo, "a")
    assert ticket["status"] == "landed" and "no permission" in ticket["notes"][-1]
    assert "no permission" in repo.fails("workspace", "sync", "a")
    assert statuses(land(repo, "--undo")) == {"a": "landed"} and "a" not in on_trunk(repo)
