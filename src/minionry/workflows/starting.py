"""From a request to a stored execution: where it will run, from which commit, and with whom. Everything blocks."""

import time
from dataclasses import dataclass
from pathlib import Path

from minionry.config import Permissions
from minionry.errors import Fault, MinionryError
from minionry.git import travel
from minionry.git.run import Git
from minionry.minions.surroundings import usable_directory
from minionry.processes import Environment, clean_environment
from minionry.workflows import casting
from minionry.workflows.format import Workflow
from minionry.workflows.records import REFS, Execution, Setting
from minionry.workspaces.projects import Place
from minionry.workspaces.records import new_id
from minionry.workspaces.refusals import explained
from minionry.workspaces.service import Workspaces

DEFAULT_JOBS, MOST_JOBS = 8, 1000


@dataclass(frozen=True)
class Wishes:
    name: str = ""
    at_top: bool = True  # of the repository, and not in the folder that the request names
    agent: str | None = None
    jobs: int | None = None
    permissions: Permissions | None = None
    revision: str | None = None
    onto: str | None = None
    with_changes: bool = False
    offers: list[list[str]] | None = None  # to distribute it: the agents of each worker


def scratch_place(workspaces: Workspaces, environment: Environment | None) -> Place:
    """For a request that names no directory."""
    root = Path(workspaces.home.scratch)
    project = workspaces.projects.register(root, None)
    given = clean_environment(environment) if environment else workspaces.projects.environment(project.id)
    return Place(project, Git(root, given).with_variables(GIT_CEILING_DIRECTORIES=str(root)), None, root)


def plan(workspaces: Workspaces, workflow: Workflow, place: Place, wishes: Wishes) -> Execution:
    config, execution, notes = workspaces.settings(), new_id(), []
    setting = Setting(
        directory=place.directory,
        jobs=wishes.jobs or (MOST_JOBS if wishes.offers else DEFAULT_JOBS),
        agent=wishes.agent,
        permissions=wishes.permissions or config.permissions,
    )
    agents = (
        casting.Offered(config, wishes.offers) if wishes.offers else casting.Installed(config, place.git.environment)
    )
    setting = casting.cast(workflow, setting, place, agents, workspaces.home)
    if place.location or wishes.revision or wishes.onto or wishes.with_changes or wishes.offers:
        _in_repository(workspaces, place, wishes, setting)
    elif place.directory == Path(workspaces.home.scratch):
        setting.directory, setting.jobs = place.directory / execution, 1
        with explained(setting.directory):
            setting.directory.mkdir(parents=True)
        notes.append(f"no working_directory was given, so it runs in an empty scratch folder: {setting.directory}")
    else:
        setting.directory, setting.jobs = usable_directory(workspaces, str(place.top), None, place.git.environment), 1
        notes.append(
            f"{setting.directory} is not in a git repository, and without one tasks cannot be kept apart. So they run "
            "there one at a time, with no candidates, and a failed attempt's files are not reset"
        )
    name = " ".join((workflow.name or Path(wishes.name).name or workflow.tasks[0].label)[:200].split())
    return Execution(
        id=execution, project=place.project.id, name=name, setting=setting, notes=notes, started=time.time()
    )


def _in_repository(workspaces: Workspaces, place: Place, wishes: Wishes, setting: Setting) -> None:
    start = workspaces.start(place, wishes.revision, wishes.onto, wishes.with_changes)
    workspaces.supply.recipe(place.project.id, place.checkout, start.commit)  # refuses a setup that is not trusted
    setting.directory, setting.base, setting.target = place.checkout, start.commit, start.target
    if start.files:
        setting.base = place.git.commit_privately(start.files, [start.commit], "Uncommitted changes\n")
    if wishes.offers:
        git, setting.remote = place.git.at(place.checkout), place.config.remote
        setting.address = travel.address_of(git, setting.remote)
        remote = travel.Remote(git, setting.remote, place.repository().common_directory)
        remote.require_right_to_push(start.commit, f"{REFS}/trial")
    if not wishes.at_top and place.directory != place.top:
        setting.folder = str(place.directory.relative_to(place.top))
        if not place.git.succeeds("cat-file", "-e", f"{setting.base}:{setting.folder}"):
            hint = f"commit something in it, or run the workflow in {place.top}"
            raise MinionryError(f"git does not track {place.directory}, so no workspace has it", hint, Fault.INVALID)
