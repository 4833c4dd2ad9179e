"""Which of the changed sites to read first.

Reading one takes time in proportion to the repository's size, so with many agents at work the radar can fall behind.
A save that could start or end a conflict then goes ahead of the others. The order changes no answer.
"""

from collections import Counter
from collections.abc import Collection, Mapping

_SWEEPS_TO_CATCH_UP = 20
_MOST_PASSED_OVER = 3


class Backlog:
    def __init__(self) -> None:
        self._saved: dict[str, set[str] | None] = {}  # by site, oldest first
        self._passed_over = 0  # sweeps in a row that took only urgent sites

    def __bool__(self) -> bool:
        return bool(self._saved)

    def add(self, site: str, paths: Collection[str] | None) -> None:
        """None if it is not known which of its files have changed."""
        known = self._saved.get(site, set())
        self._saved[site] = None if known is None or paths is None else known.union(paths)

    def clear(self) -> None:
        self._saved.clear()

    def take(self, changed: Mapping[str, frozenset[str]], incoming: Mapping[str, frozenset[str]]) -> set[str]:
        """The urgent sites, or the oldest few of the rest.

        By site, `changed` has the files that it is known to change, and `incoming` those that its target has changed.
        """
        savers = Counter(path for paths in self._saved.values() for path in paths or ())

        def is_urgent(site: str, paths: set[str] | None) -> bool:
            if paths is None or any(savers[path] > 1 for path in paths):
                return True
            others = (files for other, files in changed.items() if other != site)
            return not all(files.isdisjoint(paths) for files in (incoming.get(site, frozenset()), *others))

        taken = {site for site, paths in self._saved.items() if is_urgent(site, paths)}
        rest = [site for site in self._saved if site not in taken]
        self._passed_over = self._passed_over + 1 if taken and self._passed_over < _MOST_PASSED_OVER else 0
        taken.update([] if self._passed_over else rest[: len(rest) // _SWEEPS_TO_CATCH_UP + 1])
        self._saved = {site: paths for site, paths in self._saved.items() if site not in taken}
        return taken
