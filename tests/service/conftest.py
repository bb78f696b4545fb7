import contextlib
import uuid

import pytest

from tests.receiver import Webhook
from tests.replicas import Replicas
from tests.server import Server


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("shared") / "data") as running:
        yield running
    assert running.log.read_text() == ""


@pytest.fixture(scope="session")
def cluster(shared_nats, tmp_path_factory):
    """One of two shards, so that about half of all names are held by the other."""
    with Replicas(shared_nats, tmp_path_factory.mktemp("replicas")) as replicas:
        yield replicas.start("0/2", "1/2")[0]
    assert not any("ERROR" in replica.log.read_text() for replica in replicas.started)


@pytest.fixture(params=["embedded", "cluster"])
def server(request):
    """Each back end with default settings, for tests that keep to names of their own."""
    return request.getfixturevalue(request.param)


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


@pytest.fixture
def webhook():
    with Webhook() as running:
        yield running


@pytest.fixture
def runtime(tmp_path):
    """A folder, which `tests.runtime.with_runtime` turns into a runtime."""
    return tmp_path
