"""The stored side of minions and turns. Everything here blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue
from sqlalchemy import bindparam, func, select

from minionry.agents.protocol import Reply
from minionry.errors import Fault, MinionryError
from minionry.masking import Mask
from minionry.minions import mailroom
from minionry.minions.records import OPEN, Comm, CommState, Draft, Minion, Origin, State, Turn, TurnState
from minionry.store import tables
from minionry.store.database import Store, Transaction

_minions, _turns = tables.minions, tables.turns
_CHANGING = {"state", "session", "error", "model", "mode", "input_tokens", "output_tokens", "dollars", "task_givers"}
_UPDATE_MINION = _minions.update().where(_minions.c.id == bindparam("minion"))
_UPDATE_TURN = _turns.update().where(_turns.c.id == bindparam("number"))


@dataclass(frozen=True)
class Begun:
    turn: Turn
    text: str  # the comms, then the turn's own prompt
    comms: list[Comm]
    more: bool  # comms that wake the minion are still waiting
    earlier_givers: list[str]  # the minion's task_givers before this turn


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store

    def minions(self, archived: bool, project: str | None = None) -> list[Minion]:
        query = select(_minions).where((_minions.c.state == State.ARCHIVED) == archived).order_by(_minions.c.created)
        return self._store.records(Minion, query.where(_minions.c.project == project) if project else query)

    def archived(self, project: str | None, name: str) -> Minion | None:
        named = (_minions.c.id == name) | ((_minions.c.project == project) & (_minions.c.name == name))
        found = self._store.records(Minion, select(_minions).where(named).order_by(_minions.c.created.desc()).limit(1))
        return found[0] if found else None

    def add(self, minion: Minion) -> None:
        with self._store.write() as write:
            write.insert(_minions, minion)
            write.emit("minion.created", minion.project, minion.id, name=minion.name, parent=minion.parent)

    def save(self, minion: Minion) -> None:
        with self._store.write() as write:
            _save(write, minion)

    def queue(self, minion: Minion, prompt: str, carrying: Draft | None = None, images: Sequence[str] = ()) -> Turn:
        """`carrying` is a comm that is this very prompt."""
        with self._store.write() as write:
            if carrying:
                mailroom.store_comm(write, carrying)
            return _queue(write, minion, prompt, carrying, images)

    def queue_held_commands(self, shell: Minion) -> list[Turn]:
        with self._store.write() as write:
            return [_queue(write, shell, comm.content, comm) for comm in mailroom.take_commands(write, shell.id)]

    def begin(self, minion: Minion, turn: Turn | None, up_to: int | None, most: int | None, mask: Mask) -> Begun | None:
        """Start a turn, with the comms that wait. With no turn given, make one if any of them wakes the minion."""
        with self._store.write() as write:
            if turn is None and not mailroom.count(write, minion.id, CommState.WAITING):
                _save(write, minion.model_copy(update={"state": State.IDLE}))
                return None
            turn, givers = turn or _queue(write, minion, ""), minion.task_givers
            batch = mailroom.hand_over(write, minion.id, at_turn_start=True, up_to=up_to, most=most)
            more = bool(mailroom.count(write, minion.id, CommState.WAITING))
            text = "\n\n".join(filter(None, (mailroom.render(batch) if batch else "", turn.prompt)))
            minion.owe_report(turn.sender)
            minion.take_tasks(batch)
            write.execute(_UPDATE_TURN, {"number": turn.id, "state": TurnState.RUNNING})
            shown: dict[str, JsonValue] = {"prompt": mask(text), "images": [*turn.images]}
            write.emit("turn.started", minion.project, minion.id, turn=turn.id, **shown)
            _save(write, minion)
        return Begun(turn, text, batch, more, givers)

    def end(self, minion: Minion, turn: Turn, reply: Reply, handed: CommState, reports: Sequence[Draft]) -> None:
        """The result is stored in the transaction that announces it. `handed` is what becomes of the turn's comms."""
        result: dict[str, JsonValue] = {"state": reply.outcome.value, "error": reply.error, "hint": reply.hint}
        with self._store.write() as write:
            write.execute(_UPDATE_TURN, {"number": turn.id, **result, "output": reply.text})
            mailroom.move(write, minion.id, CommState.HANDED, handed)
            for report in reports:
                mailroom.store_comm(write, report)
            _save(write, minion)
            write.emit("turn.ended", minion.project, minion.id, turn=turn.id, **result, **vars(reply.usage))

    def report(self, minion: Minion, reports: Sequence[Draft]) -> None:
        """For a task that ends between the minion's turns."""
        with self._store.write() as write:
            for report in reports:
                mailroom.store_comm(write, report)
            _save(write, minion)

    def halted(self) -> set[str]:
        return {row.project for row in self._store.rows(select(tables.halts))}

    def set_halted(self, projects: Sequence[str], halted: bool) -> None:
        with self._store.write() as write:
            write.execute(tables.halts.delete().where(tables.halts.c.project.in_(projects)))
            for project in projects if halted else ():
                write.execute(tables.halts.insert(), {"project": project})

    def archive_passing(self) -> None:
        """At the start: whatever such minions were serving here has gone with the last daemon."""
        passing = (
            (_minions.c.origin == Origin.PASSING) & (_minions.c.state != State.ARCHIVED) & _minions.c.host.is_(None)
        )
        cancelled = {"state": TurnState.CANCELLED, "error": "the daemon stopped"}
        with self._store.write() as write:
            theirs = _turns.c.minion.in_(select(_minions.c.id).where(passing)) & _turns.c.state.in_(OPEN)
            write.execute(_turns.update().where(theirs), cancelled)
            write.execute(_minions.update().where(passing), {"state": State.ARCHIVED})

    def spent(self, project: str) -> tuple[int, float]:
        """The tokens and dollars of all the project's minions, archived ones included."""
        sums = (func.sum(column) for column in (_minions.c.input_tokens, _minions.c.output_tokens, _minions.c.dollars))
        read, written, dollars = self._store.rows(select(*sums).where(_minions.c.project == project))[0]
        return int((read or 0) + (written or 0)), dollars or 0.0

    def given_directories(self, project: str) -> list[Path]:
        query = select(_minions.c.working_directory).where(_minions.c.project == project, _minions.c.given).distinct()
        return [Path(row[0]) for row in self._store.rows(query)]

    def last_turn(self, minion: str) -> int | None:
        number: int | None = self._store.rows(select(func.max(_turns.c.id)).where(_turns.c.minion == minion))[0][0]
        return number

    def first_failed_turn(self, minion: str) -> int | None:
        failed = select(func.min(_turns.c.id)).where(_turns.c.minion == minion, _turns.c.state == TurnState.FAILED)
        number: int | None = self._store.rows(failed)[0][0]
        return number

    def has_failed_since(self, minion: str, event: int) -> bool:
        log = tables.events.c
        ends = select(log.data).where(log.subject == minion, log.id > event, log.kind == "turn.ended")
        return any(row.data["state"] == TurnState.FAILED for row in self._store.rows(ends))

    def turn(self, number: int) -> Turn:
        for turn in self._store.records(Turn, select(_turns).where(_turns.c.id == number)):
            return turn
        raise MinionryError(f"there is no turn {number}", "minionry minion log NAME", Fault.NOT_FOUND)

    def open_turns(self) -> list[Turn]:
        return self._store.records(Turn, select(_turns).where(_turns.c.state.in_(OPEN)).order_by(_turns.c.id))


def _queue(
    write: Transaction, minion: Minion, prompt: str, comm: Draft | None = None, images: Sequence[str] = ()
) -> Turn:
    row: dict[str, object] = {"minion": minion.id, "state": TurnState.QUEUED, "prompt": prompt, "output": ""}
    row |= {"sender": comm.sender if comm else None, "hops": comm.hops if comm else 0, "images": [*images]}
    row["after_comm"] = mailroom.latest(write) if prompt else None
    number = write.append(_turns, row)
    write.emit("turn.queued", minion.project, minion.id, turn=number)
    return Turn.model_validate({"id": number, **row})


def _save(write: Transaction, minion: Minion) -> None:
    write.execute(_UPDATE_MINION, {"minion": minion.id, **minion.model_dump(include=_CHANGING)})
    write.emit("minion.changed", minion.project, minion.id, state=minion.state.value)
