"""The loop: ask the model, carry out its calls, and ask again until it has finished.

It uses pydantic-ai's direct requests and not its Agent, so that every step is saved before the next one starts.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai.messages import ModelResponse, ToolCallPart

from minionry.agents.builtin import team, tools
from minionry.agents.builtin.asking import Asker, Meter, TooLongError
from minionry.agents.builtin.calls import carry_out
from minionry.agents.builtin.context import CHARACTERS_PER_TOKEN
from minionry.agents.builtin.endpoint import NoKeyError, resolve
from minionry.agents.builtin.folder import Folder
from minionry.agents.builtin.history import History
from minionry.agents.builtin.instructions import instructions
from minionry.agents.builtin.models import model_for
from minionry.agents.builtin.workbench import Workbench
from minionry.agents.child import require_directory
from minionry.agents.protocol import Image, Launch, Outcome, Reply, ToolStatus
from minionry.agents.turn import ReplyText
from minionry.background import run_until
from minionry.config import AgentConfig, UserConfig
from minionry.errors import MinionryError, count
from minionry.sandbox import without_model_keys

_MAX_RESULT = 30_000
_WINDOW_SHARE = 0.8  # the rest is for the answer
_PER_TOOL = 400  # about the characters of one definition
_UNFINISHED = {
    "length": ("the model's answer was cut off at its token limit", "ask for less at a time"),
    "content_filter": ("the model refused to answer", "reword the message"),
    "error": ("the model's server reported an error in mid-answer", "send the message again"),
}


class BuiltinAgent:
    def __init__(self, name: str, settings: UserConfig, launch: Launch) -> None:
        self._name = name
        self._table = settings.agents.get(name) or AgentConfig()
        self._settings = settings
        self._launch = launch
        self._history = History(launch.home, launch.session)
        self._announced = launch.session is not None
        self._saving: asyncio.Task[None] | None = None
        self._one_turn = asyncio.Lock()
        self._stop = asyncio.Event()

    async def prompt(self, text: str, images: Sequence[Image] = ()) -> Reply:
        async with self._one_turn:
            self._stop = asyncio.Event()
            meter, finished = Meter(ReplyText(self._launch)), asyncio.Event()

            async def work() -> None:
                await self._turn(text, images, meter)
                finished.set()

            try:
                await run_until(self._stop, work())
            except MinionryError as error:
                reply = Reply(Outcome.FAILED, await meter.text.finish(), meter.usage, error.message, error.hint)
                return replace(
                    reply, needs_login=isinstance(error, NoKeyError), too_long=isinstance(error, TooLongError)
                )
            outcome = Outcome.COMPLETED if finished.is_set() else Outcome.CANCELLED
            return Reply(outcome, await meter.text.finish(), meter.usage)

    async def cancel(self) -> None:
        self._stop.set()

    async def close(self) -> None:
        self._stop.set()
        async with self._one_turn:
            pass  # no process outlives a turn

    async def _turn(self, text: str, images: Sequence[Image], meter: Meter) -> None:
        if not text.strip():
            raise MinionryError("the message is empty", "say what the agent should do")
        bench, asker = await self._get_ready(meter)
        history = self._history
        history.add_prompt(text, images)
        prompt = history.messages[-1]
        try:
            await self._work(bench, asker)
        except MinionryError as error:
            # A prompt that the model cannot take would block every later one. One without a key is sent again.
            if history.messages[-1] is prompt and (images or isinstance(error, TooLongError | NoKeyError)):
                history.messages.pop()
            raise
        finally:
            await self._save()

    async def _work(self, bench: Workbench, asker: Asker) -> None:
        offered, made = [tool.name for tool in asker.tools], 0
        while True:
            response = await asker.ask()
            if response.finish_reason in _UNFINISHED:
                raise MinionryError(*_UNFINISHED[response.finish_reason])
            if not response.tool_calls:
                if not (made or asker.meter.spoke):
                    raise MinionryError("the model said nothing and did nothing", "send the message again")
                return
            for index, part in enumerate(response.tool_calls):
                if (made := made + 1) > self._table.max_tool_calls:
                    raise self._capped(response.tool_calls[index:])
                await self._save()
                await asyncio.to_thread(require_directory, self._launch.directory)
                call = await carry_out(part, bench, offered)
                self._history.add_result(part, call.output, failed=call.status is ToolStatus.FAILED)
            await self._save()

    def _capped(self, refused: list[ToolCallPart]) -> MinionryError:
        for part in refused:
            self._history.add_result(part, "this was not run: the turn had used all its tool calls", failed=True)
        return MinionryError(
            f"it was stopped after {count(self._table.max_tool_calls, 'tool call')} in one turn",
            f"send it a message to carry on, or raise max_tool_calls under [agents.{self._name}] in config.toml",
        )

    async def _get_ready(self, meter: Meter) -> tuple[Workbench, Asker]:
        launch, table = self._launch, self._table
        endpoint = resolve(self._name, table, launch.environment, launch.model)
        variables = {**launch.environment, **table.env}
        model = await model_for(endpoint, variables)
        window = table.context_tokens or (None if endpoint.own_server else model.context_window)

        def look_around() -> tuple[Workbench, str]:
            require_directory(launch.directory)
            self._history.load()
            folder = Folder(launch.directory, launch.home, launch.git_directories)
            limit = min(_MAX_RESULT, window or _MAX_RESULT)  # a third of the window at most
            bench = Workbench(launch, self._settings, folder, without_model_keys(variables, endpoint.key), limit)
            return bench, instructions(bench)

        bench, told = await asyncio.to_thread(look_around)
        offered = tools.DEFINITIONS if launch.tools else []
        if launch.tools and launch.team:
            offered = [*offered, *await team.definitions(launch.team)]
        room = window and int(window * _WINDOW_SHARE * CHARACTERS_PER_TOKEN) - len(told) - _PER_TOOL * len(offered)
        return bench, Asker(launch, endpoint, variables, told, offered, self._history, meter, room)

    async def _save(self) -> None:
        """A conversation exists from the model's first answer."""
        history = self._history
        if not (self._announced or any(isinstance(message, ModelResponse) for message in history.messages)):
            return
        if self._saving:  # one that a stop overtook is still writing
            await asyncio.wait((self._saving,))
        self._saving = asyncio.create_task(asyncio.to_thread(history.save))
        await asyncio.shield(self._saving)
        if not self._announced and self._launch.home:
            await self._launch.on_session(history.session)
            self._announced = True
