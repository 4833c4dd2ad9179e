"""Deleting, now and then, what has outlived its retention period."""

import asyncio
import logging
from typing import TYPE_CHECKING

from minionry.errors import MinionryError

if TYPE_CHECKING:
    from minionry.app.services import App

_log = logging.getLogger(__name__)

_FIRST_SECONDS = 5
_SECONDS = 3600


async def keep_house(app: "App") -> None:
    await asyncio.sleep(_FIRST_SECONDS)
    while True:
        await asyncio.to_thread(_expire, app)
        await asyncio.sleep(_SECONDS)


def _expire(app: "App") -> None:
    for project in app.projects.all():
        try:
            app.workspaces.expire(project)
        except MinionryError as error:
            _log.warning("cannot expire the trash of %s: %s", project.path, error.message)
