"""Terminals, and the WebSocket that shows one."""

import asyncio
from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Query, WebSocket, WebSocketDisconnect, status
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from minionry.app import opening, removing
from minionry.app.opening import NotedTerminal
from minionry.app.removing import Destruction
from minionry.app.services import App
from minionry.config import Text
from minionry.errors import Fault, MinionryError
from minionry.server.asking import Asking, ProjectId, Services
from minionry.server.guard import accept, refusal
from minionry.server.limits import MOST_DEPTH, MOST_VALUES
from minionry.server.routes.workspaces import Removing, Starting
from minionry.server.translation import ClientPath
from minionry.terminals import tmux
from minionry.terminals.records import Terminal
from minionry.terminals.viewer import Viewer
from minionry.workflows.reading import excess

router = APIRouter(prefix="/api/terminals", tags=["terminals"])

Cells = Annotated[int, Field(ge=1, le=1000)]


class NewTerminal(Starting):
    name: Text | None = None
    command: list[Text] = Field(default=[], description="Default: the user's shell.")
    working_directory: ClientPath | None = Field(
        default=None, description="Relative to `project`. Default: a new workspace."
    )


class Typing(Asking):
    keys: list[Text] = Field(default=[], max_length=500, description="Such as C-c or Escape, pressed before the text.")
    text: Text = ""
    enter: bool = True


class Screen(Terminal):
    text: str


class Attachment(BaseModel):
    """What to run, on the daemon's machine, to attach."""

    terminal: Terminal
    command: list[str]
    directory: str


class Resize(BaseModel):
    type: Literal["resize"]
    cols: Cells
    rows: Cells


class Input(BaseModel):
    type: Literal["input"]
    data: str


_MESSAGE: TypeAdapter[Resize | Input] = TypeAdapter(Resize | Input)


@router.post("")
async def create_terminal(app: Services, body: NewTerminal) -> NotedTerminal:
    place = await asyncio.to_thread(body.place, app)
    if body.working_directory is None:
        if place.location is None:
            message = f"{place.directory} is not in a git repository, so there can be no workspace for the terminal"
            raise MinionryError(message, "minionry terminal new --dir .", Fault.INVALID)
        start = await asyncio.to_thread(body.start, app, place)
        return await opening.in_new_workspace(app, place, body.name, body.command, start)
    if body.revision or body.onto or body.with_changes:
        message = "--from, --onto and --with-changes describe a new workspace, and --dir makes none"
        raise MinionryError(message, "leave out one or the other", Fault.INVALID)
    return await opening.in_directory(app, place, body.name, body.command, body.working_directory)


@router.get("")
async def list_terminals(app: Services, project: ProjectId) -> list[Terminal]:
    return await app.terminals.all(project)


@router.get("/{name}")
async def show_terminal(app: Services, project: ProjectId, name: str) -> Terminal:
    return await app.terminals.get(project, name)


@router.get("/{name}/screen")
async def read_terminal(
    app: Services, project: ProjectId, name: str, history: Annotated[int, Query(ge=0, le=10**9)] = 2000
) -> Screen:
    """The screen as plain text, below at most `history` lines that have scrolled off it."""
    terminal = await app.terminals.get(project, name)
    text = await asyncio.to_thread(app.terminals.server(terminal).screen, history)
    return Screen(**dict(terminal), text=text)


@router.post("/{name}/send")
async def send_to_terminal(app: Services, name: str, body: Typing) -> Terminal:
    terminal = await app.terminals.get(await body.project_id(app), name)
    await app.terminals.send(terminal, body.text, body.keys, body.enter)
    return terminal


@router.get("/{name}/attachment")
async def describe_attachment(app: Services, project: ProjectId, name: str) -> Attachment:
    terminal, server = await _reach(app, project, name)
    return Attachment(terminal=terminal, command=server.attach_command(tmux.ATTACHED), directory=str(server.folder))


@router.post("/{name}/destroy")
async def destroy_terminal(app: Services, name: str, body: Removing) -> Destruction:
    return await removing.destroy(app, await app.terminals.get(await body.project_id(app), name), body.force)


@router.websocket("/{name}/socket")
async def view_terminal(
    socket: WebSocket, name: str, project: str | None = None, cols: Cells = 120, rows: Cells = 40
) -> None:
    """Binary frames carry the terminal's bytes both ways. A text frame is a `Resize` or an `Input`."""
    app: App = socket.app.state.services
    try:
        _, server = await _reach(app, await Asking(project=project).project_id(app), name)
        viewer = Viewer(server, cols, rows)
    except MinionryError as error:
        return await socket.send_denial_response(refusal(socket.scope, error.fault, error.message, error.hint))
    directions: list[asyncio.Task[None]] = []
    try:
        await accept(socket)
        directions += [asyncio.create_task(_show(viewer, socket)), asyncio.create_task(_listen(viewer, socket))]
        await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for direction in directions:
            direction.cancel()
        await asyncio.gather(*directions, return_exceptions=True)
        await viewer.close()


async def _reach(app: App, project: str | None, name: str) -> tuple[Terminal, tmux.Server]:
    terminal = await app.terminals.get(project, name)
    server = app.terminals.server(terminal)
    await asyncio.to_thread(server.pane)  # says so if the server has gone
    return terminal, server


async def _show(viewer: Viewer, socket: WebSocket) -> None:
    with suppress(WebSocketDisconnect):
        while output := await viewer.read():
            await socket.send_bytes(output)
        await socket.close(reason="detached")


async def _listen(viewer: Viewer, socket: WebSocket) -> None:
    while (frame := await socket.receive())["type"] == "websocket.receive":
        if frame.get("text") is None:
            await viewer.write(frame["bytes"])
            continue
        if too_much := excess(frame["text"], MOST_DEPTH, MOST_VALUES):
            await socket.close(status.WS_1009_MESSAGE_TOO_BIG, f"the frame {too_much}")
            return
        try:
            message = _MESSAGE.validate_json(frame["text"])
        except ValidationError:
            reason = 'a text frame is {"type": "resize", "cols": N, "rows": N} or {"type": "input", "data": TEXT}'
            await socket.close(status.WS_1003_UNSUPPORTED_DATA, reason)
            return
        if isinstance(message, Resize):
            viewer.resize(message.cols, message.rows)
        else:
            await viewer.write(message.data.encode())
