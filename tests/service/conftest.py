import contextlib
import uuid

import pytest

from tests.server import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with default settings, for tests that keep to names of their own."""
    with Server(tmp_path_factory.mktemp("shared") / "data") as running:
        yield running
    assert running.log.read_text() == ""


@pytest.fixture
def http(server):
    return server.http


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture
def stream(name):
    """The path of a stream that does not exist yet."""
    return f"/v1/streams/{name}"


@pytest.fixture
def start(tmp_path):
    """Starts a server of the test's own."""
    with contextlib.ExitStack() as servers:
        yield lambda **settings: servers.enter_context(Server(tmp_path / "data", **settings))
