"""Removing workspaces and disposing of minions, each with regard to the other."""

import asyncio

from pydantic import BaseModel

from minionry.app.services import App
from minionry.errors import MinionryError
from minionry.minions.conversation import Conversation
from minionry.minions.records import Minion
from minionry.workspaces import removal
from minionry.workspaces.records import Workspace
from minionry.workspaces.removal import Removal


class Disposal(BaseModel):
    minions: list[Minion]
    removed: list[Removal]
    notes: list[str]


async def remove_workspace(app: App, workspace: Workspace, force: bool) -> Removal:
    workspace = app.workspaces.registry.get(None, workspace.id)
    with app.workspaces.registry.closing(workspace):
        # An adopted worktree is only forgotten, so whoever works there can carry on.
        users = [] if workspace.adopted else app.minions.working_in(workspace.path)
        if not force:
            if busy := [user.minion.name for user in users if user.is_busy]:
                raise MinionryError(
                    f'minion "{busy[0]}" is working in workspace "{workspace.name}"',
                    f"minionry minion stop {busy[0]}   (or: minionry workspace remove {workspace.name} --force)",
                )
            await asyncio.to_thread(removal.require_removable, app.workspaces, workspace)
        await asyncio.gather(*(user.stop() for user in users))
        return await asyncio.to_thread(removal.remove, app.workspaces, workspace)


async def dispose(app: App, conversation: Conversation) -> Disposal:
    """Archive a minion and its descendants, and remove those of their own workspaces that hold no unlanded work."""
    disposal = Disposal(minions=await app.minions.archive(conversation), removed=[], notes=[])
    for minion in reversed(disposal.minions):
        workspace = app.workspaces.registry.find(None, minion.workspace or "") if minion.owns_workspace else None
        if workspace is None:
            continue
        stays = f'workspace "{workspace.name}" stays, since'
        try:
            if others := app.minions.working_in(workspace.path):
                disposal.notes.append(f'{stays} minion "{others[0].minion.name}" works there')
            elif await asyncio.to_thread(removal.holds_unlanded_work, app.workspaces, workspace):
                disposal.notes.append(f"{stays} it holds unlanded work: minionry workspace diff {workspace.name}")
            else:
                disposal.removed.append(await remove_workspace(app, workspace, force=False))
        except MinionryError as error:
            disposal.notes.append(f"{stays} {error.message}")
    return disposal
