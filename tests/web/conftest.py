from contextlib import ExitStack, contextmanager

import pytest

from tests.support import team
from tests.support.browser import Tab
from tests.support.user import User


@pytest.fixture(scope="module")
def web_user(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("web").resolve())
    team.with_settings(user)
    yield user
    user.close()


@pytest.fixture
def repo(web_user, tmp_path):
    yield web_user.repository(tmp_path / "repo")
    web_user.at(tmp_path).ok("reset", "--yes")


@pytest.fixture
def visit(browser):
    """Open an address in a browser that has never seen the dashboard; or a folder, as `minionry up` there does."""

    @contextmanager
    def visiting(where, **options):
        address = where if isinstance(where, str) else where.json("up", "--no-browser")["link"]
        with browser.new_context(**{"viewport": {"width": 1400, "height": 900}, **options}) as context:
            tab = Tab(context.new_page())
            tab.page.goto(address)
            yield tab
        assert not tab.faults
        assert all(url.removeprefix("blob:").startswith(address.partition("/#")[0]) for url in tab.requests)

    with ExitStack() as tabs:
        yield lambda where, **options: tabs.enter_context(visiting(where, **options))


@pytest.fixture
def tab(repo, visit):
    return visit(repo)
