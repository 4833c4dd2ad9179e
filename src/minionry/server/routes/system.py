"""The daemon itself, and its event log."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, WebSocket, WebSocketDisconnect
from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event

from minionry import __version__
from minionry.app import doctor, health, resetting
from minionry.app.doctor import Report
from minionry.app.health import Status
from minionry.app.resetting import Reset
from minionry.app.services import App
from minionry.server.asking import Asking, Services
from minionry.server.guard import accept
from minionry.server.translation import outbound
from minionry.store.database import Event
from minionry.store.feed import Hearing, everyone
from minionry.workspaces import mapping

router = APIRouter(tags=["system"])

_HEARTBEAT_SECONDS = 15

Subjects = Annotated[list[str], Query(default_factory=list, max_length=1000, description="Ids of what they are about.")]


class _EventStream(StreamingResponse):
    """FastAPI's own relays events through a task, which fails when a client that has stopped reading leaves."""

    media_type = "text/event-stream"


@router.get("/health")
async def is_alive() -> dict[str, str]:
    return {"status": "ok", "product": "minionry", "version": __version__}


@router.get("/auth/config")
async def sign_in_methods() -> dict[str, bool | list[str]]:
    return {"devLoginEnabled": False, "oauthProviders": []}


@router.get("/api/status")
async def show_status(
    app: Services, stuck_after: Annotated[float, Query(ge=0)] = health.STUCK_MINUTES, measure: bool = False
) -> Status:
    """`stuck_after` is in minutes. Sizes are the last known ones, unless `measure` waits for new ones."""
    return await health.status(app, stuck_after, measure)


@router.post("/api/reset")
async def reset_everything(app: Services) -> Reset:
    """Archive every minion, end every terminal, and move every workspace to the trash, in all projects."""
    return await resetting.reset(app)


@router.post("/api/doctor")
def examine(app: Services, body: Asking) -> Report:
    return doctor.examine(app, body.project, body.env)


@router.post("/api/shutdown")
async def shut_down(request: Request) -> dict[str, bool]:
    request.app.state.stop()
    return {"stopping": True}


def _hearing(subjects: list[str], family: bool = False) -> Hearing:
    named = set(subjects)
    return (lambda speaker: speaker.minion in named or (family and speaker.is_child)) if named else everyone


@router.get("/api/events")
async def list_events(
    app: Services,
    subject: Subjects,
    after: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    wait: Annotated[float, Query(ge=0, le=600)] = 0,
    family: Annotated[bool, Query(description="Also those of the subjects' descendants.")] = False,
) -> list[Event]:
    """The next 500 events at most. `wait` is how many seconds to wait for the first."""
    return await app.feed.wait_for(partial(app.store.events, after, subject, family), wait, _hearing(subject, family))


@router.get("/api/event-stream", response_class=_EventStream)
async def stream_events(
    app: Services,
    subject: Subjects,
    after: Annotated[int | None, Query(ge=0, lt=2**63, description="Default: from now on.")] = None,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**63)] = None,
) -> _EventStream:
    seen = after if last_event_id is None else last_event_id
    if seen is None:
        seen = await asyncio.to_thread(app.store.last_event)
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return _EventStream(_frames(app, seen, subject), headers=headers)


async def _frames(app: App, seen: int, subjects: list[str]) -> AsyncIterator[bytes]:
    yield format_sse_event(comment="open", id=str(seen))
    while not app.feed.closed:
        look = partial(app.store.events, seen, subjects)
        events = await app.feed.wait_for(look, _HEARTBEAT_SECONDS, _hearing(subjects))
        for event in events:
            yield format_sse_event(data_str=event.model_dump_json(), id=str(seen := event.id))
            await asyncio.sleep(0)  # or a lost connection would go unnoticed until the page ends
        if not events:
            yield KEEPALIVE_COMMENT


@router.websocket("/api/event-socket")
async def send_events(socket: WebSocket) -> None:
    """Lists of events from now on; the first is empty. A socket is not one of a browser's six connections."""
    app: App = socket.app.state.services

    async def pass_on(seen: int) -> None:
        events: list[Event] = []
        with suppress(WebSocketDisconnect):
            while not app.feed.closed:
                batch, mounted = [event.model_dump() for event in events], mapping.configured()
                await socket.send_json(outbound(mounted, batch) if mounted else batch)
                events = await app.feed.wait_for(partial(app.store.events, seen), 600, everyone)
                seen = events[-1].id if events else seen

    await accept(socket)
    passing = asyncio.create_task(pass_on(await asyncio.to_thread(app.store.last_event)))
    try:
        await socket.receive()  # the client has nothing to say but goodbye
    finally:
        passing.cancel()
