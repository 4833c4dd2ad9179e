"""The picture of conflicts, and the merge queue."""

from playwright.sync_api import expect

from tests.support.machine import eventually


def test_a_conflict_shows_with_its_hunks_and_goes_when_it_is_mended(repo, tab):
    repo.configure('check = "! test -e one -a -e two"')
    for name, steps in {"ann": "edit README.md hers", "ben": "edit README.md his\nedit one", "cy": "edit two"}.items():
        repo.ok("minion", "new", name, "--worktree")
        repo.ok("minion", "send", name, steps, "--wait")
    tab.link("ann conflicts with ben").click()
    ring = tab.page.get_by_role("group", name="Work in flight")
    expect(ring.locator("line")).to_have_count(1)
    expect(tab.button("cy: clean")).to_be_visible()
    expect(tab.region("ann and ben").locator("pre")).to_have_text(["hers", "his"])
    tab.is_accessible()

    repo.ok("minion", "send", "ann", "edit README.md his", "--wait")
    tab.sees("Everything merges cleanly")
    tab.button("Check everything together").click()
    tab.sees("It fails with ben and cy")


def test_work_lands_through_the_queue_and_the_landing_can_be_undone(repo, tab):
    repo.configure('check = "test ! -e bug || { echo found a bug; false; }"')
    work = repo.workspace("feature")
    work.write({"new.txt": "new\n", "bug": ""})
    tab.link("feature").click()
    tab.sees("new.txt")
    tab.button("Land on trunk").click()
    tab.sees("check failed")
    tab.sees("found a bug")
    tab.is_accessible()
    assert not (repo / "new.txt").exists()

    tab.go("Overview")
    tab.link("feature did not land").click()
    (work / "bug").unlink()
    tab.button("Try again").click()
    expect(tab.region("Finished").locator(".state")).to_have_text(["landed", "check failed"])
    assert (repo / "new.txt").read_text() == "new\n"
    tab.button("Undo").click()
    tab.sees("Undo feature")
    eventually(lambda: not (repo / "new.txt").exists())
