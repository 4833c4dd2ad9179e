"""A scratch installation to measure, and the arithmetic of a report."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import psutil
from playwright.sync_api import Browser, sync_playwright

CACHE = Path(__file__).resolve().parents[1] / ".tools/benchmarks"
MINIONRY = str(Path(sys.executable).with_name("minionry"))
STAND_IN = json.dumps([sys.executable, "-IS", str(CACHE.parents[1] / "tests/support/stand_in_agent.py")])
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_CERTIFICATES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")


class Bench:
    """Its own HOME and MINIONRY_HOME, on the same disk as the cached trees."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.home = root / "minionry"
        programs = [shutil.which(name) for name in ("git", "uv", "node", "npm", "tmux")]
        folders = [*(os.path.dirname(program) for program in programs if program), "/usr/bin", "/bin"]
        self.env = {
            "PATH": os.pathsep.join(dict.fromkeys(folders)),
            "HOME": str(root / "user"),
            "LANG": "C.UTF-8",
            "MINIONRY_HOME": str(self.home),
            "MINIONRY_PORT": "0",
            **{name: os.environ[name] for name in _CERTIFICATES if name in os.environ},
        }
        (root / "user").mkdir()
        settings = "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n[init]\ndefaultBranch = main\n"
        (root / "user/.gitconfig").write_text(settings)

    def run(self, where: Path, *command: str | Path) -> str:
        result = subprocess.run(command, cwd=where, env=self.env, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"{command} failed:\n{result.stdout}{result.stderr}")
        return result.stdout

    def at_once(self, where: Path, commands: list[list[str]]) -> int:
        """Run them all at the same time, and count the failures."""
        quiet = subprocess.DEVNULL
        started = [subprocess.Popen(each, cwd=where, env=self.env, stdout=quiet, stderr=quiet) for each in commands]
        return sum(process.wait() != 0 for process in started)

    def minionry(self, where: Path, *arguments: str) -> Any:
        return json.loads(self.run(where, MINIONRY, *arguments, "--json"))

    def http(self) -> httpx.Client:
        address = self.minionry(self.root, "up", "--no-browser")
        headers = {"Authorization": f"Bearer {address['token']}"}
        return httpx.Client(base_url=address["url"], headers=headers, timeout=600, trust_env=False)

    def daemon(self) -> psutil.Process:
        return psutil.Process(self.minionry(self.root, "up", "--no-browser")["pid"])

    def clone(self, source: Path, name: str, settings: str = "") -> Path:
        """A clone with these project settings, whose index git can trust."""
        self.run(self.root, "git", "clone", "--quiet", source, name)
        self.configure(self.root / name, settings)
        time.sleep(1)
        self.run(self.root / name, "git", "status")
        return self.root / name

    def configure(self, repository: Path, settings: str) -> None:
        (repository / ".minionry").mkdir(exist_ok=True)
        (repository / ".minionry/.gitignore").write_text("*\n")
        (repository / ".minionry/config.toml").write_text(settings)

    def small_repository(self, name: str) -> Path:
        path = self.root / name
        path.mkdir()
        for number in range(20):
            (path / f"file{number}.txt").write_text(f"{number}\n")
        self.run(path, "sh", "-c", "git init -q && git add -A && git commit -qm Start")
        return path


@contextmanager
def bench() -> Iterator[Bench]:
    CACHE.mkdir(parents=True, exist_ok=True)
    # Outside this repository, which tools would otherwise find above them.
    with tempfile.TemporaryDirectory(prefix="minionry-bench-") as folder:
        scratch = Bench(Path(folder).resolve())
        try:
            yield scratch
        finally:
            scratch.minionry(scratch.root, "down")


@contextmanager
def chromium(scratch: Bench) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_OFFLINE, env={**scratch.env})


class Timings:
    """Seconds by name. Contestants take turns, so that a busy moment hits them all."""

    def __init__(self) -> None:
        self._samples: dict[str, list[float]] = {}

    @contextmanager
    def of(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._samples.setdefault(name, []).append(time.perf_counter() - began)

    def __getitem__(self, name: str) -> float:
        return statistics.median(self._samples[name])

    def compare(self, ours: str, theirs: str) -> None:
        ratio = self[theirs] / self[ours]
        print(f"| {ours} | {ms(self[ours])} | {theirs} | {ms(self[theirs])} | {ratio:.{2 if ratio < 10 else 0}f}x |")


def heading(title: str) -> None:
    print(f"\n{title}\n\n| Minionry | Median | Baseline | Median | Faster by |\n|---|---|---|---|---|", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.02 else 0}f} ms"


def cpu_seconds(process: psutil.Process) -> float:
    """Its own and its finished children's."""
    return sum(process.cpu_times()[:4])


def megabytes(process: psutil.Process) -> float:
    return process.memory_info().rss / 1e6


def choose(parts: dict[str, Callable[..., None]]) -> list[Callable[..., None]]:
    """The parts named on the command line, or all."""
    return [part for name, part in parts.items() if name in sys.argv or not parts.keys() & set(sys.argv)]
