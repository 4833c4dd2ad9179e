"""The one path by which a workspace is removed. It always ends in the trash."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from minionry import sandbox
from minionry.config import project_config
from minionry.errors import MinionryError, count
from minionry.files import signature
from minionry.git import changes, pins, repository, submodules, worktrees
from minionry.git.run import Git
from minionry.workspaces import lingering, manifest, teardown
from minionry.workspaces.directories import patiently
from minionry.workspaces.manifest import Manifest
from minionry.workspaces.pool import Removed
from minionry.workspaces.recipe import checkout_git_directory
from minionry.workspaces.records import Tree, Workspace
from minionry.workspaces.refusals import explained
from minionry.workspaces.service import Workspaces
from minionry.workspaces.trash import Entry, pin_of


class Removal(BaseModel):
    id: str
    name: str
    restorable: bool  # False if only its record was dropped
    kept_branch: str | None
    notes: list[str]


def require_removable(workspaces: Workspaces, workspace: Workspace) -> None:
    """What `--force` skips. Nothing depends on it for safety: the trash keeps everything either way."""
    if workspace.adopted:
        return
    name = workspace.name
    workspaces.projects.require_trust(workspace.project, project_config(workspace.checkout), "teardown")
    if paths := uncommitted(workspaces, workspace):
        raise MinionryError(
            f'workspace "{name}" has {count(len(paths), "uncommitted file")}',
            f"minionry workspace remove {name} --force   (undo with: minionry workspace restore {name})",
        )


def uncommitted(workspaces: Workspaces, workspace: Workspace) -> list[str]:
    """Changed and untracked paths, less those that are as setup left them."""
    paths = changes.uncommitted(workspaces.git(workspace))
    tree = Tree.load(workspace.git_directory, workspaces.home.root)
    left = tree.prepared.leftovers if tree and tree.prepared else {}
    return [path for path in paths if path not in left or left[path] != signature(workspace.path / path)]


def holds_unlanded_work(workspaces: Workspaces, workspace: Workspace) -> bool:
    if uncommitted(workspaces, workspace):
        return True
    git = workspaces.git(workspace)
    tips = {repository.find_commit(git, name) for name in ("HEAD", f"refs/heads/{workspace.branch}")}
    known = repository.branches(git, workspace.target)
    return not all(_is_landed(git, workspace, tip, known) for tip in tips if tip and tip != workspace.base)


def is_untouched(git: Git, tree: Tree) -> bool:
    """Whether no file has changed since the tree was handed over, ignored ones included."""
    earlier = Manifest.load(tree.private, git)
    return earlier is not None and earlier.compare(tree.path) == manifest.Difference()


def remove(workspaces: Workspaces, workspace: Workspace) -> Removal:
    """The caller holds `registry.closing`, and has stopped whatever ran there."""
    tree = None if workspace.adopted else Tree.load(workspace.git_directory, workspaces.home.root)
    if tree is None or tree.path != workspace.path:
        return _forget(workspaces, workspace)
    patiently(workspace.path, partial(_link_again, workspace))
    present = patiently(workspace.path, partial(workspaces.is_present, workspace))
    notes = _tear_down(workspaces, workspace) if present else []
    lingering.end(workspace.git_directory)
    if not present and workspace.path.exists():
        notes.append(f"{workspace.path} is no longer this workspace's worktree, so it was left as it is")

    git, common = workspaces.projects.git(workspace.project), workspace.git_directory.parents[1]
    location = repository.locate(git.with_variables(GIT_DIR=str(workspace.git_directory)))
    needed = [(location and location.head) or workspace.base, workspace.base, f"refs/heads/{workspace.branch}"]
    needed += [tree.prepared.sealed] if tree.prepared else []
    with ThreadPoolExecutor(1) as meanwhile:
        pinning = meanwhile.submit(pins.pin, git, workspace.git_directory, pin_of(workspace), needed)
        known = repository.branches(git, workspace.branch, workspace.target)
        own = known.get(workspace.branch or "")
        unmerged = own is not None and not _is_dispensable(git, workspace, own.commit, known)
        if tips := {needed[0], own.commit if own else needed[0]} - {workspace.base}:
            users = checkout_git_directory(workspace.checkout, common)
            submodules.keep_commits(git, workspace.git_directory, users, [*tips, f"^{workspace.base}"])
        pinning.result()
    in_use = own is not None and (
        own.checked_out_at not in ("", str(workspace.path))
        or any(other.target == workspace.branch for other in workspaces.registry.all(workspace.project))
    )
    deleted = workspace.branch if own and not (unmerged or in_use) else None
    entry = Entry(
        home=workspaces.home.root,
        workspace=workspace,
        prepared=tree.prepared,
        removed=time.time(),
        head=location.head if location else None,
        head_branch=location.branch if location else None,
        tip=own.commit if own else None,
        branch_kept=unmerged or in_use,
        branch_settings=repository.branch_settings(git, common, deleted) if deleted else [],
    )
    folder = workspaces.trash.put(entry, with_files=present)
    workspaces.registry.trashed(workspace)
    offer_to_pool(workspaces, entry, folder)
    kept = workspace.branch if entry.branch_kept else None
    if kept:
        notes.append(f"kept the branch {kept}, which {'has unmerged commits' if unmerged else 'is in use elsewhere'}")
    return Removal(id=workspace.id, name=workspace.name, restorable=True, kept_branch=kept, notes=notes)


def offer_to_pool(workspaces: Workspaces, entry: Entry, folder: Path) -> None:
    if (folder / "tree").is_dir() and (folder / "git/minionry" / manifest.FILE_NAME).exists():
        strip = partial(workspaces.trash.strip, folder)
        workspaces.supply.pool(entry.workspace.project).give(Removed(entry.removed, strip))


def _forget(workspaces: Workspaces, workspace: Workspace) -> Removal:
    for root in workspaces.trash.places_for(workspace):
        if entry := Entry.load(root / workspace.id):  # an earlier try failed at its very last step
            workspaces.trash.finish_removal(entry, root / workspace.id)
            workspaces.registry.trashed(workspace)
            return Removal(id=workspace.id, name=workspace.name, restorable=True, kept_branch=None, notes=[])
    workspaces.registry.forget(workspace)
    why = "Minionry did not make it" if workspace.adopted else "git no longer holds Minionry's marker for it"
    notes = [f"{workspace.path} was left as it is, since {why}"]
    return Removal(id=workspace.id, name=workspace.name, restorable=False, kept_branch=workspace.branch, notes=notes)


def _link_again(workspace: Workspace) -> None:
    """A tree whose `.git` file was deleted is still the workspace. An empty folder may be an unmounted disk's."""
    path = workspace.path
    if not os.path.lexists(path / ".git") and path.is_dir() and not path.is_symlink():
        with explained(path):
            if any(path.iterdir()):
                worktrees.link(path, workspace.git_directory)


def _tear_down(workspaces: Workspaces, workspace: Workspace) -> list[str]:
    try:
        config = project_config(workspace.checkout)
        workspaces.projects.require_trust(workspace.project, config, "teardown")
    except MinionryError as error:  # only a forced removal gets this far
        return [f"teardown did not run: {error.message}"]
    if not config.teardown:
        return []
    git = workspaces.git(workspace)
    git = Git(git.directory, workspaces.environment(workspace, git.environment))
    altered = teardown.altered_input(git, workspace, config.teardown)
    try:
        failure = workspaces.trees.tear_down(git, config.teardown, confined=altered is not None)
    except MinionryError as error:
        return [f"teardown did not run: {error.message}"]
    if failure and altered and sandbox.available(git.environment, git.directory):
        return [failure, f"teardown ran in the sandbox, since {altered} was changed in the workspace"]
    return [failure] if failure else []


def _is_dispensable(git: Git, workspace: Workspace, tip: str, known: dict[str, repository.Branch]) -> bool:
    """A branch with no commits of its own may still be the last to hold those that it started from."""
    if _is_landed(git, workspace, tip, known):
        return True
    return tip == workspace.base and repository.is_held_elsewhere(git, tip, workspace.branch)


def _is_landed(git: Git, workspace: Workspace, commit: str, known: dict[str, repository.Branch]) -> bool:
    """Whether the commit has no work that the target, or the target's upstream, lacks."""
    target = known.get(workspace.target or "")
    if target is None:
        return False
    if commit == target.commit:
        return True
    return any(repository.is_merged(git, commit, into) for into in (target.commit, target.upstream) if into)
