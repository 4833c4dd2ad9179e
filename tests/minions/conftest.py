import pytest

from tests.support import stand_in_agent


@pytest.fixture(autouse=True)
def stand_in(request):
    """Every user here has the stand-in as their default agent."""
    for name in {"user", "shared_user"}.intersection(request.fixturenames):
        user = request.getfixturevalue(name)
        if not (user.home / "config.toml").exists():
            user.configure(f'default_agent = "stand-in"\n{stand_in_agent.CONFIG}')
