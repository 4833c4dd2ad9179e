"""Removing workspaces, disposing of minions and destroying terminals, each with regard to the others."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from pydantic import BaseModel

from minionry.errors import MinionryError, count
from minionry.minions.conversation import Conversation
from minionry.minions.records import Minion
from minionry.terminals.records import State, Terminal
from minionry.workspaces import removal
from minionry.workspaces.records import Workspace
from minionry.workspaces.removal import Removal

if TYPE_CHECKING:  # landing is one of the services, and removes workspaces
    from minionry.app.services import App


class Disposal(BaseModel):
    minions: list[Minion]
    removed: list[Removal]
    notes: list[str]


class Destruction(BaseModel):
    terminal: Terminal
    removed: Removal | None = None
    notes: list[str] = []


async def remove_workspace(app: App, workspace: Workspace, force: bool, leaving: Terminal | None = None) -> Removal:
    """A running terminal is a reason to refuse, unless it is the one that is `leaving`."""
    workspace = app.workspaces.registry.get(None, workspace.id)
    with app.workspaces.registry.closing(workspace):
        # An adopted worktree is only forgotten, so whoever works there can carry on.
        users = [] if workspace.adopted else app.minions.working_in(workspace.path)
        terminals = [] if workspace.adopted else await app.terminals.working_in(workspace.path)
        if not force:
            if busy := [user.minion.name for user in users if user.is_busy]:
                raise MinionryError(
                    f'minion "{busy[0]}" is working in workspace "{workspace.name}"',
                    f"minionry minion stop {busy[0]}   (or: minionry workspace remove {workspace.name} --force)",
                )
            if running := [each.name for each in terminals if each.state is State.RUNNING and each is not leaving]:
                forcing = f"minionry workspace remove {workspace.name} --force"
                message = f'terminal "{running[0]}" is running in workspace "{workspace.name}"'
                raise MinionryError(message, f"minionry terminal destroy {running[0]}   (or: {forcing})")
            await asyncio.to_thread(removal.require_removable, app.workspaces, workspace)
        await asyncio.gather(*(user.stop() for user in users), *map(app.terminals.end, terminals))
        removed = await asyncio.to_thread(removal.remove, app.workspaces, workspace)
        removed.notes += [f'ended the terminal "{each.name}"' for each in terminals if each is not leaving]
        return removed


async def destroy(app: App, terminal: Terminal, force: bool) -> Destruction:
    """End a terminal. The workspace that was made for it goes too, unless somebody else works there."""
    destruction = Destruction(terminal=terminal)
    workspace = app.workspaces.registry.find(None, terminal.workspace or "") if terminal.owns_workspace else None
    if workspace and (other := await other_user(app, workspace, terminal)):
        destruction.notes.append(f'workspace "{workspace.name}" stays, since {other} works there')
    elif workspace:
        try:
            destruction.removed = await remove_workspace(app, workspace, force, leaving=terminal)
        except MinionryError as error:
            hint = error.hint.replace(f"workspace remove {workspace.name} ", f"terminal destroy {terminal.name} ")
            raise MinionryError(error.message, hint, error.fault) from error
    await app.terminals.end(terminal)
    return destruction


async def dispose(app: App, conversation: Conversation) -> Disposal:
    """Archive a minion and its descendants, and remove those of their own workspaces that hold no unlanded work."""
    disposal = Disposal(minions=await app.minions.archive(conversation), removed=[], notes=[])
    for minion in reversed(disposal.minions):
        if unseen := await asyncio.to_thread(app.minions.post.mailroom.undelivered, minion.id):
            disposal.notes.append(f'"{minion.name}" never saw {count(unseen, "comm")}, still in: minionry comms')
        workspace = app.workspaces.registry.find(None, minion.workspace or "") if minion.owns_workspace else None
        if workspace is None:
            continue
        stays = f'workspace "{workspace.name}" stays, since'
        try:
            if other := await other_user(app, workspace):
                disposal.notes.append(f"{stays} {other} works there")
            elif await asyncio.to_thread(removal.holds_unlanded_work, app.workspaces, workspace):
                disposal.notes.append(f"{stays} it holds unlanded work: minionry workspace diff {workspace.name}")
            else:
                disposal.removed.append(await remove_workspace(app, workspace, force=False))
        except MinionryError as error:
            disposal.notes.append(f"{stays} {error.message}")
    return disposal


async def other_user(app: App, workspace: Workspace, leaving: Terminal | None = None) -> str | None:
    users = [f'minion "{each.minion.name}"' for each in app.minions.working_in(workspace.path)]
    terminals = await app.terminals.working_in(workspace.path)
    users += [f'terminal "{each.name}"' for each in terminals if each.state is State.RUNNING and each is not leaving]
    return users[0] if users else None
