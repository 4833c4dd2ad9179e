import json
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.machine import eventually, mounted, need
from tests.support.user import contents
from tests.workspaces.support import let_the_pool_rest

OURS = (".git/", ".minionry/worktrees")


def state_of(checkout):
    files = {name: about for name, about in contents(checkout.path).items() if not name.startswith(OURS)}
    return files, (checkout / ".git/config").read_text(), (checkout / ".git/index").read_bytes(), checkout.head()


def assert_nothing_was_left(repo):
    assert repo.json("workspace", "list") == []
    assert repo.git("branch", "--list", "minionry/*") == ""
    assert repo.worktrees() == [repo.path]


def test_a_new_workspace_is_on_its_own_branch_at_head_and_says_so(repo):
    before = state_of(repo)
    result = repo.ok("workspace", "new", "auth")
    [made] = repo.json("workspace", "list")
    work = repo.user.at(made["path"])
    assert result.stdout == f"{work.path}\n" == repo.ok("workspace", "path", "auth").stdout
    assert repo.head()[:8] in result.stderr and "HEAD" in result.stderr
    assert (made["name"], made["branch"], made["base"], made["target"]) == (
        "auth",
        "minionry/auth",
        repo.head(),
        "trunk",
    )
    assert work.git("status", "--porcelain", "--branch") == "## minionry/auth"
    assert (work / "src/app.py").read_text() == "print('app')\n"
    assert work.path.is_relative_to(repo.path) == repo.trees_inside
    assert repo.git("--no-optional-locks", "status", "--porcelain") == ""
    assert "locked" in repo.git("worktree", "list")
    let_the_pool_rest(repo)
    assert state_of(repo) == before


def test_a_claim_takes_a_spare_and_the_pool_fills_again(repo):
    assert repo.json("workspace", "warm")["ready"] == 2
    spares = repo.spares()
    assert repo.json("workspace", "list") == []
    assert repo.workspace().path in spares
    eventually(lambda: len(repo.spares()) == 2)


@pytest.mark.parametrize("spares", [0, 2])
def test_a_workspace_is_exactly_at_the_commit_however_stale_its_spare(repo, tmp_path, spares):
    repo.configure(f"spares = {spares}")
    first = repo.head()
    steps = [
        "git rm -q src/app.py && mkdir -p lib && echo 1 > lib/a && chmod +x lib/a && ln -s lib/a link",
        "rm -r lib README.md && echo file > lib && mkdir README.md && echo x > README.md/inner",
        "echo '* text eol=crlf' > .gitattributes",
    ]
    for number, step in enumerate([*steps, None]):
        repo.ok("workspace", "warm")
        if step:
            repo.sh(f"{step} && git add -A && git commit -qm step")
        commit = repo.head() if step else first
        work = repo.workspace(*([] if step else ["--from", first]))
        repo.git("worktree", "add", "--detach", tmp_path / f"plain{number}", commit)
        assert work.head() == commit
        assert contents(work.path) | {".git": 0} == contents(tmp_path / f"plain{number}") | {".git": 0}


def test_a_change_of_line_end_settings_is_not_served_from_old_spares(repo):
    repo.ok("workspace", "warm")
    repo.git("config", "core.autocrlf", "true")
    assert (repo.workspace() / "README.md").read_bytes() == b"hello\r\n"


def test_spares_follow_the_base_branch(repo):
    repo.ok("workspace", "warm")
    spares = repo.spares()
    repo.commit({"new.txt": "new"})
    eventually(lambda: all((spare / "new.txt").exists() for spare in spares))


def test_a_spare_that_was_deleted_or_moved_into_is_not_handed_out(repo):
    repo.ok("workspace", "warm")
    deleted, occupied = repo.spares()
    shutil.rmtree(deleted)
    theirs = repo.user.at(occupied).commit({"mine.txt": "mine"})
    work = repo.workspace("fresh")
    assert work.path not in (deleted, occupied) and work.head() == repo.head()
    assert deleted not in repo.worktrees()
    [found] = [each for each in repo.json("workspace", "list") if each["name"] != "fresh"]
    assert repo.user.at(found["path"]).head() == theirs


def test_sixteen_at_once_from_a_remote_branch_all_work_and_track_nothing(repo, tmp_path):
    repo.git("clone", "--quiet", repo.path, tmp_path / "clone")
    clone = repo.user.at(tmp_path / "clone")
    config = (clone / ".git/config").read_text()
    commands = [clone.start("workspace", "new", "--from", "origin/trunk", "--json") for _ in range(16)]
    made = [json.loads(command.communicate()[0]) for command in commands]
    assert [command.returncode for command in commands] == [0] * 16, made
    for key in ("path", "branch"):
        assert len({workspace[key] for workspace in made}) == 16
    assert len({workspace["ports"][0] for workspace in made}) == 16
    assert all(Path(workspace["path"], "README.md").exists() for workspace in made)
    assert (clone / ".git/config").read_text() == config


def test_one_name_asked_for_many_times_at_once_is_made_once(repo):
    commands = [repo.start("workspace", "new", "same") for _ in range(6)]
    assert sorted(bool(command.communicate()[0]) for command in commands) == [False] * 5 + [True]


def test_with_changes_carries_staged_unstaged_and_untracked_work(repo):
    repo.sh(
        "echo staged > README.md; git add README.md; echo more >> README.md; rm src/app.py; echo n > new; echo s > .env"
    )
    before, status = state_of(repo), repo.git("--no-optional-locks", "status", "--porcelain")
    work = repo.workspace("--with-changes")
    assert work.git("status", "--porcelain") == status
    assert (work / "README.md").read_text() == "staged\nmore\n"
    assert not (work / ".env").exists()
    let_the_pool_rest(repo)
    assert state_of(repo) == before
    assert repo.workspace().git("status", "--porcelain") == ""
    repo.sh("git commit -qm two")
    assert "present HEAD" in repo.fails("workspace", "new", "--with-changes", "--from", "HEAD~1")


def test_the_target_is_the_branch_checked_out_unless_named(repo):
    repo.git("branch", "release")
    assert repo.workspace("--onto", "release").made["target"] == "release"
    assert 'no branch "nope"' in repo.fails("workspace", "new", "--onto", "nope")
    repo.git("switch", "--detach")
    assert repo.workspace().made["target"] is None


def test_from_inside_a_workspace_settings_still_come_from_the_users_checkout(repo):
    outer = repo.workspace("outer")
    commit = outer.commit({".minionry/config.toml": 'setup = "touch hijacked"'})
    inner = repo.user.at(outer / "src").workspace("inner")
    assert (inner.head(), inner.made["target"], inner.made["checkout"]) == (commit, "minionry/outer", str(repo.path))
    assert not (inner / "hijacked").exists()
    assert [each["name"] for each in repo.json("workspace", "list")] == ["outer", "inner"]


def test_a_bare_repository_and_its_worktrees_are_one_project(repo, tmp_path):
    repo.git("clone", "--quiet", "--bare", repo.path, tmp_path / "bare.git")
    bare = repo.user.at(tmp_path / "bare.git")
    bare.git("worktree", "add", tmp_path / "trunk", "trunk")
    for name, place in (("one", bare), ("two", repo.user.at(tmp_path / "trunk"))):
        work = place.workspace(name)
        assert (work / "README.md").exists() and work.git("status", "--porcelain") == ""
    assert len(bare.json("workspace", "list")) == 2
    bare.ok("workspace", "remove", "two")
    bare.ok("workspace", "restore", "two")


def test_a_sparse_checkout_gives_sparse_workspaces(repo):
    repo.commit({"docs/page.md": "page"})
    repo.ok("workspace", "warm")
    repo.git("sparse-checkout", "set", "src")
    work = repo.workspace()
    assert (work / "src/app.py").exists() and not (work / "docs").exists()
    assert repo.json("workspace", "diff", work.made["name"])["files"] == []
    repo.git("sparse-checkout", "disable")
    assert (repo.workspace() / "docs/page.md").exists()


def test_lfs_files_are_real_unless_skipped(repo):
    need("git-lfs")
    repo.sh("git lfs install --local; git lfs track '*.bin'; echo payload > big.bin; git add -A; git commit -qm lfs")
    assert (repo.workspace() / "big.bin").read_text() == "payload\n"
    repo.configure("skip_lfs = true")
    assert (repo.workspace() / "big.bin").read_text().startswith("version https://git-lfs")


def test_a_failing_post_checkout_hook_is_shown_and_the_workspace_is_made(repo):
    repo.ok("workspace", "warm")
    repo.write({".git/hooks/post-checkout": '#!/bin/sh\necho "hook says $3"; touch ran.log; exit 7\n'})
    (repo / ".git/hooks/post-checkout").chmod(0o755)
    result = repo.ok("workspace", "new")
    assert "hook says 1" in result.stderr and "exit status 7" in result.stderr
    assert Path(result.stdout.strip(), "ran.log").exists()


def test_ports_are_free_consecutive_and_reach_the_agent(repo):
    repo.configure("ports = 3")
    [result] = repo.json("run", "--agent", "shell", "echo $MINIONRY_WORKSPACE_PORT")
    first = int(result["output"])
    assert result["workspace"]["ports"] == [first, first + 1, first + 2]
    repo.ok("workspace", "remove", result["name"])
    with socket.create_server(("127.0.0.1", first + 1)):
        assert first + 1 not in repo.json("workspace", "restore", result["name"])["ports"]


def test_diff_has_committed_uncommitted_and_untracked_work_and_applies(repo):
    work = repo.workspace("w")
    work.sh("git mv src/app.py src/main.py; git commit -qm rename; echo more >> README.md; echo s > .env")
    work.write({"data.bin": b"\0\1\2", "latin.txt": b"caf\xe9\n"})
    index = Path(work.made["git_directory"], "index").read_bytes()
    diff = repo.json("workspace", "diff", "w")
    assert diff["commits"] == 1 and "+more" in diff["patch"]
    assert [(file["path"], file["added"], file["old_path"]) for file in diff["files"]] == [
        ("README.md", 1, None),
        ("data.bin", None, None),
        ("latin.txt", 1, None),
        ("src/main.py", 0, "src/app.py"),
    ]
    assert Path(work.made["git_directory"], "index").read_bytes() == index
    repo.sh("minionry workspace diff w | git apply")
    assert (repo / "data.bin").read_bytes() == b"\0\1\2" and (repo / "latin.txt").read_bytes() == b"caf\xe9\n"


def test_diff_leaves_out_what_was_merged_in_from_the_target(repo):
    work = repo.workspace("w")
    work.commit({"mine": "1"})
    repo.commit({"theirs": "2"})
    work.git("merge", "--quiet", "trunk")
    work.git("init", "--quiet", "nested")
    assert [file["path"] for file in repo.json("workspace", "diff", "w")["files"]] == ["mine"]


def test_outside_a_repository_or_before_a_commit_it_says_what_to_do(shared_user, tmp_path):
    assert "not in a git repository" in shared_user.at(tmp_path).fails("workspace", "new")
    empty = shared_user.repository(tmp_path / "empty", files=None)
    assert "no commits yet" in empty.fails("workspace", "new")
    assert "no commits yet" in empty.fails("workspace", "warm")
    assert_nothing_was_left(empty)


@pytest.mark.parametrize("name", ["a b", "a/b", "..", "x.lock", "a..b", "x" * 65, "$(id)", "", "a\n"])
def test_a_name_that_git_could_not_use_is_refused(repo, name):
    assert "cannot be a name" in repo.fails("workspace", "new", name)


@pytest.mark.parametrize("spares", [0, 2])
@pytest.mark.parametrize(
    ("branch", "says"), [("minionry/x", "in use"), ("minionry/x/y", "in use"), ("minionry", "no room")]
)
def test_an_existing_branch_is_never_reused(repo, spares, branch, says):
    repo.configure(f"spares = {spares}")
    old = repo.head()
    repo.git("branch", branch)
    repo.commit({"newer": "1"})
    repo.ok("workspace", "warm")
    assert says in repo.fails("workspace", "new", "x")
    assert repo.git("rev-parse", branch) == old
    assert repo.json("workspace", "list") == [] and len(repo.spares()) == spares


def test_an_unknown_revision_or_a_used_name_is_refused(repo):
    repo.workspace("café")
    assert "already exists" in repo.fails("workspace", "new", "café")
    for revision in ("nope", "--all", "HEAD:README.md", "^HEAD"):
        assert "no branch, tag or commit" in repo.fails("workspace", "new", f"--from={revision}")
    assert "there are: café" in repo.fails("workspace", "path", "cafe")


def test_max_workspaces_is_a_limit(user, own_repo):
    user.configure("max_workspaces = 1")
    own_repo.workspace("one")
    assert "max_workspaces is 1" in own_repo.fails("workspace", "new")
    own_repo.ok("workspace", "remove", "one")
    own_repo.workspace("two")
    assert "max_workspaces is 1" in own_repo.fails("workspace", "restore", "one")


@pytest.mark.parametrize("locked", ["trees", "repo/.git"])
def test_without_permission_it_says_so_and_leaves_nothing(repo, tmp_path, locked):
    (tmp_path / "trees").mkdir()
    repo.configure(f'spares = 0\nworktrees_dir = "{tmp_path}/trees"')
    (tmp_path / locked).chmod(0o555)
    assert "no permission" in repo.fails("workspace", "new")
    (tmp_path / locked).chmod(0o755)
    assert_nothing_was_left(repo)
    assert os.listdir(tmp_path / "trees") == []


def test_on_a_full_disk_it_says_so_and_leaves_nothing(repo, tmp_path):
    repo.commit({f"big{number}": os.urandom(300_000) for number in range(5)})
    with mounted(tmp_path / "small", "-t", "tmpfs", "-o", "size=1m", "none") as small:
        repo.configure(f'spares = 0\nworktrees_dir = "{small}"')
        assert "is full" in repo.fails("workspace", "new")
        assert_nothing_was_left(repo)
        assert os.listdir(small) == []


@pytest.mark.parametrize("folder", [".", "src"])
def test_a_worktrees_dir_that_holds_the_projects_files_is_refused(repo, folder):
    repo.configure(f'worktrees_dir = "{folder}"')
    assert "already holds other files" in repo.fails("workspace", "new")
    assert repo.git("status", "--porcelain") == ""


def test_the_users_git_never_meets_a_half_made_worktree(repo):
    repo.configure("spares = 0")
    with ThreadPoolExecutor(1) as meanwhile, repo.user.http() as http:
        body = {"project": str(repo.path)}
        making = meanwhile.submit(lambda: [http.post("/api/workspaces", json=body).status_code for _ in range(40)])
        while not making.done():
            repo.sh("for i in 1 2 3 4 5 6 7 8; do git rev-list --all > /dev/null; done")
    assert making.result() == [200] * 40


def test_the_users_git_never_meets_a_half_written_index(repo):
    """`git gc` reads the index of every worktree."""
    repo.commit({f"{number:0200}": "" for number in range(1000)})
    repo.configure("spares = 0")
    body, sizes = {"project": str(repo.path)}, set()

    def recycle_often():
        for number in range(5):
            http.post("/api/workspaces", json=body | {"name": f"w{number}"}).raise_for_status()
            http.post(f"/api/workspaces/w{number}/remove", json=body).raise_for_status()

    with ThreadPoolExecutor(1) as meanwhile, repo.user.http() as http:
        recycling = meanwhile.submit(recycle_often)
        while not recycling.done():
            with suppress(FileNotFoundError):
                sizes.update(os.stat(f"{entry.path}/index").st_size for entry in os.scandir(repo / ".git/worktrees"))
    recycling.result()
    assert min(sizes) > 200_000


def test_an_edited_spare_becomes_a_workspace_instead_of_following_the_base(repo):
    repo.ok("workspace", "warm")
    edited = repo.spares()[0]
    (edited / "README.md").write_text("mine")
    repo.commit({"new.txt": "new"})
    repo.ok("workspace", "warm")
    assert [each["path"] for each in repo.json("workspace", "list")] == [str(edited)]
    assert (edited / "README.md").read_text() == "mine"


def test_a_target_whose_name_is_not_utf8_is_refused_and_leaves_nothing(repo):
    repo.sh("git switch -qc \"$(printf 'br\\377')\"")
    assert "not UTF-8" in repo.fails("workspace", "new", "w")
    assert repo.git("branch", "--list", "minionry/*") == ""


def test_with_changes_keeps_modes_and_hidden_edits_and_names_what_it_leaves(repo):
    repo.user.repository(repo / "nested")
    repo.sh("echo k > key; chmod 600 key; git update-index --assume-unchanged README.md; echo local > README.md")
    work = repo.workspace("--with-changes")
    assert (work / "key").stat().st_mode & 0o777 == 0o600 and (work / "README.md").read_text() == "local\n"
    assert work.git("status", "--porcelain") == "?? key" and not (work / "nested").exists()
    assert work.made["notes"] == ["not carried, being unreadable or a repository of its own: nested/"]


def test_a_diff_shows_hidden_edits_and_names_an_unreadable_file(repo):
    work = repo.workspace("w")
    work.sh("git update-index --assume-unchanged README.md; echo hidden > README.md; touch locked; chmod 0 locked")
    patch = repo.ok("workspace", "diff", "w").stdout
    assert patch.startswith("# not shown, being unreadable: locked\n")
    repo.write({"w.patch": patch})
    repo.git("apply", "w.patch")
    assert (repo / "README.md").read_text() == "hidden\n"
    work.sh("echo more >> src/app.py; chmod 0 src/app.py")
    assert "no permission to read" in repo.fails("workspace", "diff", "w")


def test_a_branch_whose_name_has_a_wide_space_is_one_name(repo):
    repo.git("branch", "minionry/design\u3000notes")
    assert repo.json("run", "--agent", "shell", "true")[0]["workspace"]
