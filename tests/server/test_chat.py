import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import openai
import psutil
import pytest

from tests.support.machine import eventually
from tests.support.model_server import ModelServer, Say, Write
from tests.support.real_agents import REAL_AGENTS, agent_environment
from tests.support.team import with_settings


def client_of(user):
    address = user.at(user.root).json("up")
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(
        base_url=f"{address['url']}/v1", api_key=address["token"], organization="", project="", http_client=http
    )


@pytest.fixture
def client(shared_user):
    with_settings(shared_user)
    with client_of(shared_user) as made:
        yield made


def ask(client, text, directory, model="stand-in", extra=None, **options):
    messages = [{"role": "user", "content": text}] if isinstance(text, str) else text
    body = {"working_directory": directory and str(directory), **(extra or {})}
    return client.chat.completions.create(model=model, messages=messages, extra_body=body, **options)


def text_of(chunk):
    return "".join(choice.delta.content or "" for choice in chunk.choices)


def test_the_official_client_gets_an_answer_from_the_callers_directory(client, repo):
    ignored = {"tool_parameters": {"x": 1}, "max_tool_calls": 3, "enable_tools": True}
    reply = ask(client, "edit new.txt\nsay Done", repo.path, "gpt-4.1", ignored, temperature=0.2, n=1)
    assert (reply.model, reply.choices[0].message.content.strip(), reply.usage.total_tokens) == (
        "stand-in",
        "Done",
        110,
    )
    assert (repo / "new.txt").exists()
    assert [model.id for model in client.models.list()] == ["stand-in", "shell"]
    assert client.models.retrieve("shell").id == "shell"
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("some/other")
    assert ask(client, "pwd", repo.path, "shell").choices[0].message.content == f"{repo.path}\n"
    eventually(lambda: repo.json("minion", "list") == [])
    name = repo.json("minion", "list", "--archived")[0]["name"]
    repo.ok("checkpoint", "restore", name, "1")
    assert not (repo / "new.txt").exists()


def test_the_history_and_the_system_prompt_reach_the_agent(client, repo):
    said = [
        ("system", "Be brief."),
        ("user", "I am Ada."),
        ("assistant", "Hello."),
        ("user", [{"type": "text", "text": "Who?"}]),
    ]
    heard = ask(client, [{"role": role, "content": text} for role, text in said], repo.path).choices[0].message.content
    places = [heard.index(text) for text in ("Be brief.", "I am Ada.", "Hello.", "Who?")]
    assert places == sorted(places)


def test_a_stream_shows_text_tools_and_approvals_as_they_happen(client, repo, tmp_path):
    prompt = f"say Starting\nwait {tmp_path}/go\nrun touch `echo ran`\nsay Finished"
    shown, usage = "", None
    for chunk in ask(client, prompt, repo.path, stream=True, stream_options={"include_usage": True}):
        shown, usage = shown + text_of(chunk), chunk.usage
        if shown == "Starting":
            (tmp_path / "go").touch()
        if "Approval needed" in text_of(chunk):
            assert not (repo / "ran").exists()
            repo.user.at(tmp_path).sh(text_of(chunk).split("Answer with `")[1].split("`")[0])
    assert "> run `` touch `echo ran` ``" in shown and shown.endswith("Finished")
    assert (repo / "ran").exists() and usage.completion_tokens == 10


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_disconnects_cancels_the_turn(client, repo, tmp_path, stream):
    prompt = f"spawn {tmp_path}/pid\nsay here\nhang"
    if stream:
        with ask(client, prompt, repo.path, stream=True) as chunks:
            next(chunk for chunk in chunks if text_of(chunk))
    else:
        body = {"model": "stand-in", "messages": [{"role": "user", "content": prompt}]}
        with closing(HTTPConnection(client.base_url.host, client.base_url.port)) as connection:
            headers = {"Authorization": f"Bearer {client.api_key}", "Content-Type": "application/json"}
            body["working_directory"] = str(repo.path)
            connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
            eventually((tmp_path / "pid").read_text)
    eventually(lambda: repo.json("minion", "list") == [])
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_without_a_directory_it_works_in_a_scratch_folder_and_says_so(client):
    reply = ask(client, "ls -A; touch kept", None, "shell")
    assert reply.choices[0].message.content.endswith(f"scratch folder: `{reply.working_directory}`\n\n")
    untouched = ask(client, "true", None, "shell")
    eventually(lambda: not Path(untouched.working_directory).exists())
    assert Path(reply.working_directory, "kept").exists()


def test_with_tools_disabled_nothing_is_touched(client, repo):
    assert (
        ask(client, "say Just talk", repo.path, extra={"enable_tools": False}).choices[0].message.content == "Just talk"
    )
    with pytest.raises(openai.InternalServerError, match="enable_tools"):
        ask(client, f"edit {repo.path}/new.txt", repo.path, extra={"enable_tools": False})
    with pytest.raises(openai.BadRequestError):
        ask(client, "touch new.txt", repo.path, "shell", extra={"enable_tools": False})
    assert not (repo / "new.txt").exists()


def test_a_failure_is_an_error_and_is_not_tried_again(client, repo):
    with pytest.raises(openai.InternalServerError, match="status 3"):
        ask(client, "echo x >> count; exit 3", repo.path, "shell")
    with pytest.raises(openai.APIError, match="no credit"):
        list(ask(client, "say partly\nfail no credit", repo.path, stream=True))
    assert (repo / "count").read_text() == "x\n"


@pytest.mark.parametrize(
    ("extra", "says"),
    [
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "cannot honour tools"),
        ({"n": 2, "response_format": {"type": "json_object"}}, "cannot honour n, response_format"),
        ({"workingDirectory": "/"}, "cannot honour workingDirectory"),
        ({"working_directory": "/no/such/place"}, "does not exist"),
        ({"working_directory": "relative"}, "relative path"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "only text"),
        ({"messages": [{"role": "assistant", "content": "x"}]}, "nothing to answer"),
    ],
)
def test_what_cannot_be_honoured_is_refused_in_openais_shape(client, repo, extra, says):
    with pytest.raises(openai.BadRequestError) as refusal:
        ask(client, "say x", repo.path, extra=extra)
    assert says in refusal.value.body["message"] and refusal.value.type == "invalid_request_error"
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_a_budget_that_is_used_up_refuses_a_request_at_once(user, own_repo):
    with_settings(user, "[project_budget]\ntokens = 100")
    with client_of(user) as client:
        ask(client, "say spent", own_repo.path)
        for stream in (True, False):
            with pytest.raises(openai.RateLimitError, match="raise project_budget") as refusal:
                ask(client, "say more", own_repo.path, stream=stream, timeout=20)
            assert refusal.value.response.headers["x-should-retry"] == "false"


def test_200_requests_at_once_each_write_in_their_own_directory(user, tmp_path):
    folders = [tmp_path / f"folder{number:03}" for number in range(200)]
    with ModelServer() as model:
        for folder in folders:
            folder.mkdir()
            model.when(f"mark {folder.name}", Write(f"./{folder.name}.txt", "x"), Say(folder.name))
        user.configure(f'[agents.local]\nmodel = "openai:scripted"\nbase_url = "{model.url}/v1"')
        with client_of(user) as client, ThreadPoolExecutor(200) as threads:
            # The model libraries build their schemas on first use, once in every thread that gets there before the end.
            model.when("begin", Say("Begun."))
            list(threads.map(lambda folder: ask(client, "begin", folder, "local"), folders[:3]))
            replies = list(threads.map(lambda folder: ask(client, f"mark {folder.name}", folder, "local"), folders))
    assert [reply.choices[0].message.content.strip() for reply in replies] == [folder.name for folder in folders]
    assert [[file.stem for file in folder.iterdir()] for folder in folders] == [[folder.name] for folder in folders]


@pytest.mark.parametrize("agent", REAL_AGENTS)
def test_a_real_agent_answers_and_edits(agent, user, own_repo):
    with ModelServer() as model:
        model.when("add a file", Write("added.txt", "x\n"), Say("Added."))
        user.env |= agent_environment(agent, Path(user.env["HOME"]), model.url)
        with client_of(user) as client:
            shown = "".join(map(text_of, ask(client, "add a file", own_repo.path, agent, stream=True)))
            assert "`added.txt`" in shown and shown.endswith("Added.") and (own_repo / "added.txt").exists()


def test_roles_are_served_as_preambles_and_agents(user):
    with user.http() as http:
        preambles = http.get("/api/preambles").json()["preambles"]
        assert {"name": "builder", "filename": "builder.md", "displayName": "Builder"} in preambles
        assert http.get("/api/preambles/reviewer").text.startswith("---\nname: Reviewer")
        assert http.get("/api/preambles/..%2Fconfig").status_code == 404
        description = "Checks: the --- docs\n---\ntype: worker"
        made = http.post("/api/agents", json={"roleDescription": description, "agentType": "qc"}).json()
        assert made["success"] and (made["agent"]["content"], made["agent"]["agentType"]) == (description, "qc")
        page = http.get("/api/agents?type=qc&limit=1").json()
        assert (page["agents"], page["hasMore"], page["total"]) == ([made["agent"]], True, 2)
        assert [agent["id"] for agent in http.get("/api/agents?search=PLAN").json()["agents"]] == ["planner"]
        assert json.dumps(http.get("/api/agents?offset=99").json()["agents"]) == "[]"
