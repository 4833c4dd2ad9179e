"""The dashboard's files, and signing a browser in."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from minionry.errors import Fault, MinionryError
from minionry.server.signin import SignIn

router = APIRouter(tags=["dashboard"])

_BUILT = Path(__file__).parents[1] / "web"
# xterm.js and the component kit add style elements. Nothing may be loaded from elsewhere, so a style cannot leak.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}


class Code(BaseModel):
    code: str = Field(max_length=200)


class Credential(BaseModel):
    credential: str


@router.get("/", include_in_schema=False)
async def show_dashboard() -> Response:
    if not (page := _BUILT / "index.html").exists():
        message = "this copy of Minionry runs from its source, and the dashboard has not been built"
        raise MinionryError(message, "npm ci && npm run --workspace web build", Fault.NOT_FOUND)
    return FileResponse(page, headers={**_HEADERS, "Cache-Control": "no-cache"})


@router.get("/assets/{name}", include_in_schema=False)
async def show_asset(name: str) -> Response:
    """A file's name holds a digest of its content, so it can be kept for ever."""
    for path in (_BUILT / "assets").glob("*"):
        if path.name == name:
            return FileResponse(path, headers={**_HEADERS, "Cache-Control": "max-age=31536000, immutable"})
    raise MinionryError("the dashboard has no such file", "reload the page", Fault.NOT_FOUND)


@router.post("/api/sign-in-codes")
async def create_sign_in_code(request: Request) -> Code:
    """The dashboard signs in with it, once and within five minutes, when opened at `/#/?code=CODE`."""
    sign_in: SignIn = request.app.state.sign_in
    return Code(code=sign_in.new_code())


@router.post("/auth/session")
async def exchange_code(request: Request, body: Code) -> Credential:
    """A credential that serves as a bearer token for 30 days."""
    sign_in: SignIn = request.app.state.sign_in
    if credential := sign_in.exchange(body.code):
        return Credential(credential=credential)
    raise MinionryError("that link or token is wrong, used or out of date", "minionry up", Fault.FORBIDDEN)
