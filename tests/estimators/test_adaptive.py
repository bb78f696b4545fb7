"""What `Adaptive` answers, on streams whose truth is known."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, stats

from densio import Adaptive

LEVELS = [0.01, 0.25, 0.5, 0.75, 0.99]


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def fed(*parts, **options):
    model = Adaptive(**options)
    model.update(np.hstack(parts))
    return model


def distributions(model):
    return model.current(), model.forecast(), model.forecast(12)


def autoregression(rng, size, coefficient=0.9):
    return signal.lfilter([1], [1, -coefficient], rng.normal(size=size))


def distance(answer, truth):
    """Total variation."""
    points = truth.ppf((np.arange(200) + 0.5) / 200)
    return 1 - np.minimum(answer.pdf(points) / truth.pdf(points), 1).mean()


STREAMS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy tails": lambda rng, n: rng.standard_t(3, n),
    "dependent": autoregression,
    "walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n).cumsum()),
}


class TestTails:
    @pytest.mark.parametrize("stream", STREAMS)
    def test_are_uniform(self, rng, stream):
        tails = Adaptive().update(STREAMS[stream](rng, 30_000))
        tails = tails[~np.isnan(tails)]
        assert stats.kstest(tails, "uniform").statistic < 0.015
        assert np.mean(tails < 0.01) == pytest.approx(0.01, abs=0.002)

    @pytest.mark.parametrize("kind", ["continuous", "counts", "zero-inflated"])
    def test_are_those_of_the_forecast(self, rng, kind):
        values = {
            "continuous": autoregression(rng, 900),
            "counts": rng.poisson(4, 900).astype(float),
            "zero-inflated": np.maximum(rng.normal(size=900), 0),
        }[kind]
        model = fed(values[:800])
        for value in values[800:]:
            answer = model.forecast()
            expected = min(2 * answer.cdf(value), 2 * (answer.sf(value) + answer.pmf(value)), 1)
            assert model.update(value)[0] == pytest.approx(expected, abs=1e-4)

    def test_are_nan_for_masked_readings(self, rng):
        model = fed(rng.poisson(5, 100))
        tails = model.update(np.ma.masked_equal([4, -9999, 6], -9999))
        assert np.isnan(tails).tolist() == [False, True, False]
        assert model.count == 102

    def test_never_alarm_for_a_tie(self, rng):
        counts = Adaptive().update(rng.poisson(1, 5000))[32:]
        assert np.mean(counts < 0.01) < 0.01
        stuck = fed(rng.normal(size=1000), 2.5).update(np.full(2000, 2.5))
        assert stuck.min() > 0.01
        assert stuck[20:].min() == 1


class TestForecast:
    def test_is_near_the_true_conditional_distribution(self, rng):
        values = autoregression(rng, 4000)
        for steps in 1, 12:
            deviation = np.sqrt((1 - 0.81**steps) / (1 - 0.81))
            model, distances = Adaptive(), []
            for seen in range(2000, 4000, 50):
                model.update(values[model.count : seen])
                truth = stats.norm(0.9**steps * values[seen - 1], deviation)
                distances.append(distance(model.forecast(steps), truth))
            assert np.mean(distances) < 0.15

    @pytest.mark.parametrize("stream", ["normal", "dependent", "walk"])
    def test_of_twelve_steps_is_calibrated(self, rng, stream):
        values, model, ranks = STREAMS[stream](rng, 12_000), Adaptive(), []
        for seen in range(500, 11_980, 17):
            model.update(values[model.count : seen])
            ranks.append(model.forecast(12).cdf(values[seen + 11]))
        assert np.mean(abs(np.array(ranks) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.03)

    def test_widens_with_the_horizon_only_if_the_stream_wanders(self, rng):
        noise = rng.normal(size=3000)
        assert fed(noise).forecast(10_000).std() < 1.5
        walk = fed(noise.cumsum())
        assert 2 * walk.forecast().std() < walk.forecast(16).std() < walk.forecast(2000).std() / 2

    @pytest.mark.parametrize("steps", [1, 2, 13, 10_000])
    def test_continues_a_counter_and_an_alternation(self, steps):
        assert fed(np.arange(2000.0)).forecast(steps).pmf(1999 + steps) > 0.99
        assert fed([0, 1] * 1000).forecast(steps).pmf((steps - 1) % 2) > 0.99

    def test_follows_a_noisy_ramp(self, rng):
        answer = fed(np.arange(3000) + rng.normal(size=3000)).forecast()
        assert distance(answer, stats.norm(3000)) < 0.2

    @pytest.mark.parametrize("shape", ["pattern", "sine", "square"])
    def test_exploits_a_day_of_minutes(self, rng, shape):
        angles = 2 * np.pi * np.arange(1440) / 1440
        day = {"pattern": rng.normal(size=1440), "sine": np.sin(angles), "square": angles < 2}
        truth = np.tile(10.0 * day[shape], 7)
        values = truth + rng.normal(size=len(truth))
        values[rng.random(len(values)) < 0.01] = np.nan
        model, misses = fed(values[:7200]), []
        for seen in range(7200, 8640, 60):
            misses += [model.forecast(h).ppf(0.5) - truth[seen + h - 1] for h in (1, 100, 720)]
            model.update(values[seen : seen + 60])
        assert np.quantile(np.abs(misses), 0.9) < 1.2

    def test_keeps_its_phase_across_missing_readings(self):
        model = fed([0, 1] * 500, np.nan)
        assert model.forecast().pmf(1) > 0.95
        assert model.forecast(2).pmf(0) > 0.95

    def test_a_gap_widens_it_only_if_moves_persist(self, rng):
        noise, gap = rng.normal(size=3000), [np.nan] * 25
        for steps in 1, 4:
            assert 3 < fed(noise.cumsum(), gap).forecast(steps).std() < 9
            assert fed(noise, gap).forecast(steps).std() < 1.3
            assert fed(noise + np.tile(5 * noise[:100], 30), gap).forecast(steps).std() < 2.5

    def test_a_long_gap_carries_on_a_ramp_but_no_chance_drift(self, rng):
        gap = [np.nan] * 2000
        assert fed(np.arange(500), gap).forecast().ppf(0.5) == pytest.approx(2500, abs=5)
        for size in 3, 10, 40, 100, 400:
            walk = rng.normal(size=size).cumsum()
            assert abs(fed(walk, gap).forecast().ppf(0.5) - walk[-1]) < 1.5 * np.ptp(walk)

    def test_follows_a_collapse_of_the_noise(self, rng):
        far = []
        for _ in range(20):
            answer = fed(rng.normal(0, 1000, 1000), rng.normal(size=50)).forecast()
            far.append(answer.cdf(-4) + answer.sf(4))
        assert np.mean(far) < 0.05


class TestCurrent:
    @pytest.mark.parametrize("truth", [stats.norm(), stats.expon(), stats.lognorm(1)])
    def test_is_a_smooth_density_near_the_truth(self, rng, truth):
        answer = fed(truth.rvs(3000, random_state=rng)).current()
        assert not answer.atoms
        assert distance(answer, truth) < 0.06
        heights = answer.pdf(np.linspace(*truth.ppf([0.02, 0.98]), 200))
        assert np.abs(np.diff(heights)).sum() < 2.2 * heights.max()

    def test_keeps_many_narrow_modes_apart(self, rng):
        answer = fed(rng.integers(12, size=3000) + rng.normal(0, 0.12, 3000)).current()
        points = rng.integers(12, size=1000) + rng.normal(0, 0.12, 1000)
        truth = stats.norm(0, 0.12).pdf(points - points.round()) / 12
        assert np.minimum(answer.pdf(points) / truth, 1).mean() > 0.87

    def test_follows_a_change_in_counts(self, rng):
        model, values, distances = fed(rng.poisson(3, 2000)), np.arange(40), []
        for part in rng.poisson(10, (100, 10)):
            model.update(part)
            masses = model.current().pmf(values)
            distances.append(np.abs(masses - stats.poisson.pmf(values, 10)).sum() / 2)
        assert np.mean(distances) < 0.07

    def test_follows_a_drift(self, rng):
        answer = fed(0.003 * np.arange(4000) + rng.normal(size=4000)).current()
        assert distance(answer, stats.norm(12)) < 0.2

    @pytest.mark.parametrize("period", [24, 200, 1440])
    def test_is_steady_through_a_cycle(self, rng, period):
        values = 5 * np.sin(2 * np.pi * np.arange(6000) / period) + rng.normal(size=6000)
        model = fed(values[:4500])
        for part in np.split(values[4500:], 50):
            model.update(part)
            assert abs(model.current().mean()) < 0.5

    def test_is_steady_through_slow_dependence(self, rng):
        values = autoregression(rng, 8000, 0.98) * np.sqrt(1 - 0.98**2)
        model, distances = fed(values[:3000]), []
        for part in np.split(values[3000:], 50):
            model.update(part)
            distances.append(distance(model.current(), stats.norm()))
        assert np.mean(distances) < 0.15

    def test_does_not_smooth_away_a_ragged_distribution(self, rng):
        masses = [0.3, 0.02, 0.3, 0.02, 0.02, 0.3, 0.04]
        answer = fed(rng.choice(7, 3000, p=masses)).current()
        np.testing.assert_allclose(answer.pmf(range(7)), masses, atol=0.035)


class TestAtoms:
    def test_are_the_very_values_sent(self, rng):
        values = (20 + rng.poisson(3, 2000) / 10).round(1)
        for answer in distributions(fed(values)):
            assert answer.continuous_mass == 0
            assert answer.pmf(np.unique(values)).sum() > 0.995
            assert min(answer.atoms) == 20

    def test_stand_beside_a_density(self, rng):
        for answer in distributions(fed(rng.exponential(size=3000) * (rng.random(3000) < 0.3))):
            assert list(answer.atoms) == [0]
            assert answer.atoms[0] == pytest.approx(0.7, abs=0.1)

    def test_hold_a_constant_and_a_stuck_value(self, rng):
        assert [answer.atoms for answer in distributions(fed([2.1] * 50))] == [{2.1: 1}] * 3
        model = fed(rng.normal(size=1000), [0.123] * 100)
        assert model.current().atoms == {0.123: 1}
        assert model.forecast().pmf(0.123) > 0.95

    def test_are_not_made_of_rounding(self, rng):
        for answer in distributions(fed(rng.normal(size=3000).round(2))):
            assert not answer.atoms

    @pytest.mark.parametrize("seed", range(10))
    def test_form_no_comb_in_a_far_forecast_of_rounded_readings(self, seed):
        values = np.random.default_rng(seed).normal(20, 2, 3000).round(1)
        assert not fed(values).forecast(100).atoms

    def test_can_be_asked_for_or_refused(self, rng):
        for answer in distributions(fed(rng.poisson(4, 1000), discrete=False)):
            assert not answer.atoms
            assert answer.mean() == pytest.approx(4, abs=0.7)
        for values in rng.poisson(1000, 1000), rng.normal(1000, 32, 1000):
            for answer in distributions(fed(values, discrete=True)):
                assert answer.continuous_mass == 0
                assert answer.std() == pytest.approx(32, rel=0.2)
        with pytest.raises(ValueError, match="discrete"):
            Adaptive(discrete="yes")


class TestExtremes:
    @pytest.mark.parametrize(("unit", "offset"), [(2.0**-660, 0), (2.0**900, 0), (0.37, 1e4)])
    def test_answers_follow_the_unit_and_offset(self, rng, unit, offset):
        values = autoregression(rng, 2000)
        for plain, moved in zip(
            distributions(fed(values)), distributions(fed(unit * values + offset)), strict=True
        ):
            restored = (moved.ppf(LEVELS) - offset) / unit
            np.testing.assert_allclose(restored, plain.ppf(LEVELS), atol=1e-3)

    def test_tiny_noise_on_a_large_offset(self, rng):
        model = fed(1e9 + rng.normal(0, 1e-4, 2000))
        for answer in distributions(model):
            assert answer.std() == pytest.approx(1e-4, rel=0.3)
        states = model.chain().states
        assert len(set(states)) == len(states) > 10

    @pytest.mark.parametrize(("before", "after"), [(0, 300), (3, 300), (500, 0), (500, 1)])
    def test_one_gross_outlier_leaves_no_mark(self, rng, before, after):
        model = fed(rng.normal(size=before), 1e300, rng.normal(size=after))
        assert model.count == before + 1 + after
        for answer in distributions(model):
            assert abs(answer.mean()) < 1
            assert 0.5 < answer.std() < 2

    @pytest.mark.parametrize(
        ("old", "new"),
        [((0, 1), (1e9, 1)), ((1e9, 1), (0, 1)), ((0, 1), (0, 1e9)), ((0, 1e9), (0, 1))],
    )
    def test_a_huge_shift_is_followed(self, rng, old, new):
        for answer in distributions(fed(rng.normal(*old, 1500), rng.normal(*new, 300))):
            assert distance(answer, stats.norm(*new)) < 0.3
            assert answer.std() < 3 * new[1]

    @settings(max_examples=200)
    @given(
        parts=st.lists(
            st.tuples(
                st.sampled_from([1, 2, 9, 40, 1200]),
                st.sampled_from([0, -5, 1e9, 1e300, -1.7e308]),
                st.sampled_from([0, 1, 1e-9, 1e9, 1e-200, 1e-320, 1e290, np.nan]),
                st.sampled_from([np.abs, np.round, np.cumsum, np.sign]),
                st.booleans(),
            ),
            max_size=4,
        ),
        discrete=st.sampled_from([None, True, False]),
        declared=st.sampled_from(
            [{}, {}, {"wraps": 360}, {"bounds": (0, 1)}, {"bounds": (None, -7), "wraps": 1e-3}]
        ),
    )
    def test_any_stream_leaves_a_sound_model(self, parts, discrete, declared):
        model, rng = fed(0.5, discrete=discrete, **declared), np.random.default_rng(0)
        for size, offset, unit, shape, model.frozen in parts:
            values = offset + unit * shape(rng.normal(size=size))
            is_warm, trace = not model.warming_up, model.trace(values)
            tails = trace.tails[~np.isnan(trace.readings) & is_warm]
            assert np.all((tails >= 0) & (tails <= 1))
        Adaptive().restore(model.arrays())
        json.dumps(model.chain().states, allow_nan=False)
        for answer in *distributions(model), model.forecast(10_000):
            quantiles = answer.ppf(LEVELS)
            assert np.isfinite(
                [answer.mean(), answer.std(), *quantiles, *answer.pdf(quantiles)]
            ).all()
            assert np.all(quantiles[1:] >= quantiles[:-1])


class TestChain:
    def test_recovers_a_transition_matrix(self, rng):
        matrix, states = np.array([[0.9, 0.1, 0], [0, 0.5, 0.5], [0.3, 0, 0.7]]), [0]
        for draw in rng.random(3000):
            states.append(np.searchsorted(matrix[states[-1]].cumsum(), draw))
        chain = fed(states).chain()
        assert chain.states == [0, 1, 2]
        np.testing.assert_allclose(chain.matrix, matrix, atol=0.15)
        np.testing.assert_allclose(chain.probabilities, np.array([15, 3, 5]) / 23, atol=0.08)

    def test_counts_no_transition_across_a_gap(self):
        counts = fed([0, 1, np.nan] * 400).chain().counts
        assert counts[0, 1] > 100
        assert counts[1].sum() == 0


class TestFrozen:
    def test_keeps_its_baseline(self, rng):
        model = fed(rng.normal(size=3000))
        model.frozen = True
        assert np.median(model.update(rng.normal(5, 1, 2000))[-500:]) < 0.05
        assert np.median(model.update(rng.normal(size=500))) > 0.35

    def test_still_follows_a_walk(self, rng):
        walk = rng.normal(size=5000).cumsum()
        model = fed(walk[:3000])
        model.frozen = True
        assert np.median(model.update(walk[3000:])) > 0.35
        for steps in 1, 5:
            assert model.forecast(steps).ppf(0.5) == pytest.approx(walk[-1], abs=3)


class TestRestore:
    @pytest.fixture
    def saved(self, rng):
        return fed(np.tile(rng.normal(0, 5, 30), 50) + rng.normal(size=1500)).arrays()

    def test_arrays_are_plain_and_small(self, saved):
        assert {array.dtype.kind for array in saved.values()} <= set("fiu")
        assert sum(array.nbytes for array in saved.values()) < 38_000

    @pytest.mark.parametrize(
        ("name", "value"),
        [
            ("count", 3),
            ("history_stored", 0),
            ("history_values", np.inf),
            ("levels_size", 33),
            ("levels_state", 32),
            ("levels_visits", 0),
            ("period_clock", -1),
            ("regression_size", 25),
            ("regression_gram", np.nan),
            ("residual_cdf", 0.5),
            ("cycle_period", 5000),
            ("cycle_phase", 30),
            ("walk_scale", 0),
            ("switch_weights", 0),
        ],
    )
    def test_refuses_what_no_model_could_hold(self, saved, name, value):
        model = fed(1.0)
        with pytest.raises(ValueError, match=f"{name}|contradict"):
            model.restore({**saved, name: np.full_like(saved[name], value)})
        assert model.count == 1
