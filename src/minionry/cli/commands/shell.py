"""`minionry shell-init` and `minionry cd`."""

import os
import sys
from argparse import Namespace

from minionry.cli import completion
from minionry.cli.client import Client, quoted
from minionry.cli.command import Result, argument, command
from minionry.errors import MinionryError


@command("shell-init", argument("shell", choices=completion.SHELLS))
def shell_init(args: Namespace, client: Client) -> Result:
    """Print the script that gives a shell completion and `minionry cd`. End ~/.bashrc or ~/.zshrc with
    eval "$(minionry shell-init bash)", or zsh; and config.fish with: minionry shell-init fish | source"""
    from importlib.resources import files

    parts = ["init.fish"] if args.shell == "fish" else ["cd.sh", f"init.{args.shell}"]
    script = "\n".join(files(completion).joinpath(part).read_text() for part in parts).rstrip()
    return Result({"script": script}, script)


@command("cd", argument("name", nargs="?", metavar="NAME", help="a workspace (default: the project's checkout)"))
def cd(args: Namespace, client: Client) -> Result:
    """Go to a workspace, or back to the project. It needs the shell function from `minionry shell-init`."""
    if sys.stdout.isatty() and not args.json:  # the function would have taken the output
        message = "only a shell can change its own directory, and this one lacks Minionry's function"
        raise MinionryError(message, "minionry shell-init --help")
    if args.name is None:
        path = _checkout(client)
    else:
        path = client.get(f"/api/workspaces/{quoted(args.name)}", project=client.project)["path"]
    if not os.path.isdir(path):
        raise MinionryError(f"{path} is not a folder on this machine", "minionry status")
    return Result({"path": path}, path)


def _checkout(client: Client) -> str:
    """The one that the current workspace was made from, since a project can have several."""
    here = os.path.realpath(os.path.expanduser(client.project)) + "/"
    for workspace in client.get("/api/workspaces", project=client.project):
        if here.startswith(f"{workspace['path']}/"):
            return str(workspace["checkout"])
    return str(client.post("/api/projects")["path"])
