"""Workspaces, the pool, the trash and checkpoints."""

import asyncio

from fastapi import APIRouter, Response
from pydantic import Field

from minionry.app import health, removing, rewinding
from minionry.app.health import FlaggedWorkspace
from minionry.app.services import App
from minionry.config import Text
from minionry.server.asking import Asking, InProject, ProjectId, Services
from minionry.server.translation import ClientPath
from minionry.workspaces import restoring
from minionry.workspaces.checkpoints import Checkpoint, Rewind
from minionry.workspaces.pool import PoolStatus
from minionry.workspaces.projects import Place
from minionry.workspaces.records import Workspace
from minionry.workspaces.removal import Removal
from minionry.workspaces.service import Diff, NotedWorkspace, Start
from minionry.workspaces.trash import TrashItem, TrashRow

router = APIRouter(prefix="/api", tags=["workspaces"])


class Starting(InProject):
    revision: Text | None = Field(default=None, alias="from", max_length=1000, description="Default: HEAD.")
    onto: Text | None = Field(default=None, max_length=1000, description="Default: the branch checked out.")
    with_changes: bool = False

    def start(self, app: App, place: Place) -> Start:
        return app.workspaces.start(place, self.revision, self.onto, self.with_changes)


class NewWorkspace(Starting):
    name: Text | None = None


class Adoption(InProject):
    path: ClientPath
    name: Text | None = None
    onto: Text | None = Field(default=None, max_length=1000)


class Warming(InProject):
    count: int = Field(default=0, ge=0, le=1000, description="Hold this many spares for the next ten minutes.")


class Removing(Asking):
    force: bool = False


class Emptying(Asking):
    name: Text | None = Field(default=None, description="One entry. Default: the project's; with no project, all.")
    ids: list[Text] | None = Field(default=None, description="Only these of them, such as those that the user saw.")


class DiffWithPatch(Diff):
    patch: str | None


@router.post("/workspaces")
def create_workspace(app: Services, body: NewWorkspace) -> NotedWorkspace:
    place = body.place(app)
    return app.workspaces.create(place, body.start(app, place), body.name)


@router.get("/workspaces")
async def list_workspaces(app: Services, project: ProjectId) -> list[FlaggedWorkspace]:
    return await asyncio.to_thread(health.flagged_workspaces, app, project)


@router.post("/workspaces/adopt")
def adopt_worktree(app: Services, body: Adoption) -> NotedWorkspace:
    return app.workspaces.adopt(body.place(app), body.path, body.name, body.onto)


@router.post("/workspaces/warm")
def warm_pool(app: Services, body: Warming) -> PoolStatus:
    return app.workspaces.warm(body.place(app), body.count)


@router.get("/workspaces/{name}")
async def show_workspace(app: Services, project: ProjectId, name: str) -> Workspace:
    return app.workspaces.registry.get(project, name)


@router.get("/workspaces/{name}/diff")
def diff_workspace(app: Services, project: ProjectId, name: str, patch: bool = False) -> DiffWithPatch:
    workspace = app.workspaces.registry.get(project, name)
    diff = app.workspaces.diff(workspace)
    text = app.workspaces.patch(workspace, diff, binary=False).decode(errors="replace") if patch else None
    return DiffWithPatch(**dict(diff), patch=text)


@router.get("/workspaces/{name}/patch", response_class=Response, responses={200: {"content": {"text/x-diff": {}}}})
def patch_of_workspace(app: Services, project: ProjectId, name: str, binary: bool = True) -> Response:
    """The exact bytes, for `git apply`."""
    workspace = app.workspaces.registry.get(project, name)
    patch = app.workspaces.patch(workspace, app.workspaces.diff(workspace), binary)
    return Response(patch, media_type="text/x-diff", headers={"X-Content-Type-Options": "nosniff"})


@router.post("/workspaces/{name}/remove")
async def remove_workspace(app: Services, name: str, body: Removing) -> Removal:
    workspace = app.workspaces.registry.get(await body.project_id(app), name)
    return await removing.remove_workspace(app, workspace, body.force)


@router.post("/workspaces/{name}/restore")
async def restore_workspace(app: Services, name: str, body: Asking) -> NotedWorkspace:
    row = await asyncio.to_thread(app.workspaces.trash.find, await body.project_id(app), name)
    return await asyncio.to_thread(restoring.restore, app.workspaces, row.folder)


@router.get("/trash")
def list_trash(app: Services, project: ProjectId) -> list[TrashItem]:
    days = app.workspaces.settings().trash_days
    app.workspaces.trash.expire(project, days)
    return app.workspaces.trash.items(project, days)


@router.post("/trash/empty")
async def empty_trash(app: Services, body: Emptying) -> list[TrashRow]:
    """Delete for good. Branches stay."""
    return await asyncio.to_thread(app.workspaces.trash.empty, await body.project_id(app), body.name, body.ids)


@router.get("/checkpoints/{name}")
async def list_checkpoints(app: Services, project: ProjectId, name: str) -> list[Checkpoint]:
    """Those of a workspace, or of a minion's working directory."""
    return await rewinding.checkpoints(app, project, name)


@router.post("/checkpoints/{name}/{checkpoint}/restore")
async def restore_checkpoint(app: Services, name: str, checkpoint: str, body: Asking) -> Rewind:
    return await rewinding.rewind(app, await body.project_id(app), name, checkpoint)
