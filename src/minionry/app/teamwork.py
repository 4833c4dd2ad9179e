"""What the user does to a whole project's team."""

import asyncio

from minionry.app.services import App
from minionry.minions.conversation import HALTED
from minionry.minions.records import Minion
from minionry.processes import Environment


async def halt(app: App, project: str | None) -> list[Minion]:
    """Interrupt every turn. Nothing wakes anybody until `resume`, when the turns carry on."""
    projects = _meant(app, project)
    app.minions.halted.update(projects)
    everyone = app.minions.all(project)
    await asyncio.gather(
        *(each.pause(HALTED) for each in everyone), asyncio.to_thread(app.minions.ledger.set_halted, projects, True)
    )
    return [each.minion for each in everyone]


async def resume(app: App, project: str | None, environment: Environment | None) -> list[Minion]:
    """End every pause, and let held comms through."""
    projects = _meant(app, project)
    await asyncio.to_thread(app.minions.ledger.set_halted, projects, False)
    app.minions.halted.difference_update(projects)
    everyone = app.minions.all(project)
    for each in everyone:
        await app.minions.post.release(each)
    for each in everyone:
        each.resume(environment)
    return [each.minion for each in everyone]


def _meant(app: App, project: str | None) -> list[str]:
    return [project] if project else [each.id for each in app.projects.all()]
