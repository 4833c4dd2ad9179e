"""Making a terminal together with where it works."""

import asyncio
import secrets
from collections.abc import Sequence

from minionry.app import removing
from minionry.app.services import App
from minionry.errors import MinionryError
from minionry.minions.surroundings import usable_directory
from minionry.terminals import programs, tmux
from minionry.terminals.records import Terminal
from minionry.workspaces.projects import Place
from minionry.workspaces.service import Start


class NotedTerminal(Terminal):
    notes: list[str]


async def in_directory(app: App, place: Place, name: str | None, command: Sequence[str], text: str) -> NotedTerminal:
    environment = place.git.environment
    directory = await asyncio.to_thread(usable_directory, app.workspaces, text, place.directory, environment)
    terminal = await app.terminals.create(place.project.id, _named(name), command, directory, environment, False)
    return NotedTerminal(**dict(terminal), notes=[])


async def in_new_workspace(
    app: App, place: Place, name: str | None, command: Sequence[str], start: Start
) -> NotedTerminal:
    """The workspace takes the terminal's name if that is free."""
    project, environment, name = place.project.id, place.git.environment, _named(name)
    # What can be refused without a workspace is refused before one is made.
    app.terminals.require_free(project, name)
    await asyncio.to_thread(tmux.find, environment)
    if not command or "/" not in command[0]:
        await asyncio.to_thread(programs.resolve, command, place.top, environment)
    workspace = await asyncio.to_thread(app.workspaces.create, place, start, stem=name)
    try:
        terminal = await app.terminals.create(project, name, command, workspace.path, environment, True)
    except MinionryError:
        await removing.remove_workspace(app, workspace, force=True)
        raise
    return NotedTerminal(**dict(terminal), notes=workspace.notes)


def _named(name: str | None) -> str:
    return f"term-{secrets.token_hex(3)}" if name is None else name
