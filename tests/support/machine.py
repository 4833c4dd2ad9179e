"""What a test needs from the machine. A lack skips the test by name, and fails it in CI."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest


def lacking(what):
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must have {what}")
    pytest.skip(f"needs {what}")


def need(program):
    return shutil.which(program) or lacking(program)


def eventually(look, seconds=30):
    """What `look` returns, as soon as that is true. A file that it reads may be missing until then."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        try:
            if found := look():
                return found
        except FileNotFoundError as error:
            found = error
        assert began < deadline, f"still {found!r} after {seconds} s"
        # A look that starts a command must leave time to whatever it waits for.
        time.sleep(min(max(time.monotonic() - began, 0.03), 0.25))


@contextmanager
def mounted(path, *arguments, **options):
    path.mkdir(exist_ok=True)
    if subprocess.run([need("mount"), *map(str, arguments), path], capture_output=True, **options).returncode:
        lacking(f"the right to run: mount {' '.join(map(str, arguments))}")
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", "--no-canonicalize", path], check=True)


@contextmanager
def hung_mount(path):
    """A file system whose server never answers, like a network mount whose host has gone."""
    try:
        device = os.open("/dev/fuse", os.O_RDWR)
    except OSError:
        lacking("/dev/fuse")
    options = f"fd={device},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()}"
    try:
        with mounted(path, "-i", "--no-mtab", "-t", "fuse", "-o", options, "none", pass_fds=[device]):
            try:
                yield path
            finally:
                os.dup2(os.open(os.devnull, os.O_RDONLY), device)  # releases whoever still waits
    finally:
        os.close(device)
