"""Workflow Studio: drawing a workflow, keeping it, and running it."""

import json
import re
import zipfile

import pytest
from playwright.sync_api import expect

from tests.support.machine import eventually

GREY, GOLD, GREEN, RED = "rgb(156, 163, 175)", "rgb(255, 215, 0)", "rgb(34, 197, 94)", "rgb(239, 68, 68)"


@pytest.fixture
def studio(tab):
    tab.go("Studio")
    tab.sees("Drag a worker here")
    tab.cards, tab.edges = tab.page.locator(".card"), tab.page.locator(".react-flow__edge")
    tab.card = lambda title: tab.cards.filter(has=tab.page.get_by_text(title, exact=True))
    return tab


def keep(repo, name, *tasks, **rest):
    repo.write({f".minionry/workflows/{name}.json": json.dumps({"tasks": tasks, **rest})})


def kept(repo, name):
    return json.loads((repo / f".minionry/workflows/{name}.json").read_text())


def shell(name, command, **rest):
    return {"id": name, "title": name.title(), "agent": "shell", "prompt": command, **rest}


def import_(studio, name):
    studio.button("Import").click()
    studio.page.get_by_role("option", name=name).click()
    studio.sees(re.compile(f"Loaded .* from {name}"))


def save(studio, name):
    studio.button("Save").click()
    studio.dialog("Save workflow").get_by_label("Name").fill(name)
    studio.confirm("Save")


def test_a_workflow_is_drawn_by_dragging_and_saved(repo, studio):
    canvas = studio.page.locator(".react-flow")
    for title, x in {"Build": 150, "Test": 500}.items():
        studio.button(f"{title}er").drag_to(canvas, target_position={"x": x, "y": 150})
        studio.field("Title").fill(title)
    studio.button("Reviewer").drag_to(studio.card("Build"))
    expect(studio.card("Build")).to_contain_text("Reviewer")
    studio.field("Criteria").fill("It works\nIt is tested")
    studio.field("Parallel group").fill("1")
    studio.sees("Group 1")
    studio.card("Build").locator(".source").drag_to(studio.card("Test").locator(".target"))
    expect(studio.edges).to_have_count(1)
    studio.field("Id").fill("build")
    studio.field("Id").press("Enter")
    studio.is_accessible()

    save(studio, "team/first")
    studio.sees(str(repo / ".minionry/workflows/team/first.json"))
    build, test = kept(repo, "team/first")["tasks"]
    assert (build["workerAgent"]["preamble"], build["qcAgent"]["preamble"]) == ("builder", "reviewer")
    assert (build["verificationCriteria"], build["parallelGroup"]) == (["It works", "It is tested"], 1)
    assert test["dependencies"] == ["build"] and test["position"]["x"] - build["position"]["x"] == 350
    assert repo.json("workflow", "validate", ".minionry/workflows/team/first.json")["tasks"] == ["build", "task-2"]


def test_edits_are_validated_undone_and_laid_out_and_outlast_a_reload(repo, studio):
    keep(repo, "pair", shell("late", "true", dependencies=["early"]), shell("early", "true"))
    import_(studio, "pair")

    def is_in_order():
        """Both are measured at once, since the view may move."""
        expect(studio.cards).to_contain_text(["Late", "Early"])
        late, early = studio.cards.evaluate_all("all => all.map(card => card.getBoundingClientRect().x)")
        return early < late

    eventually(is_in_order)
    studio.card("Early").click()
    studio.choose("Waits for", "late")
    expect(studio.page.get_by_role("group", name="1 problem")).to_contain_text("cycle")
    expect(studio.button("Execute")).to_be_disabled()
    studio.is_accessible()
    studio.button("Undo").click()
    expect(studio.button("Execute")).to_be_enabled()

    studio.card("Late").click()
    studio.page.keyboard.press("Delete")
    expect(studio.cards).to_have_count(1)
    studio.page.keyboard.press("Control+z")
    expect(studio.edges).to_have_count(1)
    studio.card("Early").drag_to(studio.page.locator(".react-flow"), target_position={"x": 800, "y": 60}, steps=5)
    eventually(lambda: not is_in_order())
    studio.page.reload()
    studio.sees("pair (not saved)")
    assert not is_in_order()
    studio.button("Lay out automatically").click()
    eventually(is_in_order)


def test_files_are_imported_overwritten_duplicated_renamed_and_deleted(repo, studio):
    studio.button("Import").click()
    studio.sees("No workflows found")
    keep(repo, "zebra", {"id": 1, "title": "Odd", "maxRetries": "3", "mine": [2**63 + 1]}, theirs={"a": None})
    keep(repo, "Mid/dle", shell("a", "true"), shell("b", "true"))
    repo.write({".minionry/workflows/apple.json": "{\n oops"})
    original = kept(repo, "zebra")
    studio.button("Import").click()
    options = studio.dialog("3 workflows").get_by_role("option")
    expect(options).to_contain_text(["apple", "Mid/dle", "zebra"])
    studio.is_accessible()
    options.first.click()
    studio.sees("line 2")
    import_(studio, "zebra")
    studio.sees("Loaded 1 task from zebra")

    save(studio, "Mid/dle.json")
    studio.sees("already exists")
    studio.confirm("Cancel")
    assert len(kept(repo, "Mid/dle")["tasks"]) == 2
    save(studio, "Mid/dle")
    studio.confirm("Overwrite")
    studio.sees(str(repo / ".minionry/workflows/Mid/dle.json"))
    assert kept(repo, "Mid/dle") == original
    keep(repo, "Mid/dle", shell("somebody", "else"))
    expect(studio.page.get_by_role("dialog")).to_be_hidden()
    studio.page.keyboard.press("Control+s")
    studio.sees("has been changed since you opened it")
    with studio.page.expect_response("**/api/workflows/save"):
        studio.confirm("Overwrite")
    assert kept(repo, "Mid/dle") == original

    for act, name in {"Duplicate": "copy", "Rename": "final"}.items():
        studio.menu("File", act)
        studio.dialog(act).get_by_label("Name").fill(name)
        studio.page.keyboard.press("Enter")
        studio.sees(f"{act}d as")
    assert kept(repo, "final") == original and not (repo / ".minionry/workflows/copy.json").exists()
    studio.menu("File", "Delete")
    studio.confirm("Delete")
    studio.sees("Drag a worker here")
    assert not (repo / ".minionry/workflows/final.json").exists()


def test_undo_after_saving_under_another_name_and_a_second_tab_lose_nothing(repo, studio):
    keep(repo, "first", shell("a", "true"))
    original = kept(repo, "first")
    import_(studio, "first")
    second = studio.page.context.new_page()
    second.goto(studio.page.url)
    expect(second.locator(".card")).to_have_count(1)
    studio.card("A").click()
    studio.field("Title").fill("Changed")
    studio.field("Check command").fill("undone")
    save(studio, "other")
    studio.sees("other.json")
    studio.button("Undo").click()
    studio.field("Agent").press("Backspace")
    studio.field("Id").fill("b")
    studio.page.keyboard.press("Control+s")
    eventually(lambda: kept(repo, "other")["tasks"] == [shell("b", "true") | {"title": "Changed"}])
    assert kept(repo, "first") == original

    expect(second.locator(".card .mono")).to_have_text("b")
    second.locator(".card").click()
    studio.page.reload()
    expect(studio.card("Changed")).to_be_visible()


def test_a_template_or_a_plan_is_put_on_the_canvas_and_does_not_run(repo, studio):
    studio.button("Bug fix").click()
    expect(studio.edges.first).to_be_attached()
    studio.menu("File", "Plan from a goal")
    studio.field("Goal").fill("Anything\nhang")
    studio.confirm("Plan")
    eventually(lambda: repo.json("minion", "list"))
    studio.confirm("Cancel")
    eventually(lambda: studio.page.wait_for_timeout(10) or not repo.json("minion", "list"))
    studio.menu("File", "Plan from a goal")
    drafted = {"name": "Plan", "tasks": [{"id": "only", "title": "Only", "prompt": "Do it", "check": "make test"}]}
    studio.field("Goal").fill(f"Anything\nsay {json.dumps(drafted)}")
    studio.confirm("Plan")
    studio.sees("only (check): make test")
    studio.confirm("Put it on the canvas")
    studio.confirm("Replace")
    expect(studio.cards).to_contain_text(["Only"])
    expect(studio.button("Runs")).to_be_disabled()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_an_execution_shows_its_colours_phases_and_feedback_and_ends_in_deliverables(repo, studio, tmp_path, scheme):
    studio.page.emulate_media(color_scheme=scheme)
    verdict = {"passed": False, "score": 20, "feedback": "Too <b>thin</b>", "issues": [], "requiredFixes": ["Add more"]}
    keep(
        repo,
        "run",
        shell("make", f"until test -e {tmp_path}/go; do sleep 0.05; done; mkdir out; printf '\\0\\377' > out/a.bin"),
        shell("judged", "echo done", dependencies=["make"], qcRole=f"wait {tmp_path}/judge\nsay {json.dumps(verdict)}"),
    )
    import_(studio, "run")
    expect(studio.button("Download Deliverables (0)")).to_be_disabled()
    studio.button("Execute").click()

    def shows(title, colour, label):
        expect(studio.card(title)).to_have_css("border-top-color", colour)
        expect(studio.card(title)).to_contain_text(label)

    shows("Make", GOLD, "executing · worker")
    shows("Judged", GREY, "pending")
    glow = studio.card("Make").evaluate(
        "card => ['boxShadow', 'animationName'].map(name => getComputedStyle(card, '::after')[name])"
    )
    assert GOLD in glow[0] and glow[1] != "none"
    studio.page.reload()
    shows("Make", GOLD, "executing")
    studio.card("Make").click()
    for locked in (studio.field("Title"), studio.button("Builder"), studio.button("Import")):
        expect(locked).to_be_disabled()
    studio.page.keyboard.press("Delete")
    studio.is_accessible()

    def asks_nothing():
        asked = len(studio.requests)
        studio.page.wait_for_timeout(1500)
        return not studio.requests[asked:]

    eventually(asks_nothing)  # the events of the start die down, which polling never would

    (tmp_path / "go").touch()
    shows("Make", GREEN, "completed")
    shows("Judged", GOLD, "executing · QC")
    (tmp_path / "judge").touch()
    shows("Judged", RED, "failed · attempt 2")
    studio.card("Judged").click()
    for words in ("Attempt 2, score 20", "Too <b>thin</b>", "Fix: Add more"):
        studio.sees(words)
    expect(studio.field("Title")).to_be_enabled()

    studio.button("Download Deliverables (3)").click()
    studio.is_accessible()
    for name, content in {"out/a.bin 2 B": b"\0\xff", "task-reports/make.md 0 B": b""}.items():
        with studio.page.expect_download() as one:
            studio.button(name).click()
        assert one.value.path().read_bytes() == content
    with studio.page.expect_download() as everything:
        studio.page.get_by_role("button", name="Download all").click()
    assert zipfile.ZipFile(everything.value.path()).read("out/a.bin") == b"\0\xff"


def test_an_execution_is_approved_cancelled_retried_and_landed(repo, studio, tmp_path):
    keep(repo, "slow", {"id": "slow", "title": "Slow", "prompt": f"run touch made\nwait {tmp_path}/go"})
    import_(studio, "slow")
    keep(repo, "theirs", {"id": "theirs", "prompt": "run touch theirs"})
    repo.ok("workflow", "run", "theirs", "--detach")
    eventually(lambda: [each for each in repo.json("minion", "list") if each["approvals"]])
    studio.button("Execute").click()
    expect(studio.page.get_by_role("group", name="Approval")).to_contain_text(["touch made"])
    studio.button("Always allow").click()
    expect(studio.button("Approve")).to_be_hidden()
    studio.button("Cancel").click()
    studio.sees("The workflow has been cancelled")
    expect(studio.button("Import")).to_be_enabled()

    (tmp_path / "go").touch()
    studio.button("Retry").click()
    studio.sees("The workflow has completed")
    studio.button("Land on trunk").click()
    eventually((repo / "made").exists)


def test_a_refusal_to_start_leaves_the_editor_unlocked_and_a_failed_run_is_reached_from_the_overview(repo, studio):
    keep(repo, "lost", {"id": "a", "title": "A", "agent": "nobody"})
    import_(studio, "lost")
    studio.button("Execute").click()
    studio.sees('agent "nobody"')
    expect(studio.button("Import")).to_be_enabled()

    keep(repo, "broken", shell("boom", "exit 3"))
    repo.run("workflow", "run", "broken")
    studio.go("Overview")
    studio.link("The workflow broken failed").click()
    expect(studio.card("Boom")).to_have_css("border-top-color", RED)
