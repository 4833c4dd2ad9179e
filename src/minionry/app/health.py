"""The state of everything, for `minionry status`."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import select

from minionry import __version__
from minionry.app.services import App
from minionry.config import UserConfig
from minionry.errors import MinionryError
from minionry.landing.records import Ticket
from minionry.landing.warnings import Told
from minionry.minions.records import Approval, Minion, State
from minionry.store.tables import events
from minionry.terminals.records import Terminal
from minionry.workspaces.pool import PoolStatus
from minionry.workspaces.records import Workspace

STUCK_MINUTES = 10.0


class Flag(StrEnum):
    """Why something needs the user."""

    STUCK = "stuck"
    WAITING = "waiting"  # for an approval
    MISSING = "missing"  # its directory is
    UNREACHABLE = "unreachable"  # its directory's file system does not answer


class Use(StrEnum):
    WORKING = "working"  # a minion is in a turn there
    OCCUPIED = "occupied"
    UNUSED = "unused"


_FOLDER_FLAGS: dict[bool | None, list[Flag]] = {True: [], False: [Flag.MISSING], None: [Flag.UNREACHABLE]}


class MinionStatus(Minion):
    approvals: list[Approval]


class MinionHealth(MinionStatus):
    flags: list[Flag]
    size: int | None  # of its workspace
    quiet_seconds: float | None  # since its last event, while it works


class TerminalHealth(Terminal):
    flags: list[Flag]
    size: int | None  # of its workspace


class FlaggedWorkspace(Workspace, frozen=True):
    flags: list[Flag]


class WorkspaceHealth(FlaggedWorkspace, frozen=True):
    state: Use
    size: int | None  # None until it has been measured
    input_tokens: int | None = None  # the sums over the minions that work there
    output_tokens: int | None = None
    dollars: float | None = None


class ProjectStatus(BaseModel):
    id: str
    path: Path
    pool: PoolStatus | None


class Disk(BaseModel):
    path: str
    free: int
    low: bool  # below min_free_gb


class Status(BaseModel):
    version: str
    pid: int
    home: Path
    disks: list[Disk]
    projects: list[ProjectStatus]
    minions: list[MinionHealth]
    terminals: list[TerminalHealth]
    workspaces: list[WorkspaceHealth]
    landings: list[Ticket] = []  # those that have not ended
    conflicts: list[Told] = []  # as last noticed


def minion_status(app: App, minion: Minion) -> MinionStatus:
    return MinionStatus(**dict(minion), approvals=app.minions.approvals.waiting(minion.id))


def flagged_workspaces(app: App, project: str | None) -> list[FlaggedWorkspace]:
    workspaces = {str(each.path): each for each in app.workspaces.registry.all(project)}
    present = app.disks.presence(workspaces, workspaces)
    return [FlaggedWorkspace(**vars(each), flags=_FOLDER_FLAGS[present.get(path)]) for path, each in workspaces.items()]


def settings_or_defaults(app: App) -> UserConfig:
    """For reports, which must come even when the settings are broken. `doctor` says what is wrong with them."""
    try:
        return app.workspaces.settings()
    except MinionryError:
        return UserConfig()


async def status(app: App, stuck_minutes: float, measure: bool) -> Status:
    terminals = await app.terminals.all()
    minions = [minion_status(app, each.minion) for each in app.minions.all()]
    found = await asyncio.to_thread(_status, app, minions, terminals, stuck_minutes, measure)
    found.landings = await asyncio.to_thread(app.landing.journeys.book.unfinished)
    found.conflicts = list((await asyncio.to_thread(app.landing.radar.warnings.told, None)).values())
    return found


def _status(
    app: App, minions: list[MinionStatus], terminals: list[Terminal], stuck_minutes: float, measure: bool
) -> Status:
    workspaces = {str(each.path): each for each in app.workspaces.registry.all()}
    users: list[Minion | Terminal] = [*(each for each in minions if not each.host), *terminals]
    present = app.disks.presence({*workspaces, *(str(user.working_directory) for user in users)}, workspaces)
    # Only workspaces are measured: a directory that the user named may be their whole home.
    there = [path for path in workspaces if present.get(path)]
    measured = app.disks.sizes(there, measure)
    sizes: dict[str | None, int | None] = {each.id: measured.get(path) for path, each in workspaces.items()}
    tenants: dict[str | None, list[Minion | Terminal]] = defaultdict(list)
    for user in users:
        tenants[user.workspace].append(user)

    def folder_flags(folder: Path) -> list[Flag]:
        return _FOLDER_FLAGS[present.get(str(folder))]

    def of_minion(minion: MinionStatus) -> MinionHealth:
        quiet = _quiet_seconds(app, minion) if minion.state is State.WORKING else None
        flags = [Flag.WAITING] if minion.approvals else [Flag.STUCK] if (quiet or 0) > stuck_minutes * 60 else []
        flags += [] if minion.host else folder_flags(minion.working_directory)
        return MinionHealth(**vars(minion), flags=flags, size=sizes.get(minion.workspace), quiet_seconds=quiet)

    pools = app.workspaces.supply.statuses()
    return Status(
        version=__version__,
        pid=os.getpid(),
        home=Path(app.home.root),
        disks=_disks(app, there),
        projects=[ProjectStatus(id=each.id, path=each.path, pool=pools.get(each.id)) for each in app.projects.all()],
        minions=list(map(of_minion, minions)),
        terminals=[
            TerminalHealth(**vars(each), flags=folder_flags(each.working_directory), size=sizes.get(each.workspace))
            for each in terminals
        ],
        workspaces=[
            _of_workspace(each, folder_flags(each.path), sizes[each.id], tenants.get(each.id, ()))
            for each in workspaces.values()
        ],
    )


def _of_workspace(
    workspace: Workspace, flags: list[Flag], size: int | None, users: Sequence[Minion | Terminal]
) -> WorkspaceHealth:
    if not users:
        return WorkspaceHealth(**vars(workspace), flags=flags, size=size, state=Use.UNUSED)
    minions = [user for user in users if isinstance(user, Minion)]
    working = any(minion.state in (State.WORKING, State.WAITING) for minion in minions)
    return WorkspaceHealth(
        **vars(workspace),
        flags=flags,
        size=size,
        state=Use.WORKING if working else Use.OCCUPIED,
        input_tokens=sum(minion.input_tokens or 0 for minion in minions) or None,
        output_tokens=sum(minion.output_tokens or 0 for minion in minions) or None,
        dollars=sum(minion.dollars or 0 for minion in minions) or None,
    )


def _quiet_seconds(app: App, minion: Minion) -> float:
    last = app.store.rows(
        select(events.c.time).where(events.c.subject == minion.id).order_by(events.c.id.desc()).limit(1)
    )
    return time.time() - (float(last[0][0]) if last else minion.created)


def _disks(app: App, workspaces: list[str]) -> list[Disk]:
    """The home's, and any other that holds workspaces."""
    least = settings_or_defaults(app).min_free_gb * 1e9
    roots = sorted({path.rpartition("/")[0] or "/" for path in workspaces})
    disks: dict[int, Disk] = {}
    for path, (device, free) in app.disks.free([app.home.root, *roots]).items():
        disks.setdefault(device, Disk(path=path, free=free, low=free < least))
    return list(disks.values())
