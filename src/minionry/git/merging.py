"""Merging in the object store, never in somebody's files."""

import os
from dataclasses import dataclass

from minionry.git.run import Git


@dataclass(frozen=True)
class Merge:
    """In the tree, a conflicted file has git's conflict markers."""

    tree: str
    is_clean: bool
    conflicts: list[str]


def merge(git: Git, ours: str, theirs: str) -> Merge:
    """Merge two commits as `git merge` would, renames and merge drivers included."""
    result = git.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
    if result.returncode not in (0, 1) or not result.stdout:
        raise git.failure(result)
    tree, *conflicts = filter(None, os.fsdecode(result.stdout).split("\0"))
    return Merge(tree, result.returncode == 0, conflicts)
