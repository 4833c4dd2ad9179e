"""Remembering which commits reached the user's branches while a confined command could write to them.

Minionry runs a commit's hooks and setup, so such a commit would otherwise be a way out of the sandbox. The notes are in
git's folder, where no confined command can write. Everything here blocks.
"""

import fcntl
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from minionry.errors import MinionryError
from minionry.git import worktrees
from minionry.git.run import Git
from minionry.processes import Environment
from minionry.sandbox.rules import Access, Rules

_FOLDER, _RECORD = "minionry", "confined-commits"
_RUNNING = ".command"  # such a note is locked while its command runs
_OUR_BRANCHES = "refs/heads/minionry"
_THE_USERS = ("--exclude=minionry/*", "--branches", "--exclude=*/minionry/*", "--remotes", "--tags")


@contextmanager
def noted(rules: Rules, common: Path, own: Path, environment: Environment) -> Iterator[None]:
    """Around a confined command. In a workspace it can normally move only branches that count as agents' anyway."""
    in_a_workspace = own != common and worktrees.is_managed(own)
    writable = (path for path, access in rules.paths.items() if access is Access.WRITE)
    reaches_the_users = (common / "reftable").exists() or any(
        path.is_relative_to(common / "refs") and not path.is_relative_to(common / _OUR_BRANCHES) for path in writable
    )
    if in_a_workspace and not reaches_the_users:
        yield
        return
    git = Git(own, environment, in_git_directory=True)
    # By the name that it has from any worktree.
    head = [] if in_a_workspace else ["main-worktree/HEAD" if own == common else f"worktrees/{own.name}/HEAD"]
    (common / _FOLDER).mkdir(exist_ok=True)
    draft = common / _FOLDER / secrets.token_hex(8)
    tips = git.run("rev-list", "--no-walk", "--ignore-missing", *_THE_USERS, *head, "--").split()
    with draft.open("x+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        json.dump({"head": head, "known": "".join(f"^{tip}\n" for tip in tips)}, file)
        file.flush()
        note = draft.rename(draft.with_suffix(_RUNNING))
        try:
            yield
        finally:
            _close(git, note, file)


def came_from_the_sandbox(git: Git, common: Path, commit: str) -> bool:
    """True too of a commit that is new since a command started that still runs."""
    for note in (common / _FOLDER).glob(f"*{_RUNNING}"):
        with suppress(FileNotFoundError), note.open() as file:
            if git.run("rev-list", "-1", "--ignore-missing", commit, "--stdin", stdin=json.load(file)["known"]):
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _close(git, note, file)  # a crash left it open
                return True
    with suppress(FileNotFoundError, NotADirectoryError):
        return commit in (common / _FOLDER / _RECORD).read_text()
    return False


def _close(git: Git, note: Path, file: TextIO) -> None:
    """If this fails the note stays, and with it the doubt about every newer commit."""
    with suppress(OSError, MinionryError):
        file.seek(0)
        head, known = json.load(file).values()
        if new := git.run("rev-list", "--ignore-missing", *_THE_USERS, *head, "--stdin", stdin=known):
            with note.with_name(_RECORD).open("a") as record:
                record.write(f"{new}\n")
        # A name that was made to follow a workspace's branch brings in more commits, with no command running here.
        followed = git.run("for-each-ref", "--format=%(symref)", "refs/heads").split()
        followed += [git.run("symbolic-ref", "--quiet", name, tolerate=1) for name in head]
        if not any(ref.startswith(f"{_OUR_BRANCHES}/") for ref in followed):
            note.unlink()
