"""The client while answers are lost, the server is busy, or it is killed and comes back."""

import asyncio
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from densio_service import AsyncClient, Client, DensioError
from densio_service.client import delivery, subscriptions
from tests.nats import until
from tests.service.clients import BOTH_BACK_ENDS, server

__all__ = ["server"]


class Relay(BaseHTTPRequestHandler):
    """Passes requests to the real server, but first acts out each of `server.faults`."""

    def relay(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, content = fault, b"<html>"
        if fault not in (429, 503):
            headers = {k: v for k, v in self.headers.items() if k.lower() != "host"}
            reply = self.server.behind.request(
                self.command, self.path, content=body, headers=headers
            )
            status, content = (fault, content) if fault else (reply.status_code, reply.content)
        if fault != "lost":
            self.send_response_only(status)
            self.send_header("retry-after", self.server.retry_after)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_DELETE = relay


@pytest.fixture
def relay(http):
    with HTTPServer(("127.0.0.1", 0), Relay) as relay:
        relay.behind, relay.faults, relay.retry_after = http, [], "0"
        thread = threading.Thread(target=relay.serve_forever, args=[0.01])
        thread.start()
        yield relay
        relay.shutdown()
        thread.join()


@pytest.fixture
def client(relay):
    with Client(f"http://127.0.0.1:{relay.server_port}") as opened:
        yield opened


@pytest.mark.parametrize("fault", ["lost", 502, 503])
@BOTH_BACK_ENDS
def test_a_repeated_write_is_learned_once(client, relay, name, fault):
    relay.faults = [fault, fault]
    assert client.write(name, [1, 1, 1]).count == 3
    relay.faults = [fault]
    assert client.write_many({"": 1, "other": 1}, prefix=name).count == 4 + 1
    for count, times in (2, [1e9] * 2), (4, [1e9] * 2), (6, [1e9 + 0.5, 1e9 + 1.5]):
        relay.faults = [fault]
        assert client.write(f"{name}timed", [1, 1], times).count == count


def test_retry_after_is_kept_to(client, relay, name, monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    relay.faults, relay.retry_after = [429], "7"
    assert client.write(name, 1).accepted == 1
    assert 7 <= pauses[0] < 8
    relay.faults, relay.retry_after = [429], "3600"
    with pytest.raises(DensioError) as raised:
        client.write(name, 1)
    assert (raised.value.status, len(pauses)) == (429, 1)


def test_a_job_is_sent_again_only_if_it_surely_did_not_start(client, relay):
    before = len(client.jobs())
    relay.faults = [429, 503]
    client.start_fit([1, 2, 3])
    for fault in "lost", 504:
        relay.faults = [fault]
        with pytest.raises(DensioError, match="may have started"):
            client.start_fit([1, 2, 3])
    assert len(client.jobs()) == before + 3


def test_a_delete_whose_answer_is_lost_succeeds(client, relay, name):
    client.write(name, 1)
    relay.faults = ["lost"]
    client.delete(name)
    assert client.streams(name) == []


def test_a_server_that_is_not_densio_is_named(client, relay, name):
    relay.faults = [200, 404]
    for _ in range(2):
        with pytest.raises(DensioError, match="not Densio's"):
            client.summary(name)


def test_retries_end(caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with Client(f"http://me:secret@{address}", retry_seconds=0.3) as client:
            for attempt in client.streams, lambda: next(client.subscribe("a")):
                with pytest.raises(DensioError, match=f"No answer from http://{address}") as raised:
                    attempt()
                assert raised.value.status is None
    assert caplog.text.count("Trying again") == 2


def test_a_write_and_a_job_go_on_through_a_kill(start, monkeypatch):
    monkeypatch.setattr(delivery, "READINGS_PER_CALL", 10)
    server, under_way = start(), threading.Event()
    values = np.random.default_rng(0).normal(size=2000)
    with Client(server.url, retry_seconds=120) as client, ThreadPoolExecutor() as threads:
        fitting = threads.submit(client.result, client.start_fit(values).id)
        writing = threads.submit(client.write, "a", values, progress=lambda _: under_way.set())
        assert under_way.wait(60)
        server.stop(signal.SIGKILL)
        assert not writing.done()
        server.start()
        assert writing.result().count == fitting.result().count == 2000
        client.write("undisturbed", values)
        assert client.evaluate("a")["pdf"] == client.evaluate("undisturbed")["pdf"]
        assert len(client.jobs()) == 1


def test_subscriptions_go_on_through_a_kill_without_repeating(start):
    server = start()

    def are_both_back():
        return "densio_subscriptions 2" in server.http.get("/metrics").text

    async def follow(client):
        async with AsyncClient(server.url) as other, aclosing(other.subscribe("a")) as feed:
            with closing(client.subscribe("a", steps=2)) as forecasts:
                counts = [(await anext(feed)).count, next(forecasts).count]
                following = asyncio.gather(anext(feed), asyncio.to_thread(next, forecasts))
                await asyncio.to_thread(server.restart, signal.SIGKILL)
                await asyncio.to_thread(until, are_both_back)  # They are sent what they have had.
                await other.write("a", 2)
                return counts + [distribution.count for distribution in await following]

    with Client(server.url) as client:
        client.write("a", 1)
        assert asyncio.run(follow(client)) == [1, 1, 2, 2]


@BOTH_BACK_ENDS
def test_a_subscription_to_many_streams(server, name):
    names = [f"{name}{i}" for i in range(2 * subscriptions.MAX_IN_FLIGHT + 1)]
    with Client(server.url) as client, closing(client.subscribe(*names, points=10)) as feed:
        client.write_many(dict.fromkeys(names, 1))
        assert {next(feed).stream for _ in names} == set(names)


@BOTH_BACK_ENDS
def test_a_slow_subscriber_gets_each_streams_newest_distribution(server, name):
    names = [f"{name}/busy", f"{name}/quiet"]
    with (
        Client(server.url) as client,
        closing(client.subscribe(*names, rate=100, points=10)) as slow,
        closing(client.messages(names[0], rate=100, points=10)) as quick,
    ):
        client.write(names[0], 0)
        assert next(slow).count == next(quick)["count"] == 1
        client.write(names[1], 0)
        for value in range(10):
            client.write(names[0], value)
            assert next(quick)["count"] == value + 2
        time.sleep(2 * subscriptions.MAX_LAG_SECONDS)
        counts = {found.stream: found.count for found in (next(slow), next(slow))}
    assert counts[names[0]] >= 10  # The last push may not have been made yet.
    assert counts[names[1]] == 1


@BOTH_BACK_ENDS
def test_messages_tell_of_other_views_and_of_deletion(server, name):
    with Client(server.url) as client, closing(client.messages(name, view="states")) as feed:
        client.write(name, "on")
        assert next(feed)["states"] == ["on"]
        client.delete(name)
        assert next(feed) == {"type": "deleted", "stream": name}
        with pytest.raises(DensioError, match="steps"):
            next(client.subscribe(name, steps=0))


def test_a_program_ends_with_a_subscription_open(server, name):
    script = f"""
from densio_service import Client
client = Client("{server.url}")
client.write("{name}", 1)
next(feed := client.subscribe("{name}"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


@BOTH_BACK_ENDS
def test_an_untimed_file_whose_answer_is_lost_is_learned_once(client, relay, name, tmp_path):
    (path := tmp_path / "levels.csv").write_text("level\n" + "1.5\n" * 30_000)
    relay.faults = ["lost"]
    assert client.upload(path, name).count == 30_000
