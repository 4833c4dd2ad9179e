"""Whatever an occupant does: a restore gives it all back, and the next occupant gets none of it."""

import itertools
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.user import contents

FILES = {"a": "a\n", "b.txt": "b\n", "d/a": "da\n", "d/e/a": "dea\n", ".gitignore": "*.log\nignored/\n"}
FILES[".gitattributes"] = "*.txt text=auto\n"
SETUP = 'setup = "mkdir -p ignored/dep; echo dep > ignored/dep/a; ln -s dep ignored/link"'

paths = st.sampled_from(
    ["a", "b.txt", "d", "d/a", "d/e", "d/e/a", "new", "new/a", "x.log", "d/x.log", "ignored/dep", "ignored/dep/a"]
)
on_a_file = st.sampled_from(
    [
        *("echo {n} >> {p}", "printf 'crlf{n}\\r\\n' > {p}", "rm -rf {p}", "rm -rf {p}; mkdir -p {p}/empty"),
        *("rm -rf {p}; mkdir -p $(dirname {p}); echo {n} > {p}", "rm -rf {p}; ln -s a {p}", "mv {p} {q}"),
        *("chmod 700 {p}", "chmod g+w {p}", "ln {p} {q}", "git add {p}", "git add -f {p}", "git add -N {p}"),
        *("git rm -rq --cached {p}", "git update-index --assume-unchanged {p}", "git update-index --skip-worktree {p}"),
        "touch -r {p} .t; printf Z | dd of={p} conv=notrunc; touch -r .t {p}; rm .t",
        "git init -q {p} && git -C {p} commit -q --allow-empty -m {n}",
    ]
)
on_git = st.sampled_from(
    [
        *("git add -A", "git add -A; git commit -qm {n}", "git switch -q --detach", "git reset -q --soft HEAD~1"),
        *("git merge rival", "git rebase rival", "git cherry-pick rival", "git reset -q --hard rival"),
        *("git bisect start HEAD", "git update-index --split-index", "chmod 700 ."),
    ]
)
steps = st.builds(
    lambda step, p, q, n: step.format(p=p, q=q, n=n), on_a_file | on_git, paths, paths, st.integers(0, 99)
)
histories = st.lists(steps, min_size=1, max_size=12)
HISTORIES = int(os.environ.get("MINIONRY_TEST_HISTORIES", 12))  # for each test, in each of its four settings
EXAMPLES = settings(max_examples=HISTORIES, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(params=["", SETUP], ids=["bare", "setup"])
def project(repo, request):
    repo.commit(FILES)
    repo.sh(
        "git switch -qc rival; echo rival > a; git commit -qam rival; git switch -q -; echo 1 > a; git commit -qam a"
    )
    repo.configure(f"spares = 0\n{request.param}")
    with repo.user.http() as http:

        def post(path, **body):
            response = http.post(f"/api/{path}", json={"project": str(repo.path), **body})
            assert response.status_code == 200, response.text
            return response.json()

        repo.post, repo.names = post, (f"w{number}" for number in itertools.count())
        yield repo


def used_workspace(project, history):
    made = project.post("workspaces", name=next(project.names))
    work = project.user.at(made["path"])
    work.sh("".join(f"({step}) || true\n" for step in history))
    return made, work


def state(work):
    asked = ["rev-parse HEAD", "symbolic-ref -q HEAD", "ls-files --stage -v --resolve-undo", "status"]
    return contents(work.path), work.path.stat().st_mode, [work.git(*words.split(), check=False) for words in asked]


@EXAMPLES
@given(history=histories, recycled=st.booleans())
def test_remove_then_restore_gives_the_same_bytes_modes_links_and_index(project, history, recycled):
    made, work = used_workspace(project, history)
    before = state(work)
    project.post(f"workspaces/{made['name']}/remove", force=True)
    if recycled:
        project.post("workspaces", name=next(project.names))
    assert (project.user.home / "trash" / made["id"] / "tree").exists() != recycled
    project.sh("git gc --quiet --prune=now")
    project.post(f"workspaces/{made['name']}/restore")
    assert state(work) == before
    work.git("fsck", "--no-dangling", "--connectivity-only")


@EXAMPLES
@given(history=histories, commit=st.sampled_from(["trunk", "rival", "trunk~2"]))
def test_a_recycled_tree_equals_a_fresh_one(project, history, commit):
    def traits(made):
        work, own = project.user.at(made["path"]), Path(made["git_directory"])
        files, mode, said = state(work)
        listing = sorted(str(path.relative_to(own)) for path in own.rglob("*"))
        links = {path.lstat().st_nlink for path in work.path.rglob("*") if path.is_file()}
        log = work.git("reflog", "--format=%H").split()
        return files | {".git": 0}, mode, [text.replace(made["name"], "") for text in said], listing, links, set(log)

    fresh = project.post("workspaces", name=next(project.names), **{"from": commit})
    made, _ = used_workspace(project, history)
    project.post(f"workspaces/{made['name']}/remove", force=True)
    recycled = project.post("workspaces", name=next(project.names), **{"from": commit})
    assert not (project.user.home / "trash" / made["id"] / "tree").exists() and recycled["path"] != made["path"]
    assert traits(recycled) == traits(fresh)
