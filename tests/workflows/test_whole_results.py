"""A task does not succeed while some of its work or output goes missing."""

import pytest

from tests.workflows.support import files, run, shell, task

NEST = "mkdir -p deep/app; cd deep/app; git init -q; echo precious > main.rs"
ADDED = f"{NEST}; git add .; git commit -qm x; cd ../..; git add -A; git commit -qm app"
COMMIT = "cd lib; echo x > new; git add .; git commit -qm $MINIONRY_TASK"


def first_then(first, second):
    return f'if test "$MINIONRY_ATTEMPT" = 1; then {first}; else {second}; fi'


def test_work_in_a_nested_repository_fails_the_attempt_until_it_is_plain_files(repo):
    tasks = [
        shell("untracked", first_then(NEST, "true")),
        shell("added", first_then(ADDED, "true")),
        shell("several", first_then(ADDED, "true"), candidates=2),
        shell("mended", first_then(NEST, "rm -rf deep/app/.git")),
        shell("ignored", "git init -q ignored; touch ignored/x"),
    ]
    state = run(repo, tasks, "--jobs", 1, expect="failed")
    for name in ("untracked", "added", "several", "mended"):
        assert "deep/app/ for a repository of its own" in task(state, name)["attempts"][0]["error"]
    assert [each["id"] for each in state["tasks"] if not each["error"]] == ["mended", "ignored"]
    assert files(repo, state) == {"deep/app/main.rs": "precious"}


def test_work_in_a_submodule_counts_only_once_others_can_fetch_it(own_repo, tmp_path):
    repo, library = own_repo, own_repo.user.repository(tmp_path / "library")
    repo.sh(
        f"git config --global protocol.file.allow always; git submodule -q add {library.path} lib; git commit -qm lib"
    )
    repo.configure('spares = 0\nsetup = "touch lib/built"')
    tasks = [
        shell("unsaved", "echo x >> lib/README.md", maxRetries=1),
        shell("unpushed", first_then(COMMIT, "true")),
        shell("pushed", f"rm lib/built; {COMMIT}; git push -q origin HEAD:refs/heads/more"),
        shell("after", "cp lib/new copy", "pushed"),
    ]
    state = run(repo, tasks, expect="failed")
    assert "in a submodule are not in the result: lib/README.md." in task(state, "unsaved")["error"]
    assert "lib is at a commit that nobody else could fetch" in task(state, "unpushed")["error"]
    assert repo.git("rev-parse", f"{state['branch']}:lib") == library.git("rev-parse", "more")
    assert repo.git("show", f"{state['branch']}:copy") == "x"


@pytest.mark.parametrize(
    ("size", "is_read", "passes"), [(8_000_000, True, True), (8_000_001, True, False), (8_000_001, False, True)]
)
def test_an_output_that_was_cut_never_reaches_another_task(repo, size, is_read, passes):
    tasks = [shell("big", f"head -c {size} /dev/zero | tr '\\0' x", maxRetries=1)]
    tasks += [shell("reader", 'wc -c < "$MINIONRY_INPUTS/big" > size', "big")] * is_read
    state = run(repo, tasks, expect="completed" if passes else "failed")
    assert files(repo, state) == ({"size": str(size)} if is_read and passes else {})
    assert passes or "Write data to a file" in task(state, "big")["error"]
