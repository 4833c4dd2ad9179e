"""A user of Minionry, with a home, a git identity and a daemon that have nothing of this machine's."""

import itertools
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import psutil

from minionry.cli.client import running_daemon
from minionry.home import Home
from tests.support.machine import eventually, need

GIT_CONFIG = "[user]\nname = Tester\nemail = tester@example.com\n[init]\ndefaultBranch = trunk\n"
FILES = {"README.md": "hello\n", "src/app.py": "print('app')\n", ".gitignore": ".env\n*.log\nignored/\n"}
_SECONDS = itertools.count(1_600_000_000)


def unprivileged():
    """root ignores permissions, which would hide what happens to everybody else."""
    if os.geteuid():
        return []
    return [need("setpriv"), "--bounding-set=-dac_override,-dac_read_search,-fowner"]


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def contents(root):
    """Every name below a folder, with its mode and its bytes or its link."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(root))] = (stat.filemode(mode), content)
    return found


class User:
    def __init__(self, root):
        self.root = root
        self.home = root / "minionry-home"
        programs = [Path(sys.executable).parent, Path(shutil.which("git")).parent, "/usr/bin", "/bin"]
        self.env = {
            "PATH": os.pathsep.join(map(str, dict.fromkeys(programs))),
            "HOME": str(root / "user"),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "MINIONRY_HOME": str(self.home),
            "MINIONRY_PORT": "0",
        }
        write(root, {"user/.gitconfig": GIT_CONFIG})

    def configure(self, text):
        write(self.home, {"config.toml": text})

    def command(self, *arguments):
        return [*unprivileged(), str(Path(sys.executable).with_name("minionry")), *map(str, arguments)]

    def at(self, path):
        return Folder(self, Path(path))

    def repository(self, path, files=FILES):
        path.mkdir(parents=True, exist_ok=True)
        folder = self.at(path)
        folder.git("init", "--quiet")
        if files:
            folder.commit(files)
        return folder

    def daemon(self):
        """The address of the running daemon, or None."""
        return running_daemon(Home(str(self.home)))

    def http(self):
        address = self.at(self.root).json("up", "--no-browser")
        headers = {"Authorization": f"Bearer {address['token']}"}
        return httpx.Client(base_url=address["url"], headers=headers, timeout=60, trust_env=False)

    def kill_daemon(self):
        process = psutil.Process(self.daemon().pid)
        process.send_signal(signal.SIGKILL)
        eventually(lambda: self.daemon() is None)

    def close(self):
        if not self.daemon() and (self.home / "daemon.json").exists():
            self.at(self.root).ok("up", "--no-browser")  # which ends whatever a killed daemon left running
        if self.daemon():
            self.at(self.root).ok("down")
        log = self.home / "logs/daemon.log"
        assert not log.exists() or "Traceback" not in log.read_text(), log.read_text()


class Command(subprocess.Popen):
    def __exit__(self, kind, *rest):
        if kind:
            self.kill()  # or a failed test would wait for it
        super().__exit__(kind, *rest)


class Folder:
    """A directory in which the user types commands."""

    def __init__(self, user, path):
        self.user = user
        self.path = path

    def __truediv__(self, name):
        return self.path / name

    def start(self, *arguments, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        environment = self.user.env | (env or {})
        options = pipes | {"errors": "replace"} | options
        return Command(self.user.command(*arguments), cwd=self.path, env=environment, **options)

    def run(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            stdout, stderr = process.communicate(timeout=90)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def ok(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 0, f"{result.stdout}\n{result.stderr}"
        return result

    def json(self, *arguments, **options):
        return json.loads(self.ok(*arguments, "--json", **options).stdout)

    def fails(self, *arguments, **options):
        """The error that the command shows."""
        result = self.run(*arguments, **options)
        assert result.returncode == 1, f"{result.stdout}\n{result.stderr}"
        assert "error: " in result.stderr and "\nhint:  " in result.stderr, result.stderr
        assert "Traceback" not in result.stderr and "unexpected" not in result.stderr, result.stderr
        return result.stderr

    def sh(self, script, check=True):
        return self._output(["sh", "-ec", script], check)

    def git(self, *arguments, check=True):
        return self._output(["git", *map(str, arguments)], check)

    def write(self, files):
        write(self.path, files)

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "--quiet", "--message", message)
        return self.head()

    def head(self):
        return self.git("rev-parse", "HEAD")

    def configure(self, text, trust=True):
        """Write the project's settings, kept out of git."""
        self.write({".minionry/config.toml": text, ".minionry/.gitignore": "*\n"})
        if trust:
            self.ok("trust", "--yes")

    def workspace(self, *arguments, **options):
        """Make a workspace, and go there."""
        made = self.json("workspace", "new", *arguments, **options)
        folder = self.user.at(made["path"])
        folder.made = made
        return folder

    def worktrees(self):
        lines = self.git("worktree", "list", "--porcelain").split("\n")
        return [Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")]

    def spares(self):
        claimed = {Path(workspace["path"]) for workspace in self.json("workspace", "list")}
        return [path for path in self.worktrees()[1:] if path not in claimed]

    def _output(self, command, check):
        # Or two commits of the same change would be one commit, but only when made within the same second.
        environment = {"GIT_AUTHOR_DATE": f"{next(_SECONDS)} +0000"} | self.user.env
        result = subprocess.run(command, cwd=self.path, env=environment, capture_output=True, stdin=subprocess.DEVNULL)
        assert not check or result.returncode == 0, result.stderr.decode(errors="replace")
        return os.fsdecode(result.stdout).removesuffix("\n")
