"""Plain terminal output. Whatever came from an agent or a repository goes through `safe`."""

from __future__ import annotations

import re
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Sequence
    from typing import Any

_COLOURS = r"\x1b\[[0-9;]*[mK]"
# Control characters, and the marks that reorder text or that no encoding can write.
_UNSAFE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def visible(text: str) -> str:
    """The text with each character that a terminal would act on spelled out."""
    return text if text.isprintable() else re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], text)


def safe(text: str) -> str:
    """The same, for a program's output: its colours are dropped, and a carriage return ends a line."""
    return text if text.isprintable() else visible(re.sub(r"\r\n?", "\n", re.sub(_COLOURS, "", text)))


def line(text: str, width: int = 200) -> str:
    flat = " ".join(safe(text[: width * 4]).split())
    return flat if len(flat) <= width else flat[: width - 3] + "..."


def error(message: str, hint: str) -> None:
    print(f"error: {safe(message)}\nhint:  {safe(hint)}", file=sys.stderr)


def notes(texts: Sequence[str]) -> None:
    for text in dict.fromkeys(texts):
        print(f"note: {safe(text)}", file=sys.stderr)


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[visible(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def size(number: float) -> str:
    for unit in ("kB", "MB", "GB"):
        if (number := number / 1000) < 1000 or unit == "GB":
            break
    return f"{number:.{int(number < 10)}f} {unit}"


def span(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds / length:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def ago(moment: float) -> str:
    return f"{span(time.time() - moment)} ago"


def cost(minion: dict[str, Any]) -> str:
    tokens = (minion["input_tokens"] or 0) + (minion["output_tokens"] or 0)
    dollars = minion["dollars"]
    price = [] if not dollars else ["<$0.01"] if dollars < 0.005 else [f"${dollars:.2f}"]
    return ", ".join([f"{tokens:,} tokens"] * bool(tokens) + price)


def meanwhile(args: Namespace, text: str) -> None:
    """Say why there will be a wait."""
    if not args.json and sys.stderr.isatty():
        print(text, file=sys.stderr)


def can_ask(args: Namespace) -> bool:
    return not args.json and sys.stdin is not None and sys.stdin.isatty()


def confirm(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
