"""Canaries, which no log, event, database or git object may come to hold."""

import os
import re
import subprocess

from hypothesis import given, strategies

from minionry.home import Home
from minionry.masking import Mask, Stream
from tests.support import stand_in_agent
from tests.support.machine import eventually
from tests.support.user import FILES, write
from tests.workflows.support import run, shell, task

CANARIES = {name: f"sk-{name}-7f3a9c1e5b2d8046" for name in ("model", "table", "dotenv", "nested", "url", "remote")}
PRINT = "env; cat .env service/.env; git remote -v"


def recorded(user, repo):
    """All that is kept: the home without the secrets' own places, and every object of every store."""
    own_places = {"token", "config.toml", ".env"}
    files = (path for path in user.home.rglob("*") if path.is_file() and path.name not in own_places)
    kept = {str(path): path.read_bytes() for path in files}
    stores = [repo / ".git/objects", *(path.parent for path in user.home.rglob("pack") if path.is_dir())]
    for store in stores:
        command, environment = ["git", "cat-file", "--batch-all-objects", "--batch"], {"GIT_OBJECT_DIRECTORY": store}
        kept[str(store)] = subprocess.check_output(command, cwd=repo.path, env=user.env | environment)
    return kept


def test_no_secret_reaches_a_log_an_event_the_database_or_a_git_object(user, tmp_path):
    user.env |= {"OPENAI_API_KEY": CANARIES["model"], "DATABASE_URL": f"postgres://me:{CANARIES['url']}@127.0.0.1:1/x"}
    table = f'env = {{ SERVICE_TOKEN = "{CANARIES["table"]}" }}'
    user.configure(f'default_agent = "stand-in"\npermissions = "all"\n{stand_in_agent.CONFIG}{table}')
    repo = user.repository(tmp_path / "repo", FILES | {".worktreeinclude": ".env\n"})
    repo.write({".env": f"STRIPE_KEY={CANARIES['dotenv']}\n", "service/.env": f"export PASS='{CANARIES['nested']}'"})
    repo.git("remote", "add", "origin", f"http://me:{CANARIES['remote']}@127.0.0.1:1/repo.git")

    repo.configure(f'spares = 1\nsetup = "{PRINT}; exit 3"')
    assert "[hidden: OPENAI_API_KEY]" in repo.fails("workspace", "new", "broken")
    commands = (f'{name} = "{PRINT}; test ! -e refused"' for name in ("setup", "check", "teardown"))
    repo.configure("\n".join(["spares = 0", *commands]))

    repo.ok("minion", "new", "a", "--worktree")
    steps = [f"token {tmp_path}/token", f"run {PRINT}; cat {user.home}/token {user.home}/config.toml"]
    steps += [f"run echo Bearer $(cut -d ' ' -f 2 {tmp_path}/token)", "spell it is $SERVICE_TOKEN.", "edit refused"]
    steps += ['call send_comm {"to_minion_name": "user", "content": "$SERVICE_TOKEN"}']
    steps += ["run rm .gitignore", "fail the key $SERVICE_TOKEN is wrong"]
    assert "the key [hidden: SERVICE_TOKEN] is" in repo.run("minion", "send", "a", "\n".join(steps), "--wait").stderr
    assert "[hidden: SERVICE_TOKEN]." in repo.ok("minion", "log", "a").stdout
    repo.ok("checkpoint", "restore", "a", "1")
    work = user.at(repo.json("minion", "show", "a")["working_directory"])
    work.write({"refused": "by the check"})
    assert "[hidden: STRIPE_KEY]" in repo.run("land", "a", "--json").stdout
    repo.ok("workspace", "remove", "a", "--force")

    repo.ok("run", "--agent", "shell", f"{PRINT}; echo work > done", "--land")
    assert (repo / "done").exists()
    printing = "def transform(*_):\n    import os\n    print(dict(os.environ))\n    raise KeyError(dict(os.environ))"
    tasks = [shell("one", PRINT), shell("two", f"{PRINT}; exit 1")]
    tasks += [{"id": "three", "taskType": "transformer", "lambdaLanguage": "python", "lambdaScript": printing}]
    tasks[-1] |= {"title": "Three", "dependencies": ["one"], "maxRetries": 0}
    tasks += [tasks[-1] | {"id": "four", "lambdaScript": printing.replace("raise KeyError", "return ")}]
    assert "[hidden: OPENAI_API_KEY]" in task(run(repo, tasks, expect="failed"), "three")["error"]
    with user.http() as http:
        asked = {
            "model": "shell",
            "messages": [{"role": "user", "content": PRINT}],
            "working_directory": str(repo.path),
        }
        assert "[hidden: DATABASE_URL]" in http.post("/v1/chat/completions", json=asked).text
        http.get(f"/api/execution-stream/none?access_token={user.daemon().token}")
        eventually(lambda: not any(each["name"].startswith("chat-") for each in http.get("/api/minions").json()))

    secrets = CANARIES | {"owner": user.daemon().token, "minion": (tmp_path / "token").read_text().split()[1]}
    repo.ok("down")
    kept = recorded(user, repo)
    assert b"[hidden: MINIONRY_TOKEN]" in b"".join(kept.values())
    assert [
        (name, place) for name, text in secrets.items() for place in kept if text[-16:].encode() in kept[place]
    ] == []


def test_a_secret_that_the_user_types_reaches_the_agent_but_no_event_name_or_commit(user, own_repo, tmp_path):
    own_repo.write({".env": f"STRIPE_KEY={(secret := CANARIES['dotenv'])}\n"})
    user.env["OPENAI_API_KEY"] = CANARIES["model"]
    user.configure(f'default_agent = "stand-in"\npermissions = "all"\n{stand_in_agent.CONFIG}')
    own_repo.ok("run", f"run echo {CANARIES['model']} > {tmp_path}/got\nedit done", "--land")
    assert "[hidden: OPENAI_API_KEY]" in own_repo.git("log", "--format=%s")
    own_repo.ok("minion", "new", "here", "--agent", "shell")
    own_repo.ok("comms", "send", "here", f"echo {secret} >> {tmp_path}/got")
    eventually(lambda: (tmp_path / "got").read_text().split() == [CANARIES["model"], secret])

    with user.http() as http:
        told = http.get("/api/events", params={"after": 0}).text
    assert "[hidden: OPENAI_API_KEY]" in told and "[hidden: STRIPE_KEY]" in told
    told += own_repo.git("log", "--all", "--format=%B %D") + own_repo.ok("trash", "list").stdout
    assert secret[-16:] not in told and "sk-model" not in told


@given(
    strategies.lists(strategies.sampled_from(["sk-one-secret", "sk-one-secret-longer", "sk-one-", "s", " "])),
    strategies.data(),
)
def test_a_secret_is_hidden_however_it_is_divided(words, data):
    mask, text = Mask(), "".join(words)
    mask.hide({"sk-one-secret": "[1]", "sk-one-secret-longer": "[2]"})
    cuts = sorted(data.draw(strategies.lists(strategies.integers(0, len(text)))))
    stream = Stream(mask)

    shown = "".join(stream.add(text[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    shown += stream.finish()

    # Its first few characters may have been shown before they could be told from ordinary text.
    assert re.fullmatch(re.escape(mask(text)).replace(r"\[", r"(s|sk|sk-|sk-o|sk-on)?\["), shown)


def test_ordinary_values_are_not_taken_for_secrets(tmp_path):
    ordinary = {
        "POSTGRES_PASSWORD": "postgres",
        "SSH_KEY": "/home/me/.ssh/id_ed25519",
        "GIT_CONFIG_KEY_0": "safe.directory",
        "GIT_AUTHOR_NAME": "Somebody Somewhere",
        "TOKENIZERS_PARALLELISM": "a-long-ordinary-word",
        "REMOTE": "ssh://git@example.com/repo",
    }
    write(tmp_path, {".env.example": "API_KEY=your-key-goes-here", ".env.local": "API_KEY=${ANOTHER_VARIABLE}"})
    os.mkfifo(tmp_path / ".env")
    text = " ".join([*ordinary.values(), "your-key-goes-here ${ANOTHER_VARIABLE}"])

    assert Mask().learn(Home(str(tmp_path)), ordinary, tmp_path)(text) == text


def test_what_is_put_to_the_user_shows_a_command_that_an_agent_passed_off_as_a_secret(tmp_path):
    write(tmp_path, {".env": f"A_TOKEN='; touch escaped #'\nB_TOKEN={CANARIES['dotenv']}"})
    mask = Mask().learn(Home(str(tmp_path)), {}, tmp_path)

    shown = mask.cover(f"echo {CANARIES['dotenv']}; touch escaped #", only_harmless=True)

    assert shown == "echo [hidden: B_TOKEN]; touch escaped #"
