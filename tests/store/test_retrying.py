import asyncio

import pytest

from minionry.errors import Fault, MinionryError
from minionry.store import retrying


@pytest.fixture
def write(monkeypatch):
    """It meets a full disk twice."""
    monkeypatch.setattr(retrying, "PAUSE_SECONDS", 0)
    failures = [MinionryError("the disk is full", "free some space", Fault.NO_SPACE) for _ in range(2)]

    async def write():
        if failures:
            raise failures.pop()
        return "stored"

    return write


def test_a_result_is_stored_once_there_is_room(write, caplog):
    assert asyncio.run(retrying.until_stored("turn 7", write)) == "stored"
    assert caplog.messages == ["cannot record turn 7 yet: the disk is full"] * 2


def test_a_stop_does_not_wait_for_room(write):
    with pytest.raises(MinionryError, match="the disk is full"):
        asyncio.run(retrying.until_stored("turn 7", write, give_up=lambda: True))
