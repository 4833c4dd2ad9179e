"""Runs schemathesis on a daemon that has one of everything, and prints each answer that breaks the API's promises.

    python -m tests.server.fuzzing [--examples N] [--awkward N] [--seed N] [--only REGEX]

Generated requests start commands and write files. So all of it runs in a sandbox, which has no network but its own
loopback, sees no home folder, and can write only to a temporary folder of its own.
"""

import argparse
import base64
import json
import os
import random
import re
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlencode

import httpx
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode, checks

from tests.support.team import with_settings
from tests.support.user import User

CHECKOUT = Path(__file__).parents[2]
INSIDE = "FUZZING_IN_SANDBOX"
LEFT_OUT = ("/api/shutdown", "/api/reset", "/api/event-stream")  # the last never ends
TEXTS = ["", " ", "\0", "a\0b", "\ud800", "a\udc80", "\n", "-x", "--help", "..", "../x", "/", "~x", "%", "*", "a:b"]
TEXTS += ["\\", "@{", "é" * 300, "x" * 5000, "x" * 200_000, "\u202e😀", "²", "9" * 30, "9" * 5000, "0" * 40]
NUMBERS = [-1, 0, 2**31, 2**63, 10**400, 0.5, 1e308, float("nan"), float("inf")]
AWKWARD = [*TEXTS, *NUMBERS, None, True, [], {}, json.loads("[" * 60 + "]" * 60), json.loads("[" * 300 + "]" * 300)]


def in_sandbox(*arguments):
    """The command that runs this program in one."""
    seen = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", sys.prefix, sys.base_prefix]
    seen += [CHECKOUT / "src", CHECKOUT / "tests"]
    return [
        *("bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--clearenv"),
        *("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"),
        *(word for path in seen for word in ("--ro-bind-try", str(path), str(path))),
        *("--remount-ro", "/", "--chdir", "/tmp", "--setenv", "PATH", "/usr/bin:/bin"),
        *("--setenv", "HOME", "/tmp", "--setenv", "PYTHONPATH", str(CHECKOUT), "--setenv", "LANG", "C.UTF-8"),
        *("--setenv", INSIDE, "1", sys.executable, "-u", "-m", "tests.server.fuzzing", *arguments),
    ]


class Stage:
    """Real things for requests to name, so that they get past the first 404."""

    def __init__(self, user, http):
        self.repo = user.repository(Path("/tmp/work/repo"))
        self.repo.configure('spares = 0\ncheck = "true"\n', trust=False)
        self.repo.git("worktree", "add", "--quiet", "-b", "by-hand", "/tmp/work/by-hand")
        project = str(self.repo.path)

        def post(path, **body):
            return http.post(f"/api/{path}", json={"project": project, **body}).raise_for_status().json()

        task = {"id": "a", "title": "A", "prompt": "echo made > made", "agent": "shell", "check": "true"}
        task |= {"parallelGroup": 1, "maxRetries": 1, "timeout": 60, "maxToolCalls": 5, "dependencies": []}
        workflow = {"name": "Flow", "tasks": [task]}
        post("trust", approve={"check": "true"})
        post("workflows/save", file="flow", workflow=workflow)
        post("workflows/save", file="unwanted", workflow=workflow)
        failed = post("execute-workflow", tasks=[task | {"prompt": "false"}])["executionId"]
        post("minions", name="asking")
        post("minions/asking/send", text="run true")
        execution = post("execute-workflow", workflow=workflow)["executionId"]
        minion = post("minions", name="real", worktree=True)
        (Path(minion["working_directory"]) / "README.md").write_text("changed\n")
        image = base64.b64encode(b"\x89PNG").decode()
        turn = post("minions/real/send", text="say hello", images=[image])["turn"]
        post("terminals", name="real", working_directory=".", command=["cat"])
        user.at(post("workspaces", name="landed")["path"]).commit({"landed": "x"})
        [landing] = post("landings", names=["landed"])
        http.get(f"/api/turns/{turn}?wait=60")
        http.get(f"/api/landings/{landing['id']}?wait=60")
        for each in (execution, failed):
            http.get(f"/api/execution-stream/{each}")  # which ends when the execution does
        review = http.get(f"/api/reviews/{minion['id']}").json()
        checkpoints = http.get(f"/api/checkpoints/{minion['id']}").json()
        comment = {"path": "README.md", "line": 1, "text": "Why?"}
        self._values = {
            **dict.fromkeys(["project", "working_directory"], project),
            **dict.fromkeys(["name", "to"], "real"),
            **dict.fromkeys(["agent", "model"], "stand-in"),
            **dict.fromkeys(["from", "onto"], "trunk"),
            **dict.fromkeys(["text", "content", "prompt", "roleDescription", "summary", "code"], "say hello"),
            "id": execution,
            "task": "a",
            "filename": "made",
            "file": "flow",
            "workflow": workflow,
            "number": turn,
            "project_id": minion["project"],
            "checkpoint": checkpoints[0]["id"],
            "path": ".",
            "base": review["base"],
            "tree": review["tree"],
            "comments": [comment],
            "allow": True,
            "ids": [1],
            "names": ["real"],
            "prompts": ["say hello"],
            "messages": [{"role": "user", "content": "say hello"}],
            "tasks": workflow["tasks"],
            "command": ["true"],
            "images": [image],
            "keys": ["Escape"],
            "env": {"PATH": user.env["PATH"], "HOME": user.env["HOME"]},
            "capabilities": ["sql"],
            "approve": {"check": "true"},
            "subject": [minion["id"]],
        }
        self._by_route = {
            "/api/landings/": {"id": landing["id"], "name": "landed"},
            "/api/images/": {"name": next((user.home / "images").iterdir()).name},
            "/api/generate-plan": {"prompt": f"\nsay {json.dumps(workflow)}"},
            "/api/minions/{name}/answer": {"name": "asking"},
            "/api/retry-execution/": {"id": failed},
            "/api/workflows/delete": {"file": "unwanted"},
            "/api/workspaces/{name}/restore": {"name": "landed"},
            "/api/preambles/": {"name": "builder"},
            "/v1/models/": {"name": "shell"},
            "/api/reviews/": {"path": "README.md"},
            "/api/workspaces/adopt": {"path": "/tmp/work/by-hand", "name": "adopted"},
            "/api/workflows/validate": {"text": json.dumps(workflow)},
        }

    def values(self, route, dice):
        found = self._values | next((more for start, more in self._by_route.items() if route.startswith(start)), {})
        fresh = f"new-{dice.getrandbits(32):x}"
        if route in ("/api/workspaces", "/api/minions", "/api/terminals", "/api/workflows/save"):
            return found | {"name": fresh, "file": fresh}
        return found | {"to": fresh} if route.startswith("/api/workflows/") else found


def spoilt(value, awkward):
    """Every way of putting something awkward in a value's place, or in that of a part or a key of it."""
    yield awkward
    if isinstance(value, list) and value:
        yield from ([each, *value[1:]] for each in spoilt(value[0], awkward))
    elif isinstance(value, dict):
        for key in value:
            yield from (value | {key: each} for each in spoilt(value[key], awkward))
        if isinstance(awkward, str):
            yield value | {awkward: "x"}


class Fuzzer:
    def __init__(self, http, stage, options):
        self.statuses = Counter()
        self.faults = set()
        self._http, self._stage, self._options = http, stage, options

    def exercise(self, operation, description):
        """`description` is the OpenAPI document."""
        dice = random.Random(f"{self._options.seed} {operation.label}")
        described = description["paths"][operation.path][operation.method]
        fields = {each["name"]: (each["in"], each["required"]) for each in described.get("parameters", [])}
        if content := described.get("requestBody", {}).get("content"):
            body = description["components"]["schemas"][re.search(r'schemas/(\w+)"', json.dumps(content))[1]]
            fields |= {name: ("body", name in body.get("required", ())) for name in body["properties"]}
        forms = {"workflow", "text", "file", "tasks"} if "lambdas" in fields else set()  # it takes exactly one

        def working(changes):
            real, parts = self._stage.values(operation.path, dice), {"path": {}, "query": {}, "header": {}, "body": {}}
            wanted = {"project", "comments"} | (set() if forms & set(changes) else forms & {"workflow"})
            needed = {name: real[name] for name, (_, required) in fields.items() if required or name in wanted}
            for name, value in (needed | changes).items():
                parts[fields[name][0]][name] = value
            return parts | ({} if content else {"body": None})

        real = self._stage.values(operation.path, dice)
        changes = [{name: each} for name in fields for bad in AWKWARD for each in spoilt(real.get(name), bad)]
        for change in [*dice.sample(changes, min(len(changes), self._options.awkward)), {}]:
            self._ask(operation, working(change))
        for case in self._generated(operation) if fields else ():
            real = self._stage.values(operation.path, dice)
            given = {"path": case.path_parameters, "query": case.query, "header": case.headers, "body": case.body}
            parts = working({})
            for place in ("path", "query", "header", "body"):
                if place == "body" and not isinstance(case.body, dict):
                    parts[place] = case.body if isinstance(case.body, list | str | int | float) else None
                for name, value in given[place].items() if hasattr(given[place], "items") else ():
                    if name not in parts[place] or dice.random() < 0.2:
                        parts[place][name] = real.get(name, value) if dice.random() < 0.6 else value
            self._ask(operation, parts)

    def _generated(self, operation):
        """What the description allows, and a quarter as much of what it forbids."""
        cases, examples = [], self._options.examples
        quietly = settings(
            phases=[Phase.generate], suppress_health_check=list(HealthCheck), database=None, deadline=None
        )
        for mode, number in ((GenerationMode.POSITIVE, examples), (GenerationMode.NEGATIVE, examples // 4)):
            if number:
                collect = given(operation.as_strategy(generation_mode=mode))(lambda case: cases.append(case))
                with suppress(Unsatisfiable):  # a route may forbid nothing
                    seed(self._options.seed)(settings(quietly, max_examples=number)(collect))()
        return cases

    def _ask(self, operation, parts):
        request = request_for(self._http, operation, parts)
        try:
            response = self._http.send(request)
            self.statuses[operation.label, response.status_code // 100] += 1
            if response.status_code >= 500 and response.status_code != 502:  # which is a chat's agent failing
                raise AssertionError(response.text)
            promises = ["status_code_conformance", "response_schema_conformance", "content_type_conformance"]
            case = operation.Case(path_parameters=dict.fromkeys(parts["path"], "x"))
            case.validate_response(response, checks=checks.CHECKS.get_by_names(promises))
        except (AssertionError, BaseExceptionGroup, httpx.TransportError) as error:
            said = "; ".join(map(str, getattr(error, "exceptions", [repr(error)])))
            if (fault := (operation.label, said.partition("\n")[0][:100])) not in self.faults:
                self.faults.add(fault)
                print(f"{operation.label}: {said[:600]}\n  {str(request.url)[:300]}\n  {request.content[:500]}\n")


def request_for(http, operation, parts):
    """With the values as they are, except those that only ask the daemon to wait, or for a thousand worktrees."""

    def encoded(value):
        return (value if isinstance(value, str) else json.dumps(value)).encode(errors="surrogatepass")[:6000]

    def segment(match):
        return quote(encoded(parts["path"][match[1]]), safe="").replace(".", "%2E") or "%20"

    def tamed(name, value):
        with suppress(TypeError, ValueError, OverflowError):
            return 0 if name in ("wait", "count") and 1 < float(value) <= 1000 else value
        return value

    query = [
        (encoded(name), encoded(tamed(name, each)))
        for name, value in parts["query"].items()
        for each in (value if isinstance(value, list) else [value])
    ]
    address = f"{re.sub(r'{(.*?)}', segment, operation.path)}?{urlencode(query)}"[:60_000]
    headers = {
        name: quote(encoded(value)) for name, value in parts["header"].items() if name.lower() == "last-event-id"
    }
    if isinstance(body := parts["body"], dict):
        body = {name: tamed(name, value) for name, value in body.items()}
    content = None if body is None else json.dumps(body, default=repr)
    headers["Content-Type"] = "application/json"
    return http.build_request(operation.method, address, content=content, headers=headers)


def without_nul_pattern(schema):
    return {key: value for key, value in schema.items() if (key, value) != ("pattern", r"^[^\x00]*$")}


def turn_of(operation):
    """Late come those that take away what others need, and last those that would slow the others down."""
    makes = re.fullmatch(r"POST /api/(runs|minions|workspaces|terminals|execute-workflow)", operation.label)
    takes = re.search(r"cancel|stop|halt|dispose|destroy|remove|delete|rename|empty|trust", operation.path)
    return bool(makes), bool(takes), operation.method != "get"


def fuzz(options):
    """Whether all was well. The daemon ends with the sandbox."""
    checks.load_all_checks()
    user = User(Path("/tmp/work/own"))
    with_settings(user, 'allowed_roots = ["/tmp/work"]\nmin_free_gb = 0\nmax_minions = 5000')
    with user.http() as http:
        fuzzer = Fuzzer(http, Stage(user, http), options)
        # Without the pattern that forbids NUL, texts are generated with NUL too, and far faster.
        description = json.loads(http.get("/openapi.json").text, object_hook=without_nul_pattern)
        schema = schemathesis.openapi.from_dict(description)
        schema.config.update(base_url=str(http.base_url))
        for operation in sorted((each.ok() for each in schema.get_all_operations()), key=turn_of):
            if operation.path not in LEFT_OUT and re.search(options.only, operation.label):
                fuzzer.exercise(operation, description)
    tried = {label for label, _ in fuzzer.statuses}
    refused = sorted(label for label in tried if not fuzzer.statuses[label, 2])
    print(f"{fuzzer.statuses.total()} requests to {len(tried)} routes, of which {len(tried) - len(refused)} did work")
    print(f"Only refused: {', '.join(refused)}")
    entries = re.split(r"\n(?=\d{4}-)", (user.home / "logs/daemon.log").read_text())
    crashes = {entry.strip().rpartition("\n")[2][:100]: entry[-2000:] for entry in entries if "Traceback" in entry}
    print(*crashes.values(), sep="\n\n")
    return not fuzzer.faults and not crashes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=40, help="requests that schemathesis makes up, for each route")
    parser.add_argument("--awkward", type=int, default=10_000, help="working requests with one awkward value, for each")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help='the routes to try, such as "POST /api/minions"')
    arguments = parser.parse_args()
    if os.environ.get(INSIDE) is None:
        os.execvp("bwrap", in_sandbox(*sys.argv[1:]))
    sys.exit(not fuzz(arguments))
