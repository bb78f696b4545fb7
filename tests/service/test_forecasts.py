"""Forecasts by the clock, and paths, through every interface."""

import json
import time

import numpy as np
import pytest

import densio
from densio_service import Client
from densio_service.cli import main
from densio_service.cli.band import LEVELS, Band

HOUR = 3600
NOW = time.time() // HOUR * HOUR
TIMES = NOW - HOUR * np.arange(24 * 21)[::-1]
VALUES = 20 + 5 * np.sin(TIMES * np.pi / 12 / HOUR) + np.random.default_rng(0).normal(0, 0.3, 504)


@pytest.fixture
def daily(http, stream):
    http.post(f"{stream}/observations", json={"values": VALUES.tolist(), "times": TIMES.tolist()})
    return stream


def test_a_forecast_and_a_path_are_the_librarys(http, daily):
    model = densio.Adaptive()
    model.update(VALUES, TIMES)
    by_steps = http.get(f"{daily}/forecast?steps=6").json()
    by_time = http.get(f"{daily}/forecast?at={NOW + 6 * HOUR}").json()
    assert by_steps["time"] == by_time["time"] == NOW + 6 * HOUR
    assert by_steps["mean"] == by_time["mean"] == model.forecast(6).mean()
    path, own = http.get(f"{daily}/path?steps=24&q=0.05&above=24").json(), model.path(24)
    assert path["times"] == (NOW + HOUR * np.arange(1, 25)).tolist()
    assert path["quantiles"] == {"0.05": own.quantiles([0.05]).ravel().tolist()}
    assert path["crossing"] == own.crossing(above=24).tolist()
    assert http.get(f"{daily}/path?until={NOW + 24 * HOUR}&q=0.05&above=24").json() == path
    assert "crossing" not in http.get(f"{daily}/path").json()
    assert http.get(f"{daily}/pdf").json()["span"][1] == NOW
    assert http.get(daily).json()["cadence"] == HOUR


def test_a_relative_time_counts_from_now(http, daily):
    found = http.get(f"{daily}/forecast?at=6h").json()["time"]
    assert found == pytest.approx(time.time() + 6 * HOUR, abs=60)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("forecast?steps=2&at=6h", "either `steps` or `at`"),
        ("path?steps=2&until=6h", "either `steps` or `until`"),
        ("forecast?at=-3d", "newest"),
        ("path?until=tomorrow", "RFC 3339"),
        ("path?steps=5000&q=" + ",".join(["0.5"] * 2000), "at most 100,000"),
    ],
    ids=lambda text: text[:25],
)
def test_what_cannot_be_forecast_is_refused_by_its_cause(http, daily, query, cause):
    reply = http.get(f"{daily}/{query}")
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]


def test_an_untimed_stream_has_paths_by_steps_only(http, stream):
    http.post(f"{stream}/observations", json={"values": VALUES.tolist()})
    path = http.get(f"{stream}/path?steps=3").json()
    assert (path["steps"], path["times"]) == ([1, 2, 3], None)
    assert "time" not in http.get(f"{stream}/forecast").json()
    assert http.get(f"{stream}/forecast?at=6h").status_code == 422


def test_a_path_is_pushed_until_the_stream_has_passed_its_end(server, daily, name):
    subscription = {"type": "subscribe", "stream": name, "view": "path", "until": NOW + 2 * HOUR}
    with server.socket("/v1/ws") as socket:
        socket.send(json.dumps(subscription | {"below": 0}))
        messages = (m for m in map(json.loads, socket) if m["type"] != "subscribed")
        assert next(messages)["crossing"] == [0, 0]
        server.http.post(f"{daily}/observations", json={"value": 20, "time": NOW + 3 * HOUR})
        assert next(messages).items() >= {"type": "error", "stream": name, "status": 422}.items()


def test_the_client_and_the_command_line_give_the_band(server, daily, name, capsys, tmp_path):
    with Client(server.url) as client:
        path = client.path(name, until=NOW + 24 * HOUR, q=[0.5], above=24)
        assert client.forecast(name, at=NOW + HOUR).time == path.times[0]
    np.testing.assert_allclose(path.quantiles[0.5], VALUES[-24:], atol=1.2)
    assert path.crossing[-1] > 0.95
    flags = "--steps", "24", "--above", "99", "--plot", str(tmp_path / "band.png")
    assert main(["show", name, *flags, "--url", server.url]) == 0
    shown = capsys.readouterr().out
    assert "median" in shown
    assert "The chance of a reading above 99 is <0.1%" in shown
    assert (tmp_path / "band.png").stat().st_size > 10_000


def test_the_band_of_an_angle_has_its_readings_beside_it(server, name):
    with Client(server.url) as client:
        client.declare(name, wraps=360)
        client.write(name, np.random.default_rng(0).normal(0, 10, 300) % 360)
        band = Band.fetch(client, client.summary(name), client.path(name, 50, q=LEVELS))
    assert np.ptp(np.append(band.readings, band.quantiles)) < 90


def test_the_summary_names_a_code(http, stream):
    values = np.where(np.arange(504) % 50 == 49, -127, VALUES)
    http.post(f"{stream}/observations", json={"values": values.tolist()})
    assert http.get(stream).json()["codes"] == [-127]
