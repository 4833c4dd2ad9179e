import asyncio
import socket
import threading

import pytest
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from minionry.agents.protocol import Outcome, Team
from tests.support.machine import eventually
from tests.support.model_server import Call

pytestmark = pytest.mark.anyio
TOOLS = ("whoami", "send_comm")


@pytest.fixture
def server():
    tools, waiting = MCPServer("team"), threading.Event()

    @tools.tool()
    async def wait_for_comms() -> str:
        waiting.set()
        while not server.should_exit:
            await asyncio.sleep(0.01)
        return "nothing"

    @tools.tool()
    def whoami(context: Context) -> str:
        return context.request_context.request.headers["authorization"]

    @tools.tool()
    def send_comm(to_minion_name: str) -> str:
        raise ToolError(f"there is no {to_minion_name}")

    @tools.tool()
    def not_for_minions() -> str:
        return "no"

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(tools.streamable_http_app(), log_config=None))
        server.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.waiting = waiting
        server.thread = threading.Thread(target=server.run, args=([listener],))
        server.thread.start()
        eventually(lambda: server.started)
        yield server
        server.should_exit = True
        server.thread.join()


async def test_each_minion_calls_the_team_as_itself_without_approval(results, model, server):
    for token in ("one", "two"):
        steps = Call("whoami", {}), Call("send_comm", {"to_minion_name": "bob"})
        who, refusal = await results(*steps, team=Team(server.url, token, TOOLS), allow=False)

        assert who == f"Bearer {token}" and "there is no bob" in refusal
        assert model.requests[-1].tools[-2:] == list(TOOLS)


async def test_later_turns_start_without_the_server_and_hear_if_it_has_gone(results, builtin, server):
    team = Team(server.url, "one", TOOLS)
    await results(team=team)
    server.should_exit = True
    server.thread.join()

    (told,) = await results(Call("whoami", {}), team=team)
    reply = await (await builtin(team=Team(server.url, "one", ("whoami",)))).prompt("hello")

    assert f"the team's tools at {server.url} failed" in told and server.url in reply.error


async def test_a_stop_does_not_wait_for_the_team(builtin, model, server):
    model.when("wait", Call("wait_for_comms", {}))
    agent = await builtin(team=Team(server.url, "one", ("wait_for_comms",)))
    turn = await agent.begin("wait", server.waiting.is_set)

    await agent.cancel()

    assert (await turn).outcome is Outcome.CANCELLED
