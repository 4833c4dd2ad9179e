"""Making a tree ready to work in: new, from a spare that has fallen behind, or from a removed one's remains."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from minionry import sandbox
from minionry.config import PROJECT_CONFIG
from minionry.errors import MinionryError, SetupFailed, count
from minionry.files import delete_folder, scrap_in, signature
from minionry.git import changes, repository, submodules, worktrees
from minionry.git.run import Git
from minionry.workspaces import commands, includes, lingering, mapping, seeds
from minionry.workspaces.commands import Commands, Finished
from minionry.workspaces.environment import relocated, tool_variables
from minionry.workspaces.manifest import Manifest
from minionry.workspaces.recipe import Recipe, checkout_git_directory, make_root
from minionry.workspaces.records import Preparation, Tree, lock_reason, new_id
from minionry.workspaces.refusals import explained
from minionry.workspaces.sealing import Husk, copy_index, seal

_TEARDOWN_SECONDS = 300


class Trees:
    def __init__(self, home: str, runner: Commands, may_tear_down: Callable[[Tree, str], bool]) -> None:
        self._home = home
        self._runner = runner
        self._may_tear_down = may_tear_down

    def build(self, recipe: Recipe) -> Tree:
        with self._new(recipe, new_id()) as tree:
            return self._prepare(tree, recipe).save()

    def rebuild(self, recipe: Recipe, tree_id: str) -> Tree:
        """Build a removed tree again at its old path. It stays marked as unfinished, and a failed setup is a note."""
        with self._new(recipe, tree_id) as tree:
            return self._prepare(tree, recipe, forgiving=True)

    def reuse(self, husk: Husk, recipe: Recipe) -> Tree:
        """A tree with a new id, path and git folder, so that nothing of the last occupant's git state remains."""
        with self._new(recipe, new_id()) as tree:
            (husk.folder / "tree").chmod(tree.path.stat().st_mode)
            (tree.path / ".git").replace(husk.folder / "tree/.git")
            (husk.folder / "tree").rename(tree.path)
            copy_index(husk.folder, tree.git_directory)
            before = husk.prepared.model_copy(update={"commit": husk.prepared.sealed})
            return self._prepare(tree, recipe, before, used=husk.manifest).save()

    def update(self, tree: Tree, recipe: Recipe) -> Tree:
        """Bring a spare up to a recipe that has its layout."""
        if tree.prepared and recipe.is_met_by(tree.prepared):
            return tree
        with self._destroyed_on_failure(tree, recipe.git):
            tree.but(prepared=None).save()
            return self._prepare(tree, recipe, tree.prepared).save()

    def catch_up(self, tree: Tree, recipe: Recipe, carried: list[str], by_agent: bool) -> None:
        """Run setup again if uncommitted changes that were carried into a tree include a lock file or a manifest."""
        if recipe.config.setup and recipe.touches_setup(carried):
            git = _for_commands(recipe.git.at(tree.path), recipe)
            if failure := self._set_up(git, recipe, by_agent or recipe.is_an_agents):
                raise _setup_failed(failure, recipe)

    def tear_down(self, git: Git, text: str, confined: bool = False) -> str | None:
        """Run a teardown command in git's directory. Returns what went wrong."""
        if not text:
            return None
        result = self._runner.run(git, commands.shell(git, text), _TEARDOWN_SECONDS, confined=confined)
        return result.report("teardown") if result.failure else None

    def destroy(self, tree: Tree, git: Git, delete: Callable[[Path], None] = delete_folder) -> None:
        """Delete a tree that nobody has worked in. Whatever has been a workspace goes to the trash instead."""
        assert tree.workspace is None and tree.home == self._home
        self._undo_setup(tree, tree.prepared, git)
        if tree.prepared and tree.git_directory.is_dir():
            with suppress(OSError):  # a full disk must not stop the very thing that frees it
                tree.but(prepared=None).save()
        if tree.path.is_dir() and not tree.path.is_symlink():
            delete(tree.path)
        unregister(tree.git_directory)

    def _undo_setup(self, tree: Tree, made: Preparation | None, git: Git) -> None:
        if made and made.setup and made.teardown and tree.path.is_dir() and self._may_tear_down(tree, made.teardown):
            git, common = git.at(tree.path), tree.git_directory.parents[1]
            with suppress(MinionryError):  # a tree that git cannot read must still go
                self.tear_down(git, made.teardown, sandbox.came_from_the_sandbox(git, common, made.commit))
        lingering.end(tree.git_directory)

    def _run(self, git: Git, command: list[str], recipe: Recipe, confined: bool) -> Finished:
        seconds, included = recipe.config.setup_timeout, recipe.included.files
        result = self._runner.run(git, command, seconds, confined=confined, included=included)
        if result.processes:
            lingering.remember(git.directory, result.processes)
        return result

    @contextmanager
    def _new(self, recipe: Recipe, tree_id: str) -> Iterator[Tree]:
        common, path = recipe.common_directory, recipe.layout.root / tree_id
        tree = Tree(home=self._home, id=tree_id, path=path, git_directory=common / "worktrees" / tree_id)
        with explained(recipe.layout.root):
            make_root(recipe)
        if tree.git_directory.exists() or not is_vacant(path):
            raise MinionryError(f"something else is now at {path}", "move it away, then try again")
        with self._destroyed_on_failure(tree, recipe.git):
            source, reason = checkout_git_directory(recipe.checkout, common), lock_reason(self._home, tree_id)
            worktrees.register(recipe.git, tree.git_directory, path, recipe.commit, reason, source)
            if mapping.configured():  # so that git works in the tree on the container's host too
                worktrees.link(path, os.path.relpath(tree.git_directory, path))
            yield tree.save()

    @contextmanager
    def _destroyed_on_failure(self, tree: Tree, git: Git) -> Iterator[None]:
        try:
            with explained(tree.path.parent):
                yield
        except BaseException:
            self.destroy(tree, git)
            raise

    def _prepare(
        self,
        tree: Tree,
        recipe: Recipe,
        before: Preparation | None = None,
        used: Manifest | None = None,
        forgiving: bool = False,
    ) -> Tree:
        """`before` is what the tree was made as; `used` is its manifest if an occupant's files were taken out."""
        git = recipe.git.at(tree.path)
        if recipe.layout.skip_lfs:
            git = git.with_variables(GIT_LFS_SKIP_SMUDGE="1")
        moved = repository.changed_paths(git, before.commit, recipe.commit) if before else []
        start_over = worktrees.changes_every_file(moved)
        afresh = before is None or used is not None or start_over or recipe.outdates_setup(before, moved)
        if before and afresh:
            self._undo_setup(tree, None if used else before, git)
            _scrub(git, tree, before, start_over)
        notes = []
        if afresh or (before and before.commit != recipe.commit):
            notes += _check_out(git, recipe, empty=before is None or start_over)

        kept = None if afresh else before
        copied, on_included = _refresh_included(git, recipe, kept)
        notes += on_included
        git = _for_commands(git, recipe)
        hook_due = kept is None or (kept.commit, kept.hook) != (recipe.commit, recipe.hook)
        hook_runs = hook_due and bool(recipe.hook or os.access(recipe.hook_file(tree.path), os.X_OK))
        if hook_runs:
            command = worktrees.post_checkout_command(git, kept.commit if kept else None, recipe.commit)
            result = self._run(git, command, recipe, recipe.is_an_agents)
            notes += [result.report("the post-checkout hook")] if result.failure else []
        setup_runs = afresh and bool(recipe.config.setup)
        if setup_runs and (failure := self._set_up(git, recipe, recipe.is_an_agents)):
            if not forgiving:
                self.tear_down(git, recipe.config.teardown, recipe.is_an_agents)
                raise _setup_failed(failure, recipe)
            notes.append(failure)

        prepared = Preparation(
            commit=recipe.commit,
            sealed=recipe.commit,
            checkout=recipe.checkout,
            layout=recipe.layout,
            setup=recipe.config.setup,
            teardown=recipe.config.teardown,
            hook=recipe.hook,
            included=recipe.included.files,
            copied=copied,
            leftovers=_leftovers(git) if hook_runs or setup_runs else kept.leftovers if kept else {},
            hook_ran=hook_runs or bool(kept and kept.hook_ran),
            notes=list(dict.fromkeys([*(kept.notes if kept and not hook_runs else []), *notes])),
        )
        if kept and not hook_runs and not git.background:
            # Somebody is waiting. The old manifest is still right for its own commit, and the rest counts as changed.
            return tree.but(prepared=prepared.model_copy(update={"sealed": kept.sealed, "size": kept.size}))
        earlier = None if prepared.setup or prepared.hook_ran else used
        if kept and not hook_runs:
            earlier = Manifest.load(tree.private, git)
        size = seal(tree, prepared, earlier, hurried=not git.background)
        return tree.but(prepared=prepared.model_copy(update={"size": size}))

    def _set_up(self, git: Git, recipe: Recipe, confined: bool) -> str | None:
        """Run setup. Returns what went wrong."""
        setup = recipe.config.setup
        result = self._run(git, commands.shell(git, setup), recipe, confined)
        if result.failure:
            return result.report(f"setup ({setup})")
        if repository.find_commit(git, "HEAD") != recipe.commit:
            return f"setup ({setup}) moved HEAD, and a workspace must start at the commit that was asked for"
        return None


def _for_commands(git: Git, recipe: Recipe) -> Git:
    moved = relocated(git.environment, recipe.checkout, git.directory)
    return git.with_variables(**moved | tool_variables(git.directory))


def _setup_failed(report: str, recipe: Recipe) -> MinionryError:
    return SetupFailed(report, f"correct what it reports, or setup in {recipe.checkout / PROJECT_CONFIG}")


def unmarked(home: str, git_directory: Path, default_root: str) -> Tree | None:
    """A worktree whose making stopped between git's registering it and our marking it."""
    tree_id = git_directory.name
    with suppress(OSError):
        is_ours = (git_directory / "locked").read_text().strip() == lock_reason(home, tree_id)
        if is_ours and not (git_directory / "index").exists() and not (git_directory / "minionry/marker.json").exists():
            path = worktrees.path_of(git_directory) or Path(default_root, tree_id)
            if path.name == tree_id and {inner.name for inner in path.glob("*")} <= {".git"}:
                return Tree(home=home, id=tree_id, path=path, git_directory=git_directory)
    return None


def is_vacant(path: Path) -> bool:
    return not os.path.lexists(path) or (not path.is_symlink() and path.is_dir() and not any(path.iterdir()))


def unregister(git_directory: Path) -> None:
    """Make git forget one worktree. `git worktree prune` would forget other people's too."""
    common = git_directory.parents[1]
    with suppress(FileNotFoundError):
        with worktrees.repository_lock(common):
            scrap = git_directory.rename(scrap_in(common))
        delete_folder(scrap)


def _scrub(git: Git, tree: Tree, before: Preparation, everything: bool) -> None:
    """Take out what setup, a hook and the includes made: much of it holds the paths or versions of its time."""
    if not everything and not (before.setup or before.hook_ran or before.copied):
        return
    if everything or (tree.path / ".gitmodules").exists() or not worktrees.remove_untracked(git):
        scrap = tree.path.rename(scrap_in(tree.path.parent))
        tree.path.mkdir()
        (scrap / ".git").rename(tree.path / ".git")
        (tree.git_directory / "index").unlink(missing_ok=True)
        delete_folder(scrap)
        delete_folder(tree.git_directory / "modules")


def _check_out(git: Git, recipe: Recipe, empty: bool) -> list[str]:
    """Returns notes."""
    layout = recipe.layout
    clones = empty and not layout.sparse and not recipe.is_historic and seeds.can_clone(layout.root)
    sown = clones and seeds.sow(git, recipe)
    if recipe.is_historic:
        texts = layout.attributes, layout.personal_attributes
        with worktrees.under_attributes(git, recipe.common_directory, *texts) as (as_then, personal):
            worktrees.check_out(as_then, recipe.commit, layout.settings | {"core.attributesfile": personal})
    else:
        worktrees.check_out(git, recipe.commit, layout.settings)
    if clones and not sown:
        seeds.keep(git.directory, recipe)
    return submodules.fill(git, recipe.common_directory, recipe.git)


def _refresh_included(git: Git, recipe: Recipe, kept: Preparation | None) -> tuple[list[str], list[str]]:
    wanted, had = recipe.included.files, kept.included if kept else {}
    current = {path for path in (kept.copied if kept else []) if had[path] == wanted.get(path)}
    includes.take_out(git.directory, [path for path in (kept.copied if kept else []) if path not in current])
    copied, notes = includes.copy_in(git, recipe.checkout, [path for path in wanted if wanted[path] != had.get(path)])
    return sorted([*current, *copied]), notes


def _leftovers(git: Git) -> dict[str, int | None]:
    return {path: signature(git.directory / path) for path in changes.uncommitted(git)}


def was_edited(spare: Tree, git: Git) -> bool:
    """Whether somebody has changed a tracked or unignored file of a spare. This scans the tree."""
    assert spare.prepared is not None
    made = (spare.private / "marker.json").stat().st_mtime_ns
    try:
        paths = changes.uncommitted(git.at(spare.path))
    except MinionryError:
        return False  # a damaged spare, which must not become impossible to replace
    files = (spare.path / path for path in paths if path not in spare.prepared.leftovers)
    # A change of git's settings can make a file that nobody has touched look changed.
    return any(not file.is_file() or file.lstat().st_ctime_ns >= made for file in files)


def leftovers_note(prepared: Preparation) -> list[str]:
    if not prepared.leftovers:
        return []
    names = ", ".join(list(prepared.leftovers)[:3])
    return [f"setup or a hook changed {count(len(prepared.leftovers), 'file')} that git does not ignore: {names}"]
