"""One candidate's try at a task: the worker, then the check, then the review. Lives on the event loop."""

import asyncio
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from minionry.agents.catalog import SHELL
from minionry.agents.turn import MAX_REPLY_CHARACTERS
from minionry.config import project_config
from minionry.errors import MinionryError
from minionry.workflows import casting, prompts, scripts, turns
from minionry.workflows.bench import Bench
from minionry.workflows.context import Context, Crew, Tell
from minionry.workflows.deliverables import file_name
from minionry.workflows.format import Task, Workflow
from minionry.workflows.records import Attempt, Job, Phase, TaskRecord, Work
from minionry.workflows.sites import Site
from minionry.workspaces import commands


@dataclass(frozen=True)
class Brief:
    """What all the candidates of one attempt are given."""

    task: Task
    inputs: Sequence[TaskRecord]
    feedback: str | None  # why the attempt before failed
    has_readers: bool  # other tasks get its output


class Try:
    """`attempt` and `output` fill in as it goes, so that they hold what there is however it ends."""

    def __init__(self, context: Context, brief: Brief, attempt: Attempt, tell: Tell) -> None:
        self.attempt = attempt
        self.output = ""
        self._context = context
        self._setting = context.execution.setting
        self._brief = brief
        self._task = brief.task
        self._tell = tell
        self._agent = casting.worker(self._setting, brief.task)
        self._clock = turns.Clock(brief.task.timeout)

    async def transform(self, workflow: Workflow) -> None:
        self._tell("worker-start", phase=Phase.WORKER, message="The transformer is running")
        done = await scripts.transform(self._context, workflow, self._task, self._brief.inputs)
        self.output, self.attempt.log, self.attempt.error = done.output, done.log, done.error
        self._tell("worker-complete", phase=Phase.WORKER, message=done.error or "The transformer has finished")

    async def delegate(self, crew: Crew, record: TaskRecord) -> None:
        """Have a worker do what `work` does."""
        brief, attempt, execution = self._brief, self.attempt, self._context.execution
        inputs = [each.number for each in brief.inputs]
        job = Job(
            execution=execution.id,
            key=f"{record.number}-{attempt.number}-{attempt.candidate}",
            agents=casting.agents_of(self._setting, brief.task),
            start=record.base or "",
            files=record.result,
            duty=Work(
                task=record.number,
                attempt=attempt,
                inputs=inputs,
                feedback=brief.feedback,
                has_readers=brief.has_readers,
            ),
        )
        done = await crew.run(self._context, job, self._tell)
        self.attempt, self.output = done.attempt, done.output

    async def work(self, site: Site) -> None:
        attempt, task = self.attempt, self._task
        attempt.error = await self._run_worker(site)
        # From here on the result is a commit, which neither the check nor the reviewer can change.
        is_accepted = not (attempt.error or task.check or task.is_reviewed)
        attempt.commit = await asyncio.to_thread(site.seal, task.label, is_accepted)
        attempt.error = attempt.error or site.omission
        self._tell("worker-complete", phase=Phase.WORKER, message=attempt.error or "The worker has finished")
        if task.check and not attempt.error:
            attempt.error = await self._check(site)
        if task.is_reviewed and not attempt.error:
            attempt.error = await self._review(site)

    def _directory(self, site: Site) -> Path:
        if not (directory := site.git.directory / self._setting.folder).is_dir():
            hint = "commit that folder, or run the workflow at the top of the repository"
            raise MinionryError(f"the task's files have no folder {self._setting.folder or directory}", hint)
        return directory

    async def _run_worker(self, site: Site) -> str | None:
        task, brief, context = self._task, self._brief, self._context
        with ExitStack() as files:
            if self._agent == SHELL:
                prompt = task.instructions.replace("\r\n", "\n")
                variables = await asyncio.to_thread(self._hand_over, files)
            else:
                prompt, variables = prompts.for_worker(task, brief.inputs, brief.feedback), None
            role = casting.worker_role(self._setting, task)
            turn = turns.Turn(task.id, self._agent, role, self._directory(site), prompt, variables, task.max_tool_calls)
            site.disturb()
            opening = ("worker-start", {"phase": Phase.WORKER, "message": f"{self._agent} is working"})
            reply, self.attempt.worker_id = await turns.take(context, turn, self._clock, self._tell, opening)
        self.output = reply.text
        if (failure := turns.failure_of(reply)) is None:
            # Only a reply with its middle left out, and a note in its place, is longer than the limit.
            if brief.has_readers and len(reply.text) > MAX_REPLY_CHARACTERS:
                return (
                    f"its output is over {MAX_REPLY_CHARACTERS:,} characters, so later tasks would not get all of it. "
                    "Write data to a file, which they get whole, and print less"
                )
            return None
        detail = self.output[-2000:].strip() if self._agent == SHELL else reply.hint
        return f"{failure}:\n{detail}" if detail else failure

    def _hand_over(self, files: ExitStack) -> dict[str, str]:
        """A command gets other tasks' words as files, so that none of them is ever run."""
        folder = Path(files.enter_context(tempfile.TemporaryDirectory(prefix="minionry-", ignore_cleanup_errors=True)))
        for each in self._brief.inputs:
            (folder / file_name(each.id)).write_bytes(each.output.encode())
        return {
            "MINIONRY_INPUTS": str(folder),
            "MINIONRY_EXECUTION": self._context.execution.id,
            "MINIONRY_TASK": self._task.id,
            "MINIONRY_ATTEMPT": str(self.attempt.number),
            "MINIONRY_CANDIDATE": str(self.attempt.candidate),
            "MINIONRY_FEEDBACK": (self._brief.feedback or "").replace("\0", "")[:20_000],
        }

    async def _check(self, site: Site) -> str | None:
        text, clock, loop = self._task.check, self._clock, asyncio.get_running_loop()
        self._tell("check-start", phase=Phase.CHECK, message=text)
        limit = (await asyncio.to_thread(project_config, self._setting.directory)).check_timeout
        site.disturb()
        git, began = site.git.at(self._directory(site)), loop.time()
        seconds = round(max(min(clock.left, limit), 0.1), 1)
        finished = await turns.run_command(self._context, git, commands.shell(git, text), seconds, confined=True)
        clock.left -= loop.time() - began
        self.attempt.log = finished.output
        error = finished.report(f"the check ({text})") if finished.failure else None
        self._tell("check-complete", phase=Phase.CHECK, passed=not error, message=error or "The check has passed")
        return error

    async def _review(self, site: Site) -> str | None:
        task, attempt, setting = self._task, self.attempt, self._setting
        asked = task.instructions if self._agent == SHELL else prompts.instructions(task, self._brief.inputs)
        agent, tools = casting.reviewer(setting, task) or "", isinstance(site, Bench)
        prompt = prompts.for_reviewer(task, asked, self.output, await asyncio.to_thread(site.diff), tools)
        with ExitStack() as files:
            if isinstance(site, Bench):
                if task.check and attempt.commit:
                    await asyncio.to_thread(site.restore, attempt.commit)
                site.disturb()
                directory = self._directory(site)
            else:  # nothing could undo a change to the user's own directory
                directory = files.enter_context(turns.empty_folder(self._context.services.workspaces.home))
            role = casting.reviewer_role(setting, task)
            turn = turns.Turn(f"qc {task.id}", agent, role, directory, prompt, None, task.max_tool_calls, tools)
            opening = ("qc-start", {"phase": Phase.QC, "message": f"{agent} is reviewing"})
            reply, attempt.reviewer_id = await turns.take(self._context, turn, self._clock, self._tell, opening)
        error: str | None
        if failure := turns.failure_of(reply):
            error = f"the review did not finish: {failure}"
        elif (verdict := prompts.verdict_in(reply.text)) is None:
            error = "the reviewer gave no verdict"
        else:
            attempt.verdict = verdict
            error = None if verdict.passed else f"it failed its review (score {verdict.score:g})\n{verdict.report()}"
        self._announce(error)
        return error and error.strip()

    def _announce(self, error: str | None) -> None:
        verdict = self.attempt.verdict
        gap = {
            "feedback": verdict.feedback if verdict else error,
            "issues": verdict.issues if verdict else [],
            "requiredFixes": verdict.required_fixes if verdict else [],
        }
        message = error.partition("\n")[0] if error else "It passed its review"
        outcome = {"passed": not error, "score": verdict.score if verdict else 0, **({"gap": gap} if error else {})}
        self._tell("qc-complete", phase=Phase.QC, message=message, **outcome)
