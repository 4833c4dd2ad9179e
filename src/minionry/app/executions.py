"""Workflow executions, joined to the other services."""

import asyncio
from typing import TYPE_CHECKING

from minionry.errors import MinionryError
from minionry.processes import Environment
from minionry.workflows import starting
from minionry.workflows.context import Services
from minionry.workflows.journal import Journal
from minionry.workflows.listeners import Listeners
from minionry.workflows.reading import Reading
from minionry.workflows.records import Execution, Status
from minionry.workflows.service import Runner
from minionry.workspaces.projects import Place
from minionry.workspaces.records import Workspace

if TYPE_CHECKING:
    from minionry.app.services import App


class Executions(Runner):
    def __init__(self, app: "App") -> None:
        """Called on the event loop at the start, when the other services have recovered."""
        self._app = app
        journal, listeners = Journal(app.store), Listeners(app.store)
        crew = app.hosts.make_crew(app.minions, listeners)
        super().__init__(Services(app.store, journal, listeners, app.workspaces, app.minions, self._remove, crew))

    async def offers(self) -> list[list[str]]:
        """The agents of each worker that takes tasks."""
        if offers := [each.agents for each in await asyncio.to_thread(self._app.hosts.roster().all) if each.is_active]:
            return offers
        hint = "minionry workers   (to add one, on its host: minionry worker --name NAME)"
        raise MinionryError("no worker is taking tasks", hint)

    async def execute(self, read: Reading, place: Place, wishes: starting.Wishes, by_command: bool) -> Execution:
        """`by_command` says that the place has the environment of a command of the user's."""
        self._app.hosts.require_daemon()
        workflow = read.require(wishes.name or "the workflow")
        execution = await asyncio.to_thread(starting.plan, self._app.workspaces, workflow, place, wishes)
        execution.notes += read.notes
        await self.start(execution, read.document, workflow, place.git.environment if by_command else None)
        return execution

    async def retry(self, name: str, environment: Environment | None) -> Execution:
        self._app.hosts.require_daemon()
        return await super().retry(name, environment)

    async def close(self) -> None:
        """The daemon is stopping. Called before the minions are stopped. The next daemon carries on."""
        self.listeners.close()

    async def reset(self) -> None:
        """`minionry reset`. Called before the minions and workspaces go."""
        await self.cancel_all()

    def branch_of(self, execution: str) -> tuple[str, str, str | None] | None:
        """The project, branch and target of a finished execution, for landing. None if there is no such one."""
        found = self.journal.find(execution)
        if found and found.status is Status.RUNNING:
            raise MinionryError(f"execution {found.id} is still running", f"minionry workflow wait {found.id}")
        return (found.project, found.branch, found.setting.target) if found and found.branch else None

    async def _remove(self, workspace: Workspace) -> None:
        from minionry.app import removing  # which imports the App

        await removing.remove_workspace(self._app, workspace, force=True)
