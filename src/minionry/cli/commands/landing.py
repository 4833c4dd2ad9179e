"""`minionry land` and `minionry conflicts`."""

from argparse import Namespace
from typing import Any

from minionry.cli import landings, output
from minionry.cli.client import Client
from minionry.cli.command import Result, UsageError, argument, command, flag
from minionry.cli.following import CtrlC
from minionry.errors import count


@command(
    "conflicts",
    flag("--hunks", "show what each side has"),
    flag("--check", "also run the project's check on everything in flight, merged together"),
)
def conflicts(args: Namespace, client: Client) -> Result:
    """Show which workspaces would conflict with one another or with their target, as their files are now."""
    if args.check:
        output.meanwhile(args, "Running the check. If it fails, it runs again until the cause is found.")
    picture = (
        client.post("/api/conflicts/check") if args.check else client.get("/api/conflicts", project=client.project)
    )
    own = [each for each in picture["conflicts"] if not each["inherited"]]
    lines = [landings.conflict(each, args.hunks) for each in own]
    lines = lines or [f"No conflicts: {count(len(picture['in_flight']), 'workspace')} with unlanded work."]
    if own and not args.hunks:
        lines.append("See the lines: minionry conflicts --hunks")
    if not args.check:
        return Result(picture["conflicts"], "\n".join(lines), picture["problems"])
    lines += map(_verdict, picture["checks"])
    return Result(
        picture, "\n".join(lines), picture["problems"], failed=not all(e["passed"] for e in picture["checks"])
    )


def _verdict(check: dict[str, Any]) -> str:
    left_out = f" Left out, since they conflict: {', '.join(check['left_out'])}." if check["left_out"] else ""
    if check["passed"]:
        text = f"The check passes on {check['target']} with {count(len(check['merged']), 'workspace')} merged in."
    elif check["breaking"]:
        together = " together" * (len(check["breaking"]) > 1)
        text = f"The check fails on {check['target']} with {' and '.join(check['breaking'])}{together}."
    else:
        text = f"The check fails on {check['target']} by itself."
    return output.visible(text + left_out) + landings.tail(check["output"])


@command(
    "land",
    argument("names", nargs="*", metavar="NAME", help="a workspace, a minion, an execution or a branch"),
    flag("--squash", "land each as one commit"),
    flag("--pr", "push the branch and open a pull request, with gh or glab"),
    argument("--onto", metavar="BRANCH", help="land on this branch instead of the target"),
    argument("-m", "--message", metavar="TEXT", help="for the commit of uncommitted work, and for a squashed one"),
    flag("--detach", "return once they are in the queue"),
    flag("--undo", "revert the latest landing, or that of each NAME"),
    flag("--cancel", "take each NAME out of the queue"),
    flag("--list", "show the queue and the latest landings"),
)
def land(args: Namespace, client: Client) -> Result:
    """Commit the work, check it merged with its target, and fast-forward the target. Waits; Ctrl-C cancels."""
    wishes = {name: getattr(args, name) for name in ("squash", "pr", "onto", "message")}
    modes = [f"--{name}" for name in ("undo", "cancel", "list") if getattr(args, name)]
    if modes and (others := modes[1:] + [f"--{name}" for name, value in wishes.items() if value]):
        raise UsageError(f"{modes[0]} does not go with {others[0]}")
    if args.list:
        return _listing(args, client)
    if not args.names and not args.undo:
        raise UsageError("name what is to land (minionry workspace list)")
    if args.cancel:
        tickets = [client.post("/api/landings/cancel", name=name) for name in args.names]
        return Result(
            tickets, output.table([[each["name"], each["error"] or landings.outcome(each)] for each in tickets])
        )
    if not args.detach:
        CtrlC.hold(client)
    if args.undo:
        tickets = [client.post("/api/landings/undo", name=name) for name in args.names or [None]]
    else:
        tickets = client.post("/api/landings", names=args.names, **wishes)
    if args.detach:
        return Result(tickets, f"Queued {count(len(tickets), 'landing')}. Watch: minionry land --list")
    tickets = landings.Escort(client, args, tickets).wait()
    landings.report_failures(tickets)
    text = output.table([[each["name"], landings.outcome(each)] for each in tickets])
    notes = [note for each in tickets for note in each["notes"]]
    return Result(tickets, text, notes, failed=any(each["status"] != "landed" for each in tickets))


def _listing(args: Namespace, client: Client) -> Result:
    tickets = client.get("/api/landings", project=client.project)
    tickets = [each for each in tickets if not args.names or {each["name"], each["id"]} & set(args.names)]
    rows = [
        [
            each["id"],
            each["name"],
            output.ago(each["created"]),
            landings.outcome(each),
            output.line(each["error"] or "", 80),
        ]
        for each in tickets
    ]
    return Result(tickets, output.table([["ID", "NAME", "ASKED", "STATUS", ""], *rows]) if rows else "No landings yet.")
