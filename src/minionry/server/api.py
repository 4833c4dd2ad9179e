"""The HTTP application: its routes, and the one shape that every error has."""

from collections.abc import Callable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.routing import Route

from minionry import __version__
from minionry.app.services import App
from minionry.errors import MinionryError
from minionry.handwritten import syntax_slip
from minionry.server.asking import describe_problems
from minionry.server.guard import MCP, refusal
from minionry.server.limits import BodyLimits
from minionry.server.routes import (
    chat,
    dashboard,
    landing,
    minions,
    projects,
    roles,
    system,
    team,
    terminals,
    workers,
    workflows,
    workspaces,
)
from minionry.server.signin import SignIn

_ROUTES = (workspaces, system, minions, team, projects, terminals, chat, roles, workflows, workers, landing, dashboard)
_SEE_THE_API = "GET /openapi.json describes every route"


class Refusal(BaseModel):
    error: str
    hint: str


def make_api(services: App, sign_in: SignIn, stop: Callable[[], None]) -> FastAPI:
    api = FastAPI(
        title="Minionry",
        version=__version__,
        docs_url=None,  # both pages load scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,  # or the name "/" would lead from one thing to the list of all
        # The user's OTEL_ variables are meant for their own programs, and requests here carry their secrets.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        responses={"4XX": {"model": Refusal}, "5XX": {"model": Refusal}},
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.services, api.state.sign_in, api.state.stop = services, sign_in, stop
    for module in _ROUTES:
        api.include_router(module.router)
    api.router.routes.insert(0, Route(MCP, team.McpDoor(services)))
    api.add_middleware(BodyLimits)

    @api.exception_handler(MinionryError)
    async def refused(request: Request, error: MinionryError) -> Response:
        return refusal(request.scope, error.fault, error.message, error.hint)

    @api.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):
            return refusal(request.scope, 400, "the body is not marked as JSON", "send Content-Type: application/json")
        if (first := error.errors()[0])["type"] == "json_invalid":
            message = f"the body is not valid JSON at character {first['loc'][1] + 1}: {first['ctx']['error']}"
            return refusal(request.scope, 400, message, syntax_slip(error.body, first["loc"][1]) or "correct it")
        problems = [{**problem, "loc": problem["loc"][1:]} for problem in error.errors()]
        return refusal(request.scope, 400, describe_problems(problems), f"correct it and try again ({_SEE_THE_API})")

    @api.exception_handler(HTTPException)
    async def unroutable(request: Request, error: HTTPException) -> Response:
        return refusal(request.scope, error.status_code, error.detail.lower(), _SEE_THE_API, error.headers)

    @api.exception_handler(Exception)
    async def broken(request: Request, error: Exception) -> Response:
        return refusal(
            request.scope, 500, f"Minionry met an unexpected {type(error).__name__}", f"see {services.home.log}"
        )

    return api
