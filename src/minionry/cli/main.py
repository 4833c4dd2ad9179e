"""The `minionry` command: running what was typed, and showing its result or its error."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress

from minionry import __version__
from minionry.cli import output
from minionry.cli.client import Client
from minionry.cli.command import COMMANDS, UsageError
from minionry.cli.parsing import GROUPS, find_command, parse, parser, summaries
from minionry.errors import MinionryError


def main() -> None:
    _prepare_streams()
    status = 1
    try:
        outcome = _run()
        sys.stdout.flush()
        status = outcome
    except BrokenPipeError:
        pass  # the reader has had enough
    except OSError as error:
        message = f"cannot use {error.filename or 'a file or the output'}: {error.strerror or error}"
        with suppress(OSError):
            _report(message, "check the path and its disk", "--json" in sys.argv)
            sys.stdout.flush()
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)  # tidying the interpreter up would add a tenth to a quick command


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # it is closed, and print would send stderr's text to stdout
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def _report(message: str, hint: str, as_json: bool) -> None:
    output.error(message, hint)
    if as_json:
        print(json.dumps({"error": message, "hint": hint}))


def _run() -> int:
    typed = sys.argv[1:]
    if typed[:1] == ["--complete"]:  # as the scripts of `minionry shell-init` ask
        from minionry.cli.completion.shells import answer

        return answer(*typed[1:4])
    name, words = find_command(typed)
    if not name and not words and "--version" in typed:
        print(f"minionry {__version__}")
        return 0
    if name is None:
        return _overview(words, "-h" in typed or "--help" in typed)
    args = parse(name, words)
    try:
        result = COMMANDS[name][0](args, Client(args.directory))
        output.notes(result.notes)
        if args.json:
            print(json.dumps(result.value))
        elif result.text:
            print(result.text)
        sys.stdout.flush()  # here, where Ctrl-C can end the wait for a slow reader
    except UsageError as error:
        parser(name).error(str(error))
    except MinionryError as error:
        _report(error.message, error.hint, args.json)
        return 1
    except KeyboardInterrupt:
        return 130
    return int(result.failed)


def _overview(words: list[str], asked: bool) -> int:
    group = words[0] if words and words[0] in GROUPS else None
    lines = summaries(group)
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
