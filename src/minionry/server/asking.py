"""What most requests have in common: the services, the project, the environment, and a client that may leave."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from minionry.app.services import App
from minionry.handwritten import reason_of
from minionry.server.translation import ClientPath
from minionry.workspaces.projects import Place

_PROJECT = "A path in the project. Without it, a workspace or minion is found by its id alone."
# Beyond these the system starts no process.
_MOST_VARIABLE_BYTES, _MOST_ENVIRONMENT_BYTES = 131_072, 1_000_000
_MOST_FIELDS = 1000


def describe_problems(problems: Sequence[Mapping[str, Any]]) -> str:
    """pydantic's findings in one line, without the values, which may be huge or secret."""
    places = (".".join(str(part)[:40] for part in problem["loc"]) or "the body" for problem in problems)
    reasons = map(reason_of, problems[:5])
    return "; ".join(f"{place}: {reason}" for place, reason in zip(places, reasons, strict=False))


def _passable(environment: dict[str, str]) -> dict[str, str]:
    room = _MOST_ENVIRONMENT_BYTES
    for name, value in environment.items():
        entry = os.fsencode(f"{name}={value}")
        if not name or "=" in name or b"\0" in entry or len(entry) >= _MOST_VARIABLE_BYTES:
            raise ValueError(f"{name[:40]!r} cannot be passed to a process")
        if (room := room - len(entry) - 9) < 0:  # with its end and its pointer
            raise ValueError("is larger than 1 MB, which cannot be passed to a process")
    for folder in map(os.fsencode, environment.get("PATH", "").split(os.pathsep)):
        if len(folder) > 4000 or any(len(part) > 255 for part in folder.split(b"/")):
            raise ValueError("PATH has a folder whose name is longer than this system allows")
    return environment


class Asking(BaseModel):
    """A request that may start a process."""

    model_config = ConfigDict(extra="forbid", validate_by_name=True)

    project: ClientPath | None = Field(default=None, description=_PROJECT)
    env: Annotated[dict[str, str], Field(fail_fast=True), AfterValidator(_passable)] | None = Field(
        default=None, description="The environment for child processes. It is never stored."
    )

    @model_validator(mode="before")
    @classmethod
    def _with_few_fields(cls, fields: Any) -> Any:
        """Every unknown one would be a finding of its own."""
        if isinstance(fields, dict) and len(fields) > _MOST_FIELDS:
            raise ValueError(f"has more than {_MOST_FIELDS:,} fields")
        return fields

    async def project_id(self, app: App) -> str | None:
        if self.project is None:
            return None
        return (await asyncio.to_thread(app.projects.open, self.project, self.env)).project.id


class InProject(Asking):
    project: ClientPath = Field(description="A path in the project.")

    def place(self, app: App) -> Place:
        return app.projects.open(self.project, self.env)


def disconnection(request: Request) -> asyncio.Future[Any]:
    """Done once the client has gone. The body must have been read, so that nothing else is left to receive."""
    return asyncio.ensure_future(request.receive())


async def _app(request: Request) -> App:
    app: App = request.app.state.services
    return app


Services = Annotated[App, Depends(_app)]


async def _project_id(app: Services, project: Annotated[str | None, Query(description=_PROJECT)] = None) -> str | None:
    return await Asking(project=project).project_id(app)


ProjectId = Annotated[str | None, Depends(_project_id)]
