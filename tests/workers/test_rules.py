"""Who gets which job, and what of a remote's address is stored."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minionry.git.travel import without_credentials
from minionry.workers.records import Worker, WorkerState
from minionry.workers.seats import Seats, Wish

AGENTS = st.frozensets(st.sampled_from("xyz"), min_size=1)
WORKERS = st.lists(st.tuples(AGENTS, st.integers(1, 3), st.sampled_from(WorkerState) | st.just("active")), max_size=4)


@given(WORKERS, st.lists(st.tuples(st.sampled_from(["ask", "hurry", "end", "withdraw"]), AGENTS), max_size=30))
def test_no_worker_gets_more_or_other_than_it_can_run_and_no_job_waits_beside_a_free_seat(offers, steps):
    usual = {"host": "", "version": "", "running": 0, "seen": 0}
    workers = [
        Worker(name=str(n), session=str(n), agents=sorted(agents), capacity=capacity, state=state, **usual)
        for n, (agents, capacity, state) in enumerate(offers)
    ]

    async def play():
        seats, wishes = Seats(), []
        seats.offer(workers)
        for verb, agents in steps:
            if verb in ("ask", "hurry"):
                wishes.append(Wish(agents))
                seats.ask(wishes[-1], verb == "hurry")
            elif wishes:
                seats.withdraw(wishes.pop(0 if verb == "end" else -1))
            for worker in workers:
                its = [wish for wish in wishes if wish.seat.done() and wish.seat.result() is worker]
                assert len(its) <= worker.capacity * worker.is_active
                assert all(wish.agents <= set(worker.agents) for wish in its)
                if worker.is_active and len(its) < worker.capacity:
                    assert all(wish.seat.done() for wish in wishes if wish.agents <= set(worker.agents))

    asyncio.run(play())


@pytest.mark.parametrize(
    ("address", "stored"),
    [
        ("https://me:secret@example.com/a/b.git", "https://example.com/a/b.git"),
        ("HTTPS://secret@example.com:8443/b.git?private_token=secret", "HTTPS://example.com:8443/b.git"),
        ("https://me@corp:sec@ret@example.com/b@2.git", "https://example.com/b@2.git"),
        ("ssh://git:secret@example.com:22/b.git", "ssh://git@example.com:22/b.git"),
        ("ssh://git@example.com:22/b.git", "ssh://git@example.com:22/b.git"),
        ("git@example.com:a/b.git", "git@example.com:a/b.git"),
    ],
)
def test_credentials_are_taken_out_of_an_address(address, stored):
    assert without_credentials(address) == stored
