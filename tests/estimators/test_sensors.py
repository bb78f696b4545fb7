"""Real sensors: readings that hold, usual levels, error codes, floors, bounds and angles."""

import numpy as np
import pytest
from scipy import signal

from densio import Adaptive, Empirical, Monitor

START, HOUR, DAY = 1_767_571_200, 3600, 86_400


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


def fed(values, times=None, **declarations):
    model = Adaptive(**declarations)
    model.update(values, times)
    return model


def pdfs(values, times=None, **declarations):
    yield fed(values, times, **declarations).current()
    yield Empirical(values, times=times, **declarations)


def answers(model):
    return model.current(), model.forecast(), model.forecast(12), model.forecast(200)


def minutes(size):
    return START + 60.0 * np.arange(size)


def wander(rng, size, deviation=1.0):
    return deviation * signal.lfilter([0.14], [1, -0.99], rng.normal(size=size))


def temperature(rng, size=1200):
    daily = np.sin(np.arange(size) * 2 * np.pi / 288)
    return np.round(16 * (20 + daily + rng.normal(0, 0.08, size))) / 16


def light(rng, days):
    """By the minute. It is on for 28% of the time, at a level of its own each day."""
    day, minute = np.divmod(np.arange(int(days * 1440)), 1440)
    opens = rng.integers(420, 540, day[-1] + 1)[day]
    lux = rng.normal(450, 25, day[-1] + 1)[day] + rng.normal(0, 8, len(day))
    return np.where((opens <= minute) & (minute < opens + 403), lux.round(1), 0.0)


def on_change(values):
    is_sent = np.diff(values, prepend=np.nan) != 0
    return values[is_sent], minutes(len(values))[is_sent]


def sprinkled(rng, values, value, share=0.01, run=1):
    starts = rng.choice(len(values) - run, max(int(share * len(values) / run), 3), replace=False)
    values = np.array(values, float)
    values[starts[:, None] + np.arange(run)] = value
    return values


class TestHolds:
    @pytest.mark.parametrize("days", [3.4, 9.0, 20.5])
    def test_a_light_is_weighed_by_time(self, rng, days):
        values, times = on_change(light(rng, days))
        assert np.mean(values > 100) > 0.99
        for found in pdfs(values, times):
            assert found.sf(100) == pytest.approx(0.28, abs=0.05)
            assert found.pmf(0) == pytest.approx(found.cdf(100), abs=0.01)
            assert found.span[1] == times[-1]
            assert found.span[1] - found.span[0] > 1.9 * DAY

    @pytest.mark.parametrize("stays", [(10, 50), (20, 40), (30, 5, 15)])
    def test_states_are_weighed_by_their_stays(self, rng, stays):
        states = np.arange(600) % len(stays)
        lengths = np.take(stays, states) * rng.gamma(2, 30, 600)
        for found in pdfs(states, START + lengths.cumsum() - lengths):
            assert found.pmf(0) == pytest.approx(stays[0] / sum(stays), abs=0.05)

    def test_a_count_that_is_sent_on_change(self, rng):
        counts = rng.poisson(0.3, 12_000)
        for found in pdfs(*on_change(counts)):
            assert found.pmf(0) == pytest.approx(np.exp(-0.3), abs=0.06)

    def test_heartbeats_change_nothing(self, rng):
        values = light(rng, 8)
        is_sent = (
            (values > 0) | (np.diff(values, prepend=0) != 0) | (minutes(len(values)) % 900 == 0)
        )
        for found in pdfs(values[is_sent], minutes(len(values))[is_sent]):
            assert found.sf(100) == pytest.approx(0.28, abs=0.04)

    @pytest.mark.parametrize("how", ["silent", "null"])
    def test_an_outage_while_the_light_is_on_is_missing_time(self, rng, how):
        values, times = on_change(light(rng, 8))
        at = len(values) - 600
        times[at:] += 5 * DAY
        if how == "null":
            values, times = np.insert(values, at, np.nan), np.insert(times, at, times[at - 1] + 1)
        for found in pdfs(values, times, hold=True if how == "null" else None):
            assert found.sf(100) == pytest.approx(0.28, abs=0.07)

    @pytest.mark.parametrize("kind", ["outages", "dropouts", "random times", "office hours"])
    @pytest.mark.parametrize("sensor", ["temperature", "rain"])
    def test_other_gaps_are_missing_time(self, rng, kind, sensor):
        size = 3000
        values = temperature(rng, size) if sensor == "temperature" else wander(rng, size).clip(0)
        gaps = {
            "outages": sprinkled(rng, np.ones(size), 400, share=0.002),
            "dropouts": rng.geometric(0.8, size),
            "random times": rng.exponential(size=size),
            "office hours": np.where(np.arange(size) % 144, 1, 145),
        }[kind]
        times = START + 300.0 * gaps.cumsum()
        for found, plain in zip(pdfs(values, times), pdfs(values, times, hold=False), strict=True):
            assert found.mean() == plain.mean()

    def test_a_declaration_settles_it(self):
        values, times = [0, 1, 0, 1, 0, 1], START + 60 * np.array([0, 6, 8, 14, 16, 18])
        for hold, share in (None, 0.5), (False, 0.5), (True, 14 / 18):
            for found in pdfs(values, times, hold=hold, discrete=True):
                assert found.pmf(0) == pytest.approx(share, abs=0.01)


class TestUsualLevels:
    def test_a_light_keeps_both_through_its_day(self, rng):
        values = light(rng, 6)
        model = fed(values[:4320], minutes(4320))
        for end in range(4365, len(values), 45):
            model.update(values[end - 45 : end], minutes(end)[-45:])
            assert 0.15 < model.current().sf(100) < 0.45

    def test_a_machine_keeps_both_through_uneven_runs(self, rng):
        lengths = rng.integers(200, 700, 16)
        values = np.repeat(np.arange(16) % 2 * 40.0, lengths) + rng.normal(size=lengths.sum())
        model = fed(values[:3000])
        for part in np.array_split(values[3000:], 60):
            model.update(part)
            low, high = model.current().interval(0.9)
            assert low < 5 < 35 < high

    def test_a_new_level_is_a_new_distribution_even_then(self, rng):
        values = np.append(light(rng, 4), rng.normal(2000, 10, 100))
        model = fed(values, times := minutes(len(values)))
        assert model.current().cdf(1900) < 0.01
        assert model.span == (times[-100], times[-1])

    def test_whole_cycles_are_counted_in_time(self, rng):
        times = minutes(12_000)[rng.random(12_000) < 0.8]
        values = 5 * np.sin(times * 2 * np.pi / DAY) + rng.normal(size=len(times))
        model = fed(values[:7000], times[:7000])
        for part in np.array_split(np.arange(7000, len(times)), 10):
            model.update(values[part], times[part])
            assert abs(model.current().mean()) < 0.3

    def test_only_timed_readings_have_a_span(self, rng):
        assert Adaptive().span is fed(rng.normal(size=50)).span is Empirical([1, 2]).span is None


class TestCodes:
    @pytest.mark.parametrize("code", [-127, 85, -999, 6553.5, -273.15, 1234, 9.96921e36])
    @pytest.mark.parametrize(("share", "run"), [(0.006, 1), (0.01, 1), (0.05, 4), (0.12, 1)])
    def test_stay_out_of_every_answer(self, rng, code, share, run):
        values = sprinkled(rng, temperature(rng), code, share, run)
        model, sample = Adaptive(), Empirical(values)
        trace = model.trace(values)
        assert model.codes == sample.codes == [code]
        assert np.isnan(trace.readings[trace.codes]).all()
        assert set(values[trace.codes]) == {code}
        for found in model.current(), sample:
            assert (found.mean(), found.std()) == pytest.approx((20, 0.7), abs=0.2)

    def test_several_are_found_from_the_first_reading_on(self, rng):
        values = temperature(rng, 3000)
        for code in 85, -127, -999:
            values = sprinkled(rng, values, code)
        values[0] = 85
        assert fed(values).codes == Empirical(values).codes == [-999, -127, 85]
        for found in answers(fed(values)):
            assert 15 < found.ppf(0.01) < found.ppf(0.99) < 25

    def test_an_unplugged_probe_sends_one_for_hours(self, rng):
        values = temperature(rng)
        values[900:1150] = -127
        for found in pdfs(values):
            assert found.ppf(0.001) > 18

    @pytest.mark.parametrize(
        "kind", ["zero", "saturation", "setpoint", "status", "http", "count", "flag", "heater"]
    )
    def test_other_far_values_are_readings(self, rng, kind):
        size, times = 3000, None
        values = {
            "zero": sprinkled(rng, temperature(rng, size), 0),
            "saturation": sprinkled(rng, rng.uniform(2, 5, size), 100),
            "setpoint": sprinkled(rng, temperature(rng, size), 60, share=0.05, run=40),
            "status": sprinkled(rng, rng.integers(1, 5, size), 50),
            "http": sprinkled(rng, rng.choice([200, 201, 204], size), 500),
            "count": sprinkled(rng, rng.poisson(3, size), 80),
            "flag": sprinkled(rng, np.zeros(size), 255),
            "heater": sprinkled(rng, rng.uniform(1, 2, size), 2000, share=0.05),
        }[kind]
        if kind == "heater":  # It reports on change, and each of those stands for an hour.
            gaps = np.where(values == 2000, HOUR, 60)
            times = START + gaps.cumsum() - gaps
        model = Adaptive()
        assert not model.trace(values, times).codes.any()
        assert model.codes == Empirical(values, times=times).codes == []

    @pytest.mark.parametrize("how", ["rests", "comes near"])
    def test_one_is_a_reading_again_if_the_stream(self, rng, how):
        model = fed(sprinkled(rng, temperature(rng), 60))
        assert model.codes == [60]
        model.update([60] * 200 if how == "rests" else [*np.linspace(20, 59, 200), 60])
        assert model.codes == []
        assert model.forecast().ppf(0.5) == pytest.approx(60, abs=2)

    def test_declared_values_are_missing_at_once_and_not_named(self):
        model = Adaptive(missing=[0, -1])
        trace = model.trace([5, 0, np.nan, -1, 6])
        assert trace.codes.tolist() == [False, True, False, True, False]
        assert (model.count, model.codes) == (2, [])
        assert Empirical([5, 0, np.nan, -1, 6], missing=[0, -1]).count == 2

    @pytest.mark.parametrize("wraps", [None, 360])
    def test_batching_and_restoring_change_no_bit(self, rng, wraps):
        values = sprinkled(rng, sprinkled(rng, temperature(rng), -127, run=3), 85)
        times = START + rng.exponential(60, len(values)).cumsum()
        model = Adaptive(wraps=wraps)
        for part in np.split(np.arange(len(values)), np.sort(rng.integers(len(values), size=40))):
            arrays, model = model.arrays(), Adaptive(wraps=wraps)
            model.restore(arrays)
            model.update(values[part], times[part])
        for name, array in fed(values, times, wraps=wraps).arrays().items():
            assert array.tobytes() == model.arrays()[name].tobytes(), name


class TestFloor:
    @pytest.mark.parametrize("kind", ["solar", "rain", "rare count", "busy count", "occupancy"])
    def test_nothing_is_negative(self, rng, kind):
        daily = np.sin(np.arange(2850) * 2 * np.pi / 288)
        values = {
            "solar": (daily.clip(0) * rng.normal(2000, 200, 2850)).round(1),
            "rain": rng.exponential(size=2850) * (wander(rng, 2850) > 0.5),
            "rare count": rng.poisson(0.02, 2850),
            "busy count": rng.poisson(rng.gamma(3, 40 * (1.1 + daily))) + 1,
            "occupancy": (3 * wander(rng, 2850)).round().clip(0),
        }[kind]
        model = fed(values[:2000])
        for part in np.array_split(values[2000:], 5):
            model.update(part)
            for found in answers(model):
                assert found.ppf(0) >= 0
        assert Empirical(values, discrete=False).ppf(0) >= 0

    def test_a_few_zeros_that_hold_show_it(self, rng):
        for found in answers(fed(*on_change(light(rng, 4.4)))):
            assert found.ppf(0) >= 0

    def test_outlasts_the_zeros_but_not_a_negative_reading(self, rng):
        model = fed(np.append(np.zeros(600), rng.exponential(size=5000)))
        assert model.forecast().ppf(0) >= 0
        model.update(rng.normal(size=10) - 1)
        assert model.forecast().cdf(-1e-9) > 0.01

    @pytest.mark.parametrize("decimals", [0, 1, 3])
    def test_a_temperature_may_yet_meet_frost(self, rng, decimals):
        values = np.linspace(12, 2, 2000) + wander(rng, 2000, 1.5)
        values = np.append(values, np.linspace(values[-1], values.min(), 30))
        values = (values - values.min() + 0.6).round(decimals)
        assert fed(values).forecast(200).cdf(-1e-9) > 0.005


class TestBounds:
    @pytest.mark.parametrize("discrete", [None, True, False])
    def test_hold_all_the_mass(self, rng, discrete):
        values = rng.normal(95, 5, 1500)
        model = fed(values, bounds=(90, 100), discrete=discrete)
        for found in *answers(model), Empirical(values, discrete, bounds=(90, 100)):
            low, high = found.interval(1)
            assert 90 <= low < high <= 100
            assert found.mean() == pytest.approx(95, abs=1)
            assert discrete is False or found.pmf(100) == pytest.approx(0.16, abs=0.08)

    def test_cut_a_kernels_tail_and_make_no_atom(self, rng):
        found = fed(rng.uniform(size=40), bounds=[0, 1]).current()
        assert (found.cdf(0), found.sf(1), found.atoms) == (0, 0, {})

    @pytest.mark.parametrize(
        "declared",
        [
            {"bounds": (1, 0)},
            {"bounds": (np.nan, 1)},
            {"bounds": 5},
            {"missing": ["NA"]},
            {"wraps": -360},
            {"hold": "yes"},
        ],
    )
    def test_a_senseless_declaration_is_named(self, declared):
        with pytest.raises(ValueError, match=f"^{next(iter(declared))} must"):
            Adaptive(**declared)


class TestAngles:
    @pytest.mark.parametrize("direction", [0, 90, 270, 350])
    def test_lie_around_their_direction(self, rng, direction):
        values = sprinkled(rng, rng.normal(direction, 15, 1000).round() % 360, 999)
        model = Adaptive(wraps=360)
        assert np.nanmax(abs(np.diff(model.trace(values).readings))) < 120
        for found in *answers(model), Empirical(values, wraps=360):
            assert found.mean() == pytest.approx(-10 if direction == 350 else direction, abs=7)
            assert np.ptp(found.interval(0.68)) == pytest.approx(30, abs=15)
            assert -180 <= found.ppf(0) < found.ppf(1) <= 360

    def test_north_is_no_event(self, rng):
        angles = rng.normal(355, 15, 1000).round() % 360
        assert Monitor(Adaptive(wraps=360)).update(angles)[1] == []

    def test_a_shaft_turns_without_surprise(self, rng):
        angles = 7 * np.arange(3012) + rng.normal(size=3012)
        model = Adaptive(wraps=360)
        assert np.nanmean(model.update(angles[:3000] % 360) < 0.01) < 0.02
        assert model.forecast(12).ppf(0.5) % 360 == pytest.approx(angles[-1] % 360, abs=5)

    def test_keep_to_the_declared_turn_and_their_digits(self):
        values = [359.9, 0.1, 0.2] * 50
        assert list(fed(values, wraps=360).current().atoms) == [-0.1, 0.1, 0.2]
        assert list(fed(values, wraps=360, bounds=(0, 360), discrete=True).current().atoms) == [
            0.1,
            0.2,
            359.9,
        ]
