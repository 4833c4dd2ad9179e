"""Conflicts, the merge queue and reviews."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from minionry.app import reviewing
from minionry.config import Text
from minionry.errors import Fault, MinionryError
from minionry.landing import intake, review
from minionry.landing.records import ENDED, Conflict, Ticket, Wishes
from minionry.landing.review import FilePatch, LineComment, ObjectId, Review
from minionry.landing.survey import Findings
from minionry.landing.syncing import Synced
from minionry.landing.together import Rehearsal
from minionry.minions.records import Turn
from minionry.server.asking import Asking, InProject, ProjectId, Services

router = APIRouter(prefix="/api", tags=["landing"])

Name = Annotated[Text, Field(min_length=1, max_length=1000)]


class InFlight(BaseModel):
    """A workspace, or a minion's hand-made worktree, that holds unlanded work."""

    id: str
    name: str
    target: str | None
    minions: list[str]


class Picture(BaseModel):
    in_flight: list[InFlight]
    conflicts: list[Conflict]
    problems: list[str] = Field(description="What could not be looked at, and why.")


class CheckedPicture(Picture):
    checks: list[Rehearsal] = Field(description="One for each target.")


class NewLanding(InProject, Wishes):
    names: list[Name] = Field(min_length=1, max_length=1000, description="Workspaces, minions, executions or branches.")
    onto: Name | None = Field(default=None, description="Default: each one's target.")


class Preflight(InProject):
    onto: Name | None = Field(default=None, description="Default: the branch checked out.")


class Readiness(BaseModel):
    target: str


class Undoing(InProject):
    name: Name | None = Field(default=None, description="A landing's name or id. Default: the latest.")


class Cancelling(Asking):
    name: Name = Field(description="A landing's name or id.")


class Syncing(Asking):
    onto: Name | None = Field(default=None, description="Default: its target.")


class Remarks(Asking):
    base: ObjectId
    tree: ObjectId
    summary: Text = Field(default="", max_length=100_000)
    comments: list[LineComment] = Field(default=[], max_length=1000)


def _picture(found: Findings) -> Picture:
    in_flight = [
        InFlight(id=site.id, name=site.name, target=site.target, minions=[each.minion.name for each in site.minions])
        for site in found.active
    ]
    return Picture(in_flight=in_flight, conflicts=found.conflicts, problems=list(found.unreadable.values()))


@router.get("/conflicts")
async def list_conflicts(
    app: Services,
    project: ProjectId,
    fresh: Annotated[bool, Query(description="False: as last noticed, which reads no file.")] = True,
) -> Picture:
    """The event `conflict.changed` says when the answer has changed."""
    if project is None:
        raise MinionryError("conflicts are those of one project", "add ?project=PATH", Fault.INVALID)
    return _picture(await (app.landing.radar.now if fresh else app.landing.radar.latest)(project))


@router.post("/conflicts/check")
async def check_together(app: Services, body: InProject) -> CheckedPicture:
    """Also run the project's check on everything in flight, merged together. It answers when that is done."""
    place = await asyncio.to_thread(body.place, app)
    found = await app.landing.radar.now(place.project.id)
    return CheckedPicture(**dict(_picture(found)), checks=await app.landing.rehearse(place, found.active))


@router.post("/landings")
async def request_landings(app: Services, body: NewLanding) -> list[Ticket]:
    """It answers at once. `landing.changed` and `landing.ended` follow, with a ticket's id as their subject."""
    return await app.landing.land(await asyncio.to_thread(body.place, app), body.names, body.onto, body)


@router.post("/landings/preflight")
def check_readiness(app: Services, body: Preflight) -> Readiness:
    """Refuses what would keep any new work from landing, such as a check that has not been trusted."""
    place = body.place(app)
    target = body.onto or place.repository().branch
    return Readiness(target=intake.require_ready(app.workspaces, place.project.id, place.checkout, target, Wishes()))


@router.get("/landings")
def list_landings(
    app: Services, project: ProjectId, limit: Annotated[int, Query(ge=1, le=10_000)] = 50
) -> list[Ticket]:
    """Newest first: the latest, and any older one that has not ended."""
    book = app.landing.journeys.book
    latest = {each.id: each for each in book.latest(project, limit)}
    older = [each for each in book.unfinished() if each.id not in latest and project in (None, each.project)]
    return [*latest.values(), *reversed(older)]


@router.post("/landings/undo")
async def undo_landing(app: Services, body: Undoing) -> Ticket:
    """Queue a commit that reverts a landing."""
    return await app.landing.undo((await asyncio.to_thread(body.place, app)).project.id, body.name)


@router.post("/landings/cancel")
async def cancel_landing(app: Services, body: Cancelling) -> Ticket:
    return await app.landing.cancel(await body.project_id(app), body.name)


@router.get("/landings/{id}")
async def show_landing(app: Services, id: str, wait: Annotated[float, Query(ge=0, le=600)] = 0) -> Ticket:
    """`wait` is how many seconds to wait for it to end."""

    def look() -> Ticket:
        for ticket in app.landing.journeys.book.these([id]):
            return ticket
        raise MinionryError(f'there is no landing "{id[:80]}"', "minionry land --list", Fault.NOT_FOUND)

    await app.feed.wait_for(lambda: look().status in ENDED, wait)
    return await asyncio.to_thread(look)


@router.post("/workspaces/{name}/sync")
async def sync_workspace(app: Services, name: str, body: Syncing) -> Synced:
    """Merge the target's new commits in. Conflicts are left in the files, and named."""
    return await app.landing.sync(app.workspaces.registry.get(await body.project_id(app), name), body.onto)


@router.get("/reviews/{name}")
async def show_review(app: Services, project: ProjectId, name: str) -> Review:
    """The changed files of a workspace or minion. `workspace.edited` says when a watched one has changed."""
    return await asyncio.to_thread(reviewing.diff, app, await reviewing.find(app, project, name))


@router.get("/reviews/{name}/file")
async def show_reviewed_file(
    app: Services,
    project: ProjectId,
    name: str,
    base: ObjectId,
    tree: ObjectId,
    path: Annotated[str, Query(description="As in the review: relative to the repository's top.")],
    context: Annotated[int, Query(ge=0, le=1_000_000)] = 3,
) -> FilePatch:
    subject = await reviewing.find(app, project, name)
    return await asyncio.to_thread(review.file_patch, subject.git, base, tree, path, context)


@router.post("/reviews/{name}/comments")
async def send_comments(app: Services, name: str, body: Remarks) -> Turn:
    """All go to the minion as one message, each with the line that it is about."""
    project = await body.project_id(app)
    environment = app.projects.environment(project) if project and body.env is not None else None
    subject = await reviewing.find(app, project, name)
    return await reviewing.comment(subject, (body.base, body.tree), body.summary, body.comments, environment)
