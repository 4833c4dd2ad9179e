import os
import subprocess
import sys

import pytest

from minionry.agents import catalog
from minionry.config import AgentConfig, UserConfig
from minionry.errors import MinionryError
from tests.support import stand_in_agent
from tests.support.real_agents import REAL_AGENTS, bare_environment

NOTHING = UserConfig()


@pytest.fixture
def path_with(tmp_path):
    """An environment whose PATH holds just these programs, with these scripts."""

    def path_with(*names, **scripts):
        for name, script in {**dict.fromkeys(names, "#!/bin/sh\n"), **scripts}.items():
            (tmp_path / name).write_text(script)
            (tmp_path / name).chmod(0o755)
        return {"PATH": str(tmp_path), "HOME": str(tmp_path)}

    return path_with


def refusal(function, *arguments):
    with pytest.raises(MinionryError) as raised:
        function(*arguments)
    return f"{raised.value.message} | {raised.value.hint}"


def diagnosis(name, environment, config=NOTHING):
    return next(found for found in catalog.diagnose(config, environment) if found.name == name)


def test_the_name_beats_the_default_which_beats_the_first_installed(path_with):
    environment = path_with("claude", "qwen", "gemini")

    assert catalog.choose(None, NOTHING, environment) == "gemini"
    assert catalog.choose(None, UserConfig(default_agent="qwen"), environment) == "qwen"
    assert catalog.choose("shell", UserConfig(default_agent="qwen"), environment) == "shell"


def test_with_no_agent_installed_shell_is_offered_but_not_chosen(path_with):
    assert "--agent shell" in refusal(catalog.choose, None, NOTHING, path_with())


def test_an_unknown_name_lists_the_agents(path_with):
    config = UserConfig(agents={"mine": AgentConfig(command=["x"])})

    assert refusal(catalog.choose, "clod", config, path_with()).endswith(
        "claude, codex, gemini, opencode, qwen, mine, builtin, shell"
    )


def test_a_missing_default_is_not_replaced_by_another_agent(path_with):
    assert refusal(catalog.choose, None, UserConfig(default_agent="gemini"), path_with("qwen")) == (
        "gemini is not installed: gemini is not on PATH | npm install -g @google/gemini-cli"
    )


@pytest.mark.parametrize("name", ["codex", None])
def test_an_agent_without_its_adapter_gets_the_command_that_adds_it(path_with, name):
    assert refusal(catalog.choose, name, NOTHING, path_with("codex")).startswith(
        "codex is installed, but not codex-acp, the adapter that drives it | "
        "npm install -g @agentclientprotocol/codex-acp"
    )


def test_your_own_agent_is_found_under_your_home_but_never_in_the_daemons_directory(path_with, tmp_path, monkeypatch):
    environment = {**path_with("mine"), "PATH": ".:"}
    monkeypatch.chdir(tmp_path)

    def running(*command):
        return UserConfig(agents={"mine": AgentConfig(command=list(command))})

    assert catalog.choose(None, running("~/mine"), environment) == "mine"
    assert "neither on PATH" in refusal(catalog.choose, "mine", running("./mine"), environment)
    assert "neither on PATH" in refusal(catalog.choose, "mine", running("mine"), environment)
    assert "has no command" in refusal(catalog.choose, "mine", running(), environment)


def test_open_prefers_your_own_copy_and_keeps_the_agents_variables(path_with, tmp_path):
    environment = path_with(claude='#!/bin/sh\necho "$CLAUDE_CONFIG_DIR" "$@"\n', **{"claude-agent-acp": ""})
    config = UserConfig(agents={"claude": AgentConfig(env={"CLAUDE_CONFIG_DIR": "/work"})})

    command = catalog.open_command("claude", config, "id", environment)

    assert subprocess.check_output(command, env=environment, text=True) == "/work --resume id\n"


def test_open_says_why_it_cannot(path_with):
    assert "no interface" in refusal(catalog.open_command, "shell", NOTHING, None, path_with())
    assert "no conversation" in refusal(catalog.open_command, "qwen", NOTHING, None, path_with("qwen"))
    assert "npm install" in refusal(catalog.open_command, "gemini", NOTHING, "id", path_with())


def test_the_protocol_library_is_not_imported_before_it_is_needed():
    program = (
        "import sys; from minionry.agents import catalog; from minionry.config import UserConfig;"
        "catalog.diagnose(UserConfig(), {'PATH': ''}); print('acp' in sys.modules)"
    )

    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def test_doctor_names_a_node_that_is_too_old(path_with):
    environment = path_with(node="#!/bin/sh\necho v20.1.0\n", qwen="#!/usr/bin/env node\n")

    qwen, gemini = diagnosis("qwen", environment), diagnosis("gemini", environment)

    assert (qwen.installed, qwen.detail) == (True, "needs Node 22 or newer, and Node 20 is first on PATH")
    assert qwen.fix.startswith("install Node 22")
    assert (gemini.installed, gemini.fix) == (False, "npm install -g @google/gemini-cli")


def test_doctor_tells_your_own_agents_apart_and_does_not_wait_for_ever(path_with, monkeypatch):
    monkeypatch.setattr("minionry.agents.diagnosis.ANSWER_SECONDS", 2)
    arguments = {"fine": [], "out": ["--logged-out"], "stuck": ["--hang-at-start"]}
    agents = {name: AgentConfig(command=[*stand_in_agent.COMMAND, *more]) for name, more in arguments.items()}

    *_, fine, out, stuck, _ = catalog.diagnose(UserConfig(agents=agents), path_with())

    assert (fine.installed, fine.logged_in, fine.fix) == (True, None, None)
    assert (out.logged_in, out.detail) == (False, "version 1.0, not logged in")
    assert "did not answer within 2 seconds" in stuck.detail
    assert "[agents.stuck]" in stuck.fix


@pytest.mark.parametrize("agent", REAL_AGENTS)
def test_doctor_tells_whether_a_real_agent_is_logged_in(agent, environment, model, tmp_path):
    others = {name: AgentConfig(command=[os.devnull]) for name in catalog.KNOWN if name != agent}
    nobody = bare_environment(tmp_path / "new home")

    ready, new = (diagnosis(agent, variables, UserConfig(agents=others)) for variables in (environment, nobody))

    assert (ready.installed, ready.logged_in, ready.fix) == (True, True, None)
    assert new.logged_in is (None if agent == "opencode" else False)
    assert agent == "opencode" or new.fix.startswith(agent)
    assert model.requests == []
