"""The team's tools over MCP. Imported on first need, since the library takes half a second and 30 MB."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import ValidationError
from starlette.requests import Request

from minionry import __version__
from minionry.app.calling import Answer, Caller, Tool
from minionry.app.services import App
from minionry.app.tools import TOOLS
from minionry.errors import Fault, MinionryError
from minionry.server import translation
from minionry.server.asking import describe_problems
from minionry.server.guard import MAX_BODY_BYTES
from minionry.workspaces import mapping


def make_manager(app: App) -> StreamableHTTPSessionManager:
    """Stateless, so that no session expires while a minion is idle, or is lost when the daemon restarts."""
    listing = types.ListToolsResult(tools=[_declare(name, tool) for name, tool in TOOLS.items()])

    async def list_tools(*_: object) -> types.ListToolsResult:
        return listing

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        assert isinstance(context.request, Request)
        mounted = mapping.configured() if translation.is_from_host(context.request.scope) else None
        try:
            answer = await _call(app, context.request, call, mounted.to_container if mounted else str)
            answer = translation.outbound(mounted, answer) if mounted else answer
        except MinionryError as error:
            text = f"error: {error.message}\nhint: {error.hint}"
            text = mounted.in_prose(text) if mounted else text
            return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
        content = types.TextContent(text=json.dumps(answer, ensure_ascii=False))
        return types.CallToolResult(content=[content], structured_content=answer)

    server = Server("minionry", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
    return StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=MAX_BODY_BYTES
    )


async def _call(app: App, request: Request, call: types.CallToolRequestParams, inbound: Callable[[str], str]) -> Answer:
    if call.name not in TOOLS:
        raise MinionryError(f'there is no tool "{call.name[:80]}"', f"use one of: {', '.join(TOOLS)}", Fault.NOT_FOUND)
    try:
        # Models often fill in what they mean to leave out.
        given = {key: value for key, value in (call.arguments or {}).items() if value is not None}
        if isinstance(directory := given.get("working_directory"), str):
            given["working_directory"] = inbound(directory)
        tool = TOOLS[call.name].model_validate(given)
    except ValidationError as error:
        raise MinionryError(describe_problems(error.errors()), "correct the arguments", Fault.INVALID) from error
    me, project = request.scope.get("minion"), None
    if me:
        project = me.minion.project
    elif path := request.query_params.get("project"):
        project = (await asyncio.to_thread(app.projects.open, inbound(path))).project.id
    return await tool.run(Caller(app, me, project, request.is_disconnected))


def _declare(name: str, tool: type[Tool]) -> types.Tool:
    """With a schema that every agent's model accepts: no references, unions or null."""
    schema = tool.model_json_schema()
    properties = {}
    for key, field in schema.get("properties", {}).items():
        plain = field | next(iter(field.get("anyOf", [])), {})
        plain = schema.get("$defs", {}).get(plain.get("$ref", "").rpartition("/")[2], {}) | plain
        properties[key] = {word: plain[word] for word in ("type", "enum", "description") if word in plain}
        properties[key] |= {"items": {"type": "string"}} if plain["type"] == "array" else {}
    return types.Tool(
        name=name,
        description=tool.__doc__,
        input_schema={"type": "object", "properties": properties, "required": schema.get("required", [])},
        _meta={"anthropic/alwaysLoad": True},  # or Claude Code hides the tool until the model searches for it
    )
