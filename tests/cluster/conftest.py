import pytest

from tests.nats import Nats


@pytest.fixture
def nats(tmp_path):
    """Three nodes of the test's own, which it may kill."""
    with Nats(tmp_path / "nats") as nats:
        yield nats
