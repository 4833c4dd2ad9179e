"""Routes for workflow files: keeping, validating and drafting them. Those for running them are included here."""

import asyncio
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from pydantic import ConfigDict, Field

from minionry.config import Text
from minionry.errors import Fault, MinionryError
from minionry.server.asking import Asking, InProject, Services, disconnection
from minionry.server.routes import executions
from minionry.server.routes.executions import Given
from minionry.server.translation import ClientPath
from minionry.workflows import casting, format, library, planning, reading, starting
from minionry.workflows.library import Library, Listed, Loaded, Template
from minionry.workflows.planning import Command
from minionry.workflows.records import Problem, Shown
from minionry.workspaces.records import slug

router = APIRouter(prefix="/api", tags=["workflows"])
router.include_router(executions.router)

_FILE = "A name below .minionry/workflows, with or without .json, or a `file` from the list."


def _library(app: Services, project: Annotated[str, Query(description="A path in the project.")]) -> Library:
    return Library(InProject(project=project).place(app).checkout)


Files = Annotated[Library, Depends(_library)]


class AboutFile(InProject):
    file: str = Field(description=_FILE)


class SaveWorkflow(AboutFile):
    workflow: dict[str, Any]
    version: str | None = Field(default=None, description="That of the file as it was loaded; null for a new file.")


class DuplicateWorkflow(AboutFile):
    to: str | None = None


class RenameWorkflow(AboutFile):
    to: str


class DeleteWorkflow(AboutFile):
    version: str | None = None


class DeletedWorkflow(Shown):
    path: Path = Field(description="Where a copy is kept.")


class Validation(Shown):
    valid: bool
    tasks: list[str] = Field(default=[], description="The ids, in an order in which they can run.")
    problems: list[Problem]
    notes: list[str]
    commands: list[Command] = Field(default=[], description="Its shell prompts, checks and scripts.")


class PlanRequest(Asking):
    model_config = ConfigDict(extra="ignore")

    prompt: Text = Field(max_length=200_000, description="The goal.")
    working_directory: ClientPath | None = None
    agent: Text | None = None
    save: bool = Field(default=False, description="Also write it to a new file in the project.")


class Plan(Shown):
    tasks: list[dict[str, Any]]
    workflow: dict[str, Any]
    commands: list[Command]
    file: str | None


@router.get("/workflows")
def list_workflows(files: Files) -> list[Listed]:
    return files.all()


@router.get("/workflows/load")
def load_workflow(files: Files, file: Annotated[str, Query(description=_FILE)]) -> Loaded:
    return files.load(file)


@router.post("/workflows/save")
def save_workflow(app: Services, body: SaveWorkflow) -> Loaded:
    """409 if the file is not at that version. A workflow with problems is saved too, and they are in the reply."""
    return Library(body.place(app).checkout).save(body.file, body.workflow, body.version)


@router.post("/workflows/duplicate")
def duplicate_workflow(app: Services, body: DuplicateWorkflow) -> Loaded:
    return Library(body.place(app).checkout).duplicate(body.file, body.to)


@router.post("/workflows/rename")
def rename_workflow(app: Services, body: RenameWorkflow) -> Loaded:
    return Library(body.place(app).checkout).rename(body.file, body.to)


@router.post("/workflows/delete")
def delete_workflow(app: Services, body: DeleteWorkflow) -> DeletedWorkflow:
    return DeletedWorkflow(path=Library(body.place(app).checkout).delete(body.file, body.version, app.home))


@router.get("/workflows/templates")
def list_workflow_templates() -> list[Template]:
    return library.templates()


@router.get("/workflows/schema")
def show_workflow_schema() -> dict[str, Any]:
    return format.json_schema()


@router.post("/workflows/validate")
def validate_workflow(app: Services, body: Given) -> Validation:
    """A workflow with problems is a 200 too."""
    read = body.read(app.projects.open(body.project, body.env) if body.file and body.project else None)
    validation = Validation(valid=bool(read.workflow), problems=read.problems, notes=read.notes)
    if workflow := read.workflow:
        validation.tasks = [workflow.tasks[number].id for number in reading.graph_of(workflow).order()]
        validation.notes += casting.strangers(workflow, app.workspaces.settings())
        validation.commands = list(planning.commands_in(workflow))
    return validation


@router.post("/generate-plan")
async def generate_plan(app: Services, body: PlanRequest, request: Request) -> Plan:
    """Have an agent draft a valid workflow. It is never run. A client that disconnects stops the agent."""
    directory = body.working_directory or body.project
    if not body.prompt.strip():
        raise MinionryError("the goal is empty", "say what the workflow is to achieve", Fault.INVALID)
    if body.save and not directory:
        raise MinionryError("a plan can only be saved in a project", "give a project", Fault.INVALID)
    if directory:
        place = await asyncio.to_thread(app.projects.open, directory, body.env)
    else:
        place = await asyncio.to_thread(starting.scratch_place, app.workspaces, body.env)
    drafting = asyncio.create_task(planning.draft(app.minions, place, body.prompt, body.agent))
    listening = disconnection(request)
    await asyncio.wait((drafting, listening), return_when=asyncio.FIRST_COMPLETED)
    listening.cancel()
    if drafting.cancel():
        await asyncio.wait((drafting,))
        raise MinionryError("the client has gone", "ask again")
    document, workflow = drafting.result()
    plan = Plan(tasks=document["tasks"], workflow=document, commands=list(planning.commands_in(workflow)), file=None)
    if body.save:
        stem = slug(workflow.name or body.prompt)
        plan.file = (await asyncio.to_thread(Library(place.checkout).add, stem, document)).file
    return plan
