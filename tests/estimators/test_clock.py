"""Times: the forms that they take, the cadence found in them, and the local time of day."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

import densio
from densio.online.clock import Clock

START = datetime(2026, 1, 5, tzinfo=UTC).timestamp()

each_model = pytest.mark.parametrize(
    "build", [densio.Adaptive, lambda **zone: densio.Markov(edges=[0], **zone)]
)


def steps_and_cadence(times):
    clock = Clock()
    return clock.advance(np.array(times, float), len(times)).table[1], clock.cadence


@pytest.mark.parametrize("cadence", [0.1, 1, 7, 300, 86400])
@pytest.mark.parametrize(("jitter", "absent"), [(0, 0), (0.2, 0), (0.02, 0.3), (0, 0.75)])
def test_the_cadence_and_the_gaps_are_found(cadence, jitter, absent):
    rng = np.random.default_rng(0)
    slots = np.flatnonzero(rng.random(2000) >= absent)
    times = START + cadence * (slots + rng.uniform(-jitter, jitter, len(slots)))
    steps, found = steps_and_cadence(times)
    assert found == pytest.approx(cadence, rel=0.02 if cadence == 7 else 0)
    assert np.mean(steps[100:] == np.diff(slots)[99:]) > 0.99


def test_irregular_times_have_a_steady_cadence():
    times = START + np.random.default_rng(0).exponential(60, 5000).cumsum()
    cadences = Clock().advance(times, len(times)).table[2, 64:]
    assert 20 <= cadences.min() <= cadences.max() <= 90
    assert np.count_nonzero(np.diff(cadences)) < 5


def test_readings_that_share_a_stamp_are_steps_of_a_finer_cadence():
    steps, cadence = steps_and_cadence(START + np.arange(1000) // 10)
    assert (cadence, set(steps)) == (0.1, {1})


def test_a_stray_time_is_taken_back_and_a_clock_that_is_set_back_is_followed():
    times = START + 60.0 * np.arange(400)
    times[100] += 1e9
    times[200:] -= 3600
    times[300:] -= START
    steps, cadence = steps_and_cadence(times)
    assert (cadence, steps[100] + steps[101], set(steps[102:])) == (60, 2, {1})


@each_model
def test_a_stream_has_a_time_ahead_only_while_it_has_times(build):
    model = build()
    model.update([1, 2, 3])
    assert (model.cadence, model.time_ahead(1)) == (None, None)
    model.update([1, 2, 3, 4], [START, START + 60, START + 120, None])
    assert (model.cadence, model.time_ahead(2)) == (60, START + 300)
    model.update(np.ones(40))
    assert model.time_ahead(1) is None


@pytest.mark.parametrize(
    "times",
    [
        [START, START + 86400],
        [datetime(2026, 1, 5, tzinfo=UTC), datetime(2026, 1, 6, 9)],
        np.array(["2026-01-05T09", "2026-01-06T09"], "datetime64[h]"),
        pd.date_range("2026-01-04 19:00", periods=2, tz="America/New_York"),
        pd.Series(pd.date_range("2026-01-05", periods=2, tz="UTC")),
    ],
)
def test_times_come_in_any_usual_form_and_naive_ones_are_in_the_streams_zone(times):
    model = densio.Adaptive(timezone="Asia/Tokyo")
    assert model.times_of([1, 2], times).tolist() == [START, START + 86400]


@each_model
def test_a_series_brings_its_index(build):
    model = build()
    model.update(pd.Series([1.0, 2.0], pd.date_range(date(2026, 1, 5), periods=2, freq="h")))
    assert model.time_ahead(1) == START + 7200


@each_model
def test_the_wall_clock_follows_a_change_of_clocks(build):
    index = pd.date_range("2026-03-27", "2026-03-31", freq="15min", tz="Europe/Berlin")
    wall = build(timezone="Europe/Berlin").trace(np.ones(len(index)), index).clock
    np.testing.assert_array_equal(wall % 86400, 3600 * index.hour + 60 * index.minute)


@each_model
@pytest.mark.parametrize("times", [[1.0], [1.0, np.inf], ["noon", "night"], [[1.0, 2.0]]])
def test_bad_times_are_refused_and_change_nothing(build, times):
    model = build()
    with pytest.raises(ValueError, match="times must"):
        model.update([1, 2], times)
    assert model.count == 0


@pytest.mark.parametrize("name", ["Mars/Olympus", "", "../x", "Europe", 5])
def test_an_unknown_zone_is_named(name):
    with pytest.raises(ValueError, match=f"not {name!r}"):
        densio.Adaptive(timezone=name)
