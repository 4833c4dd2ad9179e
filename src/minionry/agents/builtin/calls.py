"""Carrying out one of the model's tool calls: checking it, asking for it, running it and reporting it."""

import asyncio
import json
import secrets
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import ValidationError
from pydantic_ai.messages import ToolCallPart

from minionry.agents.builtin import team
from minionry.agents.builtin.context import clip
from minionry.agents.builtin.folder import ToolError
from minionry.agents.builtin.tools import TOOLS, Plan
from minionry.agents.builtin.workbench import Workbench
from minionry.agents.protocol import ToolCall, ToolStatus
from minionry.agents.turn import sendable
from minionry.errors import MinionryError

_DENIED = (
    "the user denied this, so it was not done. Do not try it another way. Carry on without it, or say why you cannot"
)


async def carry_out(part: ToolCallPart, bench: Workbench, offered: list[str]) -> ToolCall:
    """The call as it ended. A failure is the model's to deal with, and does not end the turn."""
    launch = bench.launch
    # Some servers give every call the same id.
    call = ToolCall(secrets.token_hex(8), part.tool_name, "other", ToolStatus.PENDING, part.tool_name)
    status, output = ToolStatus.FAILED, "it was stopped"
    try:
        plan = await _plan(part, bench, offered)
        paths = tuple(Path(sendable(str(path))) for path in plan.paths)
        call = replace(call, title=sendable(plan.title), kind=plan.kind, paths=paths)
        call = replace(call, command=plan.command, input=sendable(plan.input), sandboxed=plan.sandboxed)
        if plan.needs_approval:
            await launch.on_update(call)
            if not await launch.on_permission(call):
                raise ToolError(_DENIED)
        await launch.on_update(replace(call, status=ToolStatus.RUNNING))
        status, output = ToolStatus.COMPLETED, await plan.run()
    except ValidationError as error:
        output = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    except (ToolError, MinionryError, UnicodeError) as error:
        output = str(error)
    except OSError as error:
        output = error.strerror or str(error)
    finally:
        call = replace(call, status=status, output=sendable(clip(output, bench.limit)))
        await launch.on_update(call)
    return call


async def _plan(part: ToolCallPart, bench: Workbench, offered: list[str]) -> Plan:
    name = part.tool_name
    if name not in offered:
        raise ToolError(f"there is no tool {name}. You have: {', '.join(offered) or 'none'}")
    try:
        arguments = part.args_as_dict(raise_if_invalid=True)
    except (ValueError, AssertionError):
        raise ToolError("the arguments are not a JSON object") from None
    if name in TOOLS:
        return await asyncio.to_thread(TOOLS[name].model_validate(arguments).plan, bench)
    assert bench.launch.team
    run = partial(team.call, bench.launch.team, name, arguments)
    return Plan(name, "other", run, input=json.dumps(arguments, ensure_ascii=False))
