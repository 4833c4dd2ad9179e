"""`minionry comms`, `roles` and `mcp`."""

import time
from argparse import Namespace
from typing import Any

from minionry.cli import output
from minionry.cli.client import Client
from minionry.cli.command import EVERYWHERE, NAME, Result, argument, command, flag
from minionry.cli.following import prompt_text
from minionry.errors import count


def _project(args: Namespace, client: Client) -> str | None:
    return None if args.all else client.project


def _heading(comm: dict[str, Any]) -> list[str]:
    moment = time.strftime("%H:%M:%S", time.localtime(comm["created"]))
    return [str(comm["id"]), moment, f"{comm['sender_name']} -> {comm['recipient_name']}", comm["type"]]


def _in_full(comm: dict[str, Any]) -> str:
    heading = output.line("  ".join([*_heading(comm), comm["summary"]]))
    return "\n    ".join([heading, *output.safe(comm["content"]).split("\n")])


@command(
    "comms",
    argument("--last", type=int, default=50, metavar="N", help="how many (default: 50)"),
    flag("--full", "with their whole texts"),
    EVERYWHERE,
)
def timeline(args: Namespace, client: Client) -> Result:
    """Show the latest comms between the minions and you. See also: comms inbox, send, halt, resume."""
    comms = client.get("/api/comms", project=_project(args, client), limit=args.last)
    if args.json or not comms:
        return Result(comms, "No comms yet.")
    rows = []
    for comm in comms:
        waits = "unread" if comm["recipient"] == "user" else comm["state"]
        state = "" if comm["state"] in ("delivered", "handed") else waits
        rows.append([*_heading(comm), state, output.line(comm["summary"] or comm["content"], 80)])
    text = "\n\n".join(map(_in_full, comms)) if args.full else output.table(rows)
    if unread := client.get("/api/comms", project=_project(args, client), unread=True):
        text += f"\n\n{count(len(unread), 'unread comm')} for you: minionry comms inbox"
    return Result(comms, text)


@command("comms inbox", EVERYWHERE)
def inbox(args: Namespace, client: Client) -> Result:
    """show the comms for you that you have not read, and mark them read"""
    comms = client.get("/api/comms", project=_project(args, client), unread=True)
    notes = []
    if comms:
        client.post("/api/comms/read", ids=[comm["id"] for comm in comms])
        if client.get("/api/comms", project=_project(args, client), unread=True):
            notes.append("more are unread: run this again")
    return Result(comms, "\n\n".join(map(_in_full, comms)) or "Nothing unread.", notes)


@command(
    "comms send",
    NAME,
    argument("text", metavar="TEXT", help="@FILE reads it from a file"),
    argument("--type", choices=("task", "question", "report", "info"), default="task", help="info wakes nobody"),
    argument("--priority", choices=("none", "pivot", "halt"), default="none", help="pivot and halt interrupt it"),
)
def send(args: Namespace, client: Client) -> Result:
    """send a minion a comm; the end of a task is reported to your inbox"""
    text = prompt_text(args.text, args.directory)
    comm = client.post("/api/comms", to=args.name, content=text, type=args.type, priority=args.priority)
    return Result(comm, f"Sent to {comm['recipient_name']} ({comm['state']}).")


@command("comms halt", EVERYWHERE)
def halt(args: Namespace, client: Client) -> Result:
    """interrupt every minion, and let nothing wake them"""
    minions = client.post("/api/comms/halt", project=_project(args, client))
    return Result(minions, f"Halted {count(len(minions), 'minion')}. Carry on: minionry comms resume")


@command("comms resume", EVERYWHERE)
def resume(args: Namespace, client: Client) -> Result:
    """let halted and paused minions carry on, and held comms through"""
    minions = client.post("/api/comms/resume", project=_project(args, client))
    return Result(minions, f"Resumed {count(len(minions), 'minion')}.")


@command("roles")
def roles(args: Namespace, client: Client) -> Result:
    """List the roles that --role and spawn_minion can name."""
    listed = client.get("/api/roles", project=client.project)
    found, notes = (
        [role for role in listed if not role["problem"]],
        [role["problem"] for role in listed if role["problem"]],
    )
    rows = [[role["id"], role["type"], ", ".join(role["capabilities"]), role["description"]] for role in found]
    return Result(found, output.table([["NAME", "TYPE", "CAPABILITIES", "DESCRIPTION"], *rows]), notes)


@command("mcp")
def mcp(args: Namespace, client: Client) -> Result:
    """Serve the team's tools on standard input and output, for an MCP client that acts as you."""
    from minionry.cli.bridge import relay

    relay(client)
    args.json = False  # standard output has been the protocol's
    return Result(None)
