import pytest

from minionry.home import Home
from tests.agents.builtin.script import settings


@pytest.fixture
def api():
    return "openai"


@pytest.fixture
def our_home(user):
    return Home(str(user.home))


@pytest.fixture
def builtin(converse, api, model, user, our_home):
    """Open a conversation with the built-in agent on the scripted model."""

    def builtin(table=None, environment=None, **options):
        config = settings(api, model, **(table or {}))
        return converse("local", config, user.env | (environment or {}), **{"home": our_home, **options})

    return builtin


@pytest.fixture
def results(builtin, model):
    """Make the model take these steps. Returns what it was told of each."""

    async def results(*steps, **options):
        model.when("take the steps", *steps)
        reply = await (await builtin(**options)).prompt("take the steps")
        assert reply.error is None
        return model.requests[-1].tool_results

    return results


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("minionry.agents.builtin.asking.FIRST_WAIT_SECONDS", 0.001)
