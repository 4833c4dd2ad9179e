"""Routes for executions: starting, following and stopping them, and fetching what they made."""

import asyncio
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Header, Query
from fastapi.responses import FileResponse, StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event
from pydantic import ConfigDict, Field

from minionry.app.services import App
from minionry.config import Permissions, Text
from minionry.errors import Fault, MinionryError, count
from minionry.server.asking import Asking, ProjectId, Services
from minionry.server.translation import ClientPath
from minionry.store.database import Event
from minionry.workflows import deliverables, reading, starting
from minionry.workflows.journal import EXCERPT, PREFIX
from minionry.workflows.library import Library
from minionry.workflows.records import Deliverable, Execution, Shown, Status, TaskRecord, TaskState
from minionry.workspaces.projects import Place

router = APIRouter()

_LAST = f"{PREFIX}execution-complete"
# Agents wrote these files, so a browser must never take one for a page of ours.
_INERT = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox", "Cache-Control": "no-store"}
_BYTES: dict[int | str, dict[str, Any]] = {200: {"content": {"*/*": {}}}}


class Given(Asking):
    """A workflow, in one of four forms."""

    model_config = ConfigDict(extra="ignore")

    workflow: dict[str, Any] | None = None
    text: str | None = Field(default=None, description="A file's text.")
    file: str | None = Field(default=None, description="One of the project's files.")
    tasks: list[Any] | None = None
    lambdas: list[Any] | None = Field(default=None, description="They go with `tasks`.")

    def read(self, place: Place | None) -> reading.Reading:
        if sum(form is not None for form in (self.workflow, self.text, self.file, self.tasks)) != 1:
            message = "the request needs exactly one of tasks, workflow, text and file"
            raise MinionryError(message, "GET /openapi.json describes every route", Fault.INVALID)
        if self.text is not None:
            return reading.read_text(self.text)
        if self.file is None:
            return reading.read(self.workflow or {"tasks": self.tasks, "lambdas": self.lambdas or []})
        if place is None:
            raise MinionryError("a file can only be found in a project", "give a project", Fault.INVALID)
        return Library(place.checkout).read(self.file)


class ExecuteWorkflow(Given):
    working_directory: ClientPath | None = Field(
        default=None, description="Unlike with `project`, the agents start in this very folder of their workspace."
    )
    name: Text = Field(default="", max_length=1000, description="For a workflow that has none.")
    agent: Text | None = Field(default=None, description="For tasks that name none.")
    jobs: int | None = Field(default=None, ge=1, le=starting.MOST_JOBS)
    distributed: bool = Field(default=False, description="Run it on workers, which pushes its code to a remote.")
    permissions: Permissions | None = None
    revision: Text | None = Field(default=None, alias="from", max_length=1000)
    onto: Text | None = Field(default=None, max_length=1000)
    with_changes: bool = False


class ExecutionStarted(Shown):
    success: bool = True
    execution_id: str
    message: str
    notes: list[str]


class ExecutionSummary(Shown):
    execution_id: str
    status: Status
    task_statuses: dict[str, TaskState]
    name: str
    project: str = Field(description="The project's id.")
    directory: Path
    base: str | None = Field(description="The commit that it started from; null without a repository.")
    branch: str | None = Field(description="With all accepted work, once it has ended.")
    target: str | None
    jobs: int
    remote: str | None = Field(description="Through which its code travels to workers; null unless it is distributed.")
    round: int = Field(description="Each retry is another.")
    error: str | None = Field(description="What went wrong apart from any task.")
    notes: list[str]
    started: float
    ended: float | None
    after: int = Field(description="This round's events all have greater ids.")
    workflow: dict[str, Any] | None = Field(default=None, description="Only if it was asked for.")


class ExecutionState(ExecutionSummary):
    tasks: list[TaskRecord] = Field(description=f"With the first {EXCERPT} characters of each output.")


class ExecutionList(Shown):
    executions: list[ExecutionSummary]
    has_more: bool


class Downloadable(Deliverable):
    download_url: str


class DeliverableList(Shown):
    deliverables: list[Downloadable]


class ExecutionDeleted(Shown):
    execution_id: str


def _summary(app: App, execution: Execution, with_workflow: bool) -> ExecutionSummary:
    journal = app.executions.journal
    return ExecutionSummary(
        **execution.model_dump(exclude={"id", "setting", "cancelling"}),
        **execution.setting.model_dump(include={"directory", "base", "target", "jobs", "remote"}),
        execution_id=execution.id,
        task_statuses=journal.statuses(execution.id),
        workflow=journal.document(execution.id) if with_workflow else None,
    )


@router.post("/execute-workflow")
async def execute_workflow(app: Services, body: ExecuteWorkflow) -> ExecutionStarted:
    """It returns at once. With no directory and no project, the tasks run in an empty scratch folder."""

    def prepare() -> tuple[reading.Reading, Place]:
        directory = body.project if body.working_directory is None else body.working_directory
        place = None if directory is None else app.projects.open(directory, body.env)
        return body.read(place), place or starting.scratch_place(app.workspaces, body.env)

    read, place = await asyncio.to_thread(prepare)
    options = body.model_dump(include={"agent", "jobs", "permissions", "revision", "onto", "with_changes"})
    options["offers"] = await app.executions.offers() if body.distributed else None
    wishes = starting.Wishes(body.name or body.file or "", at_top=body.working_directory is None, **options)
    execution = await app.executions.execute(read, place, wishes, by_command=body.env is not None)
    message = "; ".join([f"Started {count(len(read.document['tasks']), 'task')}", *execution.notes])
    return ExecutionStarted(execution_id=execution.id, message=message, notes=execution.notes)


@router.get("/executions")
def list_executions(
    app: Services,
    project: ProjectId,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    workflow: bool = False,
    status: Status | None = None,
) -> ExecutionList:
    """The newest first; without `project`, those of all projects. `workflow` adds each one's document."""
    found = app.executions.journal.latest(project, limit + 1, offset, status)
    summaries = [_summary(app, execution, workflow) for execution in found[:limit]]
    return ExecutionList(executions=summaries, has_more=len(found) > limit)


@router.get("/execution-state/{id}")
def show_execution(app: Services, id: str, workflow: bool = False) -> ExecutionState:
    journal = app.executions.journal
    summary, tasks = _summary(app, journal.get(id), workflow), journal.summaries(id)
    summary.task_statuses = {task.id: task.state for task in tasks}
    return ExecutionState(**dict(summary), tasks=tasks)


@router.get("/execution-task/{id}")
def show_execution_task(app: Services, id: str, task: str) -> TaskRecord:
    """One task, with its whole output."""
    return app.executions.journal.task(app.executions.journal.get(id).id, task)


@router.post("/cancel-execution/{id}")
async def cancel_execution(app: Services, id: str) -> ExecutionState:
    await app.executions.cancel(id)
    return await asyncio.to_thread(show_execution, app, id)


@router.post("/retry-execution/{id}")
async def retry_execution(app: Services, id: str, body: Asking | None = None) -> ExecutionState:
    """Run again what failed or was skipped. Connect to the stream anew."""
    execution, environment = await asyncio.to_thread(app.executions.journal.get, id), None
    if body and body.env:
        place = await asyncio.to_thread(app.projects.open, str(execution.setting.directory), body.env)
        environment = place.git.environment
    await app.executions.retry(id, environment)
    return await asyncio.to_thread(show_execution, app, id)


@router.post("/delete-execution/{id}")
async def delete_execution(app: Services, id: str) -> ExecutionDeleted:
    """Delete its records, its deliverables and its failed attempts for good. Its branch stays."""
    await app.executions.delete(id)
    return ExecutionDeleted(execution_id=id)


@router.get("/execution-events/{id}")
async def list_execution_events(
    app: Services,
    id: str,
    after: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    wait: Annotated[float, Query(ge=0, le=600)] = 0,
) -> list[Event]:
    """The stream's events, 500 at most, for a client that would rather poll. Each kind starts with `execution.`."""
    return await app.executions.listeners.events(id, after, wait)


@router.get(
    "/execution-stream/{id}", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}}
)
async def stream_execution(
    app: Services,
    id: str,
    last_event_id: Annotated[int, Header(ge=0, lt=2**63)] = 0,
    heartbeat: Annotated[float, Query(ge=0.1, le=600, description="Seconds between comments in a silence.")] = 15,
) -> StreamingResponse:
    """`init`, the present round's events after Last-Event-ID, and `execution-complete`, which ends the stream."""
    execution = await asyncio.to_thread(app.executions.journal.get, id)
    frames = _frames(app, execution, max(last_event_id, execution.after), heartbeat)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(frames, media_type="text/event-stream", headers=headers)


async def _frames(app: App, execution: Execution, seen: int, heartbeat: float) -> AsyncIterator[bytes]:
    journal, listeners = app.executions.journal, app.executions.listeners
    statuses = await asyncio.to_thread(journal.statuses, execution.id)
    state = {"executionId": execution.id, "status": execution.status, "taskStatuses": statuses}
    yield format_sse_event(event="init", data_str=json.dumps(state))
    # A client that has seen the end already gets it again, or it would wait for ever.
    seen = min(seen, await asyncio.to_thread(journal.last_event, execution.id) - (execution.ended is not None))
    while not listeners.closed:
        frames = []
        for event in await listeners.events(execution.id, seen, heartbeat):
            seen, name = event.id, event.kind.removeprefix(PREFIX)
            frames.append(format_sse_event(event=name, data_str=json.dumps(event.data), id=str(seen)))
            if event.kind == _LAST:
                yield b"".join(frames)
                return
        yield b"".join(frames) or KEEPALIVE_COMMENT


def _folder(app: App, id: str) -> Path:
    return app.executions.folder(app.executions.journal.get(id))


@router.get("/execution-deliverables/{id}")
def list_deliverables(app: Services, id: str) -> DeliverableList:
    """Empty until the execution has ended."""
    address = f"/api/execution-deliverable/{id}/"
    files = deliverables.listed(_folder(app, id))
    found = [Downloadable(**dict(file), download_url=address + quote(file.filename, safe="")) for file in files]
    return DeliverableList(deliverables=found)


@router.get("/execution-deliverable/{id}/{filename:path}", response_class=FileResponse, responses=_BYTES)
def download_deliverable(app: Services, id: str, filename: str) -> FileResponse:
    path = deliverables.find(_folder(app, id), filename)
    return FileResponse(path, headers=_INERT, media_type=deliverables.type_of(filename), filename=path.name)


@router.get("/deliverables/{id}/download", response_class=FileResponse, responses=_BYTES)
def download_deliverables(app: Services, id: str) -> FileResponse:
    execution = app.executions.journal.get(id)
    if execution.status is Status.RUNNING:
        raise MinionryError(f"execution {id} is still running", f"minionry workflow wait {id}")
    path = deliverables.zipped(app.executions.folder(execution))
    return FileResponse(path, headers=_INERT, media_type="application/zip", filename=f"deliverables-{id}.zip")
