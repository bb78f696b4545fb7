"""Slow, silent and large clients, against a real server with short timeouts and little memory."""

import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.frames import BINARY, CONT, PING, TEXT

from densio_service.limits import SMALL_BYTES
from tests.nats import until
from tests.raw_client import (
    WRITE,
    close_code,
    connect,
    frame,
    head,
    open_socket,
    padded,
    read_to_end,
    statuses,
)
from tests.server import Server

MEGABYTE = 2**20
VALUES = np.random.default_rng(0).normal(size=100).tolist()
SMOOTH = "/v1/streams/smooth/observations"
LONG_POLL = b"GET /v1/streams/smooth/pdf?points=10000 HTTP/1.1\r\nHost: localhost\r\n\r\n"
"""Its reply has over half a megabyte."""


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("impatient") / "data", stall_seconds=2) as server:
        server.http.post(SMOOTH, json={"values": VALUES})
        yield server
    assert server.log.read_text() == ""


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cramped") / "data"
    with Server(folder, max_buffered_bytes=4 * MEGABYTE, stall_seconds=600) as server:
        server.http.post(SMOOTH, json={"values": VALUES})
        yield server
    assert server.log.read_text() == ""


def is_held(server, client):
    """Whether the server still has its end of the connection."""
    peers = (each.raddr for each in psutil.Process(server.process.pid).net_connections())
    return client.getsockname() in peers


def resident(server):
    return psutil.Process(server.process.pid).memory_info().rss


def gauge(server, name):
    lines = server.http.get("/metrics").text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"densio_{name} "))


def test_requests_that_stall_or_drip_are_ended(impatient):
    health = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
    cases = {  # the start, what drips after it, and the statuses of the replies
        "silent": (b"", b"", []),
        "blank lines": (b"", b"\r\n", []),
        "stalled head": (b"GET / HT", b"", [408]),
        "dripping head": (b"GET / HTTP/1.1\r\n", b"A: %s\r\n" % (b"b" * 1000), [408]),
        "second head": (health + b"GET /", b"a", [200, 408]),
        "no body": (head(100), b"", [408]),
        "dripping body": (head(10_000), b" ", [408]),
        "dripping chunks": (head(None), b"1\r\n \r\n", [408]),
        "dripping table": (head(None, kind="text/csv"), b"2\r\n1\n\r\n", [408]),
        "dripping job": (head(10_000, "/v1/fits"), b" ", [408]),
        "dripping lines": (head(10_000, "/write?db=a", "text/plain"), b"\n", [408]),
        "refused body": (head(2**40), b" " * 10_000, [413]),
    }

    def outcome(case):
        return statuses(read_to_end(connect(impatient, case[0]), case[1]))

    with ThreadPoolExecutor(len(cases)) as pool:
        found = dict(zip(cases, pool.map(outcome, cases.values()), strict=True))
    assert found == {name: case[2] for name, case in cases.items()}
    until(lambda: not list(impatient.folder.rglob("upload")))


def test_sockets_that_stall_or_drip_are_closed(impatient):
    cases = [  # the start, what drips after it, and the close code
        (b"", b"", 1011),
        (frame(TEXT, padded(10_000))[:100], b"", 1008),
        (frame(TEXT, padded(10_000))[:100], b" ", 1008),
        (frame(TEXT, b"{", fin=False), frame(CONT, b" ", fin=False), 1008),
    ]

    def code(case):
        client = open_socket(impatient)
        client.sendall(case[0])
        return close_code(read_to_end(client, case[1]))

    with ThreadPoolExecutor(len(cases)) as pool, open_socket(impatient) as vanished:
        vanished.sendall(cases[1][0])
        assert list(pool.map(code, cases)) == [case[2] for case in cases]
        until(lambda: not is_held(impatient, vanished), 30)
    until(lambda: gauge(impatient, "sockets") == 0)


def test_slow_but_steady_clients_are_served(impatient):
    """Each takes longer than --stall-seconds, and than a ping and its timeout."""

    def slowly(client, data):
        with client:
            for start in range(0, len(data), 1000):
                client.sendall(data[start : start + 1000])
                time.sleep(0.1)
            received = b""
            while b'"accepted":1' not in received and (more := client.recv(1000)):
                received += more
            return received

    with impatient.socket("/v1/ws") as idle, ThreadPoolExecutor() as pool:
        kept_alive = connect(impatient, head(12) + padded(12))
        assert b"200 OK" in kept_alive.recv(1000)
        body = pool.submit(slowly, connect(impatient), head(45_000) + padded(45_000))
        message = pool.submit(slowly, open_socket(impatient), frame(TEXT, padded(45_000)))
        assert b'"accepted":1' in body.result()
        assert b'"accepted":1' in message.result()
        assert b'"accepted":1' in slowly(kept_alive, head(12) + padded(12))
        idle.send('{"stream": "s", "value": 1}')
        assert json.loads(idle.recv(30))["accepted"] == 1


def test_clients_that_never_read_are_dropped(impatient):
    with (
        connect(impatient, LONG_POLL * 50) as poller,
        open_socket(impatient, "/v1/streams/smooth/ws?rate=100&points=10000") as subscriber,
        open_socket(impatient, "/v1/streams/t/ws?rate=0&scores=true") as writer,
    ):
        writer.sendall(frame(BINARY, bytes(8 * 3000)) * 5 + frame(PING, b"") * 1000)
        clients = poller, subscriber, writer
        assert is_held(impatient, poller)

        def all_dropped():
            assert impatient.http.post(SMOOTH, json={"values": VALUES}).is_success
            return not any(is_held(impatient, client) for client in clients)

        until(all_dropped, 30)
    until(lambda: gauge(impatient, "sockets") == gauge(impatient, "subscriptions") == 0)


def test_a_head_that_never_ends_is_refused_by_its_size(cramped):
    trailer = head(None) + b"1\r\n \r\n0\r\nA: "
    for start in b"GET /", b"GET / HTTP/1.1\r\nA: ", trailer:
        before, client = resident(cramped), connect(cramped, start)
        with suppress(ConnectionError):
            client.sendall(b"a" * 100 * MEGABYTE)
        assert resident(cramped) - before < 20 * MEGABYTE
        assert statuses(read_to_end(client)) == [431]
    just_over = b"GET / HTTP/1.1\r\nA: ".ljust(SMALL_BYTES + 1, b"a")
    assert read_to_end(connect(cramped, just_over)).startswith(b"HTTP/1.1 431")


def test_pipelined_requests_are_answered_but_not_read_far_ahead(cramped):
    last = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    replies = read_to_end(connect(cramped, (head(1000) + padded(1000)) * 300 + last))
    assert replies.count(b"200 OK") == 301
    with connect(cramped) as client:
        client.settimeout(1)
        before = resident(cramped)
        with pytest.raises(TimeoutError):
            client.sendall(LONG_POLL * 500_000)
        assert cramped.http.get("/healthz").is_success
        assert resident(cramped) - before < 100 * MEGABYTE


def test_unread_replies_beyond_the_budget_are_dropped_early(cramped):
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(cramped, LONG_POLL * 12)) for _ in range(30)]
        assert cramped.http.get("/healthz").is_success
        until(lambda: not all(is_held(cramped, client) for client in clients), 20)
        assert any(is_held(cramped, client) for client in clients)


def post(server, body, **headers):
    return server.http.post(
        WRITE, content=body, headers={"content-type": "application/json"} | headers
    )


@pytest.mark.parametrize("carrier", ["body", "message"])
@pytest.mark.parametrize("ending", ["finishes", "leaves"])
def test_large_writes_share_a_budget_and_small_ones_go_on(cramped, carrier, ending):
    large, huge = padded(2 * MEGABYTE), padded(5 * MEGABYTE)
    data = head(len(huge)) + huge if carrier == "body" else frame(TEXT, huge)
    with connect(cramped) if carrier == "body" else open_socket(cramped) as holder:
        holder.sendall(data[:-1])
        for _ in range(50):  # turns of the loop, in which the server reads all that
            cramped.http.get("/healthz")
        for refusal in (
            post(cramped, large),
            post(cramped, iter([large])),
            post(cramped, gzip.compress(large), **{"content-encoding": "gzip"}),
            cramped.http.post("/write?db=a", content=large),
        ):
            assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "5")
            assert "--max-buffered-bytes" in refusal.json()["detail"]
        assert post(cramped, padded(SMALL_BYTES)).is_success
        with cramped.socket("/v1/streams/s/ws?rate=0") as socket:
            socket.send(padded(SMALL_BYTES).decode())
            assert json.loads(socket.recv(30))["accepted"] == 1
            with pytest.raises(ConnectionClosed) as closing:
                socket.send(large.decode()), socket.recv(30)
            assert closing.value.rcvd.code == 1013
        if ending == "finishes":
            holder.sendall(data[-1:])
            assert b'"accepted":1' in holder.recv(1000)
            assert post(cramped, huge).is_success
    until(lambda: post(cramped, huge).is_success)  # which it is only if nothing is still reserved


def test_one_socket_may_send_large_messages_ahead(cramped):
    with cramped.socket("/v1/streams/ahead/ws?rate=0") as socket:
        for _ in range(10):
            socket.send(padded(3 * MEGABYTE).decode())
            socket.send('{"value": 2}')
        assert [json.loads(socket.recv(30))["count"] for _ in range(20)] == [*range(1, 21)]


def test_many_large_senders_take_bounded_memory_and_leave_none(cramped):
    body = padded(3 * MEGABYTE)
    request, message, before = head(len(body)) + body, frame(TEXT, body), resident(cramped)
    with ExitStack() as stack:
        for _ in range(50):
            stack.enter_context(connect(cramped, request[:-1]))
            stack.enter_context(open_socket(cramped)).sendall(message[:-1])
        assert resident(cramped) - before < 50 * MEGABYTE  # of the 300 that were sent
    until(lambda: post(cramped, padded(5 * MEGABYTE)).is_success)


def test_an_open_connection_does_not_keep_its_last_large_write(cramped):
    body, before = padded(40 * MEGABYTE), resident(cramped)
    with connect(cramped, head(len(body)) + body) as poster, open_socket(cramped) as writer:
        assert b'"accepted":1' in poster.recv(1000)
        writer.sendall(frame(TEXT, body))
        assert b'"accepted":1' in writer.recv(1000)
        until(lambda: resident(cramped) - before < 30 * MEGABYTE, 10)


def test_anonymous_clients_cannot_take_the_budget_and_connections_have_a_limit(start):
    server = start(token="secret", max_connections=2)
    with server.socket("/v1/ws") as socket, pytest.raises(ConnectionClosed) as closing:
        socket.send(padded(MEGABYTE).decode()), socket.recv(30)
    assert closing.value.rcvd.code == 1008
    with server.socket("/v1/streams/s/ws?rate=0") as socket:
        socket.send('{"type": "auth", "token": "secret"}')
        socket.send(padded(MEGABYTE).decode())
        assert [json.loads(socket.recv(30))["type"] for _ in range(2)] == ["authenticated", "ack"]
        with connect(server):
            assert b"--max-connections" in read_to_end(connect(server))
    until(lambda: b"200 OK" in read_to_end(connect(server, b"GET /healthz HTTP/1.0\r\n\r\n")))
