"""Creating, adopting and comparing workspaces. Everything here blocks, and is safe to call from any thread."""

import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel

from minionry.config import UserConfig, user_config
from minionry.errors import Fault, MinionryError
from minionry.git import carrying, changes, repository, withholding, worktrees
from minionry.git.changes import FileChange
from minionry.git.run import Git
from minionry.git.trials import printable
from minionry.home import Home
from minionry.processes import Environment
from minionry.store.children import Children
from minionry.store.database import Store
from minionry.workspaces.checkpoints import Checkpoints
from minionry.workspaces.commands import Commands
from minionry.workspaces.directories import check_directory, patiently
from minionry.workspaces.environment import relocated, tool_variables
from minionry.workspaces.pool import PoolStatus
from minionry.workspaces.projects import Place, Projects
from minionry.workspaces.recipe import make_root
from minionry.workspaces.records import BRANCH_PREFIX, Project, Tree, Workspace, check_name, new_id, slug, unused_name
from minionry.workspaces.refusals import explained
from minionry.workspaces.registry import Registry
from minionry.workspaces.supply import Supply
from minionry.workspaces.trash import Entry, Trash
from minionry.workspaces.trees import Trees, leftovers_note


class NotedWorkspace(Workspace, frozen=True):
    """A workspace that has just been made or restored, with what its user should know."""

    notes: list[str]

    @staticmethod
    def of(workspace: Workspace, notes: list[str]) -> "NotedWorkspace":
        return NotedWorkspace(**dict(workspace), notes=[note.encode(errors="replace").decode() for note in notes])


class Diff(BaseModel):
    """A workspace's work, committed or not, since `base`."""

    base: str
    tree: str
    commits: int
    files: list[FileChange]
    notes: list[str] = []  # on work that it cannot show


@dataclass(frozen=True)
class Start:
    """What one or more new workspaces start from."""

    commit: str
    target: str | None
    work: carrying.Work | None = None  # the uncommitted work that they carry
    by_agent: bool = False  # that work may be an agent's

    @property
    def files(self) -> str | None:
        """The tree of that work."""
        return self.work.files if self.work else None


class Workspaces:
    def __init__(self, home: Home, store: Store, projects: Projects, children: Children) -> None:
        self.home = home
        self.projects = projects
        self.registry = Registry(store)
        self.commands = Commands(home, children)
        self.trees = Trees(home.root, self.commands, projects.may_tear_down)
        self.supply = Supply(home, projects, self.trees, self.settings, self.keep)
        self.trash = Trash(home, store, projects)
        self.checkpoints = Checkpoints(home.root, store)
        self._stranded: dict[tuple[str, str], str] = {}  # the commit, by project and branch

    def settings(self) -> UserConfig:
        return user_config(self.home.config)

    def start(
        self, place: Place, revision: str | None = None, onto: str | None = None, with_changes: bool = False
    ) -> Start:
        location = place.repository()
        commit = repository.resolve_commit(place.git, revision) if revision else place.head()
        if onto and onto not in repository.branches(place.git, onto):
            hint = "name a local branch; to create it: git branch NAME"
            raise MinionryError(f'there is no branch "{onto}" to land on', hint, Fault.INVALID)
        target = _recordable(onto or location.branch)
        if not with_changes:
            return Start(commit, target)
        if commit != location.head or location.top is None:
            message = "uncommitted changes can only be carried to a workspace that starts from the present HEAD"
            raise MinionryError(message, "leave out --from or --with-changes", Fault.INVALID)
        work = carrying.gather(place.git.at(location.top), location.git_directory, commit)
        return Start(commit, target, work, by_agent=place.top != place.checkout)

    def create(
        self, place: Place, start: Start, name: str | None = None, *, stem: str = "", avoid: Iterable[str] = ()
    ) -> NotedWorkspace:
        """Without a name it gets an unused one, made from `stem` if there is one."""
        project, most = place.project.id, self.settings().max_workspaces
        recipe = self.supply.recipe(project, place.checkout, start.commit)
        if recipe.config.worktrees_dir:
            with explained(recipe.layout.root):
                make_root(recipe)
        taken = self.branch_names(place.git).union(avoid) if stem and name is None else set()
        with self.registry.naming:
            if name is None:
                name = unused_name(stem or f"work-{secrets.token_hex(3)}", taken | self.registry.names(project))
            ports = self.registry.reserve(project, check_name(name), most, recipe.config.ports)
        try:
            branch, pool = BRANCH_PREFIX + name, self.supply.pool(project)
            self._take_back(place.git, project, branch)
            spare = pool.take(recipe, lambda: self._require_free(place.git, name))
            workspace = Workspace(
                id=spare.id,
                project=project,
                name=name,
                path=spare.path,
                git_directory=spare.git_directory,
                checkout=place.checkout,
                branch=branch,
                base=start.commit,
                target=start.target,
                ports=ports,
                created=time.time(),
            )
            git = recipe.git.at(spare.path)
            try:
                with explained(spare.git_directory):
                    spare.but(workspace=workspace).save()
                self._start_branch(git, project, branch, start.commit)
            except Exception:
                with suppress(OSError):
                    pool.give(spare.save())
                if (project, branch) in self._stranded:
                    self._take_back(place.git, project, branch)
                    raise
                self._require_free(place.git, name)
                raise
            try:
                left_out = carrying.lay_down(git, start.work) if start.work else []
                if start.files:
                    carried = repository.changed_paths(git, start.commit, start.files)
                    self.trees.catch_up(spare, recipe, carried, start.by_agent)
                self.registry.add(workspace, "workspace.created")
            except Exception:
                self._stranded[project, branch] = start.commit
                self.trees.destroy(spare, git)
                self._take_back(place.git, project, branch)
                raise
        finally:
            self.registry.release(project, name)
        assert spare.prepared is not None
        notes = [*recipe.included.notes, *spare.prepared.notes, *leftovers_note(spare.prepared)]
        notes += _naming("not carried, being unreadable or a repository of its own", left_out)
        return NotedWorkspace.of(workspace, notes)

    def warm(self, place: Place, claims: int = 0) -> PoolStatus:
        place.head()
        self.supply.look_again(place.checkout)
        return self.supply.pool(place.project.id).warm(place.checkout, claims)

    def adopt(self, place: Place, path: str, name: str | None = None, onto: str | None = None) -> NotedWorkspace:
        """List a worktree that somebody else made. It stays theirs."""
        settings = self.settings()
        home = place.git.environment.get("HOME")
        directory = check_directory(path, relative_to=place.directory, home=home, allowed_roots=settings.allowed_roots)
        theirs = self.projects.open(str(directory), place.git.environment)
        location, head, project = theirs.repository(), theirs.head(), theirs.project
        if location.top is None or location.git_directory == location.common_directory:
            hint = "adopt a worktree made with git worktree add; a minion can work here without that"
            raise MinionryError(f"{theirs.top} is the repository's main checkout", hint, Fault.INVALID)
        if (known := self.registry.holding(location.top)) and known.path == location.top:
            raise MinionryError(f'{known.path} is already the workspace "{known.name}"', "minionry workspace list")
        if worktrees.is_managed(location.git_directory):
            raise MinionryError(f"{location.top} is a spare, or another Minionry home's", "minionry workspace new")
        if place.project != project or place.top == location.top:
            place = self.projects.open(str(project.path))
        target, branch = self.start(place, head, onto).target, _recordable(location.branch)
        base = target and repository.merge_base(theirs.git, head, f"refs/heads/{target}")
        with self.registry.naming:
            name = name or unused_name(slug(location.top.name), self.registry.names(project.id))
            ports = self.registry.reserve(project.id, check_name(name), settings.max_workspaces, place.config.ports)
        workspace = Workspace(
            id=new_id(),
            project=project.id,
            name=name,
            path=location.top,
            git_directory=location.git_directory,
            checkout=place.checkout,
            branch=branch,
            base=base or head,
            target=target,
            ports=ports,
            adopted=True,
            created=time.time(),
        )
        try:
            self.registry.add(workspace, "workspace.adopted")
        finally:
            self.registry.release(project.id, name)
        return NotedWorkspace.of(workspace, [])

    def keep(self, project: str, tree: Tree) -> None:
        """List a tree that has our marker and somebody's work, but no record."""
        git = self.projects.git(project, tree.path)
        location, prepared = repository.locate(git), tree.prepared
        workspace = tree.workspace or Workspace(
            id=tree.id,
            project=project,
            name=f"found-{tree.id[:6]}",
            path=tree.path,
            git_directory=tree.git_directory,
            checkout=prepared.checkout if prepared else self.projects.get(project).path,
            branch=None,
            base=prepared.commit if prepared else (location and location.head) or "HEAD",
            target=None,
            ports=[],
            created=time.time(),
        )
        with self.registry.naming:
            name = unused_name(workspace.name, self.registry.names(project))
            update = {"name": name, "project": project, "git_directory": tree.git_directory}
            workspace = workspace.model_copy(update=update)
            tree.but(workspace=workspace).save()
            self.registry.add(workspace, "workspace.found")

    def is_present(self, workspace: Workspace) -> bool:
        """Whether the folder is there and is still this worktree. If not, git would act on a repository above it."""
        return (
            not workspace.path.is_symlink()
            and worktrees.git_directory_of(workspace.path) == workspace.git_directory
            and workspace.git_directory.is_dir()
        )

    def git(self, workspace: Workspace) -> Git:
        if not patiently(workspace.path, lambda: self.is_present(workspace)):
            state = "is no longer its git worktree" if workspace.path.exists() else "is missing"
            raise MinionryError(
                f'the folder of workspace "{workspace.name}" {state}: {workspace.path}',
                "mount its disk; if the repository has moved: minionry down, and go on there; "
                f"else: minionry workspace remove {workspace.name} --force",
            )
        return self.projects.git(workspace.project, workspace.path)

    def environment(self, workspace: Workspace, base: Environment) -> Environment:
        """The environment of a process that works in a workspace."""
        tools = {} if workspace.adopted else tool_variables(workspace.path)
        return {**relocated(base, workspace.checkout, workspace.path), **tools, **workspace.variables()}

    def diff(self, workspace: Workspace) -> Diff:
        git = self.git(workspace)
        base = repository.fork_point(git, workspace.base, workspace.target)
        tree, unreadable = withholding.snapshot(git, workspace.git_directory, with_hidden=True)
        notes = _naming("not shown, being unreadable", unreadable)
        notes += _naming("not shown until it is committed there: work in a submodule", changes.dirty_submodules(git))
        notes += _naming(
            "will not land, being hidden from git status", changes.hidden_edits(git, workspace.git_directory)
        )
        commits = repository.count_commits(git, base)
        return Diff(base=base, tree=tree, commits=commits, files=changes.file_changes(git, base, tree), notes=notes)

    def patch(self, workspace: Workspace, diff: Diff, binary: bool) -> bytes:
        """The notes come first, where `git apply` skips them."""
        preamble = "".join(f"# {note}\n" for note in diff.notes).encode()
        return preamble + changes.patch(self.projects.git(workspace.project), diff.base, diff.tree, binary)

    def expire(self, project: Project) -> None:
        """Delete what is older than trash_days. A workspace's checkpoints last as long as it or its trash entry."""
        days = self.settings().trash_days
        self.trash.expire(project.id, days)
        if project.git_directory and project.git_directory.is_dir():
            entries = filter(None, (Entry.load(row.folder) for row in self.trash.rows(project.id)))
            kept = [*self.registry.all(project.id), *(entry.workspace for entry in entries)]
            self.checkpoints.expire(self.projects.git(project.id), days, [workspace.path for workspace in kept])

    def branch_names(self, git: Git) -> set[str]:
        """The names that a branch below minionry/ already has or blocks."""
        refs = repository.list_refs(git, f"refs/heads/{BRANCH_PREFIX}")
        return {ref.split("/")[3] for ref in refs}

    def _start_branch(self, git: Git, project: str, branch: str, commit: str) -> None:
        try:
            worktrees.start_branch(git, branch)
        except MinionryError as error:
            if error.fault is Fault.NO_SPACE:  # git makes the branch first, and then moves HEAD
                self._stranded[project, branch] = commit
            raise

    def _take_back(self, git: Git, project: str, branch: str) -> None:
        """Delete the branch of a creation that failed. On a full disk that can fail too, until the next try."""
        commit = self._stranded.get((project, branch))
        if commit and (
            repository.delete_branch(git, branch, commit)
            or repository.find_commit(git, f"refs/heads/{branch}") != commit
        ):
            del self._stranded[project, branch]

    def _require_free(self, git: Git, name: str) -> None:
        folder = BRANCH_PREFIX.rstrip("/")
        refs = repository.list_refs(git, f"refs/heads/{BRANCH_PREFIX}{name}", f"refs/heads/[{folder[0]}]{folder[1:]}")
        if refs == [f"refs/heads/{folder}"]:
            message = f'a branch named "{folder}" leaves git no room for {BRANCH_PREFIX}{name}'
            raise MinionryError(message, f"git branch --move {folder} {folder}-old")
        if refs:
            raise MinionryError(
                f'the name "{name}" is in use by the branch {refs[0].removeprefix("refs/heads/")}',
                f"choose another name, or bring a removed workspace back: minionry workspace restore {name}",
            )


def _naming(what: str, paths: list[str]) -> list[str]:
    names = ", ".join(printable(path).replace("\n", "\\n") for path in paths[:5]) + " and more" * (len(paths) > 5)
    return [f"{what}: {names}"] if paths else []


def _recordable(branch: str | None) -> str | None:
    if branch and (shown := printable(branch)) != branch:
        raise MinionryError(f"the name of the branch {shown} is not UTF-8", "git branch --move NEW-NAME", Fault.INVALID)
    return branch
