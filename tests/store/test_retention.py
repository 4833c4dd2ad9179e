import asyncio
import time

import pytest
from sqlalchemy import select

from minionry.agents.protocol import Text
from minionry.errors import MinionryError
from minionry.minions.records import Minion
from minionry.minions.transcript import Transcript
from minionry.store import retention, tables
from minionry.store.feed import Feed, Speaker, speaking
from minionry.store.retention import DROPPED, Retention
from minionry.store.sqlite import SqliteStore
from minionry.store.workflow_tables import executions
from tests.support.machine import mounted
from tests.workflows.support import events, run, shell


def add(store, table, **values):
    """Columns that a test does not care about get something of their type."""
    needed = (each for each in table.c if not (each.nullable or each.primary_key))
    filling = {each.name: {"VARCHAR": "", "JSON": [], "BOOLEAN": False}.get(str(each.type), 0) for each in needed}
    with store.write() as write:
        row = filling | ({"project": "p"} if "project" in filling else {}) | values
        return write.execute(table.insert(), row).inserted_primary_key[0]


def talk(store, minion, pieces, size=1000, state="completed"):
    turn = add(store, tables.turns, minion=minion, state=state, prompt="p" * 5000, output="x" * size * pieces)
    with store.write() as write:
        for number in range(pieces):
            write.emit("minion.text", "p", minion, text=str(number).ljust(size))
        write.emit("turn.ended", "p", minion, turn=turn, state=state)
    return turn


def hire(store, **states):
    for name, state in states.items():
        add(store, tables.minions, id=name, state=state)


def about(store, subject):
    return store.rows(select(tables.events).where(tables.events.c.subject == subject).order_by(tables.events.c.id))


def test_the_turns_of_a_workers_minion_are_not_taken_for_others_of_the_same_number(store):
    hire(store, here="idle", there="archived")
    turn = talk(store, "here", 1)
    with store.write() as write:
        for _ in range(2):
            write.emit("turn.ended", "p", "there", turn=turn, state="completed")
    Retention(store).expire(time.time())
    assert [row.data for row in about(store, "there")] == [{"text": DROPPED}]
    assert [len(row.prompt) for row in store.rows(select(tables.turns))] == [5000]


def test_age_takes_only_what_has_ended(store):
    hire(store, live="idle", old="archived", lately="archived")
    add(store, executions, id="running", status="running")
    add(store, executions, id="ended", status="completed")
    for name in ("live", "old", "lately"):
        talk(store, name, 300, size=10)
    with store.write() as write:
        for subject in ("running", "ended", "workspace", None):
            for kind in ("first", "last"):
                write.emit(kind, "p", subject)
    for recipient, state in [("live", "delivered"), ("old", "held"), ("live", "held"), ("user", "waiting")]:
        add(store, tables.comms, recipient=recipient, state=state)
    add(store, tables.comms, recipient="newest", state="delivered")
    oldest = time.time()
    with store.write() as write:
        for subject in ("lately", "workspace"):
            write.emit("new", "p", subject)

    Retention(store).expire(oldest)

    left = {name: [event.kind for event in about(store, name)] for name in ("running", "ended", "workspace", None)}
    assert left == {"running": ["first", "last"], "ended": ["last"], "workspace": ["new"], None: []}
    assert (len(about(store, "live")), len(about(store, "lately"))) == (301, 302)
    assert [(event.kind, event.data) for event in about(store, "old")] == [("minion.notice", {"text": DROPPED})]
    assert [row.recipient for row in store.rows(select(tables.comms).order_by("id"))] == ["live", "user", "newest"]


def test_a_flood_loses_its_own_start_and_says_so(store):
    hire(store, quiet="archived", flooder="working")
    talk(store, "quiet", 50)
    history, numbers = Retention(store), []
    for state in ("completed", "completed", "failed", "failed", "completed", "completed"):
        numbers.append(talk(store, "flooder", 300, state=state))
        history.shrink(2_000_000)

    notice, *kept, end = about(store, "flooder")
    assert notice.data == {"text": DROPPED} and end.kind == "turn.ended" and 100 < len(kept) < 200
    assert [int(event.data["text"]) for event in kept] == list(range(300 - len(kept), 300))
    assert len(about(store, "quiet")) == 51
    turns = {row.id: row for row in store.rows(select(tables.turns).where(tables.turns.c.minion == "flooder"))}
    assert sorted(turns) == [numbers[0], numbers[2], numbers[-1]]
    assert turns[numbers[0]].output.startswith("[its start was dropped]") and len(turns[numbers[-1]].output) == 300_000

    with store.write() as write:
        write.execute(tables.minions.update(), {"state": "archived"})
    history.shrink(1_000_000)
    replies = store.rows(select(tables.turns.c.output).where(tables.turns.c.minion == "flooder"))
    assert max(len(row.output) for row in replies) < 3000


def test_when_short_transcripts_fill_the_room_the_oldest_archived_ones_go(store, monkeypatch):
    monkeypatch.setattr(retention, "_LEAST_PART", 10)
    names = {"live": "idle"} | {f"m{number}": "archived" for number in range(30)}
    hire(store, **names)
    for name in names:
        talk(store, name, 4)

    Retention(store).shrink(100_000)

    whole = [name for name in names if len(about(store, name)) == 5]
    assert 10 < len(whole) < 20 and whole == ["live", *list(names)[1 - len(whole) :]]


def test_delivered_comms_make_room_and_others_never_do(store):
    for state in ["waiting", "held", *["delivered"] * 40]:
        last = add(store, tables.comms, recipient="m", state=state, content="x" * 10_000)

    Retention(store).shrink(1_000_000)

    left = store.rows(select(tables.comms.c.id, tables.comms.c.state).order_by("id"))
    assert [row.state for row in left[:2]] == ["waiting", "held"] and len(left) < 12 and left[-1].id == last


def test_the_stream_of_an_expired_execution_still_ends(user, own_repo):
    execution = run(own_repo, [shell("a", "echo done")])["executionId"]
    store = SqliteStore(str(user.home / "minionry.db"))
    Retention(store).expire(time.time() + 1)
    store.close()

    with user.http() as http:
        assert [name for name, *_ in events(http, execution)] == ["init", "execution-complete"]
        assert http.get(f"/api/execution-task/{execution}?task=a").json()["output"] == "done\n"


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_an_agents_words_wake_only_those_who_hear_it(store, anyio_backend):
    feed, looks = Feed(store), {"a": 0, "b": 0}

    def look(name):
        looks[name] += 1
        return store.events(0, [name])

    waiting = {
        name: asyncio.create_task(feed.wait_for(lambda n=name: look(n), 60, lambda by, n=name: by.minion == n))
        for name in looks
    }
    while not all(looks.values()):
        await asyncio.sleep(0.01)
    with speaking(Speaker("a", is_child=False)), store.write() as write:
        write.emit("minion.text", "p", "a")
    assert await waiting["a"] and looks["b"] == 1
    with store.write() as write:
        write.emit("turn.ended", "p", "b")
    assert await waiting["b"]


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_words_that_a_full_disk_refused_are_written_later_and_in_order(tmp_path, anyio_backend):
    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", "size=2m", "none") as disk:
        store = SqliteStore(str(disk / "minionry.db"))
        transcript = Transcript(store, Minion.model_construct(id="m", project="p", parent=None))
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(3_000_000))
        await transcript.add(Text("first"))
        with pytest.raises(MinionryError, match="full"):
            await transcript.flush()
        (disk / "filler").unlink()

        await transcript.note("notice", text="second")

        assert [event.data["text"] for event in store.events(0)] == ["first", "second"]
        store.close()


def test_a_command_that_floods_does_not_fill_the_disk(repo):
    size = "python -c 'import os; exit(os.fstat(1).st_size > 16_000_000)'"
    repo.configure(f'spares = 0\nsetup = "yes | head -c 20000000; until {size}; do sleep 0.1; done; echo end; exit 3"')

    assert "y\ny\nend" in repo.fails("workspace", "new", "a").replace(" ", "")
