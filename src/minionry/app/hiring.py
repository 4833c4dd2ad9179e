"""Making minions together with where they work: `minion new` and `run`."""

import asyncio
import re

from pydantic import BaseModel

from minionry.app import removing
from minionry.app.services import App
from minionry.errors import Fault, MinionryError, count
from minionry.git import changes
from minionry.masking import Mask
from minionry.minions.conversation import Conversation
from minionry.minions.records import MINIONRY, USER, Minion, Origin
from minionry.minions.service import Traits
from minionry.minions.surroundings import usable_directory
from minionry.workspaces.projects import Place
from minionry.workspaces.records import slug, unused_name
from minionry.workspaces.service import NotedWorkspace, Start

_DANGLING = re.compile(r"(-(a|an|and|as|at|by|for|from|in|into|of|on|or|so|that|the|to|when|which|with))+$")


class NotedMinion(Minion):
    notes: list[str]


class Job(BaseModel):
    """One prompt of a run. If it could not start, it has only a name and an error."""

    name: str
    minion: Minion | None = None
    workspace: NotedWorkspace | None = None
    turn: int | None = None
    error: str | None = None
    hint: str | None = None


class Run(BaseModel):
    jobs: list[Job]
    notes: list[str]
    after: int  # the run's events all come after this one


async def new_minion(
    app: App, place: Place, name: str, traits: Traits, directory: str | None, worktree: bool
) -> NotedMinion:
    if worktree and directory:
        message = "a minion works either in a new worktree or in a directory that you name"
        raise MinionryError(message, "leave out --worktree or --dir", Fault.INVALID)
    app.minions.require_free(place.project.id, name)
    traits = await asyncio.to_thread(app.minions.complete, traits, place)
    if worktree:
        start = await asyncio.to_thread(app.workspaces.start, place)
        conversation, workspace = await in_new_workspace(app, place, start, name, traits)
        return NotedMinion(**dict(conversation.minion), notes=workspace.notes)
    text = directory or str(place.top)
    found = await asyncio.to_thread(usable_directory, app.workspaces, text, place.directory, place.git.environment)
    conversation = await app.minions.create(place.project.id, name, traits, found)
    return NotedMinion(**dict(conversation.minion), notes=[])


async def run(app: App, place: Place, prompts: list[str], traits: Traits, start: Start) -> Run:
    """Start a minion in a workspace of its own for each prompt. None waits for another's workspace."""
    project = place.project.id
    traits = await asyncio.to_thread(app.minions.complete, traits, place)
    after = await asyncio.to_thread(app.store.last_event)
    taken = await asyncio.to_thread(app.workspaces.branch_names, place.git)
    taken |= app.minions.names(project) | app.workspaces.registry.names(project)
    mask = await asyncio.to_thread(Mask().learn, app.home, place.git.environment, place.top)
    names = []
    for prompt in prompts:
        names.append(unused_name(_name_for(mask(prompt)), taken))
        taken.add(names[-1])
    failures: list[MinionryError] = []

    async def begin(name: str, prompt: str) -> Job:
        try:
            conversation, workspace = await in_new_workspace(app, place, start, name, traits, exact=False)
            turn = await conversation.send(prompt, place.git.environment)
        except MinionryError as error:
            failures.append(error)
            return Job(name=name, error=error.message, hint=error.hint)
        return Job(name=workspace.name, minion=conversation.minion, workspace=workspace, turn=turn.id)

    left_behind = asyncio.create_task(asyncio.to_thread(_left_behind, place, start))
    jobs = await asyncio.gather(*map(begin, names, prompts))
    notes = await left_behind
    if len(failures) == len(jobs):
        raise failures[0]
    return Run(jobs=jobs, notes=notes, after=after)


async def in_new_workspace(
    app: App, place: Place, start: Start, name: str, traits: Traits, exact: bool = True, parent: Minion | None = None
) -> tuple[Conversation, NotedWorkspace]:
    """The workspace takes the minion's name if that is free. A run's minion, not `exact`, takes the workspace's."""
    project = parent.project if parent else place.project.id
    avoid = () if exact else app.minions.names(project) | {USER, MINIONRY}
    workspace = await asyncio.to_thread(app.workspaces.create, place, start, stem=name, avoid=avoid)
    try:
        made = await app.minions.create(
            project,
            name if exact else workspace.name,
            traits,
            workspace.path,
            owns_workspace=True,
            parent=parent.id if parent else None,
            origin=Origin.NAMED if exact else Origin.RUN,
        )
    except MinionryError:
        await removing.remove_workspace(app, workspace, force=True)
        raise
    return made, workspace


def _name_for(prompt: str) -> str:
    """Its first words, without any that lead up to those which were cut off."""
    name = slug(prompt)
    is_cut = len(re.findall(r"[^\W_]+", prompt[:200])) > name.count("-") + 1
    return _DANGLING.sub("", name) if is_cut else name


def _left_behind(place: Place, start: Start) -> list[str]:
    if start.files or not place.location or not place.location.top:
        return []
    try:
        paths = changes.uncommitted(place.git)
    except MinionryError as error:
        return [f"cannot tell whether your checkout has uncommitted changes: {error.message}"]
    if not paths:
        return []
    files = count(len(paths), "uncommitted file")
    return [f"your checkout has {files}, which the agents do not see; --with-changes carries them"]
