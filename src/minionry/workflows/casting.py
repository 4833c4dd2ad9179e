"""Who plays each task's parts. All that can be known to be missing is found before the first task starts."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from minionry.agents import catalog, recipes
from minionry.config import UserConfig
from minionry.errors import Fault, MinionryError
from minionry.home import Home
from minionry.minions import roles
from minionry.processes import Environment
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


def agents_of(setting: Setting, task: Task) -> list[str]:
    """Those that one machine must have to run it."""
    return sorted({worker(setting, task), (task.is_reviewed and reviewer(setting, task)) or worker(setting, task)})


class Agents(Protocol):
    def available(self) -> list[str]:
        """All but `shell`."""

    def choose(self, name: str | None) -> str: ...

    def require(self, names: Sequence[str]) -> None:
        """On one machine."""


@dataclass(frozen=True)
class Installed:
    """On the daemon's machine."""

    config: UserConfig
    environment: Environment

    def available(self) -> list[str]:
        return catalog.available(self.config, self.environment)

    def choose(self, name: str | None) -> str:
        return catalog.choose(name, self.config, self.environment)

    def require(self, names: Sequence[str]) -> None:
        for name in names:
            self.choose(name)


@dataclass(frozen=True)
class Offered:
    """By the workers."""

    config: UserConfig
    offers: list[list[str]]

    def available(self) -> list[str]:
        """The most widely offered first."""
        counted = Counter(name for offer in self.offers for name in offer if name != catalog.SHELL)
        return [name for name, _ in counted.most_common()]

    def choose(self, name: str | None) -> str:
        if chosen := name or self.config.default_agent or next(iter(self.available()), None):
            self.require([chosen])
            return chosen
        raise MinionryError("no worker has a coding agent", "install one there, or use --agent shell", Fault.INVALID)

    def require(self, names: Sequence[str]) -> None:
        if not any(set(names).issubset(offer) for offer in self.offers):
            hint = "minionry workers lists their agents; after you install one, start that worker again"
            raise MinionryError(f"no worker has {' and '.join(name[:80] for name in names)}", hint, Fault.INVALID)


def cast(workflow: Workflow, setting: Setting, place: Place, agents: Agents, home: Home) -> Setting:
    """The setting with its agents and roles. Blocks."""
    tasks = [task for task in workflow.tasks if not task.is_transformer]
    setting = setting.model_copy()
    if models := {task.recommended_model for task in tasks} - {""}:
        setting.recommended = sorted(models.intersection(agents.available()))
    if setting.agent or not all(worker(setting, task) for task in tasks):
        setting.agent = agents.choose(setting.agent)
    with suppress(MinionryError):
        setting.judge = agents.choose(None)
    if setting.judge == catalog.SHELL:
        setting.judge = None

    players: dict[tuple[str, ...], Task] = {}
    for task in tasks:
        if task.is_reviewed and (reviewer(setting, task) or catalog.SHELL) == catalog.SHELL:
            message = f'task "{task.id[:80]}" has a QC review, and there is no agent for it: shell cannot review'
            hint = "name one in qcAgent.agent, install one (minionry doctor), or give the task a check instead"
            raise MinionryError(message, hint, Fault.INVALID)
        players.setdefault(tuple(agents_of(setting, task)), task)
    for needed, task in players.items():
        try:
            agents.require(needed)
        except MinionryError as error:
            raise MinionryError(f'task "{task.id[:80]}": {error.message}', error.hint, error.fault) from error

    parts = [part for task in tasks for part in (task.worker_agent, task.qc_agent) if part]
    names = {part.preamble for part in parts} | {text for t in tasks for text in (t.agent_role_description, t.qc_role)}
    found = ((name, roles.find(home, place.checkout, name)) for name in names)
    setting.roles = {name: role.instructions for name, role in found if role}
    used = (workflow.script_of(task) for task in workflow.tasks if task.is_transformer)
    for language in {each.language for each in used if each.script}:
        scripts.interpreter(language, place.git.environment)
    return setting
