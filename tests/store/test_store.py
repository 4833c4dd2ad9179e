"""The store does the same on both databases."""

import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from sqlalchemy import select, text

from minionry.errors import MinionryError
from minionry.landing.book import Book
from minionry.landing.records import Stage, Ticket
from minionry.minions.ledger import Ledger
from minionry.minions.mailroom import Mailroom
from minionry.minions.records import CommState, Draft, Minion
from minionry.store import database, tables
from minionry.store.grants import Grant, Grants
from minionry.workflows.journal import EXCERPT, Entry, Journal
from minionry.workflows.records import Execution, Setting, TaskRecord, TaskState
from minionry.workspaces.records import new_id

AWKWARD = "a\0b\uffff0 \uffff'%_\\ é😀\r\n"


def minion(name, **fields):
    usual = {"role": "", "agent": "shell", "model": None, "mode": None, "permissions": "ask", "workspace": None}
    return Minion(
        id=name, name=name, project="p", working_directory="/p", owns_workspace=False, created=1, **usual | fields
    )


def draft(content):
    people = {"sender": "user", "sender_name": "user", "recipient": "m", "recipient_name": "m"}
    return Draft(project="p", type="task", content=content, **people)


def test_the_migrations_make_the_tables_that_a_new_database_gets(store):
    def never_reusing_ids():
        numbered = text("SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%' ORDER BY name")
        return store.engine.dialect.name == "sqlite" and store.rows(numbered)

    new = never_reusing_ids(), store.revision()
    with store.engine.begin() as connection:
        tables.metadata.drop_all(connection)
        connection.execute(text("DROP TABLE alembic_version"))
        database.migrate(connection)
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, tables.metadata) == []
    assert (never_reusing_ids(), store.revision()) == new


def test_a_later_migration_is_all_or_nothing_and_a_newer_database_is_refused(store, tmp_path, monkeypatch):
    present = database.revisions()[-1]
    shutil.copytree(database.MIGRATIONS, later := tmp_path / "migrations", ignore=shutil.ignore_patterns("__pycache__"))
    script = f"from alembic import op\nrevision, down_revision = '9998', '{present}'\n"
    script += "def upgrade():\n    op.execute('CREATE TABLE extra (id int)')\n"
    with monkeypatch.context() as patched:
        patched.setattr(database, "MIGRATIONS", later)
        (later / "versions/9998_later.py").write_text(script + "    raise KeyError\n")
        with pytest.raises(KeyError):
            store.upgrade()
        assert store.revision() == present
        (later / "versions/9998_later.py").write_text(script)
        store.upgrade()
    assert store.rows(text("SELECT * FROM extra")) == [] and len(store.rows(select(tables.projects))) == 1
    if store.engine.dialect.name == "sqlite":
        with closing(sqlite3.connect(f"{store.name}.before-9998")) as backup:
            assert backup.execute("SELECT version_num FROM alembic_version").fetchall() == [(present,)]
    with pytest.raises(MinionryError, match="newer Minionry"):
        store.upgrade()


def test_a_transaction_that_fails_leaves_nothing_and_wakes_nobody(store):
    store.listeners.append(lambda: pytest.fail("it was woken"))
    with pytest.raises(KeyError), store.write() as write:
        write.execute(tables.halts.insert(), {"project": "p"})
        write.emit("halted", "p", None)
        raise KeyError
    assert store.events(0) == [] and store.rows(select(tables.halts)) == []


def test_a_reader_that_follows_many_writers_misses_no_event(store):
    def write(writer):
        for number in range(40):
            with store.write() as transaction:
                transaction.emit("counted", None, str(writer), number=number)

    seen = []
    with ThreadPoolExecutor(8) as threads:
        writers = [threads.submit(write, writer) for writer in range(8)]
        while not all(each.done() for each in writers) or (seen[-1].id if seen else 0) < store.last_event():
            seen += store.events(seen[-1].id if seen else 0)
    for writer in range(8):
        assert [each.data["number"] for each in seen if each.subject == str(writer)] == list(range(40))


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.sampled_from("01\0\uffff") | st.characters(codec="utf-8")))
@example(AWKWARD)
def test_any_text_comes_back_as_it_was_and_finds_its_row(store, words):
    name, ledger = f"{words}{new_id()}", Ledger(store)
    ledger.add(stored := minion(name, role=words, capabilities=[words]))
    assert ledger.archived("p", name) == stored
    assert ledger.turn(ledger.queue(stored, words).id).prompt == words
    assert store.events(0, [name])[0].data["name"] == name


def test_comms_keep_their_order_and_no_id_is_given_out_twice(store):
    mailroom = Mailroom(store)
    first, dropped = mailroom.post(draft(AWKWARD)), mailroom.post(draft("dropped"))
    mailroom.discard(dropped)
    last = mailroom.post(draft("last"))
    assert first.id < dropped.id < last.id and mailroom.undelivered("m") == 2
    assert mailroom.collect("m", None) == [first, last]
    assert mailroom.reopen() == {"m"} and {each.state for each in mailroom.timeline("p", None, 9)} == {
        CommState.WAITING
    }


def test_a_familys_events_and_spending(store):
    ledger = Ledger(store)
    for name, parent in (("a", None), ("b", "a"), ("c", "b"), ("other", None)):
        ledger.add(minion(name, parent=parent, input_tokens=2**40, dollars=0.25))
    assert [each.subject for each in store.events(0, ["a"], family=True)] == ["a", "b", "c"]
    tokens, dollars = ledger.spent("p")
    assert (tokens, type(tokens), dollars) == (2**42, int, 1.0)


def test_the_journal_holds_a_result_with_its_event_and_reopens_the_rest(store):
    journal, setting = Journal(store), Setting(directory=Path("/p"), jobs=1, permissions="ask")
    execution = Execution(id="e", project="p", name="n", setting=setting, started=1.5)
    journal.add(execution, {"z": AWKWARD, "a": 1}, [TaskRecord(number=n, id=f"t{n}", title="") for n in range(2)])
    ends = {0: {"state": TaskState.COMPLETED, "output": AWKWARD * 1000}, 1: {"state": TaskState.FAILED}}
    journal.record(execution, [Entry([("task-complete", {"message": AWKWARD})], ends, {"status": "failed"})])
    assert list(journal.document("e").items()) == [("z", AWKWARD), ("a", 1)]
    assert journal.task("e", "t0").output == AWKWARD * 1000
    assert (AWKWARD * 1000).startswith(excerpt := journal.summaries("e")[0].output) and 0 < len(excerpt) <= EXCERPT
    assert store.events(0, ["e"])[-1].data == {"message": AWKWARD}
    assert journal.reopen(journal.get("e")).round == 2
    assert journal.statuses("e") == {"t0": TaskState.COMPLETED, "t1": TaskState.PENDING}


def test_a_landing_is_found_by_its_work_whatever_its_check_printed(store):
    book, usual = Book(store), {"project": "p", "name": "n", "checkout": "/p", "target": "main", "status": Stage.LANDED}
    landed = Ticket(id="1", workspace="w", branch="b", details=AWKWARD, created=1, **usual)
    undone = Ticket(id="2", undoes="1", created=2, **usual)
    book.save(landed, undone, Ticket(id="3", workspace="earlier", branch="b", created=0, **usual))
    assert book.history("p", "w", "b") == [undone, landed]


def test_a_grant_given_at_once_by_many_is_there_once(store):
    grants, grant = Grants(store), Grant(kind="check", text=AWKWARD)
    givers = [threading.Thread(target=grants.give, args=("p", grant)) for _ in range(20)]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, givers))
    assert grants.of("p") == [grant] and len(store.events(0)) == 1
