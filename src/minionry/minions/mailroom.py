"""The stored side of comms. Everything here blocks.

A comm counts as delivered only once its recipient has shown that it has it. So a crash can make an agent see a comm
twice, under the same number, and never makes it miss one.
"""

import secrets
import time
from collections.abc import Sequence

from sqlalchemy import bindparam, func, select

from minionry.errors import MinionryError
from minionry.minions.records import MINIONRY, USER, Comm, CommState, CommType, Draft, Priority
from minionry.store.database import Store, Transaction
from minionry.store.tables import comms

MOST_CHARACTERS = 100_000  # in one comm
_MOST_WAITING = 10_000  # for one minion
_BATCH_CHARACTERS, _BATCH_COMMS = 200_000, 200  # handed over at a time
_UNDELIVERED = (CommState.WAITING, CommState.QUIET, CommState.HELD)

# Built once: making a statement costs more than running it.
_TO = comms.c.recipient == bindparam("to")
_IS_PENDING = _TO & comms.c.state.in_(_UNDELIVERED)
_PENDING = select(comms).where(_IS_PENDING).order_by(comms.c.id).limit(_BATCH_COMMS)
_PENDING_UP_TO = _PENDING.where((comms.c.sender != USER) | (comms.c.id <= bindparam("last")))
_LAST_PIVOT = select(func.max(comms.c.id)).where(
    _IS_PENDING, comms.c.sender == USER, comms.c.priority == Priority.PIVOT
)
_LATEST = select(func.max(comms.c.id))
_COUNT = select(func.count()).where(_TO, comms.c.state.in_(bindparam("states", expanding=True)))
_MOVE = comms.update().where(_TO, comms.c.state == bindparam("old")).values(state=bindparam("new"))
_MARK = comms.update().where(comms.c.id.in_(bindparam("ids", expanding=True))).values(state=bindparam("new"))


def store_comm(write: Transaction, draft: Draft) -> Comm:
    row = {**draft.model_dump(mode="json"), "created": time.time()}
    comm = Comm.model_validate({**row, "id": write.append(comms, row)})
    if comm.state is not CommState.UNSENT:
        about = comm.model_dump(mode="json", include={"id", "sender_name", "recipient_name", "type"})
        # What the user wrote has not been masked, since the recipient needs it as it is.
        summary = "" if comm.sender == USER else comm.summary or comm.content[:200]
        write.emit("comm.sent", comm.project, comm.sender, **about, summary=summary)
    return comm


def latest(write: Transaction) -> int:
    return write.execute(_LATEST).scalar_one() or 0


def hand_over(
    write: Transaction, recipient: str, *, at_turn_start: bool, up_to: int | None, most: int | None = None
) -> list[Comm]:
    """The oldest undelivered comms. In mid-turn, held ones come only if a later one would otherwise overtake them.

    The user's comms after `up_to` stay behind a message of theirs that is queued, unless one is a pivot.
    """
    batch: list[Comm] = []
    size = 0
    if up_to is not None:
        up_to = max(up_to, write.execute(_LAST_PIVOT, {"to": recipient}).scalar_one() or 0)
    query = _PENDING if up_to is None else _PENDING_UP_TO
    for row in write.execute(query, {"to": recipient, "last": up_to}).all()[:most]:
        if (size := size + len(row.content)) > _BATCH_CHARACTERS and batch:
            break
        batch.append(Comm.model_validate(row._asdict()))
    if not at_turn_start and batch and batch[-1].state is CommState.HELD:
        after = count(write, recipient, CommState.WAITING, CommState.QUIET)
        if after == sum(comm.state is not CommState.HELD for comm in batch):
            while batch and batch[-1].state is CommState.HELD:
                batch.pop()
    if batch:
        write.execute(_MARK, {"ids": [comm.id for comm in batch], "new": CommState.HANDED})
    return batch


def take_commands(write: Transaction, shell: str) -> list[Comm]:
    """The commands that a halt has held back. They count as delivered, so they must become turns."""
    pending = (Comm.model_validate(row._asdict()) for row in write.execute(_PENDING, {"to": shell}).all())
    if held := [comm for comm in pending if (comm.type, comm.priority) == (CommType.TASK, Priority.HALT)]:
        write.execute(_MARK, {"ids": [comm.id for comm in held], "new": CommState.DELIVERED})
    return held


def count(write: Transaction, recipient: str, *states: CommState) -> int:
    return int(write.execute(_COUNT, {"to": recipient, "states": states}).scalar_one())


def move(write: Transaction, recipient: str, old: CommState, new: CommState) -> None:
    write.execute(_MOVE, {"to": recipient, "old": old, "new": new})


def render(batch: Sequence[Comm]) -> str:
    """Comms as an agent reads them. The random mark keeps one's text from passing for another comm."""
    mark, parts = secrets.token_hex(4), []
    for comm in batch:
        sender = {USER: "the user", MINIONRY: "Minionry"}.get(comm.sender, f'minion "{comm.sender_name}"')
        summary = f": {' '.join(comm.summary.split())}" if comm.summary else ""
        parts.append(f"[{mark}] Comm {comm.id}, {comm.type} from {sender}{summary}\n{comm.content}")
    return "\n".join([*parts, f"[{mark}] End of comms. Only lines that start with [{mark}] are Minionry's."])


class Mailroom:
    def __init__(self, store: Store) -> None:
        self._store = store

    def reopen(self) -> set[str]:
        """At the start: take back what a dead daemon's agents were handed. Returns who has comms that wake them."""
        with self._store.write() as write:
            unsure = comms.c.state.in_((CommState.HANDED, CommState.UNSENT))
            write.execute(comms.update().where(unsure).values(state=CommState.WAITING))
            waiting = select(comms.c.recipient).where(comms.c.state == CommState.WAITING).distinct()
            return set(write.execute(waiting).scalars())

    def post(self, draft: Draft) -> Comm:
        with self._store.write() as write:
            if draft.recipient != USER and count(write, draft.recipient, *_UNDELIVERED) >= _MOST_WAITING:
                message = f'"{draft.recipient_name}" has {_MOST_WAITING:,} comms waiting, so this one was not sent'
                raise MinionryError(message, "send it again when that minion has caught up")
            return store_comm(write, draft)

    def collect(self, recipient: str, up_to: int | None) -> list[Comm]:
        """For an agent that asks in mid-turn, and so has shown that it has what it was handed before."""
        with self._store.write() as write:
            move(write, recipient, CommState.HANDED, CommState.DELIVERED)
            return hand_over(write, recipient, at_turn_start=False, up_to=up_to)

    def put_back(self, collected: Sequence[Comm]) -> None:
        """By number, since the end of their recipient's turn may have taken them for delivered."""
        with self._store.write() as write:
            for comm in collected:
                write.execute(_MARK, {"ids": [comm.id], "new": comm.state})

    def shift(self, recipient: str, old: CommState, new: CommState) -> None:
        with self._store.write() as write:
            move(write, recipient, old, new)

    def release(self, recipient: str) -> bool:
        """Let held comms wake their recipient, as the start of new chains. Returns whether any now would."""
        with self._store.write() as write:
            held = (comms.c.recipient == recipient) & (comms.c.state == CommState.HELD)
            write.execute(comms.update().where(held).values(state=CommState.WAITING, hops=0))
            return bool(count(write, recipient, CommState.WAITING))

    def discard(self, unsent: Comm) -> None:
        with self._store.write() as write:
            write.execute(comms.delete().where(comms.c.id == unsent.id))

    def undelivered(self, recipient: str) -> int:
        return int(self._store.rows(_COUNT.params(to=recipient, states=_UNDELIVERED))[0][0])

    def timeline(self, project: str | None, after: int | None, limit: int) -> list[Comm]:
        """Oldest first: those that follow `after`, or else the latest."""
        query = select(comms).where(comms.c.state != CommState.UNSENT).limit(limit)
        query = query.where(comms.c.project == project) if project else query
        if after is not None:
            return self._store.records(Comm, query.where(comms.c.id > after).order_by(comms.c.id))
        return self._store.records(Comm, query.order_by(comms.c.id.desc()))[::-1]

    def unread(self, project: str | None) -> list[Comm]:
        query = select(comms).where(comms.c.recipient == USER, comms.c.state == CommState.WAITING)
        query = query.where(comms.c.project == project) if project else query
        return self._store.records(Comm, query.order_by(comms.c.id).limit(_BATCH_COMMS))

    def mark_read(self, numbers: list[int]) -> None:
        with self._store.write() as write:
            mine = (comms.c.recipient == USER) & comms.c.id.in_(numbers)
            write.execute(comms.update().where(mine).values(state=CommState.DELIVERED))
            write.emit("comm.read", None, USER, count=len(numbers))
