"""Keeping alive the objects that a worktree needs, while git's folder for it is in the trash."""

import os
import re
from pathlib import Path

from minionry.git import changes, repository
from minionry.git.run import NO_HOOKS, WHOLE_INDEX, Git, has_damaged_index, nul_ended

_OBJECT_ID = re.compile(rb"\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b")
# Indexes are read through git. A submodule's folder is a repository with objects of its own.
_NOT_TEXT = re.compile(r"index(\.lock)?|sharedindex\..*|modules|minionry|reftable")
_MOST_PARENTS = 1000


def pin(git: Git, git_directory: Path, ref: str, commits: list[str]) -> None:
    """Point `ref` at a commit that reaches `commits` and all that the worktree's index, logs and state files name."""
    git = git.with_variables(GIT_DIR=str(git_directory))
    names = [*commits, *_mentioned(git, git_directory), *_in_index(git, commits[0])]
    lines = "".join(f"{name}\n" for name in dict.fromkeys(names))
    # An object that a partial clone never fetched is not ours to keep.
    listing = git.with_variables(GIT_NO_LAZY_FETCH="1").run("cat-file", "--batch-check", stdin=lines)
    found = dict(line.split()[:2] for line in listing.splitlines()).items()
    parents = [name for name, kind in found if kind == "commit"]
    modes = {"blob": "100644", "tree": "040000"}
    entries = "".join(f"{modes[kind]} {kind} {name}\t{name}\n" for name, kind in found if kind in modes)
    if not entries and len(parents) == 1:
        return repository.set_ref(git, ref, parents[0])
    tree = git.run("mktree", stdin=entries) if entries else f"{commits[0]}^{{tree}}"
    kept: list[str] = []
    for start in range(0, len(parents), _MOST_PARENTS):
        kept = [git.commit_privately(tree, kept + parents[start : start + _MOST_PARENTS], "Kept for Minionry's trash")]
    return repository.set_ref(git, ref, kept[0])


def mend_index(git: Git, git_directory: Path) -> None:
    """Make a restored index name no object that has been collected, since `git gc` would then fail for everyone.

    These are git's own memos, which would cost every removal a process to pin: the trees of a commit that
    was not made, and the sides of a conflict whose resolution changed nothing.
    """
    with changes.private_index(git, git_directory) as private:
        if conflicts := _listing(private, "--unmerged"):
            paths = nul_ended([path for _, path in conflicts])
            private.run(*WHOLE_INDEX, "update-index", "--force-remove", "-z", "--stdin", stdin=paths)
        private.attempt(*WHOLE_INDEX, "write-tree", "--missing-ok")
    if sides := "".join(f"{about.split()[1]}\n" for about, _ in _listing(git, "--resolve-undo") if about[:2] != "16"):
        found = git.with_variables(GIT_NO_LAZY_FETCH="1").run("cat-file", "--batch-check", stdin=sides)
        if "missing" in found:
            git.run(*NO_HOOKS, "update-index", "--clear-resolve-undo", "--force-write-index")


def _listing(git: Git, option: str) -> list[list[str]]:
    """Empty for a damaged index."""
    return [line.split("\t", 1) for line in os.fsdecode(git.attempt("ls-files", "-z", option).stdout).split("\0")[:-1]]


def _mentioned(git: Git, git_directory: Path) -> list[str]:
    """Object ids in HEAD's log, and in the files of an unfinished merge, rebase, cherry-pick or bisection."""
    found: list[bytes] = []
    for folder, folders, files in os.walk(git_directory):
        if folder == str(git_directory):
            folders[:] = [name for name in folders if not _NOT_TEXT.fullmatch(name)]
            files = [name for name in files if not _NOT_TEXT.fullmatch(name)]
        for path in (Path(folder, name) for name in files):
            if path.is_file():
                text = path.read_bytes()
                found += _OBJECT_ID.findall(text)
                if path.name == "todo":  # a cherry-pick of several commits abbreviates them
                    found += re.findall(rb"(?m)^\w+ ([0-9a-f]{4,})", text)
    if (git_directory / "reftable").is_dir():
        found += git.attempt("rev-list", "--walk-reflogs", "HEAD", "--").stdout.split()
        found += git.raw("for-each-ref", "--format=%(objectname)", "refs/bisect", "refs/worktree").split()
    return [name.decode() for name in found if name.strip(b"0")]


def _in_index(git: Git, head: str) -> list[str]:
    """What is staged and not in `head`, the sides of each conflict, and the sides of those already resolved."""
    result = git.attempt("diff-index", "--cached", "--raw", "-z", "--no-abbrev", "--no-renames", head, "--")
    if result.returncode and not has_damaged_index(result):  # which names nothing, and goes to the trash as it is
        raise git.failure(result)
    staged = result.stdout
    sides = git.raw("ls-files", "-z", "--unmerged", "--resolve-undo") if staged else b""
    return [name.decode() for name in _OBJECT_ID.findall(staged + sides) if name.strip(b"0")]
