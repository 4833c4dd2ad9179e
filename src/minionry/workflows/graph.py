"""The scheduling rules. Tasks are their numbers in the file, and nothing here reads or writes anything."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from graphlib import TopologicalSorter

from minionry.workflows.records import TaskState


class Graph:
    """A group is one more node, which waits for its members. That keeps the edges linear in the number of tasks."""

    def __init__(self, needs: Sequence[Sequence[int]], groups: Sequence[float | None]) -> None:
        """Raises graphlib's CycleError if the dependencies have a cycle. Groups alone cannot make one."""
        self.size = len(needs)
        self.needs = needs
        reached: dict[int, float | None] = {}  # the latest group among a task and all that it depends on
        for task in TopologicalSorter(dict(enumerate(needs))).static_order():
            known = (groups[task], *(reached[other] for other in needs[task]))
            reached[task] = max((group for group in known if group is not None), default=None)
        members: defaultdict[float, list[int]] = defaultdict(list)
        for task in range(self.size):
            if groups[task] is not None and (group := reached[task]) is not None:
                members[group].append(task)
        self.groups = [members[group] for group in sorted(members)]
        self.after = {task: rank for rank, later in enumerate(self.groups[1:]) for task in later}  # its group before
        self.waits = [[*each] for each in (*needs, *self.groups)]
        for task, rank in self.after.items():
            self.waits[task].append(self.size + rank)
        self.followers: list[list[int]] = [[] for _ in self.waits]
        for node, waited in enumerate(self.waits):
            for other in waited:
                self.followers[other].append(node)

    def order(self) -> list[int]:
        """One in which the tasks can run, as close to the file's as may be."""
        schedule, order = Schedule(self, jobs=1), []
        while started := schedule.start():
            order += started
            schedule.settle(started[0], completed=True)
        return order

    def heads(self, completed: Collection[int]) -> list[int]:
        """The completed tasks whose code no other completed one started from."""
        waited = {other for task in completed for other in self.waits[task]}
        built_on = waited.union(*(self.waits[node] for node in waited if node >= self.size))
        return [task for task in sorted(completed) if task not in built_on]


class Schedule:
    """Where one run stands."""

    def __init__(self, graph: Graph, jobs: int, completed: Collection[int] = ()) -> None:
        """`completed` has the tasks that an earlier round finished."""
        self.states = dict.fromkeys(range(graph.size), TaskState.PENDING)
        self.states.update(dict.fromkeys(completed, TaskState.COMPLETED))
        self.running: set[int] = set()
        self._graph = graph
        self._jobs = jobs
        self._missing = Counter({node: len(waited) for node, waited in enumerate(graph.waits)})
        self._lost_groups: set[int] = set()
        self._ready = [task for task in range(graph.size) if not graph.waits[task] and task not in completed]
        for task in completed:
            self._release(task)

    def start(self) -> list[int]:
        """The tasks to start now."""
        room = min(self._jobs - len(self.running), len(self._ready))
        started = [heapq.heappop(self._ready) for _ in range(room)]
        self.running.update(started)
        self.states.update(dict.fromkeys(started, TaskState.EXECUTING))
        return started

    def settle(self, task: int, completed: bool) -> list[int]:
        """Take note of a task's end. Returns the tasks that can no longer run."""
        self.running.discard(task)
        self.states[task] = TaskState.COMPLETED if completed else TaskState.FAILED
        if completed:
            self._release(task)
            return []
        skipped, waiting = [], [*self._graph.followers[task]]
        while waiting:
            node = waiting.pop()
            if node >= self._graph.size and node not in self._lost_groups:
                self._lost_groups.add(node)
            elif self.states.get(node) is TaskState.PENDING:
                self.states[node] = TaskState.SKIPPED
                skipped.append(node)
            else:
                continue
            waiting += self._graph.followers[node]
        return sorted(skipped)

    def _release(self, node: int) -> None:
        for follower in self._graph.followers[node]:
            self._missing[follower] -= 1
            if self._missing[follower]:
                continue
            if follower >= self._graph.size:
                self._release(follower)
            elif self.states[follower] is TaskState.PENDING:
                heapq.heappush(self._ready, follower)
