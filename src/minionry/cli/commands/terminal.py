"""`minionry terminal`."""

import os
import sys
from argparse import Namespace

from minionry.cli import output
from minionry.cli.client import Client, quoted
from minionry.cli.command import EVERYWHERE, NAME, STARTING, Result, UsageError, argument, command, flag, starting
from minionry.errors import MinionryError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _route(args: Namespace, action: str = "") -> str:
    return f"/api/terminals/{quoted(args.name)}{action}"


def state(terminal: "dict[str, Any]") -> str:
    status = terminal["exit_status"]
    return f"{terminal['state']}{'' if status is None else f' with status {status}'}"


@command(
    "terminal new",
    argument("name", nargs="?", metavar="NAME"),
    argument("program", nargs="*", metavar="-- COMMAND", help="the program and its arguments (default: your shell)"),
    argument("--dir", metavar="PATH", help="work in this directory (default: a new workspace)"),
    *STARTING,
)
def new(args: Namespace, client: Client) -> Result:
    """start your shell, or any program, in a new workspace"""
    if args.program:
        import shlex

        raise UsageError(f"put -- before the command: minionry terminal new [NAME] -- {shlex.join(args.program)}")
    what = {"name": args.name, "command": args.verbatim, "working_directory": args.dir}
    terminal = client.post("/api/terminals", **what, **starting(args))
    made = output.visible(f"Started {terminal['name']} ({terminal['program']}) in {terminal['working_directory']}")
    return Result(terminal, f"{made}\nNext: minionry terminal attach {terminal['name']}", terminal["notes"])


@command("terminal list", EVERYWHERE)
def list_(args: Namespace, client: Client) -> Result:
    """list the terminals"""
    terminals = client.get("/api/terminals", project=None if args.all else client.project)
    rows = [[each["name"], state(each), each["program"], each["working_directory"]] for each in terminals]
    listing = output.table([["NAME", "STATE", "PROGRAM", "DIRECTORY"], *rows])
    return Result(terminals, listing if rows else "No terminals. Start one: minionry terminal new")


@command("terminal attach", NAME)
def attach(args: Namespace, client: Client) -> Result:
    """work in a terminal; Ctrl-\\ leaves it running and returns"""
    import subprocess

    if client.address().pid is None:
        raise MinionryError("a terminal runs where its daemon does", "attach on that machine, or use send and read")
    attachment = client.get(_route(args, "/attachment"), project=client.project)
    if args.json:
        return Result(attachment)
    name = attachment["terminal"]["name"]
    if os.environ.get("MINIONRY_TERMINAL") == attachment["terminal"]["id"]:
        raise MinionryError(f'you are already in terminal "{name}"', "Ctrl-\\ leaves it")
    if not (os.isatty(0) and sys.stdout.isatty()):
        raise MinionryError("attaching needs a terminal", f"in a script: minionry terminal send {name} TEXT, and read")
    environment = {key: value for key, value in os.environ.items() if key != "TMUX"}  # or tmux refuses to nest
    try:
        # tmux draws on its stdin. What it prints besides is in its own terms, such as the name of a session.
        client_run = subprocess.run(
            attachment["command"], cwd=attachment["directory"], env=environment, capture_output=True, errors="replace"
        )
    except OSError as error:
        raise MinionryError(f"cannot run tmux: {error}", "minionry doctor") from error
    if client_run.returncode and (said := client_run.stderr.strip()):
        raise MinionryError(f"tmux cannot attach: {said}", "check TERM; TERM=xterm-256color suits most terminals")
    # Leaving starts no daemon.
    terminals = Client(None).get("/api/terminals") if client.known_address() else [attachment["terminal"]]
    terminal = next((each for each in terminals if each["id"] == attachment["terminal"]["id"]), None)
    if terminal is None:
        return Result(None, f"{name} was destroyed.")
    if terminal["state"] == "running":
        return Result(terminal, f"Left {name}. Return: minionry terminal attach {name}")
    return Result(terminal, f"{name}: {state(terminal)}. Clear it away: minionry terminal destroy {name}")


@command(
    "terminal send",
    NAME,
    argument("text", nargs="?", metavar="TEXT", help="typed as it is, then Enter; put -- before a leading dash"),
    flag("--stdin", "read the text from standard input"),
    flag("--no-enter", "do not press Enter after the text"),
    argument("--key", action="append", default=[], metavar="KEY", help="first press this: C-c, Escape, Up, ..."),
)
def send(args: Namespace, client: Client) -> Result:
    """type into a terminal"""
    texts = args.verbatim if args.text is None else [args.text, *args.verbatim]
    if len(texts) + args.stdin > 1:
        raise UsageError("give one TEXT, in quotes, or --stdin")
    try:
        text = sys.stdin.buffer.read().decode().removesuffix("\n") if args.stdin else next(iter(texts), None)
    except UnicodeDecodeError as error:
        raise MinionryError("the text is not UTF-8", "convert it with iconv") from error
    if text is None and not args.key:
        raise UsageError('give TEXT ("" presses only Enter), --stdin or --key')
    enter = text is not None and not args.no_enter
    return Result(client.post(_route(args, "/send"), text=text or "", keys=args.key, enter=enter))


@command("terminal read", NAME, argument("--history", type=int, metavar="N", help="lines above the screen (2000)"))
def read(args: Namespace, client: Client) -> Result:
    """print a terminal's screen and what has scrolled off it"""
    if not 0 <= (args.history or 0) <= 10**9:
        raise UsageError("--history must be from 0 to 1000000000")
    screen = client.get(_route(args, "/screen"), project=client.project, history=args.history)
    notes = [] if screen["state"] == "running" else [f"{screen['program']} has {state(screen)}"]
    return Result(screen, output.safe(screen["text"]), notes)


@command("terminal destroy", NAME, flag("--force", "even if its workspace has uncommitted files"))
def destroy(args: Namespace, client: Client) -> Result:
    """end a terminal's processes, and move its own workspace to the trash"""
    done = client.post(_route(args, "/destroy"), force=args.force)
    text, removal = f"Ended {done['terminal']['name']}.", done["removed"]
    if removal and removal["restorable"]:
        text += f" Its workspace is in the trash. Undo: minionry workspace restore {removal['name']}"
    return Result(done, text, done["notes"] + (removal["notes"] if removal else []))
