"""What this process is: one machine's daemon, a team's daemon on Postgres, or one of its workers."""

from typing import TYPE_CHECKING

from minionry.errors import MinionryError
from minionry.home import Home
from minionry.minions.service import Minions
from minionry.store import binding
from minionry.store.database import Store
from minionry.store.feed import Feed
from minionry.workers.records import Application, Worker
from minionry.workflows.context import Services
from minionry.workflows.journal import Journal
from minionry.workflows.listeners import Listeners

if TYPE_CHECKING:  # one machine needs none of these
    from minionry.store.postgres import PostgresStore
    from minionry.workers.crew import Crew
    from minionry.workers.office import Office
    from minionry.workers.roster import Roster
    from minionry.workers.worker import Member

_ASK_THE_DAEMON = "set MINIONRY_URL and MINIONRY_TOKEN to reach the team's daemon"


class Hosts:
    def __init__(self, home: Home, application: Application | None) -> None:
        self.shared: PostgresStore | None = None
        self.member: Member | None = None
        self._owned: PostgresStore | None = None  # the shared store, in a team's daemon
        self._office: Office | None = None
        self._home = home
        self._application = application
        self.store: Store
        if application:
            self.shared, self.store = binding.for_worker(home), binding.on_sqlite(home)
            for execution in Journal(self.store).running():
                message = f"{home.root} has an unfinished execution of its own, {execution.id}"
                raise MinionryError(message, "give the worker a home of its own with MINIONRY_HOME")
        elif binding.address() and not binding.is_a_workers(home):
            self.store = self.shared = self._owned = binding.on_postgres(home)
        else:
            self.store = binding.on_sqlite(home)

    @property
    def outage(self) -> MinionryError | None:
        return self._owned.outage if self._owned else None

    def make_crew(self, minions: Minions, listeners: Listeners) -> "Crew | None":
        if store := self._owned:
            from minionry.workers.board import Board
            from minionry.workers.crew import Crew
            from minionry.workers.office import Office

            board = Board(store, listeners)
            self._office = Office(store, board, minions)
            return Crew(store, board)
        return None

    async def join(self, services: Services, feed: Feed) -> None:
        """A worker begins to take jobs."""
        if self.shared and self._application:
            from minionry.workers.worker import Member

            self.member = Member(self.shared, services, feed, self._application)
            await self.member.start()

    def workers(self) -> list[Worker]:
        return self.roster().all() if self.shared or binding.is_a_workers(self._home) else []

    def roster(self) -> "Roster":
        if self.shared is None and binding.is_a_workers(self._home):
            raise MinionryError(f"{self._home.root} is the home of a worker, which is not running", _ASK_THE_DAEMON)
        if self.shared is None:
            hint = "minionry down; set MINIONRY_DATABASE_URL; minionry database move"
            raise MinionryError("workers need a daemon on Postgres, and this one is on SQLite", hint)

        from minionry.workers.roster import Roster

        return Roster(self.shared)

    def require_daemon(self) -> None:
        if self._application:
            raise MinionryError(
                f'this is the worker "{self._application.name}", which starts no workflows', _ASK_THE_DAEMON
            )

    def stop_waiting(self) -> None:
        """A stop must not wait for a database that is away."""
        if self._owned:
            self._owned.is_patient = False

    async def close(self) -> None:
        if self._office:
            self._office.chores.cancel()
        if self.member:
            await self.member.close()
