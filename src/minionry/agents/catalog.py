"""Which agents there are, and making one. The rest of Minionry needs only this and the Protocol."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress

from minionry.agents.builtin.endpoint import resolve
from minionry.agents.builtin.loading import load
from minionry.agents.builtin.sessions import forget
from minionry.agents.diagnosis import Diagnosis, diagnose
from minionry.agents.protocol import Agent, Launch
from minionry.agents.recipes import (
    KNOWN,
    SHELL,
    Recipe,
    find_program,
    is_builtin,
    locate,
    names,
    own_interface,
    recipe_for,
)
from minionry.agents.shell import ShellAgent
from minionry.config import AgentConfig, UserConfig
from minionry.errors import MinionryError
from minionry.processes import Environment
from minionry.sandbox import SETTINGS_PATHS

__all__ = [
    "SETTINGS_PATHS",
    "SHELL",
    "Diagnosis",
    "available",
    "choose",
    "create",
    "diagnose",
    "forget",
    "is_builtin",
    "open_command",
]

_builtin: Callable[[str, UserConfig, Launch], Agent] | None = None


def choose(name: str | None, config: UserConfig, environment: Environment) -> str:
    """The agent asked for, else the configured default, else the first that is installed."""
    if name := name or config.default_agent:
        if is_builtin(name, config):
            resolve(name, config.agents.get(name) or AgentConfig(), environment)
        elif name != SHELL:
            locate(recipe_for(name, config), environment)
        return name
    # Never `shell`, which would run a prompt in prose as a command.
    if first := next(_usable(config, environment), None):
        return first
    without_agent = "or run shell commands with --agent shell"
    for recipe in KNOWN.values():
        if recipe.bundled and find_program(recipe.name, environment):
            try:
                return choose(recipe.name, config, environment)
            except MinionryError as error:
                raise MinionryError(error.message, f"{error.hint}   ({without_agent})") from None
    raise MinionryError(
        f"no coding agent is installed (looked for {', '.join(names(config))})",
        f"npm install -g {KNOWN['claude'].package}   (minionry doctor lists the others; "
        f"or set ANTHROPIC_API_KEY or OPENAI_API_KEY; {without_agent})",
    )


def available(config: UserConfig, environment: Environment) -> list[str]:
    """Every agent that can be used, but for `shell`, in the order of preference. It starts none of them."""
    return list(_usable(config, environment))


def _usable(config: UserConfig, environment: Environment) -> Iterator[str]:
    for name in names(config):
        with suppress(MinionryError):
            yield choose(name, config, environment)


async def create(name: str, config: UserConfig, launch: Launch) -> Agent:
    """A conversation with the agent. No process starts before its first prompt."""
    if name == SHELL:
        return ShellAgent(launch, config.agents[SHELL].env if SHELL in config.agents else {})
    if is_builtin(name, config):
        return (_builtin or await load(_import_builtin))(name, config, launch)
    return await asyncio.to_thread(_acp_agent, recipe_for(name, config), launch)


def _import_builtin() -> Callable[[str, UserConfig, Launch], Agent]:
    global _builtin
    from minionry.agents.builtin.agent import BuiltinAgent

    _builtin = BuiltinAgent
    return BuiltinAgent


def _acp_agent(recipe: Recipe, launch: Launch) -> Agent:
    # The library takes half a second and 30 MB to import, which an idle daemon should not pay.
    from minionry.agents.acp.agent import AcpAgent

    return AcpAgent(recipe, launch)


def open_command(name: str, config: UserConfig, session: str | None, environment: Environment) -> list[str]:
    """What continues a conversation in the agent's own interface, when run in the conversation's directory."""
    if name not in KNOWN:
        raise MinionryError(f'agent "{name}" has no interface of its own to open', "minionry minion send NAME TEXT")
    if session is None:
        raise MinionryError("there is no conversation to open yet", "start one: minionry minion send NAME TEXT")
    recipe = recipe_for(name, config)
    program, *arguments = own_interface(recipe, environment)
    if not (found := find_program(program, {**environment, **recipe.env})):
        raise MinionryError(f"{program} is not on PATH", f"npm install -g {recipe.package}")
    # The agent's `env` may say where it keeps its conversations.
    settings = ["/usr/bin/env", *(f"{key}={value}" for key, value in recipe.env.items())] if recipe.env else []
    return [*settings, found, *arguments, *recipe.resume, session]
