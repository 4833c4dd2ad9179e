import codecs
import os
import stat

import pytest

from minionry import sandbox
from minionry.agents.protocol import Outcome, ToolStatus
from tests.agents.builtin.script import delete, edit, grep, read
from tests.support.machine import lacking, need
from tests.support.model_server import Call, Run, Write
from tests.support.user import contents, write

pytestmark = pytest.mark.anyio


@pytest.fixture
def sandboxed(user):
    if not sandbox.available(user.env):
        lacking("a sandbox that works")


async def test_files_are_listed_read_searched_and_deleted(results, own_repo):
    own_repo.write({"src/new.py": "x = 12\r\n", "src/é.txt": "X = 34\n", "ignored/x.py": "x = 56\n"})
    steps = [Call("list_files", {"path": "src"}), read("src/new.py"), grep(r"x = \d", ignore_case=True)]
    steps += [grep("= ", glob="*.py", include_ignored=True), grep("hello", path="src"), delete("src/new.py")]

    assert await results(*steps, directory=own_repo.path) == [
        "app.py\nnew.py\né.txt",
        "1\tx = 12",
        "src/new.py:1:x = 12\nsrc/é.txt:1:X = 34",
        "ignored/x.py:1:x = 56\nsrc/new.py:1:x = 12",
        "Nothing matches.",
        "Deleted src/new.py.",
    ]
    assert not (own_repo / "src/new.py").exists()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nb\nc", b"A\nB\nB\nc"),
        (codecs.BOM_UTF8 + b"a\r\nb\r\nc\r\n", codecs.BOM_UTF8 + b"A\r\nB\r\nB\r\nc\r\n"),
        ("a\r\nb\r\n".encode("utf-16"), "A\r\nB\r\nB\r\n".encode("utf-16")),
        (b"\xe9\n\na\r\nb\rc\n", b"\xe9\n\nA\r\nB\r\nB\rc\n"),
    ],
)
async def test_an_edit_keeps_line_ends_encoding_and_mode(results, directory, before, after):
    write(directory, {"file": before})
    (directory / "file").chmod(0o751)

    await results(read("file"), edit("file", "a\nb", "A\nB\nB"))

    assert contents(directory) == {"file": (stat.filemode(stat.S_IFREG | 0o751), after)}


async def test_rewriting_keeps_them_too_and_spares_a_hard_link(results, directory, tmp_path):
    write(tmp_path, {"cached": codecs.BOM_UTF8 + b"old\r\n"})
    os.link(tmp_path / "cached", directory / "file")

    await results(Write("file", "new\n"))

    assert (directory / "file").read_bytes() == codecs.BOM_UTF8 + b"new\r\n"
    assert b"old" in (tmp_path / "cached").read_bytes()


async def test_a_call_that_cannot_work_is_explained_to_the_model(results, directory):
    write(directory, {"file": "a a", "picture": b"\x89\0", "folder/x": ""})
    os.mkfifo(directory / "pipe")
    explained = {
        "2 times": edit("file", "a", "b"),
        "not in the file": edit("file", "z", "b"),
        "not a text file": read("picture"),
        "not an ordinary file": read("pipe"),
        "No such file": read("missing"),
        "not empty": delete("folder"),
        "it is a folder": Write("folder", ""),
        "file_path: Field required": Call("read_file", {}),
        "not a JSON object": Call("read_file", "file"),
        "there is no tool fly": Call("fly", {}),
        "parenthesis": grep("("),
    }

    told = await results(*explained.values(), edit("file", "a", "b", replace_all=True))

    assert [words for words, result in zip(explained, told, strict=False) if words not in result] == []
    assert (directory / "file").read_text() == "b b"


async def test_file_tools_stay_in_the_directory_and_out_of_git(results, directory, tmp_path):
    beside = directory.with_name(directory.name + "2")
    write(beside, {"file": "secret"})
    write(directory, {".git/config": "secret", "sub/.git": "secret"})
    for name, target in {"out": beside, "link": beside / "file", "dangling": beside / "new", "git": ".git"}.items():
        (directory / name).symlink_to(target)
    before = contents(beside), contents(directory)
    outside = [f"../{beside.name}/file", beside / "file", "out/file"]
    steps = [
        step for path in outside for step in (read(path), Write(path, "x"), delete(path), grep("s", path=str(path)))
    ]
    steps += [read("link"), Write("dangling", "x"), Call("list_files", {"path": "out"}), grep("s", glob="../*/file")]
    steps += [Write(path, "x") for path in (".git/hooks/pre-commit", ".GIT/config", "git/config", "sub/.git")]
    steps += [edit(".git/config", "secret", "x"), delete(".git/config"), delete(".")]

    *refused, found, through = await results(*steps, grep("secret"), grep("secret", glob="out/*"))

    assert [result for result in refused if not result.startswith("Error: ")] == []
    assert found == through == "Nothing matches."
    assert (contents(beside), contents(directory)) == before


async def test_deleting_a_link_leaves_what_it_points_to(results, directory):
    write(directory, {"file": ""})
    (directory / "link").symlink_to("file")

    await results(delete("link"))

    assert os.listdir(directory) == ["file"]


async def test_minionrys_own_files_are_hidden_even_inside_the_directory(results, user):
    write(user.home, {"token": "secret"})

    refused, found = await results(read(user.home / "token"), grep("secret"), directory=user.root)

    assert "private to Minionry" in refused and found == "Nothing matches."


async def test_a_link_put_in_the_way_during_approval_is_not_followed(builtin, model, directory, tmp_path):
    class Swapping(list):
        def append(self, call):
            (directory / "sub").symlink_to(tmp_path)

    model.when("write", Write("sub/escaped", "x"))
    agent = await builtin()
    agent.asked = Swapping()

    await agent.prompt("write")

    assert agent.calls[0].status is ToolStatus.FAILED and not (tmp_path / "escaped").exists()


async def test_a_denial_is_told_to_the_model_and_nothing_happens(results, directory):
    write(directory, {"file": "a"})
    before = contents(directory)

    told = await results(Write("new", "x"), edit("file", "a", "b"), delete("file"), Run("touch ran"), allow=False)

    assert ["denied" in result for result in told] == [True] * 4
    assert contents(directory) == before


async def test_output_is_bounded_and_keeps_its_end(results, directory):
    write(directory, {"long": "line\n" * 50_000, "wide": "x" * 1_000_000})

    told = await results(Run("seq 500000; exit 3"), read("long", line_count=50_000), read("wide"), grep("line|x"))

    assert all(len(result) < 30_100 for result in told)
    assert "status 3" in told[0] and told[0].endswith("500000\n") and "set first_line to" in told[1]


async def test_a_command_is_confined_can_commit_and_does_not_get_the_key(builtin, model, own_repo, user, sandboxed):
    write(user.home, {"token": "the token"})
    command = f"env; cat {user.home}/token; touch ../escaped; git commit -qm Mine --allow-empty"
    model.when("commit", Run(command))
    table = {"env": {"OPENAI_API_KEY": "made-up-key-1", "COPY": "made-up-key-1", "MINE": "kept"}}
    place = {"directory": own_repo.path, "git_directories": (own_repo / ".git",)}
    agent = await builtin(table, {"ANTHROPIC_API_KEY": "made-up-key-2"}, **place)

    await agent.prompt("commit")

    (output,) = model.requests[-1].tool_results
    assert [(call.kind, call.command, call.sandboxed) for call in agent.asked] == [("execute", command, True)]
    assert "MINE=kept" in output and "made-up-key" not in output and "the token" not in output
    assert own_repo.git("log", "-1", "--format=%s") == "Mine" and not (own_repo / "../escaped").exists()


async def test_without_a_sandbox_a_command_says_so(builtin, model, tmp_path):
    (tmp_path / "sleep").symlink_to(need("sleep"))
    model.when("run", Run("sleep 600 & echo ran"))
    agent = await builtin(environment={"PATH": str(tmp_path)})

    await agent.prompt("run")

    assert not agent.asked[0].sandboxed and agent.calls[0].output == "ran\n" and agent.processes == []


async def test_a_command_that_hangs_is_ended(results):
    (told,) = await results(Call("bash", {"command": "echo started; sleep 600", "timeout_seconds": 1}))

    assert "ended after 1 seconds" in told and "started" in told


async def test_a_command_runs_once_although_a_socket_goes_as_its_sandbox_is_set_up(results, directory, fleeting_socket):
    (told,) = await results(Call("bash", {"command": "echo ran | tee -a times"}))

    assert told == (directory / "times").read_text() == "ran\n" and not fleeting_socket.exists()


async def test_stopping_ends_the_command_and_withdraws_a_question(builtin, model, directory):
    model.when("sleep", Run("touch started; sleep 600"))
    running, waiting = await builtin(), await builtin(allow=None)
    turns = [await running.begin("sleep", (directory / "started").exists)]
    turns += [await waiting.begin("sleep", lambda: waiting.asked)]

    await running.cancel()
    await waiting.close()

    assert [(await turn).outcome for turn in turns] == [Outcome.CANCELLED] * 2
    assert running.processes == [] and waiting.withdrawn and os.listdir(directory) == ["started"]
    assert running.calls[0].status is waiting.calls[0].status is ToolStatus.FAILED
