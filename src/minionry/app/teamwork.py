"""What the user does to a whole project's team."""

import asyncio

from minionry.app.services import App
from minionry.minions.records import Minion
from minionry.processes import Environment

_HALTED = "the user halted everyone. To carry on: minionry comms resume"


async def halt(app: App, project: str | None) -> list[Minion]:
    """Interrupt every turn. Nothing wakes anybody until `resume`, when the turns carry on."""
    everyone = app.minions.all(project)
    await asyncio.gather(*(each.pause(_HALTED) for each in everyone))
    return [each.minion for each in everyone]


async def resume(app: App, project: str | None, environment: Environment | None) -> list[Minion]:
    """End every pause, and let held comms through."""
    everyone = app.minions.all(project)
    for each in everyone:
        await app.minions.post.release(each)
    for each in everyone:
        each.resume(environment)
    return [each.minion for each in everyone]
