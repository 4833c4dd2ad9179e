"""Work that a task's commit cannot carry, since it is in a submodule or another repository. Everything here blocks."""

from collections.abc import Collection

from minionry.files import signature
from minionry.git import changes, execution_work, worktrees
from minionry.git.run import Git
from minionry.workflows.prompts import listed
from minionry.workspaces.records import Workspace


class Nesting:
    def __init__(self, workspace: Workspace, git: Git) -> None:
        self._workspace = workspace
        self._git = git
        self._excused: dict[str, object] = {}

    def excuse(self, tree: str, untracked: Collection[str] = ()) -> None:
        """What is there now is no worker's: setup, a check or a reviewer left it."""
        self._excused = self._loose(execution_work.links(self._git, tree), untracked)

    def omission(self, start: str, tree: str, untracked: Collection[str]) -> str | None:
        """What a worker must put right. `untracked` are the nested repositories that the tree does not name."""
        before, links = execution_work.links(self._git, start), execution_work.links(self._git, tree)
        found = self._loose(links, untracked).items()
        loose = [path for path, stamp in found if (path, stamp) not in self._excused.items()]
        if nested := [path for path in loose if path.endswith("/")]:
            return (
                f"git takes {listed(nested)} for a repository of its own, so the files there are not in the result. "
                "Delete its .git, and run git rm --cached on it if it was added; or ignore it; "
                "or clone it afresh with git submodule add"
            )
        if loose:
            return (
                f"uncommitted changes in a submodule are not in the result: {listed(loose)}. "
                "Commit and push them inside the submodule, or take them back"
            )
        moved = (path for path, commit in links.items() if commit != before.get(path))
        if stranded := [path for path in moved if not self._outlasts(path, links[path])]:
            return (
                f"the submodule {listed(stranded)} is at a commit that nobody else could fetch. "
                "Push that commit to the submodule's remote, or check out one that is there"
            )
        return None

    def _loose(self, links: Collection[str], untracked: Collection[str]) -> dict[str, object]:
        """Uncommitted files in submodules, with their signatures; and with a slash, folders that git passes over."""
        found: dict[str, object] = dict.fromkeys(untracked)
        for path in links:
            folder = self._git.directory / path
            if self._is_submodule(path):
                names = changes.uncommitted(self._git.at(folder))
                found |= {f"{path}/{name.rstrip('/')}": signature(folder / name) for name in names}
            elif folder.is_dir() and any(folder.iterdir()):
                found[f"{path}/"] = None
        return found

    def _outlasts(self, path: str, commit: str) -> bool:
        """Whether the commit is on the submodule's remote or in the user's copy, where a new workspace looks."""
        if self._is_submodule(path):
            here = self._git.at(self._git.directory / path)
            unpushed = here.attempt("rev-list", "--max-count=1", commit, "--not", "--remotes", "--")
            if not unpushed.returncode and not unpushed.stdout:
                return True
        users = self._workspace.checkout / path
        return (users / ".git").exists() and self._git.at(users).succeeds("cat-file", "-e", commit)

    def _is_submodule(self, path: str) -> bool:
        """git must not run in any other nested repository, whose settings can name programs and may be an agent's."""
        own = worktrees.git_directory_of(self._git.directory / path)
        return bool(own and own.resolve().is_relative_to(self._workspace.git_directory.resolve() / "modules"))
