"""What landing does inside a workspace: committing its work, and bringing its target in. Everything here blocks."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel

from minionry.config import project_config
from minionry.errors import MinionryError, count
from minionry.git import advancing, changes, merging, repository, trials, worktrees
from minionry.git.run import Git
from minionry.landing import reverting
from minionry.landing.batch import target_of
from minionry.landing.lab import without_model_keys
from minionry.landing.records import Ticket, listed, sync_command
from minionry.landing.sites import leftovers
from minionry.masking import Mask
from minionry.workspaces import removal
from minionry.workspaces.commands import included_files
from minionry.workspaces.records import Tree, Workspace
from minionry.workspaces.service import Workspaces

_SUBJECT_CHARACTERS = 72
_MOST_LISTED = 50


class Unresolved(MinionryError):
    def __init__(self, workspace: Workspace, files: list[str], are_committed: bool = False) -> None:
        message = f'workspace "{workspace.name}" has unresolved conflicts in {listed(files)}'
        otherwise = "their markers were committed" if are_committed else "or there: git merge --abort"
        super().__init__(message, f"resolve them in {workspace.path} ({otherwise}), then try again")
        self.files = files


class Rejected(MinionryError):
    """A hook refused the commit, which is something that the work's author can mend."""


class Synced(BaseModel):
    name: str
    target: str
    commits: int  # how many it lacked
    conflicts: list[str]  # left in the files, to be resolved
    notes: list[str]


def commit_work(workspaces: Workspaces, workspace: Workspace, message: str | None = None, task: str = "") -> bool:
    """Commit what is uncommitted, as the user would. Without a message, one is made from the task or the files."""
    git = _ready(workspaces, workspace)
    merging_ = (workspace.git_directory / "MERGE_HEAD").exists()
    worktrees.refresh_index(git)  # or each look from here to its removal would read every file of a new checkout
    paths = removal.uncommitted(workspaces, workspace)
    if nested := [path for path in paths if path.endswith("/")]:
        why = (
            f'workspace "{workspace.name}" holds a repository of its own, whose files would not land: {listed(nested)}'
        )
        raise MinionryError(why, "delete its .git, ignore it, or add it with git submodule add")
    if dirty := changes.dirty_submodules(git):
        why = f'workspace "{workspace.name}" has uncommitted changes in a submodule: {listed(dirty)}'
        raise MinionryError(why, "commit and push them inside that submodule first")
    if not paths and not merging_:
        return False
    trials.stage(git, leftovers(workspaces.home.root, workspace.path, workspace.git_directory), lasting=True)
    if not merging_ and not advancing.has_staged_changes(git):
        return False
    text = f"Merge {workspace.target or 'new commits'} into {workspace.branch or workspace.name}" if merging_ else ""
    git = Git(git.directory, workspaces.environment(workspace, git.environment))
    if task:
        included = included_files(workspaces.home, git.directory)
        task = Mask().learn(workspaces.home, git.environment, git.directory, included)(task)
    text, git = text or message or _message(task, paths), without_model_keys(git)
    # A hook may run code that an agent wrote, so it is confined; and the sandbox hides the keys that sign.
    hooked = advancing.has_commit_hooks(git)
    steps = [(advancing.commit_command(git, text, hooked), hooked)]
    steps += [(advancing.signing_command(git), False)] if hooked and advancing.signs(git) else []
    for number, (command, confined) in enumerate(steps):
        seconds = project_config(workspace.checkout).check_timeout
        if (result := workspaces.commands.run(git, command, seconds, confined=confined)).failure:
            if number:
                advancing.uncommit(git)  # or the next try would land it unsigned
            hint = f"correct what it reports, or commit by hand in {workspace.path}; then try again"
            raise (Rejected if confined else MinionryError)(
                result.report(f'committing the work in "{workspace.name}"'), hint
            )
    return True


def sync(
    workspaces: Workspaces, workspace: Workspace, target: str, history: Sequence[Ticket], may_commit: bool = True
) -> Synced:
    """Uncommitted work is committed only if the target's changes reach the same files, or if there is a conflict."""
    git, notes = _ready(workspaces, workspace), []
    again = sync_command(workspace.name, target, target == workspace.target)
    if (workspace.git_directory / "MERGE_HEAD").exists() and may_commit:
        commit_work(workspaces, workspace)
    tip, head = target_of(git, target).commit, repository.resolve_commit(git, "HEAD")
    lacking = len(trials.own_commits(git, (tip,), head))
    if not lacking:
        return Synced(name=workspace.name, target=target, commits=0, conflicts=[], notes=[])
    theirs = reverting.with_squashed_work(git, tip, head, history)
    merge, uncommitted = merging.merge(git, head, theirs), set(changes.uncommitted(git))
    files = advancing.in_the_way(git, uncommitted, head, merge.tree)
    if may_commit and (uncommitted.intersection(files) or not merge.is_clean) and commit_work(workspaces, workspace):
        notes.append("its uncommitted work was committed first")
        head = repository.resolve_commit(git, "HEAD")
        merge = merging.merge(git, head, theirs)
        files = advancing.in_the_way(git, set(changes.uncommitted(git)), head, merge.tree)
    if files:
        why = f'{target} would overwrite uncommitted or ignored files in "{workspace.name}": {listed(files)}'
        raise MinionryError(why, f"move them out of the way, then: {again}")
    if repository.is_ancestor(git, head, tip):
        advancing.fast_forward(git, tip)
    elif merge.is_clean:
        message = f"Merge {target} into {workspace.branch or workspace.name}"
        advancing.fast_forward(git, advancing.commit_tree(git, merge.tree, [head, tip], message))
    elif may_commit and theirs == tip:
        advancing.begin_merge(git, target)
    elif may_commit:
        advancing.begin_merge_through(git, workspace.git_directory, target, tip, theirs)
    else:
        raise MinionryError(f"its newer work conflicts with {target}", again)
    notes += catch_up(workspaces, workspace, head, merge.tree)
    conflicts = (
        [] if merge.is_clean else list(map(trials.printable, advancing.unresolved(git, workspace.git_directory)))
    )
    return Synced(name=workspace.name, target=target, commits=lacking, conflicts=conflicts, notes=notes)


def catch_up(workspaces: Workspaces, workspace: Workspace, old: str, new: str) -> list[str]:
    """After its files have moved, make its submodules and dependencies follow. Returns what could not be done."""
    git, notes = workspaces.git(workspace), []
    if behind := advancing.follow_submodules(git, old, new):
        notes.append(f"before it lands, run git submodule update there for: {listed(behind)}")
    tree = Tree.load(workspace.git_directory, workspaces.home.root)
    if tree and project_config(workspace.checkout).setup:
        try:
            head = repository.resolve_commit(git, "HEAD")
            recipe = workspaces.supply.recipe(workspace.project, workspace.checkout, head)
            recipe = replace(recipe, git=without_model_keys(recipe.git))
            workspaces.trees.catch_up(tree, recipe, repository.changed_paths(git, old, new), by_agent=True)
        except MinionryError as error:
            notes.append(f"its dependencies may be out of date: {error.message}")
    return notes


def _ready(workspaces: Workspaces, workspace: Workspace) -> Git:
    git = workspaces.git(workspace)
    if command := advancing.unfinished(workspace.git_directory):
        hint = f"in {workspace.path}: git {command} --continue, or --abort"
        raise MinionryError(f'workspace "{workspace.name}" is in the middle of a {command}', hint)
    if files := advancing.unresolved(git, workspace.git_directory):
        raise Unresolved(workspace, files)
    return git


def _message(task: str, paths: list[str]) -> str:
    names = [listed([path]) for path in paths[:_MOST_LISTED]]
    subject = f"Update {', '.join(names)}"
    if len(subject) > _SUBJECT_CHARACTERS:
        subject = f"Update {count(len(paths), 'file')}"
    if first := "".join(filter(str.isprintable, task.strip().partition("\n")[0][:500].expandtabs(1))).strip("# "):
        subject = first if len(first) <= _SUBJECT_CHARACTERS else f"{first[: _SUBJECT_CHARACTERS - 3].rstrip()}..."
    more = [f"- and {len(paths) - len(names)} more"] * (len(paths) > len(names))
    return "\n".join([subject, "", *(f"- {name}" for name in names), *more])
