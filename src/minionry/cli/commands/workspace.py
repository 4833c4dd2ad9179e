"""`minionry workspace`."""

import shlex
import sys
from argparse import Namespace

from minionry.cli import output
from minionry.cli.client import Client, quoted
from minionry.cli.command import (
    EVERYWHERE,
    NAME,
    STARTING,
    Result,
    UsageError,
    argument,
    command,
    flag,
    starting,
    starting_in_words,
)
from minionry.errors import count


def _route(args: Namespace, action: str = "") -> str:
    return f"/api/workspaces/{quoted(args.name)}{action}"


@command("workspace new", argument("name", nargs="?", metavar="NAME"), *STARTING)
def new(args: Namespace, client: Client) -> Result:
    """make a workspace, and print its path"""
    workspace = client.post("/api/workspaces", name=args.name, **starting(args))
    if not args.json:
        origin = starting_in_words(args)
        made = f"Made {workspace['name']} on the branch {workspace['branch']}, from {workspace['base'][:8]} ({origin})."
        print(output.visible(made), file=sys.stderr)
    return Result(workspace, output.visible(workspace["path"]), workspace["notes"])


@command("workspace warm", argument("--count", type=int, default=0, metavar="N", help="prepare for N at once"))
def warm(args: Namespace, client: Client) -> Result:
    """wait until the pool of spares is full and set up"""
    if not 0 <= args.count <= 1000:
        raise UsageError("--count must be from 0 to 1000")
    pool = client.post("/api/workspaces/warm", count=args.count)
    return Result(pool, f"{count(pool['ready'], 'spare')} ready, taking {output.size(pool['size'])}.")


@command("workspace list", EVERYWHERE)
def list_(args: Namespace, client: Client) -> Result:
    """list the workspaces"""
    workspaces = client.get("/api/workspaces", project=None if args.all else client.project)
    if args.json or not workspaces:
        return Result(workspaces, "No workspaces. Make one: minionry workspace new")
    rows = [
        [w["name"], w["branch"] or "(detached)", w["target"] or "", " ".join(map(str, w["ports"])), w["path"]]
        for w in workspaces
    ]
    for row, workspace in zip(rows, workspaces, strict=True):
        row[-1] += "".join(f"  ({flag})" for flag in workspace["flags"])
    return Result(workspaces, output.table([["NAME", "BRANCH", "LANDS ON", "PORTS", "PATH"], *rows]))


@command("workspace path", NAME)
def path(args: Namespace, client: Client) -> Result:
    """print a workspace's path"""
    workspace = client.get(_route(args), project=client.project)
    return Result(workspace, output.visible(workspace["path"]))


@command("workspace diff", NAME, flag("--stat", "list the files and their line counts only"))
def diff(args: Namespace, client: Client) -> Result:
    """show a workspace's work, committed or not"""
    from minionry.cli import diffs

    if args.json or args.stat:
        found = client.get(_route(args, "/diff"), project=client.project, patch=not args.stat)
        return Result(found, diffs.stat_table(found), found["notes"])
    on_screen = sys.stdout.isatty()
    patch = client.get_bytes(_route(args, "/patch"), project=client.project, binary=not on_screen)
    if on_screen:
        return Result(None, diffs.coloured(patch.decode(errors="replace")) or "No changes.")
    sys.stdout.buffer.write(patch)
    return Result(None)


@command(
    "workspace adopt",
    argument("path", metavar="PATH"),
    argument("--name", metavar="NAME", help="default: from the folder's name"),
    STARTING[1],
)
def adopt(args: Namespace, client: Client) -> Result:
    """give a worktree of your own diffs and checkpoints; removing it only forgets it"""
    workspace = client.post("/api/workspaces/adopt", path=args.path, name=args.name, onto=args.onto)
    return Result(workspace, output.visible(f"Adopted {workspace['path']} as {workspace['name']}."))


@command("workspace sync", NAME, argument("--onto", metavar="BRANCH", help="bring in this branch instead"))
def sync(args: Namespace, client: Client) -> Result:
    """bring its target's new commits into a workspace"""
    synced = client.post(_route(args, "/sync"), onto=args.onto)
    name, target, conflicts = synced["name"], synced["target"], synced["conflicts"]
    if conflicts:
        onto = f" --onto {shlex.quote(target)}" * bool(args.onto)
        hint = f"resolve them in the workspace, then: minionry land {name}{onto}   (or there: git merge --abort)"
        output.error(f"{name} conflicts with {target}, which is marked in: {', '.join(conflicts)}", hint)
    text = f"Brought {count(synced['commits'], 'commit')} of {target} into {name}."
    text = text if synced["commits"] else f"{name} has all of {target}."
    return Result(synced, "" if conflicts else output.visible(text), synced["notes"], failed=bool(conflicts))


@command("workspace remove", NAME, flag("--force", "even with uncommitted files, or a minion or terminal at work"))
def remove(args: Namespace, client: Client) -> Result:
    """move a workspace to the trash"""
    removal = client.post(_route(args, "/remove"), force=args.force)
    name = removal["name"]
    text = f"Moved {name} to the trash. Undo: minionry workspace restore {name}"
    return Result(removal, text if removal["restorable"] else f"Forgot {name}.", removal["notes"])


@command("workspace restore", NAME)
def restore(args: Namespace, client: Client) -> Result:
    """bring a workspace back from the trash, as it was"""
    workspace = client.post(_route(args, "/restore"))
    return Result(workspace, output.visible(f"Restored {workspace['name']} at {workspace['path']}"), workspace["notes"])
