import gc
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import densio
from densio.online.markov.states import Bins, Numbers

TRUE_MATRIX = np.array([[0.7, 0.2, 0.1], [0.3, 0.3, 0.4], [0.05, 0.45, 0.5]])


def as_printed(readings, size, half_life=None):
    """Eqs. 22 to 25 in the paper's own orientation: a[i, j] = P(now i | before j)."""
    m, visits, p = np.zeros((size, size)), np.zeros(size), np.full(size, 1 / size)
    for k, now in enumerate(readings):
        kept = 2 ** (-1 / half_life) if half_life else k / (k + 1)
        zeta = np.zeros((size, size))
        if k:
            zeta[now, readings[k - 1]] = 3.7  # c, which cancels
        m = kept * m + (1 - kept) * zeta
        visits = kept * visits + (1 - kept) * np.eye(size)[now]
        columns = [m[:, j] if m[:, j].any() else visits for j in range(size)]
        a = np.column_stack([column / column.sum() for column in columns])
        p = a @ p
    return a, p


def walk(n, rng):
    states = [0]
    for u in rng.random(n - 1):
        states.append(int(np.searchsorted(TRUE_MATRIX[states[-1]].cumsum(), u)))
    return states


def total_variation(p, q):
    return np.abs(p - q).sum() / 2


@given(
    st.lists(st.integers(0, 5), min_size=1, max_size=250),
    st.sampled_from([None, 1.5, 40]),
    st.sampled_from([1, 2, 4, 9]),
)
def test_matches_the_equations(readings, half_life, apart):
    readings, size = [apart * reading for reading in readings], 6 * apart  # 1 to 7 blocks.
    model = densio.Markov(states=range(size), half_life=half_life)
    model.update(readings)
    a, p = as_printed(readings, size, half_life)
    np.testing.assert_allclose(model.chain().matrix, a.T, atol=1e-12)
    np.testing.assert_allclose(model.chain().probabilities, p, atol=1e-12)


def test_section_6_mean_square_error_falls_as_one_over_k():
    stationary = np.linalg.matrix_power(TRUE_MATRIX, 200)[0]
    errors = {200: [], 5000: []}
    for seed in range(30):
        readings = walk(5000, np.random.default_rng(seed))
        for k, found in errors.items():
            model = densio.Markov(states=range(3))
            model.update(readings[:k])
            chain = model.chain()
            m_error = chain.counts / (k - 1) - stationary[:, None] * TRUE_MATRIX
            found.append([np.sum(m_error**2), np.sum((chain.probabilities - stationary) ** 2)])
    ratios = np.mean(errors[200], axis=0) / np.mean(errors[5000], axis=0)
    assert np.all((ratios > 25 / 2) & (ratios < 25 * 2))


@pytest.mark.parametrize(("k", "expected"), [(200, 0.079), (1000, 0.035)])
def test_example_2(k, expected):
    truth = np.mean([stats.poisson(rate).pmf(range(21)) for rate in (2, 3, 4)], axis=0)
    np.testing.assert_allclose(truth[:4], [0.0678, 0.1644, 0.2137, 0.2000], atol=1e-4)
    rng, errors = np.random.default_rng(0), []
    for _ in range(200):
        model = densio.Markov(states=range(21))
        model.update(rng.poisson(rng.integers(2, 5, k)))
        errors.append(total_variation(model.chain().probabilities, truth))
    assert np.mean(errors) == pytest.approx(expected, rel=0.08)


def test_section_7():
    rng, n = np.random.default_rng(0), 100_000
    a = rng.triangular(0, 0.5, 1, n)
    b = 2 * np.sin(np.arcsin(rng.random(n)) / 3)  # inverts the cdf of 3/2 (1 - x²)
    drive, output = b * rng.normal(size=n) + rng.random(n), np.zeros(n)
    for k in range(1, n):
        output[k] = a[k] * output[k - 1] + drive[k]
    assert (output.mean(), output.var()) == pytest.approx((1.00, 0.458), abs=0.01)
    model = densio.Markov(edges=range(-5, 6))
    model.update(output)
    chain = model.chain()
    assert chain.states[5:9] == ["(-1, 0]", "(0, 1]", "(1, 2]", "(2, 3]"]
    np.testing.assert_allclose(chain.probabilities[5:9], [0.054, 0.461, 0.411, 0.066], atol=0.006)


def test_forgetting_follows_a_change_that_the_plain_rule_misses():
    rng = np.random.default_rng(0)
    readings = np.r_[rng.poisson(3, 3000), rng.poisson(10, 1000)]

    def error(half_life):
        model = densio.Markov(states=range(30), half_life=half_life)
        model.update(readings)
        return total_variation(model.current().pmf(range(30)), stats.poisson(10).pmf(range(30)))

    assert error(None) > 0.5
    assert error(150) < 0.12


def test_on_a_cycle_probabilities_rotate_and_the_pdf_is_steady():
    model = densio.Markov(states=range(3))
    model.update(np.arange(900) % 3)
    before = model.chain().probabilities
    model.update(0)
    np.testing.assert_allclose(model.chain().probabilities, np.roll(before, 1))
    np.testing.assert_allclose(model.current().pmf(range(3)), 1 / 3, atol=0.01)
    assert [model.forecast(steps).atoms for steps in (1, 2, 300)] == [{1: 1}, {2: 1}, {0: 1}]


def test_masked_labels_are_missing():
    model = densio.Markov()
    model.update(np.ma.masked_equal(["on", "?", "off", "on"], "?"))
    assert (model.count, set(model.current().atoms)) == (3, {"on", "off"})


def test_no_transition_is_counted_across_a_gap_and_the_pdf_still_crosses_it():
    model = densio.Markov()
    model.update(["idle"] * 50 + [None] + ["running"] * 500)
    assert model.chain().counts.tolist() == [[49, 0], [0, 499]]
    assert model.current().atoms["running"] > 0.95


@pytest.mark.parametrize("gap", [[], [None]])
def test_tails_are_those_of_the_forecast(gap):
    model = densio.Markov(states=range(3))
    readings = walk(120, np.random.default_rng(4))
    model.update(readings[:100])
    for reading in readings[100:]:
        model.update(gap)
        distribution = model.forecast()
        expected = min(1, 2 * distribution.cdf(reading), 2 * distribution.sf(reading - 1))
        assert model.update(reading)[0] == pytest.approx(expected)


def test_a_label_is_as_surprising_as_it_is_rare():
    model = densio.Markov()
    model.update(["ok"] * 9 + (["warn"] + ["ok"] * 10) * 10)
    assert model.update(["warn", "ok", "ok", "fire"]) == pytest.approx([10 / 108, 1, 1, 0])


@given(st.lists(st.sampled_from([*"abcdefghijk", None]), max_size=120))
def test_new_labels_change_no_bit_however_they_are_batched(labels):
    whole, stepwise = densio.Markov(half_life=9), densio.Markov(half_life=9)
    whole.update(labels)
    for label in labels:
        stepwise.update([label])
        saved, stepwise = stepwise.arrays(), densio.Markov(half_life=9)
        stepwise.restore(saved)
    np.testing.assert_equal(stepwise.arrays(), whole.arrays())


def test_a_frozen_model_learns_no_new_label():
    model = densio.Markov()
    model.update(["a", "b"] * 20)
    model.frozen = True
    assert model.update(["a", "c"]).tolist() == [1, 0]
    assert model.states == ["a", "b"]


@pytest.mark.parametrize(("label", "complaint"), [(3, "not a label"), ("a\0", "null character")])
def test_what_cannot_be_kept_as_a_label_is_refused(label, complaint):
    model = densio.Markov()
    with pytest.raises(ValueError, match=complaint):
        model.update(["a", np.nan, label])
    assert model.states == []


def uptimes(first, last):
    """As Telegraf's `uptime_format`: a new text each minute, six times over."""
    return [f"12 days, {n // 360:2}:{n // 6 % 60:02}" for n in range(6 * first, 6 * last)]


def footprint(build, batches):
    """The most bytes that a model holds after any batch, and the most in its arrays."""
    build().update(batches[0])  # Loads the compiled code.
    held, stored = [], []
    tracemalloc.start()
    model = build()
    for batch in batches:
        model.update(batch)
        stored.append(sum(array.nbytes for array in model.arrays().values()))
        gc.collect(0)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    return max(held), max(stored)


def test_free_text_costs_less_than_numbers_all_the_way_to_the_limit():
    text = footprint(densio.Markov, [uptimes(n, n + 8) for n in range(0, 256, 8)])
    numbers = footprint(densio.Adaptive, [np.arange(48.0)] * 32)
    assert text[0] < numbers[0]
    assert text[1] < min(numbers[1], 22_000)


@given(st.lists(st.text(st.characters() | st.sampled_from("\xff\0\ud800")), unique=True))
def test_any_texts_are_distinct_labels_that_restore(texts):
    labels = [text for text in texts if not text.endswith("\0")]
    model, copy = densio.Markov(), densio.Markov()
    model.update(labels)
    copy.restore(model.arrays())
    copy.update(labels)
    assert list(copy.categories) == copy.states == labels
    assert [copy.categories[n] for n in range(len(copy.categories))] == labels
    assert all(label in copy.categories for label in labels)
    assert "".join(labels) + "?" not in copy.categories


def test_a_long_forgotten_state_keeps_all_digits_of_its_tail():
    for rare, usual in (0, 1), (1, 0):
        model = densio.Markov(states=[0, 1], half_life=1)
        model.update([usual, rare] + [usual] * 100)
        assert model.update(rare)[0] == pytest.approx(2.0**-100, rel=1e-9, abs=0)


def test_labels_have_a_limit():
    model = densio.Markov()
    model.update([f"label {n}" for n in range(256)])
    with pytest.raises(ValueError, match="at most 256"):
        model.update(["label 0", "one more"])
    assert model.count == 256


def test_bins_are_closed_on_the_right_and_open_ends_reach_the_extremes():
    model = densio.Markov(edges=[0, 1])
    model.update(0)
    assert model.current().atoms == {0: 1}
    model.update([1, -4, 0.5, 9, 0.5, -1, 3])
    assert model.chain().occupancy.tolist() == [3 / 8, 3 / 8, 2 / 8]
    assert model.current().ppf([0, 1]).tolist() == [-4, 9]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"states": [1], "edges": [1]}, "not both"),
        ({"states": []}, "not none"),
        ({"states": [1, "a"]}, "mix"),
        ({"states": [1, 1]}, "distinct"),
        ({"states": ["a", "a"]}, "distinct"),
        ({"states": range(10**12)}, "at most 256"),
        ({"edges": range(256)}, "at most 256"),
        ({"edges": [2, 1]}, "rise"),
        ({"edges": [0, np.inf]}, "finite"),
        ({"half_life": 0}, "half_life"),
    ],
)
def test_bad_arguments_are_named(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        densio.Markov(**arguments)


@pytest.mark.parametrize(
    ("name", "array", "complaint"),
    [
        ("last", np.array([3]), "contradict"),
        ("counts", np.array([1.0, 5.0]), "contradict"),
        ("counts", np.array([1.0, np.nan]), "finite"),
        ("stays", np.ones((3, 5), np.float32), "shape"),
        ("stays", np.full((24, 5), -1, np.float32), "negative"),
        ("transitions", np.array([[0, 1], [1, 3]], np.uint8), "pairs of states"),
        ("transitions", np.array([[0, 1], [0, 1]], np.uint8), "rising"),
        ("labels", np.frombuffer(b"a\xffb\xffa\xff", np.uint8), "distinct"),
        ("labels", np.frombuffer(b"a\xffb\xff\xc3\xff", np.uint8), "UTF-8"),
        ("labels", np.frombuffer(b"a\xffb\xffc\xffd", np.uint8), "UTF-8"),
    ],
)
def test_restore_refuses_what_no_model_could_hold(name, array, complaint):
    model = densio.Markov()
    model.update(["a", "b", "c"])
    before = model.arrays()
    with pytest.raises(ValueError, match=complaint):
        model.restore({**before, name: array})
    np.testing.assert_equal(model.arrays(), before)


@pytest.mark.parametrize("labelled", [False, True])
def test_tails_are_sums_over_the_row_of_the_last_state(labelled):
    readings = np.random.default_rng(0).binomial(26, 0.5, 400)
    states = [str(state) for state in range(27)] if labelled else range(27)
    model = densio.Markov(states=states, half_life=100)
    model.update([states[reading] for reading in readings[:100]])
    for last, now in pairwise(readings[99:]):
        row = model.chain().matrix[last]
        sides = 2 * min(row[: now + 1].sum(), row[now:].sum(), 0.5)
        expected = row[row <= row[now]].sum() if labelled else sides
        assert model.update([states[now]])[0] == pytest.approx(expected, abs=1e-12)


@given(st.lists(st.integers(-30, 30), min_size=1, unique=True), st.sampled_from([0.5, 1, 1e300]))
def test_a_reading_is_located_as_by_a_search(points, unit):
    points, readings = np.sort(points) * unit, np.arange(-32, 32, 0.5) * unit
    _, found = Bins(points).locate(readings, learn=False)
    np.testing.assert_array_equal(found, np.searchsorted(points, readings))
    _, found = Numbers(points).locate(points[::-1], learn=False)
    assert found.tolist() == list(reversed(range(len(points))))


def door(visits=400, is_open=60.0, is_closed=540.0):
    """The labels of a door that reports on change, the last of them "open", and their times."""
    stays = np.random.default_rng(0).exponential([is_closed, is_open], (visits, 2)).ravel()
    return np.tile(["closed", "open"], visits), stays.cumsum() - stays


def fed(values, times, *states, **options):
    model = densio.Markov(*states, **options)
    model.update(values, times)
    return model


def share_of_time(values, times, value):
    return np.diff(times) @ (values[:-1] == value) / np.ptp(times)


class TestReadingsThatHold:
    @pytest.mark.parametrize(("visits", "is_closed"), [(8, 5000), (400, 540), (400, 80)])
    def test_the_pdf_is_the_share_of_time(self, visits, is_closed):
        labels, times = door(visits, is_closed=is_closed)
        truth = share_of_time(labels, times, "open")
        assert fed(labels, times).current().pmf("open") == pytest.approx(truth, rel=0.3)
        for model in fed(labels, None), fed(labels, times, hold=False):
            assert model.current().pmf("open") == pytest.approx(0.5, abs=0.04)

    @pytest.mark.parametrize("period", [60, 600])
    def test_heartbeats_change_nothing(self, period):
        labels, times = door()
        sent = np.union1d(times, np.arange(0, times[-1], period))
        model = fed(labels[times.searchsorted(sent, "right") - 1], sent)
        assert model.current().pmf("open") == pytest.approx(0.1, abs=0.015)

    @pytest.mark.parametrize("how", ["silent", "null", "stray time"])
    def test_an_outage_is_missing_time(self, how):
        labels, times = door()
        times[402 : 403 if how == "stray time" else None] += 1e9
        labels = np.where((np.arange(800) == 402) & (how == "null"), None, labels)
        model = fed(labels, times, hold=how == "null" or None)
        assert model.current().pmf("open") == pytest.approx(0.1, abs=0.015)

    @pytest.mark.parametrize("change", [0.1, 1])
    def test_the_gaps_of_a_polled_stream_are_missing_time(self, change):
        rng = np.random.default_rng(0)
        states = (rng.random(3000) < change).cumsum() % 3
        times = np.where(rng.random(3000) < 0.003, 24_000, 60.0).cumsum()
        timed, untimed = fed(states, times, range(3)), fed(states, None, range(3))
        assert timed.current().atoms == untimed.current().atoms
        assert timed.forecast(5).atoms == untimed.forecast(5).atoms

    def test_many_numbers_share_their_neighbours_stays(self):
        states = np.random.default_rng(0).integers(96, size=4000)
        stays = np.where(states < 48, 90.0, 10.0)
        model = fed(states, stays.cumsum() - stays, range(96))
        assert model.current().cdf(47) == pytest.approx(0.9, abs=0.01)

    @pytest.mark.parametrize("space", [{"states": [0, 1]}, {"edges": [0.5]}])
    def test_forecasts_and_crossings_follow_the_clock(self, space):
        labels, times = door(2000)
        model = fed(labels[:-1] == "open", times[:-1], **space)
        path = model.path(8)
        ahead = path.times - times[-2]
        is_open = [model.forecast(at=time).sf(0.5) for time in path.times]
        assert is_open == pytest.approx(-0.1 * np.expm1(-ahead / 54), abs=0.01)
        assert (path.rvs(4000, 0) > 0.5).mean(axis=0) == pytest.approx(is_open, abs=0.02)
        assert path.crossing(above=0.5) == pytest.approx(-np.expm1(-ahead / 540), abs=0.02)

    def test_batching_and_restoring_change_no_bit(self):
        labels, times = door(40)
        labels, parts = np.where(np.arange(80) % 9, labels, None), densio.Markov()
        for part in np.split(np.arange(80), [1, 2, 9, 10, 30]):
            arrays, parts = parts.arrays(), densio.Markov()
            parts.restore(arrays)
            parts.update(labels[part], times[part])
        np.testing.assert_equal(parts.arrays(), fed(labels, times).arrays())
