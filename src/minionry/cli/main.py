"""The `minionry` command: finding what was typed, running it, and showing its result or its error."""

from __future__ import annotations

import argparse
import json
import os
import sys
from contextlib import suppress

from minionry import __version__
from minionry.cli import output
from minionry.cli.client import Client
from minionry.cli.command import COMMANDS, UsageError
from minionry.errors import MinionryError

# Each first word, the module that declares it, and a line of help.
GROUPS = {
    "run": ("run", "give each prompt an agent and a workspace, all at once"),
    "minion": ("minion", "lasting conversations with agents"),
    "comms": ("team", "messages between minions and you; halt and resume everyone"),
    "roles": ("team", "named instructions for minions"),
    "workspace": ("workspace", "git worktrees that are ready to work in"),
    "conflicts": ("landing", "which workspaces would conflict, as their files are now"),
    "land": ("landing", "bring work onto its target branch, through a tested queue"),
    "workflow": ("workflow", "graphs of tasks, with reviews"),
    "workers": ("workers", "the hosts that run distributed workflows"),
    "worker": ("workers", "make this host one of them"),
    "database": ("workers", "move your data to Postgres, which workers need"),
    "terminal": ("terminal", "shells and programs that keep running, each in a workspace"),
    "checkpoint": ("undo", "the files as they were after each turn"),
    "trash": ("undo", "removed workspaces"),
    "init": ("project", "propose this project's setup, check and included files"),
    "trust": ("project", "approve this project's commands"),
    "mcp": ("team", "the team's tools, for an MCP client of your own"),
    "status": ("system", "everything that is going on"),
    "doctor": ("system", "what is installed and logged in"),
    "up": ("system", "start the daemon, and open the dashboard"),
    "down": ("system", "stop the daemon"),
    "reset": ("system", "stop everything, and move every workspace to the trash"),
}
# These get the words after `--` as `args.verbatim`. argparse would take the first for a name, and drop a second `--`.
_VERBATIM = ("terminal new", "terminal send")


def main() -> None:
    status = _run()
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)  # tidying the interpreter up would add a tenth to a quick command


def _run() -> int:
    rest = sys.argv[1:]
    places = [index for index, word in enumerate(rest) if word[:1] != "-" and rest[index - 1 : index] != ["-C"]][:2]
    words = [rest[index] for index in places]
    if not words and "--version" in rest:
        print(f"minionry {__version__}")
        return 0
    if words and words[0] in GROUPS:
        __import__(f"minionry.cli.commands.{GROUPS[words[0]][0]}")
    name = next((name for name in (" ".join(words), *words[:1]) if name in COMMANDS), None)
    if name is None:
        return _overview(words, "-h" in rest or "--help" in rest)
    rest = [word for index, word in enumerate(rest) if index not in places[: len(name.split())]]
    parser = _parser(name)
    end = rest.index("--") if name in _VERBATIM and "--" in rest else len(rest)
    rest, verbatim = rest[:end], rest[end + 1 :]
    args = parser.parse_args(rest) if "--" in rest else parser.parse_intermixed_args(rest)
    args.verbatim = verbatim
    try:
        result = COMMANDS[name][0](args, Client(args.directory))
        output.notes(result.notes)
        if args.json:
            print(json.dumps(result.value))
        elif result.text:
            print(result.text)
        sys.stdout.flush()
    except UsageError as error:
        parser.error(str(error))
    except MinionryError as error:
        output.error(error.message, error.hint)
        if args.json:
            print(json.dumps({"error": error.message, "hint": error.hint}))
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains again as it exits
        return 1
    return int(result.failed)


def _parser(name: str) -> argparse.ArgumentParser:
    handler, arguments = COMMANDS[name]
    parser = argparse.ArgumentParser(
        prog=f"minionry {name}",
        description=handler.__doc__,
        allow_abbrev=False,
        # With a width given, argparse does not import shutil to ask the terminal.
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=100, max_help_position=30),
    )
    for names, options in arguments:
        parser.add_argument(*names, **options)
    parser.add_argument("-C", dest="directory", metavar="DIR", help="act as if started in this directory")
    parser.add_argument("--json", action="store_true", help="print one JSON value, and ask nothing")
    return parser


def _overview(words: list[str], asked: bool) -> int:
    group = words[0] if words and words[0] in GROUPS else None
    if group:
        docs = {name: handler.__doc__ or "" for name, (handler, _) in COMMANDS.items() if name.startswith(f"{group} ")}
        lines = {name.split()[1]: doc.split("\n")[0] for name, doc in docs.items()}
    else:
        lines = {name: text for name, (_, text) in GROUPS.items()}
    prefix = f"minionry {group}" if group else "minionry"
    if unknown := words[1:] if group else words[:1]:
        import difflib

        close = difflib.get_close_matches(unknown[0], lines, n=1)
        output.error(f'"{prefix} {unknown[0]}" is not a command', f"{prefix} {close[0] if close else '--help'}")
        return 2
    listing = output.table([[f"  {name}", text] for name, text in lines.items()])
    text = f"usage: {prefix} COMMAND [-C DIR] [--json]\n\n{listing}\n\n{prefix} COMMAND --help says more."
    print(text, file=sys.stdout if asked else sys.stderr)
    return 0 if asked else 2
