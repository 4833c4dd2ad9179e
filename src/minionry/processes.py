"""Child processes: the environment that they get, and ending them with everything that they started."""

import os
import secrets
import signal
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import psutil

Environment = Mapping[str, str]

TAG = "MINIONRY_PROCESS_TAG"
LOW_PRIORITY = ("nice", "-n", "15")
_GRACE_SECONDS = 1.0
_TICKS = os.sysconf("SC_CLK_TCK")  # in a second

# Each of these would point a child at the caller's checkout instead of its own, or hand it the owner's access.
_DROPPED = frozenset(
    {
        *("VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT", "UV_PROJECT", "UV_PROJECT_ENVIRONMENT", "PYTHONPATH"),
        *("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_NAMESPACE"),
        *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_IMPLICIT_WORK_TREE", "GIT_CONFIG"),
        *("GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_QUARANTINE_PATH"),
        *("PWD", "OLDPWD", "INIT_CWD", "DIRENV_DIR", "DIRENV_FILE", "DIRENV_DIFF", "DIRENV_WATCHES"),
        *("CLAUDECODE", "CLAUDE_PROJECT_DIR", "CLAUDE_CODE_SSE_PORT", "GEMINI_CLI_IDE_WORKSPACE_PATH"),
        *("MINIONRY_TOKEN", "MINIONRY_DATABASE_URL", TAG),
        *("MINIONRY_TERMINAL", "MINIONRY_WORKSPACE", "MINIONRY_WORKSPACE_PORT", "MINIONRY_WORKSPACE_PORTS"),
    }
)


def clean_environment(environment: Environment) -> dict[str, str]:
    """The caller's environment, less what ties it to the caller's own checkout."""
    cleaned = {name: value for name, value in environment.items() if name not in _DROPPED}
    if (virtual := environment.get("VIRTUAL_ENV")) and "PATH" in cleaned:
        unwanted = os.path.normpath(os.path.join(virtual, "bin"))
        entries = cleaned["PATH"].split(os.pathsep)
        cleaned["PATH"] = os.pathsep.join(entry for entry in entries if os.path.normpath(entry) != unwanted)
    return cleaned


def tagged(environment: Environment) -> dict[str, str]:
    """An environment with a new tag, which every descendant inherits even if it leaves the process group."""
    # It says when it was made, so that looking for its bearers need not read the environments of older processes.
    now = f"-{int(time.clock_gettime(time.CLOCK_BOOTTIME) * _TICKS)}" if sys.platform == "linux" else ""
    return {**environment, TAG: secrets.token_hex(12) + now}


@dataclass(frozen=True)
class ProcessTree:
    """A child that leads its own session, and its descendants. It can be stored, and ended by a later daemon."""

    pid: int
    started: float
    tag: str

    @classmethod
    def of(cls, pid: int, environment: Environment) -> "ProcessTree":
        """Describe a child that was started with `start_new_session=True` and a `tagged` environment."""
        try:
            started = psutil.Process(pid).create_time()
        except psutil.NoSuchProcess:
            started = 0.0
        return cls(pid, started, environment[TAG])

    def members(self, known: Iterable[psutil.Process] = ()) -> list[psutil.Process]:
        """The live processes of the tree, with any `known` to be in it. A pid that was reused since is not one."""
        waiting = list(filter(_alive, known))
        followers: dict[int, list[psutil.Process]] = {}  # by the pid of their parent, and of their session's leader
        session: list[psutil.Process] = []
        made = self.tag.partition("-")[2]
        for pid in _started_since(int(made) - 1) if made.isdecimal() else psutil.pids():
            # A daemon that an agent restarted bears that agent's tag.
            if pid == os.getpid():
                continue
            with suppress(psutil.Error, OSError):
                # A descendant stays in its leader's session or starts one, so it is never in the kernel's or init's.
                if (leader := os.getsid(pid)) <= 1 and self.pid > 0:
                    continue
                process = psutil.Process(pid)
                if process.status() == psutil.STATUS_ZOMBIE:
                    continue
                for followed in (process.ppid(), leader):
                    followers.setdefault(followed, []).append(process)
                if leader == self.pid:
                    session.append(process)
                leads = pid == self.pid and process.create_time() == self.started
                if leads or process.environ().get(TAG) == self.tag:
                    waiting.append(process)
        # A session's id is not given out again while it has members, so one that is ours vouches for the rest.
        if not set(session).isdisjoint(waiting):
            waiting += session
        found: dict[int, psutil.Process] = {}
        while waiting:
            process = waiting.pop()
            found[process.pid] = process
            waiting += followers.pop(process.pid, [])
        # Parents first: a shell that saw its child die before its own signal came would run its next command.
        return sorted(found.values(), key=_age)

    def end(self, known: Iterable[psutil.Process] = ()) -> None:
        """TERM every member, then KILL what is left. Blocks for a second or so; the parent still reaps its child."""
        for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
            # A survivor may have lost its parent, and with it the only sign that it is ours.
            known = members = self.members(known)
            if not members:
                return
            for process in members:
                with suppress(psutil.Error):
                    process.send_signal(number)
            deadline = time.monotonic() + _GRACE_SECONDS
            while any(map(_alive, members)) and time.monotonic() < deadline:
                time.sleep(0.01)


def session_members(leader: int) -> list[psutil.Process]:
    """The processes in a child's session. Ask at once when it exits, before its pid can be given out again."""
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if os.getsid(pid) == leader:
                found.append(psutil.Process(pid))
    return found


def paths_in_use(pid: int) -> Iterator[str]:
    """A process's working directory and what it has open, as far as we may see them."""
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        yield process.cwd()
        if not psutil.LINUX:
            yield from (file.path for file in process.open_files())
            return
        # psutil leaves folders out, and asks each file's own file system, which may hang.
        for number in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                yield os.readlink(f"/proc/{pid}/fd/{number}")


def _started_since(tick: int) -> Iterator[int]:
    """For Linux, which counts ticks from its boot. psutil's times move when the clock is set, and cost more."""
    for pid in psutil.pids():
        with suppress(OSError, IndexError):
            file = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
            try:
                started = int(os.read(file, 1024).rpartition(b")")[2].split(maxsplit=20)[19])
            finally:
                os.close(file)
            if started >= tick or not started:  # a kernel that is emulated may not say
                yield pid


def _age(process: psutil.Process) -> tuple[float, int]:
    with suppress(psutil.Error):
        return process.create_time(), process.pid
    return 0, process.pid


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
