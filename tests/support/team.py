"""Having a stand-in minion use the team's tools."""

import json
from pathlib import Path

from tests.support import stand_in_agent
from tests.support.machine import eventually


def with_settings(user, text=""):
    user.configure(f'default_agent = "stand-in"\n{text}\n{stand_in_agent.CONFIG}')


def step(tool, **arguments):
    return f"call {tool} {json.dumps(arguments)}"


def uses(repo, minion, tool, **arguments):
    """The tool's answer."""
    output = repo.json("minion", "send", minion, step(tool, **arguments), "--wait")["output"]
    return json.loads(output.strip().rpartition("\n")[2])


def prompts(repo, name):
    """Everything that the agent's process has been prompted with."""
    session = repo.json("minion", "show", name)["session"]
    file = Path(repo.user.env["HOME"], f".stand-in-{session}.json")
    return json.loads(file.read_text()) if session else []


def hears(repo, name, text):
    return eventually(lambda: [prompt for prompt in prompts(repo, name) if text in prompt])[0]


def at_rest(repo):
    eventually(lambda: all(each["state"] not in ("working", "queued") for each in repo.json("minion", "list")))
