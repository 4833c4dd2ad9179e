"""The process trees that must end with the daemon, recorded so that the next daemon can end them if this one dies."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from sqlalchemy import select

from minionry.processes import ProcessTree
from minionry.store.database import Store
from minionry.store.tables import processes


class Children:
    def __init__(self, store: Store) -> None:
        self._store = store

    def remember(self, tree: ProcessTree) -> None:
        with self._store.write() as write:
            write.execute(processes.delete().where(processes.c.tag == tree.tag))
            write.execute(processes.insert(), asdict(tree))

    def forget(self, *trees: ProcessTree) -> None:
        with self._store.write() as write:
            write.execute(processes.delete().where(processes.c.tag.in_([tree.tag for tree in trees])))

    def end_all(self) -> None:
        trees = [ProcessTree(**row._asdict()) for row in self._store.rows(select(processes))]
        with ThreadPoolExecutor(32) as threads:
            list(threads.map(ProcessTree.end, trees))
        self.forget(*trees)
