"""The programs that users run, with only the model scripted."""

import asyncio
import json
import subprocess
import time
import uuid
from contextlib import suppress

import psutil
import pytest

from minionry.agents.protocol import Outcome, ToolStatus
from tests.support.machine import eventually
from tests.support.model_server import INPUT_TOKENS, OUTPUT_TOKENS, Fail, Run, Say, Stall, Write
from tests.support.real_agents import OTHER_MODEL, REAL_AGENTS, bare_environment
from tests.terminals.support import is_alive

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("agent", REAL_AGENTS)]

SETTINGS = {
    "claude": ".claude/settings.json",
    "codex": ".codex/config.toml",
    "gemini": ".gemini/settings.json",
    "opencode": ".config/opencode/opencode.json",
    "qwen": ".qwen/settings.json",
}


async def test_it_edits_and_runs_after_asking_about_exactly_that(agent, real, model, directory):
    command = f"touch 'b c' && echo \"it's ${{LANG}}\" > lang.txt\ncat lang.txt; echo {'long ' * 100}> long.txt"
    model.when("do the work", Write("new/a é.txt", "hi\n"), Run(command), Say("All done."))
    talk = await real(instructions="You are the tidy one.")

    reply = await talk.prompt("do the work")

    assert (reply.outcome, reply.text, talk.streamed) == (Outcome.COMPLETED, "All done.", "All done.")
    assert (directory / "new/a é.txt").read_text() == "hi\n"
    assert (directory / "b c").exists()
    edit, run = talk.asked
    assert (edit.kind, edit.paths, edit.command) == ("edit", (directory / "new/a é.txt",), None)
    assert (run.kind, run.command) == ("execute", command)
    assert [call.status for call in talk.calls] == [ToolStatus.COMPLETED] * 2
    assert "it's C.UTF-8" in talk.calls[1].output
    assert "You are the tidy one." in model.requests[0].text
    counted = 1 if agent == "opencode" else 3  # it reports only the last model call
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (counted * INPUT_TOKENS, counted * OUTPUT_TOKENS)
    assert (reply.usage.dollars is not None) == (agent in ("claude", "opencode"))


async def test_what_is_denied_does_not_happen(agent, real, model, directory, home):
    model.when("run it", Run("touch ran"), Say("I was not allowed."))
    model.when("write inside", Write(".minionry/config.toml", "x\n"), Say("I was not allowed."))
    model.when("write outside", Write(home / "outside.txt", "x\n"), Say("I was not allowed."))
    talk = await real(allow=False)

    reply = await talk.prompt("run it")

    if agent in ("claude", "gemini"):
        assert (reply.outcome, reply.text) == (Outcome.COMPLETED, "I was not allowed.")
    else:
        assert (reply.outcome, reply.error) == (Outcome.FAILED, f"{agent} stopped because it was denied: touch ran")
    await talk.prompt("write inside")
    assert talk.asked[-1].paths == (directory / ".minionry/config.toml",)
    await talk.prompt("write outside")
    if agent != "gemini":  # which refuses by itself
        assert home / "outside.txt" in talk.asked[-1].paths
    assert [path.name for path in directory.iterdir()] == [".git"]
    assert not (home / "outside.txt").exists()


async def test_a_failing_model_is_a_failure_and_the_conversation_goes_on(agent, real, model):
    model.when("say hello", Say("Hello."))
    model.when("break", Fail(400, "the model is unwell"))
    model.when("bad key", Fail(401, "the key is wrong"))
    model.when("refuse", Say("No", "refusal"))
    model.when("ramble", Say("And then", "length"))
    talk = await real()
    assert (await talk.prompt("say hello")).outcome is Outcome.COMPLETED

    broken = await talk.prompt("break")

    assert broken.outcome is Outcome.FAILED
    assert "the model is unwell" in broken.error
    # The other agents pass these on as ordinary answers.
    noticed = {"claude": ["refuse", "ramble"], "codex": ["refuse", "ramble"], "opencode": ["refuse"]}
    assert ("the key is wrong" if agent == "opencode" else "key was refused") in (await talk.prompt("bad key")).error
    for prompt in noticed.get(agent, []):
        assert (await talk.prompt(prompt)).outcome is Outcome.FAILED, prompt
    again = await talk.prompt("say hello")
    assert (again.outcome, again.text) == (Outcome.COMPLETED, "Hello.")


def has_stored(agent, home, words):
    """Agents write their transcripts in the background."""
    files = home.rglob("*.db*" if agent == "opencode" else "*.json*")
    return any(file.is_file() and words in file.read_bytes() for file in files)


@pytest.mark.parametrize("ending", ["closed", "killed"])
async def test_a_new_process_remembers_still_asks_and_repeats_nothing(agent, real, model, directory, home, ending):
    model.when("remember plums", *(Write(f"{n}.txt", "x\n") for n in range(6)), Say("Plums noted."))
    model.when("carry on", *(Write(f"{n}.md", "x\n") for n in range(6)), Say("Carried on."))
    before = await real(instructions="You are the tidy one.")
    first = await before.prompt("remember plums")
    if ending == "killed":
        await asyncio.to_thread(eventually, lambda: has_stored(agent, home, b"Plums noted."))
        for process in before.processes:
            with suppress(psutil.NoSuchProcess):  # it left with its parent
                process.kill()
    await before.close()
    (session,) = before.sessions

    after = await real(session=session, instructions="You are the tidy one.", dollars_spent=first.usage.dollars)
    second = await after.prompt("carry on")

    assert (second.outcome, second.text, after.streamed) == (Outcome.COMPLETED, "Carried on.", "Carried on.")
    assert len(after.asked) == len(after.calls) == 6
    assert "Plums noted." in model.requests[-1].text
    assert model.requests[-1].text.count("You are the tidy one.") == 1
    assert second.usage == first.usage


async def test_a_lost_conversation_is_not_replaced_by_a_new_one(real, model):
    model.when("carry on", Say("With what?"))
    talk = await real(session=str(uuid.uuid4()))

    reply = await talk.prompt("carry on")

    assert reply.outcome is Outcome.FAILED
    assert "cannot continue conversation" in reply.error
    assert (model.requests, talk.sessions, talk.processes) == ([], [], [])


async def test_cancelling_ends_its_command_and_keeps_the_conversation(real, model, directory):
    stall = Stall()
    model.when("take your time", Run("sh -c 'echo $$ > pid.part; mv pid.part pid; exec sleep 100'"))
    model.when("think hard", stall)
    model.when("say hello", Say("Hello."))
    talk = await real()
    turn = await talk.begin("take your time", (directory / "pid").exists)
    sleeper = int((directory / "pid").read_text())
    assert is_alive(sleeper)

    started = time.monotonic()
    await talk.cancel()

    assert (await turn).outcome is Outcome.CANCELLED
    assert time.monotonic() - started < 20
    assert not is_alive(sleeper)
    turn = await talk.begin("think hard", stall.reached.is_set)
    await talk.cancel()
    assert (await turn).outcome is Outcome.CANCELLED
    assert (await talk.prompt("say hello")).text == "Hello."
    assert "take your time" in model.requests[-1].text


async def test_a_minions_model_and_mode_are_used_and_the_users_stay(agent, real, model, environment, directory):
    wanted, in_requests = OTHER_MODEL[agent]
    modes = {"claude": "acceptEdits", "codex": "workspace-write", "gemini": "autoEdit", "qwen": "auto-edit"}
    mode = modes.get(agent, "plan")
    environment["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    model.when("write it", Say("A plan.") if mode == "plan" else Write("a.txt", "x\n"))
    model.when("say hello", Say("Hello."))
    talk = await real(model=wanted, mode=mode, allow=False)

    assert (await talk.prompt("write it")).outcome is Outcome.COMPLETED

    assert in_requests in model.requests[-1].model
    assert talk.asked == []
    assert (directory / "a.txt").exists() if mode != "plan" else "plan mode" in model.requests[-1].text.lower()
    await talk.close()
    await (await real()).prompt("say hello")
    assert in_requests not in model.requests[-1].model


async def test_an_unknown_model_lists_the_choices(agent, real, model):
    reply = await (await real(model="no-such-model")).prompt("hello")

    assert reply.outcome is Outcome.FAILED
    assert OTHER_MODEL[agent][0] in reply.error
    assert model.requests == []


async def test_without_a_login_it_says_how_to_log_in(agent, real, tmp_path):
    if agent == "opencode":
        pytest.skip("opencode needs no login: it falls back to free models on the internet")
    talk = await real(environment=bare_environment(tmp_path / "new home"))

    reply = await talk.prompt("hello")

    assert reply.outcome is Outcome.FAILED
    assert "not logged in" in reply.error
    assert reply.hint.startswith(agent)
    assert (talk.sessions, talk.processes) == ([], [])


def add_rules(agent, home):
    """Allow `touch` and deny `mkdir`, the way that the agent's manual says."""
    if agent == "codex":
        path = home / ".codex/rules/default.rules"
        rules = (("touch", "allow"), ("mkdir", "forbidden"))
        text = "".join(f'prefix_rule(pattern=["{name}"], decision="{decision}")\n' for name, decision in rules)
    elif agent == "gemini":
        path = home / ".gemini/policies/mine.toml"
        rule = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "{}"\ndecision = "{}"\npriority = 100\n'
        text = rule.format("touch", "allow") + rule.format("mkdir", "deny")
    else:
        path = home / SETTINGS[agent]
        rules = {"permissions": {"allow": ["Bash(touch *)"], "deny": ["Bash(mkdir *)"]}}
        if agent == "opencode":
            rules = {"permission": {"bash": {"touch *": "allow", "mkdir *": "deny"}}}
        text = json.dumps((json.loads(path.read_text()) if path.exists() else {}) | rules)
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


async def test_the_users_own_allow_and_deny_rules_hold(agent, real, model, home, directory):
    add_rules(agent, home)
    model.when("go", Run("touch allowed", sandboxed=True), Run("cp allowed asked"), Run("mkdir denied"))
    talk = await real()

    await talk.prompt("go")

    assert [call.command for call in talk.asked] == ["cp allowed asked"]
    assert sorted(path.name for path in directory.iterdir()) == [".git", "allowed", "asked"]
    assert len(model.requests[-1].tool_results) == 3


async def test_it_can_commit_in_a_worktree(agent, real, model, directory, environment):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", directory, *arguments], env=environment, text=True)

    worktree = directory.parent / "tree"
    git("commit", "-q", "--allow-empty", "-m", "First")
    git("worktree", "add", "-q", "-b", "work", worktree)
    model.when("commit", Write("a.txt", "x\n"), Run("git add a.txt && git commit -m Second", sandboxed=True))
    talk = await real(
        directory=worktree,
        git_directories=(directory / ".git", directory / ".git/worktrees/tree"),
        mode="workspace-write" if agent == "codex" else None,  # the mode in which it commits inside its sandbox
    )

    await talk.prompt("commit")

    assert git("log", "-1", "--format=%s", "work") == "Second\n", model.requests[-1].tool_results
