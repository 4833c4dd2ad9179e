"""`minionry up`, `down`, `status` and `doctor`."""

import fcntl
import json
from argparse import Namespace
from contextlib import ExitStack

from minionry.cli import output
from minionry.cli.client import Client
from minionry.cli.command import Result, command, flag
from minionry.errors import MinionryError, count


@command("up", flag("--no-browser", "open no browser"), flag("--foreground", "stay in this terminal until Ctrl-C"))
def up(args: Namespace, client: Client) -> Result:
    """Start the daemon. Any other command does that too, when it needs one."""

    def describe() -> Result:
        address = client.address()
        described = {**address.describe(), "pid": address.pid or client.get("/api/status")["pid"]}
        return Result(described, f"Minionry is running at {address.url} (pid {described['pid']}).")

    if not args.foreground:
        client.get("/api/events", after=2**62)  # a daemon of another version says so
        return describe()
    if running := client.known_address():
        raise MinionryError(f"a daemon is already running at {running.url}", "minionry down")

    from minionry.server.daemon import serve

    serve(client.home, lambda: print(json.dumps(describe().value) if args.json else describe().text, flush=True))
    return Result(None)


@command("down")
def down(args: Namespace, client: Client) -> Result:
    """Stop the daemon and its minions. Workspaces and conversations stay."""
    address = client.known_address()
    if address is None:
        return Result({"url": None, "token": None, "pid": None}, "The daemon is not running.")
    with ExitStack() as files:
        published = files.enter_context(open(client.home.address, "rb")) if address.pid else None
        client.post("/api/shutdown", project=None)
        if published:
            fcntl.flock(published, fcntl.LOCK_SH)  # the daemon holds it until its process has ended
    return Result(address.describe(), "Stopped the daemon.")


@command("status")
def status(args: Namespace, client: Client) -> Result:
    """Show every project's minions, workspaces and spares."""
    state = {**client.get("/api/status"), "url": client.address().url}
    if args.json:
        return Result(state)
    parts = [f"Minionry {state['version']} at {state['url']} (pid {state['pid']})"]
    for project in state["projects"]:
        rows = []
        for minion in (each for each in state["minions"] if each["project"] == project["id"]):
            detail = output.line(minion["error"] or "", 80)
            if minion["approvals"]:
                detail = f"needs you: minionry minion approve {minion['name']}"
            rows.append(["  minion", minion["name"], minion["state"], output.cost(minion), detail])
        for workspace in (each for each in state["workspaces"] if each["project"] == project["id"]):
            rows.append(["  workspace", workspace["name"], "", "", workspace["path"]])
        if (pool := project["pool"]) and (pool["wanted"] or pool["ready"] or pool["problem"]):
            ready = f"{pool['ready']} of {pool['wanted']} ready"
            rows.append(["  spares", "", ready, output.size(pool["size"]), output.line(pool["problem"] or "", 120)])
        if rows:
            parts.append(f"{output.visible(project['path'])}\n{output.table(rows)}")
    if len(parts) == 1:
        parts.append('Nothing is going on. Start something: minionry run "a task" "another task"')
    return Result(state, "\n\n".join(parts))


@command("doctor")
def doctor(args: Namespace, client: Client) -> Result:
    """Say what is installed and logged in, and how to fix what is not."""
    report = client.post("/api/doctor")
    findings = [(check["name"], "ok" if check["ok"] else "PROBLEM", check) for check in report["checks"]]
    for agent in report["agents"]:
        state = "missing" if not agent["installed"] else "PROBLEM" if agent["fix"] else "ok"
        findings.append((agent["name"], state, agent))
    rows = []
    for name, state, finding in findings:
        rows.append([name, state, finding["detail"]])
        rows += [["", "", f"fix: {finding['fix']}"]] if finding["fix"] else []
    usable = sum(agent["installed"] for agent in report["agents"] if agent["name"] != "shell")
    ending = f"{count(usable, 'agent')} installed." if usable else "No agent is installed; --agent shell needs none."
    return Result(report, f"{output.table(rows)}\n\n{ending}", failed=not report["ok"])
