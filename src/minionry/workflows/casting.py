"""Who plays each task's parts. All that can be known to be missing is found before the first task starts."""

from contextlib import suppress

from minionry.agents import catalog, recipes
from minionry.config import UserConfig
from minionry.errors import Fault, MinionryError
from minionry.home import Home
from minionry.minions import roles
from minionry.workflows import prompts, scripts
from minionry.workflows.format import Part, Task, Workflow
from minionry.workflows.records import Setting
from minionry.workspaces.projects import Place


def worker(setting: Setting, task: Task) -> str:
    recommended = task.recommended_model if task.recommended_model in setting.recommended else None
    return task.agent or (task.worker_agent and task.worker_agent.agent) or recommended or setting.agent or ""


def reviewer(setting: Setting, task: Task) -> str | None:
    return (task.qc_agent and task.qc_agent.agent) or resolver(setting, task)


def resolver(setting: Setting, task: Task | None) -> str | None:
    """`shell` cannot judge, so the user's default agent stands in for it."""
    own = worker(setting, task) if task else setting.agent
    return own if own and own != catalog.SHELL else setting.judge


def worker_role(setting: Setting, task: Task) -> str:
    return _role(setting, task.worker_agent, task.agent_role_description)


def reviewer_role(setting: Setting, task: Task) -> str:
    return _role(setting, task.qc_agent, task.qc_role) or prompts.REVIEWER


def _role(setting: Setting, part: Part | None, plain: str) -> str:
    named = part and (setting.roles.get(part.preamble) or part.role or part.name)
    return named or setting.roles.get(plain) or plain


def strangers(workflow: Workflow, config: UserConfig) -> list[str]:
    """Notes and not problems, since the file may be meant for a machine that has these agents."""
    known = [*recipes.names(config), catalog.SHELL]
    parts = (part for task in workflow.tasks for part in (task, task.worker_agent, task.qc_agent) if part)
    unknown = [name for name in dict.fromkeys(part.agent for part in parts) if name and name not in known]
    return [f'there is no agent "{name[:80]}" here (there are: {", ".join(known)})' for name in unknown[:20]]


def cast(workflow: Workflow, setting: Setting, place: Place, config: UserConfig, home: Home) -> Setting:
    """The setting with its agents and roles. Blocks."""
    environment, tasks = place.git.environment, [task for task in workflow.tasks if not task.is_transformer]
    setting = setting.model_copy()
    if models := {task.recommended_model for task in tasks} - {""}:
        setting.recommended = sorted(models.intersection(catalog.available(config, environment)))
    if setting.agent or not all(worker(setting, task) for task in tasks):
        setting.agent = catalog.choose(setting.agent, config, environment)
    with suppress(MinionryError):
        setting.judge = catalog.choose(None, config, environment)
    if setting.judge == catalog.SHELL:
        setting.judge = None

    players: dict[str, Task] = {}
    for task in tasks:
        players.setdefault(worker(setting, task), task)
        if task.is_reviewed:
            if (name := reviewer(setting, task) or catalog.SHELL) == catalog.SHELL:
                message = f'task "{task.id[:80]}" has a QC review, and there is no agent for it: shell cannot review'
                hint = "name one in qcAgent.agent, install one (minionry doctor), or give the task a check instead"
                raise MinionryError(message, hint, Fault.INVALID)
            players.setdefault(name, task)
    for name, task in players.items():
        try:
            catalog.choose(name, config, environment)
        except MinionryError as error:
            raise MinionryError(f'task "{task.id[:80]}": {error.message}', error.hint, error.fault) from error

    parts = [part for task in tasks for part in (task.worker_agent, task.qc_agent) if part]
    names = {part.preamble for part in parts} | {text for t in tasks for text in (t.agent_role_description, t.qc_role)}
    found = ((name, roles.find(home, place.checkout, name)) for name in names)
    setting.roles = {name: role.instructions for name, role in found if role}
    used = (workflow.script_of(task) for task in workflow.tasks if task.is_transformer)
    for language in {each.language for each in used if each.script}:
        scripts.interpreter(language, environment)
    return setting
