"""Checkpoints, by the name of a workspace or of a minion."""

import asyncio

from minionry.app.services import App
from minionry.errors import Fault, MinionryError
from minionry.git.run import Git
from minionry.workspaces.checkpoints import Checkpoint, Rewind
from minionry.workspaces.directories import check_directory
from minionry.workspaces.trash import TrashRow


async def checkpoints(app: App, project: str | None, name: str) -> list[Checkpoint]:
    _, git = await _directory_of(app, project, name)
    return await asyncio.to_thread(app.workspaces.checkpoints.all, git)


async def rewind(app: App, project: str | None, name: str, checkpoint: str) -> Rewind:
    project, git = await _directory_of(app, project, name)
    top = (await asyncio.to_thread(app.projects.open, str(git.directory))).top
    if busy := [each.minion.name for each in app.minions.working_in(top) if each.is_busy]:
        raise MinionryError(f'minion "{busy[0]}" is working in {top}', f"minionry minion stop {busy[0]}")
    list_command = f"minionry checkpoint list {name}"
    return await asyncio.to_thread(app.workspaces.checkpoints.restore, git, project, checkpoint, list_command)


async def _directory_of(app: App, project: str | None, name: str) -> tuple[str, Git]:
    """A live minion of that name comes first, then a workspace, then an archived minion."""
    conversation = app.minions.find(project, name)
    if not conversation and (workspace := app.workspaces.registry.find(project, name)):
        return workspace.project, await asyncio.to_thread(app.workspaces.git, workspace)
    removed = await asyncio.to_thread(app.workspaces.trash.rows, project)
    try:
        minion = (conversation or await app.minions.get(project, name)).minion
    except MinionryError as error:
        _refuse_removed([row for row in removed if name in (row.id, row.name)])
        message = f'this project has no workspace or minion "{name}"'
        raise MinionryError(message, "minionry status", Fault.NOT_FOUND) from error
    if workspace := app.workspaces.registry.holding(minion.working_directory):
        return minion.project, await asyncio.to_thread(app.workspaces.git, workspace)
    _refuse_removed([row for row in removed if row.id == minion.workspace])
    directory = await asyncio.to_thread(check_directory, str(minion.working_directory))
    return minion.project, app.projects.git(minion.project, directory)


def _refuse_removed(rows: list[TrashRow]) -> None:
    if rows:
        message = f'workspace "{rows[0].name}" is in the trash, with its checkpoints'
        raise MinionryError(message, f"minionry workspace restore {rows[0].name}")
