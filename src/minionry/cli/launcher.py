"""Starting the daemon, once, however many commands ask at the same moment."""

import fcntl
import json
import os
import subprocess
import sys
import time
from contextlib import suppress

from minionry.cli.client import Address, running_daemon
from minionry.errors import MinionryError
from minionry.home import Home


def start_daemon(home: Home) -> Address:
    try:
        home.create()
        with open(os.path.join(home.root, "start.lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return running_daemon(home) or _start(home)
    except OSError as error:
        hint = "set MINIONRY_HOME to a folder that you can write to"
        raise MinionryError(f"cannot use {error.filename or home.root}: {error.strerror}", hint) from error


def signal_daemon(home: Home) -> bool:
    """Stop a daemon that cannot be asked to, since its token or its address is gone. False if there is none."""
    import psutil

    def has_lock(process: psutil.Process) -> bool:
        with suppress(psutil.Error, OSError):
            return "minionry" in " ".join(process.cmdline()) and any(f.path == home.lock for f in process.open_files())
        return False

    daemons = list(filter(has_lock, psutil.process_iter()))
    for daemon in daemons:
        with suppress(psutil.Error):
            daemon.terminate()
    while any(map(has_lock, daemons)):
        time.sleep(0.02)
    return bool(daemons)


def _start(home: Home) -> Address:
    environment = dict(os.environ)
    environment.pop("MINIONRY_PROCESS_TAG", None)  # an agent's command may start it, and must not take it along
    if environment.get("MINIONRY_HOME"):
        environment["MINIONRY_HOME"] = home.root
    # The shell puts the daemon in the background and exits, so it is nobody's child and leads no terminal.
    said = subprocess.run(
        ["/bin/sh", "-c", '"$0" -P -m minionry.server &', sys.executable],
        cwd="/",
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        errors="replace",
    ).stdout.strip()
    if address := running_daemon(home):
        return address
    if (last := said.rpartition("\n")[2]).startswith('{"error"'):
        raise MinionryError(*json.loads(last).values())
    raise MinionryError(f"the daemon did not start:\n{said[-2000:]}", f"see {home.log}")
