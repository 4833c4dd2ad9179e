"""Carrying commits between hosts, on private refs of a remote that all of them reach."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from minionry.errors import Fault, MinionryError
from minionry.git import repository
from minionry.git.run import NO_HOOKS, Git

_TRANSFER_SECONDS, _ASKING_SECONDS = 1800, 30
_MOST_REFS = 500  # in one command
_NO_STALLING = ("-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=30")
_PUSH = ("push", "--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
_FETCH = ("fetch", "--quiet", "--refmap=", "--no-prune", "--no-recurse-submodules")
_BESIDE_OTHERS = ("--no-write-fetch-head", "--no-auto-maintenance", "--no-write-commit-graph")


class Rejected(MinionryError):
    """The remote has answered, and would answer the same again."""


class Denied(MinionryError):
    """The remote does not know this host, until somebody gives it credentials."""


_WORDS = {
    Rejected: r"rejected\]|couldn't find remote ref",
    Denied: r"Authentication failed|could not read (Username|Password)|Permission denied \(|Host key verification",
}


def without_credentials(text: str) -> str:
    """A user's name is part of an SSH address, but over HTTP it may be a token."""
    text = re.sub(r"(?i)\b(https?|ftps?)://(?:[^/\s]*@)?([^?#\s]*)[^\s']*", r"\1://\2", text)
    return re.sub(r"(://[^:/@\s]*):[^/\s]*@", r"\1@", text)


def address_of(git: Git, remote: str) -> str:
    """As another host can use it. `git` is in the checkout."""
    known = repository.settings(git, r"^remote\..*\.url$")
    if not (url := known.get(f"remote.{remote}.url")):
        message = f'this repository has no remote "{without_credentials(remote)[:80]}", through which code could travel'
        hint = 'git remote add origin URL, or name another in .minionry/config.toml: remote = "NAME"'
        raise MinionryError(message, hint, Fault.INVALID)
    is_relative = ":" not in url.partition("/")[0] and not url.startswith(("/", "~"))
    return os.path.normpath(git.directory / url) if is_relative else without_credentials(url)


@dataclass(frozen=True)
class Remote:
    git: Git
    name: str
    common_directory: Path

    def refs(self, prefix: str) -> list[str]:
        return self._run("ls-remote", "--refs", "--", self.name, f"{prefix}/*", seconds=_ASKING_SECONDS).split()[1::2]

    def push(self, commit: str, ref: str) -> None:
        """The user's hooks are for their branches. What git-lfs does in one is done here."""
        if self._has_large_files:
            self._run("lfs", "push", "--", self.name, commit)
        self._run(*_PUSH, "--", self.name, f"+{commit}:{ref}")

    def require_right_to_push(self, commit: str, ref: str) -> None:
        self._run(*_PUSH, "--dry-run", "--", self.name, f"+{commit}:{ref}", seconds=_ASKING_SECONDS)

    def fetch(self, refs: Mapping[str, str], with_tags: bool = False) -> None:
        """Each commit's ref becomes ours too. A commit that is here in full is passed over."""
        pinned = repository.list_refs(self.git, *refs.values())
        for commit, ref in ((commit, ref) for commit, ref in refs.items() if ref not in pinned):
            if not self.git.succeeds("rev-list", "--quiet", "--objects", commit, "--not", "--all"):
                self._run(*_FETCH, *_BESIDE_OTHERS, *["--no-tags"] * (not with_tags), "--", self.name, f"{ref}:{ref}")
                if self._has_large_files:
                    self._run("lfs", "fetch", "--", self.name, commit)
            else:
                repository.set_ref(self.git, ref, commit)

    def delete(self, refs: Collection[str]) -> None:
        wanted = [f":{ref}" for ref in refs]
        for start in range(0, len(wanted), _MOST_REFS):
            self._run(*_PUSH, "--", self.name, *wanted[start : start + _MOST_REFS], seconds=_ASKING_SECONDS)

    @property
    def _has_large_files(self) -> bool:
        return any((self.common_directory / "lfs/objects").glob("*/*/*"))

    def _run(self, *arguments: str, seconds: float = _TRANSFER_SECONDS) -> str:
        settings = (*NO_HOOKS, *_NO_STALLING, "-c", f"remote.{self.name}.mirror=false")
        result = self.git.attempt_within(seconds, *settings, *arguments)
        if result is None:
            reason = f"it did not answer in {seconds} seconds"
        elif result.returncode:
            reason = " ".join(without_credentials(self.git.complaint(result)).split())[:1000]
        else:
            return result.stdout.decode(errors="replace")
        hint = "each host must be able to fetch from it and push to refs/minionry/ there, with no prompt"
        kind = next((kind for kind, words in _WORDS.items() if re.search(words, reason)), MinionryError)
        raise kind(f'git {arguments[0]} with the remote "{self.name}" failed: {reason}', hint)


def make_clone(git: Git, address: str, like: str) -> None:
    """An empty repository in git's directory, unless it has one. `like` is the id of a commit that it is to hold."""
    git.directory.mkdir(parents=True, exist_ok=True)
    git.run("init", "--quiet", f"--object-format={'sha1' if len(like) == 40 else 'sha256'}")
    git.run("config", "--", "remote.origin.url", address)


def check_out(git: Git, commit: str) -> None:
    """In a clone of ours. Ignored files, which whoever runs the host may have put there, stay."""
    git.run(*NO_HOOKS, "checkout", "--quiet", "--force", "--detach", "--no-recurse-submodules", commit, "--")
