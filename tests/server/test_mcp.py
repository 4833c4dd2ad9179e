import asyncio
import json
from urllib.parse import quote

import httpx
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.team import hears, with_settings

NAMED = {"spawn_minion", "send_comm", "wait_for_comms", "list_minions", "whoami", "get_minion_info"}


def over_http(url, token):
    return streamable_http_client(
        url, http_client=httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60)
    )


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_the_official_client_leads_a_team_as_the_user(user, own_repo, transport, mode):
    with_settings(user)
    if transport == "http":
        address = own_repo.json("up")
        server = over_http(f"{address['url']}/mcp?project={quote(str(own_repo.path))}", address["token"])
    else:
        program, *arguments = user.command("mcp")
        server = StdioServerParameters(command=program, args=arguments, env=user.env, cwd=own_repo.path)

    async def lead():
        async with Client(server, mode=mode) as client:
            tools = (await client.list_tools()).tools
            assert NAMED | {"search_capability", "dispose_minion"} <= {tool.name for tool in tools}
            assert "$ref" not in json.dumps([tool.input_schema for tool in tools])
            assert (await client.call_tool("whoami")).structured_content["name"] == "user"
            if transport == "stdio":
                await asyncio.to_thread(user.kill_daemon)
            waiting = asyncio.create_task(client.call_tool("wait_for_comms"))
            spawn = {"name": "kid", "role": "builder", "worktree": True, "task": "say done", "agent": None}
            assert (await client.call_tool("spawn_minion", spawn)).structured_content["branch"] == "minionry/kid"
            assert [comm["content"] for comm in (await waiting).structured_content["comms"]] == ["done"]
            wrong = await client.call_tool("get_minion_info", {"minion_name": "kdi"})
            assert wrong.is_error and "kid" in wrong.content[0].text
            assert (await client.call_tool("dispose_minion", {"minion_name": "kid"})).structured_content["disposed"]

    asyncio.run(lead())


def test_a_minions_token_says_who_calls_and_opens_nothing_else(user, own_repo):
    with_settings(user)
    ids = {name: own_repo.json("minion", "new", name)["id"] for name in "ab"}
    url, token = own_repo.json("minion", "send", "a", "token", "--wait")["output"].split()

    async def speak():
        async with Client(over_http(f"{url}?project=/", token)) as client:
            assert (await client.call_tool("whoami")).structured_content["name"] == "a"
            assert (
                await client.call_tool("send_comm", {"to_minion_name": "b", "content": "x", "sender": "user"})
            ).is_error
            await client.call_tool("send_comm", {"to_minion_name": "b", "content": "hello"})

    asyncio.run(speak())
    assert 'from minion "a"' in hears(own_repo, "b", "hello")

    def status(path, bearer, **headers):
        headers["Authorization"] = f"Bearer {bearer}"
        return httpx.post(url.removesuffix("/mcp") + path, headers=headers, json={}, trust_env=False).status_code

    assert [status(path, token) for path in ("/api/minions", "/api/shutdown", "/mcp/../api/shutdown", "/mcp/")] == [
        401
    ] * 4
    assert status("/mcp", token.replace(ids["a"], ids["b"])) == status("/mcp", ids["b"]) == 401
    assert status("/mcp", token, Origin="http://page.example") == 403
    own_repo.ok("minion", "dispose", "a")
    assert status("/mcp", token) == 401
