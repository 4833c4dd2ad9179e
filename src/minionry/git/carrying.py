"""Carrying a checkout's uncommitted work, its submodules' included, into a new worktree at the same commit."""

import filecmp
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from minionry.git import changes, repository, submodules, withholding, worktrees
from minionry.git.run import NO_HOOKS, Git, nul_ended


@dataclass(frozen=True)
class Work:
    source: Path
    head: str
    files: str  # trees
    staged: str
    modes: dict[str, int]  # of the changed files, since git keeps one bit
    hidden: list[str]  # the files that git was told to take as unchanged, whose edits the trees lack
    inner: dict[str, "Work"]  # the submodules'
    left_out: list[str]  # nested repositories and unreadable files


def gather(git: Git, git_directory: Path, head: str) -> Work:
    top = git.directory
    files, left_out = withholding.snapshot(git, git_directory, with_hidden=False)
    left_out += [path for path in withholding.untracked(git) if path.endswith("/")]
    changed = {path: top / path for path in repository.changed_paths(git, head, files)}
    regular = {path: file for path, file in changed.items() if _is_regular(file)}
    hidden, inner = [], {}
    for (flag, mode, *_), path in git.entries("ls-files", "-z", "-v", "--stage"):
        hidden += [path] if flag.islower() or flag == "S" else []
        if mode != "160000" or not (top / path / ".git").exists():
            continue
        # git must not run in any other nested repository, whose settings may be an agent's own.
        own = worktrees.git_directory_of(top / path)
        is_submodule = own and own.resolve().is_relative_to(git_directory / "modules")
        if own and is_submodule and (its_head := repository.find_commit(git.at(top / path), "HEAD")):
            inner[path] = gather(git.at(top / path), own, its_head)
        else:
            left_out.append(f"{path}/")
    modes = {path: stat.S_IMODE(file.stat().st_mode) for path, file in regular.items()}
    return Work(top, head, files, changes.staged_tree(git, git_directory) or head, modes, hidden, inner, left_out)


def lay_down(git: Git, work: Work) -> list[str]:
    """In a clean worktree. Returns the paths whose work is not there."""
    top, left_out = git.directory, list(work.left_out)
    changes.lay_over(git, work.files, work.staged)
    for path, mode in work.modes.items():
        if _is_regular(top / path):
            (top / path).chmod(mode)
    both = (path for path in work.hidden if _is_regular(work.source / path) and _is_regular(top / path))
    edited = [path for path in both if not filecmp.cmp(work.source / path, top / path, shallow=False)]
    for path in edited:
        shutil.copy(work.source / path, top / path)
    if edited:  # or the first `git add -A` would commit what the user keeps out of commits
        git.run(*NO_HOOKS, "update-index", "--assume-unchanged", "-z", "--stdin", stdin=nul_ended(edited))
    for path in work.left_out:
        with suppress(OSError):
            (top / path).rmdir()  # git makes an empty folder for a nested repository
    for path, inner in work.inner.items():
        here = git.at(top / path)
        if not (here.directory / ".git").exists():
            left_out.append(f"{path}/")
            continue
        if failure := submodules.fetch(here, inner.source, inner.head, inner.files, inner.staged):
            raise failure
        worktrees.check_out(here, inner.head, {})
        left_out += [f"{path}/{each}" for each in lay_down(here, inner)]
    return left_out


def _is_regular(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
