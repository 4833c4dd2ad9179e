import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.machine import eventually, mounted, need
from tests.workspaces.support import is_running, wait_for_no_worktrees


def counting(tmp_path, then="true"):
    """A setup that notes each tree that it runs in."""
    return f'spares = 1\nsetup = """\npwd >> {tmp_path}/runs\nmkdir ignored\n{then}\n"""\n'


def runs_in(tmp_path, tree):
    return (tmp_path / "runs").read_text().split("\n").count(str(tree))


def test_setup_has_run_before_the_claim_with_the_included_files_in_place(repo, tmp_path):
    repo.write({".env": "KEY=1", ".worktreeinclude": ".env"})
    repo.configure(counting(tmp_path, "cp .env ignored/seen"))
    repo.ok("workspace", "warm")
    [spare] = repo.spares()
    assert runs_in(tmp_path, spare) == 1
    assert repo.workspace().path == spare
    assert (spare / "ignored/seen").read_text() == "KEY=1" and runs_in(tmp_path, spare) == 1


@pytest.mark.parametrize(
    ("change", "again"),
    [
        ("echo 2 > uv.lock; git add uv.lock; git commit -qm x", True),
        ("mkdir web; echo {} > web/package.json; git add web; git commit -qm x", True),
        ("echo 'true' >> tools/prepare; git commit -qam x", True),
        ("echo 2 > schema.sql; git add schema.sql; git commit -qm x", True),
        ("echo KEY=2 > .env", True),
        ("sed -i.bak 's/mkdir /mkdir -p /' .minionry/config.toml; minionry trust --yes", True),
        ("echo 2 >> src/app.py; git commit -qam x", False),
        ("echo more >> CLAUDE.local.md", False),
    ],
)
def test_setup_runs_again_only_when_what_it_depends_on_changes(repo, tmp_path, change, again):
    repo.commit({"tools/prepare": "true\n", ".gitignore": ".env\nignored/\n*.local.md\n"})
    repo.write({".env": "KEY=1\n", ".worktreeinclude": ".env", "CLAUDE.local.md": "mine\n"})
    repo.configure(counting(tmp_path, "sh ./tools/prepare") + 'setup_inputs = ["*.sql"]')
    repo.ok("workspace", "warm")
    repo.sh(change)
    work = repo.workspace()
    assert runs_in(tmp_path, work.path) == 1 + again
    assert work.head() == repo.head()
    for name in (".env", "CLAUDE.local.md"):
        assert (work / name).read_text() == (repo / name).read_text()


def test_carried_changes_to_a_lock_file_are_set_up_too(repo):
    repo.commit({"uv.lock": "old"})
    repo.configure('setup = "cp uv.lock installed.log"')
    repo.write({"uv.lock": "new"})
    assert (repo.workspace("--with-changes") / "installed.log").read_text() == "new"


def test_a_failing_setup_is_shown_and_no_agent_starts(repo, tmp_path):
    repo.configure('setup = """\necho cannot resolve left-pad\nfalse\necho carried on\n"""')
    for command in (["workspace", "new"], ["workspace", "warm"], ["run", "--agent", "shell", f"touch {tmp_path}/ran"]):
        said = repo.fails(*command)
        assert "exit status 1):\ncannot resolve left-pad\nhint" in said
    assert not (tmp_path / "ran").exists()
    assert repo.json("workspace", "list") == repo.json("minion", "list") == []
    wait_for_no_worktrees(repo)
    repo.configure('setup = "true"')
    assert repo.json("workspace", "warm")["ready"] == 2


def test_a_setup_that_hangs_is_ended_with_its_children(repo, tmp_path):
    repo.configure(f'spares = 0\nsetup_timeout = 1.5\nsetup = "sleep 300 & echo $! > {tmp_path}/pid; wait"')
    assert "still running after 1.5 seconds" in repo.fails("workspace", "new")
    assert not is_running(int((tmp_path / "pid").read_text()))


def test_a_repositorys_commands_run_only_after_trust_and_again_after_a_change(repo, tmp_path):
    repo.configure(f'setup = "touch {tmp_path}/first"', trust=False)
    for command in (["workspace", "new"], ["workspace", "warm"], ["run", "--agent", "shell", "true"]):
        assert "minionry trust" in repo.fails(*command)
    assert f"touch {tmp_path}/first" in repo.fails("trust")
    assert not (tmp_path / "first").exists()
    repo.ok("trust", "--yes")
    repo.workspace()
    assert (tmp_path / "first").exists()
    repo.configure(f'setup = "touch {tmp_path}/second"', trust=False)
    assert "minionry trust" in repo.fails("workspace", "warm")
    assert "minionry trust" in repo.fails("workspace", "new")
    assert not (tmp_path / "second").exists()
    repo.ok("trust", "--yes")
    repo.ok("trust", "--revoke")
    assert "minionry trust" in repo.fails("workspace", "new")


def test_teardown_runs_on_removal_and_only_if_trusted(repo, tmp_path):
    repo.configure(f'teardown = "echo $MINIONRY_WORKSPACE $(cat README.md) >> {tmp_path}/down; exit 4"', trust=False)
    repo.workspace("one"), repo.workspace("two")
    assert "minionry trust" in repo.fails("workspace", "remove", "one")
    assert "teardown did not run" in repo.ok("workspace", "remove", "one", "--force").stderr
    repo.ok("trust", "--yes")
    assert "teardown failed (exit status 4)" in repo.ok("workspace", "remove", "two").stderr
    assert (tmp_path / "down").read_text() == "two hello\n"


def test_what_setup_leaves_unignored_is_reported_and_does_not_block_removal(repo):
    repo.configure('setup = "echo lock > made.lock"')
    assert "made.lock" in repo.ok("workspace", "new", "a").stderr
    repo.ok("workspace", "remove", "a")
    repo.workspace("b").write({"made.lock": "changed"})
    assert "1 uncommitted file" in repo.fails("workspace", "remove", "b")


def test_included_files_are_those_that_match_and_are_ignored(repo):
    repo.commit({".gitignore": ".env\n*.log\n*.pem\nignored/\nnode_modules/\n.venv/\n", "tracked.txt": "committed"})
    wanted = {".env": "1", "src/.env": "2", "ignored/deep/key.pem": "3", "keep.log": "4"}
    others = ["skip.log", "ignored/other", "node_modules/x/.env", ".venv/pyvenv.cfg", ".venv/lib/a.pem", "loose.txt"]
    repo.write(wanted | dict.fromkeys([*others, "tracked.txt"], "no"))
    repo.write({".worktreeinclude": "\ufeff.env\r\n*.pem\r\n*.log\r\n!skip.log\r\n*.txt\r\n.venv/\r\n"})
    (repo / ".env").chmod(0o600)
    result = repo.ok("workspace", "new")
    work = Path(result.stdout.strip())
    assert {name: (work / name).read_text() for name in wanted} == wanted
    assert [name for name in others if (work / name).exists()] == []
    assert (work / "tracked.txt").read_text() == "committed"
    assert (work / ".env").stat().st_mode & 0o777 == 0o600
    assert "virtual environment" in result.stderr and "loose.txt" in result.stderr


def test_included_files_are_as_they_are_at_the_claim(repo):
    repo.write({".worktreeinclude": ".env\n*.log", ".env": "old", "gone.log": "x"})
    repo.ok("workspace", "warm")
    repo.sh("rm gone.log; echo new > .env; mkdir -p src/a/b; echo deep > src/a/b/.env")
    work = repo.workspace()
    assert ((work / ".env").read_text(), (work / "src/a/b/.env").read_text()) == ("new\n", "deep\n")
    assert not (work / "gone.log").exists()


def test_an_included_link_never_leads_back_into_the_checkout(repo, tmp_path):
    repo.write({".worktreeinclude": ".env\n*.log", "real.log": "real", "../shared.env": "shared"})
    (repo / ".env").symlink_to("../shared.env")
    (repo / "absolute.log").symlink_to(repo / "real.log")
    work = repo.workspace()
    assert (work / ".env").read_text() == "shared"
    work.write({"absolute.log": "changed", ".env": "changed"})
    assert ((repo / "real.log").read_text(), (tmp_path / "shared.env").read_text()) == ("real", "shared")


def test_a_secret_that_the_workspaces_commit_does_not_ignore_is_not_copied(repo):
    repo.write({".gitignore": "secret.key\n", "secret.key": "x", ".worktreeinclude": "secret.key"})
    result = repo.ok("workspace", "new")
    assert "secret.key" in result.stderr and not Path(result.stdout.strip(), "secret.key").exists()


def test_agents_local_settings_and_ignored_hooks_come_along(repo):
    repo.commit({".gitignore": "*.local.*\n"})
    settings = {"CLAUDE.local.md": "notes", ".claude/settings.local.json": "{}"}
    repo.write(settings | {".husky/_/.gitignore": "*", ".husky/_/pre-commit": "#!/bin/sh\nexit 1\n"})
    repo.sh("chmod +x .husky/_/pre-commit; git config core.hooksPath .husky/_")
    work = repo.workspace()
    assert {name: (work / name).read_text() for name in settings} == settings
    work.git("commit", "--allow-empty", "-m", "stopped by the hook", check=False)
    assert work.head() == repo.head() and work.git("status", "--porcelain") == ""


def test_submodules_are_there_also_nested_and_without_their_remote(repo, tmp_path):
    inner = repo.user.repository(tmp_path / "inner", {"deep.txt": "deep"})
    library = repo.user.repository(tmp_path / "library", {"lib.txt": "one"})
    add = "git -c protocol.file.allow=always submodule --quiet"
    library.sh(f"{add} add {inner.path} inner; git commit -qm inner")
    repo.sh(f"{add} add {library.path} 'third party'; {add} update --init --recursive; git commit -qm library")
    repo.ok("workspace", "warm")
    repo.user.at(repo / "third party").commit({"lib.txt": "never pushed"})
    repo.sh(f"git commit -qam bump; mv {library.path} {tmp_path}/offline")
    work = repo.workspace()
    assert (work / "third party/lib.txt").read_text() == "never pushed"
    assert (work / "third party/inner/deep.txt").read_text() == "deep"
    assert work.git("-C", "third party", "remote", "get-url", "origin") == str(library.path)
    assert work.git("status", "--porcelain") == ""


def test_nothing_in_an_agents_environment_leads_to_the_checkout(repo):
    repo.commit({"tools/x": ""})
    env = {
        "VIRTUAL_ENV": f"{repo.path}/.venv",
        "PATH": f"{repo.path}/.venv/bin:{repo.path}/tools:{repo.user.env['PATH']}",
        "PYTHONPATH": f"{repo.path}/src",
        "PROJECT_ROOT": str(repo.path),
        "GIT_INDEX_FILE": f"{repo.path}/.git/index",
        "MINE": "kept",
    }
    [result] = repo.json("run", "--agent", "shell", "env", env=env)
    work = result["workspace"]["path"]
    assert str(repo.path) not in result["output"].replace(work, "")
    assert {f"PROJECT_ROOT={work}", "MINE=kept"} <= set(result["output"].split("\n"))


def test_a_uv_project_imports_its_own_code_and_shares_no_dependency(repo, tmp_path):
    uv = need("uv")
    wheels = tmp_path / "wheels"
    backend = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    project = '[project]\nname = "{}"\nversion = "1"\ndependencies = [{}]\n' + backend
    dependency = repo.user.repository(
        tmp_path / "dep", {"pyproject.toml": project.format("dep", ""), "src/dep/__init__.py": "X = 1"}
    )
    env = {"PATH": f"{repo.user.env['PATH']}:{Path(uv).parent}"}
    dependency.sh(f"{uv} build --quiet --offline --wheel --out-dir {wheels}")
    index = f'[tool.uv]\nno-index = true\noffline = true\nfind-links = ["{wheels}"]\n'
    repo.commit({"pyproject.toml": project.format("mine", '"dep"') + index, "src/mine/__init__.py": ""})
    repo.sh(f"{uv} lock --quiet; git add uv.lock; git commit -qm lock")
    repo.configure('spares = 0\nsetup = "uv sync --frozen"', trust=False)
    repo.ok("trust", "--yes", env=env)
    one, two = repo.workspace(env=env), repo.workspace(env=env)
    assert one.sh(".venv/bin/python -c 'import mine; print(mine.__file__)'") == str(one / "src/mine/__init__.py")
    one.sh("echo 'X = 2' | tee .venv/lib/*/site-packages/dep/__init__.py")
    assert two.sh(".venv/bin/python -c 'import dep; print(dep.X)'") == "1"


@pytest.mark.parametrize(
    ("files", "setup", "check"),
    [
        ({"pyproject.toml": '[dependency-groups]\ndev = ["pytest"]', "uv.lock": ""}, "uv sync --frozen", "pytest"),
        ({"requirements.txt": "pytest"}, "pip install -q -r requirements.txt", ".venv/bin/python -m pytest"),
        ({"package.json": '{"scripts": {"test": "x"}}', "package-lock.json": "{}"}, "npm ci", "npm test"),
        ({"package.json": '{"scripts": {"test": "x"}}', "pnpm-lock.yaml": ""}, "pnpm install", "pnpm test"),
        ({"Cargo.toml": ""}, "cargo fetch", "cargo test"),
        ({"go.mod": ""}, "go mod download", "go test ./..."),
    ],
)
def test_init_proposes_commands_and_writes_them_when_told_to(shared_user, tmp_path, files, setup, check):
    project = shared_user.repository(tmp_path / "project", files | {".gitignore": ".env*\n"})
    project.write({".env.local": "x"})
    proposal = project.json("init")
    assert setup in proposal["setup"] and check in proposal["check"]
    assert not (project / ".minionry").exists()
    assert "minionry trust" in project.ok("init", "--yes").stdout
    assert setup in project.fails("trust")
    assert {".env", ".env.*"} < set((project / ".worktreeinclude").read_text().split("\n"))
    project.write({".worktreeinclude": "mine"})
    assert project.json("init", "--yes")["written"] == []
    assert (project / ".worktreeinclude").read_text() == "mine"


def test_the_pool_grows_ahead_of_a_burst_and_shrinks_when_idle(user, own_repo):
    assert own_repo.json("workspace", "warm", "--count", "5")["ready"] == 5 == len(own_repo.spares())
    user.configure("idle_hours = 0.0001")
    wait_for_no_worktrees(own_repo)
    eventually(lambda: os.listdir(user.home / "worktrees") == [])  # a seed goes last
    assert (own_repo.workspace() / "README.md").exists()


def test_the_pool_stops_short_of_filling_the_disk(user, own_repo, tmp_path):
    own_repo.commit({"big": os.urandom(3_000_000)})
    user.configure("min_free_gb = 0.004")
    with mounted(tmp_path / "small", "-t", "tmpfs", "-o", "size=12m", "none") as small:
        own_repo.configure(f'spares = 10\nworktrees_dir = "{small}"')
        assert "the pool stops at 2 spares" in own_repo.fails("workspace", "warm")
        own_repo.workspace()
        user.close()


def test_on_btrfs_trees_share_their_blocks(user, own_repo, tmp_path):
    image = tmp_path / "disk"
    with image.open("wb") as file:
        file.truncate(300_000_000)
    subprocess.run([need("mkfs.btrfs"), "--quiet", image], check=True, capture_output=True)
    own_repo.commit({f"big{number}": os.urandom(2_000_000) for number in range(5)})
    user.configure("min_free_gb = 0")
    with mounted(tmp_path / "btrfs", "-o", "loop", image) as disk:
        own_repo.configure(f'spares = 0\nworktrees_dir = "{disk}"')
        trees = [own_repo.workspace()]
        own_repo.commit({"README.md": "newer\n"})
        trees += [own_repo.workspace() for _ in range(3)]
        trees[1].write({"big0": "overwritten"})
        report = own_repo.sh(f"sync -f {disk}; {need('btrfs')} filesystem du --summarize --raw {disk}")
        total, exclusive, shared = map(int, re.findall(r"\d+", report.split("\n")[1])[:3])
        assert total > 38_000_000 and exclusive + shared < 11_000_000
        assert (trees[2] / "big0").read_bytes() == (own_repo / "big0").read_bytes()
        assert (trees[2] / "README.md").read_text() == "newer\n" and trees[2].git("status", "--porcelain") == ""
        user.close()


@pytest.mark.parametrize(
    "remedy",
    ["echo key > src/.gitignore; git add src/.gitignore; git commit -qm r", "echo key > .git/info/exclude", None],
)
def test_following_the_note_about_a_file_that_was_not_copied_takes_effect(repo, remedy):
    repo.write({".worktreeinclude": "key", "src/key": "secret"})
    assert "not copied" in repo.ok("workspace", "new").stderr
    repo.sh(remedy or "git add src/key; git commit -qm key")
    work = repo.workspace()
    assert (work / "src/key").read_text() == "secret" and work.made["notes"] == []


def test_an_included_link_neither_dangles_nor_leads_into_the_checkout(repo):
    repo.write({".worktreeinclude": ".env\nsources.log", "real.log": "secret"})
    (repo / ".env").symlink_to("real.log")
    (repo / "sources.log").symlink_to(repo / "src")
    work = repo.workspace()
    assert (work / ".env").read_text() == "secret" and (work / "sources.log").resolve() == work / "src"


def test_init_copes_with_odd_manifests(shared_user, tmp_path):
    repo = shared_user.repository(tmp_path / "odd")
    repo.write({"pyproject.toml": "project = 1\ntool = 2", "requirements.txt": "pytest\r\n".encode("utf-16")})
    repo.ok("init", "--yes")
    assert "pytest" in (repo / ".minionry/config.toml").read_text()


def test_a_setup_input_that_is_no_pattern_is_named(repo):
    repo.configure("setup_inputs = ['foo\\']", trust=False)
    assert "setup_inputs.0: is not a pattern" in repo.fails("workspace", "new")


def test_spares_catch_up_with_a_change_that_only_a_claim_has_noticed(repo):
    repo.write({".worktreeinclude": ".env"})
    repo.ok("workspace", "warm")
    repo.write({"src/.env": "new"})
    repo.workspace()
    eventually(lambda: [(spare / "src/.env").read_text() for spare in repo.spares()] == ["new", "new"])


@pytest.mark.parametrize(
    "oddity",
    [
        "mkdir .claude; chmod 0 .claude",
        "ln -s .codex .codex",
        "mkdir -p data/inner; chmod 444 data",
        "mkfifo .mcp.json",
    ],
)
def test_what_cannot_be_looked_into_or_copied_prevents_no_workspace(repo, oddity):
    repo.commit({".gitignore": ".env\n.mcp.json\n"})
    repo.write({".worktreeinclude": ".env", ".env": "mine"})
    repo.sh(oddity)
    assert (repo.workspace() / ".env").read_text() == "mine"


def test_work_goes_on_in_a_workspace_beside_which_nothing_can_be_written(own_repo, tmp_path):
    own_repo.configure(f'spares = 0\nworktrees_dir = "{tmp_path}/trees"')
    work = own_repo.workspace()
    own_repo.ok("down")
    (tmp_path / "trees").chmod(0o555)
    own_repo.ok("minion", "new", "m", "--agent", "shell", "--dir", work.path)
    assert own_repo.ok("minion", "send", "m", "echo $UV_LINK_MODE", "--wait").stdout.strip() == "copy"
