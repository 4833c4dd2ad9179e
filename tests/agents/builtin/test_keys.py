import subprocess
import sys

import pytest

from minionry.agents import catalog
from minionry.agents.builtin.endpoint import resolve
from minionry.config import AgentConfig, UserConfig
from minionry.errors import MinionryError
from tests.agents.builtin.script import headers_seen, on_both_apis, url
from tests.support import stand_in_agent

OFFICIAL = "https://api.openai.com/v1"


def test_a_key_alone_offers_it_after_the_installed_agents():
    keyed, mine = {"PATH": "", "OPENAI_API_KEY": "made-up"}, AgentConfig(command=list(stand_in_agent.COMMAND))
    local = AgentConfig(model="openai:x", base_url="http://127.0.0.1:1/v1")
    config = UserConfig(agents={"mine": mine, "local": local, "keyless": AgentConfig(model="anthropic:x")})

    assert catalog.available(UserConfig(), {"PATH": ""}) == []
    assert catalog.choose(None, UserConfig(), keyed) == "builtin"
    assert catalog.available(config, keyed) == ["mine", "local", "builtin"]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"model": "llama3"}, "not openai:MODEL or anthropic:MODEL"),
        ({"model": "openai:"}, "not openai:MODEL"),
        ({"model": "openai:x", "base_url": "localhost:8080"}, "no http or https URL"),
        ({"model": "anthropic:x"}, "no API key"),
        ({"model": "openai:x", "env": {"OPENAI_API_KEY": "“quoted”"}}, "a character that no key has"),
    ],
)
def test_a_wrong_table_is_explained_also_by_doctor(table, words):
    config = UserConfig(agents={"local": AgentConfig(**table)})

    with pytest.raises(MinionryError, match=words):
        catalog.choose("local", config, {"PATH": ""})
    (found,) = (each for each in catalog.diagnose(config, {"PATH": ""}) if each.name == "local")
    assert words in found.detail and found.fix


@pytest.mark.parametrize(
    ("table", "ambient_url", "sent"),
    [
        ({}, None, (OFFICIAL, "ambient")),
        ({}, "http://a/", ("http://a", "ambient")),
        ({"base_url": "http://a"}, "http://a", ("http://a", "ambient")),
        ({"base_url": "http://b"}, None, ("http://b", "")),
        ({"env": {"OPENAI_BASE_URL": "http://b"}}, "http://a", ("http://b", "")),
        ({"env": {"OPENAI_API_KEY": "own"}}, "http://a", (OFFICIAL, "own")),
        ({"base_url": "http://b", "env": {"OPENAI_API_KEY": "own"}}, None, ("http://b", "own")),
    ],
)
def test_a_key_goes_only_to_the_server_that_it_was_given_with(table, ambient_url, sent):
    environment = {"OPENAI_API_KEY": "ambient", "OPENAI_BASE_URL": ambient_url or ""}

    endpoint = resolve("local", AgentConfig(model="openai:x", **table), environment)

    assert (endpoint.url, endpoint.key) == sent


@pytest.mark.anyio
@on_both_apis
async def test_nothing_of_the_daemons_own_environment_is_sent(builtin, api, model, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "BASE_URL"):
        monkeypatch.setenv(f"{api.upper()}_{name}", "private")
    monkeypatch.setenv(f"{api.upper()}_CUSTOM_HEADERS", "Authorization: private\nX-Other: private")
    model.when("hello")

    with headers_seen() as seen:
        reply = await (await builtin(environment={f"{api.upper()}_API_KEY": "private"})).prompt("hello")

    assert reply.error is None and "private" not in seen[0]


@pytest.mark.anyio
@on_both_apis
async def test_each_turn_uses_the_present_key(converse, api, model):
    agent = await converse("builtin", environment={f"{api.upper()}_BASE_URL": url(api, model)})
    model.when("hello")
    assert (await agent.prompt("hello")).needs_login

    with headers_seen() as seen:
        for key in ("first-key", "second-key"):
            agent.environment[f"{api.upper()}_API_KEY"] = key
            await agent.prompt("hello")

    assert "first-key" in seen[0] and "second-key" in seen[1]


@pytest.mark.anyio
async def test_the_callers_proxy_is_used_but_not_for_this_machine(builtin, model):
    model.when("hello")
    far = await builtin({"base_url": "http://model.invalid/v1"}, {"HTTP_PROXY": model.url})
    near = await builtin(environment={"HTTP_PROXY": "unusable://"})

    assert [(await agent.prompt("hello")).error for agent in (far, near)] == [None, None]


def test_choosing_and_diagnosing_it_imports_no_model_library():
    program = (
        "import sys, minionry.server.daemon; from minionry.agents import catalog;"
        "from minionry.config import UserConfig;"
        "given = UserConfig(), {'PATH': '', 'OPENAI_API_KEY': 'x'}; catalog.diagnose(*given);"
        "print(*catalog.available(*given), *{'pydantic_ai', 'openai', 'anthropic'}.intersection(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", program], env={}, text=True) == "builtin\n"
