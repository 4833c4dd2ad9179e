"""The stored side of minions and turns. Everything here blocks."""

from pydantic import JsonValue
from sqlalchemy import select

from minionry.agents.protocol import Reply
from minionry.errors import Fault, MinionryError
from minionry.minions.records import OPEN, Minion, State, Turn, TurnState
from minionry.store import tables
from minionry.store.database import Store, Transaction

_minions, _turns = tables.minions, tables.turns
_CHANGING = {"state", "session", "error", "model", "mode", "input_tokens", "output_tokens", "dollars"}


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
            write.emit("minion.created", minion.project, minion.id, name=minion.name)

    def save(self, minion: Minion) -> None:
        with self._store.write() as write:
            _save(write, minion)

    def queue(self, minion: Minion, prompt: str) -> Turn:
        row = {"minion": minion.id, "state": TurnState.QUEUED, "prompt": prompt, "output": ""}
        with self._store.write() as write:
            number = write.execute(_turns.insert().returning(_turns.c.id), row).scalar_one()
            write.emit("turn.queued", minion.project, minion.id, turn=number)
        return Turn.model_validate({"id": number, **row})

    def start(self, minion: Minion, turn: Turn) -> None:
        with self._store.write() as write:
            write.execute(_turns.update().where(_turns.c.id == turn.id), {"state": TurnState.RUNNING})
            write.emit("turn.started", minion.project, minion.id, turn=turn.id, prompt=turn.prompt)
            _save(write, minion)

    def end(self, minion: Minion, turn: Turn, reply: Reply) -> None:
        """The result is stored in the transaction that announces it."""
        result: dict[str, JsonValue] = {"state": reply.outcome.value, "error": reply.error, "hint": reply.hint}
        with self._store.write() as write:
            write.execute(_turns.update().where(_turns.c.id == turn.id), {**result, "output": reply.text})
            _save(write, minion)
            write.emit("turn.ended", minion.project, minion.id, turn=turn.id, **result, **vars(reply.usage))

    def turn(self, number: int) -> Turn:
        for turn in self._store.records(Turn, select(_turns).where(_turns.c.id == number)):
            return turn
        raise MinionryError(f"there is no turn {number}", "minionry minion log NAME", Fault.NOT_FOUND)

    def open_turns(self) -> list[Turn]:
        return self._store.records(Turn, select(_turns).where(_turns.c.state.in_(OPEN)).order_by(_turns.c.id))


def _save(write: Transaction, minion: Minion) -> None:
    write.execute(_minions.update().where(_minions.c.id == minion.id), minion.model_dump(include=_CHANGING))
    write.emit("minion.changed", minion.project, minion.id, state=minion.state.value)
