"""Where one installation keeps its files. The CLI imports this on every run, so it uses plain strings."""

import os


class Home:
    """The folder named by MINIONRY_HOME, or else the platform's per-user folders."""

    def __init__(self, folder: str | None = None) -> None:
        if folder := folder or os.environ.get("MINIONRY_HOME"):
            self.root = settings = os.path.realpath(os.path.expanduser(folder))
        else:
            import platformdirs

            self.root = os.path.realpath(platformdirs.user_data_dir("minionry"))
            settings = platformdirs.user_config_dir("minionry")
        self.config = os.path.join(settings, "config.toml")
        self.database = os.path.join(self.root, "minionry.db")
        self.lock = os.path.join(self.root, "daemon.lock")
        self.token = os.path.join(self.root, "token")
        self.address = os.path.join(self.root, "daemon.json")
        self.log = os.path.join(self.root, "logs", "daemon.log")
        # In a container, what people open must be where the host can see it.
        mounted = os.environ.get("WORKSPACE_ROOT", "").strip()
        visible = os.path.join(os.path.realpath(mounted), ".minionry") if mounted else self.root
        self.worktrees = os.path.join(visible, "worktrees")
        self.scratch = os.path.join(visible, "scratch")
        self.trash = os.path.join(self.root, "trash")

    def create(self) -> None:
        os.makedirs(self.root, mode=0o700, exist_ok=True)
        os.makedirs(os.path.dirname(self.log), mode=0o700, exist_ok=True)
