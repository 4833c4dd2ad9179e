"""Following minions that were started with --detach: their names, what they ask, and what they have done."""

import pytest

from minionry.cli import output, transcript
from tests.support.machine import eventually
from tests.support.screen import Screen


def test_requests_are_shown_by_status_and_answered_one_after_another(repo):
    repo.ok("run", "--detach", "Add a merge helper in Python\nrun touch one", f"Log in\nrun touch two {'x ' * 100}")
    eventually(lambda: sum(bool(each["approvals"]) for each in repo.json("minion", "list")) == 2)
    text = repo.ok("status").stdout
    assert "\nadd-a-merge-helper wants to run touch one\n" in text
    assert "has a long request" in text and "touch two" not in text
    assert "  workspace  add-a-merge-helper" not in text

    unasked = repo.run("minion", "approve")
    assert unasked.returncode == 1 and "allow:  minionry minion approve add-a-merge-helper" in unasked.stderr
    with Screen(repo, "minion", "approve") as screen:
        for times in (1, 2):
            screen.wait_for("Allow?", times)
            screen.type("y\n" if "touch one" in screen.text().rpartition("wants to")[2] else "n\n")
        assert screen.exit_status() == 0
    eventually(lambda: all(each["state"] in ("idle", "failed") for each in repo.json("minion", "list")))
    folders = [repo.user.at(each["working_directory"]) for each in repo.json("minion", "list")]
    assert [name for folder in folders for name in ("one", "two") if (folder / name).exists()] == ["one"]


def test_status_shows_a_workflow_while_it_runs(repo):
    repo.write({"slow.json": '{"name": "Slow", "tasks": [{"id": "a", "agent": "shell", "prompt": "sleep 600"}]}'})
    execution = repo.json("workflow", "run", "slow.json", "--detach")["executionId"]
    assert f"0 of 1 completed: minionry workflow wait {execution}" in repo.ok("status").stdout
    repo.ok("workflow", "cancel", execution)
    assert f"workflow wait {execution}" not in repo.ok("status").stdout


@pytest.mark.parametrize(
    ("title", "shown"),
    [("Edit files", "Edit files: a.py"), ("src/a.py", "edit src/a.py"), ("Write src/a.py", "Write src/a.py")],
    ids=["codex", "opencode", "claude"],
)
def test_an_edit_says_what_was_done_to_which_file(title, shown):
    assert transcript.call({"title": title, "kind": "edit", "paths": ["/top/src/a.py"], "command": None}) == shown


def test_a_fraction_of_a_cent_does_not_look_free():
    assert output.cost({"input_tokens": 1000, "output_tokens": 50, "dollars": 0.001}) == "1,050 tokens, <$0.01"
