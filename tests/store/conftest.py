import pytest

from minionry.home import Home
from minionry.store import binding, tables
from minionry.store.sqlite import SqliteStore
from tests.support.postgres import running_postgres


@pytest.fixture(scope="package")
def postgres(tmp_path_factory):
    with running_postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def open_postgres(tmp_path, monkeypatch):
    opened = []

    def open_(url):
        monkeypatch.setenv("MINIONRY_DATABASE_URL", url)
        opened.append(binding.on_postgres(Home(str(tmp_path))))
        return opened[-1]

    yield open_
    for store in opened:
        store.close()


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path, open_postgres):
    """It has the project "p"."""
    if request.param == "sqlite":
        store = SqliteStore(str(tmp_path / "minionry.db"))
    else:
        postgres = request.getfixturevalue("postgres")
        store = open_postgres(postgres.url(postgres.new_database()))
    with store.write() as write:
        write.execute(tables.projects.insert(), {"id": "p", "path": "/p"})
    return store
