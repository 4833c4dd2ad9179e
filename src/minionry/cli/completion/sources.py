"""The values that Tab offers for an argument: paths, and the names that a running daemon knows."""

from __future__ import annotations

import os

from minionry.cli.client import Address, Client, Unreachable, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from minionry.cli.command import Argument

    Offers = Iterable[tuple[str, str]]  # each word, and what to say about it
    Source = Callable[["Asker"], Offers]


class Asker(Client):
    """A client that starts no daemon, and knows the positional arguments so far and the start of this one."""

    def __init__(self, directory: str | None, earlier: list[str], start: str) -> None:
        super().__init__(directory and _expanded(directory))
        self.earlier = earlier
        self.start = start

    def address(self) -> Address:
        if address := self.known_address():
            return address
        raise Unreachable("no daemon is running", "minionry up")

    def here(self, route: str) -> Any:
        return self.get(route, project=self.project)


def of(command: str, argument: Argument) -> tuple[Source, ...]:
    """By the most exact key of _SOURCES."""
    (name, *_), declared = argument
    metavar = declared.get("metavar", "")
    if "@FILE" in declared.get("help", ""):
        return (_prompt_files,)
    if metavar == "NAME" and (command.endswith(" new") or name.startswith("-")):  # it gives something a name
        return ()
    keys = (f"{command} {metavar}", f"{command.partition(' ')[0]} {metavar}", name, metavar)
    return next((_SOURCES[key] for key in keys if key in _SOURCES), ())


def paths(start: str, directory: str, folders_only: bool = False) -> Offers:
    """The entries of the folder that `start` names. A folder ends in a slash."""
    head, slash, tail = start.rpartition("/")
    try:
        entries = list(os.scandir(os.path.join(directory, _expanded(head + slash))))
    except OSError:
        return
    for entry in entries:
        if entry.name.startswith(tail) and (tail or entry.name[0] != "."):
            is_folder = os.path.isdir(entry)
            if is_folder or not folders_only:
                yield head + slash + entry.name + "/" * is_folder, ""
    if tail in ("..", "~") and (tail == ".." or not slash):
        yield f"{start}/", ""


def _expanded(path: str) -> str:
    return os.path.expanduser(os.path.expandvars(path))


def _files(asker: Asker) -> Offers:
    return paths(asker.start, asker.project)


def _folders(asker: Asker) -> Offers:
    return paths(asker.start, asker.project, folders_only=True)


def _folders_from_here(asker: Asker) -> Offers:
    return paths(asker.start, ".", folders_only=True)


def _prompt_files(asker: Asker) -> Offers:
    found = paths(asker.start[1:], asker.project) if asker.start.startswith("@") else ()
    return ((f"@{path}", "") for path, _ in found)


def _listed(route: str, key: str = "name", about: str = "") -> Source:
    return lambda asker: ((each[key], each.get(about) or "") for each in asker.here(route))


def _executions(asker: Asker) -> Offers:
    found = asker.here("/api/executions")["executions"]
    return ((each["executionId"], f"{each['name']} ({each['status']})") for each in found)


def _tasks(asker: Asker) -> Offers:
    statuses: dict[str, str] = asker.get(f"/api/execution-state/{quoted(asker.earlier[0])}")["taskStatuses"]
    return statuses.items()


def _checkpoints(asker: Asker) -> Offers:
    return _listed(f"/api/checkpoints/{quoted(asker.earlier[0])}", "id", "title")(asker)


def _workflows(asker: Asker) -> Offers:
    for each in asker.here("/api/workflows"):
        short = each["file"].removeprefix(".minionry/workflows/")
        yield short if short == each["file"] else short.removesuffix(".json"), each["name"]


def _agents(asker: Asker) -> Offers:
    return ((name, "") for name in asker.here("/api/choices")["agents"])


_workspaces = _listed("/api/workspaces", about="branch")
_minions = _listed("/api/minions", about="state")
_trash = _listed("/api/trash")

# A key is a metavar, alone or after a group or a command; or an option. What needs no daemon comes first.
_SOURCES: dict[str, tuple[Source, ...]] = {
    "-C": (_folders_from_here,),
    "DIR": (_folders,),
    "PATH": (_folders,),
    "FILE": (_files,),
    "-- COMMAND": (_files,),
    "A": (_agents,),
    "--role": (_listed("/api/roles", "id", "description"),),
    "--template": (_listed("/api/workflows/templates", "id"),),
    "cd NAME": (_workspaces,),
    "workspace NAME": (_workspaces,),
    "workspace restore NAME": (_trash,),
    "trash NAME": (_trash,),
    "minion NAME": (_minions,),
    "comms NAME": (_minions,),
    "terminal NAME": (_listed("/api/terminals"),),
    "checkpoint NAME": (_workspaces, _minions),
    "checkpoint ID": (_checkpoints,),
    "land NAME": (_workspaces, _minions, _executions),
    "workflow FILE": (_files, _workflows),
    "workflow ID": (_executions,),
    "workflow TASK": (_tasks,),
    "workers NAME": (_listed("/api/workers", about="state"),),
}
