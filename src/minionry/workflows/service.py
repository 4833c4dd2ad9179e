"""All executions: starting, resuming, cancelling and retrying them. Lives on the event loop."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from minionry.background import TaskSet
from minionry.errors import MinionryError
from minionry.files import delete_folder
from minionry.git import repository
from minionry.processes import Environment
from minionry.store.retrying import until_stored
from minionry.workflows import reading
from minionry.workflows.context import Context, Services, explain, folder_of
from minionry.workflows.format import Workflow
from minionry.workflows.graph import Graph
from minionry.workflows.records import Execution, Status, TaskRecord, TaskState
from minionry.workflows.run import Run
from minionry.workflows.standby import Standby

_CANCEL_SECONDS = 10  # how long a request to cancel waits for the end


class Runner:
    def __init__(self, services: Services) -> None:
        """It takes up what the last daemon left running."""
        self.journal = services.journal
        self.listeners = services.listeners
        self.services = services
        self._runs: dict[str, asyncio.Task[Run]] = {}
        self._standby = Standby(services.store, services.workspaces.home.root, self._find)
        self._seeing_through = TaskSet()
        self._admitting = asyncio.Lock()
        for execution in self.journal.running():
            self._take_up(execution, None)

    def folder(self, execution: Execution) -> Path:
        return folder_of(self.services.workspaces.home.root, execution.id)

    async def start(
        self, execution: Execution, document: Any, workflow: Workflow, environment: Environment | None
    ) -> None:
        tasks = [TaskRecord(number=number, id=task.id, title=task.label) for number, task in enumerate(workflow.tasks)]
        async with self._admitting:
            await self._require_free(execution)
            await asyncio.to_thread(self.journal.add, execution, document, tasks)
            self._take_up(execution, environment, workflow)

    async def retry(self, name: str, environment: Environment | None) -> Execution:
        async with self._admitting:
            execution = await asyncio.to_thread(self.journal.get, name)
            if execution.status is Status.RUNNING:
                raise MinionryError(f"execution {name} is still running", f"minionry workflow wait {name}")
            if execution.status is Status.COMPLETED:
                raise MinionryError(f"execution {name} has nothing to retry", "minionry workflow run FILE")
            await self._require_free(execution)
            execution = await asyncio.to_thread(self.journal.reopen, execution)
            self._take_up(execution, environment)
        self.listeners.wake(name)
        return execution

    async def cancel(self, name: str) -> None:
        """Cancelling one that has ended does nothing."""
        if (loading := self._runs.get(name)) and not (run := await loading).ended.is_set():
            await run.cancel()
            with suppress(TimeoutError):
                await asyncio.wait_for(run.ended.wait(), _CANCEL_SECONDS)

    async def cancel_all(self) -> None:
        await asyncio.gather(*map(self.cancel, list(self._runs)))

    async def delete(self, name: str) -> None:
        """Its records, its deliverables and its private refs go. Its branch stays."""
        async with self._admitting:
            execution = await asyncio.to_thread(self.journal.get, name)
            if execution.status is Status.RUNNING:
                raise MinionryError(f"execution {name} is still running", f"minionry workflow cancel {name}")
            await asyncio.to_thread(self._delete, execution)

    def _delete(self, execution: Execution) -> None:
        git = self.services.workspaces.projects.git(execution.project)
        if execution.setting.base and git.directory.is_dir():
            repository.delete_refs(git, repository.list_refs(git, execution.refs))
        delete_folder(self.folder(execution))
        self.journal.delete(execution)

    async def _require_free(self, execution: Execution) -> None:
        directory = execution.setting.directory
        for other in [] if execution.setting.base else await asyncio.to_thread(self.journal.running):
            if other.setting.directory == directory:
                message = (
                    f"execution {other.id} is running in {directory}, which is no repository and so has room for one"
                )
                raise MinionryError(message, f"minionry workflow wait {other.id}")

    def _take_up(self, execution: Execution, environment: Environment | None, workflow: Workflow | None = None) -> None:
        self._runs[execution.id] = loading = asyncio.create_task(self._load(execution, environment, workflow))
        self._seeing_through.start(self._see_through(execution, loading))

    async def _load(self, execution: Execution, environment: Environment | None, workflow: Workflow | None) -> Run:
        def read() -> tuple[Workflow, Graph, list[TaskState]]:
            known = workflow or reading.read(self.journal.document(execution.id)).require()
            return known, reading.graph_of(known), list(self.journal.statuses(execution.id).values())

        return Run(Context(self.services, execution, environment), *await asyncio.to_thread(read))

    async def _see_through(self, execution: Execution, loading: asyncio.Task[Run]) -> None:
        run = await loading
        with self._standby.needed():
            try:
                await until_stored(f"the start of {execution.id}", self._standby.launch, run.context.stop.is_set)
                from minionry.workflows import engine

                await engine.start(run)
            except Exception as error:
                await run.finish(None if run.context.stop.is_set() else explain(error))
            await run.ended.wait()
        if self._runs.get(execution.id) is loading:
            del self._runs[execution.id]

    async def _find(self, execution: str, round: int) -> Run | None:
        run = await loading if (loading := self._runs.get(execution)) else None
        return run if run and run.execution.round == round and not run.ended.is_set() else None

    def sweep(self) -> None:
        """Drop what DBOS holds of executions that have ended. Blocks."""
        self._standby.sweep(self._runs.__contains__)
