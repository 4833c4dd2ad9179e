"""What a workflow needs of git: recording a task's files, moving a worktree between tasks, and joining results."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from minionry.errors import MinionryError
from minionry.git import changes, merging, repository
from minionry.git.run import NO_HOOKS, WHOLE_INDEX, Git, nul_ended

GONE, LINK = "000000", "160000"  # the modes of a deleted file, and of a submodule
_PLAIN = (*WHOLE_INDEX, "-c", "core.fsmonitor=false", "-c", "core.safecrlf=false")
_MOST_PATHSPECS = 200  # git matches every file against every one
_MARKER = re.compile(rb"^(<{7,}|>{7,}) [0-9a-f]{40}", re.MULTILINE)
_MERGE_MESSAGE = "Merge the work of tasks\n"


def touched(git: Git) -> dict[str, str]:
    """The tracked paths that anything was done to, even if only to their mode, and the mode that each has now."""
    return _modes(git.differences(*_PLAIN, "diff-files", "-z", "--raw", "--no-renames", "--ignore-submodules=dirty"))


def staged(git: Git, since: str) -> dict[str, str]:
    """The paths that the index has, and not as that tree has them, with their modes."""
    options = ("-z", "--raw", "--no-renames", "--diff-filter=d", "--ignore-submodules=dirty")
    return _modes(git.differences("diff-index", "--cached", *options, since, "--"))


def _modes(differences: list[tuple[list[str], str]]) -> dict[str, str]:
    return {path: about[1] for about, path in differences}


def links(git: Git, tree: str) -> dict[str, str]:
    """The commit of each submodule, and of each other repository that was added as one."""
    return {path: about[2] for about, path in git.entries("ls-tree", "-r", "-d", "-z", tree) if about[0] == LINK}


def tracked(git: Git) -> list[str]:
    return git.fields("ls-tree", "-r", "-z", "--name-only", "HEAD")


def folders(git: Git, commit: str) -> list[str]:
    return git.fields("ls-tree", "-r", "-d", "-z", "--name-only", commit)


def untracked(git: Git, within: Sequence[str] | None = None) -> list[str]:
    """Ignored or not, and empty folders too. A folder stands for all that is in it. `within` may be passed over."""
    if within is not None and not within:
        return []
    narrowed = within if within and len(within) <= _MOST_PATHSPECS else ()
    found = git.fields(*_PLAIN, "--literal-pathspecs", "ls-files", "-z", "--others", "--directory", "--", *narrowed)
    return [path.rstrip("/") for path in found]


def addable(git: Git, paths: Sequence[str]) -> list[str]:
    """The untracked files at or below the paths that git does not ignore. A nested repository ends with a slash."""
    if not paths:
        return []
    narrowed = paths if len(paths) <= _MOST_PATHSPECS else ()
    found = git.fields(*_PLAIN, "--literal-pathspecs", "ls-files", "-z", "-o", "--exclude-standard", "--", *narrowed)
    wanted = set(map(Path, paths))
    return [path for path in found if narrowed or not wanted.isdisjoint((Path(path), *Path(path).parents))]


def stage(git: Git, present: list[str], gone: list[str]) -> str:
    """Bring these paths of the index up to date, and return its tree."""
    for options, paths in ((("--force-remove",), gone), (("--add", "--remove", "--replace"), present)):
        if paths:
            git.run(*_PLAIN, "update-index", *options, "-z", "--stdin", stdin=nul_ended(paths))
    return changes.write_tree(git)


def head(git: Git) -> tuple[str, str, str]:
    """HEAD's commit, its tree, and the full name of its branch or else HEAD."""
    commit, tree, name = git.run("rev-parse", "HEAD", "HEAD^{tree}", "--symbolic-full-name", "HEAD").split("\n")
    return commit, tree, name


def set_refs(git: Git, refs: Sequence[str], commit: str) -> None:
    if refs:
        git.run(*NO_HOOKS, "update-ref", "--stdin", stdin="".join(f"update {ref} {commit}\n" for ref in refs))


def write_again(git: Git, paths: list[str]) -> None:
    """Make tracked files what a new checkout would give, in their modes and line ends too."""
    for path in paths:
        (git.directory / path).unlink(missing_ok=True)
    if paths:
        git.run(*_PLAIN, "checkout-index", "--force", "--index", "-z", "--stdin", stdin=nul_ended(paths))


def move_files(git: Git, old: str, new: str) -> None:
    """Change a worktree's files and index from one tree to another. Unlike a reset, this looks at no other file."""
    git.run(*_PLAIN, "read-tree", "-m", "-u", "--no-recurse-submodules", old, new)


def history(git: Git, commits: Sequence[str], since: str) -> dict[str, list[str]]:
    """The parents of each commit that leads to these and that `since` does not have."""
    lines = git.run("rev-list", "--parents", "--stdin", stdin="\n".join([*commits, f"^{since}\n"])).splitlines()
    return {commit: parents for commit, *parents in map(str.split, lines)}


def independent(commits: Sequence[str], parents: dict[str, list[str]]) -> list[str]:
    """Those that have work of their own, which none of the others includes. `parents` is their history."""
    included = {parent for each in parents.values() for parent in each}
    return [commit for commit in dict.fromkeys(commits) if commit in parents and commit not in included]


def join(git: Git, ours: str, theirs: str) -> str | merging.Merge:
    """A commit that has both, or the conflict."""
    merge = merging.merge(git, ours, theirs)
    return git.commit_privately(merge.tree, [ours, theirs], _MERGE_MESSAGE) if merge.is_clean else merge


def join_all(git: Git, commits: Sequence[str]) -> tuple[str, list[str]]:
    """A commit with the first of some independent ones and all others that merge cleanly; and those that do not.

    By halves, since each merge walks the history of its sides.
    """
    if len(commits) == 1:
        return commits[0], []
    if len(commits) > 3 and (union := _union(git, commits)):
        return union, []
    first, second = commits[: len(commits) // 2], commits[len(commits) // 2 :]
    (ours, left_out), (theirs, theirs_left_out) = join_all(git, first), join_all(git, second)
    if isinstance(joined := join(git, ours, theirs), str):
        return joined, left_out + theirs_left_out
    for commit in second:
        if isinstance(joined := join(git, ours, commit), str):
            ours = joined
        else:
            left_out.append(commit)
    return ours, left_out


def _union(git: Git, commits: Sequence[str]) -> str | None:
    """One merge of any number of commits, if they fork at one place and only add or edit files of their own.

    A deleted file may have been renamed, with its folder, and only a real merge follows that.
    """
    fork = git.run("merge-base", commits[0], commits[-1])
    parents = history(git, commits, fork)
    inner = [parent for each in parents.values() for parent in each if parent != fork]
    if len(set(inner)) < len(inner) or not parents.keys() >= set(inner):
        return None
    pairs = "".join(f"{commit} {fork}\n" for commit in commits)
    options = ("-r", "-z", "--raw", "--no-renames", "--no-commit-id", "--ignore-submodules=none")
    changed = git.differences("diff-tree", "--stdin", *options, stdin=pairs)
    paths = {path for _, path in changed}
    folders = {str(folder) for path in paths for folder in Path(path).parents}
    if len(paths) < len(changed) or paths & folders or any(about[4] == "D" for about, _ in changed):
        return None
    with changes.private_index(git) as private:
        private.run(*_PLAIN, "read-tree", fork)
        entries = [f"{about[1]} {about[3]}\t{path}" for about, path in changed]
        private.run(*_PLAIN, "update-index", "-z", "--index-info", stdin=nul_ended(entries))
        return git.commit_privately(changes.write_tree(private), list(commits), _MERGE_MESSAGE)


def has_markers(git: Git, tree: str, path: str) -> bool:
    """Whether the file has conflict markers from one of our merges."""
    return bool(_MARKER.search(git.attempt("cat-file", "blob", f"{tree}:{path}").stdout))


def bodies(git: Git, prefix: str) -> dict[str, list[str]]:
    """For each commit that a ref below the prefix has, the words of its message's body."""
    entries = git.run("for-each-ref", "--format=%(objectname) %(contents:body)%00", prefix).split("\0")
    return {words[0]: words[1:] for words in map(str.split, entries) if words}


def publish(git: Git, names: Sequence[str], marker: str, commit: str) -> str:
    """Put a commit on the first of the branches that is new, or that is as `marker` left it and not checked out."""
    known, last = repository.branches(git, *names), repository.find_commit(git, marker)
    for name in names:
        branch = known.get(name)
        if branch is None or branch.commit == commit or (branch.commit == last and not branch.checked_out_at):
            move = f"update refs/heads/{name} {commit} {branch.commit if branch else '0' * len(commit)}\n"
            git.run(*NO_HOOKS, "update-ref", "--stdin", stdin=f"{move}update {marker} {commit}\n")
            return name
    raise MinionryError(f"the branch {names[-1]} has other work", f"git branch NAME {commit}")


def export(git: Git, common_directory: Path, old: str, new: str, folder: Path) -> None:
    """Write the files that are new or changed in a commit below a folder. A link becomes a file with its target."""
    changed = git.differences("diff-tree", "-r", "-z", "--raw", "--no-renames", "--diff-filter=d", old, new)
    paths = [path for about, path in changed if about[1] != LINK]
    folder.mkdir(parents=True, exist_ok=True)
    if not paths:
        return
    there = git.at(folder).with_variables(GIT_DIR=os.fspath(common_directory), GIT_WORK_TREE=os.fspath(folder))
    options = (*_PLAIN, "-c", "core.symlinks=false", "-c", "core.sparseCheckout=false")
    with changes.private_index(there) as private:
        private.run(*options, "read-tree", new)
        private.run(*options, "checkout-index", "--force", "-z", "--stdin", stdin=nul_ended(paths))
