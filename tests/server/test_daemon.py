import json
import socket
import sqlite3
import subprocess
import sys

import psutil
import pytest

from tests.support.machine import eventually
from tests.support.user import User


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True


def test_ten_commands_at_once_start_one_daemon_that_outlives_them(user):
    commands = [user.at(user.root).start("status", "--json") for _ in range(10)]
    pids = {json.loads(command.communicate()[0])["pid"] for command in commands}
    assert pids == {user.daemon().pid}
    assert (user.home / "logs/daemon.log").read_text().count("listening on") == 1
    assert psutil.Process(user.daemon().pid).cwd() == "/"


def test_up_and_down_report_the_daemon_and_its_secrets_are_private(user):
    here = user.at(user.root)
    up = here.json("up", "--no-browser")
    again = here.json("up")
    assert up.pop("link") != again.pop("link") and up == again and up["url"].startswith("http://127.0.0.1:")
    assert (user.home / "token").read_text() == up["token"]
    for name in ("token", "minionry.db", "minionry.db-wal"):
        assert (user.home / name).stat().st_mode & 0o077 == 0
    assert here.json("down") == up and user.daemon() is None
    assert "not running" in here.ok("down").stdout and user.daemon() is None
    assert up["token"] not in (user.home / "logs/daemon.log").read_text()


@pytest.mark.parametrize("moment", ["found", "asked"])
def test_down_neither_fails_nor_starts_a_daemon_when_another_down_is_quicker(user, moment):
    user.at(user.root).ok("up")
    program = f"""
import subprocess, sys
from minionry.cli.client import Client
from minionry.cli.main import main

def other_down():
    subprocess.run({user.command("down")!r}, check=True, capture_output=True)

find, post = Client.known_address, Client.post
if sys.argv.pop() == "found":
    Client.known_address = lambda client: (find(client), other_down())[0]
else:
    Client.post = lambda *words, **body: (other_down(), post(*words, **body))[1]
main()
"""
    slower = subprocess.run([sys.executable, "-c", program, "down", moment], env=user.env, capture_output=True)
    assert (slower.returncode, slower.stderr, user.daemon()) == (0, b"", None)
    assert (user.home / "logs/daemon.log").read_text().count("listening on") == 1


def test_foreground_runs_until_it_is_interrupted(user):
    with user.at(user.root).start("up", "--foreground", "--json") as daemon:
        assert json.loads(daemon.stdout.readline())["pid"] == daemon.pid
        assert "already running" in user.at(user.root).fails("up", "--foreground")
        daemon.send_signal(2)
        assert daemon.wait() == 0


def test_a_dead_daemons_port_is_never_sent_the_token(user):
    port = int(user.at(user.root).json("up")["url"].rpartition(":")[2])
    daemon = psutil.Process(user.daemon().pid)
    user.kill_daemon()
    eventually(lambda: has_ended(daemon))  # a dying process may let go of its lock before its port
    with socket.create_server(("127.0.0.1", port)) as stranger:
        user.at(user.root).ok("status")
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()


def test_a_port_that_was_asked_for_is_used_or_refused(user):
    here = user.at(user.root)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"cannot listen on port {port}" in here.fails("status", env={"MINIONRY_PORT": port})
    assert "MINIONRY_PORT" in here.fails("status", env={"MINIONRY_PORT": "ninety"})
    assert here.json("up", env={"MINIONRY_PORT": port})["url"].endswith(f":{port}")


def test_two_homes_share_a_repository_and_do_not_interfere(user, own_repo, shared_user):
    theirs = shared_user.at(own_repo.path)
    theirs.ok("workspace", "warm")
    work = theirs.workspace("theirs")
    own_repo.workspace("mine")
    own_repo.ok("down")
    assert [each["name"] for each in own_repo.json("workspace", "list")] == ["mine"]
    assert "another Minionry home" in own_repo.fails("workspace", "adopt", work.path)
    assert own_repo.workspace().path.is_relative_to(user.home) and (work / "README.md").exists()


def test_without_minionry_home_the_platforms_folders_are_used(tmp_path):
    user = User(tmp_path)
    del user.env["MINIONRY_HOME"]
    try:
        assert user.at(tmp_path).json("status")["home"].startswith(user.env["HOME"])
    finally:
        user.at(tmp_path).ok("down")


def test_a_cli_of_another_version_is_told_what_to_do(user):
    user.at(user.root).ok("up")
    program = "import sys, minionry; minionry.__version__ = '9.9'; from minionry.cli.main import main; sys.exit(main())"

    def newer(command):
        return subprocess.run([sys.executable, "-c", program, command], env=user.env, capture_output=True, text=True)

    refused = newer("status")
    assert refused.returncode == 1 and "9.9" in refused.stderr and "minionry down" in refused.stderr
    assert newer("down").returncode == 0 and user.daemon() is None


def test_minionry_url_reaches_a_daemon_and_sends_it_no_environment(repo, user):
    address = repo.json("up")
    remote = {"MINIONRY_URL": address["url"] + "/", "MINIONRY_TOKEN": address["token"], "LOCAL": "secret"}
    here = user.at(repo.path)
    assert here.json("run", "--agent", "shell", "echo [$LOCAL]", env=remote)[0]["output"] == "[]\n"
    assert "token" in here.fails("status", env=remote | {"MINIONRY_TOKEN": "wrong"})
    assert "MINIONRY_TOKEN" in here.fails("status", env={"MINIONRY_URL": address["url"]})
    assert user.daemon() is None


def test_a_newer_or_damaged_database_is_refused_and_left_as_it_is(user):
    here, path = user.at(user.root), user.home / "minionry.db"
    here.ok("up"), here.ok("down")
    with sqlite3.connect(path) as database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    database.close()
    assert "newer Minionry" in here.fails("status")
    for file in user.home.glob("minionry.db-*"):
        file.unlink()
    path.write_text("not a database" * 100)
    assert "cannot open the database" in here.fails("status")
    assert path.read_text() == "not a database" * 100


def test_the_cli_imports_no_heavy_library_and_an_idle_daemon_no_agent_library(repo):
    for command in (["status"], ["workspace", "new", "w"], ["workspace", "remove", "w"]):
        repo.ok("up")
        timed = repo.ok(*command, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        imported = {line.rpartition("| ")[2].strip() for line in timed.split("\n")}
        assert "argparse" in imported
        assert not imported & {"pydantic", "rich", "http.client", "asyncio", "dataclasses", "subprocess", "typing"}
    loaded = "import sys, minionry.server.daemon; print(sorted({'acp', 'alembic', 'mcp'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", loaded], text=True) == "[]\n"


def test_the_log_rotates(user):
    user.at(user.root).ok("up"), user.at(user.root).ok("down")
    (user.home / "logs/daemon.log").write_text("x" * 5_000_000)
    user.at(user.root).ok("up")
    eventually((user.home / "logs/daemon.log.1").exists)
    assert (user.home / "logs/daemon.log").stat().st_size < 1000


@pytest.mark.parametrize("damage", ["rm token", "echo other > token", "rm daemon.json"])
def test_down_stops_a_daemon_that_can_no_longer_be_asked(user, damage):
    here = user.at(user.root)
    pid = here.json("status")["pid"]
    user.at(user.home).sh(damage)
    assert "Stopped" in here.ok("down").stdout
    assert here.json("status")["pid"] != pid
