"""Whether each agent is installed and logged in, and what to type if it is not."""

from dataclasses import dataclass

from minionry.agents.recipes import locate, names, recipe_for
from minionry.config import UserConfig
from minionry.errors import MinionryError
from minionry.processes import Environment


@dataclass(frozen=True)
class Diagnosis:
    name: str
    installed: bool
    logged_in: bool | None  # None: there is no way to tell without a prompt
    detail: str
    fix: str | None


def diagnose(config: UserConfig, environment: Environment) -> list[Diagnosis]:
    return [_diagnose(name, config, environment) for name in names(config)]


def _diagnose(name: str, config: UserConfig, environment: Environment) -> Diagnosis:
    try:
        command = locate(recipe_for(name, config), environment)
    except MinionryError as error:
        return Diagnosis(name, False, None, error.message, error.hint)
    return Diagnosis(name, True, None, command[0], None)
