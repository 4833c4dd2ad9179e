"""The conflict radar and the merge queues, joined to the other services."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from minionry.app import removing
from minionry.config import PROJECT_CONFIG, project_config
from minionry.errors import Fault, MinionryError
from minionry.git import advancing, repository
from minionry.landing import intake, together
from minionry.landing.journeys import Journeys
from minionry.landing.lab import Interrupted, Lab
from minionry.landing.radar import Radar
from minionry.landing.records import Ticket, Wishes, listed, sync_command
from minionry.landing.sites import Site
from minionry.landing.syncing import Synced
from minionry.landing.together import Rehearsal
from minionry.minions.conversation import Conversation
from minionry.minions.records import Origin
from minionry.workspaces.projects import Place
from minionry.workspaces.records import Workspace

if TYPE_CHECKING:
    from minionry.app.services import App


class Landing:
    def __init__(self, app: "App") -> None:
        """Called on the event loop at the start, when the other services have recovered."""
        self._app = app
        self._labs: set[Lab] = set()  # those of `conflicts --check`
        self.radar = Radar(app.store, app.minions, app.terminals)
        self.journeys = Journeys(app.store, app.minions, self._tidy_up)

    async def close(self) -> None:
        """The daemon is stopping. Called before the minions are stopped."""
        self.radar.close()
        await asyncio.gather(self.journeys.close(), self._end_rehearsals())

    async def reset(self) -> None:
        """`minionry reset`. Called before the minions and workspaces go."""
        await asyncio.gather(self.journeys.cancel_all(), self._end_rehearsals())

    async def land(self, place: Place, names: Sequence[str], onto: str | None, wishes: Wishes) -> list[Ticket]:
        """A name is a workspace's, a minion's, an execution's or a branch's. One bad name refuses them all."""
        tickets = [await self._ticket(place, name, onto, wishes) for name in names]
        return await self.journeys.add(tickets)

    async def ticket_for(self, workspace: Workspace, onto: str | None, wishes: Wishes) -> Ticket:
        about = (workspace.project, workspace.checkout, onto or workspace.target, wishes)
        target = await asyncio.to_thread(intake.require_ready, self._app.workspaces, *about)
        ticket = intake.of_workspace(workspace, target, wishes)
        if author := self.author(workspace):
            # What a turn leaves when it fails or is stopped is not what was asked to land.
            return ticket.but(minion=author.minion.id, after_turn=ticket.after_turn or author.is_busy)
        return ticket

    async def undo(self, project: str, name: str | None) -> Ticket:
        ticket = await asyncio.to_thread(intake.of_undo, self._app.workspaces, self.journeys.book, project, name)
        return (await self.journeys.add([ticket]))[0]

    async def cancel(self, project: str | None, name: str) -> Ticket:
        for ticket in self.journeys.unfinished():
            if name == ticket.id or (project, name) == (ticket.project, ticket.name):
                await self.journeys.cancel(ticket)
                return (await asyncio.to_thread(self.journeys.book.these, [ticket.id]))[0]
        raise MinionryError(f'"{name}" is not in the merge queue', "minionry land --list", Fault.NOT_FOUND)

    async def sync(self, workspace: Workspace, onto: str | None) -> Synced:
        self._app.workspaces.registry.require_open(workspace)
        if (target := onto or workspace.target) is None:
            raise MinionryError(f'workspace "{workspace.name}" has no target', "name one: --onto BRANCH", Fault.INVALID)
        if busy := self._busy_in(workspace):
            raise MinionryError(f'minion "{busy}" is working there', f"wait, or: minionry minion stop {busy}")
        return await self.journeys.sync(workspace, target)

    async def rehearse(self, place: Place, sites: Sequence[Site]) -> list[Rehearsal]:
        """Run the check on the work of these sites merged together, once for each target."""
        project, config = place.project.id, await asyncio.to_thread(project_config, place.checkout)
        if not config.check:
            raise MinionryError("this project has no check", f'in {PROJECT_CONFIG}: check = "COMMAND"')
        await asyncio.to_thread(self._app.projects.require_trust, project, config, "check")
        targets = dict.fromkeys(site.target for site in sites if site.target)
        groups = [[site for site in sites if site.target == target] for target in targets]
        return await asyncio.to_thread(self._rehearse, project, place.checkout, groups)

    def workspace_of(self, project: str | None, name: str) -> Workspace | None:
        """The workspace of that name, or else the one that the minion of that name works in."""
        registry, conversation = self._app.workspaces.registry, self._app.minions.find(project, name)
        theirs = registry.holding(conversation.minion.working_directory) if conversation else None
        return registry.find(project, name) or theirs

    def author(self, workspace: Workspace) -> Conversation | None:
        """The minion that it was made for, else the oldest there."""
        there = self._app.minions.working_in(workspace.path)
        return max(there, key=lambda each: each.minion.owns_workspace, default=None)

    async def _ticket(self, place: Place, name: str, onto: str | None, wishes: Wishes) -> Ticket:
        app, project, location = self._app, place.project.id, place.repository()
        if workspace := self.workspace_of(project, name):
            return await self.ticket_for(workspace, onto, wishes)
        if conversation := app.minions.find(project, name):
            directory = conversation.minion.working_directory
            hint = f"if that is a worktree of its own: minionry workspace adopt {directory}"
            raise MinionryError(f'minion "{name}" works in {directory}, which is no workspace', hint)
        execution = await asyncio.to_thread(app.executions.branch_of, name)
        project, branch, target = execution or (project, name, location.branch)
        if workspace := next((each for each in app.workspaces.registry.all(project) if each.branch == branch), None):
            return await self.ticket_for(workspace, onto, wishes)
        if branch not in await asyncio.to_thread(repository.branches, app.projects.git(project), branch):
            why = f'this project has no workspace, minion, finished execution or branch "{name}"'
            raise MinionryError(why, "minionry status   (removed workspaces: minionry trash list)", Fault.NOT_FOUND)
        is_usual = onto in (None, target)
        checkout = place.checkout if project == place.project.id else app.projects.get(project).path
        target = await asyncio.to_thread(
            intake.require_ready, app.workspaces, project, checkout, onto or target, wishes
        )
        return intake.of_branch(project, checkout, branch, target, wishes).but(name=name, is_usual_target=is_usual)

    async def _tidy_up(self, ticket: Ticket) -> list[str]:
        """What goes wrong here is a note, since the work has landed."""
        app, notes = self._app, []
        if (workspace := app.workspaces.registry.find(None, ticket.workspace or "")) is None:
            return []
        stays = f'workspace "{workspace.name}" stays'
        try:
            if busy := self._busy_in(workspace):
                later = sync_command(workspace.name, ticket.target, ticket.target == workspace.target)
                return [f'{stays} as it is, since "{busy}" is working there: {later}']
            git, span = app.projects.git(ticket.project), (ticket.before or "", ticket.merged or "")
            if ticket.merged and (moved := await asyncio.to_thread(advancing.moved_submodules, git, *span)):
                return [f"{stays}, since it may have the only copy of the commits of a submodule: {listed(moved)}"]
            for each in app.minions.working_in(workspace.path):
                is_done = all(member.is_settled for member in (each, *app.minions.descendants(each.minion)))
                if each.minion.origin is Origin.RUN and is_done:
                    await asyncio.to_thread(self.radar.warnings.drop_unread, each.minion.id)
                    notes += [note for note in (await removing.dispose(app, each)).notes if not note.startswith(stays)]
            if app.workspaces.registry.find(None, workspace.id) is None:
                return notes
            if not workspace.adopted and not await removing.other_user(app, workspace):
                if await asyncio.to_thread(self._holds_only, workspace, ticket):
                    return notes + (await removing.remove_workspace(app, workspace, force=False)).notes
                notes.append(f"{stays}, since it has newer commits")
            return notes + (await self.journeys.sync(workspace, ticket.target, may_commit=False)).notes
        except MinionryError as error:
            return [*notes, f"{stays} as it is: {error.message} ({error.hint})"]

    def _holds_only(self, workspace: Workspace, ticket: Ticket) -> bool:
        """As far as commits go. Removal itself refuses uncommitted files."""
        git = self._app.workspaces.git(workspace)
        head = repository.resolve_commit(git, "HEAD")
        return head == ticket.head or repository.is_merged(git, head, f"refs/heads/{ticket.target}")

    def _busy_in(self, workspace: Workspace) -> str | None:
        return next((each.minion.name for each in self._app.minions.working_in(workspace.path) if each.is_busy), None)

    def _rehearse(self, project: str, checkout: Path, groups: list[list[Site]]) -> list[Rehearsal]:
        self._labs.add(lab := Lab(self._app.workspaces, project, checkout))
        try:
            return [together.rehearse(self._app.workspaces, lab, self.journeys.book, group) for group in groups]
        except Interrupted as error:
            raise MinionryError("the check was interrupted", "minionry conflicts --check") from error
        finally:
            self._labs.discard(lab)
            lab.close()

    async def _end_rehearsals(self) -> None:
        await asyncio.gather(*(asyncio.to_thread(lab.interrupt) for lab in list(self._labs)))
