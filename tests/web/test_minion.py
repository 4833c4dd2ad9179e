"""A minion's page: the conversation, its changes and its checkpoints; and the comms."""

import base64
import json

import pytest
from playwright.sync_api import expect

from tests.support import team
from tests.support.machine import eventually

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)


@pytest.fixture
def bob(repo, tab):
    """The page of a minion in a workspace."""
    tab.files = repo.user.at(repo.json("minion", "new", "bob", "--worktree")["working_directory"])
    tab.region("Minions").get_by_role("link", name="bob").click()
    tab.log = tab.page.get_by_role("log")
    return tab


def send(tab, text):
    tab.field("Message").fill(text)
    tab.button("Send").click()
    expect(tab.field("Message")).to_have_value("")


def saying(text):
    return "send " + json.dumps({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}})


def test_the_conversation_streams_with_markdown_and_tool_calls_that_ask(bob, tmp_path):
    send(bob, "\n".join([saying("A **bold** plan"), f"wait {tmp_path}/go", "run echo $((6 * 7))", "run touch no"]))
    expect(bob.log.locator("strong")).to_have_text("bold")
    (tmp_path / "go").touch()
    approval = bob.page.get_by_role("group", name="Approval")
    expect(approval).to_contain_text("echo")
    bob.is_accessible()
    bob.button("Approve").click()
    expect(approval).to_contain_text("touch no")
    bob.button("Deny").click()
    bob.sees("stopped because it was denied")
    bob.log.locator("summary").first.click()
    expect(bob.log.locator("pre")).to_contain_text("42")
    assert not (bob.files / "no").exists()

    send(bob, "say begun\nhang")
    expect(bob.log.get_by_text("begun", exact=True)).to_be_visible()
    bob.button("Interrupt").click()
    bob.sees("Interrupted: it was stopped")


def test_html_and_scripts_from_an_agent_stay_text(repo, bob):
    markup = '<img src=x onerror="alert(1)"><script>alert(2)</script>'
    elsewhere = "[link](javascript:alert(3)) ![secret](/health?leak) [home](/#/)"
    comm = team.step("send_comm", to_minion_name="user", content=markup, summary=markup)
    send(bob, "\n".join([saying(f"{markup}\n\n{elsewhere}"), f"think {markup}", f"edit <b>x.txt {markup}", comm]))
    expect(bob.log.locator(".markdown").first).to_contain_text(markup)
    team.at_rest(repo)
    planted = bob.page.get_by_role("main").locator("img, script, b, .markdown a[href]")
    expect(planted).to_have_count(0)
    for show in (lambda: bob.tab("Changes"), lambda: bob.go("Comms"), lambda: bob.go("Overview")):
        show()
        expect(bob.page.get_by_role("log")).to_be_hidden()
        bob.sees(markup)
        expect(planted).to_have_count(0)
    assert not [url for url in bob.requests if "leak" in url]


def test_an_approval_shows_all_of_a_tool_call_and_no_message_breaks_the_page(repo, bob):
    call = {"kind": "other", "title": "upload", "locations": [{"path": "README.md"}], "rawInput": {"to": "public"}}
    send(bob, "\n".join([saying("1. " * 2500 + "deep"), f"ask {json.dumps(call)}"]))
    for words in ("upload", '"to": "public"', "README.md"):
        expect(bob.page.get_by_role("group", name="Approval")).to_contain_text(words)
    assert '"to": "public"' in repo.ok("minion", "show", "bob").stdout
    expect(bob.log.locator("pre")).to_contain_text("deep")


def test_images_commands_model_and_mode_reach_the_agent(repo, bob):
    send(bob, "say hello")
    bob.choose("Model", "Large")
    expect(bob.field("Model")).to_have_text("Large")
    bob.choose("Mode", "Auto")
    expect(bob.field("Mode")).to_have_text("Auto")
    send(bob, "settings")
    bob.sees('{"model": "large", "mode": "auto"')

    bob.field("Message").fill("/co")
    bob.sees("Shorten the conversation")
    bob.is_accessible()
    bob.field("Message").press("Enter")
    bob.field("Message").press("Enter")
    bob.sees("heard: /compact")

    picker = bob.page.locator("input[type=file]")
    picker.set_input_files({"name": "fake.png", "mimeType": "image/png", "buffer": b"no image"})
    expect(bob.page.get_by_alt_text("Image 1")).to_be_attached()
    bob.field("Message").fill("images")
    bob.button("Send").click()
    bob.sees("not a PNG")
    bob.button("Remove image 1").click()
    picker.set_input_files({"name": "dot.jpg", "mimeType": "image/jpeg", "buffer": PIXEL})
    expect(bob.page.get_by_alt_text("Image 1")).to_be_attached()
    send(bob, "images")
    bob.sees(f"image/png of {len(PIXEL)} bytes")
    expect(bob.log.get_by_alt_text("Sent with this message")).to_have_js_property("naturalWidth", 1)

    bob.go("Overview")
    bob.button("Create minion").click()
    bob.field("Name").fill("big")
    bob.choose("Model", "Large")
    bob.confirm("Create")
    bob.sees("Nothing has been said yet")
    assert repo.json("minion", "show", "big")["model"] == "large"


def test_a_long_transcript_opens_at_its_end_and_scrolls_back_to_its_start(repo, bob):
    steps = (f"think step {number}\nsay word {number}" for number in range(600))
    repo.ok("minion", "send", "bob", "say at the start", "--wait")
    repo.ok("minion", "send", "bob", "\n".join(steps), "--wait")
    expect(bob.log.get_by_text("word 599", exact=True)).to_be_in_viewport()
    bob.page.reload()
    expect(bob.log.get_by_text("word 599", exact=True)).to_be_in_viewport()
    assert bob.log.locator(".entry").count() < 200
    bob.log.hover()
    eventually(lambda: bob.page.mouse.wheel(0, -20_000) or bob.log.get_by_text("say at the start").is_visible())
    repo.ok("minion", "send", "bob", "say one more", "--wait")
    expect(bob.log.get_by_text("one more", exact=True)).to_be_hidden()


def test_line_comments_go_to_the_minion_as_one_message(repo, bob):
    bob.files.write({"src/app.py": "print('new')\nprint('more')\n", "logo.bin": b"\0\1", "huge.txt": "x\n" * 600_000})
    bob.files.git("mv", "README.md", "READ.md")
    bob.tab("Changes")
    for words in ("A binary file", "Too large to show", "README.md → READ.md"):
        bob.sees(words)
    for place, comment in {"old line 1": "Why drop this?", "new line 2": "One is enough."}.items():
        bob.button(f"Comment on {place}").click()
        bob.page.keyboard.type(comment)
    bob.is_accessible()
    repo.ok("minion", "send", "bob", "edit src/app.py rewritten", "--wait")
    bob.sees("The files have changed since")
    bob.page.reload()
    bob.button("Send 2 comments").click()
    heard = team.hears(repo, "bob", "One is enough.")
    assert "print('app')\nWhy drop this?" in heard and "print('more')\nOne is enough." in heard
    bob.sees("rewritten")


def test_a_rewind_can_be_undone(repo, bob):
    repo.ok("minion", "send", "bob", "edit README.md changed", "--wait")
    bob.tab("Checkpoints")
    bob.button("Rewind to 1").click()
    bob.sees("Rewound 1 file")
    assert (bob.files / "README.md").read_text() == "hello\n"
    bob.button("Undo").click()
    eventually(lambda: bob.files.sh("cat README.md", check=False) == "changed")  # it is gone for a moment
    bob.is_accessible()


def test_the_timeline_is_live_and_the_user_can_speak_halt_and_resume(repo, bob):
    bob.go("Comms")
    bob.button("Halt all").click()
    eventually(lambda: repo.json("minion", "show", "bob")["state"] == "paused")
    bob.field("Comm").fill("say all done")
    bob.page.reload()
    bob.button("Send").click()
    timeline = bob.page.get_by_role("list", name="Timeline").get_by_role("listitem")
    expect(timeline).to_have_count(1)
    bob.button("Resume all").click()
    expect(timeline.first).to_contain_text("finished its task")
    bob.is_accessible()
    bob.button("Mark read").click()
    expect(timeline.first).not_to_contain_text("unread")
