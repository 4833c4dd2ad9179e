"""A project's workflow files, and the templates. Each call reads the disk, so edits show at once. Everything blocks."""

import hashlib
import json
import os
import secrets
import shutil
import threading
import time
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import Field

from minionry.errors import Fault, MinionryError
from minionry.home import Home
from minionry.workflows import reading
from minionry.workflows.records import Problem, Shown
from minionry.workspaces.records import unused_name
from minionry.workspaces.refusals import explained

FOLDERS = (".minionry/workflows", ".mimir/workflows")
_TEMPLATES = Path(__file__).with_name("templates")
_MOST_FILES = 5000
_writing = threading.Lock()  # from comparing a file's version until it is replaced


class Listed(Shown):
    file: str = Field(description="Its path from the top of the project.")
    name: str
    task_count: int
    problem_count: int
    version: str = Field(description="It changes whenever the file does.")
    modified: float


class Loaded(Listed):
    path: Path
    workflow: dict[str, Any] | None = Field(description="As it was written; null if it is no JSON object.")
    text: str | None = Field(description="The file's text, if `workflow` is null.")
    problems: list[Problem]
    notes: list[str]


class Template(Shown):
    id: str
    name: str
    description: str
    workflow: dict[str, Any]


def templates() -> list[Template]:
    documents = ((path.stem, json.loads(path.read_bytes())) for path in sorted(_TEMPLATES.glob("*.json")))
    return [Template(id=id, name=it["name"], description=it["description"], workflow=it) for id, it in documents]


class Library:
    def __init__(self, checkout: Path) -> None:
        self._checkout = checkout

    def all(self) -> list[Listed]:
        found = []
        for folder in FOLDERS:
            for above, folders, names in os.walk(self._checkout / folder):
                folders[:] = [name for name in folders if not name.startswith(".")]
                found += [Path(above, name) for name in names if name.lower().endswith(".json") and name[0] != "."]
                if len(found) > _MOST_FILES:
                    raise MinionryError(f"{folder} holds over {_MOST_FILES:,} workflows", "move some elsewhere")
        return [self._listed(str(path.relative_to(self._checkout))) for path in sorted(found)]

    def read(self, file: str) -> reading.Reading:
        return reading.read_bytes(_content(self._existing(file)))

    def load(self, file: str) -> Loaded:
        content = _content(path := self._existing(file))
        read = reading.read_bytes(content)
        document = read.document if isinstance(read.document, dict) else None
        name, tasks = (document or {}).get("name"), (document or {}).get("tasks")
        return Loaded(
            file=str(path.relative_to(self._checkout)),
            path=path,
            name=name if name and isinstance(name, str) else path.stem,
            task_count=len(tasks) if isinstance(tasks, list) else 0,
            problem_count=len(read.problems),
            version=_version(content),
            modified=path.stat().st_mtime,
            workflow=document,
            text=None if document is not None else content.decode("utf-8-sig", errors="replace"),
            problems=read.problems,
            notes=read.notes,
        )

    def save(self, file: str, document: dict[str, Any], version: str | None) -> Loaded:
        """`version` is that of the file which this replaces; None for a new file. A draft may have problems."""
        if (read := reading.read(document)).document is None:
            read.require()
        content = (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()
        if len(content) > reading.MOST_BYTES:
            reading.read_bytes(content).require()
        with _writing:
            self._require_version(path := self._path(file), version)
            _replace(path, content)
            return self.load(file)

    def add(self, stem: str, document: dict[str, Any]) -> Loaded:
        """Save under a name that no file has."""
        return self.save(str(self._unused(self._path(stem))), document, None)

    def duplicate(self, file: str, to: str | None) -> Loaded:
        with _writing:
            path = self._existing(file)
            to = to or str(self._unused(path.with_stem(f"{path.stem}-copy")))
            self._require_version(target := self._path(to), None)
            _replace(target, _content(path))
            return self.load(to)

    def rename(self, file: str, to: str) -> Loaded:
        with _writing:
            path, target = self._existing(file), self._path(to)
            if not (target.exists() and target.samefile(path)):  # as when only the case changes, on some disks
                self._require_version(target, None)
            with explained(target.parent):
                target.parent.mkdir(parents=True, exist_ok=True)
                path.rename(target)
            return self.load(to)

    def delete(self, file: str, version: str | None, home: Home) -> Path:
        """Returns where the file has been put, since git may never have seen it."""
        with _writing:
            path = self._existing(file)
            if version:
                self._require_version(path, version)
            folder = Path(home.root, "deleted-workflows", f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
            with explained(path.parent):
                folder.mkdir(parents=True)
                shutil.copy2(path, folder / path.name)
                path.unlink()
            return folder / path.name

    def _listed(self, file: str) -> Listed:
        try:
            return Listed(**{name: value for name, value in self.load(file) if name in Listed.model_fields})
        except MinionryError:  # one that cannot be read must not hide the others
            shown = file.encode(errors="replace").decode()
            return Listed(file=shown, name=Path(shown).stem, task_count=0, problem_count=1, version="", modified=0)

    def _unused(self, path: Path) -> Path:
        taken = {each.stem.lower() for each in path.parent.glob("*")}
        return path.with_stem(unused_name(path.stem.lower(), taken)).relative_to(self._checkout)

    def _path(self, file: str) -> Path:
        """A name, with or without .json, is in the first of the folders."""
        folder = next((each for each in FOLDERS if file.startswith(f"{each}/")), FOLDERS[0])
        name = file.removeprefix(f"{folder}/")
        name += "" if name.lower().endswith(".json") else ".json"
        parts = name.split("/")
        if len(parts) > 20 or not all(p and p.isprintable() and p[0] != "." and len(p.encode()) < 240 for p in parts):
            hint = f"give a name below {FOLDERS[0]}, such as release/notes.json; no part may start with a dot"
            raise MinionryError(f"{file[:200]!r} cannot be the name of a workflow file", hint, Fault.INVALID)
        path = self._checkout / folder / PurePosixPath(name)
        if not Path(os.path.realpath(path)).is_relative_to(self._checkout):
            raise MinionryError(f"{path} is a link that leads out of the project", "copy the file in", Fault.FORBIDDEN)
        return path

    def _existing(self, file: str) -> Path:
        for name in (file, f"{FOLDERS[1]}/{file}"):
            if os.path.isfile(path := self._path(name)):
                return path
            if os.path.lexists(path):
                message = f"{path.relative_to(self._checkout)} is a folder, a pipe or a broken link, not a file"
                raise MinionryError(message, "put a workflow file in its place", Fault.INVALID)
            if file.startswith(FOLDERS):
                break
        raise MinionryError(f'there is no workflow file "{file[:200]}"', "minionry workflow list", Fault.NOT_FOUND)

    def _require_version(self, path: Path, version: str | None) -> None:
        name = path.relative_to(self._checkout)
        if version is None and os.path.lexists(path):
            raise MinionryError(f"{name} already exists", "choose another name, or load it and save with its version")
        if version is not None and not (os.path.isfile(path) and _version(_content(path)) == version):
            what = "changed" if path.exists() else "been deleted"
            raise MinionryError(f"{name} has {what} since it was loaded", "load it again, or save under another name")


def _content(path: Path) -> bytes:
    with explained(path), path.open("rb") as file:
        return file.read(reading.MOST_BYTES + 1)


def _version(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _replace(path: Path, content: bytes) -> None:
    """Unlike our own files, this one keeps its mode, and a link to it stays a link."""
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".{secrets.token_hex(6)}.new")
    with explained(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
