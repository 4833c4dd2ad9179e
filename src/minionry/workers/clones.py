"""A worker's own clone of each project. Everything here blocks."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from minionry.config import PROJECT_CONFIG
from minionry.files import write_atomically
from minionry.git import repository, travel
from minionry.git.run import Git
from minionry.git.travel import Remote
from minionry.store.grants import Grants
from minionry.workflows.journal import Journal
from minionry.workflows.records import REFS, Execution, Job
from minionry.workspaces.records import Project
from minionry.workspaces.service import Workspaces


class Clones:
    def __init__(self, workspaces: Workspaces, shared_grants: Grants, say: Callable[[str], None]) -> None:
        self._say = say
        self._workspaces = workspaces
        self._projects = workspaces.projects
        self._shared_grants = shared_grants
        self._root = Path(workspaces.home.root, "clones")
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._seen: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)  # addresses, and commits checked out

    def projects(self) -> dict[str, Project]:
        """By the id that the daemon has for each."""
        return {each.path.name: each for each in self._projects.all() if each.path.parent == self._root}

    def remote(self, execution: Execution) -> Remote:
        """`execution` is as the daemon has it."""
        folder = self._root / execution.project
        git = Git(folder, self._projects.environment(None)).with_variables(GIT_CEILING_DIRECTORIES=str(self._root))
        return Remote(git, "origin", folder / ".git")

    def prepare(self, execution: Execution, job: Job) -> Execution:
        """Get the job's commits, and the user's settings and approvals. Returns the execution as it is run here."""
        remote, setting = self.remote(execution), execution.setting
        git, base, address = remote.git, setting.base or "", setting.address or ""
        with self._locks[execution.project]:
            if not remote.common_directory.is_dir() or (address, base) not in self._seen[execution.project]:
                travel.make_clone(git, address, base)
                remote.fetch({base: job.refs[base]}, with_tags=True)
                remote.require_right_to_push(base, job.refs[base])  # before any work is done in vain
                travel.check_out(git, base)
                if not self._seen[execution.project]:
                    self._say(f"Its clone of {address} is {git.directory}")
                self._seen[execution.project].add((address, base))
            project = self._projects.register(git.directory, remote.common_directory).id
            _write_settings(git.directory / PROJECT_CONFIG, job)
            if (grants := self._shared_grants.of(execution.project)) != self._projects.grants.of(project):
                self._projects.grants.replace(project, grants)
                self._workspaces.supply.look_again(git.directory)
            remote.fetch(job.refs)
        here = setting.model_copy(update={"directory": git.directory, "target": None, "remote": None})
        return execution.model_copy(update={"project": project, "setting": here, "cancelling": False, "notes": []})

    def expire(self, journal: Journal) -> None:
        """The refs of an execution, with its interrupted attempts, last as long as the trash does."""
        oldest = time.time() - self._workspaces.settings().trash_days * 86_400
        for project in self.projects().values():
            git = self._projects.git(project.id)
            refs = {ref: ref.split("/")[3] for ref in repository.list_refs(git, REFS)} if git.directory.is_dir() else {}
            found = filter(None, map(journal.find, set(refs.values())))
            kept = {each.id for each in found if each.ended is None or each.ended > oldest}
            repository.delete_refs(git, [ref for ref, execution in refs.items() if execution not in kept])


def _write_settings(path: Path, job: Job) -> None:
    """TOML takes these values as JSON writes them."""
    text = "".join(f"{key} = {json.dumps(each, ensure_ascii=False)}\n" for key, each in job.config.items())
    if path.parent.is_symlink():
        path.parent.unlink()
    path.parent.mkdir(exist_ok=True)
    if not path.exists() or path.read_bytes() != text.encode():
        write_atomically(path, text)
