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
_HOME = re.compile(r"~([\\/]|$)")
_IN_A_NAME = r"[^\s\"'`,;:()]"
# A refusal names both sides as they are, so its words are never mapped.
_OUTSIDE = " is outside the host's "
_BY_A_LINK = " leads to a place that"


@dataclass(frozen=True)
class PathMap:
    host_root: str
    root: Path
    host_home: str | None = None

    def to_container(self, text: str) -> str:
        """A relative path stays relative."""
        path, host_root = self._on_host(text), self._on_host(self.host_root)
        if not path.anchor and path.parts[:1] != ("~",) and not (_HOME.match(text) and not self.host_home):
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

    def allowed_root(self, text: str) -> str:
        """One of allowed_roots, which may be spelled for either side, as the container spells it."""
        path, host_root = self._on_host(text), self._on_host(self.host_root)
        if path.is_relative_to(host_root):
            return str(self.root.joinpath(*path.parts[len(host_root.parts) :]))
        return str(self.root) if host_root.is_relative_to(path) else text

    def in_prose(self, text: str) -> str:
        """A message, with the container's paths in it as the host spells them."""
        lines = []
        for line in text.split("\n"):
            subject, outside, rest = line.partition(_OUTSIDE)
            is_ours = not outside or subject.endswith(_BY_A_LINK)
            lines.append((self._in_line(subject) if is_ours else subject) + outside + rest)
        return "\n".join(lines)

    def refusal(self, text: str) -> MinionryError:
        """`text` is a client's path, or one of ours followed by "leads to a place that"."""
        host_root = self._on_host(self.host_root)
        message = f"{text}{_OUTSIDE}{host_root}, which is mounted at {self.root}"
        if not text.endswith(_BY_A_LINK) and (on_host := self.to_host(posixpath.normpath(text))) != posixpath.normpath(
            text
        ):
            message += f". If that is the container's path, send {on_host}"
        hint = "move it there; or set HOST_WORKSPACE_ROOT to a folder that holds it, and restart"
        if not self.host_home and (_HOME.match(text) or _HOME.match(self.host_root)):
            hint = f"set HOST_HOME to your home on the host, so that ~ can be read; or {hint}"
        return MinionryError(message, hint, Fault.FORBIDDEN)

    def _in_line(self, line: str) -> str:
        start = rf"(?<![\w./-])(?<!mounted at ){re.escape(str(self.root))}(?![\w-]|\.\w)"
        paths = re.compile(rf"{start}(/{_IN_A_NAME}*)?")
        # Only the disk can tell a space in a folder's name from the end of a path. It matters where slashes turn.
        onward = re.compile(rf"(?P<name>(?: +(?:(?!/){_IN_A_NAME})+)+)/{_IN_A_NAME}*")
        turns = isinstance(self._on_host(self.host_root), PureWindowsPath)
        mapped, done = "", 0
        while path := paths.search(line, done):
            end = path.end()
            while turns and (more := onward.match(line, end)) and os.path.isdir(line[path.start() : more.end("name")]):
                end = more.end()
            mapped, done = mapped + line[done : path.start()] + self.to_host(line[path.start() : end]), end
        return mapped + line[done:]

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
