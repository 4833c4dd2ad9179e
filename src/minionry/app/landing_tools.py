"""The tools with which a minion sees conflicts and asks for a landing."""

from pydantic import Field

from minionry.agents.protocol import ToolCall, ToolStatus
from minionry.app import errands
from minionry.app.calling import Answer, Caller, Tool
from minionry.config import Text
from minionry.errors import Fault, MinionryError
from minionry.landing.records import Conflict, Wishes
from minionry.workspaces.records import Workspace

_MOST_DETAILED, _MOST_HUNKS, _MOST_FILES = 5, 5, 20


class ListConflicts(Tool):
    """Which workspaces would conflict with one another, or with their target branch, as their files are now."""

    async def run(self, caller: Caller) -> Answer:
        app, radar = caller.app, caller.app.landing.radar
        own = next((site for site in await radar.sites() if caller.me in site.minions), None)
        projects = [caller.project] if caller.project else [each.id for each in app.projects.all()]
        # A minion may work in a repository other than its team's.
        found = [await radar.now(project) for project in dict.fromkeys([*projects, *([own.project] if own else [])])]
        conflicts = [conflict for each in found for conflict in each.conflicts if not conflict.inherited]
        conflicts.sort(key=lambda each: not (own and own.id in each.ids))
        return {
            "your_workspace": own.name if own else None,
            "conflicts": [_shortened(each, number < _MOST_DETAILED) for number, each in enumerate(conflicts)],
            "problems": [problem for each in found for problem in each.unreadable.values()],
        }


def _shortened(conflict: Conflict, in_detail: bool) -> Answer:
    """A model's context is small."""
    short = conflict.model_copy(update={"files": conflict.files[:_MOST_FILES], "hunks": conflict.hunks[:_MOST_HUNKS]})
    fields = {"workspaces", "files", "hunks", "reasons"} if in_detail else {"workspaces", "files"}
    return {**short.model_dump(mode="json", include=fields), "file_count": len(conflict.files)}


class RequestLanding(Tool):
    """Ask for your workspace's work to be committed, checked and merged into its target branch when your turn ends.

    A conflict or a failed check comes back to you as a comm.
    """

    name: Text | None = Field(default=None, description="A descendant whose work is to land. Default: your own.")
    message: Text | None = Field(default=None, max_length=20_000, description="The message for what is uncommitted.")
    squash: bool = Field(default=False, description="Land it as one commit.")

    async def run(self, caller: Caller) -> Answer:
        app, me, workspace = caller.app, caller.me, self._workspace(caller)
        ticket = await app.landing.ticket_for(workspace, None, Wishes(squash=self.squash, message=self.message))
        is_own = me is not None and me.minion.working_directory.is_relative_to(workspace.path)
        if me:
            ticket = ticket.but(
                requester=me.minion.id,
                after_turn=is_own or ticket.after_turn,
                minion=me.minion.id if is_own else ticket.minion,
            )

        known = app.landing.journeys.under_way(ticket)  # which the user has already asked for, or allowed

        async def queue() -> Answer:
            queued = known or (await app.landing.journeys.add([ticket]))[0]
            answer: Answer = queued.model_dump(mode="json", include={"id", "name", "target", "status"})
            if me:
                answer["note"] = "It lands when you end your turn." if is_own else "A comm will tell you how it ends."
            return answer

        what = f'landing "{workspace.name}" on {ticket.target}'
        request = ToolCall(
            id="landing", title="request_landing", kind="other", status=ToolStatus.PENDING, input=f"for {what}"
        )
        return await errands.once_allowed(app, me, [None if known else request], queue, what)

    def _workspace(self, caller: Caller) -> Workspace:
        app, me = caller.app, caller.me
        if (name := self.name or (me.minion.id if me else None)) is None:
            raise MinionryError("it is not clear what is to land", "give a workspace's or minion's name", Fault.INVALID)
        named = app.minions.find(caller.project, name)
        workspace = app.landing.workspace_of(caller.project, named.minion.id if named else name)
        if workspace is None:
            why = f'"{name[:80]}" is no workspace, nor a minion in one' if self.name else "you work in no workspace"
            raise MinionryError(why, "only a workspace can land: tell the user what is ready", Fault.NOT_FOUND)
        family = [me, *app.minions.descendants(me.minion)] if me else []
        if me and not any(each.minion.working_directory.is_relative_to(workspace.path) for each in family):
            why = f'workspace "{workspace.name}" is neither yours nor a descendant\'s'
            raise MinionryError(why, "ask its minion or the user, with send_comm", Fault.FORBIDDEN)
        return workspace


TOOLS: dict[str, type[Tool]] = {"list_conflicts": ListConflicts, "request_landing": RequestLanding}
