"""What most requests have in common: the services, the project, and the caller's environment."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from minionry.app.services import App
from minionry.server.translation import ClientPath
from minionry.workspaces.projects import Place

_PROJECT = "A path in the project. Without it, a workspace or minion is found by its id alone."


def describe_problems(problems: Sequence[Mapping[str, Any]]) -> str:
    """pydantic's findings in one line, without the values, which may be huge or secret."""
    places = (".".join(str(part)[:40] for part in problem["loc"]) or "the body" for problem in problems)
    reasons = (problem["msg"].removeprefix("Value error, ") for problem in problems[:5])
    return "; ".join(f"{place}: {reason}" for place, reason in zip(places, reasons, strict=False))


def _passable(environment: dict[str, str]) -> dict[str, str]:
    for name, value in environment.items():
        if not name or "=" in name or b"\0" in os.fsencode(name + value):
            raise ValueError(f"{name[:40]!r} cannot be passed to a process")
    return environment


class Asking(BaseModel):
    """A request that may start a process."""

    model_config = ConfigDict(extra="forbid", validate_by_name=True)

    project: ClientPath | None = Field(default=None, description=_PROJECT)
    env: Annotated[dict[str, str], AfterValidator(_passable)] | None = Field(
        default=None, description="The environment for child processes. It is never stored."
    )

    async def project_id(self, app: App) -> str | None:
        if self.project is None:
            return None
        return (await asyncio.to_thread(app.projects.open, self.project, self.env)).project.id


class InProject(Asking):
    project: ClientPath = Field(description="A path in the project.")

    def place(self, app: App) -> Place:
        return app.projects.open(self.project, self.env)


async def _app(request: Request) -> App:
    app: App = request.app.state.services
    return app


Services = Annotated[App, Depends(_app)]


async def _project_id(app: Services, project: Annotated[str | None, Query(description=_PROJECT)] = None) -> str | None:
    return await Asking(project=project).project_id(app)


ProjectId = Annotated[str | None, Depends(_project_id)]
