"""A workspace's diff, file by file, and comments on its lines. Everything here blocks."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from minionry.config import Text
from minionry.errors import Fault, MinionryError
from minionry.git import patches, repository
from minionry.git.changes import file_changes
from minionry.git.patches import Change, Status
from minionry.git.run import Git
from minionry.git.trials import present_state, printable
from minionry.landing.records import listed, quoted
from minionry.workspaces.service import Diff

MOST_FILE_BYTES = 1_000_000
_MOST_QUOTED_CHARACTERS = 500
ObjectId = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class ReviewedFile(BaseModel):
    path: str
    old_path: str | None
    status: Status
    added: int | None
    deleted: int | None
    binary: bool
    too_large: bool
    old_size: int | None
    size: int | None
    old_mode: str | None
    mode: str | None


class Review(BaseModel):
    """`base` and `tree` name this state of the files, which stays as it is while the agent works on."""

    base: str
    tree: str
    commits: int
    added: int
    deleted: int
    files: list[ReviewedFile]
    notes: list[str]  # where the diff and what would land differ


class FilePatch(BaseModel):
    path: str
    patch: str | None = Field(description="None for a file that is too large.")


class LineComment(BaseModel, extra="forbid"):
    path: Text = Field(max_length=4096)
    line: int | None = Field(default=None, ge=1, description="None: about the whole file.")
    side: Literal["old", "new"] = "new"
    text: Text = Field(min_length=1, max_length=20_000)


def review(git: Git, diff: Diff) -> Review:
    files, found = [], patches.list_changes(git, diff.base, diff.tree)
    for lines, change in zip(diff.files, found, strict=True):
        old, new = change.old, change.new
        files.append(
            ReviewedFile(
                path=_path(change),
                old_path=printable(old.path) if old and change.status == "renamed" else None,
                status=change.status,
                added=lines.added,
                deleted=lines.deleted,
                binary=lines.added is None,
                too_large=_is_too_large(change),
                old_size=old.size if old else None,
                size=new.size if new else None,
                old_mode=old.mode if old else None,
                mode=new.mode if new else None,
            )
        )
    added, deleted = sum(file.added or 0 for file in files), sum(file.deleted or 0 for file in files)
    return Review(
        base=diff.base,
        tree=diff.tree,
        commits=diff.commits,
        added=added,
        deleted=deleted,
        files=files,
        notes=diff.notes,
    )


def diff_of_directory(git: Git) -> Diff:
    """For a minion outside any workspace. A hand-made worktree's commits count; the main checkout's are the user's."""
    location = repository.locate(git)
    if not location or not location.top or not location.head:
        why = f"{git.directory} is in no git repository that has a commit, so there is nothing to compare it with"
        raise MinionryError(why, "give the minion a workspace: minionry minion new NAME --worktree")
    git, base = git.at(location.top), location.head
    main = repository.locate(git.at(location.common_directory))
    if main and main.head and location.git_directory != location.common_directory:
        base = repository.merge_base(git, location.head, main.head) or base
    tree, _ = present_state(git, location.git_directory, [])
    return Diff(base=base, tree=tree, commits=repository.count_commits(git, base), files=file_changes(git, base, tree))


def file_patch(git: Git, base: str, tree: str, path: str, context: int) -> FilePatch:
    change = _find(_by_path(git, base, tree), path)
    patch = None if _is_too_large(change) else patches.patch_of(git, base, tree, change, context)
    return FilePatch(path=path, patch=patch)


def message(git: Git, base: str, tree: str, summary: str, comments: Sequence[LineComment]) -> str:
    """Each comment quotes its line, which may have moved since the reviewer saw it."""
    changes, parts = _by_path(git, base, tree), ["The user has reviewed your work.", summary.strip()]
    contents: dict[str, list[bytes]] = {}
    for number, comment in enumerate(comments, 1):
        change = _find(changes, comment.path)
        where = f"{number}. In {listed([comment.path])}"
        if comment.line:
            where += f", line {comment.line}{' before your change' * (comment.side == 'old')}"
        version = change.old if comment.side == "old" else change.new
        if comment.line and not _is_too_large(change):
            if version and version.blob not in contents:
                contents[version.blob] = patches.content(git, version).removesuffix(b"\n").split(b"\n")
            lines = contents[version.blob] if version else []
            if comment.line > len(lines):
                why = f"the {comment.side} side of {comment.path} has no line {comment.line}"
                raise MinionryError(why, "comment on a line of the diff", Fault.INVALID)
            where += f"\n{quoted(lines[comment.line - 1].decode(errors='replace')[:_MOST_QUOTED_CHARACTERS] or ' ')}"
        parts.append(f"{where}\n{comment.text.strip()}")
    return "\n\n".join(filter(None, parts))


def _by_path(git: Git, base: str, tree: str) -> dict[str, Change]:
    try:
        return {_path(change): change for change in patches.list_changes(git, base, tree)}
    except MinionryError as error:
        raise MinionryError("git does not have that diff", "load the review again", Fault.NOT_FOUND) from error


def _find(changes: dict[str, Change], path: str) -> Change:
    if path not in changes:
        raise MinionryError(f"{listed([path])} is not in this diff", "load the review again", Fault.NOT_FOUND)
    return changes[path]


def _path(change: Change) -> str:
    return next(printable(version.path) for version in (change.new, change.old) if version)


def _is_too_large(change: Change) -> bool:
    return any(version.size > MOST_FILE_BYTES for version in (change.old, change.new) if version)
