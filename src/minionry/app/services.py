"""The services of one daemon, started and stopped together."""

import asyncio
import os

from minionry.agents.protocol import Team
from minionry.app import housekeeping
from minionry.app.disks import Disks
from minionry.app.executions import Executions
from minionry.app.hosts import Hosts
from minionry.app.landing import Landing
from minionry.background import provide_threads
from minionry.home import Home
from minionry.minions.service import Minions
from minionry.processes import TAG, ProcessTree, clean_environment, tagged
from minionry.store.children import Children
from minionry.store.feed import Feed
from minionry.terminals.service import Terminals
from minionry.workers.records import Application
from minionry.workspaces import recovery
from minionry.workspaces.projects import Projects
from minionry.workspaces.service import Workspaces


class App:
    """Made on the event loop, before the first request."""

    def __init__(self, home: Home, team: Team, application: Application | None = None) -> None:
        """With an application it is a worker."""
        provide_threads()
        self.home = home
        self.hosts = Hosts(home, application)
        self.store = self.hosts.store
        self.feed = Feed(self.store)
        self.children = Children(self.store)
        self.children.end_all()  # what a dead daemon left running
        environment = tagged(clean_environment(os.environ))
        for name in [name for name in os.environ if name.startswith("DBOS_")]:
            del os.environ[name]  # they are meant for the user's own programs, and would override our settings
        self.children.remember(ProcessTree(-1, 0, environment[TAG]))  # every git that this daemon runs
        self.projects = Projects(home.root, self.store, environment)
        self.workspaces = Workspaces(home, self.store, self.projects, self.children)
        self.terminals = Terminals(self.store, self.workspaces)  # first: a workspace that one is in is no orphan
        recovery.recover(self.workspaces)
        self.disks = Disks()
        self.minions = Minions(self.store, self.children, self.workspaces, team)
        self.minions.resume()
        self.landing = Landing(self)
        self.executions = Executions(self)
        self._housekeeping = asyncio.create_task(housekeeping.keep_house(self))

    async def close(self) -> None:
        self._housekeeping.cancel()
        self.workspaces.supply.close()
        self.hosts.stop_waiting()
        await asyncio.gather(self.executions.close(), self.landing.close())
        await self.minions.close()
        await self.hosts.close()
        self.feed.close()

    def end_children(self) -> None:
        """The last act. Background work that this interrupts is cleared up at the next start, as after a crash."""
        self.children.end_all()
