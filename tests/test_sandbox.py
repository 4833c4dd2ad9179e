import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from minionry import sandbox
from minionry.config import UserConfig
from minionry.errors import MinionryError
from minionry.git.run import Git
from minionry.home import Home
from minionry.processes import ProcessTree, tagged
from minionry.sandbox import seatbelt
from minionry.sandbox.rules import rules_for
from minionry.store.children import Children
from minionry.store.sqlite import SqliteStore
from minionry.workspaces.commands import Commands
from tests.support.machine import eventually, lacking, need
from tests.support.user import contents, unprivileged, write


@pytest.fixture(autouse=True)
def working_sandbox(user):
    need("bwrap")
    if not sandbox.available(user.env):
        lacking("the right to make namespaces")


@pytest.fixture
def tree(user, own_repo):
    """A worktree in Minionry's home, beside another."""
    for name in ("other", "mine"):
        own_repo.git("worktree", "add", "-qb", f"minionry/{name}", user.home / "worktrees" / name)
    write(own_repo.path, {".git/worktrees/mine/minionry/tree.json": "{}"})
    return user.at(user.home / "worktrees/mine")


@pytest.fixture(params=["worktree", "main checkout"])
def place(request, tree, own_repo):
    return tree if request.param == "worktree" else own_repo


@contextmanager
def confined(folder, script, installing=False, env=None, **settings):
    found = folder.git("rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir", check=False)
    with sandbox.confine(
        ["/bin/sh", "-ec", script],
        directory=folder.path,
        git_directories=list(map(Path, found.splitlines())),
        home=Home(str(folder.user.home)),
        settings=UserConfig(**settings),
        environment=folder.user.env | (env or {}),
        installing=installing,
    ) as result:
        yield result


def run(folder, script, prefix=(), **options):
    with confined(folder, script, **options) as it:
        assert it.sandboxed
        result = subprocess.run([*prefix, *it.command], env=it.environment, capture_output=True, text=True)
    return run(folder, script, prefix, **options) if it.never_began(result.stderr) else result


def succeeds(folder, script, **options):
    result = run(folder, script, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def possible(folder, *scripts, **options):
    """Those of the scripts that work."""
    tries = "".join(f"if ({each}) >/dev/null 2>&1; then echo {index}; fi\n" for index, each in enumerate(scripts))
    return [scripts[int(index)] for index in succeeds(folder, tries, **options).split()]


def test_a_command_can_edit_and_commit_and_leaves_nothing_else(place, own_repo):
    own_repo.git("pack-refs", "--all")
    names = set(os.listdir(place.path))

    succeeds(place, "echo new > new.txt; git add -A; git commit -qm Add", prefix=unprivileged())

    assert place.git("show", "--name-only", "--format=%s") == "Add\n\nnew.txt"
    assert set(os.listdir(place.path)) == names | {"new.txt"}
    assert not (own_repo / ".git/commondir").exists()


def test_a_conflict_can_be_resolved_by_merging(tree, own_repo):
    own_repo.commit({"README.md": "theirs\n"})
    tree.commit({"README.md": "ours\n"})

    succeeds(tree, "git merge trunk || true; echo both > README.md; git commit -qam Merge")

    assert len(tree.git("log", "-1", "--format=%P").split()) == 2


def test_a_rebase_finishes_and_the_refs_cannot_be_packed_away(tree, own_repo):
    own_repo.commit({"theirs": ""})
    tree.commit({"ours": ""})

    succeeds(tree, "git rebase -q trunk")
    assert not possible(tree, "git pack-refs --all")

    assert tree.git("rev-parse", "minionry/mine~1") == own_repo.head()
    assert "cherry-pick" not in tree.git("status")


@contextmanager
def held_back(folder, script):
    """Start the script's sandbox, and run the script once the block ends. The list then holds its errors."""
    with confined(folder, f"echo ready; read go; {script}") as it:
        pipes, errors = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE), []
        with subprocess.Popen(it.command, env=it.environment, text=True, **pipes) as process:
            process.stdout.readline()
            yield errors
            errors += process.communicate("\n")[1].splitlines()


def test_git_used_outside_meanwhile_neither_misleads_nor_frees_a_command(tree, own_repo):
    own_repo.git("pack-refs", "--all")
    parent = tree.commit({"ours": ""})
    own_repo.write({".git/refs/heads/minionry/third.lock": ""})  # or git removes the folder, and the commit fails

    with held_back(tree, "git commit -qm Late --allow-empty; git config core.pager mine"):
        own_repo.git("pack-refs", "--all")
        own_repo.git("config", "core.editor", "ed")

    assert tree.git("rev-parse", "HEAD~1") == parent
    assert "mine" not in own_repo.git("config", "--list")


def test_workspaces_can_be_made_while_a_command_runs_in_the_checkout(own_repo):
    with held_back(own_repo, "true"):
        workspace = own_repo.workspace()

    assert sorted(os.listdir(workspace.path)) == sorted(os.listdir(own_repo.path))
    assert workspace.head() == own_repo.head()


@pytest.mark.parametrize("folder", [".", "src"])
@pytest.mark.parametrize("ignored", ["", ".mcp.json"])
def test_a_running_commands_placeholders_change_nothing_about_included_files(own_repo, folder, ignored):
    own_repo.commit({".gitignore": f".env\n{ignored}"})
    own_repo.write({".worktreeinclude": ".env", "src/.env": "mine"})

    with held_back(own_repo.user.at(own_repo / folder), "true"):
        workspace = own_repo.workspace()

    assert workspace.made["notes"] == [] and (workspace / "src/.env").read_text() == "mine"


def test_a_worktree_can_be_adopted_while_a_command_runs_in_it(own_repo, tmp_path):
    own_repo.git("worktree", "add", tmp_path / "theirs")

    with held_back(own_repo.user.at(tmp_path / "theirs"), "true"):
        assert own_repo.json("workspace", "adopt", tmp_path / "theirs")["adopted"]


def test_a_landing_runs_the_users_hooks_in_their_worktree_while_a_command_runs_there(own_repo, tmp_path):
    own_repo.git("worktree", "add", tmp_path / "theirs")
    own_repo.write({".git/hooks/post-merge": f"#!/bin/sh\ntouch {tmp_path}/ran"})
    (own_repo / ".git/hooks/post-merge").chmod(0o755)
    own_repo.workspace("w", "--onto", "theirs").commit({"new": "1"})

    with held_back(own_repo.user.at(tmp_path / "theirs"), "true"):
        own_repo.ok("land", "w")

    assert (tmp_path / "ran").exists()


def test_a_command_in_a_subfolder_of_a_workspace_can_commit(tree):
    succeeds(tree.user.at(tree / "src"), "cat ../README.md > copy; git add copy; git commit -qm Copy")

    assert tree.git("show", "HEAD:src/copy") == "hello"


def test_nothing_that_runs_later_outside_can_be_changed(place, own_repo, user):
    place.write({".claude/settings.json": "{}", "hooks/pre-commit": ""})
    own_repo.git("config", "core.hooksPath", "hooks")
    common, own = own_repo / ".git", place.git("rev-parse", "--absolute-git-dir")
    files = [f"{common}/{name}" for name in ("config", "hooks/pre-push", "worktrees/other/HEAD", "refs/stash")]
    files += [f"{own}/commondir", f"{own}/config.worktree", f"{common}/worktrees/mine/minionry/tree.json"]
    files += [".claude/settings.json", ".mcp.json", "hooks/pre-commit", f"{user.env['HOME']}/.gitconfig"]
    folders = [".minionry", ".codex", f"{own}/minionry", f"{user.home}/worktrees/other", f"{user.home}/new"]

    assert not possible(
        place,
        *(f"echo x >> {path}" for path in files),
        *(f"mkdir -p {path} && touch {path}/x" for path in folders),
        *(f"mv {path} moved" for path in (".git", ".claude", "hooks")),
        "git config user.name Other",
        "umount .claude",
    )


def test_a_workspace_cannot_move_its_target_or_touch_the_checkout(tree, own_repo):
    tree.commit({"new": ""})

    assert not possible(tree, "git update-ref refs/heads/trunk HEAD", f"touch {own_repo.path}/x", "echo x > .git")


def test_settings_that_no_mount_can_cover_are_set_aside(tree):
    tree.write({"shared/settings.json": "{}"})
    (tree / ".claude").symlink_to("shared")

    assert not possible(tree, "echo x > .claude/settings.json")
    assert succeeds(tree, "ls; rm .claude; mkdir .claude; echo x > opencode.json") == "README.md\nshared\nsrc\n"

    assert os.readlink(tree / ".claude") == "shared"
    assert [path.name[:21] for path in tree.path.glob("opencode*")] == ["opencode.json.refused"]


def test_one_command_ending_does_not_uncover_another(tree):
    with held_back(tree, "mkdir -p .codex; touch .codex/x") as errors:
        succeeds(tree, "true")

    assert "Read-only" in errors[0]
    assert not (tree / ".codex").exists()


@pytest.mark.parametrize("installing", [False, True])
def test_minionrys_secrets_cannot_be_read(place, user, installing):
    secrets = ["token", "minionry.db", "config.toml", "trash/a/.env", "terminals/socket"]
    write(user.home, dict.fromkeys(secrets, "secret"))
    (place / ".gemini").symlink_to(user.home / "terminals")

    reads = [f"grep secret {user.home / name}" for name in secrets]
    options = {"installing": installing, "sandbox_writable": [str(user.root), str(user.home / "terminals")]}
    assert not possible(place, *reads, f"cat /proc/{os.getpid()}/environ", f"mv {user.root} {user.root}2", **options)


def test_the_home_stays_hidden_inside_the_working_directory(user):
    write(user.home, {"token": "secret"})

    assert possible(user.at(user.root), f"cat {user.home}/token", f"mv {user.home} x", "touch y") == ["touch y"]


def test_the_temporary_folder_is_private_and_more_can_be_opened(tree, user):
    write(user.root, {"user/data/old": ""})

    made = succeeds(tree, "mktemp; touch ~/data/new", sandbox_writable=["~/data"]).strip()

    assert made.startswith("/tmp/") and not os.path.exists(made)
    assert (user.root / "user/data/new").exists()


def test_there_is_no_network_unless_allowed_and_never_another_programs_socket(tree, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "s")
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_server(path, family=socket.AF_UNIX):
        python = f'{sys.executable} -Sc "from socket import *; '
        tcp, unix = f'{python}socket().connect({server.getsockname()})"', f'{python}socket(AF_UNIX).connect({path!r})"'

        assert possible(tree, tcp, unix) == []
        assert possible(tree, tcp, unix, sandbox_network=True) == [tcp]
        assert possible(tree, tcp, unix, installing=True) == [tcp]


def test_a_check_runs_once_although_a_socket_goes_as_its_sandbox_is_set_up(tree, user, fleeting_socket):
    home, started = Home(str(user.home)), []
    commands = Commands(home, Children(SqliteStore(home.database)))
    check = ["sh", "-c", "echo ran | tee -a times"]

    finished = commands.run(Git(tree.path, user.env), check, 60, confined=True, on_start=started.append)

    assert finished.failure is None and (tree / "times").read_text() == "ran\n" and len(started) > 1


def test_installing_writes_the_real_caches_and_nothing_beside_them(tree, user):
    home = Path(user.env["HOME"])
    write(home, dict.fromkeys((".cargo/registry/a", ".cargo/bin/a", ".npm/a", ".local/share/uv/python/3/a"), ""))
    caches = ["touch ~/.cargo/registry/b", "touch ~/.npm/b", "mkdir ~/.local/share/uv/python/4"]
    beside = ["touch ~/.cargo/bin/b", "touch ~/.cargo/config.toml", "touch ~/.local/share/uv/python/3/a"]

    assert possible(tree, *caches, *beside) == []
    assert possible(tree, *caches, *beside, installing=True) == caches
    assert (home / ".npm/b").exists()


def test_a_virtual_environment_made_inside_works_outside(tree, user):
    path = {"PATH": f"{user.env['PATH']}:{Path(need('uv')).parent}"}

    succeeds(tree, f"uv venv -q --offline -p {sys.executable}", installing=True, env=path)

    assert tree.sh(".venv/bin/python -c 'import sys; print(sys.prefix)'") == str(tree / ".venv")
    assert succeeds(tree, "uv run -q --offline python -c 'print(1)'", env=path) == "1\n"


def test_its_processes_are_ended_with_its_tree(tree):
    with confined(tree, "setsid env -i sleep 600 & sleep 600") as it:
        environment = tagged(it.environment)
        process = subprocess.Popen(it.command, env=environment, start_new_session=True)
        processes = ProcessTree.of(process.pid, environment)
        eventually(lambda: [each.name() for each in processes.members()].count("sleep") == 2)
        members = processes.members()

        processes.end()
        process.wait()

    assert processes.members(members) == []


def test_a_bwrap_that_an_agent_left_on_the_path_is_not_used(tree, user):
    tree.write({"bin/bwrap": "#!/bin/sh\n"})
    (tree / "bin/bwrap").chmod(0o755)

    assert succeeds(tree, "echo real", env={"PATH": f"{tree / 'bin'}:{user.env['PATH']}"}) == "real\n"


def test_without_a_working_sandbox_the_command_is_unchanged(tree, tmp_path):
    write(tmp_path, {"bin/bwrap": "#!/bin/sh\nexit 1\n"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    before, path = contents(tree.path), {"PATH": str(tmp_path / "bin")}

    with confined(tree, "true", env=path) as it:
        assert (it.sandboxed, it.command, contents(tree.path)) == (False, ["/bin/sh", "-ec", "true"], before)
    assert not sandbox.available(path)


def test_a_missing_directory_is_named(user):
    with pytest.raises(MinionryError, match="gone: No such file"):
        sandbox.confine(
            ["true"],
            directory=user.root / "gone",
            git_directories=[],
            home=Home(str(user.home)),
            settings=UserConfig(),
            environment=user.env,
            installing=False,
        ).__enter__()


def test_the_profile_for_macos_hides_the_home_before_it_opens_the_workspace(tree, user):
    profile = seatbelt.profile(rules_for(tree.path, [], Home(str(user.home)), UserConfig(), user.env))

    hides, opens, guards = (
        profile.index(f'file-write* (subpath "{path}"))') for path in (user.home, tree.path, tree / ".claude")
    )
    assert hides < opens < guards and "network" not in profile
