"""Each project's pool, and the recipe that it follows."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path

from minionry.config import PROJECT_CONFIG, UserConfig, project_config
from minionry.errors import MinionryError
from minionry.git import repository
from minionry.home import Home
from minionry.workspaces.directories import require_allowed
from minionry.workspaces.includes import AGENT_SETTINGS, PATTERNS_FILE, Includes, signature_in_reach
from minionry.workspaces.pool import Pool, PoolStatus, Surroundings
from minionry.workspaces.projects import Projects
from minionry.workspaces.recipe import Recipe, checkout_git_directory, make_recipe, worktrees_root
from minionry.workspaces.records import Tree
from minionry.workspaces.refusals import explained
from minionry.workspaces.trees import Trees

_MOST_WATCHED = 100


@dataclass(frozen=True)
class _Followed:
    """A checkout's recipe, or why it has none, and the files on which that rests."""

    outcome: Recipe | MinionryError
    files: dict[Path, int | None]

    def is_behind(self, recipe: Recipe) -> bool:
        """Not everything can be watched, such as a new included file. Spares that lack it would serve no claim."""
        surroundings = attrgetter("layout", "hook", "included.files")
        return isinstance(self.outcome, Recipe) and surroundings(self.outcome) != surroundings(recipe)


class Supply:
    def __init__(
        self,
        home: Home,
        projects: Projects,
        trees: Trees,
        settings: Callable[[], UserConfig],
        keep: Callable[[str, Tree], None],
    ) -> None:
        self._home = home
        self._projects = projects
        self._trees = trees
        self._settings = settings
        self._keep = keep
        self._lock = threading.Lock()
        self._pools: dict[str, Pool] = {}
        self._includes: dict[Path, Includes] = {}
        self._followed: dict[Path, _Followed] = {}

    def pool(self, project: str) -> Pool:
        with self._lock:
            if project not in self._pools:
                git = partial(self._projects.git, project)
                follow, keep = partial(self._follow, project), partial(self._keep, project)
                self._pools[project] = Pool(Surroundings(self._trees, git, self._settings, follow, keep))
            return self._pools[project]

    def statuses(self) -> dict[str, PoolStatus]:
        return {project: pool.status() for project, pool in list(self._pools.items())}

    def look_again(self, checkout: Path) -> None:
        """For changes that no watched file shows, such as a new approval."""
        self._followed.pop(checkout, None)

    def close(self) -> list[Pool]:
        with self._lock:
            pools, self._pools = list(self._pools.values()), {}
        for pool in pools:
            pool.close()
        return pools

    def recipe(self, project: str, checkout: Path, commit: str) -> Recipe:
        """Refuses a setup that the user has not approved, and a place that allowed_roots forbids."""
        config, roots = project_config(checkout), self._settings().allowed_roots
        git = self._projects.git(project, checkout)
        root = worktrees_root(checkout, config, self._home.worktrees)
        for path in (checkout, root) if config.worktrees_dir else (checkout,):
            require_allowed(path, roots, git.environment.get("HOME"))
        self._projects.require_trust(project, config, "setup")
        if config.teardown and any(c.kind == "teardown" for c in self._projects.untrusted(project, config)):
            config = config.model_copy(update={"teardown": ""})
        common = self._projects.get(project).git_directory
        assert common is not None
        with explained(checkout):
            recipe = make_recipe(git, common, commit, config, root, self.includes(checkout))
        if (followed := self._followed.get(checkout)) and followed.is_behind(recipe):
            self.look_again(checkout)
        return recipe

    def includes(self, checkout: Path) -> Includes:
        with self._lock:
            return self._includes.setdefault(checkout, Includes(checkout))

    def _follow(self, project: str, checkout: Path) -> Recipe:
        followed = self._followed.get(checkout)
        if followed is None or any(signature_in_reach(path) != known for path, known in followed.files.items()):
            self._followed[checkout] = followed = self._look(project, checkout)
        if isinstance(followed.outcome, MinionryError):
            raise followed.outcome.with_traceback(None)
        return followed.outcome

    def _look(self, project: str, checkout: Path) -> _Followed:
        common = self._projects.get(project).git_directory
        assert common is not None
        own = checkout_git_directory(checkout, common)
        paths = [checkout / name for name in (PROJECT_CONFIG, PATTERNS_FILE, ".gitignore", *AGENT_SETTINGS[:3])]
        paths += [own / "HEAD", own / "info/sparse-checkout", own / "reftable/tables.list", Path(self._home.config)]
        paths += [common / name for name in ("packed-refs", "config", "reftable/tables.list")]
        # Each signature is taken before what it stands for is read, so that a change in between is seen next time.
        files = {path: signature_in_reach(path) for path in paths}
        try:
            git = self._projects.git(project, checkout)
            if (location := repository.locate(git)) and location.branch:
                branch = common / "refs/heads" / location.branch
                files[branch] = signature_in_reach(branch)
            if location is None or (head := repository.find_commit(git, "HEAD")) is None:
                raise MinionryError(f"{checkout} has no commit checked out", "git commit")
            recipe = self.recipe(project, checkout, head)
        except MinionryError as error:
            return _Followed(error, files)
        watched = [checkout / path for path in list(recipe.included.files)[:_MOST_WATCHED]]
        return _Followed(recipe, {path: signature_in_reach(path) for path in watched} | files)
