"""A project's commands: proposing them, and approving them."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from minionry.config import Text
from minionry.server.asking import InProject, Services
from minionry.store.grants import Grant
from minionry.workspaces import proposals
from minionry.workspaces.projects import COMMANDS
from minionry.workspaces.proposals import Proposal
from minionry.workspaces.records import Project

router = APIRouter(prefix="/api", tags=["projects"])


class Trust(BaseModel):
    waiting: list[Grant]  # the project's commands that have not been approved
    granted: list[Grant]  # approved commands, and what its agents may always do


class Trusting(InProject):
    approve: dict[str, Text] = Field(default={}, description="The texts that the user saw, by setup, teardown, check.")
    revoke: bool = False


class Initialising(InProject):
    write: bool = False


@router.post("/projects")
def open_project(app: Services, body: InProject) -> Project:
    """The project that holds a path. `env` becomes its latest environment."""
    return body.place(app).project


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
