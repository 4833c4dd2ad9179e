"""Minions, their turns and approvals, and runs."""

import asyncio
import base64
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import AfterValidator, Base64Bytes, BaseModel, Field
from sqlalchemy import select

from minionry.agents import catalog
from minionry.agents.protocol import Offer
from minionry.app import health, hiring, removing
from minionry.app.health import MinionStatus
from minionry.app.hiring import NotedMinion, Run
from minionry.app.removing import Disposal
from minionry.config import Text
from minionry.errors import MinionryError
from minionry.minions import images, offers, surroundings
from minionry.minions.records import OPEN, Approval, Minion, Origin, Turn
from minionry.minions.service import Traits
from minionry.processes import clean_environment
from minionry.server.asking import Asking, InProject, ProjectId, Services
from minionry.server.routes.workspaces import Starting
from minionry.server.translation import ClientPath
from minionry.store.database import Event
from minionry.store.tables import events

router = APIRouter(prefix="/api", tags=["minions"])


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("a prompt cannot be empty")
    return text


Prompt = Annotated[Text, AfterValidator(_not_blank)]


class NewMinion(InProject, Traits):
    name: Text
    working_directory: ClientPath | None = Field(default=None, description="Relative to `project`. Default: its top.")
    worktree: bool = False


class NewRun(Starting, Traits):
    prompts: list[Prompt] = Field(min_length=1, max_length=1000)


class Message(Asking):
    text: Prompt
    images: list[Base64Bytes] = Field(default=[], max_length=20, description="PNG, JPEG, GIF or WebP, in Base64.")


class EncodedImage(BaseModel):
    media_type: str
    data: str


class Choosing(Asking):
    model: Text | None = Field(default=None, min_length=1, max_length=1000)
    mode: Text | None = Field(default=None, min_length=1, max_length=1000)


class Sent(BaseModel):
    minion: Minion
    turn: int
    after: int  # the turn's events all come after this one


class Answer(Asking):
    id: str | None = Field(default=None, description="Default: the minion's oldest open approval.")
    allow: bool
    always: bool = False


class Stopping(Asking):
    descendants: bool = False


class Outcome(BaseModel):
    settled: bool
    turn: Turn | None  # once it has settled
    descendants: list[Minion]


class Handover(BaseModel):
    command: list[str]
    working_directory: str
    env: dict[str, str]


@router.post("/runs")
async def start_run(app: Services, body: NewRun) -> Run:
    """One minion and workspace for each prompt. It answers when all have started."""
    place = await asyncio.to_thread(body.place, app)
    return await hiring.run(app, place, body.prompts, body, await asyncio.to_thread(body.start, app, place))


@router.post("/minions")
async def create_minion(app: Services, body: NewMinion) -> NotedMinion:
    place = await asyncio.to_thread(body.place, app)
    return await hiring.new_minion(app, place, body.name, body, body.working_directory, body.worktree)


@router.get("/minions")
async def list_minions(app: Services, project: ProjectId, archived: bool = False) -> list[MinionStatus]:
    if archived:
        minions = await asyncio.to_thread(app.minions.ledger.minions, True, project)
    else:
        minions = [each.minion for each in app.minions.all(project)]
    return [health.minion_status(app, minion) for minion in minions]


@router.get("/minions/{name}")
async def show_minion(app: Services, project: ProjectId, name: str) -> MinionStatus:
    return health.minion_status(app, (await app.minions.get(project, name)).minion)


@router.get("/minions/{name}/transcript")
async def read_transcript(
    app: Services, project: ProjectId, name: str, before: Annotated[int, Query(ge=0, lt=2**63)] = 2**63 - 1
) -> list[Event]:
    """The minion's last 500 events below `before`, oldest first."""
    minion = (await app.minions.get(project, name)).minion
    query = select(events).where(events.c.subject == minion.id, events.c.id < before)
    return (await asyncio.to_thread(app.store.records, Event, query.order_by(events.c.id.desc()).limit(500)))[::-1]


@router.post("/minions/{name}/send")
async def send_message(app: Services, name: str, body: Message) -> Sent:
    """Queue a turn. It runs after those before it."""
    place = None if body.project is None else await asyncio.to_thread(app.projects.open, body.project, body.env)
    conversation = await app.minions.get(place.project.id if place else None, name)
    after = await asyncio.to_thread(app.store.last_event)
    names = [await asyncio.to_thread(images.store, app.home, content) for content in body.images]
    turn = await conversation.send(
        body.text, place.git.environment if place and body.env is not None else None, images=names
    )
    return Sent(minion=conversation.minion, turn=turn.id, after=after)


@router.get("/images/{name}")
def show_image(app: Services, name: str) -> EncodedImage:
    """One that a `turn.started` event names."""
    image = images.load(app.home, name)
    return EncodedImage(media_type=image.media_type, data=base64.b64encode(image.content).decode())


@router.get("/offer")
def show_offer(app: Services, project_id: str, agent: str) -> Offer:
    """The agent's models, modes and slash commands; none before it has first run in the project."""
    return offers.last(app.store, project_id, agent)


@router.post("/minions/{name}/choose")
async def choose_settings(app: Services, name: str, body: Choosing) -> Minion:
    """They count from its next turn on."""
    conversation = await app.minions.get(await body.project_id(app), name)
    conversation.require_live()
    minion = conversation.minion
    minion.model, minion.mode = body.model or minion.model, body.mode or minion.mode
    await asyncio.to_thread(app.minions.ledger.save, minion)
    return minion


@router.get("/turns/{number}")
async def show_turn(
    app: Services, number: Annotated[int, Path(ge=0, lt=2**63)], wait: Annotated[float, Query(ge=0, le=600)] = 0
) -> Turn:
    """`wait` is how many seconds to wait for the turn to end."""
    look = partial(app.minions.ledger.turn, number)
    await app.feed.wait_for(lambda: look().state not in OPEN, wait)
    return await asyncio.to_thread(look)


@router.get("/minions/{name}/outcome")
async def show_outcome(app: Services, project: ProjectId, name: str) -> Outcome:
    """Whether the minion and its descendants have come to rest, and its last turn.

    For a run's minion it is the first that failed, if one did: a child's report that wakes it later mends nothing.
    """
    conversation, ledger = await app.minions.get(project, name), app.minions.ledger
    family = [conversation, *app.minions.descendants(conversation.minion)]
    settled = all(each.is_settled for each in family)
    minion = conversation.minion
    failed = await asyncio.to_thread(ledger.first_failed_turn, minion.id) if minion.origin is Origin.RUN else None
    number = failed or await asyncio.to_thread(ledger.last_turn, minion.id)
    turn = await asyncio.to_thread(ledger.turn, number) if number and settled else None
    return Outcome(settled=settled, turn=turn, descendants=[each.minion for each in family[1:]])


@router.post("/minions/{name}/answer")
async def answer_approval(app: Services, name: str, body: Answer) -> Approval:
    minion = (await app.minions.get(await body.project_id(app), name)).minion
    return await app.minions.approvals.answer(minion, body.id, body.allow, body.always)


@router.post("/minions/{name}/stop")
async def stop_minion(app: Services, name: str, body: Stopping) -> Minion:
    conversation = await app.minions.get(await body.project_id(app), name)
    await (app.minions.stop_team(conversation) if body.descendants else conversation.stop())
    return conversation.minion


@router.post("/minions/{name}/resume")
async def resume_minion(app: Services, name: str, body: InProject) -> Minion:
    """Carry on with a paused minion's turns, in the caller's environment."""
    place = await asyncio.to_thread(body.place, app)
    conversation = await app.minions.get(place.project.id, name)
    conversation.resume(None if body.env is None else place.git.environment)
    return conversation.minion


@router.post("/minions/{name}/dispose")
async def dispose_minion(app: Services, name: str, body: Asking) -> Disposal:
    return await removing.dispose(app, await app.minions.get(await body.project_id(app), name))


@router.post("/minions/{name}/open")
async def hand_over(app: Services, name: str, body: InProject) -> Handover:
    """End the idle agent's process, and say how to continue its conversation in the agent's own interface."""
    place = await asyncio.to_thread(body.place, app)
    conversation = await app.minions.get(place.project.id, name)
    minion = conversation.minion
    if conversation.is_busy:
        raise MinionryError(f'minion "{minion.name}" is in a turn', f"wait, or: minionry minion stop {minion.name}")
    # Only what the caller sent goes back to it: another command's environment may hold secrets.
    environment = clean_environment(body.env or {})
    around = await asyncio.to_thread(surroundings.look_around, app.workspaces, minion, environment)
    command = catalog.open_command(minion.agent, app.workspaces.settings(), minion.session, place.git.environment)
    await conversation.unload()
    return Handover(command=command, working_directory=str(around.git.directory), env=dict(around.git.environment))
