"""`minionry worker`, `workers` and `database move`."""

import json
import os
import sys
from argparse import Namespace
from contextlib import suppress
from typing import Any

from minionry.cli import output
from minionry.cli.client import Client, quoted, running_daemon
from minionry.cli.command import Result, UsageError, argument, command, flag
from minionry.errors import MinionryError, count

_WORKER = argument("name", metavar="NAME", help="a worker's name, from: minionry workers")


@command(
    "worker",
    argument("--name", required=True, metavar="NAME", help="what the team knows this host as"),
    argument("--capacity", type=int, metavar="N", help="how many tasks it runs at once (default: its cores)"),
    argument("--agent", dest="agents", action="append", metavar="A", help="offer only these (default: all installed)"),
)
def worker(args: Namespace, client: Client) -> Result:
    """Run workflow tasks for the team at MINIONRY_DATABASE_URL, until Ctrl-C hands them to the other workers."""
    if args.capacity is not None and not 1 <= args.capacity <= 1000:
        raise UsageError("--capacity must be from 1 to 1000")
    if running_daemon(client.home):
        hint = "minionry down, or give the worker a home of its own with MINIONRY_HOME"
        raise MinionryError(f"a daemon or a worker is already using {client.home.root}", hint)

    from minionry.server.daemon import serve
    from minionry.workers.records import Application

    def say(text: str) -> None:
        with suppress(OSError):  # its work must not depend on anybody reading
            print(output.safe(text), file=sys.stderr, flush=True)

    def announce() -> None:
        if args.json:
            print(json.dumps({"name": args.name, "pid": os.getpid()}), flush=True)

    os.environ.setdefault("MINIONRY_PORT", "0")  # the usual one is left to a daemon on the same host
    serve(client.home, announce, Application(args.name, args.capacity or os.cpu_count() or 1, args.agents, say))
    return Result(None)


@command("workers")
def list_(args: Namespace, client: Client) -> Result:
    """List the workers, with their agents and their load. Also: workers drain, workers resume, workers forget."""
    found = client.get("/api/workers")
    rows = [["NAME", "STATE", "TASKS", "AGENTS", "HOST", "SEEN"], *map(_row, found)]
    none = "No workers. With the daemon on Postgres (minionry database move), on each host: minionry worker --name NAME"
    return Result(found, output.table(rows) if found else none)


def _row(each: dict[str, Any]) -> list[str]:
    load, agents = f"{each['running']} of {each['capacity']}", ", ".join(each["agents"])
    return [each["name"], each["state"], load, agents, each["host"], output.ago(each["seen"])]


@command("workers drain", _WORKER, flag("--detach", "do not wait for its tasks to end"))
def drain(args: Namespace, client: Client) -> Result:
    """let a worker finish its tasks, and give it no more"""
    path = f"/api/workers/{quoted(args.name)}"
    found = client.post(f"{path}/drain", project=None)
    if found["running"] and not args.detach and not args.json:
        print(f"Waiting for {count(found['running'], 'task')}.", file=sys.stderr)
    while found["running"] and not args.detach:
        found = client.get(path, wait=60)
    text = f"{found['name']} is {found['state']}. To give it tasks again: minionry workers resume {found['name']}"
    return Result(found, text)


@command("workers resume", _WORKER)
def resume(args: Namespace, client: Client) -> Result:
    """give a drained worker tasks again"""
    found = client.post(f"/api/workers/{quoted(args.name)}/resume", project=None)
    return Result(found, f"{found['name']} is {found['state']}.")


@command("workers forget", _WORKER)
def forget(args: Namespace, client: Client) -> Result:
    """take a worker that has gone off the list"""
    found = client.post(f"/api/workers/{quoted(args.name)}/forget", project=None)
    return Result(found, f"Forgot {found['name']}.")


@command("database move")
def move(args: Namespace, client: Client) -> Result:
    """copy this home's data from SQLite to the empty Postgres database at MINIONRY_DATABASE_URL, and use that"""
    if running_daemon(client.home):
        raise MinionryError("the daemon is running, and its data would change during the move", "minionry down")

    from minionry.store import moving

    moved = moving.move(client.home)
    text = f"Moved {count(sum(moved.rows.values()), 'record')} to {moved.database}. The old file is kept: {moved.kept}"
    return Result(moved.model_dump(), output.visible(f"{text}\nFrom now on the daemon needs MINIONRY_DATABASE_URL."))
