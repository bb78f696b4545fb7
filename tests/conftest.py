import pytest
from hypothesis import settings

from tests.forked import ForkedProcess
from tests.nats import Nats
from tests.server import Server

Server.fork = ForkedProcess

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_nats(tmp_path_factory):
    """Three nodes, for tests that do them no harm."""
    with Nats(tmp_path_factory.mktemp("nats")) as nats:
        yield nats
