"""`minionry workflow`."""

import json
import os
import shlex
import sys
from argparse import Namespace
from typing import Any

from minionry.cli import executions, output
from minionry.cli.client import Client, quoted
from minionry.cli.command import (
    EVERYWHERE,
    PERMISSIONS,
    STARTING,
    Result,
    UsageError,
    argument,
    command,
    flag,
    starting,
)
from minionry.cli.following import CtrlC, prompt_text
from minionry.errors import MinionryError, count

_MOST_BYTES = 10_000_000
_FILE = argument("file", metavar="FILE", help="a path, or a name from: minionry workflow list")
_ID = argument("id", metavar="ID", help='an id from `minionry workflow history`, or "last" for the newest')
_DETACH = flag("--detach", "return once it has started")


@command("workflow list")
def list_(args: Namespace, client: Client) -> Result:
    """list the project's workflow files"""
    files = client.get("/api/workflows", project=client.project)
    rows = [[each["file"], output.line(each["name"], 60), _contents(each)] for each in files]
    none = "No workflows yet. Start one: minionry workflow new NAME, or minionry workflow plan GOAL"
    return Result(files, output.table([["FILE", "NAME", ""], *rows]) if files else none)


def _contents(file: dict[str, Any]) -> str:
    return count(file["problemCount"], "problem") if file["problemCount"] else count(file["taskCount"], "task")


@command(
    "workflow new",
    argument("name", metavar="NAME", help="of the file, below .minionry/workflows"),
    argument("--template", default="feature", metavar="T", help="feature (the default), bug-fix or review"),
)
def new(args: Namespace, client: Client) -> Result:
    """start a workflow file from a template"""
    templates = {each["id"]: each["workflow"] for each in client.get("/api/workflows/templates")}
    if args.template not in templates:
        raise UsageError(f"the templates are: {', '.join(templates)}")
    saved = client.post("/api/workflows/save", file=args.name, workflow=templates[args.template])
    steps = f"Fill in its first prompt, then: minionry workflow run {shlex.quote(args.name)}"
    return Result(saved, output.visible(f"Wrote {saved['file']}. {steps}"))


@command("workflow validate", _FILE)
def validate(args: Namespace, client: Client) -> Result:
    """report everything that is wrong with a workflow, or the order in which its tasks can run"""
    found = client.post("/api/workflows/validate", **_given(args, client))
    if found["valid"]:
        order = output.line(", ".join(found["tasks"]), 2000)
        return Result(found, f"It is valid. {count(len(found['tasks']), 'task')}: {order}", found["notes"])
    lines = [f"{args.file} has {count(len(found['problems']), 'problem')}:"]
    for problem in found["problems"]:
        where = ", ".join(filter(None, (problem["task"] and f'task "{problem["task"][:80]}"', problem["field"])))
        lines.append(": ".join(filter(None, (where, problem["message"]))))
    message, hint = "\n  ".join(lines), "correct it; minionry workflow schema describes every field"
    output.error(message, hint)
    return Result({**found, "error": message, "hint": hint}, notes=found["notes"], failed=True)


@command("workflow schema")
def schema(args: Namespace, client: Client) -> Result:
    """print the JSON Schema of workflow files"""
    described = client.get("/api/workflows/schema")
    return Result(described, json.dumps(described, indent=2))


@command(
    "workflow plan",
    argument("goal", metavar="GOAL", help="what the workflow is to achieve; @FILE reads it from a file"),
    argument("--agent", metavar="A", help="the agent that drafts it"),
)
def plan(args: Namespace, client: Client) -> Result:
    """have an agent draft a workflow file, which does not run until you run it"""
    goal = prompt_text(args.goal, args.directory)
    if not args.json:
        print("Drafting a workflow...", file=sys.stderr)
    draft = client.post("/api/generate-plan", prompt=goal, agent=args.agent, save=True)
    rows = [[str(task["id"]), output.line(str(task.get("title") or task["prompt"]), 70)] for task in draft["tasks"]]
    parts = [output.table([["TASK", ""], *rows]), "It holds no commands or scripts."]
    if draft["commands"]:
        parts[1] = "It would run these without asking, so read them first:"
    for each in draft["commands"]:
        parts.append("\n    ".join([f"  {each['task']} ({each['kind']}):", *each["text"].split("\n")]))
    parts.append(f"Wrote {draft['file']}. Nothing has run. To run it: minionry workflow run {draft['file']}")
    return Result(draft, output.visible("\n\n".join(parts)))


@command(
    "workflow run",
    _FILE,
    argument("--agent", metavar="A", help="for the tasks that name none; with shell, a prompt is a command"),
    argument("--jobs", type=int, metavar="N", help="how many tasks may run at once (default: 8, or all workers' room)"),
    flag("--distributed", "run the tasks on workers; this pushes their code to the project's remote"),
    PERMISSIONS,
    *STARTING,
    _DETACH,
)
def run(args: Namespace, client: Client) -> Result:
    """run a workflow, and end with one branch that holds all accepted work; Ctrl-C cancels it"""
    if args.jobs is not None and not 1 <= args.jobs <= 1000:
        raise UsageError("--jobs must be from 1 to 1000")
    options = {"name": args.file, "agent": args.agent, "jobs": args.jobs, "permissions": args.permissions}
    options["distributed"] = args.distributed
    given = _given(args, client)
    if not args.detach:
        CtrlC.hold(client)
    started = client.post("/api/execute-workflow", **given, **options, **starting(args))
    return executions.begun(args, client, client.get(f"/api/execution-state/{started['executionId']}"))


@command("workflow retry", _ID, _DETACH)
def retry(args: Namespace, client: Client) -> Result:
    """run again the tasks that failed or were skipped"""
    route = f"/api/retry-execution/{_chosen(args, client)}"
    if not args.detach:
        CtrlC.hold(client)
    return executions.begun(args, client, client.post(route, project=None))


@command("workflow wait", _ID)
def wait(args: Namespace, client: Client) -> Result:
    """follow an execution to its end; Ctrl-C leaves it running"""
    return executions.followed(args, client, client.get(f"/api/execution-state/{_chosen(args, client)}"), owns_it=False)


@command("workflow show", _ID, argument("task", nargs="?", metavar="TASK", help="show this task's attempts and output"))
def show(args: Namespace, client: Client) -> Result:
    """show where an execution stands"""
    if args.task is None:
        state = client.get(f"/api/execution-state/{_chosen(args, client)}")
        return Result(state, executions.summary(state), state["notes"])
    task = client.get(f"/api/execution-task/{_chosen(args, client)}", task=args.task)
    lines = [f"{task['title']}: {task['phase'] or task['state']}"]
    for each in task["attempts"]:
        which = f", candidate {each['candidate']}{' (kept)' * each['kept']}" * (task["attempts"][-1]["candidate"] > 1)
        score = f" with a score of {each['verdict']['score']:g}" if each["verdict"] else ""
        lines.append(f"\nAttempt {each['number']}{which}: {each['error'] or 'passed' + score}")
        said = each["verdict"]["feedback"] if each["verdict"] and not each["error"] else ""
        lines += [f"  {output.line(said, 600)}"] if said else []
        lines += [f"  host:   {each['host']}"] if each.get("host") else []
        minions = (("worker", each["workerId"]), ("review", each["reviewerId"]))
        lines += [f"  {part}: minionry minion log {minion}" for part, minion in minions if minion]
        lines += [f"  files:  git diff {task['base'][:12]} {each['commit'][:12]}"] if each["commit"] else []
    if task["state"] == "executing" and task["minionId"]:
        lines.append(f"\nNow: minionry minion log {task['minionId']} --follow")
    elif task["error"] and task["error"] not in (each["error"] for each in task["attempts"]):
        lines.append(task["error"])
    return Result(task, output.safe("\n".join([*lines, "", task["output"]]).rstrip()))


@command("workflow history", EVERYWHERE)
def history(args: Namespace, client: Client) -> Result:
    """list the latest executions"""
    found = client.get("/api/executions", project=None if args.all else client.project)["executions"]
    rows = [[e["executionId"], output.line(e["name"], 50), e["status"], output.ago(e["started"])] for e in found]
    return Result(found, output.table([["ID", "NAME", "STATUS", "STARTED"], *rows]) if rows else "No executions yet.")


@command("workflow cancel", _ID)
def cancel(args: Namespace, client: Client) -> Result:
    """stop an execution; the work that was accepted stays"""
    state = client.post(f"/api/cancel-execution/{_chosen(args, client)}", project=None)
    return Result(state, executions.summary(state))


@command("workflow delete", argument("id", metavar="ID", help="an id from `minionry workflow history`"))
def delete(args: Namespace, client: Client) -> Result:
    """delete an execution's records, deliverables and failed attempts for good; its branch stays"""
    return Result(client.post(f"/api/delete-execution/{quoted(args.id)}", project=None), f"Deleted {args.id}.")


@command(
    "workflow deliverables",
    _ID,
    argument("--to", default="deliverables", metavar="DIR", help="the folder to write (default: deliverables)"),
    flag("--force", "replace files that differ"),
)
def deliverables(args: Namespace, client: Client) -> Result:
    """write the files that an execution made or changed, and each task's report"""
    from pathlib import Path

    from minionry.cli.unpacking import unpack

    target = Path(_beside(client, args.to))
    names = unpack(client.get_bytes(f"/api/deliverables/{_chosen(args, client)}/download"), target, args.force)
    written = {"directory": str(target), "deliverables": [{"filename": name} for name in names]}
    return Result(written, output.visible(f"{count(len(names), 'file')} in {target}"))


def _chosen(args: Namespace, client: Client) -> str:
    """The execution's id, for a route's path."""
    if args.id != "last":
        return quoted(args.id)
    for newest in client.get("/api/executions", project=client.project, limit=1)["executions"]:
        return quoted(newest["executionId"])
    raise MinionryError("this project has no executions yet", "minionry workflow run FILE")


def _beside(client: Client, path: str) -> str:
    return os.path.join(os.path.expanduser(client.project), os.path.expanduser(path))


def _given(args: Namespace, client: Client) -> dict[str, str]:
    """A path is read here, since the daemon may be elsewhere. Anything else names one of the project's files."""
    path = _beside(client, args.file)
    if not os.path.isabs(args.file) and not args.file.startswith(("./", "../")) and not os.path.isfile(path):
        return {"file": args.file}
    try:
        with open(path, "rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise MinionryError(f"{path} is larger than 10 MB", "split it, or have its prompts name files to read")
        return {"text": content.decode(json.detect_encoding(content))}
    except UnicodeDecodeError as error:
        raise MinionryError(f"{path} is not UTF-8 text", "save it as UTF-8") from error
    except OSError as error:
        raise MinionryError(f"cannot read {path}: {error.strerror}", "minionry workflow list") from error
