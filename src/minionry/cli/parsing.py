"""From the words that were typed to a command and its arguments."""

from __future__ import annotations

import argparse

from minionry.cli.command import COMMANDS, COMMON

# Each first word, the module that declares it, and a line of help.
GROUPS = {
    "run": ("run", "give each prompt an agent and a workspace, all at once"),
    "minion": ("minion", "lasting conversations with agents"),
    "comms": ("team", "messages between minions and you; halt and resume everyone"),
    "roles": ("team", "named instructions for minions"),
    "workspace": ("workspace", "git worktrees that are ready to work in"),
    "cd": ("shell", "go to a workspace, or back to the project"),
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
    "shell-init": ("shell", "completion and `minionry cd`, for bash, zsh and fish"),
    "up": ("system", "start the daemon, and open the dashboard"),
    "down": ("system", "stop the daemon"),
    "reset": ("system", "stop everything, and move every workspace to the trash"),
}
# These get the words after `--` as `args.verbatim`. argparse would take the first for a name, and drop a second `--`.
_VERBATIM = ("terminal new", "terminal send")


def find_command(typed: list[str]) -> tuple[str | None, list[str]]:
    """The command's name and the other words. If they name none: None, and the words in the place of a name."""
    places = [index for index, word in enumerate(typed) if word[:1] != "-" and typed[index - 1 : index] != ["-C"]][:2]
    words = [typed[index] for index in places]
    if words and words[0] in GROUPS:
        __import__(f"minionry.cli.commands.{GROUPS[words[0]][0]}")
    name = next((name for name in (" ".join(words), *words[:1]) if name in COMMANDS), None)
    if name is None:
        return None, words
    return name, [word for index, word in enumerate(typed) if index not in places[: len(name.split())]]


def summaries(group: str | None) -> dict[str, str]:
    """The first words, or the second ones of a group that `find_command` has seen, each with a line of help."""
    if group is None:
        return {name: text for name, (_, text) in GROUPS.items()}
    docs = {name: handler.__doc__ or "" for name, (handler, _) in COMMANDS.items() if name.startswith(f"{group} ")}
    return {name.split()[1]: doc.split("\n")[0] for name, doc in docs.items()}


def parse(name: str, rest: list[str]) -> argparse.Namespace:
    """Exits with a message if the usage is wrong."""
    end = rest.index("--") if name in _VERBATIM and "--" in rest else len(rest)
    rest, verbatim = rest[:end], rest[end + 1 :]
    args = parser(name).parse_args(rest) if "--" in rest else parser(name).parse_intermixed_args(rest)
    args.verbatim = verbatim
    for (option, *_), declared in (*COMMANDS[name][1], *COMMON):
        # It may be a script's unset variable, which must not come to mean the current directory.
        if declared.get("metavar") in ("DIR", "PATH") and getattr(args, declared.get("dest", option.lstrip("-"))) == "":
            parser(name).error(f"{option} is empty")
    return args


def parser(name: str) -> argparse.ArgumentParser:
    handler, arguments = COMMANDS[name]
    made = argparse.ArgumentParser(
        prog=f"minionry {name}",
        description=handler.__doc__,
        allow_abbrev=False,
        # With a width given, argparse does not import shutil to ask the terminal.
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=100, max_help_position=30),
    )
    for names, options in (*arguments, *COMMON):
        made.add_argument(*names, **options)
    return made
