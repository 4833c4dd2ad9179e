"""What is known of each agent that needs no configuration: how to start it, install it and log in to it."""

import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from minionry.config import UserConfig
from minionry.errors import Fault, MinionryError
from minionry.processes import Environment

SHELL = "shell"
BUILTIN = "builtin"


@dataclass(frozen=True)
class Recipe:
    name: str
    command: tuple[str, ...]
    package: str | None = None  # on npm
    login: tuple[str, ...] | None = None  # the arguments with which its own interface logs in
    resume: tuple[str, ...] = ()  # the arguments, before a session id, with which its own interface opens that
    bundled: str | None = None  # where `command` is only an adapter: the argument that runs its copy of the agent
    sandboxed: bool = False  # it can write outside its directory only where it is told that it may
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
            login=("auth", "login"),
            resume=("--resume",),
            bundled="--cli",
            asking_mode="default",
            node=22,
        ),
        Recipe(
            "codex",
            ("codex-acp",),
            package="@agentclientprotocol/codex-acp",
            login=("login",),
            resume=("resume",),
            bundled="cli",
            sandboxed=True,
            # In "workspace-write" it edits without asking, even the files that Minionry must always ask about.
            asking_mode="read-only",
            node=22,
        ),
        Recipe(
            "gemini",
            ("gemini", "--acp"),
            package="@google/gemini-cli",
            login=(),
            resume=("--resume",),
            asking_mode="default",
            node=20,
        ),
        Recipe(
            "opencode",
            ("opencode", "acp"),
            package="opencode-ai",
            login=("auth", "login"),
            resume=("--session",),
        ),
        Recipe(
            "qwen",
            ("qwen", "--acp"),
            package="@qwen-code/qwen-code",
            login=(),
            resume=("--resume",),
            asking_mode="default",
            node=22,
        ),
    )
}


def names(config: UserConfig) -> list[str]:
    """Every agent but `shell`, in the order of preference."""
    return [*dict.fromkeys(name for name in (*KNOWN, *config.agents) if name not in (SHELL, BUILTIN)), BUILTIN]


def is_builtin(name: str, config: UserConfig) -> bool:
    """Whether Minionry runs the agent itself, on a model's API. The others run over ACP."""
    table = config.agents.get(name)
    if name in KNOWN or name == SHELL or (table and table.command):
        return False
    return name == BUILTIN or bool(table and table.model)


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
        hint = f'add command = ["PROGRAM", "ARGUMENT"], or model = "openai:MODEL", under [agents.{name}] in config.toml'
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
    if recipe.bundled and find_program(recipe.name, environment):
        raise MinionryError(f"{recipe.name} is installed, but not {program}, the adapter that drives it", install)
    raise MinionryError(f"{recipe.name} is not installed: {program} is not on PATH", install)


def own_interface(recipe: Recipe, environment: Environment) -> list[str]:
    """The command for a known agent's own interface: the user's copy, else the one that came with the adapter."""
    if recipe.bundled and not find_program(recipe.name, {**environment, **recipe.env}):
        return [*recipe.command, recipe.bundled]
    return [recipe.name]


def login_hint(recipe: Recipe, environment: Environment) -> str:
    if recipe.login is None:
        return f"log in to it, or give its key as env under [agents.{recipe.name}] in config.toml"
    command = shlex.join([*own_interface(recipe, environment), *recipe.login])
    return command if recipe.login else f"{command}   (then /auth)"
