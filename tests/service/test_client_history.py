"""The client on a stream's past, on resends, and on a fleet."""

import asyncio
import io
import time
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from densio_service import AsyncClient, DensioError, limits
from densio_service.client import delivery
from tests.service.clients import BOTH_BACK_ENDS, client, server

__all__ = ["client", "server"]

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
T = NOON.timestamp()
STEADY = np.random.default_rng(0).normal(20, 1, 500)


@BOTH_BACK_ENDS
def test_a_series_comes_back_whole_through_pages(client, server, name, monkeypatch):
    monkeypatch.setattr(limits, "OBSERVATIONS", 700)
    index = pd.date_range(NOON, periods=3000, freq="123457us", unit="us", name="time")
    series = pd.Series(np.tile([*STEADY[1:], np.nan], 6), index, name=name)
    client.write(name, series[1500:])
    client.write(name, series[:1500])
    pd.testing.assert_series_equal(client.readings(name), series, check_freq=False)
    assert client.write(name, client.readings(name)).duplicate == 3000
    assert [len(client.recent(name, *limit)[0]) for limit in ([], [2000])] == [1024, 2000]

    async def read():
        async with AsyncClient(server.url) as other:
            return await other.readings(name, index[10], index[2000])

    pd.testing.assert_series_equal(asyncio.run(read()), series[10:2001], check_freq=False)


def test_a_span_is_the_same_however_it_is_spelled(client, name):
    client.write(name, ["a", None, "c", "d"], [T - 1, T, T + 1, time.time() - 3600])
    for start in [
        T,
        np.int64(T),
        NOON,
        NOON.replace(tzinfo=None),
        pd.Timestamp(NOON).tz_convert("Asia/Kolkata"),
        np.datetime64("2024-03-01T12:00"),
        "2024-03-01T13:00:00+01:00",
    ]:
        assert client.readings(name, start, "-7d").fillna("").tolist() == ["", "c"], start
    assert client.readings(name, "-2h").tolist() == ["d"]
    assert client.readings(name, end=T - 1).tolist() == ["a"]
    empty = client.readings(name, "-1m")
    assert (len(empty), str(empty.index.tz)) == (0, "UTC")
    with pytest.raises(ValueError, match="NaT"):
        client.readings(name, pd.NaT)
    with pytest.raises(DensioError, match="RFC 3339"):
        client.readings(name, "yesterday")


def test_an_index_of_arrivals_selects_its_own_readings(client, name):
    for value in range(20):
        client.write(name, value)
    series = client.readings(name)
    assert [client.readings(name, at, at).tolist() for at in series.index] == [
        [value] for value in range(20)
    ]


def test_the_chart_csv_pdf_events_and_fit_of_a_span(client, name):
    values = np.concatenate([STEADY, [99], STEADY + 40])
    client.write(name, values, T + np.arange(1001))
    chart = client.chart(name, points=2)
    assert chart.index.tolist() == [NOON, pd.Timestamp(T + 500, unit="s", tz="UTC")]
    assert chart.iloc[0].to_dict() == pytest.approx(
        {"min": STEADY.min(), "mean": STEADY.mean(), "max": STEADY.max(), "counts": 500}
    )
    assert client.chart(name, T - 10, T - 1, points=3)["mean"].isna().tolist() == [True] * 3
    table = np.loadtxt(io.BytesIO(client.export_csv(name, T + 500)), delimiter=",", skiprows=1)
    np.testing.assert_array_equal(table.T, [T + np.arange(500, 1001), values[500:]])
    before = client.pdf(name, NOON, T + 499)
    assert (before.count, before.mean()) == (500, pytest.approx(STEADY.mean(), abs=0.02))
    assert [event.value for event in client.events(name, T + 500, T + 500)] == [99]
    assert client.events(name, end=T + 499) == []
    fit = client.fit(stream=name, start=pd.Timestamp(T + 501, unit="s"), method="kernel")
    assert (fit.count, round(fit.mean())) == (500, 60)


def test_a_separation_of_a_span(client, name):
    mixed = np.random.default_rng(0).laplace(size=(3000, 2)) @ [[1, 0.5], [0.3, 1]]
    client.write_many(pd.DataFrame(mixed), T + np.arange(3000), prefix=name)
    found = client.separate(streams=[f"{name}0", f"{name}1"], start=T + 500, end=T + 2499)
    np.testing.assert_allclose(found.sources, found.transform(mixed[500:2500]), atol=1e-9)


def test_lists_go_straight_into_a_frame(client, name):
    client.declare(f"{name}a", unit="°C")
    start = client.fleet_events().last
    client.write_many({"a": [*STEADY, 99], "b": ["on"]}, prefix=name)
    streams = pd.DataFrame(client.streams(name)).set_index("name")
    assert streams["count"].to_dict() == {f"{name}a": 501, f"{name}b": 1}
    assert (streams["count"].dtype, streams["silent"].dtype) == (int, bool)
    assert (streams["unit"].iloc[0], streams["value"].tolist()) == ("°C", [99, "on"])
    assert pd.DataFrame(streams["history"].tolist())["readings"].tolist() == [501, 1]
    live = client.fleet_events(prefix=name, after=start, start="-1h").events
    for events in client.events(f"{name}a"), live:
        frame = pd.DataFrame(events)[["stream", "kind", "value"]]
        assert frame.to_numpy().tolist() == [[f"{name}a", "outlier", 99]]
    assert client.fleet_events(prefix=name, end="-1h").events == []
    assert [s.name for s in client.streams(name, status="warming_up")] == [f"{name}b"]


@pytest.mark.parametrize("per_write", [1, 7, 250])
def test_ten_readings_a_second_with_whole_times_are_all_kept(client, name, per_write, monkeypatch):
    monkeypatch.setattr(delivery, "READINGS_PER_CALL", 95)
    size = min(30 * per_write, 750)
    flags, times = np.random.default_rng(0).random(size) // 0.9, T + np.arange(size) // 10
    for at in range(0, size, per_write):
        part = slice(at, at + per_write)
        client.write(f"{name}a", flags[part], times[part])
        client.write_many({"b": flags[part], "c": flags[part]}, times[part], prefix=name)
    for stream in "abc":
        np.testing.assert_array_equal(client.recent(name + stream), [times, flags])
        assert client.write(name + stream, flags, times).duplicate == size


@pytest.mark.parametrize("per_second", [1, 10])
def test_a_resend_adds_nothing_wherever_it_is_split(client, name, per_second, monkeypatch):
    """The second call begins at the stream's newest time, and at first holds no other."""
    monkeypatch.setattr(delivery, "READINGS_PER_CALL", 100)
    size, times = 100 + per_second, T + np.arange(150) // per_second
    assert client.write(name, np.ones(size), times[:size]).accepted == size
    assert client.write(name, np.ones(size), times[:size]).duplicate == size
    assert client.write(name, np.ones(150), times).count == 150


def test_a_reading_with_an_exact_time_may_be_written_again(client, name):
    for _ in range(2):
        written = client.write_many({"a": 1, "b": "on"}, T + 0.25, prefix=name)
    assert (written.duplicate, written.count) == (2, 2)


@BOTH_BACK_ENDS
def test_a_fleet_is_declared_renamed_and_deleted_by_prefix(client, name):
    prefix = f"{name}/é &"
    client.set_defaults(prefix, unit="kPa")
    declared = client.set_defaults(prefix, keep=np.int64(2))
    assert declared == client.defaults()[prefix] == {"unit": "kPa", "keep": 2}
    client.write_many(dict.fromkeys("abc", (1, 2, 3)), prefix=prefix)
    assert client.rename(f"{prefix}a", f"{prefix}d").unit == "kPa"
    assert client.readings(f"{prefix}d").tolist() == [2, 3]
    client.delete_defaults(prefix)
    assert prefix not in client.defaults()

    assert client.delete_prefix(prefix) == 3
    client.write(f"{prefix}e", 1)
    with pytest.raises(DensioError, match="4 streams match"):
        client.delete_prefix(prefix, confirm=3)
    assert client.delete_prefix(prefix, confirm=4) == 4
    assert client.streams(prefix) == []
