"""A minion making another: where the child may work, and that it can do no more than its parent."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

from minionry.agents.protocol import ToolCall, ToolStatus
from minionry.app import hiring
from minionry.app.services import App
from minionry.config import Permissions
from minionry.errors import Fault, MinionryError
from minionry.git import worktrees
from minionry.minions import permissions
from minionry.minions.conversation import Conversation
from minionry.minions.records import Minion
from minionry.minions.service import Traits
from minionry.minions.surroundings import usable_directory
from minionry.workspaces.records import Tree


@dataclass(frozen=True)
class Plan:
    project: str
    name: str
    traits: Traits
    directory: Path
    worktree: bool  # in a new workspace, which starts from the directory's present files
    request: ToolCall | None  # what the user must approve first


def plan(
    app: App,
    project: str,
    parent: Minion | None,
    name: str,
    traits: Traits,
    directory: str | None,
    worktree: bool | None,
) -> Plan:
    """Check everything that can be checked before anything is made. Blocks. With no parent, the user asks."""
    environment, home = app.projects.environment(project), app.projects.get(project).path
    own = app.workspaces.registry.holding(parent.working_directory) if parent else None
    if worktree is None:
        worktree = own is not None and not directory
    start = parent.working_directory if parent else home
    text = directory or str(start if worktree or own else home)
    found = usable_directory(app.workspaces, text, start, environment)
    reach = found
    if worktree:
        place = app.projects.open(str(found))
        place.head()
        reach = place.top  # a workspace has the whole repository
    if parent:
        traits = _no_wider_than(parent, traits)
    traits = app.minions.complete(traits, app.projects.open(str(own.checkout if own else home)))
    request = _request(app, parent, name, reach) if parent else None
    return Plan(project, name, traits, found, worktree, request)


def require_room(app: App, project: str, parent: Minion | None, name: str) -> None:
    settings = app.workspaces.settings()
    app.minions.require_free(project, name)
    if parent and app.minions.find(None, parent.id) is None:
        raise MinionryError("you have been disposed of", "end your turn")
    if parent and len(app.minions.ancestors(parent)) >= settings.max_depth:
        message = f"a child of yours would be more than max_depth ({settings.max_depth}) generations deep"
        raise MinionryError(message, "do the work yourself, or ask your parent to spawn the minion")
    if parent and len(app.minions.all(project)) + app.minions.expected[project] >= settings.max_minions:
        message = f"the project already has max_minions ({settings.max_minions}) minions"
        raise MinionryError(message, "give the task to one that exists, or dispose of one of yours first")


async def carry_out(app: App, plan: Plan, parent: Minion | None) -> tuple[Conversation, list[str]]:
    """The child, and what is worth knowing about its workspace."""
    require_room(app, plan.project, parent, plan.name)
    # Its place is taken from now, or spawns that are sent together would all pass the limit.
    app.minions.expected[plan.project] += 1
    try:
        if not plan.worktree:
            given = parent is None or (plan.request is not None and parent.permissions is not Permissions.ALL)
            directory = await asyncio.to_thread(usable_directory, app.workspaces, str(plan.directory), None, {})
            if directory != plan.directory:
                raise MinionryError(f"{plan.directory} has become a link", "name the directory again")
            parent_id = parent.id if parent else None
            made = await app.minions.create(
                plan.project, plan.name, plan.traits, directory, parent=parent_id, given=given
            )
            return made, []
        place = await asyncio.to_thread(app.projects.open, str(plan.directory))
        start = await asyncio.to_thread(app.workspaces.start, place, with_changes=parent is not None)
        start = replace(start, by_agent=parent is not None)
        made, workspace = await hiring.in_new_workspace(app, place, start, plan.name, plan.traits, parent=parent)
        return made, workspace.notes
    finally:
        app.minions.expected[plan.project] -= 1


def _no_wider_than(parent: Minion, traits: Traits) -> Traits:
    if (traits.agent or parent.agent) == parent.agent:
        inherited = {"agent": parent.agent, "model": parent.model, "mode": parent.mode}
        return traits.model_copy(update={**inherited, "permissions": parent.permissions})
    # A mode such as "plan" narrows the parent, and means nothing to another agent.
    return traits.model_copy(update={"permissions": Permissions.ASK if parent.mode else parent.permissions})


def _request(app: App, parent: Minion, name: str, directory: Path) -> ToolCall | None:
    """None if the directory is one that the project's minions may use."""
    project = app.projects.get(parent.project)
    given = [project.path, *app.minions.ledger.given_directories(project.id)]
    others = worktrees.all_paths(app.projects.git(project.id)) if project.git_directory else []
    workspace = app.workspaces.registry.holding(directory)
    holders = [root for root in (*given, *others) if directory.is_relative_to(root)]
    nearest = workspace.path if workspace else max(holders, key=lambda root: len(root.parts), default=Path("/"))
    # Edits inside a working directory need no approval, so it must not be a place where they always do.
    git_directory = worktrees.git_directory_of(nearest)
    is_spare = not workspace and git_directory and Tree.load(git_directory, app.home.root)
    ours = not workspace and directory.is_relative_to(app.home.root) and nearest not in given
    if is_spare or ours or permissions.has_guarded_part(directory.relative_to(nearest)):
        message = f"{directory} belongs to git, to Minionry or to an agent's settings, and no minion may work there"
        raise MinionryError(message, "name a directory that holds the project's own files", Fault.FORBIDDEN)
    if holders:
        return None
    title = f'spawn the minion "{name}"'
    return ToolCall(id="spawn", title=title, kind="spawn a minion in", status=ToolStatus.PENDING, paths=(directory,))
