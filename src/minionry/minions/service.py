"""All minions: making, finding and archiving them. Lives on the event loop."""

import asyncio
import time
from pathlib import Path

from pydantic import BaseModel

from minionry.agents import catalog
from minionry.config import Permissions, Text
from minionry.errors import Fault, MinionryError
from minionry.minions.approvals import Approvals
from minionry.minions.conversation import Conversation, Services
from minionry.minions.ledger import Ledger
from minionry.minions.records import Minion, State
from minionry.processes import Environment
from minionry.store.children import Children
from minionry.store.database import Store
from minionry.workspaces.records import check_name, new_id
from minionry.workspaces.service import Workspaces


class Traits(BaseModel):
    """What a new minion is like. Whatever is left out comes from the user's settings."""

    role: Text = ""
    agent: Text | None = None
    model: Text | None = None
    mode: Text | None = None
    permissions: Permissions | None = None


class Minions:
    def __init__(self, store: Store, children: Children, workspaces: Workspaces) -> None:
        self.ledger = Ledger(store)
        self.approvals = Approvals(workspaces.home, workspaces.projects.grants)
        self._workspaces = workspaces
        self._services = Services(store, self.ledger, children, self.approvals, workspaces)
        self._live = {minion.id: Conversation(minion, self._services) for minion in self.ledger.minions(archived=False)}

    def resume(self) -> None:
        """Take up the turns that a dead daemon left unfinished."""
        for turn in self.ledger.open_turns():
            if conversation := self._live.get(turn.minion):
                conversation.take_up(turn)

    def all(self, project: str | None = None) -> list[Conversation]:
        return [each for each in self._live.values() if project in (None, each.minion.project)]

    def names(self, project: str) -> set[str]:
        return {each.minion.name for each in self.all(project)}

    def working_in(self, directory: Path) -> list[Conversation]:
        return [each for each in self._live.values() if each.minion.working_directory.is_relative_to(directory)]

    def find(self, project: str | None, name: str) -> Conversation | None:
        """By name within the project, or by id."""
        named = (each for each in self._live.values() if (each.minion.project, each.minion.name) == (project, name))
        return next(named, None) or self._live.get(name)

    async def get(self, project: str | None, name: str) -> Conversation:
        """An archived minion is found too, for its transcript."""
        if conversation := self.find(project, name):
            return conversation
        if archived := await asyncio.to_thread(self.ledger.archived, project, name):
            return Conversation(archived, self._services)
        known = sorted(self.names(project or ""))
        there = f"there are: {', '.join(known[:8])}{' and more' * (len(known) > 8)}" if known else "it has none"
        raise MinionryError(f'this project has no minion "{name}" ({there})', "minionry minion list", Fault.NOT_FOUND)

    def require_free(self, project: str, name: str) -> None:
        if check_name(name) in self.names(project):
            hint = f"choose another name, or: minionry minion dispose {name}"
            raise MinionryError(f'a minion named "{name}" already exists', hint)

    def choose_agent(self, traits: Traits, environment: Environment) -> str:
        return catalog.choose(traits.agent, self._workspaces.settings(), environment)

    async def create(
        self, project: str, name: str, traits: Traits, agent: str, directory: Path, owns_workspace: bool = False
    ) -> Conversation:
        """The directory has passed `usable_directory`, and the agent is from `choose_agent`."""
        self.require_free(project, name)
        workspace = self._workspaces.registry.holding(directory)
        minion = Minion(
            id=new_id(),
            project=project,
            name=name,
            role=traits.role,
            agent=agent,
            model=traits.model,
            mode=traits.mode,
            permissions=traits.permissions or self._workspaces.settings().permissions,
            working_directory=directory,
            workspace=workspace.id if workspace else None,
            owns_workspace=owns_workspace,
            created=time.time(),
        )
        self._live[minion.id] = conversation = Conversation(minion, self._services)
        try:
            await asyncio.to_thread(self.ledger.add, minion)
        except MinionryError:
            del self._live[minion.id]
            raise
        return conversation

    async def archive(self, conversation: Conversation) -> list[Minion]:
        """Archive a minion and its descendants. Their transcripts stay."""
        family = [conversation]
        for member in family:
            family += [each for each in self._live.values() if each.minion.parent == member.minion.id]
        await asyncio.gather(*(member.stop(State.ARCHIVED) for member in family))
        return [member.minion for member in family if self._live.pop(member.minion.id, None)]

    async def close(self) -> None:
        stops = (each.stop(State.STOPPED if each.is_busy else None) for each in self.all())
        await asyncio.gather(*stops, return_exceptions=True)
