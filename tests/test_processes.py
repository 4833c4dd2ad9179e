import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

from minionry.processes import TAG, ProcessTree, clean_environment, tagged

# Runs its arguments as the leader of a new session, as the setsid command does where there is one.
NEW_SESSION = f"'{sys.executable}' -ISc 'import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])'"
REPORT = "sh -c 'echo $$; exec sleep 600'"


@pytest.fixture
def start():
    """Run a script that prints one pid. Returns the script's tree, and the process with that pid."""
    started = []

    def start(script):
        environment = tagged({"PATH": os.defpath})
        leader = subprocess.Popen(["sh", "-c", script], env=environment, stdout=subprocess.PIPE, start_new_session=True)
        tree = ProcessTree.of(leader.pid, environment)
        with leader.stdout:
            started.append((leader, psutil.Process(int(leader.stdout.readline()))))
        return tree, started[-1][1]

    yield start
    for leader, process in started:
        with suppress(psutil.Error):
            process.kill()
        leader.kill()
        leader.wait()


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(f"{REPORT} & wait", id="a child"),
        pytest.param(f"{NEW_SESSION} {REPORT} &", id="an orphan in a session of its own"),
        pytest.param(f"(env -i {REPORT} &); exec sleep 600", id="an orphan with an empty environment"),
        pytest.param(f"env -i {NEW_SESSION} {REPORT} & wait", id="a child with neither session nor environment"),
        pytest.param(
            f"""{NEW_SESSION} sh -c '(env -i sh -c "echo \\$\\$; exec sleep 600" &); exec sleep 600' & wait""",
            id="an orphan in a child's session",
        ),
        pytest.param(
            f"""env -i {NEW_SESSION} sh -c 'trap "" TERM; echo $$; exec sleep 600' & wait""",
            id="one that ignores SIGTERM and loses its parent",
        ),
    ],
)
def test_ending_a_tree_ends(start, script):
    tree, descendant = start(script)
    _, bystander = start(REPORT)

    tree.end()

    assert not alive(descendant)
    assert tree.members() == []
    assert alive(bystander)


def test_a_process_may_clean_up_before_it_ends(start, tmp_path, monkeypatch):
    monkeypatch.setattr("minionry.processes._GRACE_SECONDS", 60)
    tree, _ = start(f"trap 'echo tidy > \"{tmp_path}/note\"; exit' TERM; {REPORT} & wait")
    started = time.monotonic()

    tree.end()

    assert (tmp_path / "note").read_text() == "tidy\n"
    assert time.monotonic() - started < 30


def test_a_stranger_that_got_the_same_pid_is_left_alone(start):
    stranger, child = start(f"{REPORT} & wait")

    replace(stranger, started=stranger.started - 60, tag="of an earlier process").end()

    assert alive(child)
    assert len(stranger.members()) == 2


def test_a_daemon_that_an_agent_started_does_not_end_itself():
    program = (
        "import os; from minionry.processes import TAG, ProcessTree;"
        "ProcessTree(os.getpid(), 0, os.environ[TAG]).end(); print('alive')"
    )

    output = subprocess.check_output([sys.executable, "-c", program], env=tagged({}), start_new_session=True)

    assert output == b"alive\n"


def test_children_are_not_tied_to_the_callers_checkout_and_get_no_token():
    caller = {
        "PATH": "/repo/.venv/bin/:/repo/.venv/bin2:/usr/bin",
        "VIRTUAL_ENV": "/repo/.venv",
        "ANTHROPIC_API_KEY": "kept",
        **dict.fromkeys(("GIT_DIR", "GIT_INDEX_FILE", "PYTHONPATH", "PWD", "MINIONRY_TOKEN", TAG), "dropped"),
    }

    assert clean_environment(caller) == {"PATH": "/repo/.venv/bin2:/usr/bin", "ANTHROPIC_API_KEY": "kept"}
