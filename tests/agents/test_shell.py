import asyncio
import threading
import time

import psutil
import pytest

from minionry.agents.protocol import Outcome
from minionry.agents.turn import MAX_REPLY_CHARACTERS
from tests.support.machine import eventually
from tests.terminals.support import is_alive

pytestmark = pytest.mark.anyio


@pytest.fixture
async def shell(converse):
    return await converse("shell", instructions="exit 9")


def alive(pids):
    return [pid for pid in map(int, pids.split()) if is_alive(pid)]


async def test_both_kinds_of_output_are_the_reply_and_input_is_closed(shell, directory):
    reply = await shell.prompt("pwd; echo warning >&2; cat; echo end")

    assert reply.outcome is Outcome.COMPLETED
    assert reply.text == shell.streamed == f"{directory}\nwarning\nend\n"
    assert shell.asked == shell.sessions == []


async def test_each_command_gets_the_environment_as_it_is_then(shell):
    await shell.prompt("true")
    shell.environment["FRUIT"] = "plum"

    assert (await shell.prompt("echo $FRUIT")).text == "plum\n"


async def test_output_arrives_while_the_command_runs(shell, directory):
    turn = await shell.begin("echo first; until [ -e go ]; do sleep 0.01; done; echo second", lambda: shell.streamed)
    (directory / "go").touch()

    assert (await turn).text == "first\nsecond\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("exit 3", "exited with status 3"),
        ("kill -9 $$", "was killed by SIGKILL"),
        ("Please fix the tests", "status 127"),
        ("--version", "status 127"),
        ("echo \0", "NUL"),
        ("echo \ud800", "not valid Unicode"),
    ],
    ids=ascii,
)
async def test_a_failure_names_its_cause(shell, command, cause):
    reply = await shell.prompt(command)

    assert reply.outcome is Outcome.FAILED
    assert cause in reply.error
    assert reply.hint


async def test_split_characters_and_invalid_bytes_survive(shell):
    reply = await shell.prompt(r"printf '\342\202'; sleep 0.1; printf '\254 \377 \342'")

    assert reply.text == "€ \ufffd \ufffd"


async def test_a_command_of_megabytes_runs(shell):
    reply = await shell.prompt(f"wc -c <<'END'\n{'é' * 2_000_000}\nEND\ncat")

    assert reply.text.strip() == "4000001"


async def test_a_huge_reply_keeps_its_start_and_its_end(shell):
    reply = await shell.prompt("echo start; head -c 30000000 /dev/zero | tr '\\0' x; echo end")

    assert reply.text == shell.streamed
    assert reply.text.startswith("start\n")
    assert reply.text.endswith("xend\n")
    assert f"[{30_000_010 - MAX_REPLY_CHARACTERS:,} characters left out]" in reply.text
    assert len(reply.text) < MAX_REPLY_CHARACTERS + 100


async def test_background_processes_outlive_their_turn_but_not_the_agent(shell, directory):
    later = "until [ -e go ]; do sleep 0.01; done; head -c 1000000 /dev/zero && touch wrote; sleep 600"
    chatty = await shell.prompt(f"({later}) & echo $!")
    bare = await shell.prompt("env -i sleep 600 & echo $!; sleep 0.05")
    await shell.prompt("touch go; until [ -e wrote ]; do sleep 0.01; done")
    assert len(alive(chatty.text + bare.text)) == 2

    await shell.close()

    assert alive(chatty.text + bare.text) == []


async def test_a_background_process_that_never_stops_writing_does_not_hold_the_turn(shell):
    assert (await shell.prompt("yes & sleep 0.05")).outcome is Outcome.COMPLETED


@pytest.mark.parametrize("way", ["cancel", "close"])
async def test_stopping_ends_even_what_ignores_sigterm(shell, way):
    turn = await shell.begin("trap '' TERM; sleep 600 & echo $$ $!; wait", lambda: shell.streamed)
    started = time.monotonic()

    await getattr(shell, way)()
    reply = await turn

    assert time.monotonic() - started < 15
    assert reply.outcome is Outcome.CANCELLED
    assert alive(reply.text) == []
    assert (await shell.prompt("echo again")).text == "again\n"


@pytest.mark.parametrize("steps", range(1, 5))
async def test_cancelling_at_once_leaves_nothing_running(shell, directory, steps):
    earlier = set(threading.enumerate())
    turn = asyncio.create_task(shell.prompt("sleep 600"))
    for _ in range(steps):
        await asyncio.sleep(0)

    await shell.cancel()

    assert (await turn).outcome is Outcome.CANCELLED
    # A thread may still be starting it, and then ends it.
    eventually(lambda: "agent process" not in (each.name for each in set(threading.enumerate()) - earlier))
    eventually(lambda: str(directory) not in (each.info["cwd"] for each in psutil.process_iter(["cwd"])))


async def test_a_vanished_directory_is_named(shell, directory):
    directory.rmdir()

    assert (await shell.prompt("pwd")).error == f"the working directory {directory} no longer exists"
