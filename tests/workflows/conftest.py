import pytest

from tests.support import stand_in_agent
from tests.support.user import User

SETTINGS = f'default_agent = "stand-in"\n{stand_in_agent.CONFIG}'


@pytest.fixture(scope="package")
def shared_user(tmp_path_factory):
    """One daemon for these tests, with the stand-in as its default agent."""
    user = User(tmp_path_factory.mktemp("workflows").resolve())
    user.configure(SETTINGS)
    yield user
    user.close()


@pytest.fixture(scope="package")
def http(shared_user):
    with shared_user.http() as client:
        yield client


@pytest.fixture
def plain(shared_user, tmp_path):
    """A directory that is no repository."""
    (tmp_path / "plain").mkdir()
    return shared_user.at(tmp_path / "plain")
