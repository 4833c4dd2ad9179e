"""Paths as the host spells them, for a daemon in a container. Active only when WORKSPACE_ROOT is set."""

import logging
import ntpath
import os
import posixpath
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

from minionry.errors import Fault, MinionryError

_log = logging.getLogger(__name__)
_WINDOWS = re.compile(r"/?[A-Za-z]:([\\/]|$)|\\\\")


@dataclass(frozen=True)
class PathMap:
    host_root: str
    root: Path
    host_home: str | None = None

    def to_container(self, text: str) -> str:
        """A relative path stays relative."""
        path, host_root = self._on_host(text), self._on_host(self.host_root)
        if not path.anchor and path.parts[:1] != ("~",):
            return text and "/".join(path.parts or ".")
        if not path.is_relative_to(host_root):
            raise self.refusal(text)
        mapped = str(self.root.joinpath(*path.parts[len(host_root.parts) :]))
        _log.info("mapped %r to %r", text, mapped)
        return mapped

    def to_host(self, text: str) -> str:
        """A path that the host cannot see stays as it is."""
        if not Path(text).is_relative_to(self.root):
            return text
        return str(self._on_host(self.host_root).joinpath(*Path(text).relative_to(self.root).parts))

    def in_prose(self, text: str) -> str:
        """A message, with the container's paths in it as the host spells them."""
        paths = rf"(?<![\w./-])(?<!mounted at ){re.escape(str(self.root))}(?![\w-]|\.\w)(/[^\s\"'`,;:()]*)?"
        return re.sub(paths, lambda match: self.to_host(match[0]), text)

    def refusal(self, text: str) -> MinionryError:
        host_root = self._on_host(self.host_root)
        unknown_home = "HOST_HOME to your home on the host, and " if host_root.parts[:1] == ("~",) else ""
        return MinionryError(
            f"{text} is outside the host's {host_root}, which is mounted at {self.root}",
            f"move it there; or set {unknown_home}HOST_WORKSPACE_ROOT to a folder that holds it, and restart",
            Fault.FORBIDDEN,
        )

    def _on_host(self, text: str) -> PurePath:
        windows = _WINDOWS.match(self.host_home or "" if self.host_root.startswith("~") else self.host_root)
        if self.host_home and re.match(r"~([\\/]|$)" if windows else r"~(/|$)", text):
            text = self.host_home + text[1:]
        if not windows:
            return PurePosixPath(posixpath.normpath(re.sub(r"^/+", "/", text)))
        # VS Code writes /c:/Users, and some programs \\?\C:\Users.
        return PureWindowsPath(ntpath.normpath(re.sub(r"^(/|\\\\\?\\)(?=[A-Za-z]:)", "", text)))


@cache
def configured() -> PathMap | None:
    if not (root := os.environ.get("WORKSPACE_ROOT", "").strip()):
        return None
    host_root = os.environ.get("HOST_WORKSPACE_ROOT", "").strip() or "~/src"
    if not os.path.isabs(root) or not os.path.isdir(root):
        message = f'WORKSPACE_ROOT is "{root}", which is not the full path of a directory'
        raise MinionryError(message, "mount the host's folder there; outside a container, unset it", Fault.INVALID)
    if not host_root.startswith(("/", "~")) and not _WINDOWS.match(host_root):
        message = f'HOST_WORKSPACE_ROOT is "{host_root}", a relative path'
        raise MinionryError(message, "set it to the folder's full path on the host", Fault.INVALID)
    return PathMap(host_root, Path(root).resolve(), os.environ.get("HOST_HOME", "").strip() or None)
