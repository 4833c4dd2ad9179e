"""What is recorded about conflicts and landings."""

import shlex
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from minionry.config import Text
from minionry.git.trials import Clash, Hunk, printable

_MOST_NAMED = 20
_MOST_QUOTED_CHARACTERS = 20_000


class Conflict(BaseModel):
    """Two sides that git cannot merge. Against a target, the second is that branch and has no id."""

    workspaces: tuple[str, str]
    ids: tuple[str, str | None]
    inherited: bool  # their own changes are apart: one conflicts with commits of the target that the other has
    files: list[str]
    hunks: list[Hunk]
    reasons: list[str]

    @property
    def key(self) -> str:
        return " ".join(sorted(filter(None, self.ids)))


class Stage(StrEnum):
    WAITING = "waiting"  # for the turns in its workspace to end, and for its work to be committed
    QUEUED = "queued"
    CHECKING = "checking"
    RETURNED = "returned"  # to its minion, and queued again when that has finished
    FINISHING = "finishing"  # it is on the target, and its minion and workspace are being seen to
    LANDED = "landed"
    CONFLICT = "conflict"
    CHECK_FAILED = "check-failed"
    BLOCKED = "blocked"


ENDED = (Stage.LANDED, Stage.CONFLICT, Stage.CHECK_FAILED, Stage.BLOCKED)


class Wishes(BaseModel):
    squash: bool = False
    pr: bool = False
    after_turn: bool = Field(default=False, description="Only if its minion's present task ends well.")
    message: Text | None = Field(
        default=None, max_length=20_000, description="For the commit of uncommitted work, and for a squashed one."
    )


class Ticket(Wishes):
    """One piece of work on its way to a target: a workspace's, a branch's, or the revert of another entry."""

    id: str
    project: str
    name: str
    workspace: str | None = None
    branch: str | None = None
    undoes: str | None = None
    minion: str | None = None  # the id of the one whose work it is, and to whom a failure goes back
    turn: int | None = None  # its last turn before the first try
    requester: str | None = None  # the minion that asked for it, and hears how it ends
    checkout: Path
    target: str
    # It is not stored. After a restart a hint names the target, which is never wrong.
    is_usual_target: SkipJsonSchema[bool] = Field(default=False, exclude=True)
    created: float
    after: int = 0  # its events all come after this one
    status: Stage = Stage.WAITING
    tries: int = 0
    head: str | None = None  # the workspace's or branch's commit when it was queued
    since: str | None = None  # the head that an earlier landing took
    commit: str | None = None  # what is merged: the head, unless that needs an undo reverted
    before: str | None = None  # the target just before this entry, and just after it
    merged: str | None = None
    url: str | None = None  # of its pull request
    failure: Stage | None = None  # of the last try
    repairable: bool = False  # by its minion
    error: str | None = None
    hint: str | None = None
    files: list[str] = []
    details: str = ""  # the conflicting hunks, or the end of the check's output
    notes: list[str] = []

    def but(self, **changes: object) -> "Ticket":
        return self.model_copy(update=changes)

    def afresh(self, status: Stage) -> "Ticket":
        """Without what went wrong in the last try."""
        return self.but(status=status, failure=None, repairable=False, error=None, hint=None, files=[], details="")

    def failed(
        self, status: Stage, error: str, hint: str, files: Sequence[str] = (), details: str = "", mend: bool = False
    ) -> "Ticket":
        words = {"error": printable(error), "hint": printable(hint), "files": list(map(printable, files))}
        return self.but(
            **words, status=status, failure=status, details=details, repairable=mend, before=None, merged=None
        )


def again(entry: Ticket) -> str:
    if entry.undoes:
        return shlex.join(["minionry", "land", "--undo", entry.name])
    options = ["--squash"] * entry.squash + ["--pr"] * entry.pr
    return shlex.join(["minionry", "land", *options, entry.name, *_onto(entry.target, entry.is_usual_target)])


def sync_command(name: str, target: str, is_usual_target: bool) -> str:
    return shlex.join(["minionry", "workspace", "sync", name, *_onto(target, is_usual_target)])


def _onto(target: str, is_usual: bool) -> list[str]:
    return [] if is_usual else ["--onto", target]


def listed(paths: Sequence[str]) -> str:
    names = (path if path.isprintable() else ascii(path) for path in paths[:_MOST_NAMED])
    return ", ".join(names) + (f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else "")


def quoted(text: str) -> str:
    """Somebody else's text, so marked that no line of it reads as ours."""
    return "\n".join(f"| {line}" for line in text.replace("\0", "").splitlines())


def describe(clash: Clash | Conflict, names: tuple[str, str]) -> str:
    parts = [quoted(reason) for reason in clash.reasons if not reason.startswith("CONFLICT (content)")]
    for hunk in clash.hunks:
        parts.append(f"In {listed([hunk.path])}, near line {hunk.line}:")
        for name, side in zip(names, hunk.sides, strict=True):
            parts.append(f'"{name}" has\n{quoted(side)}' if side else f'"{name}" has nothing there')
    text = "\n".join(parts)
    return text if len(text) <= _MOST_QUOTED_CHARACTERS else f"{text[:_MOST_QUOTED_CHARACTERS]}\n[the rest is left out]"
