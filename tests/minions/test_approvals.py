import json

import pytest

from tests.support.machine import eventually
from tests.support.screen import Screen

UNDER_WAY = ("working", "queued")


def asks(repo, prompt, name="m"):
    """Send a prompt. Returns what it asks for, or None if the turn ends without asking."""
    repo.ok("minion", "send", name, prompt)
    shown = eventually(lambda: (now := repo.json("minion", "show", name))["state"] not in UNDER_WAY and now)
    return shown["approvals"][0] if shown["approvals"] else None


def finish(repo, *answer, name="m"):
    repo.ok("minion", answer[0], name, *answer[1:])
    eventually(lambda: repo.json("minion", "show", name)["state"] in ("idle", "failed"))


@pytest.mark.parametrize(
    ("permissions", "asked"),
    [("ask", [True, True, True, True]), ("edits", [False, True, True, True]), ("all", [False] * 4)],
)
def test_requests_follow_the_permissions(repo, tmp_path, permissions, asked):
    (repo / "way-out").symlink_to(tmp_path)
    repo.ok("minion", "new", "m", "--permissions", permissions)
    found = []
    for prompt in ("edit src/new.py", "edit ../outside", "edit way-out/linked", "run touch ran"):
        found.append(bool(asks(repo, prompt)))
        if found[-1]:
            finish(repo, "deny")
    assert found == asked
    made = [repo / "src/new.py", tmp_path / "outside", tmp_path / "linked", repo / "ran"]
    assert [not path.exists() for path in made] == asked
    assert ("outside its working directory" in repo.ok("minion", "log", "m").stdout) == (permissions == "all")


def test_guarded_files_always_ask(repo):
    (repo / "innocent").symlink_to(".git/hooks")
    repo.ok("minion", "new", "m", "--permissions", "all")
    guarded = [".git/config", ".minionry/config.toml", ".claude/settings.json", "src/.CODEX/x", ".mcp.json"]
    for path in [*guarded, "innocent/pre-commit", repo.user.home / "config.toml"]:
        assert asks(repo, f"edit {path}")["can_remember"] is False
        finish(repo, "deny")
    for _ in range(2):
        assert asks(repo, "edit .claude/x")
        finish(repo, "approve", "--always")


def test_a_workspace_under_the_minionry_folder_is_not_guarded_itself(repo):
    repo.configure('worktrees_dir = ".minionry/worktrees"')
    repo.ok("minion", "new", "m", "--worktree")
    assert asks(repo, "edit a.txt") is None
    assert asks(repo, "edit ../../config.toml")
    finish(repo, "deny")


def test_an_edit_whose_files_are_unknown_asks(repo):
    repo.ok("minion", "new", "m")
    assert asks(repo, f"ask {json.dumps({'kind': 'edit', 'title': 'Patch'})}")["can_remember"] is False
    finish(repo, "deny")


def test_always_is_remembered_for_that_command_in_that_project(user, own_repo, tmp_path):
    folders = [own_repo.json("minion", "new", name, "--worktree")["working_directory"] for name in "mno"]
    assert asks(own_repo, f"run cd {folders[0]} && echo test")
    assert asks(own_repo, f"run cd {folders[1]} && echo test", "n")
    finish(own_repo, "approve", "--always")
    eventually(lambda: own_repo.json("minion", "show", "n")["state"] == "idle")
    own_repo.ok("down")
    assert asks(own_repo, f"run cd {folders[2]} && echo test", "o") is None
    assert asks(own_repo, f"run cd {folders[0]} && echo test; rm -r src")
    other = user.repository(tmp_path / "other")
    other.ok("minion", "new", "m")
    assert asks(other, f"run cd {other.path} && echo test")


def test_approving_once_is_not_remembered_and_stop_withdraws_a_request(repo):
    repo.ok("minion", "new", "m")
    assert "not waiting" in repo.fails("minion", "approve", "m")
    assert asks(repo, "run echo x >> count")
    finish(repo, "approve")
    assert asks(repo, "run echo x >> count")
    assert "minionry minion approve m" in repo.ok("minion", "show", "m").stdout
    repo.ok("minion", "stop", "m")
    assert repo.json("minion", "show", "m")["approvals"] == [] and (repo / "count").read_text() == "x\n"


def test_run_asks_in_the_terminal(repo):
    with Screen(repo, "run", "run touch one\nrun touch two\nrun touch two\nrun touch three") as screen:
        for times, answer in enumerate(["what\n", "y\n", "a\n", "n\n"], 1):
            screen.wait_for("Allow?", times)
            screen.type(answer)
        assert screen.exit_status() == 1
        assert "wants to run touch three" in screen.text()
    [workspace] = repo.json("workspace", "list")
    assert [file["path"] for file in repo.json("workspace", "diff", workspace["name"])["files"]] == ["one", "two"]


def test_a_question_in_the_terminal_ends_when_it_is_answered_elsewhere(repo):
    with Screen(repo, "run", "run true") as screen:
        screen.wait_for("Allow?")
        repo.ok("minion", "approve", "run-true")
        assert screen.exit_status() == 0 and "answered elsewhere" in screen.text()


def test_without_a_terminal_run_says_where_to_approve(repo):
    with repo.start("run", "run touch made", "--json") as client:
        said = client.stderr.readline() + client.stderr.readline()
        assert "wants to run touch made" in said and "minionry minion approve run-touch-made" in said
        repo.ok("minion", "approve", "run-touch-made")
        assert json.loads(client.communicate()[0])[0]["status"] == "completed"
