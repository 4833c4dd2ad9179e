"""The untracked files that a snapshot leaves out: those that cannot be read, and those that were ignored until now."""

import os
import tempfile
from collections.abc import Collection
from pathlib import Path

from minionry.errors import MinionryError
from minionry.git import changes, repository
from minionry.git.run import WHOLE_INDEX, Git, nul_ended

_UPDATE = (*WHOLE_INDEX, "update-index")


def snapshot(git: Git, git_directory: Path, with_hidden: bool) -> tuple[str, list[str]]:
    """A tree of the files, and the unreadable ones that it lacks. Hidden edits are those that git is told to skip."""
    with changes.private_index(git, git_directory) as private:
        if with_hidden:
            changes.stop_assuming(private)
        unreadable = stage_readable(private)
        return changes.write_tree(private), unreadable


def stage_readable(private: Git, except_for: Collection[str] = ()) -> list[str]:
    """Returns the untracked files that could not be read. A tracked one is an error, since its old text would stand."""
    try:
        _stage(private, list(except_for))
        return []
    except MinionryError:
        files = ((path, private.directory / path) for path in untracked(private))
        unreadable = [path for path, file in files if not file.is_symlink() and not os.access(file, os.R_OK)]
        if not unreadable:
            raise
    _stage(private, [*except_for, *unreadable])
    return unreadable


def untracked(git: Git) -> list[str]:
    """A nested repository is listed as one name, with a slash at its end."""
    return git.fields("ls-files", "-z", "--others", "--exclude-standard")


def ignored_in(git: Git, git_directory: Path, tree: str) -> set[str]:
    """The untracked files that an earlier snapshot's .gitignore files ignore, and the present ones do not."""
    if not git.attempt("diff-index", "--name-only", tree, "--", ":(glob)**/.gitignore").stdout:
        return set()
    with tempfile.TemporaryDirectory(prefix="minionry-") as folder, changes.private_index(git) as private:
        for (mode, _, blob), path in git.entries("ls-tree", "-r", "-z", tree):
            if os.path.basename(path) == ".gitignore" and mode.startswith("100"):
                Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, path).write_bytes(git.raw("cat-file", "blob", blob))
        then = private.at(Path(folder)).with_variables(GIT_DIR=str(git_directory), GIT_WORK_TREE=folder)
        return repository.ignored(then, [path for path in untracked(git) if not path.endswith("/")])


def _stage(private: Git, except_for: list[str]) -> None:
    """git never reads a file that it assumes unchanged, so an empty entry of that kind stands in for each."""
    if paths := nul_ended(except_for):
        empty = private.run("hash-object", "--stdin")
        entries = nul_ended([f"100644 {empty}\t{path}" for path in except_for])
        private.run(*_UPDATE, "-z", "--index-info", stdin=entries)
        private.run(*_UPDATE, "--assume-unchanged", "-z", "--stdin", stdin=paths)
    changes.stage_everything(private)
    if paths:
        private.run(*_UPDATE, "--force-remove", "-z", "--stdin", stdin=paths)
