"""Every command, route, MCP tool and screen: `python -m benchmarks.everything [SCENE...]`. The scenes are at the end.

It prints each one's first time in a new daemon and the median of the next three, and then those that it left out.
"""

import json
import shlex
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser

from benchmarks import inputs
from benchmarks.harness import MINIONRY, STAND_IN, Bench, bench, choose, chromium, megabytes
from minionry.app.tools import TOOLS
from minionry.cli.command import COMMANDS
from minionry.cli.parsing import GROUPS
from minionry.store.sqlite import SqliteStore
from minionry.store.tables import events

_ROUNDS = 4
_MINIONS, _WORKSPACES, _EVENTS = 200, 500, 1_000_000
_TASKS = [{"id": "a", "agent": "shell", "prompt": "date +%N > made"}]
_SHOWN = """(selector) => new Promise((resolve) => (function look() {
    if (document.querySelector(selector)) resolve(performance.now()); else requestAnimationFrame(look);
})())"""


class Day:
    def __init__(self, scratch: Bench, project: Path) -> None:
        self.scratch, self.project = scratch, project
        self.times: dict[str, list[float]] = {}
        scratch.home.mkdir()
        (scratch.home / "config.toml").write_text(
            f'default_agent = "a"\nmax_minions = 1000\n[agents.a]\ncommand = {STAND_IN}\n'
        )
        scratch.configure(project, 'check = "true"')
        scratch.minionry(project, "trust", "--yes")
        self.http = scratch.http()

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.times.setdefault(name, []).append(time.perf_counter() - began)

    def command(self, line: str) -> Any:
        """The words before a bar are its name."""
        with self.timing(line.partition(" |")[0]):
            said = subprocess.run(
                [MINIONRY, *shlex.split(line.replace(" |", "", 1)), "--json"],
                cwd=self.project,
                env=self.scratch.env,
                capture_output=True,
            )
        value = json.loads(said.stdout)
        assert not (isinstance(value, dict) and value.get("hint")), (line, value)
        return value

    def route(self, name: str, /, *parts: object, **given: Any) -> Any:
        """The parts fill the path's places."""
        method, path = name.split()
        for part in parts:
            path = f"{path[: path.index('{')]}{part}{path[path.index('}') + 1 :]}"
        given = {"project": str(self.project), **given}
        given = {key: value for key, value in given.items() if value is not None}
        with self.timing(name):
            reply = self.http.get(path, params=given) if method == "GET" else self.http.post(path, json=given)
        assert reply.is_success, (name, reply.text)
        return reply.json() if "json" in reply.headers["content-type"] else None

    def tool(self, token: str, tool: str, /, **arguments: Any) -> None:
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
        with self.timing(f"MCP {tool}"):
            reply = self.http.post("/mcp", json=call, headers=headers)
        assert not reply.json()["result"].get("isError"), (tool, reply.text)

    def turn(self, minion: str, text: str) -> str:
        sent = self.route("POST /api/minions/{name}/send", minion, text=text)
        return str(self.route("GET /api/turns/{number}", sent["turn"], wait=60)["output"])

    def rest(self) -> None:
        """The pool's work in the background is measured elsewhere."""
        self.scratch.minionry(self.project, "workspace", "warm")


def commands(day: Day, n: int) -> None:
    for line in ("status", "doctor", "init", "trust", "roles", "workers", "up | --no-browser", "workspace warm"):
        day.command(line)
    Path(day.command(f"workspace new | w{n}")["path"], f"w{n}.txt").write_text("new\n")
    day.rest()
    for line in ("workspace list", *(f"workspace {verb} | w{n}" for verb in ("path", "diff", "sync")), "conflicts"):
        day.command(line)
    day.command("conflicts --check")
    day.command(f"cd | w{n}")
    day.command(f"workspace remove | w{n} --force")
    day.rest()
    day.command("trash list")
    day.command(f"workspace restore | w{n}")
    day.rest()
    day.command(f"land | w{n}")
    day.rest()
    day.command("land --list")
    day.command("land --undo")
    day.rest()
    day.command(f"trash empty | w{n} --yes")
    day.scratch.run(day.project, "git", "worktree", "add", "--quiet", f"../mine{n}")
    day.command(f"workspace adopt | ../mine{n}")
    day.scratch.minionry(day.project, "workspace", "remove", f"mine{n}")

    name = day.command(f"run | --agent shell 'touch run{n}'")[0]["name"]
    day.rest()
    first = day.command(f"checkpoint list | {name}")[0]["id"]
    day.command(f"checkpoint restore | {name} {first}")
    day.command(f"minion dispose | {name}")
    day.rest()
    day.command(f"minion new | c{n} --permissions ask")
    day.command(f"minion send | c{n} 'say hello' --wait")
    for answer in ("approve", "deny"):
        day.scratch.minionry(day.project, "minion", "send", f"c{n}", "run true")
        while not day.route("GET /api/minions/{name}", f"c{n}")["approvals"]:
            time.sleep(0.05)
        day.command(f"minion {answer} | c{n}")
        day.turn(f"c{n}", "say done")
    day.command("minion list")
    day.command("minion log | m0")
    day.command(f"comms send | c{n} hello")
    for line in ("comms", "comms inbox", "comms halt", "comms resume"):
        day.command(line)
    for verb in ("show", "resume", "stop"):
        day.command(f"minion {verb} | c{n}")

    day.command(f"terminal new | t{n} --dir .")
    day.command(f"terminal send | t{n} true")
    day.command("terminal list")
    day.command(f"terminal read | t{n}")
    day.command(f"terminal destroy | t{n}")
    (file := day.scratch.root / "workflow.json").write_text(json.dumps({"tasks": _TASKS}))
    day.command(f"workflow new | f{n}")
    day.command(f"workflow validate | f{n}")
    execution = day.command(f"workflow run | {file}")["executionId"]
    day.rest()
    day.command("workflow list")
    day.command("workflow schema")
    day.command("workflow history")
    day.command(f"workflow deliverables | {execution} --to ../out{n}")
    for verb in ("show", "wait", "cancel", "delete"):
        day.command(f"workflow {verb} | {execution}")
    file.write_text(json.dumps({"tasks": [{"id": "a", "agent": "shell", "prompt": "false", "maxRetries": 1}]}))
    execution = day.scratch.minionry(day.project, "workflow", "run", str(file), "--detach")["executionId"]
    day.http.get(f"/api/execution-stream/{execution}")
    day.command(f"workflow retry | {execution}")


def routes(day: Day, n: int) -> None:
    for path in day.http.get("/openapi.json").json()["paths"].items():
        needs = [each["name"] for each in path[1].get("get", {}).get("parameters", []) if each["required"]]
        if "get" in path[1] and set(needs) <= {"project"} and "stream" not in path[0]:
            day.route(f"GET {path[0]}")
    for path in ("projects", "trust", "init", "doctor", "workspaces/warm", "landings/preflight"):
        day.route(f"POST /api/{path}")
    day.route("GET /api/directory", path=".")
    day.route("GET /v1/models/{name}", "a")
    day.route("GET /api/preambles/{name}", "builder")
    day.route("POST /api/agents", roleDescription=f"Role {n}")
    day.route("POST /auth/session", project=None, code=day.route("POST /api/sign-in-codes")["code"])

    workspace = day.route("POST /api/workspaces", name=f"r{n}")
    Path(workspace["path"], "new.txt").write_text(f"{n}\n")
    day.rest()
    for path in ("", "/diff", "/patch"):
        day.route(f"GET /api/workspaces/{{name}}{path}", f"r{n}")
    review = day.route("GET /api/reviews/{name}", f"r{n}")
    day.route("GET /api/reviews/{name}/file", f"r{n}", base=review["base"], tree=review["tree"], path="new.txt")
    day.route("POST /api/workspaces/{name}/sync", f"r{n}")
    day.route("POST /api/workspaces/{name}/remove", f"r{n}", force=True)
    day.rest()
    day.route("POST /api/workspaces/{name}/restore", f"r{n}")
    day.rest()
    day.route("GET /api/landings/{id}", day.route("POST /api/landings", names=[f"r{n}"])[0]["id"], wait=60)
    day.rest()

    day.route("POST /api/minions", name=f"h{n}", worktree=True, permissions="all")
    day.rest()
    token = day.turn(f"h{n}", "token").split()[1]
    day.route("GET /api/minions/{name}/transcript", "m0")
    day.route("GET /api/minions/{name}/outcome", f"h{n}")
    day.route("GET /api/checkpoints/{name}", f"h{n}")
    day.route("GET /api/offer", project_id=workspace["project"], agent="a")
    day.route("POST /api/comms", to=f"h{n}", content="hello", type="info")
    day.route("POST /api/comms/read", project=None, ids=[1])
    day.route("POST /api/minions/{name}/choose", f"h{n}")
    for tool in ("whoami", "list_minions", "list_conflicts", "wait_for_comms"):
        day.tool(token, tool)
    day.tool(token, "spawn_minion", name=f"s{n}", role="tester", worktree=False)
    day.tool(token, "send_comm", to_minion_name=f"s{n}", content="hello", comm_type="info")
    day.tool(token, "get_minion_info", minion_name=f"s{n}")
    day.tool(token, "search_capability", capability="test")
    day.tool(token, "dispose_minion", minion_name=f"s{n}")
    day.tool(token, "request_landing")
    day.rest()
    day.route("POST /api/minions/{name}/stop", f"h{n}")
    day.route("POST /api/minions/{name}/dispose", f"h{n}")
    chat = {"messages": [{"role": "user", "content": "say hello"}], "working_directory": str(day.project)}
    day.route("POST /v1/chat/completions", project=None, **chat)
    day.rest()

    day.route("POST /api/terminals", name=f"u{n}", working_directory=".")
    day.route("POST /api/terminals/{name}/send", f"u{n}")
    for path in ("", "/screen", "/attachment"):
        day.route(f"GET /api/terminals/{{name}}{path}", f"u{n}")
    day.route("POST /api/terminals/{name}/destroy", f"u{n}")
    day.route("POST /api/workflows/save", file=f"g{n}", workflow={"tasks": _TASKS})
    day.route("GET /api/workflows/load", file=f"g{n}")
    day.route("POST /api/workflows/validate", file=f"g{n}")
    day.route("POST /api/workflows/duplicate", file=f"g{n}")
    day.route("POST /api/workflows/rename", file=f"g{n}", to=f"k{n}")
    day.route("POST /api/workflows/delete", file=f"k{n}")
    execution = day.route("POST /api/execute-workflow", tasks=_TASKS)["executionId"]
    day.scratch.minionry(day.project, "workflow", "wait", execution)
    day.rest()
    for path in ("stream", "state", "events", "deliverables"):
        day.route(f"GET /api/execution-{path}/{{id}}", execution)
    day.route("GET /api/execution-task/{id}", execution, task="a")
    day.route("GET /api/deliverables/{id}/download", execution)
    day.route("GET /api/execution-deliverable/{id}/{filename}", execution, "made")
    day.route("POST /api/cancel-execution/{id}", execution)
    day.route("POST /api/delete-execution/{id}", execution)


def screens(day: Day, browser: Browser) -> None:
    """Until its content shows, each time with an empty cache."""
    minion = day.route("GET /api/minions/{name}", "m0")
    terminal = day.scratch.minionry(day.project, "terminal", "new", "--dir", ".")["id"]
    for title, path, selector in (
        ("overview", "", "[aria-level]"),
        ("workspaces", "/workspaces", ".row a"),
        ("comms", "/comms", ".timeline"),
        ("conflicts", "/conflicts", ".ring"),
        ("merge queue", "/queue", ".tickets"),
        ("Studio", "/studio", ".react-flow"),
        ("a minion", f"/minions/{minion['id']}", ".markdown"),
        ("its changes", f"/workspaces/{minion['workspace']}", ".diffs table"),
        ("its checkpoints", f"/minions/{minion['id']}/checkpoints", "[aria-label=Checkpoints].rows"),
        ("a terminal", f"/terminals/{terminal}", ".xterm-screen"),
    ):
        link = day.scratch.minionry(day.project, "up", "--no-browser")["link"]
        with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
            (page := context.new_page()).goto(link.replace("?", f"{path}?"), wait_until="commit")
            day.times.setdefault(f"screen: {title}", []).append(page.evaluate(_SHOWN, selector) / 1000)
    day.scratch.minionry(day.project, "terminal", "destroy", terminal)


def crowd(day: Day) -> None:
    """Each minion and each other workspace has an uncommitted file. The events are the minions' words."""
    minions = [day.route("GET /api/minions/{name}", "m0")]
    minions += [day.route("POST /api/minions", name=f"m{n}", worktree=True) for n in range(1, _MINIONS)]
    for n in range(_WORKSPACES - _MINIONS):
        day.route("POST /api/workspaces", name=f"more{n}")
    for workspace in day.route("GET /api/workspaces"):
        Path(workspace["path"], f"{workspace['name']}.txt").write_text("work\n")
    day.scratch.minionry(day.project, "down")
    store, usual = SqliteStore(str(day.scratch.home / "minionry.db")), {"time": time.time(), "kind": "minion.text"}
    for _ in range(_EVENTS // _MINIONS // 50):
        said = [{**usual, "project": each["project"], "subject": each["id"]} for each in minions]
        with store.write() as write:
            write.execute(events.insert(), [{**each, "data": {"text": "A few words. "}} for each in said] * 50)
    store.close()


def measure(scratch: Bench, title: str, project: Path, is_crowded: bool = False) -> None:
    day = Day(scratch, project)
    day.route("POST /api/minions", name="m0", worktree=True)
    day.turn("m0", "edit first.txt words\nsay Done.")
    if is_crowded:
        crowd(day)
    day.scratch.minionry(project, "down")
    day.times.clear()
    with day.timing("a start"):
        scratch.daemon()
    day.http = scratch.http()
    with chromium(scratch) as browser:
        for n in range(_ROUNDS):
            commands(day, n)
            routes(day, n)
            screens(day, browser)
    print(
        f"\n{title}. The daemon ends with {megabytes(scratch.daemon()):.0f} MB.\n\n| ms | First | Then |\n|---|---|---|"
    )
    day.command("reset | --yes")
    day.command("down")
    for name, times in sorted(day.times.items(), key=lambda item: -statistics.median(item[1][1:] or item[1])):
        print(
            f"| {name} | {times[0] * 1000:.0f} | {f'{statistics.median(times[1:]) * 1000:.0f}' if times[1:] else ''} |"
        )
    for module, _ in GROUPS.values():
        __import__(f"minionry.cli.commands.{module}")
    paths = scratch.http().get("/openapi.json").json()["paths"]
    known = [
        *COMMANDS,
        *(f"{how.upper()} {path}" for path in paths for how in paths[path]),
        *(f"MCP {t}" for t in TOOLS),
    ]
    print("\nLeft out:", "; ".join(name for name in known if name not in day.times), flush=True)


def tiny(scratch: Bench) -> None:
    measure(scratch, "20 files", scratch.small_repository("project"))


def large(scratch: Bench) -> None:
    measure(scratch, "Ansible", scratch.clone(inputs.repository("ansible"), "project"))


def crowded(scratch: Bench) -> None:
    title = f"20 files, {_MINIONS} minions, {_WORKSPACES} workspaces and {_EVENTS:,} events"
    measure(scratch, title, scratch.small_repository("project"), is_crowded=True)


if __name__ == "__main__":
    for scene in choose({"tiny": tiny, "large": large, "crowded": crowded}):
        with bench() as installation:
            scene(installation)
