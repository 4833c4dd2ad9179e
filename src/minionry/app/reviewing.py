"""Reviewing the work of a workspace or a minion, by the name of either."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from minionry.agents import catalog
from minionry.app.services import App
from minionry.errors import Fault, MinionryError
from minionry.git.run import Git
from minionry.landing import review
from minionry.landing.review import LineComment, Review
from minionry.minions.conversation import Conversation
from minionry.minions.records import Turn
from minionry.processes import Environment
from minionry.workspaces.directories import check_directory
from minionry.workspaces.records import Workspace


@dataclass(frozen=True)
class Subject:
    git: Git  # at the top of its files, or where their objects are
    workspace: Workspace | None
    author: Conversation | None


async def find(app: App, project: str | None, name: str) -> Subject:
    """A live minion of that name comes first, as it does for checkpoints."""
    conversation = app.minions.find(project, name)
    if workspace := app.landing.workspace_of(project, conversation.minion.id if conversation else name):
        return Subject(app.projects.git(workspace.project), workspace, conversation or app.landing.author(workspace))
    if conversation is None:
        raise MinionryError(f'this project has no workspace or minion "{name}"', "minionry status", Fault.NOT_FOUND)
    directory = await asyncio.to_thread(check_directory, str(conversation.minion.working_directory))
    place = await asyncio.to_thread(app.projects.open, str(directory))
    return Subject(app.projects.git(conversation.minion.project, place.top), None, conversation)


def diff(app: App, subject: Subject) -> Review:
    found = app.workspaces.diff(subject.workspace) if subject.workspace else review.diff_of_directory(subject.git)
    return review.review(subject.git, found)


async def comment(
    subject: Subject,
    state: tuple[str, str],
    summary: str,
    comments: Sequence[LineComment],
    environment: Environment | None,
) -> Turn:
    """`state` is the review's base and tree. All of it is one turn of the minion's."""
    if not comments and not summary.strip():
        raise MinionryError("the review says nothing", "add a comment or a summary", Fault.INVALID)
    if subject.author is None:
        where = subject.workspace.path if subject.workspace else "PATH"
        raise MinionryError("no minion works there to read the comments", f"minionry minion new NAME --dir {where}")
    if subject.author.minion.agent == catalog.SHELL:
        why = f'"{subject.author.minion.name}" is a shell, which would run the comments as a command'
        raise MinionryError(why, "start a minion with another agent there", Fault.INVALID)
    text = await asyncio.to_thread(review.message, subject.git, *state, summary, comments)
    return await subject.author.send(text, environment)
