"""The factory reset. It deletes nobody's work: the trash, transcripts, branches and settings stay."""

import asyncio

from pydantic import BaseModel
from sqlalchemy import select

from minionry.app import removing, teamwork
from minionry.app.services import App
from minionry.errors import MinionryError
from minionry.processes import TAG, ProcessTree
from minionry.store.tables import processes
from minionry.workspaces.records import Workspace
from minionry.workspaces.removal import Removal

_AT_ONCE = 4


class Reset(BaseModel):
    minions: list[str] = []
    terminals: list[str] = []
    removed: list[Removal] = []
    problems: list[str] = []  # what is still there, and why


async def reset(app: App) -> Reset:
    """In every project. One thing that cannot go does not keep the rest."""
    done = Reset()
    await asyncio.gather(app.executions.reset(), app.landing.reset())
    families = await asyncio.gather(*map(app.minions.archive, app.minions.all()))
    done.minions = [minion.name for family in families for minion in family]
    await teamwork.resume(app, None, None)
    terminals = await app.terminals.all()
    await asyncio.gather(*map(app.terminals.end, terminals))
    done.terminals = [terminal.name for terminal in terminals]
    # First, so that no pool builds meanwhile; and last, because each removal offers its tree to one.
    await asyncio.to_thread(_drain_pools, app, done)
    # A branch is kept while another workspace is to land on it, so those go last, and the newest first.
    workspaces = app.workspaces.registry.all()[::-1]
    targets = {each.target for each in workspaces}
    free = [each for each in workspaces if each.branch not in targets]
    for start in range(0, len(free), _AT_ONCE):
        await asyncio.gather(*(_remove(app, each, done) for each in free[start : start + _AT_ONCE]))
    for workspace in (each for each in workspaces if each.branch in targets):
        await _remove(app, workspace, done)
    await asyncio.to_thread(_drain_pools, app, done)
    return done


async def _remove(app: App, workspace: Workspace, done: Reset) -> None:
    try:
        done.removed.append(await removing.remove_workspace(app, workspace, force=True))
    except MinionryError as error:
        if app.workspaces.registry.find(None, workspace.id):
            done.problems.append(f'workspace "{workspace.name}" stays: {error.message} ({error.hint})')


def _drain_pools(app: App, done: Reset) -> None:
    pools = app.workspaces.supply.close()
    # A pool would otherwise wait for its setup command, which can take half an hour.
    for row in app.store.rows(select(processes).where(processes.c.tag != app.projects.environment(None)[TAG])):
        ProcessTree(**row._asdict()).end()
    for pool in pools:
        try:
            pool.drain()
        except MinionryError as error:
            done.problems.append(f"a spare stays: {error.message} ({error.hint})")
