"""Showing a diff."""

import os
from typing import Any

from minionry.cli import output
from minionry.errors import count

_STYLES = (("diff ", "1"), ("+++ ", "1"), ("--- ", "1"), ("@@", "36"), ("+", "32"), ("-", "31"))


def summary(diff: dict[str, Any]) -> str:
    """`2 files, +10 -3, 1 commit`."""
    added, deleted = (sum(file[key] or 0 for file in diff["files"]) for key in ("added", "deleted"))
    parts = [f"{count(len(diff['files']), 'file')}, +{added} -{deleted}" if diff["files"] else "no changes"]
    return ", ".join(parts + [count(diff["commits"], "commit")] * bool(diff["commits"]))


def stat_table(diff: dict[str, Any]) -> str:
    rows = [
        [
            f"{file['old_path']} -> {file['path']}" if file["old_path"] else file["path"],
            "binary" if file["added"] is None else f"+{file['added']} -{file['deleted']}",
        ]
        for file in diff["files"]
    ]
    return f"{output.table(rows)}\n{summary(diff)}".lstrip("\n")


def coloured(patch: str) -> str:
    lines = output.visible(patch).removesuffix("\n").split("\n")  # as git counts lines: splitlines knows more ends
    if os.environ.get("NO_COLOR"):
        return "\n".join(lines)
    styles = (next((style for start, style in _STYLES if line.startswith(start)), None) for line in lines)
    return "\n".join(
        f"\x1b[{style}m{line}\x1b[0m" if style else line for line, style in zip(lines, styles, strict=True)
    )
