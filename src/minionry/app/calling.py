"""What every MCP tool has in common. A tool is a model of its arguments, whose docstring the agent reads."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, JsonValue

from minionry.app.services import App
from minionry.errors import Fault, MinionryError
from minionry.minions.conversation import Conversation

WAIT_SECONDS = 25.0  # some agents cut a silent call after 30
Answer = dict[str, JsonValue]


@dataclass(frozen=True)
class Caller:
    app: App
    me: Conversation | None  # None: the user, through an outside client
    project: str | None  # the user may have named none
    is_gone: Callable[[], Awaitable[bool]]

    def teammate(self, name: str) -> Conversation:
        everyone = self.app.minions.all(self.project)
        found = [each for each in everyone if name.strip() in (each.minion.name, each.minion.id)]
        if len(found) == 1:
            return found[0]
        if found:
            raise MinionryError(f'several projects have a minion "{name}"', "use its id, from list_minions")
        known = ", ".join(sorted(each.minion.name for each in everyone)[:100]) or "none"
        message = f'there is no minion "{name[:80]}". The minions are: {known}'
        raise MinionryError(message, 'use one of those names; comms can also go to "user"', Fault.NOT_FOUND)

    def describe(self, conversation: Conversation, in_full: bool = False) -> Answer:
        minion = conversation.minion
        parent = self.app.minions.find(None, minion.parent or "")
        workspace = self.app.workspaces.registry.holding(minion.working_directory)
        about: Answer = minion.model_dump(mode="json", include={"id", "name", "state", "agent", "capabilities"})
        about |= {"parent": parent.minion.name if parent else None, "branch": workspace.branch if workspace else None}
        about |= {"working_directory": str(minion.working_directory), "role": minion.role[: None if in_full else 160]}
        if in_full:
            details = {"permissions", "error", "input_tokens", "output_tokens", "dollars"}
            children = (each.minion for each in self.app.minions.all(minion.project))
            about |= minion.model_dump(mode="json", include=details)
            about["children"] = [child.name for child in children if child.parent == minion.id]
        return about


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid")

    async def run(self, caller: Caller) -> Answer:
        raise NotImplementedError
