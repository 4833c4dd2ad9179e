"""`minionry trash` and `minionry checkpoint`."""

import time
from argparse import Namespace

from minionry.cli import output
from minionry.cli.client import Client, quoted
from minionry.cli.command import EVERYWHERE, NAME, Result, argument, command, flag
from minionry.errors import count


@command("trash list", EVERYWHERE)
def list_trash(args: Namespace, client: Client) -> Result:
    """list removed workspaces, with their sizes"""
    items = client.get("/api/trash", project=None if args.all else client.project)
    if not items:
        return Result(items, "The trash is empty.")
    rows = [["NAME", "ID", "REMOVED", "EXPIRES IN", "SIZE", "UNMERGED BRANCH"]]
    for item in items:
        when = [output.ago(item["removed"]), output.span(item["expires"] - time.time())]
        rows.append([item["name"], item["id"], *when, output.size(item["size"]), item["branch"] or ""])
    return Result(items, f"{output.table(rows)}\n\nBring one back: minionry workspace restore NAME")


@command(
    "trash empty",
    argument("name", nargs="?", metavar="NAME", help="only this entry"),
    EVERYWHERE,
    flag("--yes", "do not ask"),
)
def empty_trash(args: Namespace, client: Client) -> Result:
    """delete this project's removed workspaces for good; unmerged branches stay"""
    project = None if args.all else client.project
    ids = None
    if output.can_ask(args) and not args.yes and args.name is None:
        items = client.get("/api/trash", project=project)
        ids = [item["id"] for item in items]  # the answer is not about what is removed while the question waits
        amount = f"{count(len(items), 'removed workspace')} ({output.size(sum(item['size'] for item in items))})"
        if items and not output.confirm(f"Delete {amount} for good?"):
            return Result([], "Nothing was deleted.", failed=True)
    deleted = client.post("/api/trash/empty", project=project, name=args.name, ids=ids)
    return Result(deleted, f"Deleted {count(len(deleted), 'removed workspace')} for good.")


@command("checkpoint list", NAME)
def list_checkpoints(args: Namespace, client: Client) -> Result:
    """list the checkpoints of a workspace, or of a minion's directory"""
    checkpoints = client.get(f"/api/checkpoints/{quoted(args.name)}", project=client.project)
    if not checkpoints:
        return Result(checkpoints, "No checkpoints yet. One is saved before a minion's first turn.")
    rows = [[c["id"], output.ago(c["created"]), c["commit"][:10], output.line(c["title"], 70)] for c in checkpoints]
    return Result(checkpoints, output.table([["ID", "SAVED", "COMMIT", "TITLE"], *rows]))


@command("checkpoint restore", NAME, argument("id", metavar="ID"))
def restore_checkpoint(args: Namespace, client: Client) -> Result:
    """put the files back as they were; the branch and the index stay"""
    rewind = client.post(f"/api/checkpoints/{quoted(args.name)}/{quoted(args.id)}/restore")
    undo = f"Undo: minionry checkpoint restore {args.name} {rewind['undo']['id']}"
    return Result(rewind, f"Rewound {count(rewind['changed'], 'file')} to checkpoint {args.id}. {undo}")
