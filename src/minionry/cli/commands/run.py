"""`minionry run`."""

import math
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from typing import Any

from minionry.cli import diffs, landings, output
from minionry.cli.client import Client
from minionry.cli.command import (
    STARTING,
    TRAITS,
    Result,
    UsageError,
    argument,
    command,
    flag,
    starting,
    starting_in_words,
    traits,
)
from minionry.cli.following import CtrlC, Event, Follower, prompt_text
from minionry.errors import MinionryError, count

_SHOWN_LINES = 6
Job = dict[str, Any]


@command(
    "run",
    argument("prompts", nargs="+", metavar="PROMPT", help="a task; @FILE reads one from a file"),
    *TRAITS,
    *STARTING,
    flag("--land", "land each one that completes"),
    flag("--squash", "with --land: as one commit each"),
    flag("--detach", "return once all have started"),
)
def run(args: Namespace, client: Client) -> Result:
    """Give each prompt a minion and a workspace of its own, all at once, and wait. Ctrl-C stops them."""
    prompts = [prompt_text(prompt, args.directory) for prompt in args.prompts]
    if not all(prompt.strip() for prompt in prompts):
        raise UsageError("a PROMPT is empty")
    if args.squash and not args.land:
        raise UsageError("--squash needs --land")
    client.address()
    if args.land:
        client.post("/api/landings/preflight", onto=args.onto)
    said: list[str] = []
    with ExitStack() as screen:
        board = None
        if sys.stderr.isatty() and not args.json:
            from minionry.cli.live import Board

            board = screen.enter_context(Board())
        pause = board.pause if board else nullcontext
        CtrlC.hold(client)
        started = client.post("/api/runs", prompts=prompts, **traits(args), **starting(args))
        jobs = started["jobs"]
        running = [job for job in jobs if job["turn"]]
        if args.land:
            names = [job["workspace"]["id"] for job in running]
            tickets = client.post("/api/landings", names=names, squash=args.squash, after_turn=True)
            for job, ticket in zip(running, tickets, strict=True):
                job["landing"] = ticket
        follower = Follower(client, args, {job["turn"]: job["minion"] for job in running}, started["after"])
        with pause():
            _announce(args, running, started["notes"])
        if args.detach and not CtrlC.is_waiting:
            results = [_result(job, "running" if job["turn"] else "failed") for job in jobs]
            return Result(results, _detached(results), failed=len(running) < len(jobs))
        for job in running if board else []:
            assert board
            board.add(job["minion"])

        def show(event: Event) -> None:
            if event["kind"] == "conflict.found":
                said.append(landings.found(event["data"]))
                output.notes(said[-1:])
            if board:
                board.show(event)
            follower.report(event)

        follower.until_done(show, pause, whole_team=True)
    if args.land:
        tickets = landings.Escort(client, args, [job["landing"] for job in running]).wait()
        for job, ticket in zip(running, tickets, strict=True):
            job["landing"] = ticket
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda job: _finished(client, job), jobs))
    failed = [result for result in results if result["status"] == "failed"]
    for result in failed if args.json else []:
        output.error(f"{result['name']}: {result['error']}", result["hint"] or "")
    tried = [result["landing"] for result in results if result["landing"] and result["status"] == "completed"]
    landings.report_failures(tried)
    notes = [note for ticket in tried for note in ticket["notes"]]
    notes += [] if args.json else [note for note in _conflicts(client, results) if note not in said]
    is_failure = bool(failed) or any(ticket["status"] != "landed" for ticket in tried)
    return Result(results, "" if args.json else _summary(results), notes, is_failure)


def _announce(args: Namespace, running: list[Job], notes: list[str]) -> None:
    first = running[0]
    origin = starting_in_words(args)
    who = count(len(running), f"{first['minion']['agent']} minion")
    if not args.json:
        print(output.visible(f"Started {who} from {first['workspace']['base'][:8]} ({origin})."), file=sys.stderr)
    output.notes(notes + [note for job in running for note in job["workspace"]["notes"]])


def _result(job: Job, status: str) -> Job:
    kept = {key: job[key] for key in ("name", "workspace", "minion", "error", "hint")}
    return {**kept, "status": status, "output": "", "diff": None, "descendants": [], "landing": job.get("landing")}


def _finished(client: Client, job: Job) -> Job:
    if not job["turn"]:
        return _result(job, "failed")
    outcome = client.get(f"/api/minions/{job['minion']['id']}/outcome")
    landing = job.get("landing") or {"turn": None, "status": None}
    # Later turns mended its landing, and are no answer to the prompt.
    turn = outcome["turn"] if outcome["turn"] and outcome["turn"]["id"] <= (landing["turn"] or math.inf) else None
    turn = turn or client.get(f"/api/turns/{landing['turn'] or job['turn']}")
    result = _result(job, "completed" if turn["state"] == "completed" else "failed")
    result.update({key: turn[key] for key in ("output", "error", "hint")})
    result["descendants"] = outcome["descendants"]
    result["minion"] = client.get(f"/api/minions/{job['minion']['id']}")
    if landing["status"] == "landed":
        return result
    try:
        result["diff"] = client.get(f"/api/workspaces/{job['workspace']['id']}/diff")
    except MinionryError as error:
        output.notes([f"{job['name']}: {error.message}"])
    return result


def _conflicts(client: Client, results: list[Job]) -> list[str]:
    """Only work that shares a file is worth the time of a trial merge here."""
    paths = [file["path"] for result in results if result["diff"] for file in result["diff"]["files"]]
    if len(set(paths)) == len(paths):
        return []
    names = {result["name"] for result in results}
    found = client.get("/api/conflicts", project=client.project)["conflicts"]
    return [landings.found(each) for each in found if names.issuperset(each["workspaces"])]


def _detached(results: list[Job]) -> str:
    rows = [[result["name"], output.line(result["error"] or result["workspace"]["path"])] for result in results]
    steps = [
        ["Watch them:", "minionry status, or minionry minion log NAME --follow"],
        ["Answer them:", "minionry minion approve"],
    ]
    return f"{output.table(rows)}\n\n{output.table(steps)}"


def _summary(results: list[Job]) -> str:
    parts, rows = [], [["NAME", "STATUS", "CHANGES", "BRANCH", "COST"]]
    for result in results:
        lines = output.safe(result["output"]).strip().split("\n") if result["output"].strip() else []
        if (hidden := len(lines) - _SHOWN_LINES) > 0:
            lines = [f"({count(hidden, 'earlier line')}: minionry minion log {result['name']})", *lines[hidden:]]
        lines = [line if len(line) < 600 else f"{line[:600]}..." for line in lines]
        if result["status"] == "failed":
            lines += [f"error: {output.safe(result['error'])}", f"hint:  {output.safe(result['hint'] or '')}"]
        if lines:
            parts.append("\n  ".join([f"{result['name']}:", *lines]))
        changes = diffs.summary(result["diff"]) if result["diff"] else ""
        if result["landing"] and result["status"] == "completed":
            changes = "; ".join(filter(None, (changes, landings.outcome(result["landing"]))))
        branch, cost = (result["workspace"]["branch"], output.cost(result["minion"])) if result["minion"] else ("", "")
        rows.append([result["name"], result["status"], changes, branch, cost])
        rows += [[f"+ {each['name']}", each["state"], "", "", output.cost(each)] for each in result["descendants"]]
    parts.append(output.table(rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]))
    made = [result for result in results if result["minion"] and result["minion"]["state"] != "archived"]
    if not made:
        has_moved = any(result["landing"] and result["landing"]["merged"] for result in results)
        return "\n\n".join(parts + ["To take the latest back: minionry land --undo"] * has_moved)
    name = next((result for result in made if result["diff"] and result["diff"]["files"]), made[0])["name"]
    steps = [
        ["Review:", f"minionry workspace diff {name}"],
        ["Continue:", f'minionry minion send {name} "..." --wait'],
        ["Go there:", f'cd "$(minionry workspace path {name})"'],
        ["Land:", f"minionry land {name}"],
        ["Or drop:", f"minionry minion dispose {name}"],
    ]
    return "\n\n".join([*parts, output.table(steps)])
