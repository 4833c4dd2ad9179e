"""Giving a worktree its submodules, and keeping the commits made in them once the worktree has gone."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from minionry.errors import MinionryError
from minionry.git import repository, worktrees
from minionry.git.run import NO_HOOKS, Git

# In the common git directory: a repository for the commits of submodules that the user's checkout has no copy of.
_STORE = "minionry-submodules"


def fill(git: Git, common_directory: Path, donor: Git, nested: bool = False) -> list[str]:
    """Check out every active submodule, from the donor's copy where there is one, which needs no network.

    Returns notes on those that cannot be cloned and that the donor does without as well.
    """
    if not (git.directory / ".gitmodules").is_file():
        return []
    notes = []
    for key, path in repository.settings(git, r"^submodule\..*\.path$", "--file", ".gitmodules").items():
        section, literal = key.removesuffix(".path"), f":(literal){path}"
        here, theirs = git.at(git.directory / path), donor.at(donor.directory / path)
        mode, _, wanted = git.run("ls-files", "--format=%(objectmode) %(objectname)", "--", literal).partition(" ")
        if mode != "160000" or not here.directory.is_dir() or not _is_active(git, section, literal):
            continue
        with worktrees.repository_lock(common_directory):
            registered = _setting(git, f"{section}.url")
            if not registered:
                origin = () if nested else ("-c", f"remote.origin.url={_default_remote(donor)}")
                git.run(*origin, "submodule", "--quiet", "init", "--", literal)
            url = registered or _setting(git, f"{section}.url")
        if _is_filled(theirs):
            if not _is_filled(here):
                _update(git, section, literal, str(theirs.directory), "-c", "protocol.file.allow=always")
            if _is_filled(here):
                here.run("config", "remote.origin.url", url)
                fetch(here, theirs.directory, "--prune", "+refs/remotes/origin/*:refs/remotes/origin/*")
                fetch(here, theirs.directory, f"+{wanted}:refs/minionry/wanted")  # or git would ask the remote
        failure = _update(git, section, literal, url)
        if (
            failure
            and _is_filled(here)
            and not fetch(here, common_directory / _STORE, f"+{wanted}:refs/minionry/wanted")
        ):
            failure = _update(git, section, literal, url)
        if failure and (_is_filled(here) or _is_filled(theirs)):
            raise failure
        if failure:
            if not registered:
                with worktrees.repository_lock(common_directory):
                    git.attempt("config", "--remove-section", section)
            cause = next((line for line in failure.message.split("fatal: ")[1:]), failure.message).split("\n")[0]
            notes.append(f"the submodule {path} is empty, as in your checkout, since it cannot be cloned: {cause}")
        elif _is_filled(here):
            notes += fill(here, common_directory, theirs, nested=True)
    return notes


def fetch(git: Git, source: Path, *what: str) -> MinionryError | None:
    """Fetch from a repository on this machine, also commits that no ref there has. Returns what went wrong."""
    result = git.attempt(
        *(*NO_HOOKS, "-c", "protocol.version=2", "-c", "protocol.file.allow=always", "fetch", "--quiet", "--no-tags"),
        *("--no-recurse-submodules", "--no-write-fetch-head", "--no-auto-gc", str(source), *what),
    )
    return git.failure(result) if result.returncode else None


def keep_commits(git: Git, own: Path, users: Path, revisions: list[str]) -> None:
    """Copy the unpushed submodule commits that these revisions name to where they outlast a worktree.

    `git` is in the common directory. `own` and `users` are git's folders for that worktree and the user's checkout.
    """
    modules = list(_modules(own))
    if not modules:
        return
    outer, common_directory = _in(git, own), git.directory
    history = outer.run("rev-list", "--ignore-missing", *revisions, "--")
    changed = outer.raw("diff-tree", "--stdin", "-r", "-m", "--root", "--ignore-submodules=none", stdin=f"{history}\n")
    named = {name.decode() for name in re.findall(rb"(?m)^:\d+ 160000 \w+ (\w+) ", changed)}
    for module in modules if named else []:
        inner, theirs = _in(git, module), users / module.relative_to(own)
        unpushed = inner.run("rev-list", "--ignore-missing", *named, "--not", "--remotes", "--").split()
        if not (commits := sorted(named.intersection(unpushed))):
            continue
        wanted = [f"{commit}:refs/minionry/kept/{commit}" for commit in commits]
        if (theirs / "HEAD").is_file():
            failure = fetch(_in(git, theirs), module, *wanted)
        else:
            store, hashes = common_directory / _STORE, "sha1" if len(commits[0]) == 40 else "sha256"
            with worktrees.repository_lock(common_directory):
                git.run("init", "--quiet", "--bare", "--template=", f"--object-format={hashes}", str(store))
            failure = fetch(_in(git, store), module, "--update-shallow", *wanted)
        if failure:
            raise failure
        keep_commits(git, module, theirs, [*commits, "--not", "--remotes"])


def _modules(git_directory: Path) -> Iterator[Path]:
    """A submodule's name can have slashes, so its repository can be at any depth."""
    for folder, folders, files in os.walk(git_directory / "modules"):
        if "HEAD" in files:
            folders.clear()
            yield Path(folder)


def _in(git: Git, git_directory: Path) -> Git:
    """A submodule's settings name its folder, which may be gone."""
    return git.at(git_directory).with_variables(GIT_DIR=str(git_directory), GIT_WORK_TREE=str(git_directory))


def _update(git: Git, section: str, literal: str, url: str, *options: str) -> MinionryError | None:
    given = git.with_variables(MINIONRY_SUBMODULE=url)
    options += (f"--config-env={section}.url=MINIONRY_SUBMODULE",)
    result = given.attempt(*options, "submodule", "--quiet", "update", "--force", "--", literal)
    return git.failure(result) if result.returncode else None


def _is_filled(git: Git) -> bool:
    return (git.directory / ".git").exists()


def _is_active(git: Git, section: str, literal: str) -> bool:
    """As gitsubmodules defines it, except that one which the user has said nothing about counts as active."""
    if said := _setting(git, "--type=bool", f"{section}.active"):
        return said == "true"
    chosen = git.fields("config", "-z", "--get-all", "submodule.active", tolerate=1)
    return not chosen or git.fields("ls-files", "-z", "--", literal)[0] in git.fields("ls-files", "-z", "--", *chosen)


def _default_remote(donor: Git) -> str:
    """What a relative URL starts from in the user's checkout. A new worktree has no branch, and so only `origin`."""
    branch = donor.attempt("symbolic-ref", "--quiet", "--short", "HEAD").stdout.strip()
    remote = _setting(donor, f"branch.{os.fsdecode(branch)}.remote") if branch else ""
    return _setting(donor, f"remote.{remote or 'origin'}.url") or str(donor.directory)


def _setting(git: Git, *key: str) -> str:
    return git.run("config", "--get", *key, tolerate=1)
