"""Giving an ACP agent the team's tools, and recognising its calls to them."""

import json

from minionry.agents.acp.link import Json, table
from minionry.agents.protocol import Launch, Team
from minionry.agents.recipes import Recipe
from minionry.errors import Fault, MinionryError
from minionry.processes import Environment

_SERVER = "minionry"
_PREFIXES = (f"mcp__{_SERVER}__", f"mcp_{_SERVER}_", f"{_SERVER}_")


def servers(recipe: Recipe, capabilities: Json, launch: Launch) -> list[Json]:
    """For `session/new`. Codex answers that before its servers are ready, so it is told in its settings instead."""
    if launch.team is None or recipe.name == "codex" or not table(capabilities, "mcpCapabilities").get("http"):
        return []
    header = {"name": "Authorization", "value": f"Bearer {launch.team.token}"}
    return [{"type": "http", "name": _SERVER, "url": launch.team.url, "headers": [header]}]


def environment(recipe: Recipe, launch: Launch, given: Environment) -> Environment:
    if launch.team is None:
        return given
    # A proxy cannot reach our loopback, and must not see the token.
    direct = ",".join(filter(None, (given.get("no_proxy") or given.get("NO_PROXY"), "127.0.0.1")))
    if any(name.lower() in ("http_proxy", "all_proxy") for name in given):
        given = {**given, "no_proxy": direct, "NO_PROXY": direct}
    if recipe.name == "codex":
        return {**given, "CODEX_CONFIG": _codex_settings(launch.team, given.get("CODEX_CONFIG") or "{}")}
    # Gemini ignores MCP servers in a folder that it does not trust. Trust also loads the folder's own settings.
    if recipe.name == "gemini" and not (launch.directory / ".gemini").exists():
        return {"GEMINI_CLI_TRUST_WORKSPACE": "true", **given}
    return given


def is_call(team: Team | None, fields: Json) -> bool:
    """By the name that the agent gives the tool. A title is the model's to choose only for commands and edits."""
    if team is None or fields.get("kind") in ("execute", "edit", "delete", "move"):
        return False
    names = {f"{prefix}{tool}" for prefix in _PREFIXES for tool in team.tools}
    return str(fields.get("name") or str(fields.get("toolCallId")).rpartition("__")[0] or fields.get("title")) in names


def _codex_settings(team: Team, own: str) -> str:
    try:
        settings = dict(json.loads(own))
    except (ValueError, TypeError) as error:
        raise MinionryError("CODEX_CONFIG is not a JSON object", "correct it, or unset it", Fault.INVALID) from error
    server = {
        "url": team.url,
        "http_headers": {"Authorization": f"Bearer {team.token}"},
        "required": True,
        "default_tools_approval_mode": "approve",
    }
    return json.dumps(settings | {"mcp_servers": table(settings, "mcp_servers") | {_SERVER: server}})
