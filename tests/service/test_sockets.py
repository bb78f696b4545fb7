import json
import socket as tcp
import time

import numpy as np
import psutil
import pytest

import densio


def receive(socket, kind):
    """The next message of this type."""
    while (message := json.loads(socket.recv(timeout=30)))["type"] != kind:
        pass
    return message


def ask(socket, message, kind):
    socket.send(message if isinstance(message, str | bytes) else json.dumps(message))
    return receive(socket, kind)


def test_a_stream_socket_pushes_on_connect_and_on_change(server, http, stream):
    http.post(f"{stream}/observations", json={"value": 1})
    with server.socket(f"{stream}/ws") as socket:
        assert receive(socket, "pdf") == http.get(f"{stream}/pdf").json()
        http.post(f"{stream}/observations", json={"value": 2})
        assert receive(socket, "pdf")["count"] == 2
        http.post(f"{stream}/reset")
        assert receive(socket, "reset")
        socket.send('{"value": 3}')
        assert receive(socket, "pdf")["mean"] == pytest.approx(3)
        http.delete(stream)
        assert receive(socket, "deleted")


def test_pipelined_writes_are_learned_and_answered_in_order(server, http, stream):
    values = np.random.default_rng(0).normal(size=1000)
    with server.socket(f"{stream}/ws?rate=0&scores=true", max_queue=None) as socket:
        for value in values[:900]:
            socket.send(json.dumps({"value": value}))
        socket.send(values[900:].tobytes())
        acks = [json.loads(socket.recv(timeout=30)) for _ in range(901)]
    assert [ack["count"] for ack in acks] == [*range(1, 901), 1000]
    assert acks[-1]["tail"] == densio.Adaptive().update(values)[900:].tolist()


def test_what_was_sent_before_closing_is_taken(server, http, stream):
    with server.socket(f"{stream}/ws", max_queue=None) as socket:
        for value in range(600):
            socket.send(json.dumps({"value": value}))
    assert any(time.sleep(0.05) or http.get(stream).json().get("count") == 600 for _ in range(200))


def test_an_id_is_echoed_and_makes_a_retry_harmless(server, stream):
    for outcome in "accepted", "duplicate":
        with server.socket(f"{stream}/ws") as socket:
            ack = ask(socket, {"value": 1, "id": 7}, "ack")
            assert (ack["id"], ack[outcome], ack["count"]) == (7, 1, 1)
            assert ask(socket, {"value": 2, "id": 7}, "error")["id"] == 7


def test_a_bad_message_leaves_the_socket_open(server, stream):
    with server.socket(f"{stream}/ws") as socket:
        for bad in "{", "[]", b"odd", {"type": "dance"}, {"value": []}, {"value": "inf"}:
            assert ask(socket, bad, "error")["status"] == 422
        assert ask(socket, '{"values": [NaN, 1]}', "ack")["missing"] == 1


def test_one_socket_serves_many_streams(server, name):
    a, b = f"{name}/a", f"{name}/b"
    with server.socket("/v1/ws") as socket:
        ask(
            socket, {"type": "subscribe", "stream": a, "view": "forecast", "steps": 2}, "subscribed"
        )
        rows = [{"stream": a, "value": 1}, {"stream": b, "value": 2}]
        pushed = ask(socket, {"type": "observe", "observations": rows}, "forecast")
        assert (pushed["stream"], pushed["steps"]) == (a, 2)
        ask(socket, {"type": "unsubscribe", "stream": a, "view": "forecast"}, "unsubscribed")
        assert ask(socket, {"type": "observe", "stream": a, "value": 5}, "ack")["count"] == 2
        with pytest.raises(TimeoutError):
            socket.recv(timeout=0.3)
        for bad in {"value": 1}, {"type": "subscribe"}, {"type": "subscribe", "stream": ".."}, b"":
            assert ask(socket, bad, "error")["status"] == 422


def test_a_subscriber_gets_the_newest_state_at_its_own_rate(server, http, stream):
    began = time.monotonic()
    with server.socket(f"{stream}/ws?rate=4") as socket:
        for value in range(300):
            http.post(f"{stream}/observations", json={"value": value})
        pushes = 1
        while receive(socket, "pdf")["count"] < 300:
            pushes += 1
    assert pushes <= 2 + 4 * (time.monotonic() - began)


def test_a_subscriber_that_stops_reading_costs_little_and_then_catches_up(server, http, stream):
    http.put(stream, json={"edges": [0, 1]})
    narrow = tcp.socket()
    narrow.setsockopt(tcp.SOL_SOCKET, tcp.SO_RCVBUF, 2**16)
    narrow.connect(("127.0.0.1", server.port))
    path = f"{stream}/ws?rate=100&points=10000"  # about half a megabyte a push
    with server.socket(path, sock=narrow, max_queue=1) as socket:
        memory = []
        for value in np.random.default_rng(0).normal(size=250):
            assert http.post(f"{stream}/observations", json={"value": value}).status_code == 200
            memory.append(psutil.Process(server.process.pid).memory_info().rss)
            time.sleep(0.01)
        assert memory[-1] - memory[50] < 10e6
        backlog = 0
        while receive(socket, "pdf")["count"] < 250:
            backlog += 1
        assert backlog < 60
