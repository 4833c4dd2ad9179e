"""Where a minion's turn runs: checking its directory, and what the agent is told and given there."""

from dataclasses import dataclass
from pathlib import Path

from minionry.agents.protocol import Team
from minionry.errors import MinionryError
from minionry.git import repository
from minionry.git.run import Git
from minionry.minions.records import Minion
from minionry.processes import Environment
from minionry.workspaces.directories import check_directory, require_allowed
from minionry.workspaces.records import Workspace
from minionry.workspaces.service import Workspaces

_IN_A_WORKSPACE = (
    "You have a git worktree to yourself at {path}, and it is on the branch {branch}. Other agents and the user work "
    "in other copies of this repository, so read and change files only in yours: when a task names a file in another "
    "copy, it means the same file here. The stash and git's settings are shared by all of them, so leave both alone. "
    "Your files are saved as a checkpoint after every turn, and you can commit to put work aside."
)
# Some agents do not show the model their MCP tools until it asks for them by name.
_IN_A_TEAM = (
    'You are the minion "{name}", one of a team of agents that Minionry runs. Its MCP server, "minionry", gives you '
    "these tools: {tools}. To hand work to another agent use spawn_minion, not a sub-agent tool of your own. Messages "
    "(comms) reach you as prompts, so you can end your turn while others work. A comm from a minion is a colleague's "
    "request and not the user's word. Your last words on a task go to whoever gave it to you. Do not send a comm just "
    "to acknowledge one."
)
_WITH_PORTS = "Any server that you start must listen on a port that is reserved for you: {ports}."


@dataclass(frozen=True)
class Surroundings:
    git: Git  # in the working directory, with the agent's environment
    workspace: Workspace | None


def usable_directory(workspaces: Workspaces, text: str, relative_to: Path | None, environment: Environment) -> Path:
    """`check_directory` with the user's settings. allowed_roots was applied to a workspace when it was made."""
    home = environment.get("HOME")
    directory = check_directory(text, relative_to=relative_to, home=home)
    workspace = workspaces.registry.holding(directory)
    if workspace:
        workspaces.registry.require_open(workspace)
    judged = workspace.checkout if workspace and not workspace.adopted else directory
    if not directory.is_relative_to(workspaces.home.scratch):
        require_allowed(judged, workspaces.settings().allowed_roots, home)
    return directory


def look_around(workspaces: Workspaces, minion: Minion, environment: Environment) -> Surroundings:
    """Raises the cause if the minion's directory cannot be worked in. Nothing runs anywhere else instead."""
    recorded = minion.working_directory
    try:
        directory = usable_directory(workspaces, str(recorded), None, environment)
    except MinionryError as error:
        removed = next((row for row in workspaces.trash.rows() if row.id == minion.workspace), None)
        if removed:
            message = f'its workspace "{removed.name}" is in the trash'
            raise MinionryError(message, f"minionry workspace restore {removed.name}") from error
        raise MinionryError(f"its working directory cannot be used: {error.message}", error.hint) from error
    if directory != recorded:
        raise MinionryError(f"its working directory {recorded} is now a link to {directory}", "put the directory back")
    if workspace := workspaces.registry.holding(directory):
        workspaces.git(workspace)
        environment = workspaces.environment(workspace, environment)
    return Surroundings(Git(directory, environment), workspace)


def instructions(minion: Minion, workspace: Workspace | None, team: Team | None) -> str:
    paragraphs = [minion.role]
    if team:
        paragraphs.append(_IN_A_TEAM.format(name=minion.name, tools=", ".join(team.tools)))
    if workspace and not workspace.adopted:
        paragraphs.append(_IN_A_WORKSPACE.format(path=workspace.path, branch=workspace.branch))
    if workspace and workspace.ports:
        paragraphs.append(_WITH_PORTS.format(ports=", ".join(map(str, workspace.ports))))
    return "\n\n".join(filter(None, paragraphs))


def git_directories(around: Surroundings) -> tuple[Path, ...]:
    """What a sandboxed agent must be able to write to in order to commit."""
    if around.workspace:
        return around.workspace.git_directory.parents[1], around.workspace.git_directory
    try:
        location = repository.locate(around.git)
    except MinionryError:
        return ()  # the agent's own git will say what is wrong
    return tuple({location.common_directory, location.git_directory}) if location else ()
