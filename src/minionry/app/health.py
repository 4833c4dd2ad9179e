"""The state of everything, for `minionry status`."""

import os
from pathlib import Path

from pydantic import BaseModel

from minionry import __version__
from minionry.app.services import App
from minionry.minions.records import Approval, Minion
from minionry.workspaces.pool import PoolStatus
from minionry.workspaces.records import Workspace


class MinionStatus(Minion):
    approvals: list[Approval]


class ProjectStatus(BaseModel):
    id: str
    path: Path
    pool: PoolStatus | None


class Status(BaseModel):
    version: str
    pid: int
    home: Path
    projects: list[ProjectStatus]
    minions: list[MinionStatus]
    workspaces: list[Workspace]


def minion_status(app: App, minion: Minion) -> MinionStatus:
    return MinionStatus(**dict(minion), approvals=app.minions.approvals.waiting(minion.id))


def status(app: App) -> Status:
    pools = app.workspaces.supply.statuses()
    return Status(
        version=__version__,
        pid=os.getpid(),
        home=Path(app.home.root),
        projects=[ProjectStatus(id=each.id, path=each.path, pool=pools.get(each.id)) for each in app.projects.all()],
        minions=[minion_status(app, each.minion) for each in app.minions.all()],
        workspaces=app.workspaces.registry.all(),
    )
