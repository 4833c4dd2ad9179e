"""One conversation with an ACP agent, across as many processes as it takes."""

import asyncio
import base64
import math
import subprocess
from collections.abc import Sequence

from acp import RequestError

from minionry.agents.acp import claude, opencode, team
from minionry.agents.acp.link import AUTH_REQUIRED, Json, Link, explain, table, tables
from minionry.agents.acp.report import NO_ANSWER, Report
from minionry.agents.acp.session import can_reopen, open_session
from minionry.agents.child import Child, require_directory
from minionry.agents.protocol import Image, Launch, Option, Outcome, Reply, Usage
from minionry.agents.recipes import Recipe, locate, login_hint
from minionry.agents.turn import OVERFLOW
from minionry.background import run_until
from minionry.errors import MinionryError
from minionry.processes import Environment

START_SECONDS = 120.0  # many agents may be starting at once on a small machine
_CANCEL_SECONDS = 0.6


class AcpAgent:
    def __init__(self, recipe: Recipe, launch: Launch) -> None:
        self._recipe = recipe
        self._launch = launch
        self._one_turn = asyncio.Lock()
        self._stop = asyncio.Event()
        self._link: Link | None = None
        self._directory: tuple[int, int] | None = None  # the device and inode that the process runs in
        self._open: str | None = None  # the session that the process has open
        # Agents store a session only once it has content, so an id given out earlier might never load again.
        self._stored = launch.session
        self._listener: Report | None = None  # None between turns, and while history is replayed
        self._total: float | None = None  # the agent's figure, in dollars, for the whole conversation
        self._billed = launch.dollars_spent if launch.session else 0.0

    async def prompt(self, text: str, images: Sequence[Image] = ()) -> Reply:
        async with self._one_turn:
            self._stop = asyncio.Event()
            report = Report(self._recipe, self._launch, self._announce)
            outcome, error, needs_login = Outcome.FAILED, None, False
            try:
                outcome = await self._turn(text, images, report)
            except RequestError as refusal:
                error = self._explain(refusal)
                if needs_login := _needs_login(refusal):
                    await self._end()  # a new process sees a new login
            except MinionryError as failure:
                error = failure
            except BaseException:
                await self._end()
                raise
            finally:
                self._listener = None
                await report.withdraw_questions()
            if self._link and not (self._link.alive and self._open and self._stored):
                await self._end()
            if outcome is not Outcome.COMPLETED:
                await report.fail_open_calls()
            usage = Usage(report.input_tokens, report.output_tokens, self._bill())
            words = await report.text.finish()
            if error:
                too_long = bool(OVERFLOW.search(error.message))
                return Reply(Outcome.FAILED, words, usage, error.message, error.hint, needs_login, too_long)
            return Reply(outcome, words, usage)

    async def cancel(self) -> None:
        self._stop.set()

    async def close(self) -> None:
        self._stop.set()
        async with self._one_turn:
            await self._end()

    async def _turn(self, text: str, images: Sequence[Image], report: Report) -> Outcome:
        await run_until(self._stop, self._get_ready())
        if self._stop.is_set():
            return Outcome.CANCELLED
        link = self._link
        assert link is not None
        instructions = self._launch.instructions if self._stored is None else ""
        prompt = [{"type": "text", "text": f"{instructions}\n\n{text}" if instructions else text}]
        if images and not table(link.capabilities, "promptCapabilities").get("image"):
            raise MinionryError(f"{self._recipe.name} takes no images", "send the message without them")
        for image in images:
            prompt.append(
                {"type": "image", "mimeType": image.media_type, "data": base64.b64encode(image.content).decode()}
            )
        self._listener = report
        answer = asyncio.create_task(link.request("session/prompt", sessionId=self._open, prompt=prompt))
        try:
            await run_until(self._stop, asyncio.wait((answer,)))
            if self._stop.is_set():
                await self._interrupt(link, answer, report)
                return Outcome.CANCELLED
            await asyncio.to_thread(require_directory, self._launch.directory)
            # A slash command may rightly have nothing to say.
            report.conclude(answer.result(), may_be_silent=text.startswith("/"))
            return Outcome.COMPLETED
        finally:
            if not answer.cancel() and not answer.cancelled():
                answer.exception()  # or asyncio would log it as never seen

    async def _interrupt(self, link: Link, answer: asyncio.Task[Json], report: Report) -> None:
        await link.notify("session/cancel", sessionId=self._open)
        await report.withdraw_questions()
        await asyncio.wait((answer,), timeout=_CANCEL_SECONDS)
        obeyed = answer.done() and answer.exception() is None
        if obeyed:
            report.count_turn(answer.result())
        # Even agents that obey leave their commands running. One that cannot reopen would lose the conversation.
        if can_reopen(link) or not obeyed:
            await self._end()

    async def _get_ready(self) -> None:
        try:
            async with asyncio.timeout(START_SECONDS):
                directory = await asyncio.to_thread(require_directory, self._launch.directory)
                if not (self._link and self._link.alive and directory == self._directory):
                    await self._end()
                    self._directory = directory
                    await self._start()
        except TimeoutError:
            what = f"was not ready after {START_SECONDS:g} seconds"
            if self._link:
                raise self._link.failure(what) from None
            raise MinionryError(f"{self._recipe.name} {what}", "minionry doctor") from None

    async def _start(self) -> None:
        launch, recipe = self._launch, self._recipe
        environment: Environment = {**launch.environment, **recipe.env}
        command = await asyncio.to_thread(locate, recipe, environment)
        environment = await asyncio.to_thread(team.environment, recipe, launch, environment)
        if recipe.name == "opencode":
            environment = await opencode.asking_environment(command, launch, environment)
        if recipe.name == "claude" and self._stored:
            saved = await asyncio.to_thread(claude.saved_dollars, self._stored, environment)
            self._billed = min((known for known in (saved, self._billed) if known is not None), default=None)
        child = await Child.start(command, launch.directory, environment, stdin=subprocess.PIPE)
        self._link = link = Link(recipe, child, self._on_update, self._on_permission)
        await launch.on_process(child.tree)
        await link.initialize()
        self._open = await open_session(link, launch, self._stored)

    async def _end(self) -> None:
        link, self._open = self._link, None
        if link:
            await link.end()
            self._link = None

    async def _announce(self) -> None:
        if self._stored is None and self._open:
            self._stored = self._open
            await self._launch.on_session(self._open)

    async def _on_update(self, update: Json) -> None:
        match update:
            case {"cost": {"amount": int(amount) | float(amount), "currency": "USD"}} if math.isfinite(amount):
                if self._listener is None and self._open is None:
                    self._billed = amount  # said while reopening, which is better than our own sum
                else:
                    self._total = amount
            case {"sessionUpdate": "available_commands_update"} if self._launch.on_offer:
                listed = tables(update, "availableCommands")
                commands = [Option(str(each.get("name")), str(each.get("description", ""))[:200]) for each in listed]
                await self._launch.on_offer({"commands": commands})
        if self._listener:
            await self._listener.take(update)

    async def _on_permission(self, request: Json) -> Json:
        return await self._listener.ask(request) if self._listener else NO_ANSWER

    def _bill(self) -> float | None:
        """What the conversation's total has grown by since it was last billed."""
        total, billed, self._total = self._total, self._billed, None
        if total is None:
            return None
        self._billed = total
        if billed is None:
            return None
        growth = round(total - billed, 9)
        return growth if growth >= 0 else total  # a lower total: the agent has begun to count again

    def _explain(self, error: RequestError) -> MinionryError:
        name, words = self._recipe.name, explain(error)
        if _needs_login(error):
            hint = login_hint(self._recipe, self._launch.environment)
            return MinionryError(f"{name} is not logged in, or its key was refused: {words}", hint)
        return MinionryError(f"{name} failed: {words}", "send the message again once that is put right")


def _needs_login(error: RequestError) -> bool:
    # Gemini and Qwen pass on the model's HTTP status instead.
    return error.code in (AUTH_REQUIRED, 401) or explain(error).startswith("401 ")
