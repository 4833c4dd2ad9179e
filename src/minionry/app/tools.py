"""Every MCP tool, by name."""

from minionry.app import landing_tools, team_tools

TOOLS = team_tools.TOOLS | landing_tools.TOOLS
