"""A scripted model on loopback, which any of the real agents can use.

    with ModelServer() as model:
        model.when("add a greeting", Write("hello.txt", "hi\\n"), Run("git add hello.txt"), Say("Added."))
        ...  # prompt an agent with text that contains "add a greeting"
        assert "hello.txt" in model.requests[-1].text

A script is picked by the latest prompt that contains its phrase, and its step by the number of tool results since
that prompt. So any number of agents can share a server, and their side requests (titles, summaries) disturb nothing.
"""

import json
import os
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_apis import Answer, GenerateContent, api_at

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 50  # of each scripted answer; side requests use none


@dataclass(frozen=True)
class Request:
    """One call to the model."""

    model: str
    tools: list[str]
    history: list[tuple[str, str]]  # ("user", "assistant", "tool" or a kind of system message; its text)
    body: dict

    @property
    def text(self):
        """All of it, system prompt included."""
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def tool_results(self):
        return [text for role, text in self.history if role == "tool"]

    @property
    def from_codex(self):
        return "input" in self.body

    def codex_call(self, tool, arguments):
        """With its newer models, Codex has one tool, which takes JavaScript that calls the others."""
        if "exec" in self.tools:
            return Answer(tool="exec", arguments=f"text(await tools.{tool}({json.dumps(arguments)}))")
        return Answer(tool=tool, arguments=arguments)

    def absolute(self, path):
        """Agents tell the model where they are, and some insist on a full path in return."""
        found = re.search(r"(?:[Ww]orking directory|working in the directory): (/.*?)(?:\\n|\")", self.text)
        return os.path.join(found[1], path) if found else str(path)


@dataclass(frozen=True)
class Say:
    """End the turn with this text. `ending` may also be "refusal" or "length"."""

    text: str
    ending: str = "done"

    def answer(self, request):
        return Answer(self.text, ending=self.ending)


@dataclass(frozen=True)
class Call:
    """Call a tool by one agent's own name for it."""

    tool: str
    arguments: dict | str

    def answer(self, request):
        return Answer(tool=self.tool, arguments=self.arguments)


@dataclass(frozen=True)
class TeamCall:
    """Call one of Minionry's MCP tools, by whatever name the agent has for it."""

    tool: str
    arguments: dict = field(default_factory=dict)

    def answer(self, request):
        if "exec" in request.tools:
            return request.codex_call(f"mcp__minionry__{self.tool}", self.arguments)
        tool = next(name for name in request.tools if name.endswith(f"_{self.tool}") or name == self.tool)
        return Answer(tool=tool, arguments=self.arguments)


@dataclass(frozen=True)
class Patch:
    """Codex only: the lines between the first and the last of one of its patches."""

    lines: str

    def answer(self, request):
        patch = f"*** Begin Patch\n{self.lines}*** End Patch\n"
        if "exec" in request.tools or "apply_patch" in request.tools:
            return request.codex_call("apply_patch", patch)
        return Answer(tool="exec_command", arguments={"cmd": f"apply_patch <<'END'\n{patch}END\n"})


@dataclass(frozen=True)
class Write:
    """Make a new file with the agent's file tool. A relative path is in the agent's directory."""

    path: str | os.PathLike
    content: str

    def answer(self, request):
        if request.from_codex:
            lines = "".join(f"+{line}\n" for line in self.content.splitlines())
            return Patch(f"*** Add File: {self.path}\n{lines}").answer(request)
        tool = next(name for name in ("Write", "write_file", "write") if name in request.tools)
        key = "filePath" if tool == "write" else "file_path"
        return Answer(tool=tool, arguments={key: request.absolute(self.path), "content": self.content})


@dataclass(frozen=True)
class Run:
    """Run a command with the agent's shell tool.

    Codex asks only in order to leave its sandbox, so it is made to unless `sandboxed`. The others ask unless they
    judge the command harmless, as Claude Code does `echo` and `ls`.
    """

    command: str
    sandboxed: bool = False

    def answer(self, request):
        if request.from_codex:
            leave = {} if self.sandboxed else {"sandbox_permissions": "require_escalated", "justification": "May I?"}
            return request.codex_call("exec_command", {"cmd": self.command, "login": False, **leave})
        tool = next(name for name in ("Bash", "bash", "run_shell_command") if name in request.tools)
        return Answer(tool=tool, arguments={"command": self.command, "description": "A scripted step"})


@dataclass(frozen=True)
class Fail:
    """Answer with an HTTP error. Agents retry 429 and 5xx, some of them for minutes."""

    status: int = 400
    message: str = "the scripted model failed"


@dataclass(frozen=True)
class Stall:
    """Hold the next step back until `release` is set, or for good. `reached` is set when an agent is waiting."""

    reached: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024  # with the usual 5, a burst of connections waits seconds for TCP to try again


class ModelServer:
    def __init__(self):
        self.requests = []  # those that a script answered
        self._scripts = {}
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for steps in self._scripts.values():
            for step in steps:
                if isinstance(step, Stall):
                    step.release.set()
        self._server.shutdown()
        self._server.server_close()

    def when(self, phrase, *steps):
        """Answer a prompt that contains `phrase` with these steps, and then with "Done." if they do not end it."""
        self._scripts[phrase] = [*steps, Say("Done.")]

    def respond(self, request):
        if not request.tools:
            return Answer("A title")
        results = 0
        for role, text in reversed(request.history):
            results += role == "tool"
            if role == "user" and (phrases := [phrase for phrase in self._scripts if phrase in text]):
                self.requests.append(request)
                latest = max(phrases, key=lambda phrase: (text.rfind(phrase) + len(phrase), len(phrase)))
                return self._step(self._scripts[latest], results, request)
        return Fail(400, "no script matches this prompt")

    @staticmethod
    def _step(steps, results, request):
        for step in steps:
            if isinstance(step, Stall):
                if not results:
                    step.reached.set()
                    step.release.wait()
            elif isinstance(step, Fail) and not results:
                return step
            elif not results or step is steps[-1]:
                return replace(step.answer(request), input_tokens=INPUT_TOKENS, output_tokens=OUTPUT_TOKENS)
            else:
                results -= 1
        raise AssertionError("every script ends with a Say")


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(404, json.dumps({"error": {"message": "not found"}}))

    def do_POST(self):
        path = self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if (api := api_at(path)) is None:
            return self.do_GET()
        model = body.get("model") or path.rpartition("/")[2].partition(":")[0]
        answer = self.server.model.respond(Request(model, api.tools(body), list(api.history(body)), body))
        if isinstance(answer, Fail):
            error = {"type": "invalid_request_error", "code": answer.status, "message": answer.message}
            return self._send(answer.status, json.dumps({"type": "error", "error": error}))
        events = list(api.stream(answer, model))
        if api is GenerateContent and "stream" not in path:
            return self._send(200, json.dumps(events[0][1]))
        return self._send(200, "".join(_frame(*event) for event in events), "text/event-stream")

    def _send(self, status, text, kind="application/json"):
        with suppress(ConnectionError):  # a cancelled agent hangs up
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())


def _frame(name, data):
    return (f"event: {name}\n" if name else "") + f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"
