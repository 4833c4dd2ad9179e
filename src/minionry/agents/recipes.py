"""What is known of each agent that needs no configuration: how to start it, install it and log in to it."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from minionry.config import UserConfig
from minionry.errors import Fault, MinionryError
from minionry.processes import Environment

SHELL = "shell"


@dataclass(frozen=True)
class Recipe:
    name: str
    command: tuple[str, ...]
    package: str | None = None  # on npm
    login: str | None = None  # what to type in order to log in
    own_program: str | None = None  # the agent's own interface, where `command` is only an adapter for it
    resume: tuple[str, ...] = ()  # followed by a session id, opens it in the agent's own interface
    asking_mode: str | None = None  # the mode in which it sends its approvals to us
    node: int | None = None  # the oldest Node that it runs on
    env: Mapping[str, str] = field(default_factory=dict)
    model: str | None = None


KNOWN = {
    recipe.name: recipe
    for recipe in (
        Recipe(
            "claude",
            ("claude-agent-acp",),
            package="@agentclientprotocol/claude-agent-acp",
            login="claude auth login",
            own_program="claude",
            resume=("claude", "--resume"),
            asking_mode="default",
            node=22,
        ),
        Recipe(
            "codex",
            ("codex-acp",),
            package="@agentclientprotocol/codex-acp",
            login="codex login",
            own_program="codex",
            resume=("codex", "resume"),
            asking_mode="workspace-write",
            node=22,
        ),
        Recipe(
            "gemini",
            ("gemini", "--acp"),
            package="@google/gemini-cli",
            login="gemini",
            resume=("gemini", "--resume"),
            asking_mode="default",
            node=20,
        ),
        Recipe(
            "opencode",
            ("opencode", "acp"),
            package="opencode-ai",
            login="opencode auth login",
            resume=("opencode", "--session"),
        ),
        Recipe(
            "qwen",
            ("qwen", "--acp"),
            package="@qwen-code/qwen-code",
            login="qwen",
            resume=("qwen", "--resume"),
            asking_mode="default",
            node=22,
        ),
    )
}


def names(config: UserConfig) -> list[str]:
    """Every agent that runs over ACP, in the order of preference."""
    return list(dict.fromkeys(name for name in (*KNOWN, *config.agents) if name != SHELL))


def recipe_for(name: str, config: UserConfig) -> Recipe:
    """The known recipe with the user's changes, or the user's own agent."""
    known, changes = KNOWN.get(name), config.agents.get(name)
    if changes is None:
        if known is None:
            choices = ", ".join([*names(config), SHELL])
            raise MinionryError(f'there is no agent "{name}"', f"use --agent with one of: {choices}", Fault.INVALID)
        return known
    recipe = known or Recipe(name, ())
    command = tuple(changes.command) or recipe.command
    if not command:
        hint = f'add command = ["PROGRAM", "ARGUMENT"] under [agents.{name}] in config.toml'
        raise MinionryError(f'agent "{name}" has no command', hint, Fault.INVALID)
    return replace(recipe, command=command, env=changes.env, model=changes.model)


def find_program(program: str, environment: Environment) -> str | None:
    """Where a program is. Relative paths are left out: they would mean another program in every directory."""
    if program.startswith("~/") and "HOME" in environment:
        program = environment["HOME"] + program[1:]
    if os.sep in program and not os.path.isabs(program):
        return None
    folders = filter(os.path.isabs, environment.get("PATH", os.defpath).split(os.pathsep))
    return shutil.which(program, path=os.pathsep.join(folders))


def locate(recipe: Recipe, environment: Environment) -> list[str]:
    """The agent's command with its program's full path, or the error that says how to install it."""
    environment = {**environment, **recipe.env}
    program, *arguments = recipe.command
    if found := find_program(program, environment):
        return [found, *arguments]
    if recipe.name not in KNOWN or program != KNOWN[recipe.name].command[0]:
        raise MinionryError(
            f'agent "{recipe.name}" runs {program}, which is neither on PATH nor the full path of a program',
            f"install it, or correct the command under [agents.{recipe.name}] in config.toml",
        )
    install = f"npm install -g {recipe.package}"
    if recipe.own_program and find_program(recipe.own_program, environment):
        raise MinionryError(f"{recipe.name} is installed, but not {program}, the adapter that drives it", install)
    raise MinionryError(f"{recipe.name} is not installed: {program} is not on PATH", install)
