"""The scheduling rules on random graphs, against a slow and literal reading of them."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from minionry.workflows.graph import Graph, Schedule
from tests.workflows.support import files, run, shell


@st.composite
def graphs(draw):
    """Dependencies may point anywhere in the file, and at later groups."""
    order = draw(st.permutations(range(draw(st.integers(1, 12)))))
    needs = [[] for _ in order]
    for place, task in enumerate(order[1:], 1):
        needs[task] = draw(st.lists(st.sampled_from(order[:place]), max_size=3, unique=True))
    return needs, [draw(st.none() | st.integers(-1, 3)) for _ in order]


def waits_of(needs, groups):
    """All that each task waits for, directly or not."""

    def closure(edges):
        def reach(task):
            if task not in known:
                known[task] = set(edges[task]).union(*map(reach, edges[task]))
            return known[task]

        known = {}
        return [reach(task) for task in tasks]

    tasks = range(len(needs))
    above = closure(needs)
    moved = {t: max(groups[u] for u in {t, *above[t]} if groups[u] is not None) for t in tasks if groups[t] is not None}
    return closure([[*needs[t], *(u for u in moved if t in moved and moved[u] < moved[t])] for t in tasks])


@settings(max_examples=300)
@given(graphs(), st.integers(1, 5), st.randoms(use_true_random=False))
def test_a_task_starts_as_soon_as_it_can_and_a_failure_skips_only_what_waits_for_it(graph, jobs, chance):
    waits, built, done = waits_of(*graph), Graph(*graph), set()
    for failure_rate in (0.25, 0):  # the second round is a retry
        schedule, running, failed, skipped = Schedule(built, jobs, set(done)), set(), set(), set()
        while True:
            ready = {task for task, waited in enumerate(waits) if waited <= done} - done - failed - running
            started = schedule.start()
            assert set(started) <= ready and len(started) == min(len(ready), jobs - len(running))
            if not (running := running | set(started)):
                break
            running.remove(task := chance.choice(sorted(running)))
            completed = chance.random() >= failure_rate
            (done if completed else failed).add(task)
            skipped.update(schedule.settle(task, completed))
            assert skipped == {task for task, waited in enumerate(waits) if waited & failed}
        assert len(done) + len(failed) + len(skipped) == len(waits)
        assert set(built.heads(done)) == done - set().union(*(waits[task] for task in done))
    assert len(done) == len(waits)


@given(graphs())
def test_the_order_that_validation_gives_can_run(graph):
    order, waits = Graph(*graph).order(), waits_of(*graph)
    assert sorted(order) == list(range(len(waits)))
    assert all(waits[task] <= set(order[:place]) for place, task in enumerate(order))


def test_on_a_random_graph_each_task_sees_exactly_the_code_that_it_waited_for(repo):
    chance, size = random.Random(7), 30
    needs = [chance.sample(range(task), min(task, chance.randint(0, 2))) for task in range(size)]
    groups = [chance.choice([None, None, task // 8]) for task in range(size)]
    waits = waits_of(needs, groups)
    failing = min(range(size), key=lambda task: abs(sum(task in waited for waited in waits) - 5))
    command = "seen=$(ls out 2>/dev/null); mkdir -p out; echo $seen > out/$MINIONRY_TASK"
    command += f"; test $MINIONRY_TASK != {failing}"
    tasks = [shell(task, command, *needs[task], parallelGroup=groups[task], maxRetries=1) for task in range(size)]
    state = run(repo, tasks, "--jobs", 4, expect="failed")
    expected = {t: "failed" if t == failing else "skipped" if failing in waits[t] else "completed" for t in range(size)}
    assert state["taskStatuses"] == {str(task): status for task, status in expected.items()}
    assert "skipped" in expected.values()
    seen = {int(name[4:]): set(map(int, text.split())) for name, text in files(repo, state).items()}
    assert seen == {task: waits[task] for task in range(size) if expected[task] == "completed"}
