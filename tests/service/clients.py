"""Fixtures for tests of the client. It is the same for both back ends, so most need only one."""

import pytest

from densio_service import Client

BOTH_BACK_ENDS = pytest.mark.parametrize("server", ["embedded", "cluster"], indirect=True)


@pytest.fixture
def server(request):
    return request.getfixturevalue(getattr(request, "param", "embedded"))


@pytest.fixture
def client(server):
    with Client(server.url) as opened:
        yield opened
