"""The radar agrees with really committing and merging; and a search for culprits names no bystander."""

import itertools
import os

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from minionry.landing.backlog import Backlog
from minionry.landing.together import smallest_failing
from tests.landing.support import LINES

EXAMPLES = int(os.environ.get("MINIONRY_TEST_MERGES", 24))
FILES = {path: LINES.replace("line", path) for path in ("a", "b", "d/a", "d/b", "e/f/a")}

paths = st.sampled_from(["a", "a", "b", "d", "d/a", "d/a", "d/new", "e/f", "e/f/new", "new", "new/a", "x.log"])
step = st.builds(
    lambda text, p, q, n: text.format(p=p, q=q, n=n),
    st.sampled_from(
        [
            *["sed '{n}s/$/ WHO/' {p} > .t && cat .t > {p}; rm .t"] * 3,
            *("rm -rf {p}", "mv {p} {q}", "mv {p} moved-WHO", "chmod +x {p}", "rm -rf {p}; ln -s WHO {p}"),
            *("mkdir -p $(dirname {p}); echo WHO > {p}", "mkdir -p $(dirname {p}); echo same > {p}"),
            *("printf 'WHO\\0' > {p}", "git add -A", "git add -A; git commit -qm WHO"),
            "git add -A; git commit -qm WHO; git merge --no-edit trunk || git merge --abort",
        ]
    ),
    paths,
    paths,
    st.sampled_from([1, 2, 15]),
)
steps = st.lists(step, min_size=1, max_size=4)


def test_the_radar_agrees_with_really_committing_and_merging(repo, http, tmp_path):
    start = repo.commit(FILES)
    repo.configure("spares = 0", trust=False)
    sides = {"trunk": repo, "one": repo.workspace("one"), "two": repo.workspace("two")}
    repo.git("worktree", "add", "--quiet", "--detach", tmp_path / "judge")
    judge, outcomes = repo.user.at(tmp_path / "judge"), set()

    @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
    @given(st.lists(step, max_size=2), steps, steps)
    @example([], ["mv d moved"], ["echo new > d/new"])
    @example([], ["echo file > new"], ["mkdir new; echo inner > new/a"])
    @example([], ["mv a here"], ["mv a there"])
    @example(["mv a b2"], ["git merge trunk; echo 1 >> b2"], ["echo 2 >> a"])
    def agrees(on_trunk, in_one, in_two):
        for (name, folder), history in zip(sides.items(), (on_trunk, in_one, in_two), strict=True):
            script = "\n".join(f"({each.replace('WHO', name)}) || true" for each in history)
            commit = "git add -A; git commit -qm trunk || true" if folder is repo else ""
            folder.sh(f"git reset -q --hard {start}; git clean -fdqx -e .minionry\n{script}\n{commit}")
        picture = http.get("/api/conflicts").json()
        active = {each["name"] for each in picture["in_flight"]} | {"trunk"}
        said = {frozenset(each["workspaces"]): each["files"] for each in picture["conflicts"]}
        heads = {n: f.sh("git add -A; git commit -qm all --allow-empty; git rev-parse HEAD") for n, f in sides.items()}
        for one, other in itertools.combinations(("one", "two", "trunk"), 2):
            merge = f"git merge --no-commit --no-ff {heads[other]} >/dev/null 2>&1 || echo conflict"
            reset = f"git reset -q --hard {heads[one]}; git clean -fdqx"
            failed, *files = judge.sh(f"{reset}; {merge}; git ls-files -u | cut -f2 | uniq").split("\n")
            if "trunk" in (one, other) or {one, other} <= active:
                found = said.get(frozenset((one, other)))
                assert (found is not None) == bool(failed)
                # git names a file that it has moved aside after the side that it came from.
                assert {path.partition("~")[0] for path in found or ()} == {path.partition("~")[0] for path in files}
                outcomes.add(bool(failed))

    agrees()
    assert outcomes == {True, False}


@given(st.lists(st.sets(st.sampled_from("abcdefgh"), max_size=4), min_size=1, max_size=3))
def test_the_set_that_is_blamed_fails_and_has_no_member_to_spare(faults):
    def fails(group):
        return any(fault <= set(group) for fault in faults)

    blamed = set(smallest_failing(tuple("abcdefgh"), fails))
    assert fails(blamed) and not any(fails(blamed - {member}) for member in blamed)
    if all(one.isdisjoint(other) for one, other in itertools.combinations(faults, 2)):
        assert len(blamed) == min(map(len, faults))


saves = st.tuples(st.sampled_from("abcd"), st.sets(st.sampled_from(["shared", "own", "other"])) | st.none())


@given(st.lists(saves))
def test_a_save_that_could_conflict_is_read_first_and_no_other_waits_for_ever(history):
    backlog, files = Backlog(), {"busy": frozenset({"shared"})}
    for site, paths in history:
        backlog.add(site, paths)
    taken = backlog.take(files, {})
    assert taken >= {site for site, paths in history if paths is None or "shared" in paths}
    for _ in range(16):
        backlog.add("busy", None)
        taken |= backlog.take(files, {})
    assert taken >= {site for site, _ in history}
