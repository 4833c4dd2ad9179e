"""Where package managers write. Installing uses the real places, because what it installs may point into them."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from minionry.processes import Environment
from minionry.sandbox.rules import Rules, user_home


def private(temporary: Path) -> dict[str, str]:
    """These programs refuse to run, even offline, without a cache that they can write to."""
    return {name: str(temporary / ".cache" / name.lower()) for name in ("UV_CACHE_DIR", "GOCACHE", "npm_config_cache")}


def share(rules: Rules, environment: Environment) -> dict[str, str]:
    """Open the caches, but not the settings and programs beside them. Returns the variables that this takes."""

    def place(default: Path, *names: str) -> Path:
        given = (environment.get(name, "") for name in names)
        return next((Path(text) for text in given if os.path.isabs(text)), default)

    home, mac = user_home(environment), sys.platform == "darwin"
    xdg_cache, data = place(home / ".cache", "XDG_CACHE_HOME"), place(home / ".local/share", "XDG_DATA_HOME")
    cache = home / "Library/Caches" if mac else xdg_cache
    cargo = place(home / ".cargo", "CARGO_HOME")
    go = Path(str(place(home / "go", "GOPATH")).split(os.pathsep)[0])
    pythons = place(data / "uv/python", "UV_PYTHON_INSTALL_DIR")
    pnpm = place(home / "Library/pnpm" if mac else data / "pnpm", "PNPM_HOME")
    store = place(pnpm / "store", "pnpm_config_store_dir", "npm_config_store_dir")
    folders = {
        "uv": [place(xdg_cache / "uv", "UV_CACHE_DIR"), pythons],
        "python3": [place(cache / "pip", "PIP_CACHE_DIR")],
        "npm": [place(home / ".npm", "npm_config_cache", "NPM_CONFIG_CACHE"), cache / "node-gyp"],
        "pnpm": [store, cache / "pnpm"],
        "corepack": [place(xdg_cache / "node/corepack", "COREPACK_HOME")],
        "yarn": [place(cache / "yarn", "YARN_CACHE_FOLDER"), home / ".yarn/berry"],
        "cargo": [cargo / "registry", cargo / "git"],
        "go": [place(go / "pkg/mod", "GOMODCACHE"), go / "pkg/sumdb", place(cache / "go-build", "GOCACHE")],
    }
    for program, paths in folders.items():
        installed = shutil.which(program, path=environment.get("PATH", os.defpath))
        for path in paths:
            if installed:
                with suppress(OSError):  # the package manager will say so, if it matters
                    path.mkdir(parents=True, exist_ok=True)
            rules.widen(path)
    for lock in (".package-cache", ".package-cache-mutate"):
        rules.widen(cargo / lock)
    # It may add a Python, but not change one that other programs run on.
    rules.protect(*(path for path in pythons.glob("[!.]*") if not path.is_symlink()))
    if (rules.directory / "pnpm-lock.yaml").exists():
        # pnpm takes the directory for a disk of its own, and would start a new store in it.
        return dict.fromkeys(("pnpm_config_store_dir", "npm_config_store_dir"), str(store))
    return {}
