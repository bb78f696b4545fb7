"""Forecasts by the clock, and paths, on streams whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, stats

from densio import Adaptive, Markov, Monitor, NoReadingsError

BAND = [0.05, 0.5, 0.95]


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def fed(values, times=None, **options):
    model = Adaptive(**options)
    model.update(values, times)
    return model


def hours_of(index):
    return np.array(index.hour + index.minute / 60 + index.second / 3600)


def office(rng, end, cadence, weeks=5, zone="UTC", days=5):
    """50 from 08:00 to 18:00 on so many days of the week, and otherwise 10."""
    end = pd.Timestamp(end, tz=zone)
    index = pd.date_range(end - pd.Timedelta(weeks=weeks), end, freq=cadence)
    is_open = (index.hour >= 8) & (index.hour < 18) & (index.day_of_week < days)
    return pd.Series(10 + 40 * is_open + rng.normal(size=len(index)), index)


def assert_band(answer, truth, width):
    low, middle, high = answer.ppf(BAND)
    assert low <= truth <= high < low + width, (low, middle, high)


class TestReadingsThatHold:
    @pytest.mark.parametrize("hold", [None, True])
    def test_a_light_that_reports_on_change_is_dark_at_night(self, rng, hold):
        light = office(rng, "2026-02-04 12:00", "5min", weeks=2, days=7).round()
        light = light.where(light > 30, 0)
        model = fed(light[light.diff() != 0], hold=hold)
        night, morning = pd.to_datetime(["2026-02-05 02:00", "2026-02-05 10:00"])
        assert_band(model.forecast(at=night), 0, 10)
        assert_band(model.forecast(at=morning), 50, 20)
        assert model.path(until=night).crossing(below=1)[-1] > 0.9

    def test_a_setpoint_is_forecast_more_finely_than_its_cadence(self, rng):
        setpoint = office(rng, "2026-02-04 12:00", "h", days=7).gt(30) * 5.0 + 16
        model = fed(setpoint[setpoint.diff() != 0], hold=True)
        asked = pd.date_range("2026-02-05 00:30", periods=24, freq="h")
        truth = 16 + 5 * ((asked.hour >= 8) & (asked.hour < 18))
        assert model.path(at=asked).quantiles(0.5).tolist() == truth.tolist()
        assert model.path(3).steps.tolist() == [1, 2, 3]

    def test_a_door_is_open_for_its_share_of_the_time(self, rng):
        stays = rng.exponential([540, 60], (400, 2)).ravel()
        model = fed(np.tile([0, 1], 400)[:-1], (stays.cumsum() - stays)[:-1])
        assert model.forecast().sf(0.5) < 0.2
        assert model.path(48).rvs(500, 0)[:, 10:].mean() == pytest.approx(0.1, abs=0.05)


class TestCalendar:
    @pytest.mark.parametrize("outage", ["absent", "missing"])
    @pytest.mark.parametrize("hours", [6, 77])
    def test_an_outage_leaves_the_day_in_phase(self, rng, outage, hours):
        index = pd.date_range("2026-01-05", "2026-01-20 23:45", freq="15min")
        day = 20 + 5 * np.sin(hours_of(index) * np.pi / 12)
        series = pd.Series(day + rng.normal(0, 0.3, len(index)), index)
        series.iloc[-24 - 4 * hours : -24] = np.nan
        model = fed(series.dropna() if outage == "absent" else series)
        assert_band(model.forecast(25), 25, 1.3)
        assert_band(model.forecast(), 20, 2)

    @pytest.mark.parametrize("cadence", ["10s", "1min", "5min", "1h"])
    @pytest.mark.parametrize(("now", "truth"), [("2026-02-27", 10), ("2026-03-01", 50)])
    def test_tomorrow_noon_knows_the_weekend(self, rng, cadence, now, truth):
        series = office(rng, f"{now} 11:00", cadence, weeks=3)
        noon = series.index[-1] + pd.Timedelta(hours=25)
        assert_band(fed(series).forecast(at=noon), truth, 12)

    def test_daily_readings_have_a_week(self, rng):
        series = office(rng, "2026-02-27 12:00", "1D", weeks=20, days=6)
        medians = fed(series).path(7).quantiles(0.5)
        np.testing.assert_allclose(medians, [50, 10, 50, 50, 50, 50, 50], atol=2)

    @pytest.mark.parametrize("period", [37, 22.4])
    def test_a_machines_cycle_goes_on_beside_the_day(self, rng, period):
        steps = np.arange(6000 + 100)
        truth = 10 * np.sin(steps * np.pi / 144) + 6 * (steps % period < 9)
        model = fed((truth + rng.normal(0, 0.5, len(steps)))[:6000], 300 * steps[:6000])
        assert np.quantile(abs(model.path(100).quantiles(0.5) - truth[6000:]), 0.9) < 1.5

    @pytest.mark.parametrize("cadence", [60, 300])
    def test_a_nightly_job_is_foreseen_to_the_reading(self, rng, cadence):
        times, due = np.arange(0, 5 * 86400, cadence), 6 * 3600 // cadence
        values = 10 + 60 * (times % 86400 == 6 * 3600) + rng.normal(size=len(times))
        crossing = fed(values, times).path(due + 1).crossing(above=25)
        assert crossing[-2] < 0.1 < 0.9 < crossing[-1]

    @pytest.mark.parametrize("end", ["2026-03-29 23:45", "2026-10-25 23:45"])
    def test_a_change_of_clocks_is_no_news_in_the_streams_zone(self, rng, end):
        series = office(rng, end, "15min", zone="Europe/Berlin", days=7)
        monitor = Monitor(Adaptive(timezone="Europe/Berlin"))
        tails, events = monitor.update(series)
        assert [event for event in events if event.position > len(series) - 200] == []
        assert tails[-96:].min() > 1e-4
        medians = monitor.model.path(96).quantiles(0.5)
        np.testing.assert_allclose(medians, np.repeat([10, 50, 10], [32, 40, 24]), atol=2)

    @pytest.mark.parametrize(("cadence", "days"), [("15min", 7), ("1h", 7), ("1h", 5)])
    @pytest.mark.parametrize("end", ["2026-03-30 23:00", "2026-10-26 23:00"])
    def test_a_change_of_clocks_is_found_without_a_zone(self, rng, end, cadence, days):
        series = office(rng, end, cadence, zone="Europe/Berlin", days=days)
        times = series.index[-1] + pd.to_timedelta([8, 9, 18, 19], "h")
        medians = fed(series).path(at=times).quantiles(0.5)
        np.testing.assert_allclose(medians, [10, 50, 50, 10], atol=4)

    def test_irregular_readings_have_a_day(self, rng):
        times = rng.exponential(600, 3000).cumsum()
        model = fed(5 * np.sin(times * np.pi / 43200) + rng.normal(0, 0.3, 3000), times)
        ahead = times[-1] + 3600.0 * np.arange(1, 25)
        errors = model.path(at=ahead).quantiles(0.5) - 5 * np.sin(ahead * np.pi / 43200)
        assert np.abs(errors).max() < 0.5

    @pytest.mark.parametrize("fault", ["stray", "late", "set back"])
    def test_a_faulty_time_does_no_lasting_harm(self, rng, fault):
        series = office(rng, "2026-02-27 11:00", "1min", weeks=3)
        times = Adaptive().times_of(series)
        faulty = slice(-3000, None) if fault == "set back" else -3000
        times[faulty] += {"stray": 1e9, "late": -1e8, "set back": -2800 * 7 * 86400}[fault]
        assert_band(fed(series.to_numpy(), times).forecast(at=times[-1] + 25 * 3600), 10, 12)

    def test_a_released_model_goes_on_once_it_is_given_times(self, rng):
        series = office(rng, "2026-02-27 11:00", "1h")
        model = fed(series[:-5].to_numpy())
        model.update(series[-5:])
        assert_band(model.forecast(24), 10, 12)


class TestTrends:
    def test_a_ramp_after_a_flat_stretch_goes_on(self, rng):
        values = 5000 - 3 * np.maximum(np.arange(800) - 499, 0) + rng.normal(0, 0.5, 800)
        assert_band(fed(values, 60 * np.arange(800)).forecast(100), 3800, 700)

    def test_the_day_goes_on_at_a_new_level(self, rng):
        series = office(rng, "2026-02-26 11:00", "5min")
        series.iloc[-150:] += 300
        assert_band(fed(series).forecast(9 * 12), 310, 12)

    def test_a_meter_goes_on_after_two_zeros(self, rng):
        values = (5000 + rng.uniform(0, 0.04, 3000).cumsum()).round(2)
        values[[2500, 2900]] = 0
        assert_band(fed(values, 300 * np.arange(3000)).forecast(12), values[-1] + 0.24, 0.3)

    def test_a_meter_goes_on_through_an_outage(self, rng):
        values, times = rng.uniform(0.5, 1.5, 4000).cumsum(), 60 * np.arange(4000)
        model = fed(values[:2000], times[:2000])
        assert model.update(values[3000:], times[3000:]).min() > 1e-4

    @pytest.mark.parametrize("size", [5, 20, 60])
    def test_little_history_gives_a_wide_band(self, rng, size):
        walks, held = rng.normal(size=(40, size + 48)).cumsum(axis=1), []
        for walk in walks:
            low, high = fed(walk[:size]).path(48).quantiles([0.05, 0.95])[-1]
            held.append(low < walk[-1] < high)
        assert np.mean(held) >= 0.8


class TestPath:
    def test_has_the_quantiles_of_the_forecasts_and_of_its_own_draws(self, rng):
        model = fed(signal.lfilter([1], [1, -0.9], rng.normal(size=2000)))
        path = model.path(30)
        assert (path.times, path.steps.tolist()) == (None, list(range(1, 31)))
        band, draws = path.quantiles(BAND), path.rvs(4000, random_state=0)
        np.testing.assert_allclose(np.quantile(draws, BAND, axis=0).T, band, atol=0.3)
        for steps in 1, 2, 7, 30:
            np.testing.assert_allclose(model.forecast(steps).ppf(BAND), band[steps - 1], atol=0.4)
        assert np.abs(np.diff(band[3:], 2, axis=0)).max() < 0.2
        crossed = np.maximum.accumulate((draws > 3) | (draws < -4), axis=1).mean(axis=0)
        np.testing.assert_allclose(path.crossing(above=3, below=-4), crossed, atol=0.05)

    @pytest.mark.parametrize("coefficient", [0, 0.9, 1])
    def test_crosses_as_often_as_the_stream_would(self, rng, coefficient):
        errors = []
        for _ in range(8):
            past = signal.lfilter([1], [1, -coefficient], rng.normal(size=1500))
            start = np.full((2000, 1), coefficient * past[-1])
            noise = rng.normal(size=(2000, 24))
            futures = signal.lfilter([1], [1, -coefficient], noise, zi=start)[0]
            limit = np.median(futures.max(axis=1))
            errors.append(fed(past).path(24).crossing(above=limit)[-1] - 0.5)
        assert abs(np.mean(errors)) < 0.1

    def test_a_far_end_gives_fewer_times_but_counts_every_reading(self, rng):
        model = fed(rng.normal(size=60_000), 10.0 * np.arange(60_000))
        path = model.path(until=model.time_ahead(8640))
        assert len(path.times) <= 2500
        assert path.times[-1] == model.time_ahead(8640)
        single = path.crossing(above=3)
        assert single[path.steps.searchsorted(500)] == pytest.approx(
            1 - stats.norm.cdf(3) ** 500, abs=0.3
        )
        assert single[-1] > 0.95
        assert path.crossing(above=8)[-1] < 0.01

    def test_takes_times_in_any_order_and_outlasts_updates(self, rng):
        model = fed(np.arange(100.0), 60.0 * np.arange(100))
        path = model.path(at=[6300, 6000, 6300])
        model.update(rng.normal(size=2000))
        assert path.quantiles(0.5).tolist() == [105, 100, 105]
        assert path.crossing(above=102).round(3).tolist() == [1, 0, 1]

    def test_keeps_to_counts_and_to_bounds(self, rng):
        draws = fed(rng.poisson(1, 1000)).path(20).rvs(500, random_state=0)
        assert draws.min() == 0
        assert not (draws % 1).any()
        path = fed(rng.normal(size=500).cumsum().clip(-5, 5), bounds=(-5, 5)).path(500)
        assert np.abs(path.quantiles([0, 1])).max() <= 5
        assert not path.crossing(above=5, below=-5).any()

    def test_a_chain_has_exact_chances(self):
        model = Markov(states=[0, 1, 2])
        model.update([0, 0, 1, 2, 0], 60 * np.arange(5))
        path = model.path(until=420)
        assert path.times.tolist() == [300, 360, 420]
        np.testing.assert_allclose(path.crossing(above=1), [0, 0.5, 0.75])
        assert path.quantiles([0.1, 0.9]).tolist() == [[0, 1], [0, 2], [0, 2]]
        draws = path.rvs(2000, random_state=0)
        assert {tuple(draw) for draw in draws} == {(0, 0, 0), (0, 0, 1), (0, 1, 2), (1, 2, 0)}

    def test_bins_have_the_quantiles_of_their_forecasts(self, rng):
        model = Markov(edges=[-1, 0, 1, 50])
        model.update(signal.lfilter([1], [1, -0.7], rng.normal(size=500)))
        expected = [model.forecast(steps).ppf(BAND) for steps in (1, 2, 3)]
        np.testing.assert_allclose(model.path(3).quantiles(BAND), expected)


@pytest.mark.parametrize(
    ("ask", "complaint"),
    [
        (lambda model: model.forecast(at=540), "after the newest"),
        (lambda model: model.forecast(at=np.nan), "after the newest"),
        (lambda model: model.forecast(at=1e7), "at most 8 weeks"),
        (lambda model: model.forecast(2, at=900), "either"),
        (lambda model: model.path(), "one of"),
        (lambda model: model.path(3, until=900), "one of"),
        (lambda model: model.path(10_001), "steps must"),
        (lambda model: model.path(at=[]), "at must"),
        (lambda model: model.path(3).quantiles([1.5]), "Levels"),
        (lambda model: model.path(3).crossing(), "Give a number"),
        (lambda model: model.path(3).crossing(above=1, below=2), "below must"),
        (lambda model: model.path(3).rvs(10**9), "size must"),
        (lambda _: fed([1, 2]).path(until=900), "no times"),
        (lambda _: (labels := Markov(), labels.update(["on"]), labels.path(3)), "Labels"),
    ],
)
def test_a_question_without_an_answer_says_why(ask, complaint):
    with pytest.raises(ValueError, match=complaint):
        ask(fed(np.arange(10.0), 60 * np.arange(10)))


def test_a_long_outage_of_huge_readings_leaves_a_model_that_restores():
    model = fed([-1.7e308, 1e300, 1e300, 1e300, 1e300], np.cumsum([0, 0.95, 11, 0.13, 1e9]))
    (restored := Adaptive()).restore(model.arrays())
    assert restored.count == 5


def test_a_fast_cycle_goes_on_after_a_long_outage_at_no_great_cost(rng):
    ticks = np.append(np.arange(500), 4e9 + np.arange(500))
    model = fed(np.sin(ticks * np.pi / 10) + rng.normal(0, 0.05, 1000), 1.7e9 + ticks / 1000)
    assert model.forecast(6).ppf(0.5) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("period", [28.6, 40, 40.5, 77.3])
def test_a_smooth_cycle_keeps_its_size_whatever_its_period(rng, period):
    truth = 3 * np.sin(2 * np.pi * np.arange(1400) / period)
    noise = signal.lfilter([0.35], [1, -0.5], rng.normal(size=1300))
    medians = fed(truth[:1300] + noise).path(100).quantiles([0.5]).ravel()
    assert np.abs(medians - truth[1300:]).max() < 0.7


def test_an_empty_model_has_no_path():
    with pytest.raises(NoReadingsError):
        Adaptive().path(3)


@settings(max_examples=60, deadline=None)
@given(
    parts=st.lists(
        st.tuples(
            st.sampled_from([1, 3, 13, 40, 1300]),
            st.sampled_from([0, 1e-3, 1, 300, 3600, 7000, 86400, 1e7, 1e17, np.nan]),
            st.sampled_from([0, 0, 0, 1e5, 1e9, -3600, -1e9]),
            st.sampled_from([np.ones_like, np.abs, np.square]),
            st.sampled_from([np.cumsum, np.round, np.zeros_like, lambda x: x * 1e300]),
        ),
        min_size=1,
        max_size=3,
    ),
    cut=st.floats(0, 1),
)
def test_any_times_give_sound_paths_and_the_same_bits_however_batched(parts, cut):
    rng, now, values, times = np.random.default_rng(0), 1.7e9, [], []
    for size, cadence, leap, spacing, shape in parts:
        times.append(now + leap + cadence * spacing(rng.normal(size=size)).cumsum())
        values.append(shape(rng.normal(size=size)))
        now = np.nan_to_num(times[-1][-1], nan=now)
    values, times = np.hstack(values), np.hstack(times)
    whole, model = fed(values, times, timezone="Europe/Berlin"), Adaptive(timezone="Europe/Berlin")
    at = int(cut * len(values))
    model.restore(fed(values[:at], times[:at], timezone="Europe/Berlin").arrays())
    model.update(values[at:], times[at:])
    assert all(a.tobytes() == model.arrays()[name].tobytes() for name, a in whole.arrays().items())
    path = model.path(60)
    band, crossing = path.quantiles(BAND), path.crossing(above=0.5)
    assert np.isfinite([*band.flat, *path.rvs(2).flat, *model.forecast(10_000).ppf(BAND)]).all()
    assert (np.diff(band) >= 0).all()
    assert ((crossing >= 0) & (crossing <= 1)).all()
