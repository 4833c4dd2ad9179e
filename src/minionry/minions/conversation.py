"""One live minion: the order of its turns, and what starts, pauses and stops them. Lives on the event loop."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from minionry.agents import catalog
from minionry.agents.protocol import Outcome, Reply
from minionry.background import TaskSet, run_until
from minionry.errors import Fault, MinionryError
from minionry.minions import budgets
from minionry.minions.driver import Driver, Manner
from minionry.minions.ledger import Begun
from minionry.minions.records import USER, Comm, CommState, Draft, Minion, State, Turn, TurnState
from minionry.minions.surroundings import Surroundings
from minionry.processes import Environment
from minionry.store.retrying import PAUSE_SECONDS, until_stored

if TYPE_CHECKING:
    from minionry.minions.service import Minions

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")

HALTED = "the user halted everyone. To carry on: minionry comms resume"
_STOPPED = Reply(Outcome.CANCELLED, "", error="it was stopped", hint="send it a message to carry on")
_CUT_OFF = Reply(Outcome.CANCELLED, "", error="a comm interrupted it", hint="minionry comms")
_NOT_AGAIN = Reply(
    Outcome.FAILED,
    "",
    error="the command was interrupted, by a halt or the daemon's death, and was not run again",
    hint="see how far it got, then send it again",
)
_RESUME = (
    "Your last turn was cut short, and the commands that you had running were ended. You may have seen some of what "
    "follows. See how far you got, and finish the task, which was:\n\n"
)


class Conversation:
    def __init__(self, minion: Minion, minions: "Minions", manner: Manner | None = None) -> None:
        self.minion = minion
        self.driver = Driver(minion, minions.services, manner or Manner())
        self.hops = 0  # of the chain of comms that the present turn belongs to
        self.reported_to: set[str] = set()  # by a comm of its own, in the present turn
        self.on_hold: Callable[[str], None] | None = None  # for a caller that cannot wait until it is resumed
        self.knocked = asyncio.Event()  # set when a comm arrives, and when the listener has to go
        self.listener: object | None = None  # the present turn's latest call of wait_for_comms
        self.pivot: int | None = None  # the comm that has interrupted the present turn in order to be read
        self._errands = TaskSet()
        self._minions = minions
        self._ledger = minions.ledger
        self._queue: deque[tuple[Turn, Environment | None]] = deque()
        self._answers: dict[int, asyncio.Future[Reply]] = {}
        self._has_mail = False
        self._most_comms: int | None = None  # for the next prompt, since the last was too long
        self._excused = False  # from its project's halt, by a command of the user's
        self._gate = asyncio.Lock()  # orders queueing against stopping
        self._worker: asyncio.Task[None] | None = None
        self._resting: asyncio.Task[None] | None = None
        self._abort = asyncio.Event()
        self._stopping = False
        self._pause = (minion.error or "paused") if minion.state is State.PAUSED else None

    @property
    def is_busy(self) -> bool:
        return self._worker is not None

    @property
    def is_settled(self) -> bool:
        """Whether nothing more will happen unless somebody sends it something."""
        return not (self._worker or self._queue or self._has_mail or self._errands)

    def is_listening(self, call: object) -> bool:
        """Whether the agent would still read that call's answer. It need not hang up on one that it has dropped."""
        return self.listener is call and self.is_busy and not self._abort.is_set()

    @property
    def up_to(self) -> int | None:
        """The last comm that was sent before the first message that still waits."""
        unread = (turn for turn, _ in self._queue if turn.prompt and turn.state is TurnState.QUEUED)
        return next((turn.after_comm for turn in unread), None)

    async def send(
        self, prompt: str, environment: Environment | None, carrying: Draft | None = None, images: Sequence[str] = ()
    ) -> Turn:
        """Queue a turn. A command of the user's, which brings an environment, also ends a pause."""
        async with self._gate:
            self.require_live()
            if self.minion.agent == catalog.SHELL:
                await self._queue_held_commands(environment)
            turn = await asyncio.to_thread(self._ledger.queue, self.minion, prompt, carrying, images)
            self.take_up(turn, environment)
            if environment:
                self.resume(environment)
            return turn

    async def ask(self, prompt: str, environment: Environment | None) -> Reply:
        """Send, and wait for the turn's end, which comes after its result is stored. Cancelling only stops waiting."""
        answer: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        # The worker cannot run between `send`'s return and this assignment.
        self._answers[(await self.send(prompt, environment)).id] = answer
        return await answer

    async def take_up_held_commands(self) -> None:
        async with self._gate:
            await self._queue_held_commands(None)

    def require_live(self) -> None:
        if self.minion.state is State.ARCHIVED:
            raise MinionryError(f'minion "{self.minion.name}" has been disposed of', "minionry minion new NAME")

    def run_errand(self, work: Coroutine[object, None, _Result]) -> asyncio.Task[_Result]:
        """Work on the minion's behalf that may outlast its turn. Stopping the minion cancels it."""
        errand = self._errands.start(work)
        errand.add_done_callback(lambda _: self._minions.reports.follow_up(self))
        return errand

    def take_up(self, turn: Turn, environment: Environment | None = None) -> None:
        self._queue.append((turn, environment))
        self._wake()

    def knock(self, waking: bool = True) -> None:
        """A comm has been stored for this minion."""
        self.knocked.set()
        if waking:
            self._has_mail = True
            self._wake()

    def receive(self, batch: Sequence[Comm]) -> None:
        """Comms reach it in mid-turn."""
        self.minion.take_tasks(batch)
        self.hops = self._minions.post.hops_after(batch, self.hops)

    async def interrupt(self) -> None:
        """Cancel the present turn, and only that."""
        if self.is_busy:
            self._abort.set()
            self._dismiss_listener()
            await self.driver.cancel()

    async def pause(self, reason: str) -> None:
        """Interrupt the present turn, and hold it and all others until `resume`."""
        async with self._gate:
            if self.minion.state is not State.ARCHIVED:
                self._pause, self._excused = reason, False
                await self._wind_down()
                await self._settle(State.PAUSED, reason)

    def resume(self, environment: Environment | None) -> None:
        """Carry on after a pause. Turns that no command gave an environment get this one."""
        self._excused = True
        if self._pause:
            self._queue = deque((turn, own or environment) for turn, own in self._queue)
            self._pause, self.minion.state, self.minion.error = None, State.IDLE, None
            self._wake(even_for_nothing=True)

    async def stop(self, state: State | None = State.STOPPED) -> None:
        """Cancel the present turn and those that wait, and end the agent's processes. Comms that wait are held."""
        async with self._gate:
            if self.minion.state is State.ARCHIVED:
                return
            self._stopping = True
            try:
                self._errands.cancel()
                await self._wind_down()
                while state and self._queue:
                    await self._end(self._queue.popleft()[0], _STOPPED, CommState.HELD)
                if self._resting:  # it would keep an archived minion in memory, with all that its watchers hold
                    self._resting.cancel()
                await self.driver.close()
                if state:
                    self._pause, self._has_mail = None, False
                    mailroom = self._minions.post.mailroom
                    await asyncio.to_thread(mailroom.shift, self.minion.id, CommState.WAITING, CommState.HELD)
                    await self._settle(state, None)
                    if self.minion.task_givers:
                        await self._minions.reports.send(self, _STOPPED, stopped=True)
            finally:
                self._stopping = False
            self._wake()  # for a comm that came meanwhile
            self._minions.reports.follow_up(self)

    async def unload(self) -> None:
        """An idle agent holds hundreds of megabytes, and its conversation can be loaded again."""
        async with self._gate:
            if not self.is_busy:
                await self.driver.close()

    def _wake(self, even_for_nothing: bool = False) -> None:
        barred = self._pause or self._stopping or self._minions.closing or self.minion.state is State.ARCHIVED
        if self._worker is None and not barred and (self._queue or self._has_mail or even_for_nothing):
            self.minion.state = State.WORKING
            self._has_mail |= not self._queue  # a look that finds no mail records that the minion is idle
            self._worker = asyncio.create_task(self._work())

    def _dismiss_listener(self) -> None:
        self.listener = None
        self.knocked.set()

    async def _queue_held_commands(self, environment: Environment | None) -> None:
        for turn in await asyncio.to_thread(self._ledger.queue_held_commands, self.minion):
            self.take_up(turn, environment)

    async def _wind_down(self) -> None:
        if worker := self._worker:
            await self.interrupt()
            await asyncio.shield(worker)

    async def _settle(self, state: State, error: str | None) -> None:
        self.minion.state, self.minion.error = state, error
        try:
            await asyncio.to_thread(self._ledger.save, self.minion)
        except MinionryError:
            if state is State.ARCHIVED:  # or a second try would take it for done, and a restart bring the minion back
                self.minion.state = State.STOPPED
            raise

    async def _work(self) -> None:
        try:
            while (self._queue or self._has_mail) and not (self._pause or self._stopping):
                self._abort.clear()
                self.pivot = None
                try:
                    await self._next_turn()
                except MinionryError as error:
                    if error.fault is Fault.NO_SPACE and not self.on_hold:
                        await self._wait_for_room(error)
                    else:  # a budget, or broken settings
                        await self._hold(f"{error.message} ({error.hint})", then="minionry comms resume")
                finally:
                    self._minions.slots.give_back(self.minion.id)
        finally:
            self._worker = None
        self._minions.reports.follow_up(self)
        if self._resting:
            self._resting.cancel()
        if self.driver.is_loaded and self.minion.agent != catalog.SHELL:
            self._resting = asyncio.create_task(self._rest())

    async def _next_turn(self) -> None:
        minion, minions = self.minion, self._minions
        settings, is_shell = minions.workspaces.settings(), minion.agent == catalog.SHELL
        by_comm = not self._queue or self._queue[0][0].sender is not None
        if by_comm and minion.project in minions.halted and not self._excused:
            return await self._hold(HALTED)
        if not is_shell:
            await budgets.require_left(self._ledger, settings, minion.project, minion)
        if not is_shell and not catalog.is_builtin(minion.agent, settings):
            if not minions.slots.try_take(minion.id, above := minions.ancestors(minion)):
                await self._settle(State.QUEUED, None)
                await run_until(self._abort, minions.slots.take(minion.id, above))
            if not self.driver.is_loaded and not self._abort.is_set():
                await minions.make_room(settings.max_running_agents)
        if self._abort.is_set():
            return None

        turn, environment = self._queue[0] if self._queue else (None, None)
        minion.state, minion.error, self._has_mail, self.reported_to = State.WORKING, None, False, set()
        # A slash command must be the whole prompt.
        most = 0 if is_shell or (turn and turn.prompt.startswith("/")) else self._most_comms
        around = await self.driver.look_around(environment)
        begun = await asyncio.to_thread(self._ledger.begin, minion, turn, self.up_to, most, self.driver.mask)
        if begun is None:
            minion.state = State.WORKING if self._queue or self._has_mail else State.IDLE
            return None
        if turn:
            self._queue.popleft()
        self._has_mail |= begun.more
        self.hops = begun.turn.hops if begun.turn.prompt else minions.post.hops_after(begun.comms, 0)
        reply = await self._reply_to(begun, around)
        self._dismiss_listener()
        return await self._conclude(begun, reply, environment)

    async def _reply_to(self, begun: Begun, around: Surroundings | BaseException) -> Reply:
        again = begun.turn.state is TurnState.RUNNING
        if again and self.minion.agent == catalog.SHELL:
            return _NOT_AGAIN
        text = (
            _RESUME + (begun.text or "what your last comms asked for.") if again and self.minion.session else begun.text
        )
        try:
            return await self.driver.prompt(text, begun.turn, around, self._abort)
        except MinionryError as error:
            return Reply(Outcome.FAILED, "", error=self.driver.mask(error.message), hint=error.hint)
        except Exception:
            _log.exception("turn %d of minion %s met an unexpected error", begun.turn.id, self.minion.id)
            return Reply(Outcome.FAILED, "", error="Minionry met an unexpected error", hint="see the daemon's log")

    async def _conclude(self, begun: Begun, reply: Reply, environment: Environment | None) -> None:
        self.minion.add(reply.usage)
        cancelled, seen = reply.outcome is Outcome.CANCELLED, self.driver.showed_life
        # The key may only be missing from the environment at hand, as after a restart. The turn waits for one.
        lacks_key = reply.needs_login and environment is None
        too_long = reply.too_long and not seen and bool(begun.comms)
        divisible = too_long and len(begun.comms) + bool(begun.turn.prompt) > 1
        if not self._stopping and (lacks_key or divisible or (cancelled and self._pause)):
            turn = begun.turn.model_copy(update={"state": TurnState.RUNNING}) if cancelled else begun.turn
            self._queue.appendleft((turn, environment))
            if divisible:
                self._most_comms, self.minion.task_givers = len(begun.comms) // 2, begun.earlier_givers
            take_back = partial(self._minions.post.mailroom.shift, self.minion.id, CommState.HANDED, CommState.WAITING)
            await until_stored(f"turn {turn.id}", partial(asyncio.to_thread, take_back), lambda: self._stopping)
            if lacks_key:
                advice = f"Log in ({reply.hint}), or go to a shell that has its key"
                await self._hold(f"{reply.error}. {advice}", then=f"minionry minion resume {self.minion.name}")
            return
        if cancelled:
            reply = replace(_STOPPED if self._stopping else _CUT_OFF, text=reply.text, usage=reply.usage)
        handed = CommState.DELIVERED if seen or reply.outcome is Outcome.COMPLETED else CommState.HELD
        if cancelled and not self._stopping and any(comm.id == self.pivot for comm in begun.comms):
            handed, self._has_mail = CommState.WAITING, True  # it cut off the very turn that was bringing it
        if too_long and not divisible:  # if it were held, it would come before every later prompt and fail that too
            comm, handed = begun.comms[0], CommState.UNDELIVERABLE
            error = f'comm {comm.id} from "{comm.sender_name}" was not delivered: {reply.error}'
            reply = replace(reply, error=error, hint="put the material in a file, and send its path")
            self.minion.owe_report(comm.sender, USER)
        await self._end(begun.turn, reply, handed)

    async def _wait_for_room(self, error: MinionryError) -> None:
        """The pause is only in memory, and ends with the next try."""
        self.minion.state = State.PAUSED
        self.minion.error = f"{error.message} ({error.hint}); it carries on when there is room"
        self._has_mail |= not self._queue
        await run_until(self._abort, asyncio.sleep(PAUSE_SECONDS))

    async def _hold(self, cause: str, then: str | None = None) -> None:
        self._pause = reason = f"{cause}; then: {then}" if then else cause
        if self.on_hold:
            return self.on_hold(cause)
        with suppress(MinionryError):
            await self._settle(State.PAUSED, reason)
            await self._minions.post.tell_user(self, f'minion "{self.minion.name}" is paused: {reason}')
        return None

    async def _end(self, turn: Turn, reply: Reply, handed: CommState) -> None:
        """`handed` is what becomes of the turn's comms."""
        minion, failed = self.minion, reply.outcome is Outcome.FAILED
        minion.error, self._most_comms = reply.error if failed else None, None
        reports = self._minions.reports.due(self, reply, self._stopping)

        async def write() -> None:
            await self.driver.transcript.flush()
            settled = State.STOPPED if self._stopping else State.FAILED if failed else State.IDLE
            minion.state = State.WORKING if (self._queue or self._has_mail) and not self._stopping else settled
            await asyncio.to_thread(self._ledger.end, minion, turn, reply, handed, reports)

        with suppress(MinionryError):
            await until_stored(f"turn {turn.id}", write, give_up=lambda: self._stopping)
        if (answer := self._answers.pop(turn.id, None)) and not answer.done():
            answer.set_result(reply)
        for report in reports:
            self._minions.post.announce(report)

    async def _rest(self) -> None:
        with suppress(MinionryError):
            await asyncio.sleep(self._minions.workspaces.settings().agent_idle_minutes * 60)
            await asyncio.shield(self.unload())
