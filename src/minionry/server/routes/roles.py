"""Roles, also under the names that existing clients have for them: preambles and agents."""

from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel, Field

from minionry.config import Text
from minionry.errors import Fault, MinionryError
from minionry.handwritten import read_user_file
from minionry.minions import roles
from minionry.minions.roles import Role
from minionry.server.asking import Services
from minionry.server.translation import ClientPath

router = APIRouter(prefix="/api", tags=["roles"])


def _checkout(app: Services, project: ClientPath | None = None) -> Path | None:
    return app.projects.open(project).checkout if project else None


Checkout = Annotated[Path | None, Depends(_checkout)]


class Preamble(BaseModel):
    name: str
    filename: str
    displayName: str


class Preambles(BaseModel):
    preambles: list[Preamble]
    problems: list[str]  # of the roles that are left out


class Agent(BaseModel):
    id: str
    name: str
    role: str
    agentType: Literal["worker", "qc"]
    content: str

    @staticmethod
    def of(role: Role) -> "Agent":
        summary = role.description or role.instructions.partition("\n")[0][:200]
        return Agent(id=role.id, name=role.name, role=summary, agentType=role.type, content=role.instructions)


class Agents(BaseModel):
    agents: list[Agent]
    hasMore: bool
    total: int
    problems: list[str]  # of the roles that are left out


class NewAgent(BaseModel):
    roleDescription: Text = Field(min_length=1, max_length=100_000)
    agentType: Literal["worker", "qc"] = "worker"


class MadeAgent(BaseModel):
    success: bool = True
    agent: Agent


@router.get("/roles")
def list_roles(app: Services, checkout: Checkout) -> list[Role]:
    """One whose file is not valid has a `problem`, and cannot be used."""
    return roles.listing(app.home, checkout)


@router.get("/preambles")
def list_preambles(app: Services, checkout: Checkout) -> Preambles:
    usable, problems = _sorted_out(app, checkout)
    preambles = [Preamble(name=role.id, filename=role.path.name, displayName=role.name) for role in usable]
    return Preambles(preambles=preambles, problems=problems)


@router.get("/preambles/{name}", response_class=Response, responses={200: {"content": {"text/markdown": {}}}})
def show_preamble(app: Services, checkout: Checkout, name: str) -> Response:
    if path := roles.files(app.home, checkout).get(name.casefold().removesuffix(".md")):
        headers = {"X-Content-Type-Options": "nosniff"}
        return Response(read_user_file(path), media_type="text/markdown", headers=headers)
    raise MinionryError(f'there is no role "{name[:80]}"', "GET /api/preambles lists them", Fault.NOT_FOUND)


@router.get("/agents")
def list_agents(
    app: Services,
    checkout: Checkout,
    limit: Annotated[int, Query(ge=0, le=10_000)] = 20,
    offset: Annotated[int, Query(ge=0)] = 0,
    search: str = "",
    type: Literal["worker", "qc", "all", ""] = "all",
) -> Agents:
    usable, problems = _sorted_out(app, checkout)
    found = [
        Agent.of(role)
        for role in usable
        if type in (role.type, "all", "")
        and search.casefold() in " ".join([role.id, role.name, role.description, *role.capabilities]).casefold()
    ]
    page = found[offset : offset + limit]
    return Agents(agents=page, hasMore=offset + limit < len(found), total=len(found), problems=problems)


@router.post("/agents")
def create_agent(app: Services, body: NewAgent) -> MadeAgent:
    """Save the description as a new role in the user's folder."""
    return MadeAgent(agent=Agent.of(roles.create(app.home, body.roleDescription, body.agentType)))


def _sorted_out(app: Services, checkout: Path | None) -> tuple[list[Role], list[str]]:
    found = roles.listing(app.home, checkout)
    return [role for role in found if not role.problem], [role.problem for role in found if role.problem]
