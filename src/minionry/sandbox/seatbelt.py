"""The sandbox on macOS. It has not been run on a Mac."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from minionry.processes import Environment
from minionry.sandbox.rules import Access, Rules, real

_PROGRAM = "/usr/bin/sandbox-exec"
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-read* pseudo-tty ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.logger"))
(allow file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/ptmx") (subpath "/dev/fd"))"""
_NETWORK = """(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd"
  "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.networkd" "com.apple.ocspd"))"""


def find(environment: Environment, directory: Path | None) -> str | None:
    with suppress(OSError, subprocess.TimeoutExpired):
        return _PROGRAM if _works() else None
    return None


@cache
def _works() -> bool:
    """It does not inside another sandbox."""
    trial = [_PROGRAM, "-p", f"{_BASE}\n{_NETWORK}", "/bin/sh", "-c", ":"]
    return subprocess.run(trial, env={}, cwd="/", capture_output=True, timeout=30).returncode == 0


@contextmanager
def wrap(program: str, rules: Rules, environment: Environment) -> Iterator[tuple[list[str], Path]]:
    """What to put in front of the command, and its temporary folder."""
    with tempfile.TemporaryDirectory(prefix="minionry-sandbox-", ignore_cleanup_errors=True) as temporary:
        rules.add(Access.WRITE, temporary)
        if rules.shared_git:
            rules.add(Access.WRITE, rules.shared_git / "packed-refs.lock")
        yield [program, "-p", profile(rules)], real(temporary)


def profile(rules: Rules) -> str:
    """The last line that matches decides."""
    lines = [_BASE, _NETWORK] if rules.network else [_BASE]
    for path, access in rules.in_order():
        below = f"(subpath {_quoted(path)})"
        if access is Access.NONE:
            # Reaching a workspace in the hidden home takes a look at each folder on the way.
            lines.append(f"(deny file-read-data file-read-xattr file-write* {below})")
        else:
            lines.append(f"(allow file-read-data file-read-xattr {below})")
            lines.append(f"({'allow' if access is Access.WRITE else 'deny'} file-write* {below})")
    lines += [f"(deny file-write* (literal {_quoted(path)}))" for path in rules.reserved]
    lines += [f"(deny file-write-unlink (literal {_quoted(path)}))" for path, _ in rules.in_order() if path.is_dir()]
    return "\n".join(lines)


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)
