"""Any ACP agent, well-behaved or not, played by the stand-in."""

import asyncio
import json
import shutil
import time

import psutil
import pytest

from minionry.agents.protocol import Outcome, Text, ToolStatus, Usage
from minionry.config import AgentConfig, UserConfig
from tests.terminals.support import is_alive

pytestmark = pytest.mark.anyio


def running(pid_file):
    return is_alive(int(pid_file.read_text()))


async def test_a_turn_streams_in_order_and_thoughts_stay_out_of_the_reply(stand_in, directory):
    talk = await stand_in()

    reply = await talk.prompt("think Hm\nsay Writing.\nedit a.txt hello\nrun cat a.txt\nsay Written.")

    assert (reply.outcome, reply.text) == (Outcome.COMPLETED, "Writing.\n\nWritten.")
    assert talk.updates[:2] == [Text("Hm", thought=True), Text("Writing.")]
    assert [call.status for call in talk.updates[2:5]] == [ToolStatus.PENDING, ToolStatus.RUNNING, ToolStatus.COMPLETED]
    assert [(call.paths, call.command) for call in talk.asked] == [((directory / "a.txt",), None), ((), "cat a.txt")]
    assert talk.calls[1].output == "hello\n"


async def test_a_conversation_outlives_its_process_and_is_billed_by_the_turn(stand_in):
    talk = await stand_in(instructions="Be brief.")
    replies = [await talk.prompt("one"), await talk.prompt("two")]
    await talk.close()
    replies.append(await talk.prompt("three"))
    later = await stand_in(instructions="Be brief.", session=talk.sessions[0], dollars_spent=0.03)
    replies.append(await later.prompt("history"))

    assert json.loads(later.streamed) == ["Be brief.\n\none", "two", "three"]
    assert [reply.usage for reply in replies] == [Usage(100, 10, 0.01)] * 4
    assert (len(talk.sessions), len(talk.trees)) == (1, 2)


async def test_the_cost_so_far_is_not_billed_again_when_it_is_not_known(stand_in):
    talk = await stand_in()
    await talk.prompt("one")
    later = await stand_in(session=talk.sessions[0])

    assert [(await later.prompt("more")).usage.dollars for _ in range(2)] == [None, 0.01]


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"inputTokens": 100, "cachedReadTokens": 80, "outputTokens": 10, "totalTokens": 110}, (100, 10)),
        ({"inputTokens": 20, "cachedReadTokens": 80, "outputTokens": 10, "totalTokens": 110}, (100, 10)),
        ({"inputTokens": 100, "outputTokens": 4, "thoughtTokens": 6, "totalTokens": 110}, (100, 10)),
    ],
)
async def test_tokens_count_once_even_in_a_failed_turn(stand_in, usage, expected):
    update = json.dumps({"sessionUpdate": "agent_message_chunk", "_meta": {"usage": usage}})

    reply = await (await stand_in()).prompt(f"send {update}\nfail no luck")

    assert (reply.usage.input_tokens, reply.usage.output_tokens) == expected


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        ("fail the model is down", "mine failed: the model is down"),
        ("logout", "not logged in"),
        ("say No\nstop refusal", "refused"),
        ("say And\nstop max_tokens", "cut off"),
        ("say So\nstop max_turn_requests", "limit on model calls"),
        ("say So\nstop cancelled", "cancelled the turn by itself"),
        ("say So\nstop sunspots", "sunspots"),
        ("stop end_turn", "without saying or doing anything"),
        ("say Half\ncrash", "exited with status 3. It last printed:\nthe stand-in crashed on purpose"),
        ("spawn pid\ncrash", "exited with status 3"),
        ("run kill -9 $PPID", "was killed by SIGKILL"),
        ('print {"jsonrpc": "2.0", "id": 2, "res\nhang', "not ACP"),
        ('print {"jsonrpc": "2.0", "id": 2, "error": "no object"}\nhang', "not ACP"),
        ("print noise\n" * 1000 + "hang", "not ACP"),
    ],
    ids=lambda text: text[:30],
)
async def test_a_failure_names_its_cause_and_the_next_turn_works(stand_in, directory, prompt, cause):
    talk = await stand_in()
    await talk.prompt("say hello")

    reply = await talk.prompt(prompt)

    assert reply.outcome is Outcome.FAILED
    assert cause in reply.error
    assert reply.hint
    assert all(call.status is ToolStatus.FAILED for call in talk.calls)
    assert not ((directory / "pid").exists() and running(directory / "pid"))
    assert json.loads((await talk.prompt("history")).text) == ["say hello", prompt]


async def test_a_turn_that_ends_at_a_denial_has_failed(stand_in, directory):
    reply = await (await stand_in(allow=False)).prompt("say Let me see.\nrun touch ran")

    assert (reply.outcome, reply.error) == (Outcome.FAILED, "mine stopped because it was denied: touch ran")
    assert not (directory / "ran").exists()


async def test_half_of_an_emoji_is_replaced_wherever_it_comes(stand_in, directory):
    cut, mended = "😀 \ud83d!", "😀 \ufffd!"
    words = {"sessionUpdate": "agent_message_chunk", "content": {"text": cut}}
    call = {"kind": "edit", "title": cut, "locations": [{"path": cut}]}
    refusal = {"jsonrpc": "2.0", "id": 2, "error": {"code": 1, "message": cut}}
    talk = await stand_in()

    reply = await talk.prompt(f"send {json.dumps(words)}\nask {json.dumps(call)}\nprint {json.dumps(refusal)}\nhang")

    assert reply.text.startswith(mended) and reply.error == f"mine failed: {mended}"
    assert [(call.title, call.paths) for call in talk.asked] == [(mended, (directory / mended,))]


async def test_banners_odd_updates_long_lines_and_floods_do_no_harm(stand_in):
    odd = '{"sessionUpdate": "tool_call", "kind": [], "status": {}, "locations": 3, "content": [1], "_meta": 4}'
    talk = await stand_in()

    reply = await talk.prompt(f"print Welcome!\nprint [1]\nflood 1 3000000\nflood 5000 100\nsend {odd}")

    assert reply.outcome is Outcome.COMPLETED
    assert reply.text == talk.streamed == "x" * 3_500_000


@pytest.mark.parametrize(
    ("fields", "kind", "paths", "command", "arguments"),
    [
        ({"kind": "move", "rawInput": {"source": "a", "destination": "/b"}}, "move", ["a", "/b"], None, ""),
        ({"kind": "edit", "content": [{"type": "diff", "path": "a"}]}, "edit", ["a"], None, ""),
        ({"kind": "edit", "locations": [{"path": "l/../a"}]}, "edit", ["a", "l/../a"], None, ""),
        ({"kind": "edit", "title": None, "rawInput": {"patch": "?"}}, "edit", [], None, '{"patch": "?"}'),
        ({"kind": "execute", "rawInput": {"command": ["rm", "a b"]}}, "execute", [], "rm 'a b'", ""),
        ({"kind": "execute", "title": "ls"}, "execute", [], None, ""),
        ({"kind": "novel", "rawInput": {"command": "ls"}}, "other", [], None, '{"command": "ls"}'),
    ],
)
async def test_a_request_says_what_is_known_and_guesses_nothing(
    stand_in, directory, fields, kind, paths, command, arguments
):
    talk = await stand_in()

    await talk.prompt(f"ask {json.dumps(fields)}")

    (call,) = talk.asked
    assert (call.kind, call.command, call.input) == (kind, command, arguments)
    assert list(call.paths) == [directory / path for path in paths]
    assert call.title


@pytest.mark.parametrize("way", ["cancel", "close"])
@pytest.mark.parametrize("step", ["hang", "freeze", "flood 100000000", "run sleep 600"])
async def test_stopping_is_quick_and_ends_everything(stand_in, directory, way, step):
    talk = await stand_in()
    turn = await talk.begin(f"spawn pid\nsay Started\n{step}", lambda: talk.streamed)
    await asyncio.sleep(0.05)
    started = time.monotonic()

    await getattr(talk, way)()
    reply = await turn

    assert time.monotonic() - started < 15
    assert reply.outcome is Outcome.CANCELLED
    assert reply.text.startswith("Started")
    assert talk.processes == []
    assert not running(directory / "pid")
    assert (await talk.prompt("say Back")).text == "Back"


async def test_cancelling_withdraws_an_open_question(stand_in, directory):
    talk = await stand_in(allow=None)
    turn = await talk.begin("edit a.txt", lambda: talk.asked)

    await talk.cancel()

    assert (await turn).outcome is Outcome.CANCELLED
    assert talk.withdrawn == talk.asked
    assert not (directory / "a.txt").exists()


async def test_a_crash_withdraws_an_open_question(stand_in):
    talk = await stand_in(allow=None)
    turn = await talk.begin("edit a.txt", lambda: talk.asked)

    psutil.Process(talk.trees[0].pid).kill()

    assert (await turn).outcome is Outcome.FAILED
    assert talk.withdrawn == talk.asked


async def test_cancelling_the_task_of_a_turn_leaves_nothing_running(stand_in):
    talk = await stand_in()
    turn = await talk.begin("say Started\nhang", lambda: talk.streamed)

    turn.cancel()

    with pytest.raises(asyncio.CancelledError):
        await turn
    assert talk.processes == []


async def test_an_agent_that_never_gets_ready_times_out_or_can_be_cancelled(stand_in, monkeypatch):
    talk = await stand_in("--hang-at-start")
    turn = await talk.begin("hello", lambda: talk.trees)
    await talk.cancel()
    assert (await turn).outcome is Outcome.CANCELLED
    monkeypatch.setattr("minionry.agents.acp.agent.START_SECONDS", 1.5)

    reply = await talk.prompt("hello")

    assert (
        reply.error == "mine was not ready after 1.5 seconds. It last printed:\nwaiting for something that never comes"
    )
    assert talk.processes == []


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["no-such-program"], "neither on PATH"),
        (["sh", "-c", "echo 'Usage: other-tool FILE'; exit 2"], "status 2. It last printed:\nUsage: other-tool FILE"),
        (["yes"], "not ACP"),
        (["cat"], "Method not found"),
        (["sh", "-c", "exec >&-; sleep 600"], "closed its output"),
    ],
)
async def test_a_program_that_is_no_agent_is_a_failure(converse, command, cause):
    talk = await converse("mine", UserConfig(agents={"mine": AgentConfig(command=command)}))

    reply = await talk.prompt("hello")

    assert reply.outcome is Outcome.FAILED
    assert cause in reply.error
    assert talk.processes == []


async def test_an_agent_that_keeps_no_conversations_survives_a_cancel_but_not_a_close(stand_in, monkeypatch):
    monkeypatch.setattr("minionry.agents.acp.agent._CANCEL_SECONDS", 30)  # one that is slow to obey is ended
    talk = await stand_in("--no-load")
    turn = await talk.begin("say Started\nhang", lambda: talk.streamed)
    await talk.cancel()
    await turn
    assert json.loads((await talk.prompt("history")).text) == ["say Started\nhang"]
    await talk.close()

    assert "does not keep conversations" in (await talk.prompt("history")).error


async def test_the_role_is_not_lost_when_the_first_turn_fails(stand_in):
    talk = await stand_in(instructions="Be brief.")
    await talk.prompt("logout")
    assert talk.sessions == []

    assert (await talk.prompt("hello")).text == "heard: Be brief.\n\nhello"


async def test_model_mode_and_variables_apply_again_in_a_new_process(stand_in, directory):
    talk = await stand_in(model="Large", mode="auto", env={"FRUIT": "plum"})
    assert (await talk.prompt("env FRUIT")).text == "plum"
    await talk.close()

    reply = await talk.prompt("settings")

    assert json.loads(reply.text) == {"model": "large", "mode": "auto", "directory": str(directory)}


async def test_an_unknown_mode_lists_the_choices(stand_in):
    reply = await (await stand_in(mode="wild")).prompt("hello")

    assert (reply.outcome, reply.error) == (Outcome.FAILED, 'mine has no mode "wild" (it has: default, auto)')


async def test_a_vanished_directory_fails_the_turn_until_it_is_back(stand_in, directory):
    talk = await stand_in()

    during = await talk.prompt('run rmdir "$PWD"\nsay Done')
    after = await talk.prompt("say hello")

    assert during.error == after.error == f"the working directory {directory} no longer exists"
    directory.mkdir()
    assert (await talk.prompt("edit a.txt")).outcome is Outcome.COMPLETED
    shutil.move(directory, directory.with_name("moved"))
    directory.mkdir()
    await talk.prompt("edit b.txt")
    assert [path.name for path in directory.iterdir()] == ["b.txt"]


async def test_many_turns_leak_no_files(stand_in):
    talk = await stand_in()
    await talk.prompt("crash")
    before = psutil.Process().num_fds()

    for prompt in ["say hello", "crash"] * 5:
        await talk.prompt(prompt)

    async with asyncio.timeout(30):
        while psutil.Process().num_fds() > before:  # the loop closes a pipe in its own time
            await asyncio.sleep(0.01)
