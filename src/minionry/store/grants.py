"""What the user has approved for a project, word for word."""

import hashlib
from collections.abc import Sequence

from pydantic import BaseModel
from sqlalchemy import select

from minionry.store.database import Store
from minionry.store.tables import grants


class Grant(BaseModel, frozen=True):
    """`kind` is setup, teardown or check for a repository's commands, or else the kind of an agent's action."""

    kind: str
    text: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.kind}\0{self.text}".encode(errors="replace")).hexdigest()


class Grants:
    def __init__(self, store: Store) -> None:
        self._store = store

    def has(self, project: str, grant: Grant) -> bool:
        query = select(grants.c.kind).where(grants.c.project == project, grants.c.digest == grant.digest)
        return bool(self._store.rows(query))

    def of(self, project: str) -> list[Grant]:
        query = select(grants).where(grants.c.project == project).order_by(grants.c.kind, grants.c.text)
        return self._store.records(Grant, query)

    def give(self, project: str, grant: Grant) -> None:
        with self._store.write() as write:
            if not self.has(project, grant):
                write.execute(grants.insert(), {"project": project, "digest": grant.digest, **grant.model_dump()})
                write.emit("grant.given", project, None, grant=grant.kind)

    def replace(self, project: str, given: Sequence[Grant]) -> None:
        with self._store.write() as write:
            write.execute(grants.delete().where(grants.c.project == project))
            for grant in given:
                write.execute(grants.insert(), {"project": project, "digest": grant.digest, **grant.model_dump()})

    def revoke_all(self, project: str) -> None:
        with self._store.write() as write:
            write.execute(grants.delete().where(grants.c.project == project))
            write.emit("grant.revoked", project, None)
