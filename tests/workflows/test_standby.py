import os
import shutil
import sqlite3
from contextlib import closing

from tests.support.machine import eventually, mounted
from tests.workflows.support import files, lines, run, shell, start, task, until, wait


def logged(user, text):
    return (user.home / "logs/daemon.log").read_text().count(text)


def test_the_engine_rests_between_executions_and_comes_back(user, own_repo, tmp_path):
    run(own_repo, [shell("a", "true")])
    eventually(lambda: logged(user, "the workflow engine rests"))
    slow = start(
        own_repo, [shell("a", f"echo x > {tmp_path}/log; {until(tmp_path / 'go')}"), shell("b", "touch b", "a")]
    )
    lines(tmp_path / "log")
    assert files(own_repo, run(own_repo, [shell("a", "echo a > a")])) == {"a": "a"}
    (tmp_path / "go").touch()
    assert files(own_repo, wait(own_repo, slow)) == {"b": ""}
    assert not logged(user, "WARNING")


def test_an_execution_waits_for_room_to_launch_the_engine_and_can_be_cancelled_meanwhile(user, own_repo, tmp_path):
    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", "size=8m", "none") as disk:
        own_repo.ok("up", "--no-browser")
        (user.home / "workflows.db").symlink_to(disk / "workflows.db")
        with (disk / "filling").open("wb") as filling:
            os.posix_fallocate(filling.fileno(), 0, size := shutil.disk_usage(disk).free)
            kept, dropped = (start(own_repo, [shell("a", "echo a > a")]) for _ in range(2))
            for tries, room in enumerate((0, 100_000), 1):  # no room to open the file; then none for its tables
                filling.truncate(size - room)
                eventually(lambda tries=tries: logged(user, f"the start of {kept} yet") >= tries)
            assert own_repo.json("workflow", "cancel", dropped)["status"] == "cancelled"
        (disk / "filling").unlink()
        assert files(own_repo, wait(own_repo, kept)) == {"a": "a"}
        own_repo.ok("down")


def test_a_task_whose_turn_cannot_be_recorded_begins_by_itself_once_it_can(user, own_repo):
    own_repo.ok("up", "--no-browser")
    with closing(sqlite3.connect(user.home / "minionry.db", timeout=30)) as database:
        # To the daemon, this overflow looks as a full disk does.
        refuse = "SELECT abs(-9223372036854775807 - 1)"
        database.execute(
            f"CREATE TRIGGER full BEFORE INSERT ON events WHEN new.kind = 'turn.started' BEGIN {refuse}; END"
        )
        execution = start(own_repo, [shell("a", "echo a > a", timeout=20)])
        minion = eventually(lambda: task(own_repo.json("workflow", "show", execution), "a")["minionId"])
        eventually(lambda: "when there is room" in str(own_repo.json("minion", "show", minion)["error"]))
        database.execute("DROP TRIGGER full")
    assert files(own_repo, wait(own_repo, execution)) == {"a": "a"}
