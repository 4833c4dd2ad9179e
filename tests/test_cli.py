import json

import pytest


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
