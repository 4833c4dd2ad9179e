"""`minionry minion`."""

import os
import sys
from argparse import Namespace
from typing import Any

from minionry.cli import output, transcript
from minionry.cli.client import Client, quoted
from minionry.cli.command import EVERYWHERE, NAME, TRAITS, Result, UsageError, argument, command, flag, traits
from minionry.cli.following import CtrlC, Follower, prompt_text
from minionry.errors import MinionryError

_APPROVAL = argument("--id", metavar="ID", help="which request, if it has several (default: the oldest)")


def _route(args: Namespace, action: str = "") -> str:
    return f"/api/minions/{quoted(args.name)}{action}"


@command(
    "minion new",
    argument("name", metavar="NAME"),
    *TRAITS,
    argument("--dir", metavar="PATH", help="work in this directory (default: the project's)"),
    flag("--worktree", "work in a new workspace"),
)
def new(args: Namespace, client: Client) -> Result:
    """make a minion"""
    if args.worktree and args.dir is not None:
        raise UsageError("--dir and --worktree exclude each other")
    where = {"working_directory": args.dir, "worktree": args.worktree}
    minion = client.post("/api/minions", name=args.name, **traits(args), **where)
    made = output.visible(f"Made {minion['name']} ({minion['agent']}) in {minion['working_directory']}")
    return Result(minion, f'{made}\nNext: minionry minion send {minion["name"]} "a task" --wait', minion["notes"])


@command("minion list", EVERYWHERE, flag("--archived", "those that were disposed of"))
def list_(args: Namespace, client: Client) -> Result:
    """list the minions"""
    minions = client.get("/api/minions", project=None if args.all else client.project, archived=args.archived)
    if not minions:
        return Result(minions, "No minions. Make one: minionry minion new NAME")
    rows = [[m["name"], m["state"], m["agent"], output.cost(m), m["working_directory"]] for m in minions]
    return Result(minions, output.table([["NAME", "STATE", "AGENT", "COST", "DIRECTORY"], *rows]))


@command("minion show", NAME)
def show(args: Namespace, client: Client) -> Result:
    """show a minion, and what it waits for"""
    minion = client.get(_route(args), project=client.project)
    fields = ("name", "id", "state", "error", "agent", "model", "mode", "permissions", "role", "working_directory")
    values = {field.replace("_", " "): minion[field] for field in fields} | {"cost": output.cost(minion)}
    parts = [output.table([[field, value] for field, value in values.items() if value])]
    parts += [transcript.request(minion["name"], approval, with_commands=True) for approval in minion["approvals"]]
    return Result(minion, "\n\n".join(parts))


@command("minion log", NAME, flag("--follow", "keep printing, until Ctrl-C"))
def log(args: Namespace, client: Client) -> Result:
    """print a minion's transcript"""
    if args.follow and args.json:
        raise UsageError("--json prints one value, so it cannot --follow; GET /api/event-stream can")
    minion = client.get(_route(args), project=client.project)
    printer, seen = transcript.Printer(minion["name"], sys.stdout, sys.stdout), 0
    events: list[dict[str, Any]] = []
    while (page := client.get("/api/events", subject=minion["id"], after=seen, wait=60 * args.follow)) or args.follow:
        for event in page:
            seen = event["id"]
            (events.append if args.json else printer.show)(event)
    printer.end_line()
    return Result(events)


@command(
    "minion send",
    NAME,
    argument("text", metavar="TEXT", help="the message; @FILE reads it from a file"),
    flag("--wait", "show the reply as it comes"),
)
def send(args: Namespace, client: Client) -> Result:
    """send a minion a message; a busy one gets it after its turn"""
    text = prompt_text(args.text, args.directory)
    if args.wait:
        CtrlC.hold(client)
    sent = client.post(_route(args, "/send"), text=text)
    minion = sent["minion"]
    if not args.wait:
        turn = client.get(f"/api/turns/{sent['turn']}")
        return Result(turn, f"Sent. Watch it: minionry minion log {minion['name']} --follow")
    printer = transcript.Printer(minion["name"], sys.stdout, sys.stderr, only_turn=sent["turn"])
    follower = Follower(client, args, {sent["turn"]: minion}, sent["after"])

    def show(event: dict[str, Any]) -> None:
        (printer.show if event["subject"] == minion["id"] and not args.json else follower.report)(event)

    follower.until_done(show, printer.pause)
    printer.end_line()
    turn = client.get(f"/api/turns/{sent['turn']}")
    if failed := turn["state"] != "completed":
        output.error(f"{minion['name']}: {turn['error']}", turn["hint"] or f"minionry minion log {minion['name']}")
    return Result({**turn, "status": "failed" if failed else "completed"}, failed=failed)


@command(
    "minion approve",
    argument(
        "name", nargs="?", metavar="NAME", help="a name or an id (default: ask about each request in the project)"
    ),
    flag("--always", "and allow the same in this project from now on"),
    _APPROVAL,
)
def approve(args: Namespace, client: Client) -> Result:
    """allow what a minion has asked to do"""
    if args.name is None:
        return _answer_each(args, client)
    approval = client.post(_route(args, "/answer"), allow=True, always=args.always, id=args.id)
    notes = ["allowed this once: such a request always asks"] if args.always and not approval["can_remember"] else []
    return Result(approval, f"Allowed: {transcript.action(approval)}", notes)


def _answer_each(args: Namespace, client: Client) -> Result:
    """Also the requests that come meanwhile. Without a terminal they are only shown, and nothing is allowed."""
    if args.always or args.id:
        raise UsageError("--always and --id need a NAME")
    follower, shown = Follower(client, args, {}, 0), set[str]()
    while True:
        minions = client.get("/api/minions", project=client.project)
        waiting = [approval for minion in minions for approval in minion["approvals"]]
        if not (new := [approval for approval in waiting if approval["id"] not in shown]):
            break
        for approval in new:
            shown.add(approval["id"])
            follower.attend(approval)
    return Result(waiting, "" if waiting else "No minion is waiting for an approval.", failed=bool(waiting))


@command("minion deny", NAME, _APPROVAL)
def deny(args: Namespace, client: Client) -> Result:
    """refuse what a minion has asked to do"""
    approval = client.post(_route(args, "/answer"), allow=False, id=args.id)
    return Result(approval, f"Refused: {transcript.action(approval)}")


@command("minion open", NAME)
def open_(args: Namespace, client: Client) -> Result:
    """continue the conversation in the agent's own interface"""
    if client.address().pid is None:
        raise MinionryError("the agent's interface runs where its daemon does", "run this on that machine")
    handover = client.post(_route(args, "/open"))
    if args.json:
        return Result({key: handover[key] for key in ("command", "working_directory")})
    try:
        os.chdir(handover["working_directory"])
        os.execvpe(handover["command"][0], handover["command"], handover["env"])
    except OSError as error:
        raise MinionryError(f"cannot start {handover['command'][0]}: {error.strerror}", "minionry doctor") from error


@command("minion stop", NAME)
def stop(args: Namespace, client: Client) -> Result:
    """cancel a minion's turn and end its processes; a message wakes it"""
    minion = client.post(_route(args, "/stop"))
    return Result(minion, f"Stopped {minion['name']}.")


@command("minion resume", NAME)
def resume(args: Namespace, client: Client) -> Result:
    """carry on with a paused minion's work, in this shell's environment"""
    minion = client.post(_route(args, "/resume"))
    return Result(minion, f"{minion['name']} is {minion['state']}.")


@command("minion dispose", NAME)
def dispose(args: Namespace, client: Client) -> Result:
    """archive a minion; its workspace goes too, unless it holds unlanded work"""
    disposal = client.post(_route(args, "/dispose"))
    lines = [f"Archived {minion['name']}, with its transcript." for minion in disposal["minions"]]
    lines += [f"Moved the workspace {removal['name']} to the trash." for removal in disposal["removed"]]
    notes = disposal["notes"] + [note for removal in disposal["removed"] for note in removal["notes"]]
    return Result(disposal, "\n".join(lines) or f"{args.name} is already archived.", notes)
