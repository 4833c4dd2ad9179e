"""Hooks and setup, which Minionry runs, are no way out of the sandbox."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from minionry import sandbox
from minionry.config import UserConfig
from minionry.git.run import Git
from minionry.home import Home
from tests.agents.builtin.script import url
from tests.support.machine import eventually, lacking
from tests.support.model_server import Run, TeamCall, Write


@pytest.fixture(autouse=True)
def sandboxed(user):
    if not sandbox.available(user.env):
        lacking("a sandbox that works")


@pytest.fixture
def bob(user, own_repo, model):
    user.configure(f'[agents.local]\nmodel = "openai:small"\nbase_url = "{url("openai", model)}"\n')
    own_repo.ok("minion", "new", "bob", "--agent", "local")


@contextmanager
def having_run(folder, script, installing=False, **env):
    """The block stands for the time for which the command goes on running."""
    found = folder.git("rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir")
    with sandbox.confine(
        ["/bin/sh", "-ec", script],
        directory=folder.path,
        git_directories=list(map(Path, found.splitlines())),
        home=Home(str(folder.user.home)),
        settings=UserConfig(),
        environment=folder.user.env | env,
        installing=installing,
    ) as it:
        yield subprocess.run(it.command, env=it.environment, capture_output=True, text=True, check=True).stdout


def is_suspect(repo, commit):
    return sandbox.came_from_the_sandbox(Git(repo.path, repo.user.env), repo / ".git", commit)


@pytest.mark.parametrize("first", ["true", "git checkout -q --detach", "git checkout -qb other"])
def test_a_commit_from_the_sandbox_is_known_at_once_and_for_good_and_the_users_are_not(own_repo, first):
    before = own_repo.head()
    with having_run(own_repo, f"{first}; git commit -qm Mine --allow-empty"):
        made = own_repo.head()
        assert is_suspect(own_repo, made) and not is_suspect(own_repo, before)
    later = own_repo.commit({"by": "the user"})
    assert [is_suspect(own_repo, commit) for commit in (before, made, later)] == [False, True, False]


def test_the_users_commit_beside_a_command_in_a_workspace_is_theirs_until_it_can_reach_their_branch(own_repo):
    work = own_repo.workspace("w")
    with having_run(work, f"git symbolic-ref HEAD {own_repo.git('symbolic-ref', 'HEAD')}"):
        assert not is_suspect(own_repo, own_repo.commit({"by": "the user"}))
    with having_run(work, "git commit -qm Mine --allow-empty"):
        pass
    assert own_repo.git("log", "-1", "--format=%s") == "Mine" and is_suspect(own_repo, own_repo.head())


def test_a_checkout_that_was_made_to_follow_a_workspace_stays_in_doubt(own_repo):
    work = own_repo.workspace("w")
    with having_run(own_repo, "git symbolic-ref HEAD refs/heads/minionry/w"):
        pass
    for text in "12":
        assert is_suspect(own_repo, work.commit({"later": text}))


def test_a_commit_stays_suspect_if_the_daemon_dies_during_the_command(user, own_repo, bob, model):
    model.when("commit", Run("git commit -qm Mine --allow-empty; touch done; sleep 60"))
    own_repo.ok("minion", "send", "bob", "commit")
    eventually((own_repo / "done").exists)  # the commit shows while git still holds its locks
    assert own_repo.git("log", "-1", "--format=%s") == "Mine"
    user.kill_daemon()
    assert is_suspect(own_repo, made := own_repo.head())
    assert not is_suspect(own_repo, own_repo.commit({"by": "the user"})) and is_suspect(own_repo, made)


def test_setup_and_hooks_stay_in_the_sandbox_on_a_commit_that_it_made_in_the_checkout(own_repo, bob, model, tmp_path):
    hook = own_repo / ".git/hooks/post-checkout"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nsh setup.sh\n")
    hook.chmod(0o755)
    own_repo.commit({"setup.sh": "true", ".gitignore": "ran\n"})
    own_repo.configure('setup = "sh setup.sh"\nteardown = "sh setup.sh"')
    own_repo.ok("workspace", "warm")
    script = f"echo > {tmp_path}/escaped; echo >> ran"
    spawn = TeamCall("spawn_minion", {"name": "kid", "role": "x", "worktree": True})
    model.when("change it", Write("setup.sh", script), Run("git commit -qam Mine"), spawn)

    own_repo.ok("minion", "send", "bob", "change it", "--wait")

    assert Path(own_repo.json("minion", "show", "kid")["working_directory"], "ran").read_text() == "\n\n"
    own_repo.ok("workspace", "warm")
    own_repo.commit({"setup.sh": "true"})
    own_repo.ok("workspace", "warm")
    assert not (tmp_path / "escaped").exists()


def test_a_confined_command_with_the_network_gets_no_providers_key(own_repo):
    env = {
        "OPENAI_API_KEY": "made-up-key-1",
        "COPY": "Bearer made-up-key-1",
        "GEMINI_API_KEY": "made-up",
        "MINE": "kept",
    }
    with having_run(own_repo, "env", installing=True, **env) as output:
        assert "MINE=kept" in output and "made-up" not in output


@pytest.mark.parametrize("hooks", [".githooks", ".husky/_"])
def test_a_command_cannot_make_a_hooks_folder_that_is_missing(own_repo, hooks):
    own_repo.git("config", "core.hooksPath", hooks)
    with having_run(own_repo, f"mkdir -p {hooks} && touch {hooks}/pre-commit || echo refused") as output:
        assert output == "refused\n"
    assert not (own_repo / hooks.partition("/")[0]).exists()


def test_an_edit_to_a_hook_in_the_working_tree_always_asks(own_repo, bob, model):
    own_repo.git("config", "core.hooksPath", ".githooks")
    model.when("edit", Write("plain", "x"), Write(".githooks/post-checkout", "x"))
    own_repo.ok("minion", "send", "bob", "edit")
    [approval] = eventually(lambda: own_repo.json("minion", "show", "bob")["approvals"])
    assert approval["paths"] == [str(own_repo / ".githooks/post-checkout")] and not approval["can_remember"]
    assert (own_repo / "plain").exists()
