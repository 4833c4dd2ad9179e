"""What `minionry init` proposes for a project, from the files at its top."""

import json
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from minionry.config import PROJECT_CONFIG
from minionry.git import repository
from minionry.git.run import Git
from minionry.workspaces.includes import PATTERNS_FILE
from minionry.workspaces.refusals import explained

_LOCAL_FILES = (".env", ".env.*", ".envrc", ".npmrc", ".dev.vars")
_DEVELOPMENT = ("dev", "test", "tests", "testing")


class Proposal(BaseModel):
    kinds: list[str]
    setup: str
    check: str
    include: list[str]
    files: dict[str, str]  # the text of each file that the project does not have yet


@dataclass
class _Commands:
    kind: str
    setup: list[str]
    check: list[str] = field(default_factory=list)


def propose(git: Git) -> Proposal:
    """`git` is at the top of the user's checkout."""
    top = git.directory
    found = [commands for detect in (_python, _node, _cargo, _go) if (commands := detect(top))]
    setup = " && ".join(step for commands in found for step in commands.setup)
    check = " && ".join(step for commands in found for step in commands.check)
    present = {pattern: [path.name for path in top.glob(pattern) if path.is_file()] for pattern in _LOCAL_FILES}
    ignored = repository.ignored(git, [".env", *(name for names in present.values() for name in names)])
    include = [pattern for pattern, names in present.items() if ignored.intersection([pattern, *names])]
    texts = {
        str(PROJECT_CONFIG): (
            "# Runs in each workspace before anybody works there.\n"
            f"setup = {json.dumps(setup, ensure_ascii=False)}\n"
            "# Says whether a workspace's work is good.\n"
            f"check = {json.dumps(check, ensure_ascii=False)}\n"
        ),
        PATTERNS_FILE: "".join(
            f"{line}\n" for line in ("# Ignored files to copy into each workspace, as in .gitignore.", *include)
        ),
    }
    files = {name: text for name, text in texts.items() if not (top / name).exists()}
    return Proposal(kinds=[commands.kind for commands in found], setup=setup, check=check, include=include, files=files)


def write(top: Path, proposal: Proposal) -> None:
    for name, text in proposal.files.items():
        with explained(top):
            (top / name).parent.mkdir(exist_ok=True)
            with (top / name).open("x", encoding="utf-8") as file:
                file.write(text)


def _text(path: Path) -> str:
    """A proposal only searches these files for words, so one that is odd is no reason to refuse."""
    try:
        content = path.read_bytes() if path.is_file() else b""
    except OSError:
        return ""
    return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")


def _table(document: object, *keys: str) -> dict[str, object]:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def _python(top: Path) -> _Commands | None:
    text = _text(top / "pyproject.toml")
    try:
        project = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        project = {}
    requirements = sorted(path.name for path in top.glob("*requirements*.txt") if re.fullmatch(r"[\w.-]+", path.name))
    extras = [name for name in _DEVELOPMENT if name in _table(project, "project", "optional-dependencies")]
    mentions = text + "".join(_text(top / name) for name in (*requirements, "setup.cfg", "setup.py"))
    tests = "pytest -q" if "pytest" in mentions else "unittest discover" if any(top.glob("test*")) else None
    if (top / "uv.lock").exists() or "uv" in _table(project, "tool"):
        frozen = " --frozen" if (top / "uv.lock").exists() else ""
        sync = f"uv sync{frozen}" + "".join(f" --extra {name}" for name in extras)
        return _Commands("uv", [sync], [f"uv run --no-sync python -m {tests}"] if tests else [])
    wanted = [f"-r {name}" for name in requirements if "doc" not in name]
    if "project" in project or "build-system" in project or (top / "setup.py").exists():
        wanted.append(f"-e '.[{','.join(extras)}]'" if extras else "-e .")
    if not wanted:
        return None
    setup = ["python3 -m venv .venv", "echo '*' > .venv/.gitignore", f".venv/bin/pip install -q {' '.join(wanted)}"]
    return _Commands("pip", setup, [f".venv/bin/python -m {tests}"] if tests else [])


def _node(top: Path) -> _Commands | None:
    if not (top / "package.json").exists():
        return None
    text = _text(top / "package.json")
    has_tests = re.search(r'"test"\s*:\s*"', text) and "no test specified" not in text
    if (top / "pnpm-lock.yaml").exists():
        kind, setup = "pnpm", "pnpm install --frozen-lockfile"
    elif (top / "yarn.lock").exists():
        kind, setup = "yarn", "yarn install --frozen-lockfile"
    elif (top / "package-lock.json").exists() or (top / "npm-shrinkwrap.json").exists():
        kind, setup = "npm", "npm ci"
    else:
        kind, setup = "npm", "npm install --no-package-lock"
    return _Commands(kind, [setup], [f"{kind} test"] if has_tests else [])


def _cargo(top: Path) -> _Commands | None:
    return _Commands("Cargo", ["cargo fetch"], ["cargo test"]) if (top / "Cargo.toml").exists() else None


def _go(top: Path) -> _Commands | None:
    return _Commands("Go", ["go mod download"], ["go test ./..."]) if (top / "go.mod").exists() else None
