import json
import signal

import psutil
import pytest

from minionry.cli import diffs
from tests.support.machine import eventually
from tests.support.screen import Screen


def test_json_and_the_directory_can_stand_anywhere(repo, tmp_path):
    repo.workspace("w")
    elsewhere = repo.user.at(tmp_path)
    for words in (
        "-C repo workspace --json path w",
        "workspace path --json w -C repo",
        "workspace -C repo path w --json",
    ):
        assert json.loads(elsewhere.ok(*words.split()).stdout)["name"] == "w"
    results = json.loads(repo.ok("run", "echo 1", "--json", "echo 2", "--agent", "shell", "echo 3").stdout)
    assert [result["output"] for result in results] == ["1\n", "2\n", "3\n"]


def test_an_error_under_json_is_one_value_too(repo):
    result = repo.run("workspace", "path", "nope", "--json")
    assert result.returncode == 1 and json.loads(result.stdout)["error"] in result.stderr


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("", "usage"),
        ("workspce", "minionry workspace"),
        ("workspace", "restore"),
        ("workspace remoev x", "minionry workspace remove"),
        ("workspace remove", "NAME"),
        ("run", "PROMPT"),
        ("run x --permissions some", "edits"),
        ("terminal read t --history -5", "--history must"),
        ("workspace warm --count -1", "--count must"),
        ("run @/dev/null", "empty"),
        ("minion new m --dir . --worktree", "exclude"),
    ],
)
def test_wrong_usage_exits_with_2_and_starts_no_daemon(user, words, says):
    result = user.at(user.root).run(*words.split())
    assert (result.returncode, result.stdout) == (2, "") and says in result.stderr
    assert user.daemon() is None


def test_every_command_has_help(user):
    def listed(*words):
        text = user.at(user.root).ok(*words, "--help").stdout
        return [line.split()[0] for line in text.split("\n\n")[1].split("\n")] if "COMMAND --help" in text else []

    commands = [(group, *inner) for group in listed() for inner in [(name,) for name in listed(group)] or [()]]
    assert len(commands) > 25
    for command in commands:
        assert f"usage: minionry {' '.join(command)} " in user.at(user.root).ok(*command, "--help").stdout


def test_a_deleted_current_directory_is_explained(repo, tmp_path):
    (tmp_path / "brief").mkdir()
    said = repo.user.at(tmp_path / "brief").sh("rmdir ../brief; minionry workspace list 2>&1", check=False)
    assert "no longer exists" in said


@pytest.mark.parametrize("name", ["", "a/b?c"])
def test_what_cannot_be_a_name_is_explained(repo, name):
    assert "cannot be empty or hold a slash" in repo.fails("workspace", "path", name)


@pytest.mark.parametrize(
    "words",
    [
        ["-C", "", "trash", "empty"],
        ["workflow", "deliverables", "last", "--force", "--to", ""],
        ["minion", "new", "m", "--dir", ""],
        ["terminal", "new", "--dir", ""],
    ],
    ids=" ".join,
)
def test_an_unset_variable_does_not_stand_for_the_default(user, words):
    result = user.at(user.root).run(*words)
    assert result.returncode == 2 and f"{words[words.index('') - 1]} is empty" in result.stderr


def test_a_suggested_command_keeps_its_words(user):
    assert "-- echo 'a; b'" in user.at(user.root).run("terminal", "new", "t", "echo", "a; b").stderr


def test_closed_and_full_streams_end_in_no_traceback(repo):
    repo.write({"README.md": "a draft, which gets a note"})
    assert json.loads(repo.sh("minionry run --agent shell true --json 2>&-"))[0]["status"] == "completed"
    assert repo.sh("minionry workspace list 2>&1 >&-") == ""
    assert "no terminal" in repo.sh("minionry terminal send nope --stdin 2>&1 <&-", check=False)
    for command in ("workspace list", "workspace path nope --json", "--version"):
        said = repo.sh(f"minionry {command} 2>&1 >/dev/full || echo status $?")
        assert "No space left" in said and said.endswith("status 1") and "Traceback" not in said


def test_text_that_the_terminals_encoding_lacks_is_spelled_out(repo):
    assert "\\u2713" in repo.ok("run", "--agent", "shell", "echo ✓", env={"PYTHONIOENCODING": "latin-1"}).stdout


def test_a_home_that_cannot_be_made_is_explained_in_the_foreground_too(user):
    home = f"{user.env['HOME']}/.gitconfig/home"
    assert home in user.at(user.root).fails("up", "--foreground", env={"MINIONRY_HOME": home})


def test_an_added_line_cannot_pose_as_a_removed_one():
    assert diffs.coloured("+a\u2028-b\n").count("\n") == 0


def test_emptying_the_trash_spares_what_came_while_it_asked(repo):
    repo.workspace("old"), repo.workspace("new").write({"work": "precious"})
    repo.ok("workspace", "remove", "old")
    with Screen(repo, "trash", "empty") as screen:
        screen.wait_for("Delete 1 removed workspace")
        repo.ok("workspace", "remove", "new", "--force")
        screen.type("y\n")
        assert screen.exit_status() == 0
    assert [each["name"] for each in repo.json("trash", "list")] == ["new"]


def interrupted_while_asking(repo, *words):
    """Ctrl-C comes when the request has been sent, and not yet answered."""
    daemon = psutil.Process(repo.user.daemon().pid)
    daemon.suspend()
    try:
        command = repo.start(*words, "--json")
        eventually(psutil.Process(command.pid).net_connections)
        command.send_signal(signal.SIGINT)
    finally:
        daemon.resume()
    with command:
        return json.loads(command.communicate(timeout=60)[0])


def test_ctrl_c_stops_what_the_daemon_has_not_yet_confirmed(own_repo):
    own_repo.configure('spares = 0\ncheck = "sleep 600"')
    own_repo.workspace("w").write({"work": "x"})
    assert interrupted_while_asking(own_repo, "land", "w")[0]["status"] == "blocked"
    own_repo.ok("minion", "new", "m", "--agent", "shell")
    assert interrupted_while_asking(own_repo, "minion", "send", "m", "sleep 600", "--wait")["state"] == "cancelled"
    own_repo.write({"flow.json": '{"tasks": [{"id": "a", "prompt": "sleep 600", "agent": "shell"}]}'})
    execution = interrupted_while_asking(own_repo, "workflow", "run", "flow.json")
    assert execution["status"] == "cancelled"
    assert interrupted_while_asking(own_repo, "workflow", "retry", execution["executionId"])["status"] == "cancelled"
    [job] = interrupted_while_asking(own_repo, "run", "--agent", "shell", "--detach", "sleep 600")
    assert (job["status"], job["minion"]["state"]) == ("failed", "stopped")
