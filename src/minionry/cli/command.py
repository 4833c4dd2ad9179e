"""Declaring a command. Only the module and the parser of the command that was typed are ever built."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable
    from typing import Any

    from minionry.cli.client import Client

    Argument = tuple[tuple[str, ...], dict[str, Any]]
    Handler = Callable[[Namespace, Client], "Result"]

COMMANDS: dict[str, tuple[Handler, tuple[Argument, ...]]] = {}


class Result:
    """`value` is what --json prints, and `text` what a person reads. Notes go to stderr either way."""

    def __init__(self, value: Any, text: str = "", notes: list[str] | None = None, failed: bool = False) -> None:
        self.value = value
        self.text = text
        self.notes = notes or []
        self.failed = failed


class UsageError(Exception):
    """The command line is wrong in a way that the parser cannot see."""


def argument(*names: str, **options: Any) -> Argument:
    """As for argparse. The metavar also says what Tab offers: see completion/sources.py."""
    return names, options


def flag(name: str, help: str) -> Argument:
    return argument(name, action="store_true", help=help)


def command(name: str, *arguments: Argument) -> Callable[[Handler], Handler]:
    """The handler's docstring is the command's help."""

    def declare(handler: Handler) -> Handler:
        COMMANDS[name] = (handler, arguments)
        return handler

    return declare


COMMON = (
    argument("-C", dest="directory", metavar="DIR", help="act as if started in this directory"),
    flag("--json", "print one JSON value, and ask nothing"),
)
NAME = argument("name", metavar="NAME", help="a name or an id")
EVERYWHERE = flag("--all", "in every project")
PERMISSIONS = argument("--permissions", choices=("ask", "edits", "all"), help="what needs no approval")
STARTING = (
    argument("--from", dest="revision", metavar="REF", help="start from this branch, tag or commit (default: HEAD)"),
    argument("--onto", metavar="BRANCH", help="the branch to land on (default: the one checked out)"),
    flag("--with-changes", "carry your uncommitted changes"),
)
TRAITS = (
    argument("--agent", metavar="A", help="claude, codex, gemini, opencode, qwen, shell, or one of your config.toml"),
    argument("--model", metavar="M", help="one of the agent's models"),
    argument("--mode", metavar="M", help="one of the agent's own modes, such as plan"),
    PERMISSIONS,
    argument("--role", default="", metavar="TEXT", help="a role's name (minionry roles), or instructions"),
    argument(
        "--capability", dest="capabilities", action="append", default=[], metavar="WORD", help="what it is good at"
    ),
)


def starting(args: Namespace) -> dict[str, Any]:
    return {"from": args.revision, "onto": args.onto, "with_changes": args.with_changes}


def starting_in_words(args: Namespace) -> str:
    return args.revision or f"HEAD{', with your uncommitted changes' * args.with_changes}"


def traits(args: Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("agent", "model", "mode", "permissions", "role", "capabilities")}
