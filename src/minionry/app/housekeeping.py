"""Deleting, now and then, what has outlived its retention period or has no more room."""

import asyncio
import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING

from minionry.background import despite_failure
from minionry.store import retention
from minionry.store.feed import everyone
from minionry.store.retention import Retention

if TYPE_CHECKING:
    from minionry.app.services import App

_FIRST_SECONDS = 5
_SECONDS = 3600
_WEIGHING_SECONDS = 2  # while events are being written
_DISK_PART = 20  # of a small disk, events get no more than this part


async def keep_house(app: "App") -> None:
    await asyncio.sleep(_FIRST_SECONDS)
    history = Retention(app.store)
    while True:
        await asyncio.to_thread(_expire, app, history)
        due = time.monotonic() + _SECONDS
        while (left := due - time.monotonic()) > 0:
            with despite_failure("keep the history within its size"):
                await asyncio.to_thread(_shrink, app, history)
                await app.feed.wait_for(lambda: app.store.last_event() > history.seen, left, everyone)
            await asyncio.sleep(_WEIGHING_SECONDS)


def _expire(app: "App", history: Retention) -> None:
    for project in app.projects.all():
        with despite_failure(f"expire the trash of {project.path}"):
            app.workspaces.expire(project)
    with despite_failure("drop what is left of ended executions"):
        app.executions.sweep()
        if app.hosts.member:
            app.hosts.member.expire()
    with despite_failure("expire the history"):
        oldest = time.time() - max(retention.DAYS, app.workspaces.settings().trash_days) * 86_400
        history.expire(oldest)
        if old := [image for image in Path(app.home.root, "images").glob("*") if image.stat().st_mtime < oldest]:
            shown = history.images()
            for image in old:
                if image.name not in shown:
                    image.unlink()


def _shrink(app: "App", history: Retention) -> None:
    disk = shutil.disk_usage(app.home.root).total  # 0 where the file system does not say
    history.shrink(min(retention.MOST_BYTES, disk // _DISK_PART or retention.MOST_BYTES))
