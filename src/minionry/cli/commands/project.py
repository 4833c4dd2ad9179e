"""`minionry init` and `minionry trust`."""

import sys
from argparse import Namespace
from typing import Any

from minionry.cli import output
from minionry.cli.client import Client
from minionry.cli.command import Result, command, flag
from minionry.errors import MinionryError


@command("init", flag("--yes", "write the files without asking"))
def init(args: Namespace, client: Client) -> Result:
    """Propose setup, check and a .worktreeinclude from this project's files. No file is overwritten."""
    proposal = client.post("/api/init")
    files = proposal["files"]
    shown = "\n".join(f"{name}\n{_indented(text)}\n" for name, text in files.items())
    notes = [] if proposal["kinds"] else ["found no uv, pip, npm, pnpm, yarn, Cargo or Go project: fill in setup"]
    if not files:
        text = f"This project already has its files. The proposal would be:\n{_indented(proposal['setup'] or '(none)')}"
        return Result({**proposal, "written": []}, text)
    if not args.json:
        print(shown)
    if not args.yes and not (output.can_ask(args) and output.confirm("Write them?")):
        return Result({**proposal, "written": []}, "Nothing was written. To write them: minionry init --yes", notes)
    proposal = client.post("/api/init", write=True)
    written = list(proposal["files"])
    return Result(
        {**proposal, "written": written}, f"Wrote {' and '.join(written)}, to commit. Next: minionry trust", notes
    )


@command(
    "trust",
    flag("--yes", "approve without asking"),
    flag("--revoke", 'forget every approval in this project, "always allow" included'),
)
def trust(args: Namespace, client: Client) -> Result:
    """Approve the setup, teardown and check commands in this project's .minionry/config.toml."""
    state = client.post("/api/trust", revoke=args.revoke)
    if args.revoke:
        return Result(state, "Forgot every approval in this project.")
    if not state["waiting"]:
        granted = f" Approved so far:\n{_listing(state['granted'])}" if state["granted"] else ""
        return Result(state, f"Nothing is waiting for approval.{granted}")
    listing = _listing(state["waiting"])
    if not args.yes:
        if not output.can_ask(args):
            raise MinionryError(f"these commands need your approval:\n{listing}", "minionry trust --yes")
        print(f"These commands will run on this machine, as you:\n{listing}", file=sys.stderr)
        if not output.confirm("Approve them?"):
            return Result(state, "Nothing was approved.", failed=True)
    state = client.post("/api/trust", approve={grant["kind"]: grant["text"] for grant in state["waiting"]})
    return Result(state, f"Approved:\n{listing}" if args.yes else "Approved.")


def _listing(grants: list[dict[str, Any]]) -> str:
    return "\n".join(_indented(f"{grant['kind']}: {grant['text']}") for grant in grants)


def _indented(text: str) -> str:
    return "\n".join(f"    {line}" for line in output.visible(text).rstrip("\n").split("\n"))
