"""Making commits in the user's name, and moving a branch to one without harm to the files where it is checked out."""

import os
import re
import time
from dataclasses import replace
from pathlib import Path

from minionry.git import repository, worktrees
from minionry.git.run import NO_HOOKS, Git
from minionry.processes import TAG

_COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
_UNFINISHED = {"rebase-merge": "rebase", "rebase-apply": "rebase", "CHERRY_PICK_HEAD": "cherry-pick"}
_PLAIN_MERGE = ("merge", "--quiet", "--no-autostash", "--no-squash", "--no-overwrite-ignore")
_OUR_MARKER = "^>{7,} refs/(heads|worktree/minionry)/"
_LOCK_WAITS = (0.05, 0.2, 0.5, 1.0, 2.0)


def signs(git: Git) -> bool:
    return git.run("config", "--type=bool", "commit.gpgSign", tolerate=1) == "true"


def commit_tree(git: Git, tree: str, parents: list[str], message: str) -> str:
    """With the user's identity and signature. Unlike `git commit`, this does not sign unless it is told to."""
    options = [word for parent in parents for word in ("-p", parent)] + ["--gpg-sign"] * signs(git)
    return git.run("-c", "i18n.commitEncoding=UTF-8", "commit-tree", *options, tree, stdin=f"{message.strip()}\n")


def has_commit_hooks(git: Git) -> bool:
    folder = git.directory / git.run("rev-parse", "--git-path", "hooks")
    in_files = any(os.access(folder / name, os.X_OK) for name in _COMMIT_HOOKS)
    return in_files or bool(repository.settings(git, r"^hook\..*\.command$"))


def commit_command(git: Git, message: str, hooks: bool) -> list[str]:
    """With hooks it does not sign, which `signing_command` then does without them."""
    commit = ("commit", "--no-gpg-sign") if hooks else (*NO_HOOKS, "commit")
    return git.command(*commit, "--quiet", "--cleanup=whitespace", f"--message={message}")


def signing_command(git: Git) -> list[str]:
    return git.command(*NO_HOOKS, "commit", "--quiet", "--amend", "--no-edit", "--only", "--allow-empty", "--gpg-sign")


def uncommit(git: Git) -> None:
    """Take back the last commit. Its changes stay staged."""
    git.run(*NO_HOOKS, "reset", "--quiet", "--soft", "HEAD^", "--")


def has_staged_changes(git: Git) -> bool:
    return not git.succeeds("diff-index", "--cached", "--quiet", "HEAD", "--")


def untracked(git: Git) -> list[str]:
    """Ignored ones too. A folder with nothing tracked in it is one name, which ends with a slash."""
    return git.fields("ls-files", "-z", "--others", "--directory")


def tree_of(git: Git, commit: str) -> str:
    return git.run("rev-parse", f"{commit}^{{tree}}")


def messages(git: Git, commit: str, *since: str) -> list[str]:
    """Those of the commits that are no merges, oldest first."""
    options = ("--reverse", "--no-merges", "--no-commit-header", "--encoding=UTF-8", "--format=%B%x00")
    texts = (
        git.raw("rev-list", "--ignore-missing", *options, commit, "--not", *since, "--")
        .decode(errors="replace")
        .split("\0")
    )
    return [text.strip() for text in texts if text.strip()]


def unfinished(git_directory: Path) -> str | None:
    """The git command that a worktree is in the middle of, other than a merge."""
    return next((command for name, command in _UNFINISHED.items() if (git_directory / name).exists()), None)


def is_being_rebased(common_directory: Path, branch: str) -> bool:
    """Such a branch is checked out nowhere, and yet the rebase could not finish if it moved."""
    files = [*common_directory.glob("rebase-*/head-name"), *common_directory.glob("worktrees/*/rebase-*/head-name")]
    return any(os.fsdecode(file.read_bytes()).strip() == f"refs/heads/{branch}" for file in files)


def unresolved(git: Git, git_directory: Path) -> list[str]:
    """The files of a merge that still have conflict markers, or that nobody has touched since they conflicted."""
    state = git_directory / "MERGE_HEAD"
    unmerged = {path for _, path in git.entries("ls-files", "-z", "--unmerged")}
    if not state.exists():
        return sorted(unmerged)
    ours, theirs = (
        set(git.fields("diff-index", "-z", "--name-only", "-G^<{7} ", side, "--")) for side in ("HEAD", "MERGE_HEAD")
    )
    present = [path for path in unmerged if os.path.lexists(git.directory / path)]
    untouched = {path for path in present if (git.directory / path).lstat().st_mtime_ns <= state.stat().st_mtime_ns}
    return sorted(untouched | (ours & theirs))


def still_marked(git: Git, commit: str, fork: str, tip: str) -> list[str]:
    """The files that were committed with markers from `begin_merge`, beyond those that the target has or had."""

    def markers(revision: str, path: str) -> int:
        text = git.attempt("cat-file", "blob", f"{revision}:{path}").stdout
        return len(re.findall(_OUR_MARKER.encode(), text, re.MULTILINE))

    options = ("-r", "-z", "-M", "--name-only", "--pickaxe-regex", f"-S{_OUR_MARKER}")
    paths = git.fields("diff-tree", *options, fork, commit, "--")
    return [path for path in paths if markers(commit, path) > max(markers(fork, path), markers(tip, path))]


def in_the_way(git: Git, uncommitted: set[str], old: str, new: str) -> list[str]:
    """The uncommitted and ignored files in git's directory that a move from one tree to another would overwrite."""
    differences = git.differences("diff-tree", "-r", "-z", "--raw", "--no-renames", old, new)
    moves = {path: about[4] for about, path in differences}
    found = uncommitted.intersection(moves)
    for path in (Path(path) for path, status in moves.items() if status == "A"):
        steps = (git.directory / step for step in (*reversed(path.parents[:-1]), path))
        first = next((step for step in steps if step.is_symlink() or not step.is_dir()), None)
        there = [first] if first else (git.directory / path).rglob("*")
        leaves = (str(each.relative_to(git.directory)) for each in there if each.is_symlink() or each.is_file())
        found.update(leaf for leaf in leaves if moves.get(leaf) != "D")
    return sorted(found)


def fast_forward(git: Git, commit: str) -> None:
    """Move what is checked out in git's directory."""
    # Untagged, so that a daemon which stops or starts meanwhile does not end it with half the files written.
    lasting = replace(git, environment={name: value for name, value in git.environment.items() if name != TAG})
    for wait in _LOCK_WAITS:
        result = lasting.attempt(*_hooks_for(git), *_PLAIN_MERGE, "--ff-only", commit)
        if result.returncode == 0:
            return
        if b"index.lock" not in result.stderr:  # which an editor's `git status` holds for a moment
            break
        time.sleep(wait)
    raise git.failure(result)


def _hooks_for(git: Git) -> tuple[str, ...]:
    """In a tree of ours, an agent may have written them."""
    own = worktrees.git_directory_of(git.directory)
    return NO_HOOKS if own and worktrees.is_managed(own) else ()


def move_branch(git: Git, name: str, old: str, new: str) -> bool:
    """Fast-forward a branch, with its files if it is checked out. False if it is no longer at `old`."""
    branch = repository.branches(git, name).get(name)
    if branch is None or branch.commit != old:
        return False
    if branch.checked_out_at:
        there = git.at(Path(branch.checked_out_at))
        # git writes the files first. If a hook or a lock then kept the branch from moving, they would stay.
        rehearsal = f"start\nupdate refs/heads/{name} {new} {old}\nprepare\nabort\n"
        there.run(*_hooks_for(there), "update-ref", "--stdin", stdin=rehearsal)
        fast_forward(there, new)
    else:
        git.run("update-ref", "-m", "minionry land", f"refs/heads/{name}", new, old)
    return True


def begin_merge(git: Git, branch: str) -> None:
    """Merge in the files themselves, and leave the conflicts there for somebody to resolve."""
    _begin_merge(git, f"refs/heads/{branch}")


def begin_merge_through(git: Git, git_directory: Path, branch: str, tip: str, stand_in: str) -> None:
    """The same, with the files and markers that merging `stand_in` gives. What gets committed is a merge of `tip`."""
    label = f"refs/worktree/minionry/{branch}"  # git names the markers after what it merges
    git.run(*NO_HOOKS, "update-ref", label, stand_in)
    try:
        _begin_merge(git, "--no-log", f"--message=Merge {branch}", label)
        (git_directory / "MERGE_HEAD").write_text(f"{tip}\n")
    finally:
        git.attempt(*NO_HOOKS, "update-ref", "-d", label)


def _begin_merge(git: Git, *arguments: str) -> None:
    result = git.attempt(*NO_HOOKS, *_PLAIN_MERGE, "--no-ff", "--no-commit", *arguments)
    if result.returncode and not repository.find_commit(git, "MERGE_HEAD"):
        raise git.failure(result)


def remote_for(git: Git, target: str) -> tuple[str, str] | None:
    """The name and address of the remote to which work for this branch is pushed."""
    known = repository.settings(git, r"^(remote\.|branch\..*\.remote$)")
    remotes = [key[7:-4] for key in known if key.startswith("remote.") and key.endswith(".url")]
    wanted = (known.get("remote.pushdefault"), known.get(f"branch.{target}.remote"), "origin", *remotes)
    return next(((name, known[f"remote.{name}.url"]) for name in wanted if name and name in remotes), None)


def moved_submodules(git: Git, old: str, new: str) -> list[str]:
    moves = git.differences("diff-tree", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none", old, new)
    return [path for about, path in moves if about[1] == "160000"]


def follow_submodules(git: Git, old: str, new: str) -> list[str]:
    """Check out the commits that submodules have moved to, or the next commit would move them back.

    Returns those that could not be moved.
    """
    update = (*NO_HOOKS, "--literal-pathspecs", "submodule", "--quiet", "update", "--init", "--checkout", "--")
    return [path for path in moved_submodules(git, old, new) if not git.succeeds(*update, path)]


def push_command(git: Git, remote: str, commit: str, branch: str) -> list[str]:
    return git.command("push", "--quiet", "--", remote, f"{commit}:refs/heads/{branch}")
