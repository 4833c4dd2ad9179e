"""Workers in the dashboard."""

import json

from playwright.sync_api import expect

from tests.support.browser import Tab
from tests.workflows.support import shell


def test_studio_runs_on_a_worker_whose_approval_and_draining_are_a_click(own_team, browser, tmp_path):
    repo = own_team.project(tmp_path)
    workflow = {"tasks": [shell("a", "run touch made", agent="stand-in", title="Make")]}
    repo.write({".minionry/workflows/make.json": json.dumps(workflow)})
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        tab = Tab(context.new_page())
        tab.page.goto(repo.json("up", "--no-browser")["link"])
        tab.sees("No minions yet")
        own_team.add("far", "--capacity", "3").ready()
        row = tab.page.locator(".row", has=tab.page.get_by_text("far", exact=True))
        expect(row).to_contain_text("active0 of 3 tasksstand-in, shell")

        tab.go("Studio")
        tab.button("Import").click()
        tab.page.get_by_role("option", name="make").click()
        tab.page.get_by_role("switch", name="Run on workers").click()
        tab.button("Execute").click()
        tab.go("Overview")
        expect(row).to_contain_text("1 of 3 tasks")
        tab.button("Actions for far").click()
        tab.page.get_by_role("menuitem", name="Drain").click()
        expect(row).to_contain_text("draining")
        tab.button("Approve").click()
        expect(row).to_contain_text("drained")

        tab.go("Studio")
        tab.page.locator(".card").click()
        tab.sees("Attempt 1, on far")
    assert not tab.faults
