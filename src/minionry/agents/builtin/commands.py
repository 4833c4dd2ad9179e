"""Running the model's commands, in the sandbox where there is one."""

import asyncio
import codecs
import subprocess
from contextlib import ExitStack

from minionry import sandbox
from minionry.agents.builtin.context import clip
from minionry.agents.builtin.folder import ToolError
from minionry.agents.builtin.workbench import Workbench
from minionry.agents.child import Child, describe_exit
from minionry.agents.recipes import find_program
from minionry.home import Home


async def run_command(bench: Workbench, text: str, seconds: float, approved_as_sandboxed: bool) -> str:
    """Its output, if it succeeds. Nothing that it started outlives the call."""
    while (output := await _run(bench, text, seconds, approved_as_sandboxed)) is None:
        pass
    return output


async def _run(bench: Workbench, text: str, seconds: float, approved_as_sandboxed: bool) -> str | None:
    """None if it never began."""
    launch, stack = bench.launch, ExitStack()

    def prepare() -> sandbox.Confined:
        confinement = sandbox.confine(
            [find_program("bash", bench.environment) or "/bin/sh", "-c", "--", text],
            directory=bench.folder.root,
            git_directories=launch.git_directories,
            home=launch.home or Home(),
            settings=bench.settings,
            environment=bench.environment,
            installing=False,
        )
        return stack.enter_context(confinement)

    # A thread cannot be cancelled, and what it sets up must still be taken down.
    preparing = asyncio.create_task(asyncio.to_thread(prepare))
    try:
        confined = await asyncio.shield(preparing)
        if approved_as_sandboxed and not confined.sandboxed:
            raise ToolError("the sandbox is no longer available, so the command was not run")
        child = await Child.start(confined.command, bench.folder.root, confined.environment, stderr=subprocess.STDOUT)
        try:
            await launch.on_process(child.tree)
            failure, output = await _result(child, seconds, bench.limit)
        finally:
            await child.end()
    finally:
        await asyncio.gather(preparing, return_exceptions=True)
        await asyncio.to_thread(stack.close)
    if not failure:
        return output or "The command succeeded, and printed nothing."
    if confined.never_began(output):
        return None
    raise ToolError(f"the command {failure}\n{output}")


async def _result(child: Child, seconds: float, limit: int) -> tuple[str | None, str]:
    """How it failed, and its output."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    kept, left_out, half = "", 0, limit // 2 - 100  # room for the notes
    try:
        async with asyncio.timeout(seconds):
            while data := await child.stdout.read():
                kept += decoder.decode(data)
                if len(kept) > 2 * half:
                    kept, left_out = kept[:half] + kept[-half:], left_out + len(kept) - 2 * half
            status = await asyncio.shield(child.exited)
        failure = describe_exit(status) if status else None
    except TimeoutError:
        failure = f"was ended after {seconds:g} seconds; timeout_seconds allows more"
    return failure, clip(kept + decoder.decode(b"", final=True), limit, left_out)
