import asyncio
import os
import subprocess
from dataclasses import dataclass, field

import pytest

from minionry.agents import catalog
from minionry.agents.protocol import Launch, Text, ToolCall
from minionry.config import AgentConfig, UserConfig
from tests.support import stand_in_agent
from tests.support.model_server import ModelServer
from tests.support.real_agents import agent_environment


@pytest.fixture
def anyio_backend():
    return "asyncio"


@dataclass
class Conversation:
    """An agent, and everything that it has reported. `allow` is the answer to its requests; None gives no answer."""

    allow: bool | None = True
    updates: list = field(default_factory=list)
    asked: list = field(default_factory=list)
    withdrawn: list = field(default_factory=list)
    trees: list = field(default_factory=list)
    sessions: list = field(default_factory=list)

    async def open(self, name, config, directory, environment, **options):
        def keeper(kept):
            async def keep(item):
                kept.append(item)

            return keep

        callbacks = keeper(self.updates), self._answer, keeper(self.trees), keeper(self.sessions)
        self.environment = environment
        agent = await catalog.create(name, config, Launch(directory, environment, *callbacks, **options))
        self.prompt, self.cancel, self.close = agent.prompt, agent.cancel, agent.close

    async def _answer(self, call):
        self.asked.append(call)
        if self.allow is None:
            try:
                await asyncio.Future()
            finally:
                self.withdrawn.append(call)
        return self.allow

    @property
    def streamed(self):
        return "".join(update.text for update in self.updates if isinstance(update, Text) and not update.thought)

    @property
    def calls(self):
        """The last state of each tool call."""
        return list({update.id: update for update in self.updates if isinstance(update, ToolCall)}.values())

    @property
    def processes(self):
        return [process for tree in self.trees for process in tree.members()]

    async def begin(self, text, until):
        """Start a turn, and return its task once `until()` is true."""
        turn = asyncio.create_task(self.prompt(text))
        async with asyncio.timeout(90):
            while not until():
                assert not turn.done(), turn.result()
                await asyncio.sleep(0.01)
        return turn


@pytest.fixture
def directory(tmp_path):
    path = tmp_path.resolve() / "the wörk"
    path.mkdir()
    return path


@pytest.fixture
def home(tmp_path):
    path = tmp_path.resolve() / "home"
    path.mkdir()
    return path


@pytest.fixture
async def converse(directory, home):
    """Open a conversation with an agent. It is closed when the test ends."""
    opened = []

    async def converse(name, config=None, environment=None, directory=directory, allow=True, **options):
        conversation = Conversation(allow)
        environment = environment or {"PATH": os.defpath, "HOME": str(home)}
        await conversation.open(name, config or UserConfig(), directory, environment, **options)
        opened.append(conversation)
        return conversation

    yield converse
    for conversation in opened:
        await conversation.close()
        assert conversation.processes == []


@pytest.fixture
def stand_in(converse):
    def stand_in(*arguments, env=None, **options):
        entry = AgentConfig(command=[*stand_in_agent.COMMAND, *arguments], env=env or {})
        return converse("mine", UserConfig(agents={"mine": entry}), **options)

    return stand_in


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def environment(agent, home, model):
    return agent_environment(agent, home, model.url)


@pytest.fixture
def real(agent, converse, directory, environment):
    """Open a conversation with the real agent that the test is parametrised with, in a repository."""
    subprocess.run(["git", "init", "-q", directory], env=environment, check=True)
    return lambda **options: converse(agent, **{"environment": environment, **options})
