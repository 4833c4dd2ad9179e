"""What a Tab is offered, whichever the shell."""

import os
import signal
import subprocess
import sys

import pytest

from minionry.cli.command import COMMANDS
from minionry.cli.completion.line import Line
from minionry.cli.completion.offers import offers
from minionry.cli.parsing import GROUPS, find_command, parser
from tests.support.machine import eventually
from tests.terminals.support import start, with_terminals


def offered(folder, line):
    result = folder.ok("--complete", "fish", f"minionry {line}")
    assert result.stderr == ""
    return {each.partition("\t")[0] for each in result.stdout.splitlines()}


def test_every_command_and_option_that_parses_is_offered():
    for group in GROUPS:
        find_command([group])
    for name in COMMANDS:
        *group, last = name.split()
        assert last in dict(offers(group, ""))
        assert set(dict(offers(name.split(), "-"))) == set(parser(name)._option_string_actions) - {"-h"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("m a  ", ["m", "a", ""]),
        ("m '' \"a\\\"\\b\" c\\ d 'e f", ["m", "", 'a"\\b', "c d", "e f"]),
        ("A=1 m a \\\n b", ["m", "a", "b"]),
        ("m 2>log a <in >> out b", ["m", "a", "b"]),
    ],
)
def test_a_line_is_split_as_a_shell_would(text, words):
    assert Line(text).words == words


def test_the_place_in_the_line_decides(own_repo):
    assert offered(own_repo, "comms --json ") == {"inbox", "send", "halt", "resume"}
    assert offered(own_repo, "reset --yes ") == {"-C", "--json", "--help"}
    assert offered(own_repo, "run --capability a --c") == {"--capability"}
    assert offered(own_repo, "run -- --") == offered(own_repo, "nonsense ") == offered(own_repo, "run ") == set()
    assert offered(own_repo, "status > R") == {"README.md"}
    assert offered(own_repo, "workspace adopt ") == {"src/"}


def test_live_names_are_those_of_this_project_that_the_command_takes(repo, tmp_path):
    repo.user.repository(tmp_path / "other").workspace("foreign")
    repo.workspace("kept"), repo.workspace("gone")
    repo.ok("workspace", "remove", "gone")
    repo.ok("minion", "new", "ann", "--agent", "shell")
    repo.ok("minion", "send", "ann", "touch made", "--wait")
    repo.write({".minionry/workflows/team/one.json": '{"tasks": [{"id": "first", "prompt": "true"}]}'})
    execution = repo.json("workflow", "run", "team/one", "--agent", "shell")["executionId"]

    def is_offered(line, *names):
        eventually(lambda: offered(repo, line) == set(names))  # a busy machine may miss the deadline of a Tab

    is_offered("workspace remove k", "kept")
    is_offered("workspace remove f")
    is_offered("-C ../other workspace diff --stat ", "foreign")
    is_offered("workspace restore g", "gone")
    is_offered("trash empty g", "gone")
    is_offered("workspace new ")
    is_offered("minion send ", "ann")
    is_offered("land kept an", "ann")
    is_offered("land kept k")
    is_offered("checkpoint restore ann ", *(each["id"] for each in repo.json("checkpoint", "list", "ann")))
    is_offered("workflow run t", "team/one")
    is_offered("workflow show ", execution)
    is_offered(f"workflow show {execution} ", "first")
    is_offered("workflow new x --template b", "bug-fix")
    is_offered("run --agent sh", "shell")
    is_offered("run --role=pl", "--role=planner")
    is_offered("workers drain ")
    with with_terminals(repo.user):
        start(repo, "top", "cat")
        is_offered("terminal attach ", "top")


def test_a_daemon_that_never_answers_costs_only_its_names(user, own_repo):
    own_repo.workspace("auth")
    os.kill(pid := user.daemon().pid, signal.SIGSTOP)
    try:
        assert offered(own_repo, "workflow run R") == {"README.md"}
    finally:
        os.kill(pid, signal.SIGCONT)


def test_other_commands_load_nothing_of_completion():
    look = "import sys, minionry.cli.main; print([name for name in sys.modules if 'completion' in name])"
    assert subprocess.run([sys.executable, "-c", look], capture_output=True, text=True).stdout == "[]\n"
