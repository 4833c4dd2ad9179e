import pytest

from tests.workspaces.support import COLLECT, collect

ALLOWED = {"GIT_ALLOW_PROTOCOL": "file"}


@pytest.fixture
def library(repo, tmp_path):
    library = repo.user.repository(tmp_path / "library")
    repo.sh("git -c protocol.file.allow=always submodule --quiet add ../library lib; git commit -qm lib")
    return library


@pytest.fixture
def clone(repo, library, tmp_path):
    """One in which the submodule was never initialised, and whose remote is not called origin."""
    repo.git("clone", "--origin", "upstream", repo.path, tmp_path / "deeper/clone")
    clone = repo.user.at(tmp_path / "deeper/clone")
    clone.configure("spares = 0", trust=False)
    return clone


def test_a_relative_url_means_what_it_does_in_the_users_checkout(clone, library):
    work = clone.workspace(env=ALLOWED)
    assert (work / "lib/README.md").exists() and clone.git("config", "submodule.lib.url") == str(library.path)


@pytest.mark.parametrize("setting", ["submodule.lib.active false", "submodule.active other", None])
def test_a_submodule_that_the_user_does_without_blocks_nothing_and_changes_no_setting(clone, library, setting):
    if setting:
        clone.git("config", *setting.split())
    else:
        library.path.rename(library.path.with_name("offline"))
    before = (clone / ".git/config").read_text()
    work = clone.workspace(env=ALLOWED)
    assert not any((work / "lib").iterdir()) and (clone / ".git/config").read_text() == before
    assert any("lib is empty" in note for note in work.made["notes"]) == (setting is None)


@pytest.mark.parametrize("where", ["repo", "clone"])
def test_submodule_commits_that_a_branch_names_outlast_the_trash(request, library, where):
    checkout = request.getfixturevalue(where)
    work = checkout.workspace("w", env=ALLOWED)
    commit = work.user.at(work / "lib").commit({"fix": "1"})
    work.git("commit", "-am", "Take the fix")
    checkout.ok("workspace", "remove", "w")
    checkout.ok("trash", "empty")
    collect(checkout, f"{COLLECT}; git submodule foreach '{COLLECT}'")
    again = checkout.workspace("--from", "minionry/w", env=ALLOWED)
    assert again.git("-C", "lib", "rev-parse", "HEAD") == commit and (again / "lib/fix").exists()


def test_commits_in_a_submodule_of_a_submodule_outlast_the_trash(repo, library, tmp_path):
    inner = repo.user.repository(tmp_path / "inner")
    library.sh(f"git -c protocol.file.allow=always submodule --quiet add {inner.path} inner; git commit -qm inner")
    repo.sh("git -C lib pull --quiet --no-recurse-submodules; git commit -qam inner")
    work = repo.workspace("w", env=ALLOWED)
    commit = work.user.at(work / "lib/inner").commit({"fix": "1"})
    work.sh("git -C lib commit -qam fix; git commit -qam fix")
    repo.ok("workspace", "remove", "w")
    repo.ok("trash", "empty")
    assert repo.workspace("--from", "minionry/w", env=ALLOWED).git("-C", "lib/inner", "rev-parse", "HEAD") == commit


def test_with_changes_carries_a_submodules_commit_and_edits_and_the_diff_names_them(repo, library):
    inside = repo.user.at(repo / "lib")
    commit = inside.commit({"fix": "1"})
    inside.sh("echo staged > README.md; git add README.md; echo more >> README.md; echo n > new")
    work = repo.workspace("w", "--with-changes")
    carried = repo.user.at(work / "lib")
    assert (carried.head(), (carried / "README.md").read_text()) == (commit, "staged\nmore\n")
    assert carried.git("status", "--porcelain") == inside.git("status", "--porcelain")
    assert "work in a submodule: lib" in repo.ok("workspace", "diff", "w").stdout
