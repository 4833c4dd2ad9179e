"""The hosts that run distributed executions."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Query

from minionry.server.asking import Services
from minionry.workers.records import Worker

router = APIRouter(prefix="/api/workers", tags=["workers"])


@router.get("")
def list_workers(app: Services) -> list[Worker]:
    return app.hosts.workers()


@router.get("/{name}")
async def show_worker(app: Services, name: str, wait: Annotated[float, Query(ge=0, le=600)] = 0) -> Worker:
    """`wait` is how many seconds to wait for it to have no task."""
    deadline = time.monotonic() + wait
    while (worker := await asyncio.to_thread(app.hosts.roster().get, name)).running and time.monotonic() < deadline:
        await asyncio.sleep(0.25)
    return worker


@router.post("/{name}/drain")
def drain_worker(app: Services, name: str) -> Worker:
    """It finishes its tasks and gets no more, also after it restarts."""
    return app.hosts.roster().set_draining(name, True)


@router.post("/{name}/resume")
def resume_worker(app: Services, name: str) -> Worker:
    return app.hosts.roster().set_draining(name, False)


@router.post("/{name}/forget")
def forget_worker(app: Services, name: str) -> Worker:
    return app.hosts.roster().forget(name)
