"""Workflow executions, joined to the other services."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from minionry.app.services import App


class Executions:
    def __init__(self, app: "App") -> None:
        """Called on the event loop at the start, when the other services have recovered."""
        self._app = app

    async def close(self) -> None:
        """The daemon is stopping. Called before the minions are stopped."""

    async def reset(self) -> None:
        """`minionry reset`. Called before the minions and workspaces go."""

    def branch_of(self, execution: str) -> tuple[str, str, str | None] | None:
        """The project, branch and target of a finished execution, for landing. None if there is no such one."""
        return None
