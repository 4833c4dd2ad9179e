"""How a job reaches a worker: as a DBOS workflow on that worker's queue.

DBOS limits each queue alike on every host, and a process cannot change the queues that it serves. So the daemon, which
knows each worker's agents and room, chooses the queue.
"""

import contextvars
from collections.abc import Awaitable, Callable
from typing import Any

from dbos import DBOS, EnqueueOptions
from sqlalchemy import Engine

from minionry.workflows import launching
from minionry.workflows.launching import WORKER
from minionry.workflows.records import Job

Perform = Callable[[str, Job], Awaitable[None]]  # given the assignment's id
_perform: Perform


def queue_of(worker: str) -> str:
    return f"tasks@{worker}"


class Sender:
    def __init__(self, database: Engine) -> None:
        self._client = launching.client(database, WORKER)

    def send(self, worker: str, assignment: str, job: Job) -> None:
        """Sending it again does nothing. Blocks."""
        options = EnqueueOptions(
            workflow_name="job",
            queue_name=queue_of(worker),
            workflow_id=f"{job.execution}-job-{assignment}",
            app_version=WORKER.version,
        )
        # Outside the step that calls this, or DBOS would take it for a part of that.
        contextvars.Context().run(self._client.enqueue, options, assignment, job.model_dump(mode="json"))


def receive(database: Engine, worker: str, session: str, perform: Perform) -> None:
    """Call it on the event loop. A new session recovers nothing, since the daemon has moved the last one's jobs."""
    global _perform
    _perform = perform
    launching.launch(database, WORKER, queue_of(worker), session)


def wake(worker: str) -> None:
    DBOS.wake_queue(queue_of(worker))


@DBOS.workflow(name="job")
async def _job(assignment: str, job: dict[str, Any]) -> None:
    await _perform(assignment, Job.model_validate(job))
