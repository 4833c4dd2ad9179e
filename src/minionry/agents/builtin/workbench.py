"""What the tools of one turn work with. Nothing here is shared with another conversation."""

from dataclasses import dataclass

from minionry.agents.builtin.folder import Folder
from minionry.agents.protocol import Launch
from minionry.config import UserConfig
from minionry.processes import Environment


@dataclass(frozen=True)
class Workbench:
    launch: Launch
    settings: UserConfig
    folder: Folder
    environment: Environment  # for commands: without the model's key
    limit: int  # the characters that one result may take
