"""Uncommitted work: listing it, snapshotting it and comparing it. Nothing here locks or changes the real index."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from minionry.git import repository, worktrees
from minionry.git.run import NO_HOOKS, WHOLE_INDEX, Git, nul_ended


@dataclass(frozen=True)
class FileChange:
    """The line counts are None for a binary file."""

    path: str
    added: int | None
    deleted: int | None
    old_path: str | None = None


def uncommitted(git: Git) -> list[str]:
    """The changed and untracked paths, whatever the user's settings hide from `git status`."""
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty")
    paths = [entry[3:] for entry in git.fields("status", *options)]
    return list(dict.fromkeys([*paths, *dirty_submodules(git)]))


def dirty_submodules(git: Git) -> list[str]:
    # git would run inside any nested repository, whose settings can name programs and may be an agent's own.
    # A real submodule keeps its settings in the repository's git folder, where a confined agent cannot write.
    paths = []
    if (git.directory / ".gitmodules").is_file() and (location := repository.locate(git)):
        for path in dict.fromkeys(_nested_repositories(git)):
            own = worktrees.git_directory_of(git.directory / path)
            is_submodule = own and own.resolve().is_relative_to(location.git_directory / "modules")
            paths += [path] if is_submodule and uncommitted(git.at(git.directory / path)) else []
    return paths


def _nested_repositories(git: Git) -> list[str]:
    listing = b"\0" + git.raw("ls-files", "-z", "--stage")
    return [os.fsdecode(path) for path in re.findall(rb"\x00160000 [^\t]*\t([^\0]*)", listing)]


@contextmanager
def private_index(git: Git, copy_from: Path | None = None) -> Iterator[Git]:
    """The same git on an index of its own: empty, or a copy of the one in that git directory."""
    with tempfile.TemporaryDirectory(prefix="minionry-") as folder:
        index = Path(folder, "index")
        if copy_from:
            # The copy keeps the time of the original, by which git knows which entries it may not trust.
            with suppress(FileNotFoundError):
                shutil.copy2(copy_from / "index", index)
        yield git.with_variables(GIT_INDEX_FILE=str(index))


def stage_everything(private: Git, lasting: bool = False) -> None:
    """Make a private index match the tracked and unignored files. `lasting` is for landing, which uses the real one."""
    # `add` would run git inside each nested repository, with its settings. Their commits are recorded without that.
    if nested := nul_ended(
        [path for path in _nested_repositories(private) if (private.directory / path / ".git").exists()]
    ):
        for option in ("--remove", "--assume-unchanged"):
            private.attempt(*WHOLE_INDEX, "update-index", option, "-z", "--stdin", stdin=nested)
    options = ("-c", "core.safecrlf=false", "-c", "advice.addEmbeddedRepo=false")
    result = private.attempt(*WHOLE_INDEX, *options, "add", "--all", "--sparse", "--ignore-errors")
    if nested and lasting:
        private.attempt(*WHOLE_INDEX, "update-index", "--no-assume-unchanged", "-z", "--stdin", stdin=nested)
    # A nested repository without commits has nothing that git can record. Any other failure leaves a file out.
    errors = [line for line in result.stderr.splitlines() if line.startswith((b"error:", b"fatal:"))]
    harmless = errors and all(b"does not have a commit" in line or line.endswith(b"/'") for line in errors)
    if result.returncode and not harmless:
        raise private.failure(result)


def stop_assuming(private: Git) -> set[str]:
    """Make an index look at the files that git was told to take as unchanged. Returns those."""
    entries = [(entry[0], entry[2:]) for entry in private.fields("ls-files", "-v", "-z") if entry[0] != "H"]
    assumed = [path for flag, path in entries if flag.islower()]
    skipped = [path for flag, path in entries if flag in "Ss" and (private.directory / path).exists()]
    for option, paths in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)):
        if paths:
            private.run(*WHOLE_INDEX, "update-index", option, "-z", "--stdin", stdin=nul_ended(paths))
    return {*assumed, *skipped}


def hidden_edits(git: Git, git_directory: Path) -> list[str]:
    """The edited files that --assume-unchanged or --skip-worktree keeps out of `git status`, and out of a commit."""
    with private_index(git, git_directory) as private:
        if not (flagged := stop_assuming(private)):
            return []
        private.attempt(*WHOLE_INDEX, "update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh")
        return sorted(flagged.intersection(private.fields("diff-files", "-z", "--name-only", "--ignore-submodules")))


def write_tree(private: Git) -> str:
    return private.run(*WHOLE_INDEX, "write-tree")


def snapshot(git: Git, git_directory: Path) -> str:
    """A tree of the tracked and unignored files as they are now."""
    with private_index(git, git_directory) as private:
        stage_everything(private)
        return write_tree(private)


def staged_tree(git: Git, git_directory: Path) -> str | None:
    """A tree of what is staged; None in the middle of a conflict."""
    with private_index(git, git_directory) as private:
        return private.attempt(*WHOLE_INDEX, "write-tree").stdout.decode().strip() or None


def lay_over(git: Git, files: str, staged: str) -> None:
    """In a clean worktree, make the files one tree and the index another."""
    git.run(*NO_HOOKS, "read-tree", "--reset", "-u", "--no-recurse-submodules", files)
    git.run(*NO_HOOKS, "read-tree", "--reset", "--no-recurse-submodules", staged)


def file_changes(git: Git, old: str, new: str) -> list[FileChange]:
    changes = []
    output = git.raw("diff-tree", "-r", "-M", "-z", "--numstat", old, new)
    fields = iter(output.decode(errors="replace").split("\0")[:-1])
    for field in fields:
        added, deleted, path = field.split("\t", 2)
        old_path, path = (None, path) if path else (next(fields), next(fields))
        binary = added == "-"
        changes.append(FileChange(path, None if binary else int(added), None if binary else int(deleted), old_path))
    return changes


def patch(git: Git, old: str, new: str, binary: bool) -> bytes:
    options = ("-r", "-M", "--patch", *(["--binary"] if binary else []))
    return git.raw("-c", "core.quotePath=false", "diff-tree", *options, old, new)
