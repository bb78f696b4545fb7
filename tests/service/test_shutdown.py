"""After SIGTERM, every write gets its true answer, and no client keeps the server from stopping."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.frames import TEXT

from tests.nats import until
from tests.raw_client import (
    close_code,
    connect,
    frame,
    head,
    open_socket,
    padded,
    read_to_end,
    statuses,
)

STATES = np.random.default_rng(0).integers(256, size=300_000)
"""With this many states, learning these takes seconds."""

NOTHING_CHANGED = b"The server is stopping. Nothing was changed"


def counts(server):
    return {s["name"]: s["count"] for s in server.http.get("/v1/streams").json()["streams"]}


def wait_for_exit(server):
    assert server.process.wait(60) == -signal.SIGTERM
    assert server.log.read_text() == ""
    server.http.close()


def test_writes_that_reached_the_log_are_finished_and_answered(start):
    server = start(stall_seconds=2)  # which is then the grace period too
    names = "bytes", "json", "table", "socket"
    for name in names:
        server.http.put(f"/v1/streams/{name}", json={"states": [*range(256)]})

    def write(name):
        url, floats = f"/v1/streams/{name}/observations", STATES.astype(float).tobytes()
        if name == "socket":
            with server.socket("/v1/streams/socket/ws?rate=0") as socket:
                socket.send(floats)
                answer = json.loads(socket.recv(120))
                with pytest.raises(ConnectionClosed, match="1012"):
                    socket.recv(120)
                return answer
        kind, body = {
            "bytes": ("application/octet-stream", floats),
            "json": ("application/json", json.dumps({"values": STATES.tolist()})),
            "table": ("text/csv", "\n".join(["state", *map(str, STATES)])),
        }[name]
        return server.http.post(url, content=body, headers={"content-type": kind}).json()

    def accepted():
        metrics = server.http.get("/metrics").text
        return float(metrics.partition('readings_total{outcome="accepted"}')[2].split()[0])

    with ThreadPoolExecutor(len(names)) as pool:
        answers = pool.map(write, names)
        until(lambda: accepted() > 3 * len(STATES))  # so some of each is in the log
        server.process.terminate()
        assert [answer.get("accepted", answer) for answer in answers] == [len(STATES)] * 4
    wait_for_exit(server)
    server.start()
    assert counts(server) == dict.fromkeys(names, len(STATES))


def test_unfinished_writes_change_nothing_and_stalled_clients_do_not_delay_the_stop(start):
    server = start(stall_seconds=600)
    server.http.post(
        "/v1/streams/smooth/observations", json={"values": np.sin(STATES[:99]).tolist()}
    )
    poll = b"GET /v1/streams/smooth/pdf?points=10000 HTTP/1.1\r\nHost: localhost\r\n\r\n"
    whole = head(12, "/v1/streams/first/observations") + padded(12)
    unfinished = [  # the start, what drips after it, and the statuses of the replies
        (head(10**6) + b'{"value": 1}', b"", [503]),
        (head(10**7), b" " * 10**4, [503]),
        (head(None, kind="text/csv") + b"6\r\na\n1\n2\n\r\n", b"2\r\n1\n\r\n", [503]),
        (head(None, "/write?db=a", "text/plain") + b"6\r\nm v=1\n\r\n", b"", [503]),
        (head(10**6, "/v1/fits"), b" ", [503]),
        (whole + head(10**6), b" ", [200, 503]),
    ]
    clients = [connect(server, case[0]) for case in unfinished]
    prompt = connect(server, head(12, "/v1/streams/prompt/observations"))
    socket = open_socket(server)
    socket.sendall(frame(TEXT, padded(10_000))[:100])
    with (
        connect(server),
        connect(server, poll * 50),
        open_socket(server, "/v1/streams/smooth/ws?points=10000"),
        ThreadPoolExecutor(len(clients)) as pool,
    ):
        until(lambda: "first" in counts(server))
        server.process.terminate()
        replies = pool.map(read_to_end, clients, [case[1] for case in unfinished])
        assert close_code(read_to_end(socket)) == 1012
        prompt.sendall(padded(12))  # within the grace period
        assert statuses(read_to_end(prompt)) == [200]
        for reply, case in zip(replies, unfinished, strict=True):
            assert (statuses(reply), NOTHING_CHANGED in reply) == (case[2], True)
            assert b"application/problem+json" in reply
        wait_for_exit(server)
    server.start()
    assert counts(server) == {"first": 1, "prompt": 1, "smooth": 99}


def test_a_table_that_is_still_being_read_changes_nothing(start):
    server, table = start(stall_seconds=1), b"level\n" + b"1\n2\n" * 10**7
    client = connect(server, head(len(table), kind="text/csv") + table)
    until(
        lambda: any(
            path.stat().st_size > len(table) - 2**14 for path in server.folder.rglob("upload")
        )
    )
    server.process.terminate()
    reply = read_to_end(client)
    assert (statuses(reply), NOTHING_CHANGED in reply) == ([503], True)
    wait_for_exit(server)
    server.start()
    assert counts(server) == {}


def test_a_busy_socket_is_answered_for_exactly_what_was_learned(start):
    server, acks = start(), 0

    def send_until_closed(socket):
        with suppress(ConnectionClosed):
            for value in range(10**6):
                socket.send(json.dumps({"value": value}))

    with server.socket("/v1/streams/s/ws?rate=0") as socket, ThreadPoolExecutor() as pool:
        pool.submit(send_until_closed, socket)
        with suppress(ConnectionClosed):
            while True:
                acks += json.loads(socket.recv(60))["accepted"]
                if acks == 500:
                    server.process.terminate()
        assert socket.close_code == 1012
    wait_for_exit(server)
    server.start()
    assert counts(server) == {"s": acks}
