"""The text of `minionry status`."""

from __future__ import annotations

from minionry.cli import output, transcript
from minionry.cli.commands import terminal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FOLDER_TROUBLE = {"missing": "MISSING its directory", "unreachable": "UNREACHABLE: its disk does not answer"}


def describe(state: dict[str, Any]) -> str:
    parts = [f"Minionry {state['version']} at {state['url']} (pid {state['pid']})"]
    for project in state["projects"]:
        if rows := _rows(state, project):
            parts.append(f"{output.visible(project['path'])}\n{output.table(rows)}")
    if len(parts) == 1:
        parts.append('Nothing is going on. Start something: minionry run "a task" "another task"')
    if requests := [_request(each, approval) for each in state["minions"] for approval in each["approvals"]]:
        parts.append("\n".join(requests))
    if any(each["size"] is None and not each["flags"] for each in state["workspaces"]):
        parts.append("Sizes are being measured. Ask again, or wait for them: minionry status --measure")
    for disk in state["disks"]:
        if disk["low"]:
            where = f"{output.size(disk['free'])} free at {output.visible(disk['path'])}"
            parts.append(f"LOW DISK: {where}. Free some: minionry trash empty --all")
    return "\n\n".join(parts)


def _rows(state: dict[str, Any], project: dict[str, Any]) -> list[list[str]]:
    def own(kind: str) -> list[dict[str, Any]]:
        return [each for each in state[f"{kind}s"] if each["project"] == project["id"]]

    # A minion's row says all that there is to say of a workspace of its own name.
    described = {(each["workspace"], each["name"]) for each in own("minion")}
    rows = [_execution(each) for each in own("execution")]
    rows += [_row(kind, each) for kind in ("minion", "terminal") for each in own(kind)]
    rows += [_row("workspace", each) for each in own("workspace") if (each["id"], each["name"]) not in described]
    rows += [["  landing", each["name"], each["status"], "", "", f"onto {each['target']}"] for each in own("landing")]
    for each in own("conflict"):
        files = output.line(", ".join(each["files"]), 80)
        rows.append(["  conflict", each["names"][0], "", "", "", f"with {each['names'][1]}, in {files}"])
    if (pool := project["pool"]) and (pool["wanted"] or pool["ready"] or pool["problem"]):
        ready = f"{pool['ready']} of {pool['wanted']} ready"
        rows.append(["  spares", ready, "", output.size(pool["size"]), "", output.line(pool["problem"] or "", 120)])
    return rows


def _execution(each: dict[str, Any]) -> list[str]:
    states = list(each["taskStatuses"].values())
    progress = f"{states.count('completed')} of {len(states)} completed: minionry workflow wait {each['executionId']}"
    return ["  workflow", output.line(each["name"], 40), each["status"], "", "", progress]


def _request(minion: dict[str, Any], approval: dict[str, Any]) -> str:
    """One that is too long for a line is never shown in part, since its end may be what matters."""
    text = transcript.request(minion["name"], approval, with_commands=False)
    if len(text) > 200 or "\n" in text:
        return f"{minion['name']} has a long request: minionry minion show {minion['name']}"
    return text


def _row(kind: str, each: dict[str, Any]) -> list[str]:
    name, flags = each["name"], each["flags"]
    details = [_FOLDER_TROUBLE[flag] for flag in flags if flag in _FOLDER_TROUBLE]
    if "waiting" in flags:
        details.append(f"WAITING for you: minionry minion approve {name}")
    if "stuck" in flags:
        details.append(f"STUCK? No event for {output.span(each['quiet_seconds'])}: minionry minion log {name}")
    if kind == "minion" and not flags:
        details.append(output.line(each["error"], 80) if each["error"] else each["working_directory"])
    elif kind != "minion" or not _FOLDER_TROUBLE.keys().isdisjoint(flags):
        details.append(each.get("path") or each["working_directory"])
    state = terminal.state(each) if kind == "terminal" else each["state"]
    size = "" if each["size"] is None else output.size(each["size"])
    return [f"  {kind}", name, state, size, "" if kind == "terminal" else output.cost(each), "  ".join(details)]
