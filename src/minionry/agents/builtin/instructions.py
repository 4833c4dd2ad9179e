"""What the model is told before the conversation."""

import os
from contextlib import suppress
from pathlib import Path

from minionry import sandbox
from minionry.agents.builtin.context import clip
from minionry.agents.builtin.folder import Folder, ToolError
from minionry.agents.builtin.workbench import Workbench
from minionry.agents.turn import sendable

_OPENING = "You are a coding agent, working for a programmer.\nWorking directory: {directory}\n"
_WITH_TOOLS = (
    "Do the task with your tools, and keep going until it is finished. Paths are relative to the working directory, "
    "and must stay inside it. Read a file before you change it, change only what the task needs, and check your work "
    "by running it where you can. End with a short account of what you did, and of anything that failed."
)
_WITHOUT_TOOLS = "You have no tools here: you cannot read or change files, or run anything."
_SANDBOX = (
    "Commands run in a sandbox, {network} the network. They can write to the working directory and commit on the "
    "present branch. $TMPDIR is new for each command. Ignore the empty, read-only folders that they see at "
    "names such as .claude. If the sandbox blocks something that the task needs, tell the user."
)


def instructions(bench: Workbench) -> str:
    """Blocks. It is made anew for each turn, so that a change to AGENTS.md applies."""
    launch, root = bench.launch, bench.folder.root
    paragraphs = [_OPENING.format(directory=root) + (_WITH_TOOLS if launch.tools else _WITHOUT_TOOLS)]
    if launch.tools and sandbox.available(bench.environment, root):
        paragraphs.append(_SANDBOX.format(network="with" if bench.settings.sandbox_network else "without"))
    folders = _from_the_top(root) if launch.git_directories else [root]
    project = bench.folder if folders[0] == root else Folder(folders[0], launch.home)
    for path in (folder / "AGENTS.md" for folder in folders):
        # As for the tools, a link in its place must not bring in a file from elsewhere.
        with suppress(OSError, ToolError):
            if os.path.lexists(path):
                text = "\n".join(project.read(project.locate(str(path))).lines)
                paragraphs.append(f"The project's instructions, from {path}:\n{clip(text, bench.limit)}")
    return sendable("\n\n".join(filter(None, (*paragraphs, launch.instructions))))


def _from_the_top(directory: Path) -> list[Path]:
    """The folders from the top of the checkout down to the directory."""
    upward = [directory, *directory.parents]
    top = next((index for index, folder in enumerate(upward) if os.path.lexists(folder / ".git")), 0)
    return upward[top::-1]
