import random

import pytest

from minionry.git import execution_work
from minionry.git.run import Git
from tests.support.model_server import ModelServer, Run, Say
from tests.workflows.support import events, files, run, shell, task

CLASH = [shell("a", "echo a > README.md"), shell("b", "echo b > README.md")]


@pytest.fixture
def model(user):
    """It drives the built-in agent, which is this user's default."""
    with ModelServer() as server:
        local = f'[agents.local]\nmodel = "openai:scripted"\nbase_url = "{server.url}/v1"\n'
        user.configure(f'default_agent = "local"\npermissions = "all"\n{local}')
        yield server


def test_an_agent_resolves_a_conflict_once_as_a_visible_step(model, own_repo):
    model.when("merge conflict", Run("grep -q '^<<<<<<<' README.md && echo both > README.md"), Say("Joined."))
    followers = [shell(name, f"cp README.md {name}.txt", *needs) for name, *needs in ("cab", "dba", "eabc")]
    state = run(own_repo, [*CLASH, *followers])
    assert files(own_repo, state) == dict.fromkeys(("README.md", "c.txt", "d.txt", "e.txt"), "both")
    with own_repo.user.http() as http:
        [step] = [data for name, data, _ in events(http, state["executionId"]) if name == "merge-start"]
    assert step["files"] == ["README.md"] and step["taskId"] in "cd"
    assert "Joined." in own_repo.ok("minion", "log", step["minionId"]).stdout

    assert files(own_repo, run(own_repo, CLASH)) == {"README.md": "both"}  # with no task to wait for both

    binary = [shell(name, f"printf '\\0{name}' > x.bin") for name in "ab"]
    assert "left x.bin unresolved" in run(own_repo, binary, expect="failed")["error"]
    model.when("merge conflict", Say("The first is right.\nRESOLVED"))
    assert files(own_repo, run(own_repo, binary)) == {"x.bin": "\0a"}


def test_resolving_a_conflict_does_not_move_a_submodule_back(model, own_repo, tmp_path):
    repo, library = own_repo, own_repo.user.repository(tmp_path / "library")
    repo.git("config", "--global", "protocol.file.allow", "always")
    repo.sh(f"git submodule -q add {library.path} a; git submodule -q add {library.path} b; git commit -qm both")
    newer = library.commit({"new": "x"})
    repo.sh("git -C a fetch -q; git -C b fetch -q")
    model.when("merge conflict", Run("echo both > README.md"), Say("Joined."))
    state = run(repo, [shell(name, f"echo {name} > README.md; git -C {name} checkout -q {newer}") for name in "ab"])
    assert [repo.git("rev-parse", f"{state['branch']}:{name}") for name in "ab"] == [newer, newer]


def test_a_conflict_that_stays_fails_the_task_and_names_the_files(repo, http):
    tasks = [*CLASH, shell("c", "true", "a", "b"), shell("d", "true", "c"), shell("e", "echo e > e.txt")]
    state = run(repo, tasks, expect="failed")
    assert list(state["taskStatuses"].values()) == ["completed", "completed", "failed", "skipped", "completed"]
    assert "left README.md unresolved" in task(state, "c")["error"]
    assert files(repo, state) == {"README.md": "a", "e.txt": "e"} and 'lacks: task "b"' in state["error"]
    assert http.get(f"/api/execution-deliverable/{state['executionId']}/unmerged/b/README.md").text == "b\n"


def test_with_only_shell_a_conflict_fails_and_says_why(own_repo):
    state = run(own_repo, [*CLASH, shell("c", "true", "a", "b")], expect="failed")
    assert "conflict in README.md, and there is no agent" in task(state, "c")["error"]


@pytest.mark.parametrize("seed", range(12))
def test_merging_many_at_once_gives_what_git_merge_gives(repo, seed):
    chance, git = random.Random(seed), Git(repo.path, repo.user.env)
    base = repo.commit({"lines": "".join(f"{n}\n" for n in range(100)), "old/one": "one\n"})
    unusual = [
        "sed -i.bak 's/^{n}0$/changed/' lines; rm lines.bak",
        "test ! -d old || git mv old new",
        "mkdir -p old; echo {n} > old/{n}",
        "git checkout {base} -- .; rm -f own-*",
    ]
    commits = []
    for n in range(1, 7):
        parent = chance.choice(commits) if commits and chance.random() < 0.25 else base
        change = chance.choice(unusual) if chance.random() < 0.25 else "echo {n} > own-{n}"
        steps = (
            f"git switch -qd {parent}; {change.format(n=n, base=base)}; git add -A; git commit --allow-empty -qm {n}"
        )
        commits.append(repo.sh(f"{steps}; git rev-parse HEAD"))
    heads = execution_work.independent(commits, execution_work.history(git, commits, base))
    assert set(heads) == set(repo.git("merge-base", "--independent", *commits).split())
    joined, left_out = execution_work.join_all(git, heads)
    repo.git("switch", "-qd", base)
    for commit in (commit for commit in heads if commit not in left_out):
        repo.git("merge", "-q", "--no-edit", commit)
        repo.git("merge-base", "--is-ancestor", commit, joined)
    assert repo.git("diff", "HEAD", joined) == ""
    assert not any(isinstance(execution_work.join(git, joined, commit), str) for commit in left_out)
