"""Questions about a repository's commits, branches and settings, and changes to its refs."""

import os
from dataclasses import dataclass
from pathlib import Path

from minionry.errors import Fault, MinionryError
from minionry.git.run import NO_HOOKS, Git, nul_ended


@dataclass(frozen=True)
class Location:
    """Where a directory is in its repository, and what is checked out there."""

    common_directory: Path
    git_directory: Path
    top: Path | None  # None in a bare repository
    head: str | None  # None before the first commit
    branch: str | None  # None when HEAD is detached


@dataclass(frozen=True)
class Branch:
    commit: str
    checked_out_at: str
    upstream: str


def locate(git: Git) -> Location | None:
    """None if the directory is in no repository. One call, because every claim waits for it."""
    result = git.attempt(
        *("rev-parse", "--path-format=absolute", "--git-common-dir", "--git-dir", "--is-inside-work-tree"),
        *("--show-cdup", "--revs-only", "HEAD", "--symbolic-full-name", "HEAD"),
    )
    if b"not a git repository (or any" in result.stderr:
        return None
    if result.returncode:
        raise git.failure(result)
    common, own, inside, *rest = os.fsdecode(result.stdout).split("\n")[:-1]
    top = Path(os.path.normpath(git.directory / rest.pop(0))) if inside == "true" else None
    head, name = rest[-2:] if len(rest) > 1 else (None, "HEAD")
    branch = None if name is None or name == "HEAD" else name.removeprefix("refs/heads/")
    return Location(Path(common), Path(own), top, head, branch)


def find_commit(git: Git, revision: str) -> str | None:
    result = git.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    found = result.stdout.decode().strip()
    return found if result.returncode == 0 and found.isalnum() else None


def resolve_commit(git: Git, revision: str) -> str:
    if commit := find_commit(git, revision):
        return commit
    raise MinionryError(
        f'"{revision}" is no branch, tag or commit of {git.directory}',
        "see what exists with: git branch --all   (git fetch brings a remote's new branches)",
        Fault.INVALID,
    )


def branches(git: Git, *names: str | None) -> dict[str, Branch]:
    """The local branches with these names, and those below them (`a/b` is below `a`)."""
    form = "--format=%(refname:lstrip=2)%00%(objectname)%00%(worktreepath)%00%(upstream)"
    refs = [f"refs/heads/{name}" for name in names if name]
    lines = git.run("for-each-ref", form, *refs).split("\n") if refs else []
    return {name: Branch(*rest) for name, *rest in (line.split("\0") for line in lines if line)}


def is_ancestor(git: Git, commit: str, of: str) -> bool:
    return git.succeeds("merge-base", "--is-ancestor", commit, of)


def continues(git: Git, commit: str, tip: str) -> bool:
    """Whether first parents alone lead from a commit back to `tip`. After a merge of `tip` they do not."""
    line = git.run("rev-list", "--first-parent", "--parents", commit, f"^{tip}", "--").splitlines()
    return bool(line) and line[-1].split()[1:2] == [tip]


def merge_base(git: Git, one: str, other: str) -> str | None:
    return git.attempt("merge-base", one, other).stdout.decode().strip() or None


def is_merged(git: Git, commit: str, into: str) -> bool:
    """Whether `into` has this commit's work: by ancestry or, after a squash or rebase, by content."""
    result = git.attempt("rev-parse", f"{into}^{{tree}}", f"{commit}...{into}", "--")
    if result.returncode:
        return False  # an upstream that has been deleted
    theirs, tip, _, *forks, _ = result.stdout.decode().split()
    if not forks or {f"^{commit}", f"^{tip}"}.intersection(forks):
        return f"^{commit}" in forks
    if git.succeeds("diff-tree", "--quiet", "-r", forks[0][1:], commit, "--"):
        return False  # commits that cancel out leave no content by which to recognise them
    merged = git.attempt("merge-tree", "--write-tree", "--no-messages", tip, commit)
    return merged.returncode == 0 and merged.stdout.decode().strip() == theirs


def is_on_a_branch(git: Git, commit: str, *also: str, except_below: str = "") -> bool:
    local, remote = ([f"--exclude={start}{except_below}*"] if except_below else [] for start in ("", "*/"))
    others = (*local, "--branches", *remote, "--remotes", "--tags", *also)
    return not git.run("rev-list", "-1", "--ignore-missing", commit, "--not", *others, "--")


def is_held_elsewhere(git: Git, commit: str, branch: str | None) -> bool:
    """Whether HEAD or a lasting ref other than this branch reaches the commit."""
    passing = (f"refs/heads/{branch}", "refs/stash", "refs/minionry/trash/*", "refs/minionry/checkpoints/*")
    others = (*(f"--exclude={pattern}" for pattern in passing), "--glob=refs/*", "HEAD")
    return not git.run("rev-list", "-1", "--ignore-missing", commit, "--not", *others, "--")


def fork_point(git: Git, base: str, target: str | None) -> str:
    """Where HEAD's own work starts: at `base`, or later if it has taken in newer commits of its target."""
    shared = merge_base(git, "HEAD", f"refs/heads/{target}") if target else None
    return shared if shared and shared != base and is_ancestor(git, base, shared) else base


def count_commits(git: Git, since: str) -> int:
    return int(git.run("rev-list", "--count", "--ignore-missing", f"^{since}", "HEAD", "--"))


def changed_paths(git: Git, old: str, new: str) -> list[str]:
    return git.fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", old, new)


def checkout_size(git: Git, commit: str) -> int:
    """About how many bytes of disk a checkout of the commit takes."""
    sizes = git.run("ls-tree", "-r", "--full-tree", "--format=%(objectsize)", commit).split()
    return sum(int(size) + 2048 for size in sizes if size.isdigit())


def ignored(git: Git, paths: list[str]) -> set[str]:
    """Those of the paths that git ignores here. A tracked file is never ignored."""
    if not paths:
        return set()
    # The ./ keeps a name that starts with a colon from being read as pathspec magic.
    found = git.fields("check-ignore", "-z", "--stdin", stdin=nul_ended([f"./{path}" for path in paths]), tolerate=1)
    return {path.removeprefix("./") for path in found}


def settings(git: Git, pattern: str, *source: str) -> dict[str, str]:
    """The configuration whose keys match the regular expression."""
    entries = git.fields("config", *source, "-z", "--get-regexp", pattern, tolerate=1)
    return {key: value if separator else "true" for key, separator, value in (e.partition("\n") for e in entries)}


def branch_settings(git: Git, common_directory: Path, branch: str) -> list[tuple[str, str]]:
    """The keys and values in the repository's section for a branch. Few have one, and only those cost a process."""
    if os.fsencode(f'"{branch}"') not in (common_directory / "config").read_bytes():
        return []
    entries = git.fields("config", "--local", "-z", "--get-regexp", r"^branch\.", tolerate=1)
    found = ((key.rpartition("."), value) for key, _, value in (entry.partition("\n") for entry in entries))
    return [(key, value) for (section, _, key), value in found if section == f"branch.{branch}"]


def replace_branch_settings(git: Git, branch: str, entries: list[tuple[str, str]]) -> None:
    git.attempt("config", "--local", "--remove-section", f"branch.{branch}")
    for key, value in entries:
        git.run("config", "--local", "--add", "--", f"branch.{branch}.{key}", value)


def create_ref(git: Git, ref: str, commit: str) -> None:
    """Fails if the ref exists."""
    git.run(*NO_HOOKS, "update-ref", ref, commit, "")


def set_ref(git: Git, ref: str, commit: str) -> None:
    git.run(*NO_HOOKS, "update-ref", ref, commit)


def delete_branch(git: Git, name: str, expected: str) -> bool:
    """Delete the branch only if it is still at the expected commit."""
    return git.succeeds(*NO_HOOKS, "update-ref", "-d", f"refs/heads/{name}", expected)


def list_refs(git: Git, *prefixes: str) -> list[str]:
    # As bytes, since a name may hold what Unicode counts as a space.
    return list(map(os.fsdecode, git.raw("for-each-ref", "--format=%(refname)", *prefixes).split()))


def delete_refs(git: Git, refs: list[str]) -> None:
    if refs:
        git.run(*NO_HOOKS, "update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in refs))
