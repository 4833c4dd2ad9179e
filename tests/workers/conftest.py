import pytest

from tests.support.postgres import running_postgres
from tests.workers.support import Team


@pytest.fixture(scope="package")
def postgres(tmp_path_factory):
    with running_postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def own_team(postgres, tmp_path):
    team = Team(tmp_path, postgres)
    yield team
    team.close()
