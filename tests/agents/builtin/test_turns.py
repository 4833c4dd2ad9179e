import asyncio
import socket
import stat
from dataclasses import replace
from pathlib import Path

import pytest

from minionry.agents import catalog
from minionry.agents.builtin import endpoint
from minionry.agents.protocol import Outcome, ToolStatus, Usage
from tests.agents.builtin.script import Saying, in_full, on_both_apis, read, refuse
from tests.support.model_apis import Answer, ChatCompletions, Responses
from tests.support.model_server import Call, Fail, Say, Stall, Write
from tests.support.user import write

pytestmark = pytest.mark.anyio


@on_both_apis
async def test_it_works_streams_and_counts_tokens(builtin, model, directory):
    model.when("greet", Write("a/hello.txt", "hé\n"), Say("Added."))
    agent = await builtin()

    reply = await agent.prompt("greet")

    assert (reply.outcome, reply.text, agent.streamed) == (Outcome.COMPLETED, "Added.", "Added.")
    assert reply.usage == Usage(2000, 100, None)
    assert (directory / "a/hello.txt").read_text() == "hé\n"
    assert [(call.kind, call.paths) for call in agent.asked] == [("edit", (directory / "a/hello.txt",))]
    assert [call.status for call in agent.calls] == [ToolStatus.COMPLETED]


@pytest.fixture(autouse=True)
def responses_in_full(monkeypatch):
    stream = Responses.stream
    monkeypatch.setattr(Responses, "stream", lambda *arguments: in_full(stream(*arguments)))


async def test_a_gateway_that_asks_for_openais_newer_api_gets_it(builtin, model):
    refuse(model, lambda request: "messages" in request.body and Fail(400, "For tools, use /v1/responses."))
    model.when("hello", Say("Hi."))

    assert (await (await builtin(model="gpt-6.2-sol")).prompt("hello")).text == "Hi."


@pytest.mark.parametrize(("api", "route"), [("openai", "input"), ("anthropic", "messages")])
async def test_a_key_alone_reaches_the_providers_own_api_and_has_a_price(
    converse, api, route, model, user, monkeypatch
):
    provider = replace(endpoint.PROVIDERS[api], url=model.url)
    monkeypatch.setitem(endpoint.PROVIDERS, api, provider)
    model.when("greet", Write("hello.txt", "hi"), Say("Added."))

    reply = await (await converse("builtin", environment=user.env | {provider.key_variable: "made-up"})).prompt("greet")

    assert (reply.error, reply.text) == (None, "Added.") and reply.usage.dollars > 0
    assert model.requests[-1].model == provider.default_model and route in model.requests[-1].body


async def test_words_arrive_before_the_turn_ends_and_a_stop_keeps_them(builtin, model):
    model.when("look", Saying("Looking.", read("nothing")), stall := Stall())
    agent = await builtin()
    turn = await agent.begin("look", stall.reached.is_set)
    assert agent.streamed == "Looking."

    await agent.cancel()

    assert ((await turn).outcome, (await turn).text) == (Outcome.CANCELLED, "Looking.")
    model.when("again", Say("Yes."))
    assert (await agent.prompt("again")).text == "Yes."
    assert ("assistant", "Looking.") in model.requests[-1].history


async def test_the_model_gets_the_role_and_the_projects_instructions(builtin, model, own_repo):
    own_repo.write({"AGENTS.md": "Use tabs.".encode("utf-16"), "src/AGENTS.md": "No globals."})
    model.when("hello")
    options = {"directory": own_repo / "src", "git_directories": (own_repo / ".git",), "model": "qwen3:8b"}

    await (await builtin(instructions="You review.", **options)).prompt("hello")

    text = model.requests[-1].text
    assert text.index("Use tabs.") < text.index("No globals.") < text.index("You review.")
    assert model.requests[-1].model == "qwen3:8b"


async def test_instructions_that_link_elsewhere_are_not_read(builtin, model, directory, tmp_path):
    write(tmp_path, {"private": "a secret"})
    (directory / "AGENTS.md").symlink_to(tmp_path / "private")
    model.when("hello")

    await (await builtin()).prompt("hello")

    assert "a secret" not in model.requests[-1].text


async def test_without_tools_none_is_offered_or_run(builtin, model, directory):
    bodies, answers = [], [Answer("Sorry."), Answer(tool="write_file", arguments={"file_path": "x", "content": "x"})]
    refuse(model, lambda request: bodies.append(request.body) or answers.pop())
    agent = await builtin(tools=False)

    assert (await agent.prompt("write")).text == "Sorry."
    assert "tools" not in bodies[0] and agent.asked == [] and not (directory / "x").exists()


@on_both_apis
async def test_a_conversation_carries_on_from_a_call_that_a_crash_cut_short(builtin, model, our_home):
    model.when("first", Write("a", "1"))
    before = await builtin(allow=None)
    await before.begin("first", lambda: before.asked)
    (file,) = Path(our_home.root, "conversations").iterdir()
    with file.open("a") as torn:
        torn.write('[{"parts": [{"con')
    model.when("second", Say("Carried on."))

    assert (await (await builtin(session=before.sessions[0])).prompt("second")).text == "Carried on."
    assert (await (await builtin(session=before.sessions[0])).prompt("second")).error is None

    history = model.requests[-1].history
    assert ("user", "first") in history and ("assistant", "Carried on.") in history
    assert "interrupted" in model.requests[-1].tool_results[0]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]


async def test_a_lost_conversation_is_not_replaced_by_a_new_one(builtin, model, our_home):
    model.when("hello")
    first = await builtin()
    await first.prompt("hello")
    catalog.forget(our_home, first.sessions[0])

    reply = await (await builtin(session=first.sessions[0])).prompt("hello")

    assert "cannot read the conversation" in reply.error and len(model.requests) == 1


@on_both_apis
@pytest.mark.parametrize("status", [429, 500, 529])
async def test_a_busy_server_is_tried_again(builtin, model, status):
    failures = [Fail(status)] * 3
    refuse(model, lambda _: failures and failures.pop())
    model.when("hello", Say("Hi."))

    assert (await (await builtin()).prompt("hello")).text == "Hi."
    assert failures == []


@on_both_apis
@pytest.mark.parametrize(
    ("step", "error"),
    [
        (Fail(400, "no such thing"), "(400): no such thing"),
        (Fail(429, "slow down"), "(429): slow down"),
        (Fail(401), "needs a key"),
        (Say("Half", "length"), "cut off"),
        (Say("", "refusal"), "refused"),
        (Say(""), "said nothing"),
    ],
)
async def test_a_bad_ending_is_a_failure(builtin, model, step, error):
    model.when("hello", step)

    reply = await (await builtin()).prompt("hello")

    assert reply.outcome is Outcome.FAILED and error in reply.error and reply.hint
    assert reply.needs_login == (step == Fail(401))


@on_both_apis
@pytest.mark.parametrize(
    "step", [Say("\ud83d"), Call("\ud83d", {}), Write("link", "x"), Fail(400, "\ud83d")], ids=ascii
)
async def test_half_of_an_emoji_reaches_neither_the_transcript_nor_the_saved_conversation(
    builtin, model, directory, step
):
    (directory / "link").symlink_to("caf\udce9")  # a name that is not UTF-8
    model.when("first", step)
    model.when("second", Say("Fine."))
    agent = await builtin()

    reply = await agent.prompt("first")

    shown = [reply.text, reply.error, agent.streamed, *(each for c in agent.calls for each in (c.title, *c.paths))]
    assert "\ufffd".encode() in "".join(map(str, shown)).encode()
    assert (await agent.prompt("second")).text == "Fine."


async def test_a_stream_that_breaks_off_is_not_a_finished_answer(builtin, model, monkeypatch):
    stream = ChatCompletions.stream
    monkeypatch.setattr(ChatCompletions, "stream", lambda *arguments: list(stream(*arguments))[:1])
    model.when("hello", Say("The first half"))

    reply = await (await builtin()).prompt("hello")

    assert (reply.outcome, reply.text) == (Outcome.FAILED, "The first half")


async def test_a_server_that_is_not_running_is_named(builtin):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        reply = await (await builtin({"base_url": f"http://{host}/v1"})).prompt("hello")

    assert f"the connection to {host} failed" in reply.error


async def test_the_cap_stops_the_turn_before_the_next_call(builtin, model, directory):
    model.when("many", *(Write(str(number), "x") for number in range(5)))
    model.when("carry on", Write("more", "x"))
    agent = await builtin({"max_tool_calls": 2})

    reply = await agent.prompt("many")

    assert "after 2 tool calls" in reply.error and "max_tool_calls" in reply.hint
    assert sorted(path.name for path in directory.iterdir()) == ["0", "1"]
    assert (await agent.prompt("carry on")).outcome is Outcome.COMPLETED


async def test_each_of_several_calls_in_one_answer_gets_its_result(builtin, model, monkeypatch):
    def tripled(answer, name, stream=ChatCompletions.stream):
        (_, first), *rest = stream(answer, name)
        delta = first["choices"][0]["delta"]
        delta["tool_calls"] = [{**c, "index": n, "id": f"c{n}"} for c in delta.get("tool_calls", []) for n in range(3)]
        return [(None, first), *rest]

    monkeypatch.setattr(ChatCompletions, "stream", tripled)
    model.when("write", Write("file", "x"))
    model.when("hello")
    agent = await builtin({"max_tool_calls": 2})

    await agent.prompt("write")
    await agent.prompt("hello")

    results = [each for each in model.requests[-1].body["messages"] if each["role"] == "tool"]
    assert [(each["tool_call_id"], each["content"][:5]) for each in results] == [
        ("c0", "Wrote"),
        ("c1", "Wrote"),
        ("c2", "Error"),
    ]


@pytest.mark.parametrize(
    ("api", "complaint", "table"),
    [
        ("openai", "the request exceeds the available context size, try increasing it", {}),
        ("anthropic", "prompt is too long: 9000 tokens > 8000 maximum", {}),
        ("openai", "this must never be needed", {"context_tokens": 8000}),
    ],
)
async def test_a_full_context_gives_up_old_output_and_keeps_the_task(builtin, model, directory, complaint, table):
    write(directory, {str(number): f"file {number}\n" + "some words\n" * 400 for number in range(10)})
    refuse(model, lambda request: len(request.text) > 26_000 and Fail(400, complaint))
    model.when("read them all", *map(read, range(10)), Say("Read."))

    reply = await (await builtin(table)).prompt("read them all")

    first, *_, last = model.requests[-1].tool_results
    assert (reply.error, reply.text) == (None, "Read.")
    assert "left out" in first and last.count("some words") == 400


async def test_a_long_conversation_keeps_its_first_and_latest_prompts(builtin, model):
    model.when("talk", Say("blah " * 500))
    agent = await builtin({"context_tokens": 4000})

    for number in range(12):
        assert (await agent.prompt(f"talk {number}.")).error is None

    text = model.requests[-1].text
    assert "talk 0." in text and "talk 11." in text and "dropped here" in text and len(text) < 12_000


async def test_a_message_that_cannot_fit_fails_and_costs_nothing_of_the_conversation(builtin, model):
    refuse(model, lambda request: len(request.text) > 20_000 and Fail(400, "maximum context length is 5000 tokens"))
    model.when("hello", Say("Remember me."))
    agent = await builtin()
    await agent.prompt("hello")

    assert "does not fit" in (await agent.prompt("x" * 30_000)).error
    assert (await agent.prompt("hello")).error is None
    assert ("assistant", "Remember me.") in model.requests[-1].history


async def test_a_vanished_directory_is_not_made_again(builtin, model, directory):
    model.when("write", stall := Stall(), Write("a/b", "x"))
    turn = await (await builtin()).begin("write", stall.reached.is_set)
    directory.rmdir()
    stall.release.set()

    assert "no longer exists" in (await turn).error and not directory.exists()


async def test_many_at_once_each_write_in_their_own_directory(builtin, model, tmp_path):
    model._server.socket.listen(256)

    async def one(number):
        (folder := tmp_path / f"folder-{number}").mkdir()
        model.when(f"task {number}.", Write("mine", str(number)))
        assert (await (await builtin(directory=folder)).prompt(f"task {number}.")).error is None
        return [path.read_text() for path in folder.iterdir()]

    assert await asyncio.gather(*map(one, range(50))) == [[str(number)] for number in range(50)]
