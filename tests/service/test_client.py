"""The client against a real server: writes, polls and the management of streams."""

import asyncio
import enum
import inspect
import math
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import densio
from densio_service import AsyncClient, Client, DensioError, limits
from densio_service.client import delivery
from tests.server import Server, environment
from tests.service.clients import BOTH_BACK_ENDS, client, server

__all__ = ["client", "server"]

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
T = NOON.timestamp()
NAN = math.nan


class Mode(enum.StrEnum):
    IDLE = "idle"


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """A server with a token and a small limit on bodies."""
    folder = tmp_path_factory.mktemp("strict") / "data"
    with Server(folder, token="secret", max_body_bytes=2000) as running:
        yield running


@pytest.fixture
def small_calls(monkeypatch):
    monkeypatch.setattr(delivery, "READINGS_PER_CALL", 100)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (1.5, [1.5]),
        (np.float32(2), [2]),
        (None, [NAN]),
        ("21.5", [21.5]),
        ([1, None, NAN, pd.NA, pd.NaT, Decimal("0.5")], [1, NAN, NAN, NAN, NAN, 0.5]),
        (range(3), [0, 1, 2]),
        (lambda: (x / 2 for x in range(2)), [0, 0.5]),
        (np.arange(6, dtype=">i4")[::2], [0, 2, 4]),
        (np.ma.array([1.0, 2.0], mask=[False, True]), [1, NAN]),
        (pd.Series([1, None, 3], dtype="Int64"), [1, NAN, 3]),
        (pd.Series([1.5, None], dtype="category"), [1.5, NAN]),
    ],
)
def test_numbers_in_any_container(client, name, values, expected):
    written = client.write(name, values() if callable(values) else values)
    assert (written.accepted, written.missing) == (
        np.isfinite(expected).sum(),
        np.isnan(expected).sum(),
    )
    np.testing.assert_array_equal(client.recent(name)[1], expected)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("idle", ["idle"]),
        (Mode.IDLE, ["idle"]),
        ([True, np.False_], ["true", "false"]),
        (np.array([True, False]), ["true", "false"]),
        (np.array(["on", "off"]), ["on", "off"]),
        (pd.Series(["on", None, "off"]), ["on", None, "off"]),
        (pd.Series(["on", None], dtype="category"), ["on", None]),
        (pd.Series([True, None], dtype="boolean"), ["true", None]),
    ],
)
def test_labels_in_any_container(client, name, values, expected):
    client.write(name, values)
    assert client.recent(name)[1].tolist() == expected


def test_one_moment_is_the_same_time_however_it_is_spelled(client, name):
    moment = NOON + timedelta(microseconds=123_457)
    naive = moment.replace(tzinfo=None)
    assert client.write(name, 1, moment).accepted == 1
    for time in [
        naive,
        moment.astimezone(timezone(timedelta(hours=-5))),
        moment.isoformat(),
        moment.timestamp(),
        np.datetime64(naive, "ns"),
        [np.datetime64(naive, "ns")],
        pd.Timestamp(moment),
        pd.DatetimeIndex([moment]).tz_convert("Asia/Kolkata").as_unit("ns"),
        pd.Series([moment]).dt.tz_convert("Asia/Kolkata"),
    ]:
        assert client.write(name, 1, time).duplicate == 1, time
    assert client.write(name, 1, int(T) * 10**6 + 123_457, precision="us").duplicate == 1


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-01", periods=2),
        pd.date_range("2024-03-01 01:00", periods=2, tz="Europe/Berlin"),
        pd.period_range("2024-03-01", periods=2),
        pd.Index([date(2024, 3, 1), date(2024, 3, 2)]),
    ],
)
def test_the_index_gives_the_times(client, name, index):
    client.write(name, pd.Series([1.0, 2.0], index))
    assert client.recent(name)[0].tolist() == [T - 43_200, T + 43_200]


def test_a_reading_without_a_time_arrives_now(client, name):
    client.write(name, pd.Series([1.0, 2.0], pd.DatetimeIndex([None, NOON])))
    times, values = client.recent(name)
    assert (times.tolist(), values.tolist()) == ([T, client.summary(name).updated], [2, 1])


@pytest.mark.parametrize(
    ("values", "times", "cause"),
    [
        ([1, 2], [T], "1 times for 2 values"),
        (np.ones((3, 2)), None, "write_many"),
        (pd.DataFrame({"a": [1]}), None, "write_many"),
        ({"a": 1}, None, "not dict"),
        (pd.Series([1], ["2024-03-01"]), None, "to_datetime"),
        (pd.date_range("2024", periods=2).as_unit("ns"), None, "times="),
        (np.array([1], dtype="m8[ns]"), None, "not timedelta64"),
        (1j, None, "not complex"),
        (1, timedelta(1), "not timedelta"),
    ],
)
def test_input_that_would_be_misread_is_refused(client, name, values, times, cause):
    with pytest.raises(ValueError, match=cause):
        client.write(name, values, times)
    assert client.streams(name) == []


@pytest.mark.parametrize("size", [3, 600])
def test_a_frame_is_a_stream_for_each_column(client, name, size):
    index = pd.date_range(NOON, periods=size, freq="s")
    frame = pd.DataFrame({"a/b": np.arange(size) / 2, 7: "on", "gap": NAN}, index)[::-1]
    written = client.write_many(frame, prefix=name)
    assert (written.accepted, written.missing, written.count) == (2 * size, size, 2 * size)
    assert {s.name: s.kind for s in client.streams(name)} == {
        f"{name}7": "labels",
        f"{name}a/b": "numbers",
        f"{name}gap": "numbers",
    }
    np.testing.assert_array_equal(
        client.recent(f"{name}a/b"), [T + np.arange(size), frame["a/b"][::-1]]
    )
    assert client.write_many(frame, prefix=name).duplicate == 3 * size


def test_many_short_streams_are_packed_into_calls(client, name, small_calls):
    fractions = []
    written = client.write_many(
        {i: [i, i] for i in range(200)}, [T, T + 1], prefix=name, progress=fractions.append
    )
    assert (written.accepted, written.count, fractions) == (400, 400, [0.25, 0.5, 0.75, 1])
    assert client.recent(f"{name}137")[1].tolist() == [137, 137]


def test_columns_that_share_a_name_are_refused(client, name):
    with pytest.raises(ValueError, match="Two columns"):
        client.write_many(pd.DataFrame([[1, 2]], columns=["a", "a"]), prefix=name)


@BOTH_BACK_ENDS
def test_rejections_name_the_stream_and_the_position_given(client, name):
    columns = {"a": [1, 2, 3], "b": [math.inf, 5, 6], "c": [7] * 600 + ["ERR"]}
    written = client.write_many(columns, prefix=name)
    assert [(r.stream[-1], r.index) for r in written.rejections] == [("b", 0), ("c", 600)]
    written = client.write_many({"a": [1, 2], "b": [3, 4]}, [None, "noon"], prefix=name)
    assert [(r.stream[-1], r.index) for r in written.rejections] == [("a", 1), ("b", 1)]


@pytest.mark.parametrize("labels", [False, True])
@BOTH_BACK_ENDS
def test_a_split_write_is_the_same_as_one_write(client, http, name, small_calls, labels):
    """Shuffled, and with more equal times than fit a call."""
    rng = np.random.default_rng(0)
    times = T + rng.permutation(np.append(rng.integers(0, 400, 2750), [200] * 250))
    values = rng.choice(["a", "b", "c"] if labels else [1.0, 2.0, 3.5], len(times))
    body = {"values": values.tolist(), "times": times.tolist()}
    whole = http.post(f"/v1/streams/{name}-whole/observations?scores=true", json=body).json()
    fractions = []
    written = client.write(name, values, times, scores=True, progress=fractions.append)
    assert len(fractions) > 20
    assert written.accepted == written.count == 3000
    np.testing.assert_array_equal(written.tail, np.array(whole["tail"], dtype=float))
    again = client.write(name, values, times)
    assert (again.accepted, again.duplicate, again.count) == (0, 3000, 3000)


def test_scores_come_back_by_stream_in_the_order_given(client, name):
    rng = np.random.default_rng(0)
    columns = {"short": rng.normal(size=60), "none": [], "long": rng.normal(size=400), "last": [1]}
    written = client.write_many(columns, prefix=name, scores=True)
    assert [*written.tails] == [name + column for column in columns]
    for column, values in columns.items():
        np.testing.assert_allclose(written.tails[name + column], densio.Adaptive().update(values))


def test_a_write_fails_only_if_all_of_it_does(client, name, small_calls):
    client.declare(name, states=[0, 1])
    assert client.write(name, [5] * 300 + [1]).rejected == 300
    with pytest.raises(DensioError, match="not one of the stream's declared states") as raised:
        client.write(name, [5] * 300)
    assert (raised.value.status, raised.value.problem["rejected"]) == (422, 300)


def test_an_empty_write_changes_nothing(client, name):
    client.write(name, [1, 2])
    assert client.write(name, pd.Series([], dtype=object)).count == 2
    assert client.write_many({}).accepted == 0


@BOTH_BACK_ENDS
def test_either_client_uploads_a_file_with_options(client, server, name, tmp_path):
    rows = "".join(f"{T + second:.0f};{second},5;-1\n" for second in range(20_000))
    (path := tmp_path / "log.csv").write_text("time;a;b\n" + rows)

    async def upload():
        async with AsyncClient(server.url) as other:
            return await other.upload(path, f"{name}-a", value="a", scores=True)

    fractions = []
    written = client.upload(path, prefix=name, missing=["-1", "-2"], progress=fractions.append)
    assert (written.accepted, written.missing, written.table["rows"]) == (20_000,) * 3
    assert 0 < fractions[0] < fractions[-1] == 1
    assert asyncio.run(upload()).tail.shape == (20_000,)


def test_calls_shrink_to_what_the_server_takes(strict):
    with Client(strict.url, "secret") as client:
        assert client.write("long", np.arange(1000), T + np.arange(1000)).accepted == 1000
        assert client.write_many({f"s{i}": [1] * 20 for i in range(20)}).accepted == 400
        with pytest.raises(DensioError) as raised:
            client.write("one moment", np.arange(1000), [T] * 1000)
        assert raised.value.status == 413


SAMPLES = {
    "normal": lambda rng: rng.normal(1e6, 0.01, 3000),
    "heavy": lambda rng: rng.standard_t(2, 3000),
    "modes": lambda rng: rng.normal(rng.choice([0, 50], 3000), 1),
    "rain": lambda rng: rng.exponential(4, 3000) * (rng.random(3000) < 0.3),
    "counts": lambda rng: rng.poisson(3, 3000),
}


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("declared", [{}, {"edges": [-1.0, 0.0, 1.0, 5.0]}])
def test_distributions_are_close_to_the_librarys(client, name, sample, declared):
    values = SAMPLES[sample](np.random.default_rng(1))
    model = densio.Markov(**declared) if declared else densio.Adaptive()
    model.update(values)
    client.declare(name, **declared)
    client.write(name, values)
    for distribution, own in (
        (client.pdf(name), model.current()),
        (client.forecast(name, 3), model.forecast(3)),
    ):
        x = own.ppf(np.linspace(0, 1, 5001)[1:-1])
        assert isinstance(distribution, densio.Distribution)
        assert (distribution.stream, distribution.count, distribution.warming_up) == (
            name,
            3000,
            False,
        )
        assert (distribution.mean(), distribution.std()) == (own.mean(), own.std())
        assert distribution.atoms == pytest.approx(own.atoms)
        assert np.abs(distribution.cdf(x) - own.cdf(x)).max() < 1e-3
        x = x[own.pmf(x) == 0]  # An atom's mass says nothing of where the density matters.
        assert np.abs(distribution.pdf(x) - own.pdf(x)).sum() <= 0.01 * own.pdf(x).sum()
        far = own.ppf(1 - 1e-6)
        assert distribution.sf(far) == pytest.approx(own.sf(far), rel=0.05, abs=1e-9)
    exact = client.evaluate(name, x=values[:3], q=0.5)
    assert exact["pdf"] == model.current().pdf(values[:3]).tolist()
    assert exact["quantiles"] == {"0.5": model.current().ppf(0.5)}


def test_as_many_points_as_a_url_holds(client, name):
    client.write(name, 1)
    longest = [-1.2345678901234567e100] * 2000
    assert client.evaluate(name, x=longest)["x"] == longest
    with pytest.raises(ValueError, match="in parts"):
        client.evaluate(name, x=longest, q=0.5)


@BOTH_BACK_ENDS
def test_a_distribution_over_labels_and_its_chain(client, name):
    labels, model = ["on", "on", "off"] * 20, densio.Markov()
    model.update(labels)
    client.write(name, labels)
    assert client.pdf(name).atoms == pytest.approx(model.current().atoms)
    chain = client.chain(name)
    assert isinstance(chain, densio.Chain)
    np.testing.assert_equal(vars(chain), vars(model.chain()))


@BOTH_BACK_ENDS
def test_a_streams_life(client, name):
    name += "/a b%2F?é#"
    assert client.declare(name, states=np.arange(3), keep=np.int64(5)).declaration == {
        "model": "markov",
        "states": [0, 1, 2],
        "keep": 5,
    }
    client.write(name, [0, 1, 2, 2])
    export = client.export_stream(name)
    assert client.reset(name).count == 0
    with pytest.raises(DensioError, match="exists") as raised:
        client.import_stream(name, export)
    assert raised.value.status == 409
    assert client.import_stream(name, export, replace=True).count == 4
    client.delete(name)
    with pytest.raises(DensioError, match="no stream named") as raised:
        client.delete(name)
    assert raised.value.status == 404


@BOTH_BACK_ENDS
def test_listing_follows_pages(client, name, monkeypatch):
    client.write_many({i: [1] * (i + 1) for i in range(7)}, prefix=name)
    monkeypatch.setattr(limits, "PAGE", 2)
    assert [s.count for s in client.streams(name)] == [1, 2, 3, 4, 5, 6, 7]
    assert [s.count for s in client.streams(search=name, sort="count", limit=3)] == [7, 6, 5]


@pytest.mark.parametrize("bad", ["..", "", "a\n", 5])
def test_a_bad_name_is_refused_before_it_becomes_a_path(client, bad):
    with pytest.raises(ValueError, match="name"):
        client.delete(bad)


def test_any_route_can_be_read(client, server):
    assert client.get("/healthz") == {"status": "ok"}
    assert client.get("/v1/streams?prefix=nothing&limit=1")["total"] == 0
    with pytest.raises(ValueError, match="slash"):
        client.get(server.url)


def test_url_and_token_come_from_the_environment(strict, monkeypatch):
    monkeypatch.setenv("DENSIO_URL", strict.url)
    monkeypatch.setenv("DENSIO_TOKEN", "secret")
    with Client() as client, Client(token="wrong") as stranger:
        assert client.write("a", 1).count == next(client.subscribe("a")).count == 1
        assert repr(client) == f"Client('{strict.url}')"
        for attempt in stranger.streams, lambda: next(stranger.subscribe("a")):
            with pytest.raises(DensioError) as raised:
                attempt()
            assert raised.value.status == 401


@pytest.mark.parametrize(
    "url", ["localhost:1", "ftp://localhost", "http://", "http://a:b", "http://a:99999"]
)
def test_a_bad_url_is_named(url):
    with pytest.raises(ValueError, match="must look like"):
        Client(url)


def test_the_async_client_has_the_same_methods(server, name):
    async def use():
        async with AsyncClient(server.url) as client:
            assert inspect.iscoroutinefunction(client.write)
            assert [*inspect.signature(client.pdf).parameters] == [
                "stream",
                "start",
                "end",
                "points",
            ]
            await asyncio.gather(*(client.write(name, i) for i in range(20)))
            with pytest.raises(DensioError, match="no stream named"):
                await client.pdf(name + "?")
            return await client.pdf(name)

    assert asyncio.run(use()).count == 20


def test_nothing_heavy_is_imported_before_it_is_needed(server, name):
    script = f"""
import sys, densio_service.cli
assert not {{"httpx", "numpy", "pydantic"}} & set(sys.modules)
client = densio_service.Client()
client.write("{name}", [1, None, 2]), client.pdf("{name}"), client.chain("{name}")
assert not {{"pandas", "numba", "scipy", "pydantic", "asyncio"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], env=environment(url=server.url), check=True)
