"""What only one of the real agents does."""

import json

import pytest

from minionry.agents.protocol import Outcome
from tests.support.model_server import Call, Patch, Run, Say, Write
from tests.support.real_agents import real_agent

pytestmark = pytest.mark.anyio


def only(*names):
    return pytest.mark.parametrize("agent", [real_agent(name) for name in names])


def change_opencode_settings(home, **changes):
    path = home / ".config/opencode/opencode.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@only("codex")
@pytest.mark.parametrize("its_model", ["gpt-6.2-sol", "one-with-plain-tools"])
async def test_a_patch_names_every_file_and_both_ends_of_a_move(real, model, directory, home, its_model):
    settings = home / ".codex/config.toml"
    settings.write_text(settings.read_text().replace("gpt-6.2-sol", its_model))
    for name in ("old", "gone", "kept"):
        (directory / name).write_text("one\n")
    lines = [
        *("*** Update File: old", "*** Move to: .claude/moved", "@@", "-one", "+two"),
        *("*** Update File: kept", "@@", "-one", "+three"),
        *("*** Delete File: gone", "*** Add File: a/b/new", "+new", ""),
    ]
    model.when("patch", Patch("\n".join(lines)), Say("Patched."))
    talk = await real()

    reply = await talk.prompt("patch")

    assert reply.text == "Patched."
    (call,) = talk.asked
    assert call.kind == "edit"
    assert set(call.paths) == {directory / name for name in ("old", ".claude/moved", "kept", "gone", "a/b/new")}
    files = {name: (directory / name) for name in ("old", ".claude/moved", "kept", "gone", "a/b/new")}
    contents = {name: path.read_text() for name, path in files.items() if path.exists()}
    assert contents == {".claude/moved": "two\n", "kept": "three\n", "a/b/new": "new\n"}, model.requests[
        -1
    ].tool_results


@only("codex")
async def test_codex_reads_freely_but_writes_nothing_unasked(real, model, directory):
    (directory / "notes").write_text("plums\n")
    model.when(
        "go", Run("cat notes", sandboxed=True), Run("touch new .git/hooks/new", sandboxed=True), Run("cat notes")
    )
    talk = await real(git_directories=(directory / ".git",))

    await talk.prompt("go")

    assert "plums" in model.requests[-1].tool_results[0]
    assert not (directory / "new").exists()
    assert not (directory / ".git/hooks/new").exists()
    assert [(call.kind, call.command) for call in talk.asked] == [("execute", "cat notes")]


@only("claude")
async def test_a_path_under_the_home_folder_is_not_taken_for_one_inside(real, model, home):
    model.when("go", Call("Write", {"file_path": "~/.profile", "content": "x"}))
    talk = await real(allow=False)

    await talk.prompt("go")

    assert home / ".profile" in talk.asked[0].paths


@only("claude", "gemini", "opencode", "qwen")
async def test_a_change_to_an_existing_file_names_it(agent, real, model, directory):
    path = directory / "a.txt"
    path.write_text("one\n")
    change = {"file_path": str(path), "old_string": "one", "new_string": "two"}
    steps = {
        "claude": [Call("Read", {"file_path": str(path)}), Call("Edit", change)],
        "gemini": [Call("replace", {**change, "instruction": "Count on"})],
        "opencode": [Call("edit", {"filePath": str(path), "oldString": "one", "newString": "two"})],
        "qwen": [Call("read_file", {"file_path": str(path)}), Call("edit", change)],
    }
    model.when("change it", *steps[agent])
    talk = await real()

    await talk.prompt("change it")

    assert [(call.kind, call.paths) for call in talk.asked] == [("edit", (path,))]
    assert path.read_text() == "two\n"


@only("claude", "qwen")
async def test_a_sub_agents_requests_reach_us_too(agent, real, model, directory):
    task = {"description": "Help", "prompt": "be the helper", "subagent_type": "general-purpose"}
    model.when("delegate", Call("Agent" if agent == "claude" else "agent", {**task, "run_in_background": False}))
    model.when("be the helper", Run("touch helped"), Say("I helped."))
    talk = await real()

    reply = await talk.prompt("delegate")

    assert (reply.outcome, reply.text) == (Outcome.COMPLETED, "Done.")
    assert "touch helped" in [call.command for call in talk.asked]
    assert (directory / "helped").exists()


@only("opencode")
@pytest.mark.parametrize("settings", [{"tools": {"bash": False}}, {"permission": {"*": "deny", "edit": "ask"}}])
async def test_a_tool_that_the_user_switched_off_stays_off(real, model, home, settings):
    change_opencode_settings(home, **settings, command={"long": {"template": "x" * 500_000}})
    model.when("go", Write("a.txt", "x"))
    talk = await real()

    assert (await talk.prompt("go")).outcome is Outcome.COMPLETED

    assert "bash" not in model.requests[-1].tools
    assert [call.kind for call in talk.asked] == ["edit"]


@only("opencode")
async def test_an_opencode_patch_names_both_ends_of_a_move(real, model, directory, home):
    settings = home / ".config/opencode/opencode.json"
    settings.write_text(settings.read_text().replace("first", "gpt-5"))  # the models that get the patch tool
    (directory / "old").write_text("one\n")
    patch = "*** Update File: old\n*** Move to: .qwen/moved\n@@\n-one\n+two\n*** Add File: new\n+new\n"
    model.when("patch", Call("apply_patch", {"patchText": f"*** Begin Patch\n{patch}*** End Patch"}))
    talk = await real()

    await talk.prompt("patch")

    (call,) = talk.asked
    assert (call.kind, set(call.paths)) == ("edit", {directory / name for name in ("old", ".qwen/moved", "new")})


@only("opencode")
async def test_broken_opencode_settings_are_reported_not_passed_over(real, home):
    change_opencode_settings(home, permission={"bash": "perhaps"})

    reply = await (await real()).prompt("go")

    assert reply.outcome is Outcome.FAILED
    assert "permission" in reply.error
