"""What an execution hands over: the files that it made or changed, and a report for each task. Everything blocks."""

import hashlib
import mimetypes
import os
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from minionry.errors import Fault, MinionryError
from minionry.files import delete_folder
from minionry.git import execution_work
from minionry.workflows.context import Context
from minionry.workflows.records import Deliverable, TaskRecord, TaskState
from minionry.workspaces.records import unused_name

_KEPT = "deliverables"
_ZIP = "deliverables.zip"
_BATCH = 50  # tasks whose outputs are in memory at once
_TYPES = {".md": "text/markdown", ".ts": "text/typescript"}


def file_name(task: str) -> str:
    """The task's id, with what a file name cannot hold percent-encoded. No two ids share one."""
    name = "".join(quote(each, safe="") if each in "/\\%" or not each.isprintable() else each for each in task)
    name = name.replace(".", "%2E") if name in (".", "..") else name
    if len(encoded := name.encode()) > 200:
        return f"{encoded[:160].decode(errors='ignore')}-{hashlib.sha256(encoded).hexdigest()[:16]}"
    return name


def gathered_in(folder: Path) -> Path:
    """Without a repository, where each accepted task's files are copied as it ends."""
    return folder / "accepted"


def collect(context: Context, commit: str | None, unmerged: Sequence[TaskRecord]) -> list[Deliverable]:
    """`unmerged` has the accepted tasks that the commit lacks."""
    execution, draft = context.execution, context.folder / "draft"
    delete_folder(draft)
    draft.mkdir(parents=True)
    if commit and (base := execution.setting.base):
        execution_work.export(context.git, context.git.directory, base, commit, draft)
        aside = _new_folder(draft, "unmerged")
        for task in unmerged:
            folder = aside / file_name(task.id)
            execution_work.export(context.git, context.git.directory, base, task.result or base, folder)
    elif (gathered := gathered_in(context.folder)).is_dir():
        shutil.copytree(gathered, draft, dirs_exist_ok=True)
    _write_reports(context, _new_folder(draft, "task-reports"))
    _spell_out_names(draft)
    delete_folder(context.folder / _KEPT)
    (context.folder / _ZIP).unlink(missing_ok=True)
    draft.rename(context.folder / _KEPT)
    return listed(context.folder)


def listed(folder: Path) -> list[Deliverable]:
    root = folder / _KEPT
    paths = sorted(os.path.join(above, name) for above, _, names in os.walk(root) for name in names)
    names = ((path[len(str(root)) + 1 :], os.stat(path).st_size) for path in paths)
    return [Deliverable(filename=name, size=size, mime_type=type_of(name)) for name, size in names]


def type_of(name: str) -> str:
    kind, compression = mimetypes.guess_type(f"/{name}")
    return _TYPES.get(Path(name).suffix) or (None if compression else kind) or "application/octet-stream"


def find(folder: Path, filename: str) -> Path:
    path = folder / _KEPT / filename
    if not {"", ".", ".."}.intersection(filename.split("/")) and os.path.isfile(path):
        return path
    message = f'execution {folder.name} has no deliverable "{filename[:200]}"'
    raise MinionryError(message, f"GET /api/execution-deliverables/{folder.name} lists them", Fault.NOT_FOUND)


def zipped(folder: Path) -> Path:
    if not (folder / _ZIP).exists():
        folder.mkdir(parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=folder)
        with open(handle, "wb") as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as z:
            for each in listed(folder):
                z.write(folder / _KEPT / each.filename, each.filename)
        os.replace(draft, folder / _ZIP)
    return folder / _ZIP


def _new_folder(root: Path, stem: str) -> Path:
    return root / unused_name(stem, {name.lower() for name in os.listdir(root)})


def _write_reports(context: Context, folder: Path) -> None:
    folder.mkdir()
    journal, execution = context.services.journal, context.execution.id
    numbers = range(len(journal.statuses(execution)))
    for start in numbers[::_BATCH]:
        for task in journal.tasks(execution, numbers[start : start + _BATCH]):
            if task.state is not TaskState.SKIPPED:
                # Two ids may differ only in case, which some disks do not tell apart.
                stem = file_name(task.id)
                name = f"{stem}.{task.number + 1}.md" if (folder / f"{stem}.md").exists() else f"{stem}.md"
                (folder / name).write_bytes(_report(task).encode())


def _report(task: TaskRecord) -> str:
    if task.state is TaskState.COMPLETED:
        return task.output
    parts = [f"# {task.title}: failed", task.error or ""]
    for attempt in task.attempts if len(task.attempts) > 1 else []:
        candidate = f", candidate {attempt.candidate}" if task.attempts[-1].candidate > 1 else ""
        parts += [f"## Attempt {attempt.number}{candidate}", attempt.error or "It passed."]
    if task.result and task.result != task.base:
        parts += ["## Its files", f"    git diff {task.base} {task.result}"]
    if task.output.strip():
        parts += ["## Its last answer", task.output.strip()]
    return "\n\n".join(parts) + "\n"


def _spell_out_names(root: Path) -> None:
    """JSON and URLs cannot carry a name that is not UTF-8."""
    for above, folders, files in os.walk(root, topdown=False):
        for name in folders + files:
            if name.encode(errors="replace").decode() != name:
                os.rename(os.path.join(above, name), os.path.join(above, quote(os.fsencode(name))))
