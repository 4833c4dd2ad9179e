"""Continuing a conversation in the agent's own interface."""

import asyncio
import fcntl
import json
import os
import select
import struct
import subprocess
import termios
import time

import pytest

from minionry.agents import catalog
from minionry.config import UserConfig
from minionry.processes import ProcessTree, tagged
from tests.support.model_server import Say
from tests.support.real_agents import KEY, REAL_AGENTS

WHERE_IS_THE_CURSOR = b"\x1b[6n"


def skip_welcome_screens(agent, home, directory):
    if agent == "claude":
        path = home / ".claude.json"
        answers = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY]},
            "projects": {str(directory): {"hasTrustDialogAccepted": True}},
        }
        path.write_text(json.dumps(json.loads(path.read_text()) | answers))
    if agent == "codex":
        with (home / ".codex/config.toml").open("a") as file:
            file.write(f'[projects."{directory}"]\ntrust_level = "trusted"\n')


def screen_until(wanted, command, directory, environment):
    environment = tagged({**environment, "TERM": "xterm-256color", "GEMINI_CLI_TRUST_WORKSPACE": "true"})
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(command, cwd=directory, env=environment, start_new_session=True, **terminal) as process:
        screen, deadline = b"", time.monotonic() + 60
        try:
            while wanted not in screen and time.monotonic() < deadline and process.poll() is None:
                if select.select([ours], [], [], 0.1)[0]:
                    answered = screen.count(WHERE_IS_THE_CURSOR)
                    screen += os.read(ours, 65_536)
                    os.write(ours, b"\x1b[1;1R" * (screen.count(WHERE_IS_THE_CURSOR) - answered))
        finally:
            ProcessTree.of(process.pid, environment).end()
            os.close(ours)
            os.close(theirs)
    return screen


@pytest.mark.anyio
@pytest.mark.parametrize("agent", REAL_AGENTS)
async def test_the_agents_own_interface_shows_the_conversation(agent, real, model, home, directory, environment):
    model.when("name a fruit", Say("Damson"))
    talk = await real()
    await talk.prompt("name a fruit")
    await talk.close()
    skip_welcome_screens(agent, home, directory)

    command = catalog.open_command(agent, UserConfig(), talk.sessions[0], environment)

    assert b"Damson" in await asyncio.to_thread(screen_until, b"Damson", command, directory, environment)
