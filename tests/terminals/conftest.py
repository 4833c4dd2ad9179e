import pytest

from tests.terminals.support import with_terminals


@pytest.fixture
def repo(repo):
    with with_terminals(repo.user):
        yield repo


@pytest.fixture
def own_repo(own_repo):
    with with_terminals(own_repo.user):
        yield own_repo
