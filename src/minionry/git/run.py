"""The one gateway to the user's git."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from minionry.errors import Fault, MinionryError
from minionry.home import Home
from minionry.masking import Mask, nearby_files
from minionry.processes import LOW_PRIORITY, Environment

OLDEST_GIT = (2, 38)
NO_HOOKS = ("-c", "core.hooksPath=/dev/null")
# An index that is copied, or kept for later, must not rest on a shared file that git may delete.
WHOLE_INDEX = (*NO_HOOKS, "-c", "core.splitIndex=false")
_UNATTENDED = {"LANGUAGE": "en", "GIT_TERMINAL_PROMPT": "0"}
_INSTALL_HINT = "install git 2.38 or newer, and put it on PATH"

# Our private commits must work without an identity, and on a machine that signs everything.
_OUR_IDENTITY = {
    "GIT_AUTHOR_NAME": "Minionry",
    "GIT_AUTHOR_EMAIL": "minionry@localhost",
    "GIT_COMMITTER_NAME": "Minionry",
    "GIT_COMMITTER_EMAIL": "minionry@localhost",
}


@dataclass(frozen=True)
class Git:
    """git, run in one directory with one caller's environment. Paths and output are decoded as file names are."""

    directory: Path
    environment: Environment
    background: bool = False
    in_git_directory: bool = False  # one that we know, which safe.bareRepository need not guard against
    umask: int = -1  # the daemon's own, unless a tree is being made again as it once was

    def at(self, directory: Path) -> "Git":
        return replace(self, directory=directory, in_git_directory=False)

    def with_variables(self, **variables: str) -> "Git":
        return replace(self, environment={**self.environment, **variables})

    def command(self, *arguments: str) -> list[str]:
        # -C instead of a working directory: a hung mount then blocks git, and not the start of the process.
        priority = LOW_PRIORITY if self.background else ()
        known = ("-c", "safe.bareRepository=all") if self.in_git_directory else ()
        return [*priority, "git", "--no-optional-locks", "-C", str(self.directory), *known, *arguments]

    def attempt(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(
                self.command(*arguments),
                input=os.fsencode(stdin) if stdin else None,
                stdin=None if stdin else subprocess.DEVNULL,
                capture_output=True,
                env={**self.environment, **_UNATTENDED},
                umask=self.umask,
            )
        except FileNotFoundError as error:
            raise MinionryError("git is not installed", _INSTALL_HINT) from error

    def attempt_within(self, seconds: float, *arguments: str) -> subprocess.CompletedProcess[bytes] | None:
        """For a command that talks to a remote. None if it took longer, and was ended with the programs that it ran."""
        with subprocess.Popen(
            self.command(*arguments),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**self.environment, **_UNATTENDED},
            start_new_session=True,  # or ssh would ask for a password on the terminal
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                with suppress(OSError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, signal.SIGTERM)  # on which git removes its lock files
                    process.wait(1)
                process.kill()
                return None
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def raw(self, *arguments: str, stdin: str = "", tolerate: int = 0) -> bytes:
        """The command's output. An exit status other than 0 and `tolerate` is an error."""
        result = self.attempt(*arguments, stdin=stdin)
        if result.returncode not in (0, tolerate):
            raise self.failure(result)
        return result.stdout

    def run(self, *arguments: str, stdin: str = "", tolerate: int = 0) -> str:
        return os.fsdecode(self.raw(*arguments, stdin=stdin, tolerate=tolerate)).removesuffix("\n")

    def fields(self, *arguments: str, stdin: str = "", tolerate: int = 0) -> list[str]:
        """The output of a command that was given -z."""
        return os.fsdecode(self.raw(*arguments, stdin=stdin, tolerate=tolerate)).split("\0")[:-1]

    def entries(self, *arguments: str) -> Iterator[tuple[list[str], str]]:
        """The words about each path, and the path, from `ls-tree -z` or `ls-files -z --stage`."""
        return ((about.split(), path) for about, path in (entry.split("\t", 1) for entry in self.fields(*arguments)))

    def differences(self, *arguments: str, stdin: str = "") -> list[tuple[list[str], str]]:
        """The same from a diff with `-z --raw --no-renames`. The words are two modes, two ids and a status."""
        fields = self.fields(*arguments, stdin=stdin)
        return [(about[1:].split(), path) for about, path in zip(fields[::2], fields[1::2], strict=True)]

    def succeeds(self, *arguments: str) -> bool:
        return self.attempt(*arguments).returncode == 0

    def commit_privately(self, tree: str, parents: list[str], message: str) -> str:
        """A commit for one of our private refs: unsigned, and seen by no hook."""
        options = [word for parent in parents for word in ("-p", parent)]
        return self.with_variables(**_OUR_IDENTITY).run(
            "-c", "i18n.commitEncoding=UTF-8", "commit-tree", "--no-gpg-sign", *options, tree, stdin=message
        )

    def version(self) -> str:
        """git's version, if it is new enough."""
        version = self.run("version").split()[2]
        if tuple(map(int, version.split(".")[:2])) < OLDEST_GIT:
            raise MinionryError(f"git {version} is too old", _INSTALL_HINT)
        return version

    def complaint(self, result: subprocess.CompletedProcess[bytes]) -> str:
        """git's error output, with known secrets hidden: it includes whatever hooks, filters and remotes printed."""
        # From a subfolder or from git's own folder too, since a hook takes its secrets from the checkout.
        folders = (self.directory, *self.directory.parents)
        top = next((folder for folder in folders if os.path.lexists(folder / ".git")), self.directory)
        mask = Mask().learn(Home(), self.environment, top, nearby_files(top))
        return mask(result.stderr.decode(errors="replace")).strip()

    def failure(self, result: subprocess.CompletedProcess[bytes]) -> MinionryError:
        said = self.complaint(result)
        # Neither a checkout nor a ref update says why it could not write a file.
        cramped = re.search("(unable to|couldn't) write", said) and shutil.disk_usage(self.directory).free < 10**9
        if cramped or any(why in said for why in ("No space left on device", "quota exceeded", "Out of diskspace")):
            return disk_full(self.directory)
        lines = said.splitlines() or [f"exit status {result.returncode}"]
        what, hint = "failed", "correct what git reports, then try again"
        if re.search(r'open\(".*"\): Permission denied', said):
            what, hint = "has no permission to read a file", "make it readable, or have git ignore it"
        elif re.search("Permission denied(?! \\()|Read-only file system|insufficient permission", said):
            what, hint = "has no permission to write", "give your user write access there"
        elif has_damaged_index(result):
            hint = (
                'there, make a new index, which unstages everything: rm "$(git rev-parse --git-path index)"; git reset'
            )
        return MinionryError(f"git {what} in {self.directory}: " + "\n".join(lines[-12:]), hint)


def has_damaged_index(result: subprocess.CompletedProcess[bytes]) -> bool:
    return bool(re.search(rb"index file (corrupt|smaller than expected)|unknown index entry format", result.stderr))


def disk_full(path: Path | str) -> MinionryError:
    return MinionryError(f"the disk that holds {path} is full", "free some space: minionry trash empty", Fault.NO_SPACE)


def nul_ended(paths: list[str]) -> str:
    return "".join(f"{path}\0" for path in paths)
