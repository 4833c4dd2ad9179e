"""The tools with which minions spawn, find and talk to one another."""

import asyncio
from typing import Annotated

from pydantic import Field

from minionry.agents import catalog
from minionry.agents.protocol import ToolCall, ToolStatus
from minionry.app import errands, removing, spawning
from minionry.app.calling import WAIT_SECONDS, Answer, Caller, Tool
from minionry.config import Text
from minionry.errors import Fault, MinionryError
from minionry.minions.records import USER, Comm, CommState, CommType, Priority, State
from minionry.minions.service import Capabilities, Traits


class SpawnMinion(Tool):
    """Start another agent as your child. It works beside you, and you get a comm when its task ends or fails."""

    name: Text = Field(description='Unique in the project: letters, digits, "-" and "_".')
    role: Text = Field(description="A role's name (builder, reviewer, tester, planner), or instructions of your own.")
    capabilities: Capabilities = Field(default=[], description="Words by which others can find it.")
    working_directory: Text | None = Field(
        default=None,
        description="An existing directory, absolute or relative to yours. One outside the project may need the "
        "user's approval. Default: the project's directory; but if you are in a workspace, a new workspace.",
    )
    worktree: bool | None = Field(
        default=None,
        description="Give it a git worktree and branch of its own, starting from your present files. "
        "With false, if you are in a workspace, it shares your directory.",
    )
    agent: Text | None = Field(default=None, description="Default: the same as yours.")
    task: Text | None = Field(default=None, description="Its first task. It knows nothing of your conversation.")

    async def run(self, caller: Caller) -> Answer:
        app, parent, project = caller.app, caller.me.minion if caller.me else None, await self._project(caller)
        spawning.require_room(app, project, parent, self.name)
        app.minions.post.draft(project, USER, None, self.task or "", CommType.TASK)  # refuses one that is too long
        traits = Traits(role=self.role, capabilities=self.capabilities, agent=self.agent)
        where = (self.working_directory, self.worktree)
        plan = await asyncio.to_thread(spawning.plan, app, project, parent, self.name, traits, *where)
        requests = [plan.request, _command(self.task) if plan.traits.agent == catalog.SHELL and self.task else None]

        async def spawn() -> Answer:
            child, notes = await spawning.carry_out(app, plan, parent)
            if self.task and self.task.strip():
                post, own = app.minions.post, child.minion.project
                await post.send(post.draft(own, caller.me or USER, child, self.task, CommType.TASK))
            return {**caller.describe(child), "notes": list(notes)}

        return await errands.once_allowed(app, caller.me, requests, spawn, f'spawning "{self.name}"')

    async def _project(self, caller: Caller) -> str:
        if caller.project:
            return caller.project
        if self.working_directory:
            return (await asyncio.to_thread(caller.app.projects.open, self.working_directory)).project.id
        if len(known := caller.app.projects.all()) == 1:
            return known[0].id
        hint = "give working_directory as a full path, or connect to /mcp?project=PATH"
        raise MinionryError("it is not clear which project the minion is for", hint, Fault.INVALID)


class SendComm(Tool):
    """Send a message to another minion, or to the user. It is stored, and wakes a recipient that is idle.

    You get a comm when a task that you send ends or fails.
    """

    to_minion_name: Text = Field(description='A minion\'s name, or "user".')
    content: Text = Field(min_length=1)
    summary: Text = Field(default="", max_length=500, description="One line, for the user's timeline.")
    comm_type: CommType | None = Field(
        default=None,
        description="info waits for the recipient's next turn. Default: report to your parent or the user, else task.",
    )
    interrupt_priority: Priority = Field(
        default=Priority.NONE,
        description="none: after its present turn. pivot: interrupt it and deliver. halt: interrupt it and hold this.",
    )

    async def run(self, caller: Caller) -> Answer:
        app, me, post = caller.app, caller.me, caller.app.minions.post
        recipient = None if self.to_minion_name.strip().casefold() == USER else caller.teammate(self.to_minion_name)
        if recipient is me:
            raise MinionryError("that comm is addressed to its own sender", "name somebody else", Fault.INVALID)
        upwards = recipient is None or (me is not None and recipient.minion.id == me.minion.parent)
        kind = self.comm_type or (CommType.REPORT if upwards else CommType.TASK)
        project = next(each.minion.project for each in (recipient, me) if each)
        draft = post.draft(project, me or USER, recipient, self.content, kind, self.interrupt_priority, self.summary)
        runs = recipient is not None and recipient.minion.agent == catalog.SHELL and kind is CommType.TASK

        async def send() -> Answer:
            sent = await post.send(draft)
            answer: Answer = {"id": sent.id if isinstance(sent, Comm) else None, "to": sent.recipient_name}
            answer["state"] = sent.state.value
            if sent.state is CommState.HELD and sent.priority is not Priority.HALT:
                answer["note"] = "This chain of comms has reached its limit, and the user was told. Send no more."
            elif recipient and recipient.minion.state is State.PAUSED:
                answer["note"] = "That minion is paused until the user resumes it."
            return answer

        requests, what = [_command(self.content) if runs else None], f'the command for "{draft.recipient_name}"'
        return await errands.once_allowed(app, me, requests, send, what)


class WaitForComms(Tool):
    """Return your waiting comms, or wait up to 25 seconds for one. Ending your turn is cheaper: a comm wakes you."""

    async def run(self, caller: Caller) -> Answer:
        app, post = caller.app, caller.app.minions.post
        if caller.me:
            batch = await post.wait(caller.me, WAIT_SECONDS, caller.is_gone)
        else:
            batch = await app.feed.wait_for(lambda: post.mailroom.unread(caller.project), WAIT_SECONDS)
            if batch and not await caller.is_gone():
                await asyncio.to_thread(post.mailroom.mark_read, [comm.id for comm in batch])
        fields = {"id", "type", "summary", "content"}
        return {"comms": [{"from": comm.sender_name, **comm.model_dump(mode="json", include=fields)} for comm in batch]}


class ListMinions(Tool):
    """List the project's minions, with their states and directories."""

    async def run(self, caller: Caller) -> Answer:
        return {"minions": [caller.describe(each) for each in caller.app.minions.all(caller.project)]}


class Whoami(Tool):
    """Your own name, parent, children, directory and permissions."""

    async def run(self, caller: Caller) -> Answer:
        if caller.me:
            return caller.describe(caller.me, in_full=True)
        return {"name": USER, "project": str(caller.app.projects.get(caller.project).path) if caller.project else None}


class GetMinionInfo(Tool):
    """One minion's role, state, directory, children and cost."""

    minion_name: Text

    async def run(self, caller: Caller) -> Answer:
        return caller.describe(caller.teammate(self.minion_name), in_full=True)


class SearchCapability(Tool):
    """Find the minions that have a capability. Part of a word is enough."""

    capability: Annotated[Text, Field(min_length=1)]

    async def run(self, caller: Caller) -> Answer:
        wanted, everyone = self.capability.strip().casefold(), caller.app.minions.all(caller.project)
        able = [each for each in everyone if any(wanted in word.casefold() for word in each.minion.capabilities)]
        return {"minions": [caller.describe(each) for each in able]}


class DisposeMinion(Tool):
    """Archive one of your descendants, and its own. A workspace that holds unlanded work stays."""

    minion_name: Text

    async def run(self, caller: Caller) -> Answer:
        target = caller.teammate(self.minion_name)
        if caller.me and caller.me.minion.id not in caller.app.minions.ancestors(target.minion):
            message = f'"{target.minion.name}" is not one of your descendants'
            raise MinionryError(message, "ask its parent or the user, with send_comm", Fault.FORBIDDEN)
        disposal = await removing.dispose(caller.app, target)
        return {"disposed": [minion.name for minion in disposal.minions], "notes": list(disposal.notes)}


def _command(text: str) -> ToolCall:
    """Having a shell minion run something is running it."""
    return ToolCall(id="command", title=text[:200], kind="execute", status=ToolStatus.PENDING, command=text)


TOOLS: dict[str, type[Tool]] = {
    "spawn_minion": SpawnMinion,
    "send_comm": SendComm,
    "wait_for_comms": WaitForComms,
    "list_minions": ListMinions,
    "whoami": Whoami,
    "get_minion_info": GetMinionInfo,
    "search_capability": SearchCapability,
    "dispose_minion": DisposeMinion,
}
