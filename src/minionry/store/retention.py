"""Keeping the event log, and the turns and comms that go with it, within an age and a size. Everything here blocks."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Text, cast, func, select

from minionry.store.database import Store, Transaction
from minionry.store.tables import comms, events, minions, turns
from minionry.store.workflow_tables import executions

DAYS = 90
MOST_BYTES = 1_000_000_000
DROPPED = "the start of this transcript was dropped, to keep Minionry's history within its age and size"

_ONE_PART = 10  # no transcript gets more than this part of the room, nor do the delivered comms
_LEAST_PART = 1000  # and none is cut below this part to make room for others
_SLACK = 0.8  # cutting a little more than is needed saves cutting again at once
_READ_ROWS, _DELETED_ROWS = 20_000, 200  # at a time
_PAUSE_SECONDS = 0.005  # the lock for writing is not fair
_ROW_BYTES = 100
_EXCERPT = 2000

_SIZE = func.length(cast(events.c.data, Text)) + _ROW_BYTES
_COMM_SIZE = func.length(comms.c.content) + 2 * _ROW_BYTES


@dataclass(slots=True)
class _Tally:
    """Of one subject's events."""

    size: int
    count: int
    earliest: float
    latest: float
    last: int


@dataclass(frozen=True)
class _Subjects:
    live: Collection[str]
    archived: Collection[str]
    running: Collection[str]
    ended: Collection[str]

    def keeps_one(self, subject: str | None) -> bool:
        """Whether an event always stays: a transcript's notice, or the one that ends an execution's stream."""
        return subject in self.live or subject in self.archived or subject in self.ended


class Retention:
    """For one thread at a time. It reads each event once, so a call costs next to nothing unless something must go."""

    def __init__(self, store: Store) -> None:
        self.seen = 0  # the last event that has been counted
        self._store = store
        self._tallies: dict[str | None, _Tally] = {}
        self._cut: set[str] = set()  # minions that may have a whole reply beside only the end of its transcript
        self._comms_seen = 0
        self._comm_bytes = 0  # sent since they were last weighed

    def expire(self, oldest: float) -> None:
        """Drop what ended before that time. A live minion and a running execution have not ended."""
        self._count_new()
        subjects = self._subjects()
        for subject, tally in list(self._tallies.items()):
            if subject in subjects.live or subject in subjects.running or tally.earliest >= oldest:
                continue
            if not subjects.keeps_one(subject):
                old = select(func.max(events.c.id)).where(_about(subject), events.c.time < oldest)
                self._drop(subject, self._store.rows(old)[0][0] or 0, subjects)
            elif tally.latest < oldest and tally.count > 1:
                self._drop(subject, tally.last, subjects)
        gone = comms.c.recipient.in_(select(minions.c.id).where(minions.c.state == "archived"))
        self._drop_comms((comms.c.created < oldest) & (_is_over() | gone))

    def shrink(self, room: int) -> None:
        """The longest lose their start first, so an agent that floods costs the others nothing."""
        self._count_new()
        self._shrink_comms(room // _ONE_PART)
        sizes, level = [tally.size for tally in self._tallies.values()], room // _ONE_PART
        if sum(sizes) <= room and max(sizes, default=0) <= level:
            return
        while level > (least := room // _LEAST_PART) and sum(min(size, level) for size in sizes) > room:
            level = max(level // 2, least)
        subjects = self._subjects()
        for subject, tally in list(self._tallies.items()):
            if tally.size > level and subject not in subjects.running:
                self._drop(subject, self._last_beyond(subject, int(level * _SLACK)), subjects)
        if (size := sum(tally.size for tally in self._tallies.values())) > room:
            for subject, tally in sorted(self._tallies.items(), key=lambda item: item[1].last):
                if size > room * _SLACK and subject not in subjects.live and subject not in subjects.running:
                    size -= tally.size
                    if tally.count > subjects.keeps_one(subject):
                        self._drop(subject, tally.last, subjects)
        for minion in [each for each in self._cut if each in subjects.archived]:
            longer = select(turns.c.id).where(turns.c.minion == minion, func.length(turns.c.output) > 2 * _EXCERPT)
            if numbers := self._store.rows(longer):
                with self._store.write() as write:
                    _excerpt(write, [row.id for row in numbers])
            self._cut.discard(minion)

    def images(self) -> set[str]:
        """The names of those that a turn still has."""
        query = select(turns.c.images).where(cast(turns.c.images, Text) != "[]")
        return {name for row in self._store.rows(query) for name in row.images}

    def _subjects(self) -> _Subjects:
        """Ask after counting: every subject that has been counted is then known."""
        people = self._store.rows(select(minions.c.id, minions.c.state == "archived"))
        runs = self._store.rows(select(executions.c.id, executions.c.status == "running"))
        return _Subjects(
            live={name for name, archived in people if not archived},
            archived={name for name, archived in people if archived},
            running={name for name, running in runs if running},
            ended={name for name, running in runs if not running},
        )

    def _count_new(self) -> None:
        last = self._store.last_event()
        while self.seen < last:
            first = self._store.rows(select(func.min(events.c.id)).where(events.c.id > self.seen))[0][0] or last
            up_to = min(first + _READ_ROWS, last)
            self._count(events.c.id.between(first, up_to))
            self.seen = up_to

    def _count(self, which: ColumnElement[bool]) -> None:
        # Sizes first: grouping whole rows would sort all their text.
        rows = select(events.c.subject, events.c.id, events.c.time, _SIZE.label("size")).where(which).offset(0)
        log = rows.subquery().c
        sums = (func.sum(log.size), func.count(), func.min(log.time), func.max(log.time), func.max(log.id))
        for subject, size, count, earliest, latest, last in self._store.rows(
            select(log.subject, *sums).group_by(log.subject)
        ):
            tally = self._tallies.setdefault(subject, _Tally(0, 0, earliest, latest, last))
            tally.size, tally.count, tally.latest, tally.last = tally.size + size, tally.count + count, latest, last

    def _last_beyond(self, subject: str | None, size: int) -> int:
        """The newest event that does not fit into `size` with all that follow it. The very last always fits."""
        newest = select(events.c.id, _SIZE).where(_about(subject)).order_by(events.c.id.desc()).limit(_DELETED_ROWS)
        before = self._tallies[subject].last
        while rows := self._store.rows(newest.where(events.c.id < before)):
            for before, own in rows:
                if (size := size - own) < 0:
                    return int(before)
        return 0

    def _drop(self, subject: str | None, up_to: int, subjects: _Subjects) -> None:
        """From the start, so that whatever a crash leaves is a whole end."""
        is_transcript = subject in subjects.live or subject in subjects.archived
        if not is_transcript:  # the log's newest event stays too, since readers take their place from it
            up_to = min(up_to, (self._tallies[subject].last if subject in subjects.ended else self.seen) - 1)
        oldest = select(events.c.id).where(_about(subject), events.c.id <= up_to).order_by(events.c.id)
        done = 0
        while batch := self._store.rows(oldest.where(events.c.id > done).limit(_DELETED_ROWS)):
            done = batch[-1].id
            with self._store.write() as write:
                if subject and is_transcript:
                    _cut_transcript(write, subject, done)
                    self._cut.add(subject)
                else:
                    write.execute(events.delete().where(_about(subject), events.c.id <= done))
            time.sleep(_PAUSE_SECONDS)
        del self._tallies[subject]
        self._count(_about(subject) & (events.c.id <= self.seen))

    def _shrink_comms(self, room: int) -> None:
        new = select(func.max(comms.c.id), func.sum(_COMM_SIZE)).where(comms.c.id > self._comms_seen)
        last, size = self._store.rows(new)[0]
        self._comms_seen, self._comm_bytes = last or self._comms_seen, self._comm_bytes + (size or 0)
        if self._comm_bytes > room * (1 - _SLACK):
            behind = func.sum(_COMM_SIZE).over(order_by=comms.c.id.desc()).label("behind")
            weighed = select(comms.c.id, behind).where(_is_over()).subquery().c
            if up_to := self._store.rows(select(func.max(weighed.id)).where(weighed.behind > room * _SLACK))[0][0]:
                self._drop_comms(_is_over() & (comms.c.id <= up_to))
            self._comm_bytes = 0

    def _drop_comms(self, which: ColumnElement[bool]) -> None:
        """The newest stays, since a turn is ordered against comms by its number."""
        newest, done = self._store.rows(select(func.max(comms.c.id)))[0][0] or 0, 0
        oldest = select(comms.c.id).where(which, comms.c.id < newest).order_by(comms.c.id).limit(_DELETED_ROWS)
        while batch := [row.id for row in self._store.rows(oldest.where(comms.c.id > done))]:
            with self._store.write() as write:
                write.execute(comms.delete().where(comms.c.id.in_(batch)))
            done = batch[-1]
            time.sleep(_PAUSE_SECONDS)


def _about(subject: str | None) -> ColumnElement[bool]:
    return events.c.subject == subject


def _is_over() -> ColumnElement[bool]:
    return comms.c.state.in_(("delivered", "undeliverable"))


def _cut_transcript(write: Transaction, minion: str, up_to: int) -> None:
    """The last event to go becomes the notice, so a reader who has fallen behind meets it too."""
    ends = select(events.c.data).where(_about(minion), events.c.id <= up_to, events.c.kind == "turn.ended")
    if numbers := [data["turn"] for data in write.execute(ends).scalars()]:
        _cut_turns(write, minion, numbers)
    write.execute(events.delete().where(_about(minion), events.c.id < up_to))
    write.execute(events.update().where(events.c.id == up_to), {"kind": "minion.notice", "data": {"text": DROPPED}})


def _cut_turns(write: Transaction, minion: str, numbers: list[int]) -> None:
    """Excerpts stay of the first, which names its work, and of the last and the first failed, which are its outcome."""
    own = turns.c.minion == minion
    first, last = write.execute(select(func.min(turns.c.id), func.max(turns.c.id)).where(own)).one()
    # A worker's minion has no turns here, and its events have the numbers of that host.
    numbers = list(write.execute(select(turns.c.id).where(own, turns.c.id.in_(numbers))).scalars())
    failed = write.execute(select(func.min(turns.c.id)).where(own, turns.c.state == "failed")).scalar_one()
    write.execute(turns.delete().where(turns.c.id.in_(set(numbers) - {first, last, failed})))
    _excerpt(write, numbers)


def _excerpt(write: Transaction, numbers: list[int]) -> None:
    for number, prompt, output in write.execute(
        select(turns.c.id, turns.c.prompt, turns.c.output).where(turns.c.id.in_(numbers))
    ).all():
        end = output if len(output) <= _EXCERPT else f"[its start was dropped]\n{output[-_EXCERPT:]}"
        excerpts = {"prompt": prompt[:_EXCERPT], "output": end, "images": []}
        write.execute(turns.update().where(turns.c.id == number), excerpts)
