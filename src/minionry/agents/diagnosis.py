"""Whether each agent is installed and logged in, and what to type if it is not."""

import asyncio
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from minionry import sandbox
from minionry.agents.builtin.endpoint import resolve
from minionry.agents.child import capture
from minionry.agents.recipes import Recipe, find_program, is_builtin, locate, login_hint, names, recipe_for
from minionry.config import AgentConfig, UserConfig
from minionry.errors import MinionryError
from minionry.processes import Environment

ANSWER_SECONDS = 30.0
_NODE_SECONDS = 5.0


@dataclass(frozen=True)
class Diagnosis:
    """An agent is ready for use when `fix` is None."""

    name: str
    installed: bool
    logged_in: bool | None  # None: there is no way to tell without a prompt
    detail: str
    fix: str | None


def diagnose(config: UserConfig, environment: Environment, only: Sequence[str] | None = None) -> list[Diagnosis]:
    """Start every installed agent at once and ask it. Blocks for a few seconds, and at most about forty."""

    async def everyone(directory: Path) -> list[Diagnosis]:
        asked = names(config) if only is None else only
        return await asyncio.gather(*(_diagnose(name, config, directory, environment) for name in asked))

    with tempfile.TemporaryDirectory(prefix="minionry-doctor-") as directory:
        return asyncio.run(everyone(Path(directory)))


async def _diagnose(name: str, config: UserConfig, directory: Path, environment: Environment) -> Diagnosis:
    if is_builtin(name, config):
        return _diagnose_builtin(name, config.agents.get(name) or AgentConfig(), environment)
    try:
        recipe = recipe_for(name, config)
        command = locate(recipe, environment)
    except MinionryError as error:
        return Diagnosis(name, False, None, error.message, error.hint)
    environment = {**environment, **recipe.env}

    node = await _node_version(directory, environment) if _runs_on_node(recipe, command[0]) else None
    if recipe.node and node is not None and node < recipe.node:
        found = f"Node {node} is first on PATH" if node else "there is no node on PATH"
        fix = f"install Node {recipe.node} or newer, then: npm install -g {recipe.package}"
        return Diagnosis(name, True, None, f"needs Node {recipe.node} or newer, and {found}", fix)

    from minionry.agents.acp.login import probe  # slow, and needless where no agent is installed

    try:
        version, logged_in = await probe(recipe, command, directory, environment, ANSWER_SECONDS)
    except MinionryError as error:
        fix = f"npm install -g {recipe.package}" if recipe.package else f"correct [agents.{name}] in config.toml"
        return Diagnosis(name, True, None, error.message, fix)
    state = {True: "logged in", False: "not logged in", None: "login not known"}[logged_in]
    detail = ", ".join(filter(None, (version and f"version {version}", f"Node {node}" if node else "", state)))
    return Diagnosis(name, True, logged_in, detail, login_hint(recipe, environment) if logged_in is False else None)


def _diagnose_builtin(name: str, table: AgentConfig, environment: Environment) -> Diagnosis:
    try:
        endpoint = resolve(name, table, environment)
    except MinionryError as error:
        return Diagnosis(name, False, None, error.message, error.hint)
    confined = sandbox.available({**environment, **table.env})
    commands = (
        "commands run in a sandbox" if confined else "commands need approval: bubblewrap is missing or cannot run"
    )
    detail = f"{endpoint.provider}:{endpoint.model} at {endpoint.host}, {commands}"
    return Diagnosis(name, True, True if endpoint.key else None, detail, None)


def _runs_on_node(recipe: Recipe, program: str) -> bool:
    """Not so for a build that carries its own Node, or names one by its full path."""
    with suppress(OSError), open(program, "rb") as file:
        return bool(recipe.node and re.match(rb"#!\S*/env .*\bnode\b", file.readline(200)))
    return False


async def _node_version(directory: Path, environment: Environment) -> int:
    """The major version, or 0 if there is no Node that works."""
    if node := find_program("node", environment):
        with suppress(MinionryError, TimeoutError):
            _, output, _ = await asyncio.wait_for(capture([node, "--version"], directory, environment), _NODE_SECONDS)
            if found := re.match(r"v(\d+)", output):
                return int(found[1])
    return 0
