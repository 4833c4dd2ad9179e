"""What can come next on a command line, according to the commands' declarations."""

from __future__ import annotations

from minionry.cli.command import COMMANDS, COMMON, flag
from minionry.cli.completion import sources
from minionry.cli.completion.sources import Asker
from minionry.cli.parsing import GROUPS, find_command, summaries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from minionry.cli.command import Argument
    from minionry.cli.completion.sources import Offers

_HELP = flag("--help", "show the help")
_VERSION = flag("--version", "show the version")


def offers(before: list[str], word: str) -> Offers:
    """Whole words, not all of which start with `word`. `before` has those after the program's name."""
    name, rest = find_command(before)
    arguments = (*(COMMANDS[name][1] if name else () if rest else (_VERSION,)), *COMMON, _HELP)
    options = {option: argument for argument in arguments for option in argument[0] if option[0] == "-"}
    typed = _Typed(rest if name else before, options)
    option, equals, value = word.partition("=")

    def values(argument: Argument, start: str) -> Offers:
        return _values(name or "", argument, Asker(typed.directory, typed.positionals, start))

    if typed.waiting:
        yield from values(typed.waiting, word)
    elif word.startswith("-") and not typed.options_ended:
        if equals and option in options and _takes_value(options[option]):
            yield from ((f"{option}={text}", about) for text, about in values(options[option], value))
        else:
            yield from _options(options, typed.options)
    elif name is None:
        if not rest or (len(rest) == 1 and rest[0] in GROUPS):
            yield from summaries(rest[0] if rest else None).items()
    else:
        # A command can also be a group, as `comms` is.
        commands = summaries(name) if not typed.positionals else {}
        yield from commands.items()
        if argument := _positional(arguments, len(typed.positionals)):
            repeats = argument[1].get("nargs") in ("*", "+")
            yield from (offer for offer in values(argument, word) if not (repeats and offer[0] in typed.positionals))
        elif not commands and not typed.options_ended:
            yield from _options(options, typed.options)


class _Typed:
    """The words so far, sorted into options and positional arguments. argparse reads only finished lines."""

    def __init__(self, words: list[str], options: dict[str, Argument]) -> None:
        self.options: set[str] = set()
        self.positionals: list[str] = []
        self.directory: str | None = None
        self.waiting: Argument | None = None  # the option whose value comes next
        self.options_ended = False
        for word in words:
            if self.waiting:
                self.directory = word if self.waiting[1].get("dest") == "directory" else self.directory
                self.waiting = None
            elif self.options_ended or not word.startswith("-"):
                self.positionals.append(word)
            elif word == "--":
                self.options_ended = True
            elif argument := options.get(word.partition("=")[0]):
                self.options.update(argument[0])
                self.waiting = argument if _takes_value(argument) and "=" not in word else None


def _takes_value(argument: Argument) -> bool:
    return argument[1].get("action", "store") in ("store", "append", "extend")


def _options(options: dict[str, Argument], given: set[str]) -> Iterator[tuple[str, str]]:
    for option, (_, declared) in options.items():
        if option not in given or declared.get("action") == "append":
            yield option, declared.get("help", "")


def _positional(arguments: tuple[Argument, ...], place: int) -> Argument | None:
    for index, argument in enumerate(argument for argument in arguments if argument[0][0][0] != "-"):
        if index == place or argument[1].get("nargs") in ("*", "+"):
            return argument
    return None


def _values(command: str, argument: Argument, asker: Asker) -> Offers:
    yield from ((str(choice), "") for choice in argument[1].get("choices", ()))
    for source in sources.of(command, argument):
        yield from source(asker)
