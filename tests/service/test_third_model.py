"""A model that is only in the registry, and what happens when a model fails."""

import signal
import sys
from contextlib import suppress

import httpx
import pytest

from tests import third_model
from tests.server import Server


class ThirdModelServer(Server):
    program = (sys.executable, third_model.__file__)


@pytest.fixture
def server(tmp_path):
    with ThirdModelServer(tmp_path / "data") as running:
        running.http.put("/v1/streams/s", json={"model": "mean"}).raise_for_status()
        yield running


def write(server, **body):
    return server.http.post("/v1/streams/s/observations", json=body)


def mean(server):
    return server.http.get("/v1/streams/s/pdf").json()["mean"]


def test_a_third_model_survives_a_kill_a_stop_and_an_export(server):
    write(server, values=[1, 2, None])
    write(server, value=6)
    for how in signal.SIGKILL, signal.SIGTERM:
        server.restart(how)
        assert mean(server) == 3
    export = server.http.get("/v1/streams/s/export").content
    summary = server.http.post("/v1/streams/copy/import", content=export).json()
    assert (summary["model"], summary["count"]) == ("mean", 3)
    assert server.http.put("/v1/streams/t", json={"model": "mean", "edges": [0]}).status_code == 422


def test_a_lack_of_memory_stops_the_server_and_loses_nothing(server, monkeypatch):
    write(server, value=13)
    server.stop(signal.SIGKILL)
    monkeypatch.setenv("FAILURE", "MemoryError")
    with suppress(AssertionError):  # The stream is loaded just before it serves, or just after.
        server.start()
    assert server.process.wait(60) == 1
    assert "must stop: MemoryError in stream 's'" in server.log.read_text()

    monkeypatch.delenv("FAILURE")
    server.restart()
    assert mean(server) == 13

    monkeypatch.setenv("FAILURE", "MemoryError")
    server.restart()
    with pytest.raises(httpx.TransportError):
        write(server, values=[13, 1])
    assert server.process.wait(60) == 1
    assert "to stream 's'" in server.log.read_text()
    monkeypatch.delenv("FAILURE")
    server.restart()
    assert mean(server) == 9


def test_a_bug_fails_its_own_command_and_no_replay(server, monkeypatch):
    monkeypatch.setenv("FAILURE", "IndexError")
    server.restart()
    assert write(server, values=[13, 1]).status_code == 500
    server.restart(signal.SIGKILL)
    assert write(server, values=[4, 6]).is_success
    assert mean(server) == 5
