import signal
import socket
from contextlib import contextmanager

import hypothesis
import pytest

pytest.register_assert_rewrite("tests.support")

from minionry.sandbox import bubblewrap  # noqa: E402
from tests.support.browser import chromium  # noqa: E402
from tests.support.container import in_container  # noqa: E402
from tests.support.user import User  # noqa: E402

# A run in the background ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_user(tmp_path_factory):
    """One daemon for the tests that neither change its settings nor stop it."""
    user = User(tmp_path_factory.mktemp("shared").resolve())
    yield user
    user.close()


@pytest.fixture
def repo(shared_user, tmp_path):
    """A new repository of the shared user's."""
    return shared_user.repository(tmp_path / "repo")


@pytest.fixture
def user(tmp_path):
    """A user, and so a daemon, for this test alone."""
    user = User(tmp_path / "own")
    yield user
    user.close()


@pytest.fixture
def own_repo(user, tmp_path):
    return user.repository(tmp_path / "repo")


@pytest.fixture
def container(user, tmp_path):
    with in_container(user, tmp_path) as both:
        yield both


@pytest.fixture
def fleeting_socket(tmp_path_factory, monkeypatch):
    """Another program's, which goes between the sandbox's look for sockets and its start."""
    path, wrap = tmp_path_factory.mktemp("s") / "s", bubblewrap.wrap

    @contextmanager
    def wrap_too_slowly(*arguments):
        with wrap(*arguments) as wrapped:
            path.unlink(missing_ok=True)
            yield wrapped

    monkeypatch.setattr(bubblewrap, "wrap", wrap_too_slowly)
    with socket.create_server(str(path), family=socket.AF_UNIX):
        yield path


# Not for the session: Playwright keeps an event loop running, beside which other tests could not start theirs.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as browser:
        yield browser
