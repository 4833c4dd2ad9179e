"""Following turns to their end: passing on their events, asking for their approvals, and stopping them on Ctrl-C."""

import os
import select
import signal
import sys
import termios
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from minionry.cli import output, transcript
from minionry.cli.client import Client, Unreachable
from minionry.errors import MinionryError

Event = dict[str, Any]
Pause = Callable[[], AbstractContextManager[None]]
_MOST_PROMPT_BYTES = 10_000_000
_RECONNECTIONS = 5


class CtrlC:
    """Until the daemon has said what it started, Ctrl-C could not stop that. So it waits; a second one still exits."""

    is_waiting = False

    @classmethod
    def hold(cls, client: Client) -> None:
        client.address()  # while the daemon starts there is nothing to stop
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a script's background job ignores it
            signal.signal(signal.SIGINT, cls._pressed)

    @classmethod
    def release(cls) -> None:
        """To be called where a KeyboardInterrupt stops the work."""
        if signal.getsignal(signal.SIGINT) == cls._pressed:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if cls.is_waiting:
            cls.is_waiting = False
            raise KeyboardInterrupt

    @classmethod
    def _pressed(cls, *_: object) -> None:
        cls.is_waiting = True
        signal.signal(signal.SIGINT, signal.default_int_handler)


def prompt_text(text: str, directory: str | None) -> str:
    """`@FILE` is that file's text, and `@@` starts a text with an `@`."""
    if text.startswith("@@") or not text.startswith("@"):
        return text.removeprefix("@")
    path = os.path.join(os.path.expanduser(directory or ""), os.path.expanduser(text[1:]))
    try:
        with open(path, encoding="utf-8-sig") as file:
            content = file.read(_MOST_PROMPT_BYTES + 1)
    except UnicodeDecodeError as error:
        raise MinionryError(f"{path} is not UTF-8 text", "save it as UTF-8") from error
    except OSError as error:
        hint = "check the path; to start a prompt with @, write @@"
        raise MinionryError(f"cannot read the prompt from {path}: {error.strerror}", hint) from error
    if len(content) > _MOST_PROMPT_BYTES:
        raise MinionryError(f"{path} is larger than 10 MB", "tell the agent to read the file instead")
    return content


class Follower:
    def __init__(self, client: Client, args: Namespace, turns: dict[int, dict[str, Any]], after: int) -> None:
        """`turns` has the minion of each turn to follow. Their descendants' events and requests come too."""
        self.names = {minion["id"]: minion["name"] for minion in turns.values()}
        self._client = client
        self._asks = output.can_ask(args)
        self._open = set(turns)
        self._roots = list(self.names)
        self._seen = after

    def until_done(self, show: Callable[[Event], None], pause: Pause, whole_team: bool = False) -> None:
        """`pause` clears the way for a question. `whole_team` waits until all that the turns set going has ended."""
        try:
            CtrlC.release()
            self._follow(show, pause, whole_team)
        except KeyboardInterrupt:
            with pause():
                print("\nStopping. The work so far stays.", file=sys.stderr)
            self.stop()
            self._follow(show, pause, whole_team=False)

    def stop(self) -> None:
        from concurrent.futures import ThreadPoolExecutor

        def stop_team(minion: str) -> None:
            self._client.post(f"/api/minions/{minion}/stop", project=None, descendants=True)

        with ThreadPoolExecutor(32) as threads:
            list(threads.map(stop_team, self._roots))

    def report(self, event: Event) -> None:
        """The least that a user must hear of, for when nothing else is shown."""
        data = event["data"]
        if event["kind"] == "minion.notice":
            output.notes([f"{self.names.get(event['subject'], event['subject'])}: {data['text']}"])
        elif event["kind"] == "comm.sent" and data["recipient_name"] == "user":
            output.notes([f"{data['sender_name']} to you: {output.line(data['summary'])}   (minionry comms inbox)"])

    def attend(self, approval: dict[str, Any]) -> None:
        """Put a request to the user, unless it has been answered."""
        if self._is_open(approval):
            self._ask(approval)

    def _follow(self, show: Callable[[Event], None], pause: Pause, whole_team: bool) -> None:
        while self._open or (whole_team and not self._is_settled()):
            requests = {}
            # Coming to rest is no event of its own, so the last wait is a short one.
            wait = 60 if self._open else 0.25
            for event in self._get("/api/events", subject=self._roots, family=True, after=self._seen, wait=wait):
                self._seen, data = event["id"], event["data"]
                if event["kind"] == "minion.created":
                    self.names[event["subject"]] = data["name"]
                elif event["kind"] == "turn.ended":
                    self._open.discard(data["turn"])
                elif event["kind"] == "minion.asks":
                    requests[data["id"]] = data
                show(event)
            for approval in requests.values():
                if self._is_open(approval):
                    with pause():
                        self._ask(approval)

    def _is_settled(self) -> bool:
        return all(self._get(f"/api/minions/{root}/outcome")["settled"] for root in self._roots)

    def _get(self, path: str, **query: Any) -> Any:
        attempts = 0
        while True:
            try:
                return self._client.get(path, **query)
            except Unreachable:
                # A daemon that died leaves its address behind. The next one carries on with the turns.
                attempts += 1
                crashed = os.environ.get("MINIONRY_URL") or os.path.exists(self._client.home.address)
                if not crashed or attempts > _RECONNECTIONS:
                    raise
                time.sleep(0.2 * attempts)

    def _is_open(self, approval: dict[str, Any]) -> bool:
        waiting = self._get(f"/api/minions/{approval['minion']}")["approvals"]
        return any(each["id"] == approval["id"] for each in waiting)

    def _ask(self, approval: dict[str, Any]) -> None:
        name = self._get(f"/api/minions/{approval['minion']}")["name"]
        print(transcript.request(name, approval, not self._asks), file=sys.stderr)
        answers = ["yes", "always", "no"] if approval["can_remember"] else ["yes", "no"]
        while self._asks:
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed earlier is no answer to this
            choices = ", ".join(f"[{answer[0]}]{answer[1:]}" for answer in answers)
            print(f"Allow? {choices}: ", end="", file=sys.stderr, flush=True)
            while not select.select([sys.stdin], [], [], 1)[0]:
                if not self._is_open(approval):
                    return print("(answered elsewhere)", file=sys.stderr)
            if not (typed := sys.stdin.readline()):
                self._asks = False
                return self._ask(approval)
            for answer in answers:
                if typed.strip().lower() in (answer, answer[0]):
                    body = {"id": approval["id"], "allow": answer != "no", "always": answer == "always"}
                    with suppress(MinionryError):  # somebody else was quicker
                        self._client.post(f"/api/minions/{approval['minion']}/answer", project=None, **body)
                    return None
        return None
