"""Starting an agent only to see whether it runs and is logged in. No prompt is sent, so it costs nothing."""

import asyncio
import subprocess
from pathlib import Path

from acp import RequestError

from minionry.agents.acp.link import AUTH_REQUIRED, Json, Link, explain
from minionry.agents.acp.report import NO_ANSWER
from minionry.agents.child import Child, capture
from minionry.agents.recipes import Recipe
from minionry.processes import Environment


async def probe(
    recipe: Recipe, command: list[str], directory: Path, environment: Environment, seconds: float
) -> tuple[str, bool | None]:
    """The agent's version, and whether it is logged in. Raises MinionryError if it does not start."""
    environment = {**environment, "NO_BROWSER": "1"}
    link = Link(recipe, await Child.start(command, directory, environment, stdin=subprocess.PIPE), _ignore, _refuse)
    try:
        async with asyncio.timeout(seconds):
            await link.initialize()
            if recipe.name == "opencode":
                # It always has free models of its own, which look the same with a login as without.
                _, models, _ = await capture([*command[:-1], "models"], directory, environment)
                return link.version, any(not model.startswith("opencode/") for model in models.split()) or None
            return link.version, await _logged_in(link, directory)
    except TimeoutError:
        raise link.failure(f"did not answer within {seconds:g} seconds") from None
    except RequestError as error:
        if error.code == AUTH_REQUIRED:
            return link.version, False
        raise link.failure(f"failed: {explain(error)}") from None
    finally:
        await link.end()


async def _logged_in(link: Link, directory: Path) -> bool | None:
    if link.offers("auth", "status"):
        state = (await link.request("auth/status")).get("state")
        return {"authenticated": True, "not_required": True, "unauthenticated": False}.get(str(state))
    await link.request("session/new", cwd=str(directory), mcpServers=[])
    # The known agents refuse that without a login. Another might wait for the first prompt.
    return True if link.recipe.package else None


async def _ignore(update: Json) -> None:
    pass


async def _refuse(request: Json) -> Json:
    return NO_ANSWER
