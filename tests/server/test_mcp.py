import asyncio
import hmac
import json
import re
from urllib.parse import quote

import httpx
import httpx2
import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support import stand_in_agent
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


AWKWARD = ["", " ", "\0", "\ud800", "a\udc80", "\n", "-x", "%", "*", "@{", "é" * 300, "x" * 5000, "\u202e😀", "9" * 30]
TEXTS = st.sampled_from(AWKWARD) | st.text(max_size=20)
NOT_TEXTS = st.sampled_from([None, True, -1, 2**63, 0.5, [], [None], [[]], {}, {"a": {}}])


def mostly(usual, rare):
    return st.sampled_from([usual, usual, rare]).flatmap(lambda strategy: strategy)


def made_up_arguments(tool, folder):
    """Mostly ones that fit, so that calls get past validation. No agent is named that could run a text."""
    names = st.sampled_from(["kid", "user"]) | st.integers(0, 99).map("n{}".format)
    inner = st.sampled_from(["", "src", "README.md"]) | TEXTS.filter(lambda text: ".." not in text and "$" not in text)
    special = {
        "agent": mostly(st.just("mute"), st.sampled_from(AWKWARD)),
        "working_directory": inner.map(lambda text: f"{folder}/{text}"),
    }

    def fitting(name, field):
        if name in special:
            return special[name]
        if "enum" in field:
            return st.sampled_from(field["enum"])
        texts = mostly(names, TEXTS) if "name" in name else mostly(st.just("some words"), TEXTS)
        return {"string": texts, "boolean": st.booleans(), "array": st.lists(TEXTS, max_size=3)}[field["type"]]

    schema = tool["inputSchema"]
    fields = {name: fitting(name, field) for name, field in schema["properties"].items()}
    required = {name: fields.pop(name) for name in schema["required"]}
    fit = st.fixed_dictionaries(required, optional=fields)
    unknown = st.dictionaries(TEXTS.map("x-{}".format), TEXTS, min_size=1, max_size=1)
    if tool["name"] == "wait_for_comms":  # with no arguments it would wait
        return unknown
    wrong = st.dictionaries(st.sampled_from([*schema["properties"], "x"]), NOT_TEXTS, min_size=1, max_size=1)
    return st.builds(dict.__or__, fit, mostly(st.just({}), unknown | wrong))


def test_no_made_up_arguments_break_a_tool(user, own_repo, tmp_path):
    mute = json.dumps([*stand_in_agent.COMMAND, "--logged-out"])  # so it is never given a prompt
    roots = json.dumps([str(tmp_path)])
    user.configure(
        f'default_agent = "mute"\npermissions = "all"\nallowed_roots = {roots}\n[agents.mute]\ncommand = {mute}'
    )
    own_repo.configure("spares = 0", trust=False)
    caller = own_repo.json("minion", "new", "the-one-who-calls", "--worktree")["id"]
    own_repo.ok("minion", "new", "kid", "--worktree")
    owners = user.daemon().token
    tokens = [owners, f"{caller}.{hmac.new(owners.encode(), caller.encode(), 'sha256').hexdigest()}"]
    worked = set()

    with user.http() as http:

        def ask(token, method, **parameters):
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters})
            response = http.post("/mcp", params={"project": str(own_repo.path)}, content=body, headers=headers)
            if response.status_code == 400 and re.search("[\ud800-\udfff]", json.dumps(parameters, ensure_ascii=False)):
                assert response.json()["error"]["message"] == "Parse error"  # half a character is no JSON to MCP
                return None
            assert response.status_code == 200 and "result" in response.json(), response.text[:500]
            return response.json()["result"]

        # Each call changes what the next one finds, so a failure is reported as it was, without shrinking.
        @seed(0)
        @settings(max_examples=20, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(data=st.data())
        def call(tool, data):
            arguments = data.draw(made_up_arguments(tool, own_repo.path))
            result = ask(data.draw(st.sampled_from(tokens)), "tools/call", name=tool["name"], arguments=arguments)
            if result and result.get("isError"):
                said = result["content"][0]["text"]
                assert said.startswith("error: ") and "\nhint: " in said and "unexpected" not in said
            elif result:
                worked.add(tool["name"])

        assert [ask(token, "tools/call", name="whoami")["isError"] for token in tokens] == [False, False]
        tools = ask(owners, "tools/list")["tools"]
        for tool in sorted(tools, key=lambda tool: tool["name"] == "dispose_minion"):
            call(tool)

    assert len(worked) > len(tools) / 2  # and closing `user` looks for tracebacks in the log
