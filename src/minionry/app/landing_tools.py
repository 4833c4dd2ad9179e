"""The tools with which a minion sees conflicts and asks for a landing."""

from minionry.app.calling import Tool

TOOLS: dict[str, type[Tool]] = {}
