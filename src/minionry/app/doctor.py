"""What is installed and set up, and the command that fixes what is not."""

import shutil
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from minionry.agents import catalog
from minionry.agents.catalog import Diagnosis
from minionry.app.health import settings_or_defaults
from minionry.app.services import App
from minionry.errors import MinionryError
from minionry.git.run import Git
from minionry.processes import Environment, clean_environment
from minionry.terminals import tmux


class Finding(BaseModel):
    name: str
    ok: bool
    detail: str
    fix: str | None = None
    optional: bool = False  # everything else works without it


class Report(BaseModel):
    ok: bool  # no check failed; a missing agent or tmux is no failure
    checks: list[Finding]
    agents: list[Diagnosis]


def examine(app: App, directory: str | None, given: Environment | None) -> Report:
    environment = app.projects.environment(None) if given is None else clean_environment(given)

    def settings() -> str:
        app.workspaces.settings()
        return app.home.config + ("" if Path(app.home.config).exists() else " (not there: the defaults apply)")

    def disk() -> str:
        free, least = shutil.disk_usage(app.home.root).free / 1e9, settings_or_defaults(app).min_free_gb
        if free < least:
            raise MinionryError(f"only {free:.1f} GB free in {app.home.root}", "minionry trash empty")
        return f"{free:.0f} GB free in {app.home.root}"

    def project() -> str:
        place = app.projects.open(directory or "", given)
        for command in app.projects.untrusted(place.project.id, place.config):
            app.projects.require_trust(place.project.id, place.config, command.kind)
        return str(place.checkout) + ("" if place.location else " (no git repository: workspaces need one)")

    checks = [_check("git", Git(Path("/"), environment).version), _check("settings", settings), _check("disk", disk)]
    checks += [_check("project", project)] if directory else []
    terminals = _check("tmux", lambda: tmux.version(tmux.find(environment))).model_copy(update={"optional": True})
    agents = catalog.diagnose(settings_or_defaults(app), environment)
    return Report(ok=all(check.ok for check in checks), checks=[*checks, terminals], agents=agents)


def _check(name: str, look: Callable[[], str]) -> Finding:
    try:
        return Finding(name=name, ok=True, detail=look())
    except MinionryError as error:
        return Finding(name=name, ok=False, detail=error.message, fix=error.hint)
