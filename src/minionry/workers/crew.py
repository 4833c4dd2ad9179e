"""Seeing each job of a distributed execution through to one result, on whichever worker. Lives on the event loop."""

import asyncio
import secrets
from functools import cached_property, partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from minionry.agents import catalog
from minionry.background import run_until
from minionry.config import project_config
from minionry.errors import MinionryError
from minionry.git.travel import Remote
from minionry.minions import budgets
from minionry.workers.board import Board, Ending, Given
from minionry.workers.records import BEAT_SECONDS, Assignment, Worker, WorkerState
from minionry.workers.roster import notice
from minionry.workers.seats import Wish
from minionry.workers.transfers import PATIENTLY, persistently
from minionry.workflows.context import Cancelled, Context, Tell, explain
from minionry.workflows.records import REFS, Done, Job, Phase, Status, Work

if TYPE_CHECKING:
    from minionry.store.postgres import PostgresStore
    from minionry.workflows.delivery import Sender

_MOST_LOSSES = 5  # or a task that kills its host would go on to kill every other
_STOPPING_SECONDS = 5.0  # for a worker to end a cancelled job
_FOR_WORKERS = {"setup", "teardown", "setup_inputs", "setup_timeout", "check_timeout", "spares", "ports", "skip_lfs"}


class _Round:
    def __init__(self) -> None:
        self.refs: dict[str, asyncio.Future[str]] = {}  # where the remote has each commit
        self.suspects: set[str] = set()
        self.told: set[str] = set()


class Crew:
    def __init__(self, store: "PostgresStore", board: Board) -> None:
        self.board = board
        self._store = store
        self._rounds: WeakKeyDictionary[Context, _Round] = WeakKeyDictionary()

    async def run(self, context: Context, job: Job, tell: Tell) -> Done:
        round = self._rounds.setdefault(context, _Round())
        key = f"{job.execution}-{context.execution.round}-{job.key}"
        refusals: dict[str, str] = {}
        losses, has_begun = 0, not isinstance(job.duty, Work) or job.duty.attempt.number > 1
        if given := await self.board.find(key):
            tell.before()  # the last daemon may have died before it recorded that the task has begun
        while True:
            if given is None or not given[1].done():
                job = await self._completed(context, job, tell)
            while given is None:
                worker = await self._seat(
                    context, Wish(frozenset(job.agents), refusals, round.suspects), tell, has_begun
                )
                if worker is None:
                    raise MinionryError("; ".join(refusals.values()), "see to that, then: minionry workflow retry")
                given = await self._assign(context, key, worker, tell)
            (assignment, pending), given, has_begun = given, None, True
            ending = await self._ending(context, job, assignment, pending)
            if isinstance(ending, Done) and not ending.declined:
                return await self._collect(context, assignment, ending, tell)
            await context.proceed()
            why = f'worker "{assignment.host}" ' + (
                f"could not do it: {ending.attempt.error}" if isinstance(ending, Done) else f"was {ending}"
            )
            if isinstance(ending, Done):
                refusals[assignment.session] = why
                round.suspects.add(assignment.session)
            elif (losses := losses + (ending is WorkerState.LOST)) >= _MOST_LOSSES:
                raise MinionryError(f"{losses} workers were lost while they ran it", "see if it exhausts their memory")
            tell("task-moved", phase=Phase.PREPARING, message=f"{why}, so it goes to another")

    async def finish(self, context: Context) -> None:
        await self.board.clear(context.execution.id)
        try:
            await asyncio.to_thread(self._delete_refs, context)
        except MinionryError as error:
            context.notes[f"its refs stay on the remote until the next distributed run ends: {error.message}"] = None

    async def _completed(self, context: Context, job: Job, tell: Tell) -> Job:
        """With its commits on the remote, and the project's settings as they are now."""
        refs = self._rounds[context].refs
        commits = list(dict.fromkeys(filter(None, (context.execution.setting.base, job.start, job.files))))
        for commit in commits:
            if commit not in refs or (refs[commit].done() and refs[commit].exception()):
                refs[commit] = asyncio.create_task(self._push(context, commit, tell))
            pushed = asyncio.shield(refs[commit])
            await run_until(context.stop, asyncio.wait([pushed]))
            if not pushed.done():
                raise Cancelled
            pushed.result()
        config = await asyncio.to_thread(project_config, context.execution.setting.directory)
        known = {commit: refs[commit].result() for commit in commits}
        return job.model_copy(update={"refs": known, "config": config.model_dump(include=_FOR_WORKERS)})

    async def _push(self, context: Context, commit: str, tell: Tell) -> str:
        ref = context.execution.start_ref(commit)
        await persistently(
            partial(_remote(context).push, commit, ref), PATIENTLY, context.stop, partial(self._hold_up, tell)
        )
        return ref

    async def _seat(self, context: Context, wish: Wish, tell: Tell, is_urgent: bool) -> Worker | None:
        seats, minions = self.board.seats, context.services.minions
        seats.ask(wish, is_urgent)
        try:
            while not wish.seat.done():
                await run_until(context.stop, asyncio.wait([wish.seat], timeout=2 * BEAT_SECONDS))
                await context.proceed()
                if not seats.able(wish.agents):
                    self._hold_up(tell, f"it waits for a worker that has {' and '.join(sorted(wish.agents))}")
            while True:
                await context.proceed()
                try:
                    if wish.agents != {catalog.SHELL}:
                        await budgets.require_left(minions.ledger, minions.limits(), context.execution.project)
                    return wish.seat.result()
                except budgets.OverBudgetError as error:
                    self._hold_up(tell, f"it waits, since {explain(error)}")
                    await run_until(context.stop, asyncio.sleep(BEAT_SECONDS))
        except BaseException:
            seats.withdraw(wish)
            raise

    def _hold_up(self, tell: Tell, message: str) -> None:
        """Once for all the tasks that it concerns, and without counting this one as begun."""
        if message not in (told := self._rounds[tell.context].told):
            told.add(message)
            Tell(tell.context, about=tell.about)("task-paused", message=message)

    async def _assign(self, context: Context, key: str, worker: Worker, tell: Tell) -> Given | None:
        assignment = Assignment(
            id=secrets.token_hex(8),
            key=key,
            execution=context.execution.id,
            project=context.execution.project,
            host=worker.name,
            session=worker.session,
            task=tell.task,
            about=tell.about,
        )
        given = None
        try:
            if given := await self.board.assign(assignment):
                await tell("task-assigned", host=worker.name, message=f'It runs on the worker "{worker.name}"')
            return given
        finally:
            if given is None:
                self.board.seats.release(worker.session)

    async def _ending(
        self, context: Context, job: Job, assignment: Assignment, pending: asyncio.Future[Ending]
    ) -> Ending:
        if not pending.done():
            await asyncio.to_thread(self._send, assignment, job)
            await run_until(context.stop, asyncio.wait([pending]))
        if not pending.done():
            await self.board.cancel(assignment)
            await asyncio.wait([pending], timeout=_STOPPING_SECONDS)
            await self.board.revoke([assignment], WorkerState.STOPPED)
        return await pending

    def _send(self, assignment: Assignment, job: Job) -> None:
        self._sender.send(assignment.host, assignment.id, job)
        self._store.rows(notice(assignment.session))

    @cached_property
    def _sender(self) -> "Sender":
        from minionry.workflows.delivery import Sender

        return Sender(self._store.engine)

    async def _collect(self, context: Context, assignment: Assignment, done: Done, tell: Tell) -> Done:
        done.attempt.host, refs = assignment.host, self._rounds[context].refs
        if (commit := done.attempt.commit) and (ref := done.ref):
            fetch = partial(_remote(context).fetch, {commit: ref})
            await persistently(fetch, PATIENTLY, context.stop, partial(self._hold_up, tell))
            refs[commit] = asyncio.Future()
            refs[commit].set_result(ref)
        return done

    def _delete_refs(self, context: Context) -> None:
        """Also those that were left of earlier executions. Another daemon's are not ours to judge."""
        remote, journal = _remote(context), context.services.journal
        found = {ref: ref.split("/")[3] for ref in remote.refs(REFS)}
        ours = filter(None, map(journal.find, set(found.values())))
        ended = {each.id for each in ours if each.status is not Status.RUNNING or each.id == context.execution.id}
        remote.delete([ref for ref, execution in found.items() if execution in ended])


def _remote(context: Context) -> Remote:
    """From the checkout, against which git resolves a relative address."""
    setting, git = context.execution.setting, context.git
    return Remote(git.at(setting.directory), setting.remote or "", git.directory)
