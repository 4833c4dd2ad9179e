"""Calls a transformer's `transform`. It runs as a program, in a folder with the script and its input."""

import asyncio
import inspect
import json
import runpy
import sys
from pathlib import Path


def main() -> None:
    folder = Path.cwd()
    given = json.loads((folder / "input.json").read_bytes())
    transform = runpy.run_path("script.py").get("transform")
    if not callable(transform):
        sys.exit("the script has no function transform(input)")
    result = transform(given)
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    text = (
        result
        if isinstance(result, str)
        else ""
        if result is None
        else json.dumps(result, indent=2, ensure_ascii=False)
    )
    (folder / "output").write_bytes(text.encode(errors="replace"))


if __name__ == "__main__":
    main()
