"""Answering a Tab: in time, and in the form that each shell takes as plain text."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from threading import Thread

from minionry.cli import output
from minionry.cli.completion import SHELLS, sources
from minionry.cli.completion.line import Line
from minionry.cli.completion.offers import offers
from minionry.errors import MinionryError

PATIENCE_SECONDS = 2.0


def answer(shell: str = "", text: str = "", replaced: str = "") -> int:
    """`text` is the command up to the cursor, and `replaced` the end of it that bash puts an offer in place of."""
    if shell not in SHELLS:
        output.error("--complete is for the script that shell-init prints", "minionry shell-init --help")
        return 2
    line = Line(text)
    found = _gathered(line)
    if shell == "bash":
        lines = _for_bash(found, line, replaced)
    elif shell == "zsh":
        lines = _for_zsh(found, line.words[-1])
    else:
        lines = [f"{word}\t{about}" for word, about in found.items()]
    sys.stdout.buffer.write("".join(f"{each}\n" for each in lines).encode(errors="surrogateescape"))
    return 0


def _gathered(line: Line) -> dict[str, str]:
    """What has come by the deadline. A daemon, a name server or a mount may never answer."""
    word, found = line.words[-1], list[tuple[str, str]]()

    def gather() -> None:
        with suppress(MinionryError, OSError):
            for offer in sources.paths(word, ".") if line.redirects else offers(line.words[1:-1], word):
                found.append(offer)

    thread = Thread(target=gather, daemon=True)
    thread.start()
    thread.join(PATIENCE_SECONDS)
    return {text: output.line(about, 80) for text, about in found[:] if text.startswith(word) and text.isprintable()}


def _for_bash(found: dict[str, str], line: Line, replaced: str) -> list[str]:
    """Bash inserts an offer as it is. So what was typed stays, and the rest is quoted here."""
    kept = replaced.removesuffix("\\") if line.ends_in_backslash else replaced
    rests = [(word[len(line.words[-1]) :], word.endswith("/")) for word in found]
    if line.quote:
        special = set("'" if line.quote == "'" else '"$`\\!')
        return [kept + rest for rest, _ in rests if special.isdisjoint(rest)]
    return [kept + re.sub(r"[^\w@%+=:,./-]", r"\\\g<0>", rest) + " " * (not goes_on) for rest, goes_on in rests]


def _for_zsh(found: dict[str, str], word: str) -> list[str]:
    """A pattern for the settled start of the word; then the offers without it, as _describe takes them."""
    pattern, settled = "", ""
    for candidate, expression in (("*/", r".*/"), ("-*=", r"-.*="), ("@", "@")):
        if match := re.match(expression, word):
            pattern, settled = candidate, match[0]
            break
    lines = [pattern]
    for text, about in found.items():
        escaped = re.sub(r"[\\:]", r"\\\g<0>", text[len(settled) :])
        lines.append(f"{escaped}:{about.rstrip('/')}" if about and not text.endswith("/") else escaped)
    return lines
