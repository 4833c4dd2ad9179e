"""Reading the small files that people write by hand, and naming the slips that they make there."""

import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from minionry.errors import Fault, MinionryError

_MAX_BYTES = 1_000_000
_AS_UTF8 = "save it as UTF-8 (PowerShell's > and >> write UTF-16, and Set-Content -Encoding utf8 does not)"
# Each is matched against the text with a NUL at the place where its parser gave up.
_SYNTAX_SLIPS = {
    r"\0[\u2018-\u201f]": "write straight quotes in place of the curly ones",
    r"\0[\xa0\u200b\ufeff]": "an invisible character is there, such as a no-break space: type that part again",
    r"\0```": "remove the lines of ``` around it",
    r"\0\\|\\[^\"\n]?\0|\\[uU]\w{0,8}\0": "write / between folders, and a backslash as \\\\",
    r",\s*\0[\]}]|\0,\s*[\]}]|\0,[ \t]*(?:\n|$)": "remove the comma after the last value",
}
_PATTERN_SLIPS = {
    r"\\(?![ #!\[\]?\\])": "has a backslash: write / between folders",
    r"^!?(?:\.\.?|~)/": "starts with ./, ../ or ~/: write the path from the top of the project",
    r"^[\"'\u2018-\u201f].*[\"'\u2018-\u201f]\s*$": "is in quotes: remove them",
    r"^[\s\u200b\ufeff]": "starts with a space or an invisible character: remove it",
    r"[^\\]\s#": "has a comment after it: give that a line of its own",
    r",(?:\s|$)": "has a comma: give each pattern by itself",
}


def read_user_file(path: Path) -> str:
    """The text of a small file that people edit by hand; empty if there is none."""
    try:
        if not stat.S_ISREG(mode := path.stat().st_mode):  # opening a pipe would wait for ever
            what = "a folder" if stat.S_ISDIR(mode) else "a pipe, a socket or a device"
            raise MinionryError(f"{path} is {what}, not a file", "put a text file in its place", Fault.INVALID)
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError) as error:
        if os.path.islink(path):
            message = f"{path} is a link to {os.readlink(path)}, which does not exist"
            raise MinionryError(message, "repair the link, or delete it", Fault.INVALID) from error
        return ""
    except UnicodeDecodeError as error:
        raise MinionryError(f"{path} is not UTF-8 text", _AS_UTF8, Fault.INVALID) from error
    except OSError as error:
        raise MinionryError(f"cannot read {path}: {error.strerror}", "make it a readable file") from error
    if len(text) > _MAX_BYTES:
        raise MinionryError(f"{path} is larger than 1 MB", "shorten it", Fault.INVALID)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        message = f"{path} has a NUL character in line {line}, as UTF-16 has"
        raise MinionryError(message, f"remove that character, or {_AS_UTF8}", Fault.INVALID)
    return text


def syntax_slip(text: str, position: int) -> str | None:
    """What to change, if a common slip explains why JSON or TOML cannot be read from this position on."""
    marked = f"{text[max(position - 200, 0) : position]}\0{text[position : position + 200]}"
    return next((remedy for slip, remedy in _SYNTAX_SLIPS.items() if re.search(slip, marked)), None)


def pattern_slip(pattern: str) -> str | None:
    """Why a pattern that .gitignore's syntax allows is unlikely to match what its author meant."""
    return next((remedy for slip, remedy in _PATTERN_SLIPS.items() if re.search(slip, pattern)), None)


def is_pattern(text: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([text])
    except (ValueError, re.error):
        return False
    return True


def reason_of(problem: Mapping[str, Any]) -> str:
    """One of pydantic's findings, in words that make sense to somebody who has not seen the model."""
    plain = {
        "string_pattern_mismatch": "holds a NUL character" if "\\x00" in problem["msg"] else None,
        "string_unicode": "holds half of a surrogate pair, or bytes that are not UTF-8",
        "list_type": "must be a list, in [ ]",
    }
    return plain.get(problem["type"]) or str(problem["msg"]).removeprefix("Value error, ")
