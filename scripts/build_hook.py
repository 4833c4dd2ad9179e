"""Builds the dashboard into the wheel. An editable install serves what `npm run build` in web/ last made."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_BUILT = "minionry/server/web"


class Dashboard(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        if not (npm := shutil.which("npm")):
            raise SystemExit("error: npm is not on PATH, and it builds the dashboard\nhint:  install Node.js 20.19+")
        # In a copy, since `npm ci` would replace a contributor's node_modules.
        self._scratch = tempfile.TemporaryDirectory(prefix="minionry-web-")
        copy = Path(self._scratch.name)
        shutil.copytree(Path(self.root, "web"), copy / "web", ignore=shutil.ignore_patterns("node_modules"))
        (copy / "vscode").mkdir()
        for name in ("package.json", "package-lock.json", "vscode/package.json"):
            shutil.copy(Path(self.root, name), copy / name)
        for arguments in (["ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"], ["run", "build"]):
            subprocess.run([npm, *arguments, "--workspace=web", "--loglevel=error"], cwd=copy, check=True)
        build_data["force_include"][str(copy / "src" / _BUILT)] = _BUILT

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            self._scratch.cleanup()
