"""Projects: finding one, what can work in it, and proposing and approving its commands."""

from contextlib import suppress
from pathlib import Path

from fastapi import APIRouter
from pydantic import BaseModel, Field

from minionry.agents import catalog
from minionry.app import chatting
from minionry.app.services import App
from minionry.config import Permissions, Text
from minionry.errors import MinionryError
from minionry.git import worktrees
from minionry.minions.surroundings import usable_directory
from minionry.server.asking import InProject, Services
from minionry.server.translation import ClientPath
from minionry.store.grants import Grant
from minionry.workspaces import browsing, proposals
from minionry.workspaces.browsing import Folder, Listing
from minionry.workspaces.directories import patiently
from minionry.workspaces.projects import COMMANDS
from minionry.workspaces.proposals import Proposal
from minionry.workspaces.records import Project, Tree

router = APIRouter(prefix="/api", tags=["projects"])


class Trust(BaseModel):
    waiting: list[Grant]  # the project's commands that have not been approved
    granted: list[Grant]  # approved commands, and what its agents may always do


class Trusting(InProject):
    approve: dict[str, Text] = Field(default={}, description="The texts that the user saw, by setup, teardown, check.")
    revoke: bool = False


class Opening(InProject):
    repositories_only: bool = False


class Initialising(InProject):
    write: bool = False


class Choices(BaseModel):
    """What a new minion in a project can be given."""

    agents: list[str]
    default_agent: str | None
    problem: str | None = None  # why there is no default
    fix: str | None = None
    permissions: Permissions
    worktrees: list[Folder]


@router.get("/projects")
async def list_projects(app: Services) -> list[Project]:
    return app.projects.all()


@router.get("/choices")
def list_choices(app: Services, project: ClientPath) -> Choices:
    place, settings = app.projects.open(project), app.workspaces.settings()
    named = {workspace.path: workspace.name for workspace in app.workspaces.registry.all(place.project.id)}
    trees = [
        Folder(name=named.get(path, path.name), path=path, is_repository=True)
        for path in (worktrees.all_paths(place.git) if place.location else ())
        if path in named or not _is_spare(app, path)
    ]
    agents = chatting.agents(app, place.project.id)
    choices = Choices(agents=agents, default_agent=None, permissions=settings.permissions, worktrees=trees)
    try:
        choices.default_agent = catalog.choose(None, settings, place.git.environment)
    except MinionryError as error:
        choices.problem, choices.fix = error.message, error.hint
    return choices


def _is_spare(app: App, path: Path) -> bool:
    with suppress(MinionryError):
        folder = patiently(path, lambda: worktrees.git_directory_of(path))
        return bool(folder and Tree.load(folder, app.home.root))
    return False


@router.get("/folders")
def browse_folders(app: Services, path: ClientPath | None = None, project: ClientPath | None = None) -> Listing:
    """The folders in `path`, which may be relative to `project`. Default: the home, or the first allowed root."""
    place = app.projects.open(project) if project else None
    home = app.projects.environment(place.project.id if place else None).get("HOME")
    return browsing.browse(path, place.directory if place else None, home, app.workspaces.settings().allowed_roots)


@router.get("/directory")
def check_working_directory(app: Services, project: ClientPath, path: ClientPath) -> Folder:
    """The directory that a minion or terminal would get for this text, or why it cannot work there."""
    place = app.projects.open(project)
    return browsing.describe(usable_directory(app.workspaces, path, place.directory, place.git.environment))


@router.post("/projects")
def open_project(app: Services, body: Opening) -> Project:
    """The project that holds a path. `env` becomes its latest environment."""
    return app.projects.open(body.project, body.env, body.repositories_only).project


@router.post("/trust")
def trust_commands(app: Services, body: Trusting) -> Trust:
    """With nothing to approve or revoke, this only reports."""
    place = body.place(app)
    project, grants = place.project.id, app.projects.grants
    if body.revoke:
        grants.revoke_all(project)
    for kind in COMMANDS:
        if text := body.approve.get(kind):
            grants.give(project, Grant(kind=kind, text=text))
    if body.revoke or body.approve:
        app.workspaces.supply.look_again(place.checkout)
    if body.approve and place.location and place.location.head:
        app.workspaces.supply.pool(project).expect(place.checkout)
    return Trust(waiting=app.projects.untrusted(project, place.config), granted=grants.of(project))


@router.post("/init")
def propose_settings(app: Services, body: Initialising) -> Proposal:
    """Propose the project's files. `write` creates those that it does not have."""
    place = body.place(app)
    place.repository()
    proposal = proposals.propose(place.git.at(place.checkout))
    if body.write:
        proposals.write(place.checkout, proposal)
    return proposal
