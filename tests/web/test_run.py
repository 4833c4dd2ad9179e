"""Running several tasks at once, as `minionry run` does."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import team
from tests.support.machine import eventually


def directories(repo):
    return {each["name"]: Path(each["working_directory"]) for each in repo.json("minion", "list")}


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_each_task_gets_a_minion_and_a_worktree_by_the_keyboard_alone(repo, visit, scheme):
    repo.write({"draft.txt": "mine"})
    tab = visit(repo, color_scheme=scheme)
    tab.go("Comms")
    keys = tab.page.keyboard
    keys.press("r")
    expect(tab.field("Task 1")).to_be_focused()
    expect(tab.button("Run")).to_be_disabled()
    for task in ("edit one.txt\nedit more.txt", " ", "edit two.txt", "edit three.txt"):
        keys.type(task)
        keys.press("Tab")
    tab.is_accessible()
    keys.press("Control+Enter")

    tab.sees("Started 3 minions")
    tab.sees('Your checkout has 1 uncommitted file, which the agents do not see; "Carry my uncommitted changes"')
    expect(tab.region("Minions").locator(".state")).to_have_text(["idle"] * 3)
    team.at_rest(repo)
    written = [sorted(file.stem for file in each.glob("*.txt")) for each in directories(repo).values()]
    assert sorted(written) == [["more", "one"], ["three"], ["two"]]
    keys.press("r")
    expect(tab.field("Task 1")).to_have_value("")


def test_uncommitted_changes_are_carried_from_a_phone(repo, visit):
    repo.write({"draft.txt": "mine"})
    tab = visit(repo, viewport={"width": 375, "height": 700}, is_mobile=True, has_touch=True)
    tab.button("Run tasks").click()
    tab.field("Task 1").fill(f"cp draft.txt copy.txt # {'long' * 50}")
    tab.choose("Agent", "shell")
    tab.page.get_by_role("checkbox", name="Carry my uncommitted changes").check()
    assert tab.dialog("Run tasks").bounding_box()["width"] <= 375
    tab.confirm("Run 1 task")
    tab.sees("Started 1 minion")
    expect(tab.page.get_by_text("do not see")).to_have_count(0)
    (directory,) = directories(repo).values()
    eventually(lambda: (directory / "copy.txt").read_text() == "mine")


def test_a_task_that_is_refused_stays_with_the_reason_and_none_starts_twice(user, own_repo, visit):
    team.with_settings(user, "max_workspaces = 1")
    tab = visit(own_repo)
    tab.button("Run tasks").click()
    tab.field("Task 1").fill("say one")
    tab.field("Task 2").fill("say two")
    tab.confirm("Run 2 tasks")
    refusal = tab.dialog("Run tasks").get_by_role("alert")
    expect(refusal).to_contain_text("1 of 2 tasks did not start")
    expect(refusal).to_contain_text("max_workspaces")
    left = {"say-one": "say two", "say-two": "say one"}[next(iter(directories(own_repo)))]
    expect(tab.field("Task 1")).to_have_value(left)
    tab.is_accessible()

    held = []
    tab.page.route("**/api/runs", lambda route: held.append(route))
    tab.confirm("Run 1 task")
    tab.confirm("Cancel")
    eventually(lambda: tab.page.wait_for_timeout(10) or held)[0].continue_()
    tab.sees("max_workspaces")  # although the dialog has gone
    tab.page.unroute("**/api/runs")

    team.with_settings(user)
    tab.page.reload()
    tab.button("Run tasks").click()
    tab.confirm("Run 1 task")
    expect(tab.region("Minions").get_by_role("listitem")).to_have_count(2)
    assert directories(own_repo).keys() == {"say-one", "say-two"}
