"""A small ACP agent that starts in 30 ms and does what its prompt says, for tests of everything above agents.

    [agents.stand-in]
    command = COMMAND      # or write CONFIG into config.toml

Each line of a prompt is one step, and lines that are no step (a role, say) are passed over. A prompt with no step
is answered with "heard: " and the prompt. Every turn uses 100 input tokens, 10 output tokens and a cent.

    say TEXT, think TEXT   stream that as the reply, or as reasoning
    edit PATH [TEXT]       ask, then write TEXT and a line end to the file
    run COMMAND            ask, then run it in a shell
    ask JSON               ask about a tool call with these ACP fields, then say "allowed"
    send JSON              send this as an update
    history, settings      say this conversation's earlier prompts; or its model, mode and directory, as JSON
    images                 say the kind and size of each image that came with the prompt
    env NAME               say that variable's value
    wait PATH              carry on once that file exists
    spawn PATH             leave a grandchild in a session of its own, and write its pid to the file
    hang, freeze           wait until cancelled; or for ever, deaf to cancelling and to SIGTERM
    flood COUNT [SIZE]     say COUNT pieces of SIZE characters, and write as much to stderr
    brood COUNT SIZE       think COUNT pieces of SIZE characters, each with a tool call that prints as much
    spell TEXT             say that one character at a time
    print TEXT             write a raw line among the messages
    fail TEXT, logout      answer with an error; or that a login is needed
    stop REASON            end the turn with that stop reason
    call TOOL [JSON]       call one of the team's tools, and say the result as a line of JSON
    relay NAME...          send the first a comm with this same step, and the names turned by one
    token [PATH]           say the team's address and this minion's token, or write them to the file
    clock PATH             write the time at which the prompt came to the file
    crash                  exit with status 3

In spell, fail and call, $SERVICE_TOKEN stands for the value of that variable.

A denied request ends the turn, as it does on Codex. Conversations are kept under $HOME. Models: small, large.
Modes: default, auto (which asks nothing). Arguments: --hang-at-start, --logged-out, --no-load.
"""

import binascii
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time

COMMAND = [sys.executable, "-IS", os.path.abspath(__file__)]
CONFIG = f"[agents.stand-in]\ncommand = {json.dumps(COMMAND)}\n"


class Refusal(Exception):
    """A JSON-RPC error: its code and message."""


class Stop(Exception):
    """The end of a turn, with its stop reason."""


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def expanded(text):
    return text.replace("$SERVICE_TOKEN", os.environ.get("SERVICE_TOKEN", ""))


class Steps:
    def __init__(self, agent):
        self._agent = agent

    def say(self, text):
        self._agent.update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})

    def think(self, text):
        self._agent.update(sessionUpdate="agent_thought_chunk", content={"type": "text", "text": text})

    def edit(self, rest):
        name, _, text = rest.partition(" ")
        path = os.path.abspath(name)

        def write():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "w", encoding="utf-8") as file:
                file.write(text + "\n")
            return True, ""

        self._agent.use_tool(write, title=f"Write {name}", kind="edit", locations=[{"path": path}])

    def run(self, command):
        def run():
            done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            return done.returncode == 0, done.stdout + done.stderr

        self._agent.use_tool(run, title=command, kind="execute", rawInput={"command": command})

    def ask(self, fields):
        self._agent.use_tool(lambda: (True, ""), **json.loads(fields))
        self.say("allowed")

    def send(self, update):
        self._agent.update(**json.loads(update))

    def history(self, _):
        self.say(json.dumps(self._agent.prompts[:-1]))

    def settings(self, _):
        self.say(json.dumps({**self._agent.settings, "directory": os.getcwd()}))

    def images(self, _):
        for image in self._agent.images:
            self.say(f"{image['mimeType']} of {len(binascii.a2b_base64(image['data']))} bytes\n")

    def env(self, name):
        self.say(os.environ.get(name, "(unset)"))

    def wait(self, path):
        while not os.path.exists(path):
            if self._agent.cancelled.wait(0.01):
                raise Stop("cancelled")

    def spawn(self, path):
        start = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True, stdout=2).pid)"
        pid = subprocess.check_output([*COMMAND[:2], "-c", start], stdin=subprocess.DEVNULL)
        with open(f"{path}.part", "wb") as file:
            file.write(pid)
        os.replace(f"{path}.part", path)

    def hang(self, _):
        self._agent.cancelled.wait()
        raise Stop("cancelled")

    def freeze(self, _):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(600)

    def flood(self, rest):
        count, size, *_ = *map(int, rest.split()), 100
        for _ in range(count):
            self.say("x" * size)
            print("y" * size, file=sys.stderr)

    def brood(self, rest):
        count, size = map(int, rest.split())
        for _ in range(count):
            self.think("z" * size)
            call = {"toolCallId": os.urandom(8).hex(), "title": "Look", "status": "completed"}
            self._agent.update(sessionUpdate="tool_call", rawOutput="z" * size, **call)

    def spell(self, text):
        for character in expanded(text):
            self.say(character)

    def print(self, text):
        print(text, flush=True)

    def fail(self, text):
        raise Refusal(-32603, expanded(text))

    def logout(self, _):
        raise Refusal(-32000, "Authentication required")

    def stop(self, reason):
        raise Stop(reason)

    def call(self, rest):
        tool, _, arguments = rest.partition(" ")
        self.say(json.dumps(self._agent.call(tool, json.loads(expanded(arguments) or "{}"))) + "\n")

    def relay(self, names):
        first, *others = names.split()
        comm = {"to_minion_name": first, "content": f"relay {' '.join([*others, first])}", "comm_type": "question"}
        self.call(f"send_comm {json.dumps(comm)}")

    def token(self, path):
        both = f"{self._agent.server['url']} {self._agent.server['headers'][0]['value'].split()[1]}"
        if path:
            with open(path, "w") as file:
                file.write(both)
        self.say("noted" if path else both)

    def clock(self, path):
        with open(f"{path}.part", "w") as file:
            file.write(str(self._agent.prompted))
        os.replace(f"{path}.part", path)
        self.say("noted")

    def crash(self, _):
        print("the stand-in crashed on purpose", file=sys.stderr, flush=True)
        os._exit(3)


class StandIn:
    CHOICES = (("model", ("small", "large")), ("mode", ("default", "auto")))

    def __init__(self):
        self.requests, self.answers, self.cancelled = queue.Queue(), queue.Queue(), threading.Event()
        self.settings = {name: choices[0] for name, choices in self.CHOICES}
        self.session, self.prompts, self.server = None, [], None

    def listen(self):
        for line in sys.stdin:
            message = json.loads(line)
            if message.get("method") == "session/cancel":
                self.cancelled.set()
            elif "id" in message:
                if message.get("method") == "session/prompt":
                    self.cancelled.clear()
                (self.requests if "method" in message else self.answers).put(message)
        self.requests.put(None)

    def serve(self):
        threading.Thread(target=self.listen, daemon=True).start()
        while request := self.requests.get():
            try:
                send(id=request["id"], result=self.answer(request["method"], request["params"]))
            except Refusal as refusal:
                send(id=request["id"], error={"code": refusal.args[0], "message": refusal.args[1]})

    def answer(self, method, parameters):
        if method == "initialize":
            capabilities = {"loadSession": "--no-load" not in sys.argv, "mcpCapabilities": {"http": True}}
            capabilities["promptCapabilities"] = {"image": True}
            return {"protocolVersion": 1, "agentCapabilities": capabilities, "agentInfo": {"version": "1.0"}}
        if "--logged-out" in sys.argv:
            raise Refusal(-32000, "Authentication required")
        if method == "session/prompt":
            self.images = [block for block in parameters["prompt"] if block["type"] == "image"]
            return self.prompt("".join(block.get("text", "") for block in parameters["prompt"]))
        self.server = (parameters.get("mcpServers") or [self.server])[0]
        if method == "session/new":
            self.session = os.urandom(8).hex()
            commands = [{"name": "compact", "description": "Shorten the conversation"}]
            self.update(sessionUpdate="available_commands_update", availableCommands=commands)
        elif method == "session/load":
            self.load(parameters["sessionId"])
        elif method == "session/set_config_option":
            self.settings[parameters["configId"]] = parameters["value"]
        else:
            raise Refusal(-32601, "Method not found")
        options = [
            {"id": name, "name": name, "category": name, "type": "select", "currentValue": self.settings[name]}
            | {"options": [{"value": choice, "name": choice.title()} for choice in choices]}
            for name, choices in self.CHOICES
        ]
        return {"sessionId": self.session, "configOptions": options}

    @property
    def file(self):
        return os.path.join(os.environ["HOME"], f".stand-in-{self.session}.json")

    def load(self, session):
        self.session = session
        if not os.path.exists(self.file):
            raise Refusal(-32002, "Resource not found")
        with open(self.file) as file:
            self.prompts = json.load(file)
        for prompt in self.prompts:
            Steps(self).say(f"replayed: {prompt}")

    def prompt(self, text):
        self.prompted = time.time()
        self.prompts.append(text)
        with open(f"{self.file}.new", "w") as file:
            json.dump(self.prompts, file)
        os.replace(f"{self.file}.new", self.file)
        steps, reason = Steps(self), "end_turn"
        lines = [line.strip().partition(" ") for line in text.splitlines()]
        plan = [(getattr(steps, word), rest) for word, _, rest in lines if word.isalpha() and hasattr(steps, word)]
        try:
            for step, rest in plan or [(steps.say, f"heard: {text}")]:
                step(rest)
        except Stop as stop:
            reason = str(stop)
        cost = {"amount": len(self.prompts) / 100, "currency": "USD"}
        self.update(sessionUpdate="usage_update", used=110, size=1000, cost=cost)
        return {"stopReason": reason, "usage": {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}}

    def call(self, tool, arguments):
        import urllib.request

        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        headers = {header["name"]: header["value"] for header in self.server["headers"]}
        headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        with urllib.request.urlopen(
            urllib.request.Request(self.server["url"], json.dumps(body).encode(), headers)
        ) as reply:
            result = json.load(reply)["result"]
        return {"error": result["content"][0]["text"]} if result.get("isError") else result["structuredContent"]

    def update(self, **update):
        send(method="session/update", params={"sessionId": self.session, "update": update})

    def use_tool(self, act, **fields):
        call = {"toolCallId": os.urandom(4).hex()}
        self.update(sessionUpdate="tool_call", status="pending", **call, **fields)
        if self.settings["mode"] == "default":
            # The ids say nothing and "always" comes first, so only a client that chooses by kind gets this right.
            kinds = ["allow_always", "reject_always", "reject_once", "allow_once"]
            options = [{"optionId": str(index), "name": kind, "kind": kind} for index, kind in enumerate(kinds)]
            request = {"sessionId": self.session, "toolCall": call, "options": options}
            send(id=call["toolCallId"], method="session/request_permission", params=request)
            chosen = self.answers.get().get("result", {}).get("outcome", {}).get("optionId")
            if chosen in ("0", "1"):
                raise Refusal(-32603, "the client answered for always")
            if chosen != "3":
                self.update(sessionUpdate="tool_call_update", status="failed", **call)
                raise Stop("end_turn" if chosen else "cancelled")
        self.update(sessionUpdate="tool_call_update", status="in_progress", **call)
        worked, output = act()
        self.update(
            sessionUpdate="tool_call_update", status="completed" if worked else "failed", rawOutput=output, **call
        )


if __name__ == "__main__":
    if "--hang-at-start" in sys.argv:
        print("waiting for something that never comes", file=sys.stderr, flush=True)
        time.sleep(600)
    StandIn().serve()
    os._exit(0)
