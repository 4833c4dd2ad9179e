"""What is recorded about executions and their tasks."""

from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from minionry.config import Permissions

REFS = "refs/minionry/executions"


class Status(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class TaskState(StrEnum):
    PENDING = "pending"
    EXECUTING = "executing"
    COMPLETED = "completed"
    FAILED = "failed"
    SKIPPED = "skipped"

    @property
    def is_settled(self) -> bool:
        return self not in (TaskState.PENDING, TaskState.EXECUTING)


class Phase(StrEnum):
    """What an executing task is doing."""

    PREPARING = "preparing"  # its starting commit and its workspace
    RESOLVING = "resolving"  # a conflict between the tasks that it waited for
    WORKER = "worker"
    CHECK = "check"
    QC = "qc"


class Record(BaseModel):
    """Every daemon imports these, and most never use them."""

    model_config = ConfigDict(defer_build=True)


class Shown(Record):
    """The workflow routes spell their fields as workflow files do."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, json_schema_serialization_defaults_required=True
    )


class Verdict(Shown):
    passed: bool
    score: float
    feedback: str = ""
    issues: list[str] = []
    required_fixes: list[str] = []

    def report(self) -> str:
        lists = (("Issues", self.issues), ("Required fixes", self.required_fixes))
        parts = ["\n- ".join([f"{heading}:", *entries]) for heading, entries in lists if entries]
        return "\n".join(filter(None, [self.feedback, *parts]))


class Setting(Record):
    """Where and how an execution runs."""

    directory: Path  # the user's checkout or, without a repository, where the tasks run
    folder: str = ""  # where in a workspace the agents start
    base: str | None = None  # None without a repository
    target: str | None = None
    jobs: int
    agent: str | None = None  # for tasks that name none
    judge: str | None = None  # it reviews and resolves conflicts where `shell` works
    permissions: Permissions
    recommended: list[str] = []  # those of the recommended models that name an agent
    roles: dict[str, str] = {}  # the text of each role that the workflow names, as it was at the start
    remote: str | None = None  # if its tasks run on workers: the git remote through which their code travels
    address: str | None = None  # that remote's, without credentials


class Execution(Record):
    id: str
    project: str
    name: str
    setting: Setting
    status: Status = Status.RUNNING
    round: int = 1  # each retry is another
    cancelling: bool = False
    branch: str | None = None
    error: str | None = None  # what went wrong apart from any task
    notes: list[str] = []
    after: int = 0  # the present round's events all come after this one
    started: float
    ended: float | None = None

    @property
    def refs(self) -> str:
        return f"{REFS}/{self.id}"

    def start_ref(self, commit: str) -> str:
        """It holds a commit from which a task starts."""
        return f"{self.refs}/starts/{commit}"


class Attempt(Shown):
    """One candidate's try at a task."""

    number: int
    candidate: int = 1
    kept: bool = Field(default=False, description="It was the best of its attempt's candidates.")
    error: str | None = Field(default=None, description="Why it failed; null if it passed.")
    verdict: Verdict | None = None
    commit: str | None = None
    worker_id: str | None = Field(default=None, description="The minion whose events are the worker's transcript.")
    reviewer_id: str | None = None
    host: str | None = Field(default=None, description="The worker that it ran on; null for the daemon's machine.")
    log: str = Field(default="", description="The end of what the check or the transformer printed.")


class TaskRecord(Shown):
    number: int
    id: str
    title: str
    state: TaskState = TaskState.PENDING
    phase: Phase | None = None
    minion_id: str | None = Field(default=None, description="The minion that started on it last.")
    host: str | None = Field(default=None, description="The worker that it was given to last.")
    base: str | None = Field(default=None, description="The commit that it started from.")
    result: str | None = Field(default=None, description="The commit of its latest attempt.")
    error: str | None = Field(default=None, description="Why it failed or, while it runs, why its last attempt did.")
    attempts: list[Attempt] = Field(default=[], description="Those that have ended.")
    started: float | None = None
    ended: float | None = None
    output: str = ""

    @property
    def latest(self) -> Attempt | None:
        return next((attempt for attempt in reversed(self.attempts) if attempt.kept), None)


class Work(Record):
    """One candidate's try at a task."""

    task: int
    attempt: Attempt
    inputs: list[int]
    feedback: str | None
    has_readers: bool


class Resolution(Record):
    agent: str
    prompt: str
    files: list[str]
    message: str
    seconds: float | None


class Job(Record):
    """What a worker is asked to do, in a workspace at `start` with the files of `files` laid over it."""

    execution: str
    key: str  # the same when a daemon asks again after a crash
    agents: list[str]
    start: str
    files: str | None
    duty: Work | Resolution
    refs: dict[str, str] = {}  # where the remote has each commit
    config: dict[str, Any] = {}  # what a worker needs of the project's settings


class Done(Record):
    attempt: Attempt
    output: str = ""
    ref: str | None = None  # where the remote has its commit, unless that is one that it was given
    declined: bool = False  # the worker could not do it, for the reason in the attempt's error, and another may


class Deliverable(Shown):
    filename: str
    size: int
    mime_type: str


class Problem(Shown):
    task: str | None = None
    field: str | None = None
    message: str

    def __str__(self) -> str:
        where = ", ".join(filter(None, (self.task and f'task "{self.task[:80]}"', self.field)))
        return f"{where}: {self.message}" if where else self.message
