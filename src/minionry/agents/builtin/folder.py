"""The files that the file tools may touch: those in the working directory. Every method blocks."""

import codecs
import os
import re
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from minionry.home import Home
from minionry.sandbox.rules import private_paths, real

_MAX_BYTES = 10_000_000
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_LINE_END = r"\r\n|\n|\r"


class ToolError(Exception):
    """Why a call was not carried out, in words for the model."""


@dataclass(frozen=True)
class Document:
    """A text file, and what it takes to write it back as it was."""

    text: str  # with its own line ends; bytes that are not UTF-8 are escaped
    mark: bytes = b""

    @classmethod
    def decode(cls, data: bytes) -> "Document":
        mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := data[len(mark) :].decode(_MARKS.get(mark, "utf-8"), "surrogateescape")):
                return cls(text, mark)
        raise ToolError("it is not a text file")

    def encode(self) -> bytes:
        return self.mark + self.text.encode(_MARKS.get(self.mark, "utf-8"), "surrogateescape")

    @property
    def lines(self) -> list[str]:
        lines = re.split(_LINE_END, self.text)
        return lines if lines[-1] else lines[:-1]

    def rewritten(self, text: str) -> "Document":
        return Document(_with_line_ends(text.removeprefix("\ufeff") if self.mark else text, self.text), self.mark)

    def edited(self, old: str, new: str, everywhere: bool) -> "Document":
        """The model sees every line end as \\n, so that matches any."""
        pattern = re.compile(r"(?:\r\n|(?<!\r)\n|\r(?!\n))".join(map(re.escape, re.split(_LINE_END, old))))
        usual = _with_line_ends(new, self.text)
        text, found = pattern.subn(lambda match: _with_line_ends(usual, match[0]), self.text)
        if not found:
            raise ToolError("old_text is not in the file. Read it again, and copy the text exactly")
        if found > 1 and not everywhere:
            raise ToolError(f"old_text is in the file {found} times. Include more lines, or set replace_all")
        return Document(text, self.mark)


def _with_line_ends(text: str, like: str) -> str:
    both = like.count("\r\n")
    counts = {"\n": like.count("\n") - both, "\r\n": both, "\r": like.count("\r") - both}
    return re.sub(_LINE_END, max(counts, key=counts.__getitem__), text) if any(counts.values()) else text


class Folder:
    def __init__(self, directory: Path, home: Home | None, git_directories: Sequence[Path] = ()) -> None:
        self.root = real(directory)
        self._home = home
        self._git_directories = git_directories

    @cached_property
    def hidden(self) -> list[Path]:
        """Those of Minionry's own files that lie in here."""
        return [path for path in private_paths(self._home) if path.is_relative_to(self.root)] if self._home else []

    def locate(self, name: str, *, writing: bool = False, follow: bool = True) -> Path:
        """Where a name leads, with no link left in it. Without `follow`, its last part may be one."""
        if "\0" in name or name.startswith("~/"):
            raise ToolError("give a path inside the working directory")
        given = self.root / name
        path = real(given) if follow or given.name == ".." else real(given.parent) / given.name
        if not path.is_relative_to(self.root):
            raise ToolError(f"{name} leads outside the working directory, {self.root}")
        if any(_is_within(path, hidden) for hidden in self.hidden):
            raise ToolError(f"{name} is private to Minionry")
        if writing:
            gits = (each for each in map(real, self._git_directories) if each.is_relative_to(self.root))
            parts = {part.casefold() for part in path.relative_to(self.root).parts}
            if ".git" in parts or _is_within(path, real(self.root / ".git")) or any(_is_within(path, g) for g in gits):
                raise ToolError(f"{name} belongs to git. Change it with git's own commands")
        return path

    def read(self, path: Path) -> Document:
        with self._opened(self._parent(path)) as folder:
            # Without O_NONBLOCK, opening a named pipe would wait for ever.
            descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            _require_file(os.fstat(descriptor))
            with open(descriptor, "rb", closefd=False) as file:
                data = file.read(_MAX_BYTES + 1)
        finally:
            os.close(descriptor)
        if len(data) > _MAX_BYTES:
            raise ToolError("it is larger than 10 MB. Use grep, or a command")
        return Document.decode(data)

    def write(self, path: Path, document: Document) -> None:
        """Whole or not at all. Replacing the file also leaves alone a package cache that it is hard-linked to."""
        data, draft = document.encode(), f".minionry-{secrets.token_hex(6)}"
        with self._opened(self._parent(path), making=True) as folder:
            before = None
            with suppress(FileNotFoundError):
                _require_file(before := os.lstat(path.name, dir_fd=folder))
            if before and not os.access(path.name, os.W_OK, dir_fd=folder):
                raise ToolError("the file is read-only")
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
            try:
                with open(descriptor, "wb") as file:
                    if before:
                        with suppress(OSError):  # only root can keep another's ownership
                            os.fchown(descriptor, before.st_uid, before.st_gid)
                        os.fchmod(descriptor, stat.S_IMODE(before.st_mode))
                    file.write(data)
                os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                os.unlink(draft, dir_fd=folder)
                raise

    def delete(self, path: Path) -> None:
        with self._opened(self._parent(path)) as folder:
            is_folder = stat.S_ISDIR(os.lstat(path.name, dir_fd=folder).st_mode)
            (os.rmdir if is_folder else os.unlink)(path.name, dir_fd=folder)

    def names(self, path: Path) -> list[str]:
        with self._opened(path) as folder, os.scandir(folder) as entries:
            return sorted(entry.name + ("@" if entry.is_symlink() else "/" * entry.is_dir()) for entry in entries)

    def _parent(self, path: Path) -> Path:
        if path == self.root:
            raise ToolError("that is the working directory itself")
        return path.parent

    @contextmanager
    def _opened(self, path: Path, *, making: bool = False) -> Iterator[int]:
        """Go down to a folder by no link: one may have been put in the way since `locate`, as during an approval."""
        folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in path.relative_to(self.root).parts:
                if making:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                above, folder = folder, os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                os.close(above)
            yield folder
        finally:
            os.close(folder)


def _is_within(path: Path, folder: Path) -> bool:
    """Whatever the case, which many file systems ignore."""
    return Path(str(path).casefold()).is_relative_to(str(folder).casefold())


def _require_file(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise ToolError("it is a folder" if stat.S_ISDIR(status.st_mode) else "it is not an ordinary file")
