import contextlib
import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import densio

MODELS = {
    "adaptive": densio.Adaptive,
    "bins": lambda: densio.Markov(edges=[-1, 0, 1], half_life=300),
}


@pytest.fixture(params=MODELS, scope="module")
def build(request):
    return MODELS[request.param]


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def autoregressive(shocks):
    return signal.lfilter([1], [1, -0.9], shocks)


def events(values, build=densio.Adaptive, false_events=1.0):
    return densio.Monitor(build(), false_events).update(values)[1]


def story(found):
    return [(event.change or event.kind) for event in found]


def bits(holder):
    return {name: array.tobytes() for name, array in holder.arrays().items()}


def eventful():
    """A spike, a jump, a wider noise, dependence, and gaps."""
    values = np.r_[noise(1200), 10 + noise(600, 1), 10 + 3 * noise(600, 2)]
    values = np.r_[values, autoregressive(noise(900, 3))]
    values[np.random.default_rng(4).random(len(values)) < 0.03] = np.nan
    values[600] = 20
    return values


def labels(n, seed=0, p=(0.6, 0.3, 0.1)):
    return np.random.default_rng(seed).choice(["a", "b", "c"], n, p=p).tolist()


def assert_is_a_fold(build, values, cuts, false_events):
    times = np.arange(len(values)) / 4
    unbroken = densio.Monitor(build(), false_events)
    expected = unbroken.update(values, times)[1]
    monitor, found, starts = densio.Monitor(build(), false_events), [], [0, *sorted(cuts)]
    for start, end in zip(starts, [*starts[1:], len(values)], strict=True):
        for event in monitor.update(values[start:end], times[start:end])[1]:
            found.append(dataclasses.replace(event, position=event.position + start))
        saved, monitor = monitor.arrays(), densio.Monitor(monitor.model, false_events)
        monitor.restore(saved)
    assert len(expected) > 1
    assert found == expected
    assert bits(monitor) == bits(unbroken)


@given(cuts=st.lists(st.integers(0, 3300), max_size=8), false_events=st.sampled_from([1, 1000]))
def test_batching_and_restarts_change_nothing(build, cuts, false_events):
    assert_is_a_fold(build, eventful(), cuts, false_events)


def test_a_restart_after_every_reading_changes_nothing():
    assert_is_a_fold(densio.Adaptive, eventful(), range(3300), 100)
    values = [*labels(900), None, "new", *labels(300), *labels(300, p=(0.1, 0.1, 0.8))]
    assert_is_a_fold(densio.Markov, values, range(1500), 1)


def test_the_model_is_as_without_a_monitor(build):
    alone, monitor = build(), densio.Monitor(build())
    np.testing.assert_array_equal(monitor.update(eventful())[0], alone.update(eventful()))
    assert bits(monitor.model) == bits(alone)


STEADY = {
    "normal": lambda rng, n: rng.normal(size=n),
    "autoregressive": lambda rng, n: autoregressive(rng.normal(size=n)),
    "cycle": lambda rng, n: 5 * np.sin(np.arange(n) * 2 * np.pi / 50) + rng.normal(size=n),
    "counts": lambda rng, n: rng.poisson(3, n),
    "heavy tails": lambda rng, n: rng.standard_t(3, n),
}


@pytest.mark.parametrize("law", STEADY)
@pytest.mark.parametrize(("false_events", "n"), [(10, 500_000), (100, 100_000)])
def test_the_sensitivity_is_the_rate_of_false_events(law, false_events, n):
    found = events(STEADY[law](np.random.default_rng(0), n), false_events=false_events)
    assert 0.15 < len(found) / (false_events * n / 100_000) < 1.3


UNEVENTFUL = {
    **STEADY,
    "constant": lambda rng, n: np.full(n, 0.3),
    "rounding": lambda rng, n: rng.choice([0.3, 0.1 + 0.2], n, p=[0.999, 0.001]),
    "on and off": lambda rng, n: np.cumsum(rng.random(n) < 0.05) % 2,
    "rain": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.2),
    "exact ramp": lambda rng, n: np.arange(n) / 10,
    "exact sine": lambda rng, n: np.sin(np.arange(n) / 7),
    "trend": lambda rng, n: np.arange(n) / 10 + rng.normal(size=n),
    "counter": lambda rng, n: rng.poisson(3, n).cumsum(),
    "walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "gaps": lambda rng, n: np.where(np.arange(n) % 900 > 700, np.nan, rng.normal(0, 1, n).cumsum()),
}


@pytest.mark.parametrize("law", UNEVENTFUL)
def test_uneventful_streams_are_quiet(build, law):
    assert len(events(UNEVENTFUL[law](np.random.default_rng(1), 30_000), build)) <= 2


def switching(rng, n, states, stay):
    return np.cumsum((rng.random(n) > stay) * rng.integers(1, states, n)) % states


def named(states):
    return [f"s{state}" for state in states]


def room(rng, n):
    return (20 + signal.lfilter([1], [1, -0.98], rng.normal(size=n)) / 20).round(1)


YOUNG = {
    "rounded": room,
    "showers": lambda rng, n: switching(rng, n, 2, 0.97) * rng.exponential(size=n),
    "on and off": lambda rng, n: switching(rng, n, 2, 0.99),
    "two levels": lambda rng, n: rng.normal(10 * switching(rng, n, 2, 0.98)),
    "slow cycle": lambda rng, n: rng.normal(5 * np.sin(np.arange(n) / 230)),
    "rare counts": lambda rng, n: rng.poisson(0.2, n),
    "labels": lambda rng, n: named(switching(rng, n, 4, 0.95)),
}


@pytest.mark.parametrize("law", YOUNG)
def test_young_streams_are_quiet(law):
    rng, build = np.random.default_rng(3), densio.Markov if law == "labels" else densio.Adaptive
    found = sum(len(events(YOUNG[law](rng, 5000), build)) for _ in range(200))
    assert found <= (45 if law == "two levels" else 20)  # The setting allows 10 on average.


@pytest.mark.parametrize("onset", [400, 500, 2000])
def test_a_stuck_sensor_does_not_raise_its_own_limit(onset):
    for seed in range(10):
        for values in autoregressive(noise(onset, seed)), room(np.random.default_rng(seed), onset):
            found = events(np.r_[values, np.full(200, values[-1])])
            assert any(event.index > onset for event in found)


def test_a_barely_bimodal_law_is_found_in_the_end():
    rng = np.random.default_rng(0)
    trials = (
        np.r_[noise(3000, n), rng.normal(rng.choice([-0.8, 0.8], 1500), 0.6)] for n in range(20)
    )
    assert sum("shape" in story(events(values)) for values in trials) >= 16


@pytest.mark.parametrize("spike", [40, -40])
def test_a_range_starts_at_0_unless_the_stream_has_been_negative(build, spike):
    counts = np.random.default_rng(0).poisson(3, 2000)
    (plain,), (signed,) = (events(np.r_[first, counts, spike], build) for first in (0, -1))
    assert signed.expected[0] < plain.expected[0] == 0
    assert counts.max() < plain.expected[1] < 40


CHANGES = {
    "level": (lambda rng: rng.normal(1, 1, 400), 25),
    "spread": (lambda rng: rng.normal(0, 2, 400), 30),
    "shape": (lambda rng: rng.normal(rng.choice([-0.9, 0.9], 400), 0.436), 80),
}


@pytest.mark.parametrize("onset", [500, 5000])
@pytest.mark.parametrize("change", CHANGES)
def test_a_shift_is_found_soon_named_and_dated(change, onset):
    (after, delay), rng, shifts = CHANGES[change], np.random.default_rng(2), []
    for _ in range(80):
        found = events(np.r_[rng.normal(size=onset), after(rng)])
        shifts += [event for event in found if event.change and event.index >= onset]
    assert 78 <= len(shifts) <= 83
    assert np.median([event.index for event in shifts]) <= onset + delay
    assert np.median([abs(event.since - onset) for event in shifts]) <= 8
    named = [event for event in shifts if event.change == change]
    assert len(named) >= 0.85 * len(shifts)
    if change != "shape":
        sizes = np.median([(event.before, event.after) for event in named], axis=0)
        np.testing.assert_allclose(sizes, (0, 1) if change == "level" else (1, 2), atol=0.25)


BACKGROUNDS = {
    "noise": lambda t: 0 * t,
    "cycle": lambda t: 5 * np.sin(t / 8),
    "trend": lambda t: t / 2,
}


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_a_spike_is_one_outlier(background):
    t = np.arange(3000)
    usual = BACKGROUNDS[background](t)
    values = usual + noise(3000) + 12 * (t == 2000)
    tails, (event,) = densio.Monitor(densio.Adaptive()).update(values, t + 0.5)
    low, high = event.expected
    assert event == densio.Event(
        "outlier", 2000, 2000, 2000.5, values[2000], (low, high), tails[2000]
    )
    assert low < usual[2000] - 3 < usual[2000] + 3 < high < values[2000]


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_a_jump_is_an_outlier_and_then_a_shift(background):
    t = np.arange(4000)
    values = BACKGROUNDS[background](t) + noise(4000) + 15 * (t >= 2000)
    outlier, shift = densio.Monitor(densio.Adaptive()).update(values, t + 0.5)[1]
    assert (outlier.kind, outlier.index) == ("outlier", 2000)
    assert (shift.change, shift.index, shift.since, shift.since_time) == (
        "level",
        2015,
        2000,
        2000.5,
    )
    assert shift.after - shift.before == pytest.approx(15, abs=4)


@pytest.mark.parametrize("spikes", [range(2000, 2010), range(2000, 2100, 7)])
def test_a_burst_is_one_outlier(build, spikes):
    values = noise(3000)
    values[spikes] += 12
    assert [(event.kind, event.index) for event in events(values, build)] == [("outlier", 2000)]


def test_a_far_wider_noise_is_one_shift(build):
    found = events(np.r_[noise(2000), 1e4 * noise(2000, 1)], build)
    assert story(found) == ["outlier", "spread"]
    assert (found[1].before, found[1].after / 1e4) == pytest.approx((1, 1), rel=0.4)


@pytest.mark.parametrize("values", [noise(2000), autoregressive(noise(2000))])
def test_a_stuck_sensor_is_one_shift_to_no_spread(values):
    (event,) = events(np.r_[values, np.full(2000, values[-1])])
    assert (event.change, event.after) == ("spread", 0)
    assert abs(event.since - 2000) < 10


def test_a_constant_that_moves(build):
    outlier, shift = events(np.repeat([5.0, 6.0], 1000), build)
    assert outlier.expected == (5, 5)
    assert (shift.change, shift.since, shift.before, shift.after) == ("level", 1000, 5, 6)


def test_each_of_a_few_steps_is_reported():
    found = events(noise(9000) + np.arange(9000) // 1500 % 2 * 2)
    assert story(found) == ["level"] * 5


def test_a_pump_that_keeps_switching_falls_quiet_until_it_does_something_new():
    t = np.arange(30_000)
    found = events(noise(30_000) + t // 300 % 2 * 10 + 40 * (t >= 29_000))
    assert len(found) <= 12  # It switches 100 times.
    assert (found[-2].index, found[-1].change, found[-1].since) == (29_000, "level", 29_000)


def test_a_nightly_job_falls_quiet_until_it_grows(build):
    t = np.arange(6000)
    found = events(noise(6000) + 20 * (t % 288 == 250) + 20 * (t == 5434), build)
    assert len(found) <= 4  # It runs 20 times.
    assert (found[0].index, found[-1].index) == (250, 5434)


def test_a_restless_stream_reports_only_what_it_has_not_done_before():
    t = np.arange(30_000)
    values = noise(30_000) * (2 + np.sin(t / 100)) + 3 * np.sin(t / 370)
    values[25_000] = 22
    later = [event.index for event in events(values) if event.index > 5000]
    assert 25_000 in later
    assert len(later) <= 4


@pytest.mark.parametrize(("unit", "offset"), [(1e-300, 0), (1e300, 0), (-1, 0), (1, 1e12)])
def test_events_follow_the_unit_and_offset(unit, offset):
    values = eventful()[:2400]
    plain, moved = events(values), events(unit * values + offset)
    assert story(moved) == story(plain)
    assert story(plain)[:3] == ["outlier", "outlier", "level"]
    assert [event.index for event in moved[:3]] == [event.index for event in plain[:3]]
    assert (moved[2].after - offset) / unit == pytest.approx(plain[2].after, rel=0.01)


@pytest.mark.parametrize("at", [0, 10, 100, 1000])
def test_a_wild_reading_blinds_nothing(at):
    values = np.r_[noise(4000), 2 + noise(100, 1)]
    values[at], values[3000] = 1e300, 12
    assert story(event for event in events(values) if event.index > at) == ["outlier", "level"]


def test_indices_skip_missing_readings_and_go_on_while_frozen(build):
    model = build()
    model.update(noise(700))
    model.frozen = True
    monitor = densio.Monitor(model)
    assert monitor.update([0, 1, 50])[1] == []  # It has a warm-up of its own.
    (event,) = monitor.update([*noise(1000, 1), None, np.nan, 5000])[1]
    assert (event.index, event.position, event.time, model.count) == (1703, 1002, None, 700)


@pytest.mark.parametrize("frozen", [False, True])
def test_labels(frozen):
    monitor = densio.Monitor(densio.Markov())
    monitor.update(labels(1000))
    monitor.model.frozen = frozen
    values = [*labels(1000, 1), "fault", *labels(1000, 2), *labels(500, 3, p=(0.1, 0.3, 0.6))]
    outlier, shift = monitor.update(values)[1]
    assert outlier == densio.Event("outlier", 2000, 1000, None, "fault", None, 0.0)
    assert (shift.change, shift.before, shift.after) == ("shape", None, None)
    assert abs(shift.since - 3001) < 10


def test_new_labels_are_news_while_transitions_are_still_being_learned():
    values = named(switching(np.random.default_rng(0), 4000, 8, 0.95))
    values[1500], values[2500] = "fault", "fire"
    assert [event.value for event in events(values, densio.Markov)] == ["fault", "fire"]


def test_a_new_transition_is_news_in_a_settled_routine():
    values = named(np.arange(6000) // 20 % 3)
    values[5010] = values[4990]
    assert [(event.kind, event.index) for event in events(values, densio.Markov)] == [
        ("outlier", 5010)
    ]


def test_labels_that_are_often_new_are_not_news():
    values = [str(min(rank, 250)) for rank in np.random.default_rng(0).zipf(1.5, 20_000)]
    assert len(events(values, densio.Markov)) <= 1


def test_surprise_rises_and_fades_with_events_off_too():
    monitor = densio.Monitor(densio.Adaptive(), false_events=0)
    assert monitor.surprise == 0
    monitor.update(noise(3000))
    assert 0.1 < monitor.surprise < 0.8
    assert monitor.update([50])[1] == []
    peak = monitor.surprise
    assert peak == pytest.approx(2, abs=0.1)
    monitor.update(noise(100, 1))
    assert monitor.surprise == pytest.approx(peak / 2)


def test_a_new_sensitivity_holds_from_the_next_reading():
    found = {}
    for false_events in 1, 1000:
        monitor = densio.Monitor(densio.Adaptive())
        monitor.update(noise(5001))
        monitor.false_events = false_events
        found[false_events] = story(monitor.update([4.3])[1])
    assert found == {1: [], 1000: ["outlier"]}


@pytest.mark.parametrize("bad", [-1, 1001, math.nan])
def test_the_sensitivity_is_checked(bad):
    with pytest.raises(ValueError, match="false_events"):
        densio.Monitor(densio.Adaptive(), bad)


@pytest.mark.parametrize(("values", "times"), [([1, 2], [1.0]), ([1, np.inf], None), (1, [[1.0]])])
def test_a_bad_batch_changes_nothing(values, times):
    monitor = densio.Monitor(densio.Adaptive())
    before = bits(monitor), bits(monitor.model)
    with pytest.raises(ValueError, match=r"times|finite"):
        monitor.update(values, times)
    assert (bits(monitor), bits(monitor.model)) == before


def assert_finite(monitor, found):
    assert 0 <= monitor.surprise < math.inf
    for event in found:
        fields = *dataclasses.astuple(event), *(event.expected or ())
        assert all(math.isfinite(field) for field in fields if isinstance(field, float))


@given(
    st.lists(st.tuples(st.floats(allow_infinity=False), st.sampled_from([1, 20, 300])), max_size=8)
)
def test_any_readings_give_finite_events_and_a_state_that_restores(build, stretches):
    monitor = densio.Monitor(build(), 1000)
    for size, length in stretches:
        for values in np.full(length, size), size * np.sin(np.arange(length) ** 2.0):
            assert_finite(monitor, monitor.update(values, values)[1])
    monitor.restore(monitor.arrays())


def test_the_stored_layout_changes_only_with_the_version():
    sizes = {name: len(array) for name, array in densio.Monitor(densio.Markov()).arrays().items()}
    assert (densio.Monitor.VERSION, sizes) == (
        1,
        {"int64": 13, "float64": 81, "int32": 25, "uint8": 101, "float32": 75, "uint16": 94},
    )


@given(st.data())
def test_altered_arrays_are_refused_or_harmless(data):
    monitor = densio.Monitor(MODELS["bins"](), 100)
    monitor.update(eventful())
    arrays = monitor.arrays()
    for array in data.draw(st.lists(st.sampled_from(list(arrays.values())), max_size=4)):
        extremes = [0, 1, 60, 255] if array.dtype.kind == "u" else [-1, 0, 2**31 - 1]
        extremes += [np.nan, 1e30, -1e30] * (array.dtype.kind == "f")
        array[data.draw(st.integers(0, len(array) - 1))] = data.draw(st.sampled_from(extremes))
    with contextlib.suppress(ValueError):
        monitor.restore(arrays)
    assert_finite(monitor, monitor.update(eventful())[1])


def test_restore_names_the_array_that_is_wrong():
    monitor = densio.Monitor(densio.Markov())
    saved = monitor.arrays()
    for name, array in saved.items():
        for bad in array[1:], np.full_like(array, np.nan if "float" in name else ~array[0]):
            with pytest.raises(ValueError, match=name):
                monitor.restore({**saved, name: bad})
    with pytest.raises(ValueError, match="contradict"):
        monitor.restore({**saved, "uint16": saved["uint16"] + 1})
