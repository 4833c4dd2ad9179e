"""The agent for which a prompt is a shell command and its output is the reply."""

import asyncio
import codecs
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack

from minionry.agents.child import Child, describe_exit
from minionry.agents.protocol import Image, Launch, Outcome, Reply
from minionry.agents.turn import ReplyText
from minionry.background import run_until
from minionry.errors import MinionryError
from minionry.processes import Environment

_SHELL = "/bin/sh"
_MAX_ARGUMENT_BYTES = 100_000  # Linux refuses an argument of over 128 KiB


class ShellAgent:
    def __init__(self, launch: Launch, env: Environment) -> None:
        self._launch = launch
        self._env = env
        self._children: list[Child] = []  # also those of past turns that left something in the background
        self._one_turn = asyncio.Lock()
        self._stop = asyncio.Event()

    async def prompt(self, text: str, images: Sequence[Image] = ()) -> Reply:
        if images:
            return Reply(Outcome.FAILED, "", error="a shell command cannot have images", hint="send it without them")
        async with self._one_turn:
            self._stop = asyncio.Event()
            reply = ReplyText(self._launch)
            try:
                status = await self._run(text, reply)
            except MinionryError as error:
                return Reply(Outcome.FAILED, await reply.finish(), error=error.message, hint=error.hint)
            output = await reply.finish()
            if status is None:
                return Reply(Outcome.CANCELLED, output)
            if status == 0:
                return Reply(Outcome.COMPLETED, output)
            hint = "with --agent shell a prompt is a command" if status == 127 else "its output may say why"
            return Reply(Outcome.FAILED, output, error=f"the command {describe_exit(status)}", hint=hint)

    async def cancel(self) -> None:
        self._stop.set()

    async def close(self) -> None:
        self._stop.set()
        async with self._one_turn:
            children, self._children = self._children, []
            await asyncio.gather(*(child.end() for child in children))

    async def _run(self, text: str, reply: ReplyText) -> int | None:
        """The command's exit status, or None if it was cancelled."""
        child: Child | None = None
        status: int | None = None

        async def work() -> None:
            nonlocal child, status
            command, environment = _command(text, files), {**self._launch.environment, **self._env}
            child = await Child.start(command, self._launch.directory, environment, stderr=subprocess.STDOUT)
            self._children.append(child)
            await self._launch.on_process(child.tree)
            decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
            while data := await child.stdout.read():
                await reply.add(decoder.decode(data))
            await reply.add(decoder.decode(b"", final=True))
            child.stdout.discard_the_rest()
            status = await asyncio.shield(child.exited)

        with ExitStack() as files:
            try:
                await run_until(self._stop, work())
            finally:
                if child and (status is None or not await child.left_something()):
                    if status is None:
                        await child.end()
                    child.close_pipes()
                    self._children.remove(child)
        return status


def _command(text: str, files: ExitStack) -> list[str]:
    if "\0" in text:
        raise MinionryError("a shell command cannot hold a NUL character", "remove it from the prompt")
    try:
        encoded = text.encode(errors="surrogateescape")
        if len(encoded) <= _MAX_ARGUMENT_BYTES:
            return [_SHELL, "-c", "--", text]
        script = files.enter_context(tempfile.NamedTemporaryFile(prefix="minionry-", suffix=".sh"))  # noqa: SIM115
        script.write(encoded)
        script.flush()
    except UnicodeEncodeError as error:
        raise MinionryError("the command is not valid Unicode text", "correct the prompt") from error
    except OSError as error:
        raise MinionryError(f"cannot save the command as a script: {error}", "make room in TMPDIR") from error
    return [_SHELL, script.name]
