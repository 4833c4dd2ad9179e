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
    status = _run()
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)  # tidying the interpreter up would add a tenth to a quick command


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
        sys.stdout.flush()
    except UsageError as error:
        parser(name).error(str(error))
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
