"""The extension, in a real VS Code and against the real daemon."""

import json
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import team
from tests.support.machine import eventually

# These type into a workbench that gives no sign of being ready for keys.
pytestmark = pytest.mark.flaky(reruns=1)

ASK = "Minionry: Ask in the Open Folder"


def ask(window, text):
    expect(window.page.locator(".notification-list-item", has_text="Minionry is working")).to_have_count(0)
    window.command(ASK)
    window.answer("Ask Minionry", text)


def test_studio_saves_imports_executes_and_downloads(own_repo, code, tmp_path):
    window = code(own_repo.path)
    window.command("Minionry: Open Workflow Studio")
    studio = window.studio

    def press(name):
        studio.get_by_role("button", name=name).first.click()

    press("Import")
    window.is_told("No workflows found")
    press("Command")
    command = f"until test -e {tmp_path}/go; do sleep 0.05; done; mkdir -p a/b; printf '\\0\\377\\r\\n' > a/b/c.bin"
    studio.get_by_role("textbox", name="Title").fill("Make")
    studio.get_by_role("textbox", name="Command", exact=True).fill(command)
    press("Save")
    window.answer("Save workflow", "zebra")
    expect(window.page.get_by_role("tab", name="zebra.json")).to_be_visible()
    assert json.loads((own_repo / ".minionry/workflows/zebra.json").read_text())["tasks"][0]["prompt"] == command
    window.command("View: Close Editor")

    verdict = {"passed": True, "score": 90}
    task = {"id": "make", "title": "Make", "agent": "shell", "prompt": command}
    task["qcRole"] = f"wait {tmp_path}/judge\nsay {json.dumps(verdict)}"
    own_repo.write({".minionry/workflows/apple.json": json.dumps({"tasks": [task]})})
    press("Import")
    expect(window.page.locator(".quick-input-list .label-name")).to_have_text(["apple", "zebra"])
    window.answer("2 workflows")
    window.is_told("Loaded 1 task")
    press("Execute")
    expect(studio.locator(".card")).to_have_css("border-top-color", "rgb(255, 215, 0)")
    window.is_told("Make: shell is working")
    (tmp_path / "go").touch()
    window.is_told("is reviewing")
    (tmp_path / "judge").touch()
    expect(studio.locator(".card")).to_have_css("border-top-color", "rgb(34, 197, 94)")
    window.page.reload()

    def download():
        press("Download all")
        window.answer("Download deliverables to")

    press("Download Deliverables (2)")
    download()
    window.is_told(f"Downloaded 2 files to {own_repo / 'deliverables'}")
    assert (own_repo / "deliverables/a/b/c.bin").read_bytes() == b"\0\xff\r\n"
    own_repo.write({"deliverables/a/b/c.bin": "mine"})
    download()
    window.sees("Overwrite 1 different file")
    window.page.get_by_role("dialog").get_by_role("button", name="Cancel").click()
    assert (own_repo / "deliverables/a/b/c.bin").read_text() == "mine"


def test_closing_studio_ends_the_plan_that_it_waits_for(own_repo, code):
    window = code(own_repo.path)
    window.command("Minionry: Open Workflow Studio")
    window.studio.get_by_role("button", name="Plan from a goal").click()
    window.studio.get_by_role("textbox", name="Goal").fill("Anything\nhang")
    window.studio.get_by_role("button", name="Plan", exact=True).click()
    eventually(lambda: own_repo.json("minion", "list"))
    window.page.get_by_role("tab", name="Workflow Studio").get_by_role("button", name="Close").click()
    eventually(lambda: window.page.wait_for_timeout(10) or not own_repo.json("minion", "list"))


def test_a_request_works_in_the_active_files_folder_asks_remembers_and_cancels(user, own_repo, code, tmp_path):
    other = user.repository(tmp_path / "other", {"notes.txt": "here\n"})
    (planted := tmp_path / "planted").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    planted.chmod(0o755)
    theirs = {"minionry.program": str(planted), "minionry.url": "http://127.0.0.1:1", "minionry.agent": "shell"}
    other.write({".vscode/settings.json": json.dumps(theirs)})
    both = tmp_path / "both.code-workspace"
    both.write_text(json.dumps({"folders": [{"path": "repo"}, {"path": "other"}], "settings": theirs}))
    window = code(both)
    window.row("notes.txt").click()
    expect(window.page.get_by_role("tab", name="notes.txt")).to_be_visible()

    ask(window, "edit made.txt by the agent")
    eventually((other / "made.txt").exists)
    assert not (own_repo / "made.txt").exists() and not (tmp_path / "ran").exists()

    ask(window, "run touch approved")
    window.is_told("wants to run a command: touch approved")
    window.button("Approve").click()
    eventually((other / "approved").exists)
    prompts = [
        prompt for file in Path(user.env["HOME"]).glob(".stand-in-*.json") for prompt in json.loads(file.read_text())
    ]
    assert any("edit made.txt" in prompt and "touch approved" in prompt for prompt in prompts)

    window.command("Minionry: Start a New Conversation")
    ask(window, "run echo [click](command:workbench.action.quit)")
    window.button("Review").click()
    window.sees("[click] (command:")
    window.button("Deny").click()
    window.output_has("denied")

    window.command("Minionry: Start a New Conversation")
    ask(window, "hang")
    eventually(lambda: [each for each in other.json("minion", "list") if each["state"] == "working"])
    window.button("Cancel").click()
    window.output_has("Cancelled")
    eventually(lambda: other.json("minion", "list") == [])


def test_with_no_folder_open_it_says_so(code):
    window = code()
    for command in (ASK, "Minionry: Open Workflow Studio"):
        window.command(command)
        window.is_told("No workspace folder open: open the one")
        window.command("Notifications: Clear All Notifications")


def test_the_side_bar_shows_conflicts_and_creates_opens_compares_and_lands(own_repo, code, tmp_path):
    window = code(own_repo.path)
    window.page.get_by_role("tab", name="Minionry").click()
    window.sees("No minions or workspaces here yet")

    def create(name, task=None):
        window.command("Minionry: Create Minion")
        window.answer("Its name", name)
        window.pick("stand-in")
        window.pick("A new worktree")
        window.answer("Its first task", task)

    create("no/good name", "edit README.md hers")
    window.is_told("no/good name")
    create("ann")  # the task is still there
    expect(window.row("ann")).to_be_visible()
    team.hears(own_repo, "ann", "edit README.md hers")
    expect(window.row("ann")).to_contain_text("idle")
    own_repo.ok("minion", "new", "ben", "--worktree")
    own_repo.ok("minion", "send", "ben", "edit README.md his", "--wait")
    expect(window.row("ann")).to_contain_text("conflicts with ben")

    window.row("ann").click()
    expect(window.page.locator(".multiDiffEditor .modified .view-lines").last).to_contain_text("hers")
    expect(window.page.locator(".multiDiffEditor")).to_contain_text("hello")
    window.act("ann", "Open a Terminal There")
    expect(window.page.locator(".xterm-rows")).to_contain_text("worktrees")
    expect(window.page.locator(".xterm-helper-textarea")).to_be_focused()
    window.page.keyboard.type(f"pwd > {shlex.quote(str(tmp_path / 'where'))}\n")
    directory = own_repo.json("minion", "show", "ann")["working_directory"]
    eventually(lambda: (tmp_path / "where").exists() and (tmp_path / "where").read_text().strip() == directory)
    with window.page.context.expect_page() as second:
        window.act("ann", "Open in a New Window")
    assert directory in second.value.url.replace("%2F", "/")
    second.value.close()

    team.at_rest(own_repo)
    window.act("ann", "Land")
    window.is_told("ann has landed on trunk")
    assert (own_repo / "README.md").read_text() == "hers\n"

    own_repo.ok("down")
    window.sees("The daemon is not connected")
    assert own_repo.user.daemon() is None
    own_repo.ok("status")
    expect(window.row("ben")).to_be_visible()


def test_workflow_files_get_completion_and_validation(own_repo, code):
    own_repo.write(
        {".minionry/workflows/team/draft.json": '{"tasks": [{"id": "a", "title": "A", "candidates": [],\n}]}'}
    )
    window = code(own_repo.path)
    window.command("Go to File...")
    expect(window.box).to_have_value("")
    window.box.fill("draft.json")
    window.pick("draft.json")
    window.command("View: Focus Problems (Errors, Warnings, Infos)")
    window.sees("Incorrect type")
    window.page.locator(".editor-instance .view-line").last.click()
    window.page.keyboard.press("Home")
    window.page.keyboard.type("maxT")
    window.command("Trigger Suggest")
    expect(window.page.locator(".suggest-widget")).to_contain_text("maxToolCalls")


def test_a_request_reaches_a_daemon_in_a_container_through_path_mapping(container, code, tmp_path):
    repo, _ = container
    url, token = repo.user.env["MINIONRY_URL"], repo.user.env["MINIONRY_TOKEN"]
    window = code(repo.path, {"minionry.url": url, "minionry.program": "/no/such/program"})
    ask(window, "say never")
    window.answer(f"The token for {url}", "mistyped")
    window.is_told("refuses the token")
    window.command("Minionry: Set the Token for the URL")
    window.answer(f"The token for {url}", token)
    window.command("Minionry: Start a New Conversation")
    ask(window, "run pwd > where.txt")
    window.sees("1 approval waiting")
    window.command("Notifications: Clear All Notifications")
    window.page.get_by_text("1 approval waiting").click()
    window.button("Approve").click()
    eventually(lambda: (repo / "where.txt").exists() and (repo / "where.txt").read_text())
    assert (repo / "where.txt").read_text() == f"{tmp_path}/workspace/app\n"
    assert not [
        file for file in (tmp_path / "code-data").rglob("*") if file.is_file() and token.encode() in file.read_bytes()
    ]


def test_the_chat_panel_streams_an_answer_and_sends_its_history(own_repo, code):
    window = code(own_repo.path)
    window.command("Chat: Open Chat")
    answers = window.page.locator(".interactive-response")

    def say(text):
        expect(window.page.locator(".chat-response-loading")).to_have_count(0)
        (line := window.page.locator(".interactive-input-part .view-lines")).click()
        window.page.keyboard.type(text)
        expect(line).to_contain_text(text)
        window.page.keyboard.press("Enter")

    say("@minionry edit made.txt by the agent")
    expect(answers.last).to_contain_text("edit made.txt")
    eventually(lambda: (own_repo / "made.txt").exists() and own_repo.json("minion", "list") == [])
    (own_repo / "made.txt").unlink()
    say("say in one piece")
    expect(answers.last).to_contain_text("in one piece")
    assert (own_repo / "made.txt").exists()  # the stand-in takes every step in its prompt, earlier ones included
