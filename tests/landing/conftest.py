import pytest

from tests.support.team import with_settings


@pytest.fixture(autouse=True)
def stand_in(request):
    """Every user here has the stand-in as their default agent."""
    for name in {"user", "shared_user"}.intersection(request.fixturenames):
        user = request.getfixturevalue(name)
        if not (user.home / "config.toml").exists():
            with_settings(user)


@pytest.fixture
def http(repo):
    with repo.user.http() as client:
        client.params = {"project": str(repo.path)}
        yield client
