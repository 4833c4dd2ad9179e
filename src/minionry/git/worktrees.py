"""Registering a worktree, and filling it with a commit's files."""

import os
import re
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from minionry.files import delete_folder, scrap_in
from minionry.git.run import NO_HOOKS, WHOLE_INDEX, Git

_PLAIN = (*WHOLE_INDEX, "-c", "core.fsmonitor=false")  # a spare needs no watcher process

# git does not promise this form. If it changes, no file matches its entry, and removed trees are kept in full.
_INDEX_ENTRY = re.compile(
    r"([^\0]+)\0  ctime: (\d+):(\d+)\n  mtime: (\d+):(\d+)\n  dev: \d+\tino: (\d+)\n.*\n  size: (\d+)\t.*\n"
)

_NO_BRANCH = "detached HEAD"

_checkouts: set[Path] = set()  # under way
_locks: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)


def repository_lock(common_directory: Path) -> threading.Lock:
    """Held while git's list of worktrees or its shared config changes, and never during a checkout or a hook."""
    return _locks[common_directory]


def register(git: Git, git_directory: Path, path: Path, commit: str, reason: str, source: Path) -> None:
    """Add a locked, detached worktree that has no files yet. `source` is git's folder for the checkout it is like."""
    common = git_directory.parents[1]
    if any((source / name).exists() for name in ("config.worktree", "info/sparse-checkout", "reftable")):
        with repository_lock(common):
            git.run(
                *(*NO_HOOKS, "worktree", "add", "--quiet", "--detach", "--no-checkout"),
                *("--lock", "--reason", reason, "--", str(path), commit),
            )
        return
    # `git worktree add` has a moment in which HEAD is invalid, and the user's `git gc` or `git fetch` then fails.
    # With nothing to inherit, the folder is four files (gitrepository-layout), which appear in one rename.
    draft = scrap_in(common)
    try:
        draft.mkdir()
        for name, text in (("HEAD", commit), ("commondir", "../.."), ("gitdir", path / ".git"), ("locked", reason)):
            (draft / name).write_bytes(os.fsencode(f"{text}\n"))
        git_directory.parent.mkdir(exist_ok=True)
        draft.rename(git_directory)
    except OSError:
        delete_folder(draft)
        raise
    path.mkdir(exist_ok=True)
    link(path, git_directory)
    if git.umask >= 0:
        (path / ".git").chmod(0o666 & ~git.umask)


def all_paths(git: Git) -> list[Path]:
    fields = git.fields("worktree", "list", "--porcelain", "-z")
    return [Path(field.removeprefix("worktree ")) for field in fields if field.startswith("worktree ")]


def git_directory_of(path: Path) -> Path | None:
    """Where a linked worktree's `.git` file points."""
    try:
        text = os.fsdecode((path / ".git").read_bytes())
    except OSError:
        return None
    if not text.startswith("gitdir: "):
        return None
    return Path(os.path.normpath(path / text.removeprefix("gitdir: ").rstrip("\r\n")))


def path_of(git_directory: Path) -> Path | None:
    """Where git has a linked worktree registered."""
    try:
        text = os.fsdecode((git_directory / "gitdir").read_bytes())
    except OSError:
        return None
    return Path(os.path.normpath(git_directory / text.rstrip("\r\n"))).parent


def is_managed(git_directory: Path) -> bool:
    """Whether Minionry made the worktree, in any home. An empty folder is only the sandbox's placeholder."""
    return any((git_directory / "minionry").glob("*"))


def link(path: Path, git_directory: Path | str) -> None:
    (path / ".git").write_bytes(os.fsencode(f"gitdir: {git_directory}\n"))


def is_detached_at(git_directory: Path, commit: str) -> bool:
    """Read from the file, to keep a process off the path of a claim. With reftable the file does not say."""
    return (git_directory / "HEAD").read_text().strip() in (commit, "ref: refs/heads/.invalid")


def check_out(git: Git, commit: str, settings: Mapping[str, str]) -> None:
    """Make the index, the tracked files and a detached HEAD those of the commit, whatever they were."""
    options = [word for item in settings.items() for word in ("-c", "=".join(item))]
    _checkouts.add(git.directory)
    # Parallel checkout takes more processor time in all, so it pays only on cores that are free.
    workers = 1 if git.background else max(1, min(os.cpu_count() or 1, 8) // len(_checkouts))
    try:
        git.run(
            *(*_PLAIN, *options, "-c", f"checkout.workers={workers}"),
            *("reset", "--quiet", "--hard", "--no-recurse-submodules", commit, "--"),
        )
    finally:
        _checkouts.discard(git.directory)


@contextmanager
def under_attributes(git: Git, common_directory: Path, shared: str, personal: str) -> Iterator[tuple[Git, str]]:
    """The same git with this text as its info/attributes, and a value for core.attributesFile that has the other."""
    with tempfile.TemporaryDirectory(prefix="minionry-") as stand_in:
        # No setting overrides info/attributes, so git gets a folder of links that differs in `info` alone.
        for entry in common_directory.iterdir():
            if entry.name != "info":
                Path(stand_in, entry.name).symlink_to(entry)
        (info := Path(stand_in, "info")).mkdir()
        (info / "attributes").write_text(shared)
        (info / "personal").write_text(personal)
        yield git.with_variables(GIT_COMMON_DIR=stand_in), str(info / "personal")


def changes_every_file(moved: list[str]) -> bool:
    """Whether a move between commits is one that git leaves unlike a new checkout.

    It does not convert files again when their attributes change, nor remove a submodule that is gone.
    """
    return any(os.path.basename(path) in (".gitattributes", ".gitmodules", ".lfsconfig") for path in moved)


def assume_files(git: Git, commit: str) -> None:
    """Index a worktree whose files were put there by other means, and should be the commit's."""
    git.run(*_PLAIN, "read-tree", commit)
    refresh_index(git)


def refresh_index(git: Git) -> None:
    """Record the files' present times in the index, so that later commands need not read their content."""
    git.attempt(*WHOLE_INDEX, "update-index", "-q", "--unmerged", "--refresh")


def index_stamps(git: Git, index: Path) -> Iterator[tuple[str, tuple[int, int, int, int]]]:
    """Each path in an index, with the ctime and mtime in ns, the inode and the size that git saw."""
    listing = git.with_variables(GIT_INDEX_FILE=str(index)).raw(*_PLAIN, "ls-files", "-z", "--debug")
    for entry in _INDEX_ENTRY.finditer(os.fsdecode(listing)):
        path, *numbers = entry.groups()
        changed, changed_ns, modified, modified_ns, inode, size = map(int, numbers)
        yield path, (changed * 10**9 + changed_ns, modified * 10**9 + modified_ns, inode, size)


def remove_untracked(git: Git) -> bool:
    """False if something stays, such as the files in a read-only folder."""
    return git.succeeds(*_PLAIN, "clean", "-ffdxq")


def start_branch(git: Git, name: str) -> None:
    """Put HEAD on a new branch where it stands. This reads no index, and never moves a branch that exists."""
    git.run(*NO_HOOKS, "switch", "--quiet", "--no-track", "--create", name)


def point_head(git: Git, branch: str) -> None:
    git.run(*NO_HOOKS, "symbolic-ref", "HEAD", f"refs/heads/{branch}")


def detach_head(git: Git, commit: str) -> None:
    git.run(*NO_HOOKS, "update-ref", "--no-deref", "HEAD", commit)


def unfinished_on(git_directory: Path) -> dict[Path, str]:
    """The files that say which branch an unfinished rebase or bisection returns to, and that branch."""
    files = (git_directory / name for name in ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"))
    texts = {file: os.fsdecode(file.read_bytes()).strip() for file in files if file.is_file()}
    return {file: text.removeprefix("refs/heads/") for file, text in texts.items() if text != _NO_BRANCH}


def return_to(file: Path, branch: str | None) -> None:
    """Change one of `unfinished_on`. Only a rebase can do without a branch."""
    text = branch if file.name == "BISECT_START" else f"refs/heads/{branch}" if branch else _NO_BRANCH
    file.write_bytes(os.fsencode(f"{text}\n"))


def recreate(git: Git, git_directory: Path, path: Path) -> None:
    """Give a registered worktree whose folder is gone a new one, with the files of its index."""
    path.mkdir(parents=True, exist_ok=True)
    link(path, git_directory)
    git.at(path).run(*NO_HOOKS, "checkout-index", "--all")


def post_checkout_command(git: Git, old: str | None, new: str) -> list[str]:
    return git.command("hook", "run", "--ignore-missing", "post-checkout", "--", old or "0" * len(new), new, "1")
