"""A daemon in a mount namespace, where the host's folder has another path and is hidden at its own."""

import json
import subprocess
from contextlib import contextmanager

import httpx

from tests.support.machine import lacking, need
from tests.support.team import with_settings
from tests.support.user import Command, User


@contextmanager
def in_container(user, tmp_path):
    """The host's repository, and a client of the daemon."""
    if subprocess.run([need("unshare"), "--mount", "true"], capture_output=True).returncode:
        lacking("the right to make a mount namespace")
    repo, inside = user.repository(tmp_path / "host/src/app"), tmp_path / "workspace"
    inside.mkdir()
    (tmp_path / "host/src2").mkdir()
    with_settings(user, "permissions = 'all'")
    script = f'mount --bind {tmp_path}/host/src {inside} && mount -t tmpfs none {tmp_path}/host && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *user.command("up", "--foreground", "--json")]
    env = user.env | {"WORKSPACE_ROOT": str(inside), "HOST_HOME": str(tmp_path / "host")}
    with Command(command, env=env, stdout=subprocess.PIPE) as daemon:
        address = json.loads(daemon.stdout.readline())
        outsider = User(tmp_path / "outsider")
        outsider.env |= {"MINIONRY_URL": address["url"], "MINIONRY_TOKEN": address["token"]}
        headers = {"Authorization": f"Bearer {address['token']}"}
        with httpx.Client(base_url=address["url"], headers=headers, timeout=60, trust_env=False) as http:
            yield outsider.at(repo.path), http
        daemon.terminate()
