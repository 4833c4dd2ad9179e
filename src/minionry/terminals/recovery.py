"""Finding terminals that run but have no record: the database was lost, or the daemon died while making one."""

import logging
from collections.abc import Collection, Iterator
from pathlib import Path

from minionry.errors import MinionryError
from minionry.terminals import programs, tmux
from minionry.terminals.records import Label, Terminal
from minionry.workspaces.records import Tree
from minionry.workspaces.service import Workspaces

_log = logging.getLogger(__name__)


def unrecorded(workspaces: Workspaces, folder: Path, recorded: Collection[str]) -> Iterator[Terminal]:
    """With the records intact, this runs no process."""
    for socket in sorted(folder.iterdir()):
        if socket.name in recorded or not socket.is_socket():
            continue
        try:
            server = tmux.Server(tmux.find(workspaces.projects.environment(None)), folder, socket.name)
            label, pid = server.label(), server.pane().pid
            workspaces.projects.register(label.project.path, label.project.git_directory)
            _list_workspace(workspaces, label)
        except tmux.Gone:
            socket.unlink(missing_ok=True)
        except (MinionryError, OSError, ValueError) as error:
            _log.warning("cannot recover the terminal at %s: %s", socket, error)
        else:
            yield label.terminal.model_copy(update={"pid": pid, "started": programs.start_time(pid) or 0})


def _list_workspace(workspaces: Workspaces, label: Label) -> None:
    """Before the workspaces' own recovery, which would take an untouched one for an orphan and remove it."""
    if label.git_directory is None or workspaces.registry.find(None, label.terminal.workspace or ""):
        return
    tree = Tree.load(label.git_directory, workspaces.home.root)
    if tree and tree.workspace and tree.path.is_dir():
        project = workspaces.projects.register(tree.workspace.checkout, label.git_directory.parents[1])
        workspaces.keep(project.id, tree)
