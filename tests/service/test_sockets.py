import asyncio
import json
import signal
import socket as tcp
import time
from collections import Counter
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
from websockets import InvalidStatus

import densio
from densio_service.core.shards import shard_of
from densio_service.errors import Problem
from densio_service.subscriptions import Hub, Subscription
from tests.nats import until
from tests.raw_client import open_socket
from tests.replicas import Replicas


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


ODD_READINGS = [
    *({"value": value} for value in (1, -0.0, 2.5e-320, 1e300, 10**30, "3", None, True)),
    *(
        {"value": 4, "time": time}
        for time in (1.7e12, 1.7e12, "1700000001000", None, 1e30, "?", [])
    ),
    {"value": 5, "time": "2026-01-01T00:00:00Z"},
    {"value": 7, "other": 1},
]


@pytest.mark.parametrize("is_own", [True, False])
def test_a_reading_is_answered_as_its_post_would_be(server, http, name, is_own):
    path = f"/v1/streams/{name}/ws?rate=0&" if is_own else "/v1/ws?"
    with server.socket(f"{path}precision=ms") as socket:
        for reading in ODD_READINGS:
            posted = http.post(f"/v1/streams/{name}-post/observations?precision=ms", json=reading)
            socket.send(json.dumps(reading if is_own else reading | {"stream": name}))
            kind = "ack" if posted.is_success else "error"
            assert json.loads(socket.recv(timeout=30)) == posted.json() | {"type": kind}


def test_a_key_holds_across_post_and_socket(server, http, stream):
    for key, reading in ("a", {"value": 1}), ("b", {"value": 2, "time": 1_700_000_000}):
        path = f"{stream}/observations?scores=true"  # which makes a batch of it
        http.post(path, json=reading, headers={"idempotency-key": key})
        with server.socket(f"{stream}/ws?rate=0") as socket:
            assert ask(socket, reading | {"id": key}, "ack")["duplicate"] == 1


def test_messages_of_all_kinds_keep_their_order(server, http, name):
    kinds = np.random.default_rng(0).choice(5, size=1000, p=[0.8, 0.05, 0.05, 0.05, 0.05]).tolist()
    with server.socket("/v1/ws", max_queue=None) as socket:
        for n, kind in enumerate(kinds):
            reading = json.dumps({"stream": name, "value": n})
            batch = json.dumps({"stream": name, "values": [n]})
            no_events = '{"type": "unsubscribe", "view": "events"}'
            socket.send([reading, [reading[:5], reading[5:]], batch, no_events, "{"][kind])
        answers = [json.loads(socket.recv(timeout=30))["type"] for _ in kinds]
    assert answers == [["ack", "ack", "ack", "unsubscribed", "error"][kind] for kind in kinds]
    learned = http.get(f"/v1/streams/{name}/observations").json()["values"]
    assert learned == [n for n, kind in enumerate(kinds) if kind < 3]


def test_what_was_sent_before_closing_is_taken(server, http, stream):
    with server.socket(f"{stream}/ws", max_queue=None) as socket:
        for value in range(600):
            socket.send(json.dumps({"value": value}))
    until(lambda: http.get(stream).json().get("count") == 600, 30)


def test_an_id_is_echoed_and_makes_a_retry_harmless(server, stream):
    for outcome in "accepted", "duplicate":
        with server.socket(f"{stream}/ws") as socket:
            ack = ask(socket, {"value": 1, "id": 7}, "ack")
            assert (ack["id"], ack[outcome], ack["count"]) == (7, 1, 1)


@pytest.mark.parametrize("form", ["value", "values", "observations"])
def test_an_id_with_other_readings_is_a_new_write_but_not_over_http(server, stream, name, form):
    def outcome(x):
        rows = [{"stream": name, "value": x}, {"stream": f"{name}-other", "value": x}]
        content = {"value": x, "values": [x, x], "observations": rows}[form]
        message = {form: content, "id": 1} | ({} if content is rows else {"stream": name})
        with server.socket("/v1/ws") as socket:  # Each connection counts from 1 again.
            ack = ask(socket, message, "ack")
        return [key for key in ("accepted", "duplicate") if ack[key]]

    assert [*map(outcome, [1, 2, 2, 1])] == [["accepted"]] * 2 + [["duplicate"]] * 2
    key = {"idempotency-key": "k"}
    posts = [
        server.http.post(f"{stream}/observations", json={"value": x}, headers=key) for x in (1, 2)
    ]
    assert [post.status_code for post in posts] == [200, 422]


def test_a_subscription_refuses_a_span(server, stream, name):
    with server.socket("/v1/ws") as socket:
        for view, end in ("pdf", "from"), ("events", "to"):
            message = {"type": "subscribe", "stream": name, "view": view, end: "-1h"}
            assert ask(socket, message, "error")["detail"].startswith(f"{end}: There is no such")
    with pytest.raises(InvalidStatus) as refusal:
        server.socket(f"{stream}/ws?from=-1h")
    assert refusal.value.response.status_code == 422


def test_an_id_must_be_a_short_string_or_an_integer(server, stream):
    with server.socket(f"{stream}/ws?rate=0") as socket:
        for good in "é", "k" * 200, 2**70:
            assert ask(socket, {"value": 1, "id": good}, "ack")["id"] == good
        for bad in "k" * 201, 1.5, []:
            assert ask(socket, {"value": 1, "id": bad}, "error")["status"] == 422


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


def test_subscribers_that_stop_reading_hold_up_no_other_and_skip_no_event(embedded, name):
    http, stream = embedded.http, f"/v1/streams/{name}"
    noise = np.random.default_rng(0).normal(size=1100).tolist()
    http.post(f"{stream}/observations", json={"values": noise[:1000]})
    with ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(open_socket(embedded, f"{stream}/ws?rate=100&points=10000"))
        slow = stack.enter_context(embedded.socket("/v1/ws", max_queue=1))
        ask(slow, {"type": "subscribe", "stream": name, "view": "events"}, "subscribed")
        slow.send(json.dumps({"type": "subscribe", "stream": name, "rate": 100, "points": 10_000}))
        quick = stack.enter_context(embedded.socket(f"{stream}/ws?rate=100&view=states"))
        for count, value in enumerate([*noise[1000:1060], 1000], start=1001):
            http.post(f"{stream}/observations", json={"value": value})
            while receive(quick, "states")["count"] < count:
                pass
        assert [event["value"] for event in receive(slow, "events")["events"]] == [1000]


def test_pushes_that_found_the_socket_full_do_not_wait_another_interval(server, http, name):
    streams, values = {f"{name}-{n}" for n in range(20)}, np.random.default_rng(0).normal(size=50)
    http.post("/v1/observations", json=[{"stream": s, "value": x} for s in streams for x in values])
    with server.socket("/v1/ws", max_queue=1) as socket:
        for stream in streams:
            options = {"stream": stream, "rate": 0.001, "points": 10_000}
            socket.send(json.dumps({"type": "subscribe"} | options))
        time.sleep(0.5)
        assert {receive(socket, "pdf")["stream"] for _ in streams} == streams


def test_many_subscribers_all_end_on_the_newest_state(server, http, name):
    streams = [f"{name}-{n}" for n in range(4)]
    with ExitStack() as stack:
        paths = [f"/v1/streams/{stream}/ws?rate=100&view=states" for stream in streams * 10]
        sockets = [stack.enter_context(server.socket(path, max_queue=None)) for path in paths]
        for value in range(50):
            http.post("/v1/observations", json=[{"stream": s, "value": value} for s in streams])
        for socket in sockets:
            counts = [receive(socket, "states")["count"]]
            while counts[-1] < 50:
                counts.append(receive(socket, "states")["count"])
            assert counts == sorted(set(counts))


def test_a_frozen_shard_holds_up_only_its_own_pushes(shared_nats, tmp_path):
    names = [f"s{n}" for n in range(300)]
    with Replicas(shared_nats, tmp_path) as replicas:
        front, other = replicas.start("0/2", "1/2")
        front.http.post("/v1/observations", json=[{"stream": n, "value": 1} for n in names])
        other.process.send_signal(signal.SIGSTOP)
        with front.socket("/v1/ws", max_queue=None) as socket:
            for name in names:
                socket.send(json.dumps({"type": "subscribe", "stream": name}))
            for shard in 0, 1:  # One at a time, each of the frozen ones would take seconds.
                due = {name for name in names if shard_of(name, 2) == shard}
                deadline = time.monotonic() + 60
                while due:
                    due.remove(receive(socket, "pdf")["stream"])
                    assert time.monotonic() < deadline
                other.process.send_signal(signal.SIGCONT)


def test_pushes_that_cannot_keep_up_thin_out_evenly_and_let_other_work_in():
    hub, pushes, between_turns = Hub(limit=100), Counter(), []

    async def push(subscription):
        time.sleep(0.001)  # noqa: ASYNC251 (it stands for rendering)
        pushes[subscription.topic] += 1

    async def run():
        for topic in range(100):
            hub.add(Subscription(topic, 0.01, push))
        while (before := pushes.total()) < 500:
            hub.notify_all()
            await asyncio.sleep(0)
            between_turns.append(pushes.total() - before)

    asyncio.run(run())
    assert len(pushes) == 100
    assert max(pushes.values()) - min(pushes.values()) <= 1
    assert max(between_turns) <= 10


def test_a_push_that_fails_is_tried_again_without_a_change():
    async def run():
        outage, pushed = [Problem(503, "Down.")], asyncio.Event()

        async def push(_):
            if outage:
                raise outage.pop()
            pushed.set()

        Hub(limit=1).add(Subscription("topic", 1000, push))
        return await asyncio.wait_for(pushed.wait(), 30)

    assert asyncio.run(run())
