"""The sandbox on Linux."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

from minionry.processes import Environment
from minionry.sandbox import placeholders
from minionry.sandbox.rules import Access, Rules, real, user_home

_TMP, _RUN = Path("/tmp"), Path("/run")
_GIT_VIEW = _RUN / "minionry-git"
_LINKS_THAT_GIT_FOLLOWS = 5
_SYSTEM_FOLDERS = ("/usr/bin", "/bin")
_ISOLATION = (
    # With its own process ids it sees nobody's environment, and nothing of it outlives the placeholders.
    *("--unshare-pid", "--unshare-ipc", "--die-with-parent"),
    *("--cap-drop", "ALL"),  # root could otherwise undo the mounts
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)


def find(environment: Environment, directory: Path | None) -> str | None:
    # PATH often starts with a folder of the project's, where an agent could leave a `bwrap` of its own.
    folders = filter(os.path.isabs, environment.get("PATH", os.defpath).split(os.pathsep))
    for folder in sorted(folders, key=lambda each: each not in _SYSTEM_FOLDERS):
        program = shutil.which("bwrap", path=folder)
        if program and not (directory and real(program).is_relative_to(real(directory))):
            with suppress(OSError, subprocess.TimeoutExpired):
                return program if _works(program) else None
    return None


@cache
def _works(program: str) -> bool:
    """Many containers, and some distributions, forbid the namespaces that it needs."""
    trial = [program, *_ISOLATION, "--unshare-net", "/bin/sh", "-c", ":"]
    return subprocess.run(trial, env={}, cwd="/", capture_output=True, timeout=30).returncode == 0


@contextmanager
def wrap(program: str, rules: Rules, environment: Environment) -> Iterator[tuple[list[str], Path]]:
    """What to put in front of the command, and its temporary folder."""
    with placeholders.holding(rules):
        arguments = [program, *_ISOLATION, *(() if rules.network else ("--unshare-net",))]
        # A read-only mount does not stop a connection to a socket, and these two hold those of Docker, D-Bus and tmux.
        arguments += ["--tmpfs", str(_TMP), "--tmpfs", str(_RUN)]
        kept = _still_needed(rules, environment)
        for path in kept:
            arguments += ["--ro-bind-try", str(path), str(path)]
        for path in _sockets():
            covered = path.is_relative_to(_TMP) or path.is_relative_to(_RUN) or path.is_relative_to("/dev")
            if rules.ruling(path) is None and (not covered or any(map(path.is_relative_to, kept))):
                rules.add(Access.NONE, path)
        sealed = [_RUN]
        for path, access in rules.in_order():
            if path == rules.shared_git and access is Access.READ and not _hides_something(rules, path):
                arguments += _lockable(path)
            elif access is not Access.NONE:
                arguments += ["--bind-try" if access is Access.WRITE else "--ro-bind-try", str(path), str(path)]
            elif (around := rules.access(path.parent)) is Access.NONE:
                continue
            elif os.path.lexists(path) and not path.is_dir():
                arguments += ["--ro-bind", os.devnull, str(path)]
            elif path.is_dir() or around is Access.WRITE:
                arguments += ["--tmpfs", str(path)]
                sealed.append(path)
        for path in sealed:  # or a write there would seem to work, and be lost
            arguments += ["--remount-ro", str(path)]
        yield [*arguments, "--chdir", str(rules.directory), "--"], _TMP


def lost_a_race(command: Sequence[str], output: str) -> bool:
    """Whether the command never began, since a socket or file that was to be covered went away first.

    Its folder is read-only by then, so bwrap cannot make anything in its place, and it has no option to pass it over.
    """
    covered = (path for source, path in pairwise(command) if source == os.devnull)
    return output.startswith("bwrap: ") and any(path in output and not os.path.lexists(path) for path in covered)


def _lockable(common: Path) -> list[str]:
    """The common git folder, with all that is in it read-only, on a scratch folder that takes git's lock file.

    packed-refs cannot be mounted like the rest: after a `git gc` outside, the command would still see the old one,
    and commit on the wrong parent. So it is a link to the live one. git takes its lock where a link leads, but gives
    up following sooner than the kernel does, so the chain is longer than that.
    """
    arguments = ["--ro-bind", str(common), str(_GIT_VIEW), "--tmpfs", str(common)]
    for entry in common.iterdir():
        if entry.is_symlink():
            arguments += ["--symlink", os.readlink(entry), str(entry)] * (entry.name != "packed-refs")
        elif not entry.name.startswith("packed-refs"):
            arguments += ["--ro-bind-try", str(entry), str(entry)]
    chain = [common / f"packed-refs{'-' * index}" for index in range(_LINKS_THAT_GIT_FOLLOWS + 1)]
    for link, target in pairwise([*chain, _GIT_VIEW / "packed-refs"]):
        # With its draft's name taken, git cannot pack refs into the scratch folder and then delete the real ones.
        arguments += ["--symlink", str(target), str(link), "--dir", f"{link}.new"]
    return arguments


def _hides_something(rules: Rules, folder: Path) -> bool:
    return any(access is Access.NONE and folder in path.parents for path, access in rules.paths.items())


def _still_needed(rules: Rules, environment: Environment) -> list[Path]:
    """What stays readable in /tmp and /run: programs, name servers, and the surroundings of a project in /tmp."""
    programs = map(Path, environment.get("PATH", "").split(os.pathsep))
    kept = set()
    for path in (*programs, real(user_home(environment)), real("/etc/resolv.conf"), *rules.paths):
        if _TMP in path.parents:
            kept.add(_TMP / path.relative_to(_TMP).parts[0])
        elif _RUN in path.parents and path not in rules.paths:
            kept.add(path)
    return sorted(kept)


def _sockets() -> set[Path]:
    """Those that programs listen on at present."""
    with suppress(OSError):
        rows = (os.fsdecode(line).split(None, 7) for line in Path("/proc/net/unix").read_bytes().splitlines())
        names = {row[7] for row in rows if len(row) == 8 and row[7].startswith("/")}
        return {real(name) for name in names if os.path.exists(name) and Path(name).is_socket()}
    return set()
