"""A real Postgres server on loopback, with a database for each test."""

import glob
import os
import secrets
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from tests.support.machine import lacking, need

PASSWORD = "canary-p4ss@word/"


class Postgres:
    def __init__(self, folder, settings="fsync = off\n"):
        found = shutil.which("pg_ctl") or max(glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"), default=None)
        self._programs = Path(found or lacking("postgresql")).resolve().parent
        self._data = folder / "data"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "password").write_text(PASSWORD)
        options = ("--username=team", f"--pwfile={folder}/password", "--auth=scram-sha-256", "--no-sync")
        self._run("initdb", *options, "--encoding=UTF8", "--locale=C")
        with (self._data / "postgresql.conf").open("a") as file:
            file.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n{settings}")
        self.start()

    def start(self):
        self._run("pg_ctl", "start", "--log", self._data / "log")

    def stop(self, mode="fast"):
        """`immediate` is a crash."""
        self._run("pg_ctl", "stop", "--mode", mode)

    def url(self, database, port=None):
        password = PASSWORD.replace("@", "%40").replace("/", "%2F")
        return f"postgresql://team:{password}@127.0.0.1:{port or self.port}/{database}"

    def new_database(self, options=""):
        name = f"test_{secrets.token_hex(4)}"
        self.query("postgres", f"CREATE DATABASE {name} {options}")
        return name

    def query(self, database, statement):
        with psycopg.connect(self.url(database), autocommit=True, options="-c search_path=minionry") as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def dump(self, database):
        return self._run("pg_dump", self.url(database))

    def _run(self, program, *arguments):
        # It refuses to run as root.
        disguise = [] if os.geteuid() else [need("unshare"), "--map-user=65534", "--map-group=65534"]
        command = [*disguise, self._programs / program, *arguments]
        result = subprocess.run(command, env={"PGDATA": self._data}, cwd="/", capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


@contextmanager
def running_postgres(folder, **options):
    server = Postgres(folder, **options)
    try:
        yield server
    finally:
        with suppress(AssertionError):  # a test that failed may have left it stopped
            server.stop("immediate")


class Wire:
    """A way to the server that can break. While it is not `whole`, whatever is sent waits, as in a network cut."""

    def __init__(self, port):
        self.whole = threading.Event()
        self.whole.set()
        self.break_at = None  # bytes of the client's; and whether they still reach the server
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def close(self):
        self.whole.set()
        self._listener.close()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", port))
                for source, sink in ((client, server), (server, client)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=[source, sink, source is client], daemon=True).start()

    def _carry(self, source, sink, from_client):
        with suppress(OSError):
            while (data := source.recv(65536)) and self.whole.wait():
                if from_client and self.break_at and self.break_at[0] in data:
                    (_, arrives), self.break_at = self.break_at, None
                    source.shutdown(socket.SHUT_RDWR)
                    sink.sendall(data * arrives)
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
