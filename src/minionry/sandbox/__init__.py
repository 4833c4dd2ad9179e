"""Running a command that an agent chose, or code that an agent wrote, where it can do little harm."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from minionry.config import UserConfig
from minionry.errors import MinionryError
from minionry.home import Home
from minionry.processes import Environment
from minionry.sandbox import bubblewrap, caches, commits, seatbelt
from minionry.sandbox.commits import came_from_the_sandbox
from minionry.sandbox.keys import without_model_keys
from minionry.sandbox.rules import GUARDED_NAMES, SETTINGS_PATHS, common_and_own, hooks_folder, rules_for

__all__ = [
    "GUARDED_NAMES",
    "SETTINGS_PATHS",
    "Confined",
    "available",
    "came_from_the_sandbox",
    "confine",
    "hooks_folder",
    "without_model_keys",
]

_system = seatbelt if sys.platform == "darwin" else bubblewrap


@dataclass(frozen=True)
class Confined:
    command: list[str]
    environment: dict[str, str]
    sandboxed: bool

    def never_began(self, output: str) -> bool:
        """Ask after a failure. If so, confining it anew will work."""
        return bubblewrap.lost_a_race(self.command, output)


def available(environment: Environment, directory: Path | None = None) -> bool:
    """Whether commands really can be confined here. The first call starts a process to find out."""
    return _system.find(environment, directory) is not None


@contextmanager
def confine(
    command: Sequence[str],
    *,
    directory: Path,
    git_directories: Sequence[Path],
    home: Home,
    settings: UserConfig,
    environment: Environment,
    installing: bool,
) -> Iterator[Confined]:
    """The command, wrapped. Start it in `directory` and let it end inside the block; entering and leaving both block.

    `installing` adds the network and the package managers' caches. On Linux, whatever the command leaves in the
    background ends with it, and it ends with the thread that started it. With or without a sandbox, it gets no
    model provider's key.
    """
    environment = without_model_keys(environment)
    program = _system.find(environment, directory)
    if program is None:
        yield Confined(list(command), dict(environment), sandboxed=False)
        return
    with ExitStack() as stack:
        try:
            rules = rules_for(directory, git_directories, home, settings, environment)
            variables = caches.share(rules, environment) if installing else {}
            rules.network = installing or settings.sandbox_network
            if git_directories and os.access((found := common_and_own(git_directories))[0], os.W_OK):
                stack.enter_context(commits.noted(rules, *found, environment))
            wrapper, temporary = stack.enter_context(_system.wrap(program, rules, environment))
        except OSError as error:
            message = f"cannot prepare the sandbox: {error.filename or directory}: {error.strerror}"
            raise MinionryError(message, "check that path, then try again") from error
        variables |= {} if installing else caches.private(temporary)
        variables |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temporary)) | _no_housekeeping(environment)
        yield Confined([*wrapper, *command], {**environment, **variables}, sandboxed=True)


def _no_housekeeping(environment: Environment) -> dict[str, str]:
    """After a commit git may try to repack, and would complain that it cannot."""
    given = environment.get("GIT_CONFIG_COUNT", "")
    index = int(given) if given.isdecimal() else 0
    return {
        "GIT_CONFIG_COUNT": str(index + 1),
        f"GIT_CONFIG_KEY_{index}": "maintenance.auto",
        f"GIT_CONFIG_VALUE_{index}": "false",
    }
