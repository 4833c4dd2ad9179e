"""The store on Postgres. While the server is away, everything here waits for it, and then carries on."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from sqlalchemy import (
    URL,
    Connection,
    CursorResult,
    Engine,
    Executable,
    Table,
    bindparam,
    create_engine,
    event,
    exc,
    func,
    make_url,
    select,
    text,
)

from minionry.errors import Fault, MinionryError
from minionry.store.database import Parameters, Rows, Store, Transaction
from minionry.store.worker_tables import owners

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")

SCHEMA = "minionry"
_FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
_RETRY_SECONDS = 0.5
_PATIENCE_SECONDS = 20  # after which new requests are told of an outage instead of waiting it out
# Without these, a connection whose network has gone would hang for a quarter of an hour.
_CONNECTING = {"connect_timeout": 5, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 15_000}
# A frozen host must not keep its locks.
_SESSION = f"SET search_path = {SCHEMA}; SET idle_in_transaction_session_timeout = '60s'"
_MARK = owners.update().where(owners.c.last_write != bindparam("mark")).values(last_write=bindparam("mark"))


def parse(address: str) -> URL:
    """No message quotes the address, which may hold a password."""
    with suppress(exc.ArgumentError, ValueError):
        url = make_url(address)
        if (
            url.get_backend_name() in ("postgres", "postgresql")
            and url.database
            and "@" not in f"{url.host}{url.database}"
        ):
            return url.set(drivername="postgresql+psycopg")
    hint = f"write it as {_FORM}, with %40 for an @ and %2F for a / in the password"
    raise MinionryError("MINIONRY_DATABASE_URL is not the address of a Postgres database", hint, Fault.INVALID)


class PostgresStore(Store):
    """Only the daemon that owns it calls `write`. Workers use `rows`, with statements that do no harm twice."""

    def __init__(self, address: str, connections: int) -> None:
        self.url = url = parse(address)
        pool = {"pool_size": connections, "max_overflow": 0, "pool_timeout": None, "pool_pre_ping": True}
        engine = create_engine(url, hide_parameters=True, **pool)
        super().__init__(engine, url.set(drivername="postgresql", query={}).render_as_string(hide_password=True))
        self.is_patient = False  # at the start and at the end, an outage is an error
        self._away_since: float | None = None
        self._single = engine.execution_options(isolation_level="AUTOCOMMIT")
        self._settings: dict[str, Any] = {**_CONNECTING, "client_encoding": "utf8", **url.query}
        self._settings |= url.translate_connect_args(username="user", database="dbname")
        event.listen(engine, "do_connect", self._connect)
        if (encoding := self.rows(text("SHOW server_encoding"))[0][0]) != "UTF8":
            hint = "make one that has UTF8: createdb --encoding=UTF8 --template=template0 NAME"
            raise MinionryError(f"the database {self.name} has the encoding {encoding}", hint)
        self.is_patient = True

    @property
    def outage(self) -> MinionryError | None:
        since = self._away_since
        if since is None or time.monotonic() - since < _PATIENCE_SECONDS:
            return None
        message = f"the database {self.name} has not answered for {time.monotonic() - since:.0f} seconds"
        return MinionryError(message, "start Postgres: all work waits for it, and then carries on", Fault.BROKEN)

    def rows(self, query: Executable) -> Rows:
        while True:
            with self._explained(), _unless_cut_off(), self._single.connect() as connection:
                result = connection.execute(query)
                return result.all() if result.returns_rows else []

    async def listen(self, channel: str, hear: Callable[[str], None]) -> None:
        """Pass on the channel's notifications for ever. An empty one also says that some may have been missed."""
        while True:
            with suppress(psycopg.OperationalError):
                async with await psycopg.AsyncConnection.connect(autocommit=True, **self._settings) as connection:
                    await connection.execute(psycopg.sql.SQL("LISTEN {}").format(psycopg.sql.Identifier(channel)))
                    hear("")
                    async for notification in connection.notifies():
                        hear(notification.payload)
            await asyncio.sleep(_RETRY_SECONDS)

    def _connect(self, *_: object) -> psycopg.Connection[Any]:
        while True:
            try:
                connection = psycopg.connect(**self._settings)
                connection.execute(_SESSION)
                connection.commit()
            except psycopg.Error as error:
                reason = str(error).strip().partition("\n")[0].removeprefix("connection failed: ")
                if not self.is_patient:
                    hint = "check that Postgres is running, and MINIONRY_DATABASE_URL"
                    raise MinionryError(f"cannot open the database {self.name}: {reason}", hint, Fault.BROKEN) from None
                if self._away_since is None:
                    self._away_since = time.monotonic()
                    _log.warning("waiting for the database %s: %s", self.name, reason)
                time.sleep(_RETRY_SECONDS)
            else:
                self._away_since = None
                return connection

    @contextmanager
    def _transaction(self) -> Iterator[Transaction]:
        transaction = _Transaction(self.engine)
        try:
            with self._explained():
                yield transaction
                transaction.commit()
        finally:
            transaction.close()

    @contextmanager
    def _migrating(self, revision: str | None) -> Iterator[Connection]:
        with self._explained(exc.DBAPIError), self.engine.begin() as connection:
            if not connection.scalar(select(func.current_schema())):
                connection.exec_driver_sql(f"CREATE SCHEMA {SCHEMA}")
            yield connection

    @contextmanager
    def _explained(self, kind: type[exc.DBAPIError] = exc.InternalError) -> Iterator[None]:
        try:
            yield
        except (exc.OperationalError, kind) as error:
            message = f"the database {self.name} refuses: {str(error.orig).splitlines()[0]}"
            hint = "check that its disk has room, that it is not read-only, and that this user owns the database"
            raise MinionryError(message, hint, Fault.NO_SPACE) from error


class _Transaction(Transaction):
    """If its connection breaks, it is played again on another. Nobody else writes, so that gives the same result."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._connection: Connection | None = None
        self._done: list[tuple[Executable, Parameters]] = []
        self._mark = secrets.token_hex(8)

    def execute(self, statement: Executable, parameters: Parameters = None) -> CursorResult[*tuple[Any, ...]]:
        result = self._persist(lambda connection: connection.execute(statement, parameters))
        self._done.append((statement, parameters))
        return result

    def append(self, table: Table, row: Mapping[str, Any]) -> int:
        # In two steps, so that a second playing gives the row the same id.
        number = int(self.execute(select(func.nextval(f"{table.name}_id_seq"))).scalar_one())
        self.execute(table.insert(), {**row, "id": number})
        return number

    def commit(self) -> None:
        self._persist(Connection.commit)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with _unless_cut_off():
                connection.close()

    def _persist(self, act: Callable[[Connection], _Result]) -> _Result:
        while True:
            with _unless_cut_off():
                if self._connection is None:
                    self._connection = self._engine.connect()
                    # A commit can succeed and its answer be lost. Then the mark is there already.
                    if self._connection.execute(_MARK, {"mark": self._mark}).rowcount:
                        for statement, parameters in self._done:
                            self._connection.execute(statement, parameters)
                return act(self._connection)
            self.close()


@contextmanager
def _unless_cut_off() -> Iterator[None]:
    try:
        yield
    except exc.DBAPIError as error:
        if not error.connection_invalidated:
            raise
