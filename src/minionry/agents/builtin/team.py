"""The team's tools, from Minionry's MCP server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent
from pydantic_ai.tools import ToolDefinition

from minionry.agents.builtin.folder import ToolError
from minionry.agents.builtin.models import tls_context
from minionry.agents.protocol import Team
from minionry.errors import MinionryError

_LIST_SECONDS = 30
_TIMEOUT = httpx2.Timeout(30, read=None)  # a call may rightly wait, as for a landing

# They are the same for every minion, so only the daemon's first turn waits for them.
_definitions: dict[tuple[str, tuple[str, ...]], list[ToolDefinition]] = {}


async def definitions(team: Team) -> list[ToolDefinition]:
    if (team.url, team.tools) not in _definitions:
        async with _connected(team) as client, asyncio.timeout(_LIST_SECONDS):
            listed = await client.list_tools()
        _definitions[team.url, team.tools] = [
            ToolDefinition(name=t.name, description=t.description, parameters_json_schema=t.input_schema, strict=False)
            for t in listed.tools
            if t.name in team.tools
        ]
    return _definitions[team.url, team.tools]


async def call(team: Team, name: str, arguments: dict[str, Any]) -> str:
    async with _connected(team) as client:
        result = await client.call_tool(name, arguments)
    text = "\n".join(part.text for part in result.content if isinstance(part, TextContent))
    if result.is_error:
        raise ToolError(text)
    return text or "The call succeeded, and returned nothing."


@asynccontextmanager
async def _connected(team: Team) -> AsyncIterator[Client]:
    """A connection for each call: one that was kept would expire while the minion is idle."""
    headers = {"Authorization": f"Bearer {team.token}"}
    try:
        async with (
            httpx2.AsyncClient(headers=headers, verify=tls_context(), trust_env=False, timeout=_TIMEOUT) as http,
            Client(streamable_http_client(team.url, http_client=http), validate_tool_results=False) as client,
        ):
            yield client
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        message = f"the team's tools at {team.url} failed: {str(cause) or type(cause).__name__}"
        raise MinionryError(message, "send the message again; if that fails too, see the daemon's log") from error
