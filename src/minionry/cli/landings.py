"""Following landings to their end, and showing them and conflicts as text."""

import sys
from argparse import Namespace
from contextlib import suppress
from typing import Any

from minionry.cli import output
from minionry.cli.client import Client
from minionry.cli.following import CtrlC, Follower
from minionry.errors import MinionryError, count

Ticket = dict[str, Any]
ENDED = ("landed", "conflict", "check-failed", "blocked")
_MOST_SUBJECTS = 1000
_SHOWN_LINES, _SHOWN_FILES = 30, 10


class Escort(Follower):
    """A failure goes back to a ticket's minion, which may then need an approval, so that is followed too."""

    def __init__(self, client: Client, args: Namespace, tickets: list[Ticket]) -> None:
        super().__init__(client, args, {}, min((ticket["after"] for ticket in tickets), default=0))
        self._tickets = {ticket["id"]: ticket for ticket in tickets}
        self._order = [ticket["id"] for ticket in tickets]
        self._asked: set[str] = set()
        self._quiet = args.json
        self._minions = {ticket["minion"] for ticket in tickets if ticket["minion"]}

    def wait(self) -> list[Ticket]:
        """Ctrl-C takes them out of the queue."""
        try:
            CtrlC.release()
            self._until_ended()
        except KeyboardInterrupt:
            print("\nCancelling. The work stays where it is.", file=sys.stderr)
            for identity in self._unfinished():
                with suppress(MinionryError):  # it has just ended
                    self._client.post("/api/landings/cancel", project=None, name=identity)
        return [self._get(f"/api/landings/{identity}") for identity in self._order]

    def _unfinished(self) -> list[str]:
        return [identity for identity, ticket in self._tickets.items() if ticket["status"] not in ENDED]

    def _until_ended(self) -> None:
        subjects, patience = [*self._tickets, *self._minions], 2
        while self._unfinished():
            wanted = subjects if len(subjects) <= _MOST_SUBJECTS else []
            events = self._get("/api/events", subject=wanted, after=self._seen, wait=patience)
            if not events and patience < 60:
                patience = 60
                self._explain_wait()
            news = {}
            for event in events:
                self._seen, ticket = event["id"], self._tickets.get(event["subject"])
                if ticket and ticket["status"] != event["data"]["status"]:
                    ticket["status"] = news[ticket["id"]] = event["data"]["status"]
                elif event["kind"] == "minion.asks" and event["subject"] in self._minions:
                    self._attend(event["data"])
            self._show(news)

    def _explain_wait(self) -> None:
        for ticket in (each for each in self._tickets.values() if each["status"] in ("waiting", "returned")):
            minion = self._get(f"/api/minions/{ticket['minion']}") if ticket["minion"] else None
            if minion and minion["state"] != "idle":
                self._say(f'{ticket["name"]}: waiting for the minion "{minion["name"]}", which is {minion["state"]}')
            for approval in minion["approvals"] if minion else []:
                self._attend(approval)

    def _attend(self, approval: dict[str, Any]) -> None:
        if approval["id"] not in self._asked:
            self._asked.add(approval["id"])
            self.attend(approval)

    def _show(self, news: dict[str, str]) -> None:
        if checking := [self._tickets[identity]["name"] for identity, status in news.items() if status == "checking"]:
            self._say(f"Checking {_some(checking)}.")
        for identity in (identity for identity, status in news.items() if status == "returned"):
            ticket = self._get(f"/api/landings/{identity}")
            self._say(f"{ticket['name']}: back to its minion: {ticket['error'] or 'try ' + str(ticket['tries'])}")

    def _say(self, text: str) -> None:
        if not self._quiet:
            print(output.line(text, 400), file=sys.stderr)


def outcome(ticket: Ticket) -> str:
    """A few words."""
    if ticket["status"] != "landed":
        return str(ticket["status"])
    if ticket["url"]:
        return f"pull request {ticket['url']}"
    if not ticket["merged"]:
        return "nothing to land"
    return f"{'reverted' if ticket['undoes'] else 'landed'} on {ticket['target']} as {ticket['merged'][:8]}"


def report_failures(tickets: list[Ticket]) -> None:
    for ticket in (each for each in tickets if each["status"] in ENDED[1:]):
        output.error(f"{ticket['name']}: {ticket['error']}{tail(ticket['details'])}", ticket["hint"])


def tail(text: str) -> str:
    """The end of a command's output, to follow a line."""
    lines = output.safe(text).strip().split("\n") if text.strip() else []
    if (hidden := len(lines) - _SHOWN_LINES) > 0:
        lines = [f"({count(hidden, 'earlier line')}: add --json)", *lines[hidden:]]
    return "".join(f"\n    {line[:600]}" for line in lines)


def found(conflict: dict[str, Any]) -> str:
    return (
        f"{' and '.join(conflict['workspaces'])} conflict in {_some(conflict['files'])}   (minionry conflicts --hunks)"
    )


def conflict(clash: dict[str, Any], hunks: bool) -> str:
    one, other = clash["workspaces"]
    pair = f"{one} and {other}" if clash["ids"][1] else f"{one} and its target {other}"
    lines = [f"{pair} conflict in {_some(clash['files'])}"]
    for reason in clash["reasons"] if hunks else []:
        lines += [] if reason.startswith("CONFLICT (content)") else [f"  {reason}"]
    for hunk in clash["hunks"] if hunks else []:
        lines.append(f"  {hunk['path']}:{hunk['line']}")
        for name, side in zip(clash["workspaces"], hunk["sides"], strict=True):
            lines += [
                f"    {name:<{max(len(one), len(other))}} | {line}" for line in side.splitlines() or ["(nothing)"]
            ]
    return "\n".join(output.visible(line).replace("\n", "\\n") for line in lines)


def _some(names: list[str]) -> str:
    more = len(names) - _SHOWN_FILES
    return ", ".join(names[:_SHOWN_FILES]) + (f" and {more} more" if more > 0 else "")
