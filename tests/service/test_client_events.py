"""Events through the client: listed, paged, and followed through a kill of the server."""

import asyncio
import signal
import time
from contextlib import aclosing, closing

import msgspec
import numpy as np

from densio_service import AsyncClient, Client
from densio_service.cli import main
from tests.nats import until

STEADY = np.random.default_rng(0).normal(20, 1, 500)


def test_events_are_listed_and_paged(server, name):
    with Client(server.url) as client:
        client.declare(f"{name}off", false_events=0)
        client.write_many(dict.fromkeys([*"abcde", "off"], STEADY), prefix=name)
        start = client.fleet_events().last
        client.write_many(dict.fromkeys([*"abcde", "off"], 99), prefix=name)
        (event,) = client.events(f"{name}a")
        assert [msgspec.json.decode(msgspec.json.encode(event))] == client.get(
            f"/v1/streams/{name}a/events"
        )["events"]
        summary = client.summary(f"{name}a")
        assert (summary.last_event, summary.value, summary.silent) == (event, 99, False)
        assert client.events(f"{name}off") == []
        first = client.fleet_events(prefix=name, after=start, limit=2)
        rest = client.fleet_events(prefix=name, after=first.last)
        assert sorted(e.stream[-1] for e in first.events + rest.events) == [*"abcde"]
        assert rest.events[-1].group in [group.id for group in rest.groups]
        assert client.fleet_events(prefix=name, kind="shift").events == []
        assert len(client.fleet_events(stream=f"{name}b").events) == 1


def test_a_subscription_fetches_what_it_missed_and_repeats_nothing(start):
    server = start()

    async def follow(client):
        async with AsyncClient(server.url) as other, aclosing(other.subscribe_events()) as feed:
            with closing(client.subscribe_events(prefix="p/", after=1)) as blocking:
                coming = asyncio.ensure_future(anext(feed))
                await asyncio.to_thread(until, lambda: "subscriptions 1" in metrics())
                client.write("p/b", 99)
                heard = [(await coming).stream, next(blocking).stream]
                server.restart(signal.SIGKILL)
                for name in "other", "p/c":  # Neither is connected now.
                    client.write(name, 99)
                    client.fleet_events()
                heard += [(await anext(feed)).stream, (await anext(feed)).stream]
                return [*heard, next(blocking).stream]

    def metrics():
        return server.http.get("/metrics").text

    with Client(server.url) as client:
        client.write_many(dict.fromkeys(["p/a", "p/b", "p/c", "other"], STEADY))
        client.write("p/a", 99)
        assert client.fleet_events().last == 1
        assert asyncio.run(follow(client)) == ["p/b", "p/b", "other", "p/c", "p/c"]


def test_a_gap_in_a_subscription_is_logged(embedded, name, caplog):
    with Client(embedded.url) as client:
        client.write(name, [*STEADY, 99])
        with closing(client.subscribe_events(name, after=10**9)) as feed:
            assert next(feed).value == 99
    assert "no longer has all events" in caplog.text


def test_a_silent_stream_is_marked(embedded, name, capsys):
    with Client(embedded.url) as client:
        client.declare(name, false_events=1000)
        for value in STEADY[:7]:
            client.write(name, value)
            time.sleep(0.75)  # Any closer, and they would count as one arrival.
        until(lambda: client.summary(name).silent)
    for arguments in ["--search", name], [name]:
        assert main(["show", "--url", embedded.url, *arguments]) == 0
    listed, described = capsys.readouterr().out.split(f"\n{name}  now")
    assert listed.endswith("  silent, warming_up")
    assert "silent: No readings since" in described
