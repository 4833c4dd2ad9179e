"""One workspace that serves task after task, and carries nothing from one to the next. Everything here blocks."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from minionry.errors import MinionryError
from minionry.files import signature
from minionry.git import advancing, changes, execution_work, repository, worktrees
from minionry.git.execution_work import GONE, LINK
from minionry.git.run import Git
from minionry.workflows.folders import Folders
from minionry.workflows.nesting import Nesting
from minionry.workflows.sites import FOLDER, stamps
from minionry.workspaces.recipe import Recipe
from minionry.workspaces.records import Preparation, Workspace, slug

# Anything else in git's folder for a worktree is an unfinished merge or rebase, a lock, or a setting.
_USUAL = frozenset(
    ("HEAD", "ORIG_HEAD", "FETCH_HEAD", "COMMIT_EDITMSG", "index", "logs", "refs", "minionry", "commondir", "gitdir")
)


def attempt_ref(refs: str, title: str, commit: str) -> str:
    return f"{refs}/attempts/{slug(title)}-{commit[:12]}"


class Bench:
    """Only the scan for what a task touched follows the size of the tree. All else follows the size of the change."""

    def __init__(self, workspace: Workspace, git: Git, prepared: Preparation, refs: str) -> None:
        self.workspace = workspace
        self.git = git
        self.commit = self._start = prepared.commit  # of its files as last sealed; and of where its task began
        self.is_sealed = True  # all that its task's worker wrote is on a ref
        self.omission: str | None = None
        self._prepared = prepared
        self._refs = refs
        self._head = prepared.commit
        self._files = prepared.commit  # the tree of its index
        self._title = ""
        self._index = signature(workspace.git_directory / "index")
        self._state = _USUAL.union(os.listdir(workspace.git_directory))
        self._disturbed = False
        self._may_have_links = (workspace.path / ".gitmodules").exists()
        self._spoiled = bool(prepared.leftovers) or self._may_have_links
        self._nested: list[str] = []  # repositories that are neither tracked nor ignored
        self._nesting = Nesting(workspace, git)
        if self._may_have_links:
            self._nesting.excuse(prepared.commit)
        self._written: set[str] = set()
        self._strays: list[str] = []
        self._is_furnished = bool(prepared.setup or prepared.hook_ran or prepared.included)
        # What setup and the included files put there.
        self._furniture = execution_work.untracked(git) if self._is_furnished else []
        self._given = stamps(workspace.path, self._furniture, lambda _: True)
        stamp = workspace.git_directory / "minionry/stamp"
        self._folders: Folders | None = Folders(workspace.path, execution_work.folders(git, prepared.commit), stamp)

    def disturb(self) -> None:
        self._disturbed = True

    def seal(self, title: str, is_accepted: bool = False) -> str:
        self._title = title
        parent, tree = self._take_stock()
        self.omission = None
        if self._nested or self._may_have_links:
            self.omission = self._nesting.omission(self._start, self._files, self._nested)
        # A worker that went back before its start must not cut the work of earlier tasks out of the history.
        follows = parent == self._start or repository.is_ancestor(self.git, self._start, parent)
        if follows and tree == self._files:
            self.commit = parent
        else:
            parents = [parent] if follows else [self._start, parent]
            self.commit = self.git.commit_privately(self._files, parents, f"{title}\n")
        refs = [attempt_ref(self._refs, title, self.commit)] if self.commit != self._start else []
        if is_accepted and not self._spoiled and self.commit != self._head:  # it saves a successor the wait
            refs, self._head = [*refs, "HEAD"], self.commit
        execution_work.set_refs(self.git, refs, self.commit)
        self.is_sealed = True
        return self.commit

    def diff(self) -> str:
        return changes.patch(self.git, self._start, self.commit, binary=False).decode(errors="replace")

    def restore(self, commit: str) -> None:
        """Make the unignored files those of a commit, and leave HEAD where the worker did."""
        head = self._head
        if self._disturbed:
            self._take_stock()
            if self._nested or self._may_have_links:
                self._nesting.excuse(commit, self._nested)
        elif commit != self.commit:  # another workspace's files, which no scan of this one would show as changed
            self._may_have_links |= bool(execution_work.links(self.git, commit))
        execution_work.move_files(self.git, self._files, commit)
        if self._may_have_links:
            advancing.follow_submodules(self.git, self._files, commit)
        if self._head != head:
            repository.set_ref(self.git, "HEAD", head)
        self._settle(commit, head)

    def move(self, commit: str, recipe: Recipe) -> bool:
        """Become what a new workspace at the commit would be. False if only a new one can be that.

        A task that starts from this one's own result carries on in its tracked files as they are.
        """
        is_there = commit == self.commit and not self._disturbed
        if self._disturbed:
            self._take_stock()
        prepared = self._prepared
        matters = commit != prepared.commit and (not is_there or self._is_furnished)
        moved = repository.changed_paths(self.git, prepared.commit, commit) if matters else []
        unfit = worktrees.changes_every_file([*moved, *self._written]) or recipe.outdates_setup(prepared, moved)
        if self._spoiled or unfit or (moved and prepared.hook_ran):
            return False
        self._put_strays_aside()
        if not is_there:
            execution_work.move_files(self.git, self._files, commit)
        if not is_there or commit == self._start:  # git does not record all of a file's mode, or its line ends
            execution_work.write_again(self.git, sorted(filter(self._is_file, self._written)))
            self._written = set()
        if commit != self._head:
            repository.set_ref(self.git, "HEAD", commit)
        self._start, self._nesting = commit, Nesting(self.workspace, self.git)
        self._settle(commit, commit)
        return True

    def _settle(self, files: str, head: str) -> None:
        self.commit = self._files = files
        self._head = head
        self._index = signature(self.workspace.git_directory / "index")

    def _take_stock(self) -> tuple[str, str]:
        """Stage the unignored files, and note what else has changed. Returns HEAD's commit and tree."""
        git, own = self.git, self.workspace.git_directory
        if worktrees.git_directory_of(git.directory) != own:  # git would act on a repository above it
            raise MinionryError(f"{git.directory} is no longer a git worktree", "a task must leave its .git alone")
        staged = {}
        if signature(own / "index") != self._index:
            changes.stop_assuming(git)
            self._folders = None  # `git rm --cached` makes a file untracked where it is
            self._written.update(staged := execution_work.staged(git, self._files))
        with ThreadPoolExecutor(2) as meanwhile:
            looking = meanwhile.submit(execution_work.touched, git)
            locating = meanwhile.submit(execution_work.head, git)
            others = self._untracked()
            strangers = [path for path, stamp in others.items() if stamp != self._given.get(path)]
            new = execution_work.addable(git, strangers)
            touched, (self._head, tree, branch) = looking.result(), locating.result()
        for path, stamp in self._prepared.leftovers.items():
            if signature(self._at(path)) == stamp:
                touched.pop(path, None)
        gone = [path for path, mode in touched.items() if mode == GONE]
        now_folders = [path for path in gone if self._at(path).is_dir()]
        strangers += now_folders
        new += execution_work.addable(git, now_folders)
        self._nested = [path for path in new if path.endswith("/") and path[:-1] not in self._given]
        new = [path for path in new if not path.endswith("/")]
        self._may_have_links |= LINK in (*staged.values(), *touched.values())
        present = [path for path, mode in touched.items() if mode != GONE] + new
        self._files = execution_work.stage(git, present, gone)
        self._written.update(present)
        self._strays = [*set(strangers).difference(new), *filter(None, map(os.path.dirname, gone))]
        self._spoiled |= (
            any(stamp not in (FOLDER, others.get(path)) for path, stamp in self._given.items())
            or self._may_have_links
            or branch != f"refs/heads/{self.workspace.branch}"
            or not self._state.issuperset(os.listdir(own))
        )
        self._index, self._disturbed = signature(own / "index"), False
        return self._head, tree

    def _put_strays_aside(self) -> None:
        """Ignored files must stay out of git. git's folder for the worktree takes them to the trash with it."""
        if not self._strays:
            return
        aside = self.workspace.git_directory / "minionry/left" / f"{slug(self._title)}-{os.urandom(3).hex()}"
        for path in self._untracked():
            if path not in self._given:
                (aside / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self._at(path), aside / path)
        self._strays = []

    def _untracked(self) -> dict[str, int]:
        suspects = self._folders.suspects() if self._folders else None
        within = None if suspects is None else suspects + self._furniture
        return stamps(self.git.directory, execution_work.untracked(self.git, within), self._given.__contains__)

    def _is_file(self, path: str) -> bool:
        with suppress(OSError, RuntimeError):
            file = self._at(path)
            is_behind_a_link = file.parent.resolve() != self.git.directory.resolve() / os.path.dirname(path)
            return not is_behind_a_link and (file.is_symlink() or file.is_file())
        return False

    def _at(self, path: str) -> Path:
        return self.git.directory / path
