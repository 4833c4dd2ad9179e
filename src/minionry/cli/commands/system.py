"""`minionry up`, `down`, `status`, `doctor` and `reset`."""

import fcntl
import json
import os
import sys
from argparse import Namespace
from contextlib import ExitStack, suppress

from minionry.cli import output
from minionry.cli.client import Client, Unreachable
from minionry.cli.command import Result, UsageError, argument, command, flag
from minionry.errors import MinionryError, count


@command(
    "up", flag("--no-browser", "print the link instead"), flag("--foreground", "stay in this terminal until Ctrl-C")
)
def up(args: Namespace, client: Client) -> Result:
    """Start the daemon, and open the dashboard. Any other command starts the daemon too, when it needs one."""
    if not args.foreground:
        return _show_dashboard(args, client)
    if running := client.known_address():
        raise MinionryError(f"a daemon is already running at {running.url}", "minionry down")

    from threading import Thread

    from minionry.server.daemon import serve

    def announce(client: Client) -> None:
        shown = _show_dashboard(args, client)
        print(json.dumps(shown.value) if args.json else shown.text, flush=True)

    # The daemon leaves the current directory, and cannot answer its own thread.
    serve(client.home, Thread(target=announce, args=[Client(client.project)], daemon=True).start)
    return Result(None)


def _show_dashboard(args: Namespace, client: Client) -> Result:
    address, page = client.address(), "/"
    with suppress(MinionryError):  # the dashboard offers to open another folder
        page = f"/p/{client.post('/api/projects', repositories_only=True)['id']}"
    link = f"{address.url}/#{page}?code={client.post('/api/sign-in-codes', project=None)['code']}"
    pid = address.pid or client.get("/api/status")["pid"]
    opened = not args.no_browser and _open_browser(link)
    where = "The dashboard is open in your browser." if opened else f"This link signs you in, once: {link}"
    value = {**address.describe(), "pid": pid, "link": None if opened else link}
    return Result(value, f"Minionry is running at {address.url} (pid {pid}).\n{where}")


def _open_browser(link: str) -> bool:
    import subprocess

    # A process of its own keeps a browser's chatter off our output. With a TERM, it might start a text browser here.
    program = [sys.executable, "-Ic", "import sys, webbrowser; sys.exit(not webbrowser.open(input()))"]
    environment = {name: value for name, value in os.environ.items() if name != "TERM"}
    quiet = subprocess.DEVNULL
    opener = subprocess.Popen(
        program, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env=environment, text=True, start_new_session=True
    )
    with suppress(subprocess.TimeoutExpired):  # some browsers stay in the foreground
        opener.communicate(link, timeout=2)
    return not opener.returncode


@command("down")
def down(args: Namespace, client: Client) -> Result:
    """Stop the daemon and its minions. Terminals keep running; workspaces and conversations stay."""
    from minionry.cli.launcher import signal_daemon

    nobody = {"url": None, "token": None, "pid": None}
    try:
        if address := client.known_address():
            with ExitStack() as files:
                published = files.enter_context(open(client.home.address, "rb")) if address.pid else None
                Client(None, address).post("/api/shutdown", project=None)  # looking again could start a daemon
                if published:
                    fcntl.flock(published, fcntl.LOCK_SH)  # the daemon holds it until its process has ended
            return Result(address.describe(), "Stopped the daemon.")
    except (MinionryError, FileNotFoundError) as error:
        may_have_gone = isinstance(error, Unreachable | FileNotFoundError)  # as when another command stopped it
        if os.environ.get("MINIONRY_URL", "").strip():
            raise
        if not signal_daemon(client.home) and not (may_have_gone and client.known_address() is None):
            raise
        return Result(nobody, "Stopped the daemon.")
    return Result(nobody, "Stopped the daemon." if signal_daemon(client.home) else "The daemon is not running.")


@command(
    "status",
    flag("--measure", "wait for fresh sizes"),
    argument(
        "--stuck-after", type=float, metavar="MINUTES", help="flag a minion that is this long without an event (10)"
    ),
)
def status(args: Namespace, client: Client) -> Result:
    """Show every project's minions, terminals, workspaces and spares, and flag what needs you."""
    if not (args.stuck_after or 0) >= 0:
        raise UsageError("--stuck-after must be 0 or more")
    state = client.get("/api/status", measure=args.measure, stuck_after=args.stuck_after)
    state["url"] = client.address().url
    state["executions"] = client.get("/api/executions", status="running", limit=1000)["executions"]
    if args.json:
        return Result(state)

    from minionry.cli.status import describe

    return Result(state, describe(state))


@command("reset", flag("--yes", "do not ask"))
def reset(args: Namespace, client: Client) -> Result:
    """Archive every minion, end every terminal and move every workspace to the trash, in all projects."""
    if not args.yes:
        state = client.get("/api/status")
        minions, terminals, workspaces = (count(len(state[f"{k}s"]), k) for k in ("minion", "terminal", "workspace"))
        plan = f"archives {minions}, ends {terminals} and moves {workspaces} to the trash, across all projects"
        if not output.can_ask(args):
            raise MinionryError(f"a reset needs your consent: it {plan}", "minionry reset --yes")
        if not output.confirm(f"This {plan}. Go on?"):
            return Result(None, "Nothing was changed.", failed=True)
    done = client.post("/api/reset", project=None)
    for problem in done["problems"]:
        output.error(problem, "see to that, then: minionry reset --yes")
    trashed = sum(removal["restorable"] for removal in done["removed"])
    text = (
        f"Archived {count(len(done['minions']), 'minion')}, ended {count(len(done['terminals']), 'terminal')} and "
        f"moved {count(trashed, 'workspace')} to the trash."
    )
    text += "\nBring one back, in its project: minionry workspace restore NAME" * bool(trashed)
    notes = [note for removal in done["removed"] for note in removal["notes"]]
    return Result(done, text, notes, failed=bool(done["problems"]))


@command("doctor")
def doctor(args: Namespace, client: Client) -> Result:
    """Say what is installed and logged in, and how to fix what is not."""
    output.meanwhile(args, "Asking each agent...")
    report = client.post("/api/doctor")
    findings = []
    for check in report["checks"]:
        findings.append((check["name"], "ok" if check["ok"] else "missing" if check["optional"] else "PROBLEM", check))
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
