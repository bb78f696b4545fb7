"""Silences and groups, on simulated time."""

import numpy as np
import pytest

from densio_service import limits
from densio_service.core.cadence import Cadence
from densio_service.core.codec import decoder, encode
from densio_service.core.commands import Alert, Context, Point
from densio_service.core.event_feed import EventFeed, EventSelection, FeedSnapshot
from densio_service.core.stream import Stream
from densio_service.schema.events import Transition

NOW = 1.8e9
RHYTHMS = {
    "steady": lambda rng, n: rng.normal(10, 0.05, n),
    "each second": lambda rng, n: rng.normal(1, 0.01, n),
    "lossy": lambda rng, n: 10.0 * rng.geometric(0.95, n),
    "at random": lambda rng, n: rng.exponential(30, n),
    "in bursts": lambda rng, n: np.where(np.arange(n) % 20, 0.5, 60),
    "hourly": lambda rng, n: rng.normal(3600, 20, n),
}


def false_silences(gaps):
    cadence, alarms = Cadence(), 0
    for arrival in (NOW + np.cumsum(gaps)).tolist():
        if cadence.last_seen and arrival - cadence.last_seen > cadence.timeout(false_events=1):
            alarms, cadence.silent = alarms + 1, True
        if arrival >= cadence.burst_end:
            cadence.start_burst(arrival, arrival)
    return alarms, cadence.timeout(false_events=1)


@pytest.mark.parametrize("rhythm", RHYTHMS)
def test_a_rhythm_is_learned(rhythm):
    gaps = RHYTHMS[rhythm](np.random.default_rng(0), 100_000)
    alarms, timeout = false_silences(gaps)
    assert alarms <= 3
    assert timeout < 6 * np.quantile(gaps, 0.99)


def test_one_outage_leaves_a_stream_watchful():
    assert false_silences([10] * 100 + [86_400] + [10] * 3) == (1, 45)


def test_the_servers_downtime_and_old_readings_teach_nothing():
    cadence = Cadence()
    for arrival in (NOW + np.cumsum(([10] * 50 + [3600]) * 2)).tolist():
        cadence.start_burst(arrival - 1e6, arrival - 0.1)
        assert arrival - 1e6 < cadence.live_from <= arrival
        cadence.start_burst(arrival, arrival)
    assert cadence.timeout(false_events=1) == 45


@pytest.mark.parametrize(("speed", "is_live"), [(1, True), (30, False)])
def test_a_slow_clock_is_live_but_a_backfill_is_not(speed, is_live):
    stream, values = Stream({}, {}, Context(0, NOW, 1.0)), np.random.default_rng(0).normal(size=600)
    for n, value in enumerate([*values, 99]):
        point = Point("s", value, NOW - 1e6 + 10 * n * speed)
        assert stream.write_point(point, Context(n, NOW + 10 * n, 1.0)) == n + 1
    stream.flush()
    assert [event.live for event in stream.learner.events] == [is_live]
    assert bool(stream.cadence.last_seen) == is_live


def alerts(times, prefix, kind="shift"):
    return [Alert(f"{prefix}{n}", Transition(kind, n, t, t, True)) for n, t in enumerate(times)]


def feed_of(*lists):
    feed = EventFeed(FeedSnapshot())
    for alert in sorted((a for some in lists for a in some), key=lambda a: a.event.raised):
        feed.add(alert)
    return feed


@pytest.mark.parametrize("usual_gap", [30, 600, 7200])
def test_a_burst_is_one_group_and_the_background_stays_alone(usual_gap):
    rng = np.random.default_rng(1)
    background = NOW + np.cumsum(rng.exponential(usual_gap, 2000))
    burst = background[1000] + 1 + rng.uniform(0, 60, 200)
    feed = feed_of(alerts(background, "lone/"), alerts(burst, "hall/"))
    grouped = [n for n in feed.items if n.group and n.raised > NOW + 1800]
    of_burst = [n.group for n in grouped if n.alert.stream.startswith("hall/")]
    assert (len(set(of_burst)), len(of_burst)) == (1, 200)
    assert len(grouped) - 200 <= 20


def test_silences_and_changes_group_apart_and_one_stream_is_no_group():
    times = (NOW + np.arange(6.0)).tolist()
    feed = feed_of(alerts(times, "a"), alerts(times, "b", "silent"))
    assert [group.kinds for group in feed.groups.values()] == [{"shift": 6}, {"silent": 6}]
    assert not feed_of([Alert("one", alert.event) for alert in alerts(times, "")]).groups


def test_the_feed_is_bounded_pages_without_gaps_and_can_be_stored(monkeypatch):
    monkeypatch.setattr(limits, "FLEET_EVENTS", 50)
    times = (NOW + np.arange(120) + 1000 * (np.arange(120) // 20)).tolist()
    published = alerts(times, "s")
    feed = feed_of(published[:65])
    feed = EventFeed(decoder(FeedSnapshot)(encode(feed.snapshot())))
    for alert in published[60:]:
        feed.add(alert)
    assert feed.snapshot() == feed_of(published).snapshot()
    page, ids = feed.read(EventSelection(after=3, limit=7)), []
    assert page.missed
    while page.events:
        ids += [event.id for event in page.events]
        page = feed.read(EventSelection(after=page.last, limit=7))
    assert (ids, page.missed, len(feed.groups)) == (list(range(71, 121)), False, 3)


def test_a_group_from_a_fast_server_clock_takes_no_later_events():
    feed = feed_of(alerts((NOW + 7200 + np.arange(6.0)).tolist(), "a"))
    feed.add(*alerts([NOW + 60], "b"))
    assert [item.group for item in feed.items] == [1] * 6 + [None]
