"""The public projects that the benchmarks run on, and the peer. Each is fetched once."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import CACHE

_COMMIT = (
    "git init -q -b main && git add -Af && "
    "git -c user.name=Bench -c user.email=bench@example.com -c gc.auto=0 commit -qm Start && git gc -q"
)
_PIP = "uv tool run -q pip download -q --no-deps"
_UNPACK = "tar xzf ./*gz --strip-components=1 && rm ./*gz"

_RECIPES = {
    "django": f"{_PIP} django==5.2 && {sys.executable} -m zipfile -e *.whl . && rm *.whl",
    "ansible": f"{_PIP} ansible==10.7.0 && {sys.executable} -m zipfile -e *.whl . && rm *.whl",
    "flask": f"{_PIP} --no-binary flask flask==3.1.2 && {_UNPACK} && echo __pycache__ > .gitignore",
    "mcp": f"{_PIP} --no-binary mcp mcp==1.20.0 && {_UNPACK}",
    "fastify": (
        f"npm pack --silent fastify@5.6.1 && {_UNPACK} && echo node_modules > .gitignore && "
        "npm install --silent --package-lock-only --ignore-scripts"
    ),
    # Debian's linux-source-6.1 package. Its .gitignore hides every new file.
    "linux": r"tar xf /usr/src/linux-source-6.1.tar.xz --strip-components=1 && sed -i '\|^/\*$|d' .gitignore",
}


def repository(name: str) -> Path:
    path, draft = CACHE / name, CACHE / f"{name}.draft"
    if not path.exists():
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        subprocess.run(f"{_RECIPES[name]} && {_COMMIT}", shell=True, cwd=draft, check=True)
        draft.rename(path)
    return path


def warmtree() -> Path:
    """It needs Python 3.12. Its bytecode is compiled, as ours is."""
    program = CACHE / "warmtree/bin/warmtree"
    if not program.exists():
        install = "uv pip install -q --compile-bytecode -p warmtree warmtree==0.9.0"
        subprocess.run(f"uv venv -q -p '>=3.12' warmtree && {install}", shell=True, cwd=CACHE, check=True)
    return program
