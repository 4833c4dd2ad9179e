"""Whether a workspace's `teardown` may run outside the sandbox, where alone it can reach Docker and the like."""

import os
import re

from pathspec import GitIgnoreSpec

from minionry import sandbox
from minionry.errors import MinionryError
from minionry.git import changes, repository, withholding
from minionry.git.run import Git
from minionry.workspaces.records import BRANCH_PREFIX, Workspace

# The files from which a program takes commands, without being told their names.
_READS = {
    "make": ("Makefile", "makefile", "GNUmakefile", "*.mk"),
    "just": ("justfile", "Justfile", ".justfile", "*.just"),
    "task": ("Taskfile*", "taskfile*"),
    "mise": ("mise*.toml", ".mise*", "mise-tasks/"),
    "npm|npx|pnpm|yarn|bun|bunx": ("package.json", ".npmrc", ".yarnrc*", ".yarn/", ".pnpmfile.*", "bunfig.toml"),
    r"node|deno|tsx": ("*.js", "*.cjs", "*.mjs", "*.ts", "deno.json"),
    r"python[\d.]*|uv|poetry|pdm|hatch|tox|nox|invoke": ("*.py", "pyproject.toml", "uv.toml", "tox.ini"),
    "rake|rails|bundle": ("*.rb", "*.rake", "Rakefile", "Gemfile"),
    "(docker-|podman-)?compose": ("*compose*.yml", "*compose*.yaml"),
}


def altered_input(git: Git, workspace: Workspace, command: str) -> str | None:
    """A file that the command may run, and that is not as the user last committed it."""
    words = {os.path.normpath(word) for word in re.findall(r"[\w./-]+", command)}
    programs = set(map(os.path.basename, words))
    patterns = (files for name, files in _READS.items() if any(re.fullmatch(name, each) for each in programs))
    read = GitIgnoreSpec.from_lines([pattern for files in patterns for pattern in files])
    beside_scripts = tuple(f"{folder}/" for folder in map(os.path.dirname, words) if folder)
    try:
        changed = _changed(git, workspace)
    except MinionryError:
        return "a file that git cannot read"
    for path in changed:
        if os.path.basename(path) in programs or path.startswith(beside_scripts) or read.match_file(path):
            return path
    return None


def _changed(git: Git, workspace: Workspace) -> list[str]:
    """All of them, if the workspace began from a commit that a confined command put on one of the user's branches."""
    ours = git.run("rev-list", "--boundary", workspace.base, "--not", f"--exclude={BRANCH_PREFIX}*", "--branches")
    start = next((line[1:] for line in ours.split() if line.startswith("-")), workspace.base)
    start = repository.fork_point(git, start, workspace.target)
    if sandbox.came_from_the_sandbox(git, workspace.git_directory.parents[1], start):
        return git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    with changes.private_index(git, workspace.git_directory) as private:
        changes.stop_assuming(private)
        tracked = private.fields("diff", "--name-only", "--no-renames", "-z", start, "--")
    return [*tracked, *withholding.untracked(git)]
