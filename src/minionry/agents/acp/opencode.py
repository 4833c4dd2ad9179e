"""Making opencode ask. It allows nearly everything unless its settings say otherwise, and has no mode that asks."""

import asyncio
import json
from contextlib import suppress
from fnmatch import fnmatchcase

from minionry.agents.acp.link import Json, table
from minionry.agents.child import capture
from minionry.agents.protocol import Launch
from minionry.errors import MinionryError
from minionry.processes import Environment

# Over ACP opencode drops the requests of its sub-agents, which then wait for ever. So `task` is off.
_DEFAULTS = {"edit": "ask", "bash": "ask", "webfetch": "ask", "websearch": "ask", "task": "deny"}
_FIRST_RUN = asyncio.Lock()
_has_run = False


async def _read_settings(command: list[str], launch: Launch, environment: Environment) -> tuple[int, str, str]:
    return await capture([*command[:-1], "debug", "config"], launch.directory, environment)


async def asking_environment(command: list[str], launch: Launch, environment: Environment) -> Environment:
    """The last matching rule wins and ours can only be added last, so each of ours repeats the user's after it."""
    global _has_run
    # On its first run, and after an upgrade, it sets its database up, and fails if another does so at the same time.
    async with _FIRST_RUN:
        first = None if _has_run else await _read_settings(command, launch, environment)
        _has_run = first is None or first[0] == 0
    status, output, errors = first or await _read_settings(command, launch, environment)
    try:
        theirs = table(json.loads(output[output.index("{") :]), "permission")
    except ValueError:
        reason = errors.strip() or f"it exited with status {status}"
        raise MinionryError(f"cannot read opencode's settings: {reason}", "run: opencode debug config") from None
    rules: Json = {}
    with suppress(ValueError):
        rules |= table(json.loads(environment.get("OPENCODE_PERMISSION", "{}")))
    for tool, action in _DEFAULTS.items():
        if tool == "edit" and launch.mode == "plan":
            continue  # the mode denies edits, and any rule would override that
        patterns = {"*": action}
        for name, rule in theirs.items():
            if fnmatchcase(tool, name):
                for pattern, choice in (rule if isinstance(rule, dict) else {"*": rule}).items():
                    patterns.pop(pattern, None)
                    patterns[pattern] = choice
        # This spelling matches the same tool. The plain name would be merged into the user's rule, out of order.
        rules[f"{tool} *"] = patterns
    return {**environment, "OPENCODE_PERMISSION": json.dumps(rules)}
