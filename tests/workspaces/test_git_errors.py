"""What git and its hooks print when they fail, and what git leaves behind when it does not answer."""

import pytest

from minionry.errors import MinionryError
from minionry.git import travel
from minionry.git.run import Git
from tests.support.machine import eventually
from tests.workspaces.support import is_running

SECRETS = {name: f"sk-{name.lower()}-7f3a9c1e5b2d8046" for name in ("GIVEN_TOKEN", "TOP_KEY", "NESTED_KEY")}


@pytest.fixture
def telling(user, own_repo, monkeypatch):
    """A script that prints every secret around it, and fails."""
    monkeypatch.setenv("MINIONRY_HOME", str(user.home))
    user.env["GIVEN_TOKEN"] = SECRETS["GIVEN_TOKEN"]
    own_repo.write({".env": f"TOP_KEY={SECRETS['TOP_KEY']}\n", "src/.env": f"NESTED_KEY={SECRETS['NESTED_KEY']}\n"})
    return f"echo $GIVEN_TOKEN >&2; cat {own_repo.path}/.env {own_repo.path}/src/.env >&2; exit 1"


def install(hook, script):
    hook.write_text(f"#!/bin/sh\n{script}\n")
    hook.chmod(0o755)


def assert_hidden(said):
    assert all(f"[hidden: {name}]" in said and secret not in said for name, secret in SECRETS.items()), said


@pytest.mark.parametrize(("target", "ref"), [("trunk", "ORIG_HEAD"), ("elsewhere", "refs/heads/elsewhere")])
def test_a_secret_that_a_hook_prints_as_it_refuses_a_landing_is_hidden(user, own_repo, telling, target, ref):
    own_repo.git("branch", "elsewhere")
    own_repo.workspace("w", "--onto", target).commit({"new": "1"})
    install(own_repo / ".git/hooks/reference-transaction", f"grep -q {ref} || exit 0; {telling}")

    assert_hidden(own_repo.run("land", "w", "--json").stdout)

    own_repo.ok("down")
    kept = b"".join(file.read_bytes() for file in [*user.home.glob("minionry.db*"), *user.home.glob("logs/*")])
    assert [secret for secret in SECRETS.values() if secret.encode() in kept] == []


def test_a_secret_that_a_remotes_hook_prints_is_hidden(user, own_repo, telling, tmp_path):
    own_repo.sh(f"git init -q --bare {tmp_path}/remote; git remote add origin {tmp_path}/remote")
    install(tmp_path / "remote/hooks/pre-receive", telling)
    remote = travel.Remote(Git(own_repo.path, user.env), "origin", own_repo / ".git")

    with pytest.raises(travel.Rejected) as refusal:
        remote.push(own_repo.head(), "refs/minionry/x")

    assert_hidden(refusal.value.message)


def test_a_remote_that_never_answers_leaves_no_process_waiting_for_it(user, own_repo, tmp_path, monkeypatch):
    install(tmp_path / "silent", f"echo $$ > {tmp_path}/pid; exec sleep 100")
    own_repo.sh(f"git remote add origin {own_repo.path}; git config remote.origin.uploadpack {tmp_path}/silent")
    monkeypatch.setattr(travel, "_ASKING_SECONDS", 3)

    with pytest.raises(MinionryError, match="did not answer in 3 seconds"):
        travel.Remote(Git(own_repo.path, user.env), "origin", own_repo / ".git").refs("refs/minionry")

    eventually(lambda: not is_running(int((tmp_path / "pid").read_text())), seconds=10)
