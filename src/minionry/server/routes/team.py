"""Comms, and the door to the MCP server."""

import asyncio
import importlib
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field
from starlette.types import Receive, Scope, Send

from minionry.app import teamwork
from minionry.app.services import App
from minionry.config import Text
from minionry.minions.records import USER, Comm, CommType, Draft, Minion, Priority
from minionry.server.asking import Asking, ProjectId, Services

if TYPE_CHECKING:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

router = APIRouter(prefix="/api", tags=["team"])


class NewComm(Asking):
    to: Text
    content: Text = Field(min_length=1)
    summary: Text = Field(default="", max_length=500)
    type: CommType = CommType.TASK
    priority: Priority = Priority.NONE


class Reading(BaseModel):
    ids: list[Annotated[int, Field(ge=0, lt=2**63)]] = Field(max_length=1000)


@router.get("/comms")
def list_comms(
    app: Services,
    project: ProjectId,
    after: Annotated[int | None, Query(ge=0, lt=2**63, description="Default: the latest.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    unread: Annotated[bool, Query(description="Only the user's inbox.")] = False,
) -> list[Comm]:
    mailroom = app.minions.post.mailroom
    return mailroom.unread(project) if unread else mailroom.timeline(project, after, limit)


@router.post("/comms")
async def send_comm(app: Services, body: NewComm) -> Comm | Draft:
    recipient, post = await app.minions.get(await body.project_id(app), body.to), app.minions.post
    recipient.require_live()
    project = recipient.minion.project
    return await post.send(post.draft(project, USER, recipient, body.content, body.type, body.priority, body.summary))


@router.post("/comms/read")
def mark_comms_read(app: Services, body: Reading) -> Reading:
    app.minions.post.mailroom.mark_read(body.ids)
    return body


@router.post("/comms/halt")
async def halt_everyone(app: Services, body: Asking) -> list[Minion]:
    """In the project; with none, everywhere."""
    return await teamwork.halt(app, await body.project_id(app))


@router.post("/comms/resume")
async def resume_everyone(app: Services, body: Asking) -> list[Minion]:
    project = await body.project_id(app)
    return await teamwork.resume(app, project, app.projects.environment(project) if project and body.env else None)


class McpDoor:
    """An ASGI application that loads the MCP server at the first knock."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._ready: asyncio.Future[StreamableHTTPSessionManager] | None = None
        self._serving: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._ready is None:
            self._ready = asyncio.get_running_loop().create_future()
            self._serving = asyncio.create_task(self._serve(self._ready))
        await (await asyncio.shield(self._ready)).handle_request(scope, receive, send)

    async def _serve(self, ready: "asyncio.Future[StreamableHTTPSessionManager]") -> None:
        try:
            manager = (await asyncio.to_thread(importlib.import_module, "minionry.server.mcp")).make_manager(self._app)
            async with manager.run():
                ready.set_result(manager)
                await asyncio.Event().wait()
        except Exception as error:
            self._ready = None
            ready.set_exception(error)
