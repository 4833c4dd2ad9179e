"""All minions: making, finding and archiving them. Lives on the event loop."""

import asyncio
import hmac
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from minionry.agents import catalog
from minionry.agents.protocol import Team
from minionry.config import Permissions, Text, UserConfig
from minionry.errors import Fault, MinionryError, there_are
from minionry.minions import roles
from minionry.minions.approvals import Approvals
from minionry.minions.conversation import Conversation
from minionry.minions.driver import Manner, Services
from minionry.minions.ledger import Ledger
from minionry.minions.post import Post
from minionry.minions.records import MINIONRY, USER, Minion, Origin, State
from minionry.minions.reports import Reports
from minionry.minions.slots import Slots
from minionry.store.children import Children
from minionry.store.database import Store
from minionry.workspaces.projects import Place
from minionry.workspaces.records import check_name, new_id
from minionry.workspaces.service import Workspaces

Capabilities = Annotated[list[Annotated[Text, Field(max_length=100)]], Field(max_length=100)]


class Traits(BaseModel):
    """What a new minion is like. Whatever is left out comes from the user's settings."""

    role: Text = Field(default="", description="A role's name, or the instructions themselves.")
    capabilities: Capabilities = []
    agent: Text | None = None
    model: Text | None = None
    mode: Text | None = None
    permissions: Permissions | None = None


class Minions:
    def __init__(self, store: Store, children: Children, workspaces: Workspaces, team: Team) -> None:
        """`team` has the owner's token, from which each minion's is derived."""
        self.workspaces = workspaces
        self.ledger = Ledger(store)
        self.approvals = Approvals(workspaces.home, workspaces.projects.grants)
        self.post = Post(store, self)
        self.reports = Reports(self)
        self.halted = self.ledger.halted()  # projects in which no comm wakes anybody
        self.slots = Slots(lambda: self.limits().max_running_agents)
        self.services = Services(store, self.ledger, children, self.approvals, workspaces, self._team_of)
        self.closing = False
        self.leaving: set[str] = set()  # being stopped together
        self.expected: Counter[str] = Counter()  # by project: children that are being made
        self._team = team
        self._limits = UserConfig()
        self.ledger.archive_passing()
        own = (minion for minion in self.ledger.minions(archived=False) if not minion.host)
        self._live = {minion.id: Conversation(minion, self) for minion in own}

    def resume(self) -> None:
        """Take up the turns and comms that the last daemon left unfinished."""
        with_mail = self.post.mailroom.reopen()
        for turn in self.ledger.open_turns():
            if conversation := self._live.get(turn.minion):
                conversation.take_up(turn)
        for conversation in self._live.values():
            if conversation.minion.id in with_mail or conversation.minion.state in (State.WORKING, State.QUEUED):
                conversation.knock()
        self.reports.recover()

    def limits(self) -> UserConfig:
        """The settings; while the file is broken, the last that were good. A new turn reports what is wrong."""
        with suppress(MinionryError):
            self._limits = self.workspaces.settings()
        return self._limits

    def by_token(self, token: str) -> Conversation | None:
        conversation = self._live.get(token.partition(".")[0])
        genuine = conversation and hmac.compare_digest(
            token.encode(), self._team_of(conversation.minion).token.encode()
        )
        return conversation if genuine else None

    def ancestors(self, minion: Minion) -> list[str]:
        found = []
        while parent := self._live.get(minion.parent or ""):
            found.append((minion := parent.minion).id)
        return found

    def descendants(self, minion: Minion) -> list[Conversation]:
        """Parents come before their children."""
        found = [each for each in self._live.values() if each.minion.parent == minion.id]
        for member in found:
            found += [each for each in self._live.values() if each.minion.parent == member.minion.id]
        return found

    async def make_room(self, most: int) -> None:
        """Before another agent's process starts, end those that have been idle longest."""
        loaded = [each for each in self._live.values() if each.driver.is_loaded and each.minion.agent != catalog.SHELL]
        idle = sorted((each for each in loaded if not each.is_busy), key=lambda each: each.driver.idle_since)
        await asyncio.gather(*(each.unload() for each in idle[: max(0, len(loaded) + 1 - most)]))

    def all(self, project: str | None = None) -> list[Conversation]:
        return [each for each in self._live.values() if project in (None, each.minion.project)]

    def names(self, project: str) -> set[str]:
        return {each.minion.name for each in self.all(project)}

    def working_in(self, directory: Path) -> list[Conversation]:
        return [each for each in self._live.values() if each.minion.working_directory.is_relative_to(directory)]

    def find(self, project: str | None, name: str) -> Conversation | None:
        """By name within the project, or by id."""
        named = (each for each in self._live.values() if (each.minion.project, each.minion.name) == (project, name))
        return (next(named, None) if project else None) or self._live.get(name)

    async def get(self, project: str | None, name: str) -> Conversation:
        """An archived minion is found too, for its transcript."""
        if conversation := self.find(project, name):
            return conversation
        if archived := await asyncio.to_thread(self.ledger.archived, project, name):
            return Conversation(archived, self)
        there = there_are(sorted(self.names(project or "")))
        raise MinionryError(f'this project has no minion "{name}" ({there})', "minionry minion list", Fault.NOT_FOUND)

    def require_free(self, project: str, name: str) -> None:
        if name.casefold() in (USER, MINIONRY):
            raise MinionryError(f'"{name}" is reserved, as a name for comms', "choose another name", Fault.INVALID)
        if check_name(name) in self.names(project):
            hint = f"choose another name, or: minionry minion dispose {name}"
            raise MinionryError(f'a minion named "{name}" already exists', hint)

    def complete(self, traits: Traits, place: Place) -> Traits:
        """The traits with their agent, their permissions and the text of a named role. Blocks."""
        settings, role = self.workspaces.settings(), roles.find(self.workspaces.home, place.checkout, traits.role)
        return Traits(
            role=role.instructions if role else traits.role,
            capabilities=list(dict.fromkeys([*traits.capabilities, *(role.capabilities if role else ())])),
            agent=catalog.choose(traits.agent, settings, place.git.environment),
            model=traits.model,
            mode=traits.mode,
            permissions=traits.permissions or settings.permissions,
        )

    async def create(
        self,
        project: str,
        name: str,
        traits: Traits,
        directory: Path,
        *,
        owns_workspace: bool = False,
        parent: str | None = None,
        given: bool = True,
        origin: Origin = Origin.NAMED,
        manner: Manner | None = None,
    ) -> Conversation:
        """The directory has passed `usable_directory`, and the traits are from `complete`."""
        self.require_free(project, name)
        workspace = self.workspaces.registry.holding(directory)
        minion = Minion(
            **dict(traits),
            id=new_id(),
            project=project,
            name=name,
            working_directory=directory,
            workspace=workspace.id if workspace else None,
            owns_workspace=owns_workspace,
            parent=parent,
            given=given,
            origin=origin,
            created=time.time(),
        )
        self._live[minion.id] = conversation = Conversation(minion, self, manner)
        try:
            await asyncio.to_thread(self.ledger.add, minion)
        except MinionryError:
            del self._live[minion.id]
            raise
        return conversation

    def admit(self, conversation: Conversation) -> None:
        """List one whose record somebody else keeps, until `dismiss`."""
        self._live[conversation.minion.id] = conversation

    def dismiss(self, minion: str) -> None:
        self._live.pop(minion, None)

    async def stop_team(self, conversation: Conversation, state: State = State.STOPPED) -> list[Conversation]:
        """Stop a minion and its descendants, without their waking one another with the news."""
        stopped: list[Conversation] = []
        family = [conversation, *self.descendants(conversation.minion)]
        while family:  # one of them may have been spawning another
            ids = {member.minion.id for member in family}
            self.leaving |= ids
            try:
                await asyncio.gather(*(member.stop(state) for member in family))
            finally:
                self.leaving -= ids
            stopped += family
            family = [each for each in self.descendants(conversation.minion) if each not in stopped]
        return stopped

    async def archive(self, conversation: Conversation) -> list[Minion]:
        """Archive a minion and its descendants. Their transcripts stay."""
        family = await self.stop_team(conversation, State.ARCHIVED)
        archived = [member.minion for member in family if self._live.pop(member.minion.id, None)]
        for minion in archived:
            if minion.session:  # the built-in agent's working copy; the transcript is in the event log
                await asyncio.to_thread(catalog.forget, self.workspaces.home, minion.session)
        return archived

    async def close(self) -> None:
        self.closing = True
        stops = (each.stop(State.STOPPED if each.is_busy else None) for each in self.all())
        await asyncio.gather(*stops, return_exceptions=True)

    def _team_of(self, minion: Minion) -> Team:
        proof = hmac.new(self._team.token.encode(), minion.id.encode(), "sha256").hexdigest()
        return replace(self._team, token=f"{minion.id}.{proof}")
