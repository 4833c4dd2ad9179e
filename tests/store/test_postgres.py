"""What is particular to Postgres: broken connections, who owns a database, and moving there."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from minionry.store import tables
from minionry.store.worker_tables import signals
from tests.support.machine import eventually
from tests.support.postgres import PASSWORD, Wire
from tests.support.user import User
from tests.workflows.support import run, saved, shell


@pytest.mark.parametrize("arrives", [False, True], ids=["lost", "arrived"])
@pytest.mark.parametrize("statement", [b"UPDATE owners", b"INSERT INTO events", b"COMMIT"])
def test_a_transaction_whose_connection_breaks_is_stored_exactly_once(postgres, open_postgres, statement, arrives):
    wire = Wire(postgres.port)
    store = open_postgres(postgres.url(postgres.new_database(), wire.port))
    wire.break_at = (statement, arrives)
    with store.write() as write:
        number = write.append(signals, {"session": "s", "body": {}})
        write.emit("sent", None, None, number=number)
    assert wire.break_at is None
    assert [each.data for each in store.events(0)] == [{"number": number}]
    assert [row.id for row in store.rows(select(signals))] == [number]
    wire.close()


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_reads_and_writes_carry_on_across_a_restart(postgres, open_postgres, mode):
    store, ending = open_postgres(postgres.url(postgres.new_database())), []

    def count():
        number = 0
        while not ending:
            with store.write() as write:
                write.emit("counted", None, None, number=(number := number + 1))
            assert store.events(store.last_event() - 1)[0].data == {"number": number}
        return number

    with ThreadPoolExecutor() as threads:
        counting = threads.submit(count)
        try:
            eventually(store.last_event)
            postgres.stop(mode)
            postgres.start()
            restarted = store.last_event()
            eventually(lambda: store.last_event() > restarted + 5 or counting.done())
        finally:
            ending.append(True)
        numbers = range(1, counting.result() + 1)
    assert [row.data["number"] for row in store.rows(select(tables.events).order_by("id"))] == list(numbers)


def test_one_command_moves_everything_and_no_daemon_then_uses_the_wrong_database(postgres, user, own_repo, tmp_path):
    repo, url = own_repo, postgres.url(database := postgres.new_database())
    repo.configure('spares = 0\ncheck = "true"')
    repo.ok("run", "--agent", "shell", r"printf 'a\0b' | tee out", "--land")
    repo.workspace("kept"), repo.workspace("gone").write({"precious": "work"})
    repo.ok("workspace", "remove", "gone", "--force")
    repo.ok("minion", "new", "m", "--agent", "shell"), repo.ok("minion", "send", "m", "echo one", "--wait")
    failed = run(repo, [shell("a", "touch a"), shell("b", f"test -e {tmp_path}/mended", "a")], expect="failed")
    views = (
        ["workspace", "list"],
        ["trash", "list"],
        ["minion", "log", "m"],
        ["land", "--list"],
        ["workflow", "history"],
    )
    before = [repo.json(*view) for view in views]
    assert repo.json("workers") == [] and "on SQLite" in repo.fails(
        "workflow", "run", saved(repo, [shell("a", "true")]), "--distributed"
    )

    user.env["MINIONRY_DATABASE_URL"] = url
    assert "minionry down" in repo.fails("database", "move")
    repo.ok("down")
    assert "minionry database move" in repo.fails("status")
    moved = repo.json("database", "move")
    assert moved["rows"]["workspaces"] == 1 and PASSWORD[:11] not in json.dumps(moved)
    assert (user.home / "minionry.db.moved").exists() and not (user.home / "minionry.db").exists()
    assert "no SQLite data" in repo.fails("database", "move")

    assert "MINIONRY_DATABASE_URL is not set" in repo.fails("status", env={"MINIONRY_DATABASE_URL": ""})
    assert "is empty" in repo.fails("status", env={"MINIONRY_DATABASE_URL": postgres.url(postgres.new_database())})
    stranger = User(tmp_path / "stranger")
    assert f"belongs to the daemon of {user.home}" in stranger.at(tmp_path).fails(
        "status", env={"MINIONRY_DATABASE_URL": url}
    )

    assert [repo.json(*view) for view in views] == before
    assert repo.json("minion", "send", "m", "echo two", "--wait")["output"] == "two\n"
    assert (user.at(repo.json("workspace", "restore", "gone")["path"]) / "precious").read_text() == "work"
    (tmp_path / "mended").touch()
    assert repo.json("workflow", "retry", failed["executionId"])["status"] == "completed"
    assert repo.json("land", failed["executionId"])[0]["status"] == "landed" and (repo / "a").exists()
    assert "home of the team's daemon" in (repo.ok("down") and repo.fails("worker", "--name", "w"))
    assert PASSWORD[:11] not in postgres.dump(database) + (user.home / "logs/daemon.log").read_text()


def test_an_address_that_does_not_work_is_explained_and_its_password_is_not_shown(postgres, user):
    here, good = user.at(user.root), postgres.url(postgres.new_database())
    latin = postgres.new_database("ENCODING LATIN1 TEMPLATE template0")
    for address, cause in {
        "mysql://team:canary@127.0.0.1/db": "not the address of a Postgres database",
        good.replace("%40", "@"): "%40 for an @",
        good.replace("p4ss", "wrong"): "password authentication failed",
        postgres.url("missing"): 'database "missing" does not exist',
        postgres.url(latin): "encoding LATIN1",
        good: "no daemon has used",
        "": "MINIONRY_DATABASE_URL is not set",
    }.items():
        said = here.fails("worker", "--name", "w", env={"MINIONRY_DATABASE_URL": address})
        assert cause in said and "canary" not in said and "word/" not in said
