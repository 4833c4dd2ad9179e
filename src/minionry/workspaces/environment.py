"""Keeping a process that works in a tree out of the user's checkout, and out of other trees."""

import os
from pathlib import Path

from minionry.processes import Environment
from minionry.workspaces import seeds


def relocated(environment: Environment, checkout: Path, tree: Path) -> dict[str, str]:
    """Point each variable that names something in the checkout at the tree's own copy, where the tree has one."""
    if Path(environment.get("HOME", "/")).is_relative_to(checkout):
        return dict(environment)  # a repository of dotfiles: the variables mean the home, not the project

    def moved(entry: str) -> str:
        if not Path(entry).is_relative_to(checkout):
            return entry
        own = str(tree / Path(entry).relative_to(checkout))
        return own if os.path.exists(own) else entry

    return {
        name: os.pathsep.join(map(moved, value.split(os.pathsep))) if str(checkout) in value else value
        for name, value in environment.items()
    }


def tool_variables(tree: Path) -> dict[str, str]:
    """uv and pnpm hard-link from their caches, so an edit to a dependency would reach every other tree."""
    variables = {"UV_LINK_MODE": "clone" if seeds.can_clone(tree.parent) else "copy"}
    if (tree / "pnpm-lock.yaml").exists() or (tree / "pnpm-workspace.yaml").exists():  # npm warns of what it lacks
        variables["npm_config_package_import_method"] = "clone-or-copy"
        variables["pnpm_config_package_import_method"] = "clone-or-copy"
    return variables
