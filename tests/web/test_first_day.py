"""Getting from a new repository to landed work without leaving the dashboard."""

import json

from playwright.sync_api import expect


def test_a_project_is_set_up_and_trusted_where_its_first_workspace_is_asked_for(repo, tab):
    repo.commit({"Cargo.toml": '[package]\nname = "a"\n'})
    tab.button("Create minion").click()
    tab.page.get_by_role("radio", name="A new worktree").click()
    tab.sees("check: cargo test")
    tab.button("Use these").click()
    expect(tab.button("Trust")).to_be_visible()
    assert (
        "cargo test" in (repo / ".minionry/config.toml").read_text() and not repo.json("trust", "--revoke")["granted"]
    )

    repo.configure('spares = 0\nsetup = "true"', trust=False)
    tab.button("Cancel").click()
    tab.button("Create minion").click()
    tab.page.get_by_role("radio", name="A new worktree").click()
    dialog = tab.dialog("Create minion")
    expect(dialog).to_contain_text("setup: true")
    dialog.get_by_role("button", name="Trust").click()
    expect(dialog).not_to_contain_text("setup: true")
    tab.field("Name").fill("ann")
    tab.button("Create").click()
    expect(tab.button("Land on trunk")).to_be_visible()

    tab.go("Overview")
    tab.button("Create minion").click()
    expect(tab.page.get_by_role("radio", name="A new worktree")).to_be_checked()


def test_the_queue_has_the_request_that_a_landing_waits_for(repo, tab):
    repo.ok("minion", "new", "ann", "--worktree")
    repo.ok("minion", "send", "ann", "run true")
    repo.ok("land", "ann", "--detach")
    tab.go("Merge queue")
    tab.sees("It waits for ann")
    tab.region("On their way").get_by_role("button", name="Approve").click()
    expect(tab.region("Finished")).to_contain_text("nothing new")


def test_a_large_workflow_is_laid_out_in_columns_also_with_a_cycle(repo, tab):
    tasks = [{"id": f"t{n}", "prompt": "x", "dependencies": [f"t{n - 10}"] * (n >= 10)} for n in range(110)]
    tasks += [{"id": one, "prompt": "x", "dependencies": [other]} for one, other in ("ab", "ba")]
    repo.write({".minionry/workflows/large.json": json.dumps({"tasks": tasks})})
    tab.go("Studio")
    tab.button("Import").click()
    tab.page.get_by_role("option", name="large").click()
    cards = tab.page.locator(".react-flow__node")
    expect(cards).to_have_count(112)
    places = cards.evaluate_all("all => all.map(card => card.style.transform.match(/\\d+/g).map(Number))")
    columns = sorted({x for x, _ in places})
    assert [columns.index(x) for x, _ in places] == [n // 10 for n in range(112)]
    assert len({tuple(place) for place in places}) == 112
