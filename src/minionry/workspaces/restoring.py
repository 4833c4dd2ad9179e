"""Bringing a workspace back from the trash, to its original path."""

import shutil
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from minionry.config import ProjectConfig
from minionry.errors import Fault, MinionryError
from minionry.files import delete_folder, move_folder
from minionry.git import pins, repository, worktrees
from minionry.git.run import Git
from minionry.workspaces import delta, includes, lingering
from minionry.workspaces.recipe import make_recipe
from minionry.workspaces.records import BRANCH_PREFIX, Tree, Workspace, unused_name
from minionry.workspaces.sealing import SEALED_FILES
from minionry.workspaces.service import NotedWorkspace, Workspaces
from minionry.workspaces.trash import Entry
from minionry.workspaces.trees import is_vacant, unmarked, unregister


def restore(workspaces: Workspaces, folder: Path) -> NotedWorkspace:
    """Whatever fails, the entry stays in the trash, and another try carries on from there."""
    with workspaces.trash.opened(folder) as entry:
        if entry is None:
            hint = "if it is on a disk that is not mounted, mount it"
            raise MinionryError(f"the trash entry {folder} is not there", hint, Fault.NOT_FOUND)
        old = entry.workspace
        if not entry.common_directory.is_dir():
            message = f"the repository {entry.common_directory} is gone"
            raise MinionryError(message, f"put it back, or take the workspace's own files from {folder}")
        git = workspaces.projects.git(old.project)
        workspace = _reserve(workspaces, git, entry)
        try:
            entry.model_copy(update={"restoring": workspace}).save(folder)
            notes = _restore_files(workspaces, entry, folder)
            notes += _restore_git(git, entry, workspace, folder)
            if tree := Tree.load(old.git_directory, entry.home):
                tree.but(workspace=workspace).save()
            workspaces.registry.add(workspace, "workspace.restored")
        except (MinionryError, OSError):
            _call_off(entry, folder)
            raise
        finally:
            workspaces.registry.release(old.project, workspace.name)
        workspaces.trash.forget(folder, entry)
    if workspace.name != old.name:
        notes.append(f'restored as "{workspace.name}", since "{old.name}" or its branch has been put to other use')
    return NotedWorkspace.of(workspace, notes)


def _call_off(entry: Entry, folder: Path) -> None:
    """A refusal that left everything in the trash is no restore for the next daemon to finish."""
    workspace = entry.workspace
    has_begun = (
        workspace.git_directory.exists() or worktrees.git_directory_of(workspace.path) == workspace.git_directory
    )
    if not has_begun and not (folder / "rebuilt").exists():
        with suppress(OSError):
            entry.model_copy(update={"restoring": None}).save(folder)


def _reserve(workspaces: Workspaces, git: Git, entry: Entry) -> Workspace:
    """The workspace as it will be: under its old name, unless that name or its branch has moved on."""
    old, registry = entry.restoring or entry.workspace, workspaces.registry
    taken = workspaces.branch_names(git)
    own = repository.branches(git, old.branch).get(old.branch or "")
    if entry.tip is None or (own and own.commit == entry.tip and own.checked_out_at in ("", str(old.path))):
        taken.discard(old.name)
    if registry.holding(old.path) == old:
        return old  # a crash came between listing it and dropping the entry
    with registry.naming:
        name = unused_name(old.name, taken | registry.names(old.project))
        ports = registry.reserve(old.project, name, workspaces.settings().max_workspaces, len(old.ports), old.ports)
    return old.model_copy(update={"name": name, "branch": old.branch and BRANCH_PREFIX + name, "ports": ports})


def _restore_files(workspaces: Workspaces, entry: Entry, folder: Path) -> list[str]:
    path = entry.workspace.path
    notes: list[str] = []
    if not (folder / "git").exists():
        return notes  # an earlier try got past this
    if delta.is_split(folder) and (rest := delta.split(folder)):
        delete_folder(rest)
    if delta.is_split(folder) and not (folder / "rebuilt").exists():
        notes = _rebuild(workspaces, entry, folder)
    if (folder / "rebuilt").exists():
        unregister(entry.workspace.git_directory)
        delta.join(folder)
    if (folder / "tree").exists():
        _require_vacant(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        (folder / "tree").rename(path)
    elif worktrees.git_directory_of(path) != entry.workspace.git_directory:
        _require_vacant(path)
    return notes


def _rebuild(workspaces: Workspaces, entry: Entry, folder: Path) -> list[str]:
    """Make the tree again as it was handed over, at its own path, since setup writes that path into its files."""
    workspace, before = entry.workspace, entry.prepared
    assert before is not None
    own, root = workspace.git_directory, str(workspace.path.parent)
    unfinished = Tree.load(own, entry.home) or unmarked(entry.home, own, root)
    checkout = before.checkout if before.checkout.is_dir() else entry.common_directory
    git = workspaces.projects.git(workspace.project, checkout)
    if unfinished and unfinished.workspace is None:
        workspaces.trees.destroy(unfinished, git)
    _require_vacant(workspace.path)
    config, notes = ProjectConfig(setup=before.setup), []
    if workspaces.projects.untrusted(workspace.project, config):
        notes.append(f"what setup had made is missing, since its command is no longer approved: {before.setup}")
        config = ProjectConfig()
    lister = workspaces.supply.includes(checkout)
    recipe = make_recipe(git, entry.common_directory, before.sealed, config, before.layout.root, lister)
    layout = before.layout.model_copy(update={"settings": before.layout.settings | {"core.sparsecheckout": "false"}})
    decisive = attrgetter("attributes", "personal_attributes", "umask")
    if decisive(layout) != decisive(recipe.layout):
        recipe = replace(recipe, git=replace(git, umask=layout.umask), is_historic=True)
    tree = workspaces.trees.rebuild(replace(recipe, layout=layout), workspace.id)
    assert tree.prepared is not None
    includes.take_out(tree.path, tree.prepared.copied)  # the entry has the workspace's own copies
    for name in (*SEALED_FILES, lingering.FILE_NAME):
        (folder / "git/minionry" / name).unlink(missing_ok=True)
        if (tree.private / name).exists():
            shutil.copy2(tree.private / name, folder / "git/minionry" / name)
    if marker := Tree.load(folder / "git", entry.home):
        prepared = tree.prepared.model_copy(update={"copied": before.copied, "teardown": before.teardown})
        marker.but(prepared=prepared).save(folder / "git")
    tree.path.rename(folder / "rebuilt")
    return notes + tree.prepared.notes


def _restore_git(git: Git, entry: Entry, workspace: Workspace, folder: Path) -> list[str]:
    notes = []
    known = repository.branches(git, workspace.branch, entry.head_branch)
    if workspace.branch and entry.tip and workspace.branch not in known:
        if entry.branch_settings:
            with worktrees.repository_lock(entry.common_directory):
                repository.replace_branch_settings(git, workspace.branch, entry.branch_settings)
        repository.create_ref(git, f"refs/heads/{workspace.branch}", entry.tip)
    if (folder / "git").exists():
        notes += _redirect_unfinished(git, entry, workspace, folder / "git")
        workspace.git_directory.parent.mkdir(exist_ok=True)
        move_folder(folder / "git", workspace.git_directory)

    own = git.with_variables(GIT_DIR=str(workspace.git_directory))
    if entry.head_branch == entry.workspace.branch:
        if workspace.branch and workspace.branch != entry.head_branch:
            worktrees.point_head(own, workspace.branch)
    elif entry.head_branch and entry.head:
        other = known.get(entry.head_branch)
        if other is None:
            repository.create_ref(git, f"refs/heads/{entry.head_branch}", entry.head)
        elif other.commit != entry.head or other.checked_out_at not in ("", str(workspace.path)):
            worktrees.detach_head(own, entry.head)
            notes.append(f"HEAD is detached, since the branch {entry.head_branch} has moved on or is in use")

    if is_vacant(workspace.path):
        worktrees.recreate(git, workspace.git_directory, workspace.path)
        notes.append("its folder was missing when it was removed, so it has only what was committed or staged")
    if worktrees.git_directory_of(workspace.path) == workspace.git_directory:
        pins.mend_index(git.at(workspace.path), workspace.git_directory)
        worktrees.refresh_index(git.at(workspace.path))
    return notes


def _redirect_unfinished(git: Git, entry: Entry, workspace: Workspace, git_directory: Path) -> list[str]:
    """A rebase resets its branch when it ends, so that must not be one that has been put to other use."""
    notes = []
    for file, branch in worktrees.unfinished_on(git_directory).items():
        started = file.with_name("orig-head")
        if branch == entry.workspace.branch:
            worktrees.return_to(file, workspace.branch)
            continue
        other = repository.branches(git, branch).get(branch) if started.is_file() else None
        if other and (other.commit != started.read_text().strip() or other.checked_out_at):
            worktrees.return_to(file, None)
            notes.append(f"its rebase will end on a detached HEAD, since {branch} has moved on or is in use")
    return notes


def _require_vacant(path: Path) -> None:
    if not is_vacant(path):
        raise MinionryError(f"something else is now at {path}", "move it away, then restore again")
