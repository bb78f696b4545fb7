"""Each incident raises one event, which describes it."""

import math

import numpy as np
import pytest

import densio
from tests.estimators.monitoring import (
    autoregressive,
    each_model,
    eventful,
    events,
    labels,
    named,
    noise,
    room,
    story,
    switching,
)


@pytest.mark.parametrize("onset", [400, 500, 2000])
def test_a_stuck_sensor_does_not_raise_its_own_limit(onset):
    for seed in range(10):
        for values in autoregressive(noise(onset, seed)), room(np.random.default_rng(seed), onset):
            found = events(np.r_[values, np.full(200, values[-1])])
            assert any(event.index > onset for event in found)


def test_a_barely_bimodal_distribution_is_found_in_the_end():
    rng = np.random.default_rng(0)
    trials = (
        np.r_[noise(3000, n), rng.normal(rng.choice([-0.8, 0.8], 1500), 0.6)] for n in range(20)
    )
    assert sum("shape" in story(events(values)) for values in trials) >= 16


@each_model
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
    rightly_named = [event for event in shifts if event.change == change]
    assert len(rightly_named) >= 0.85 * len(shifts)
    if change != "shape":
        sizes = np.median([(event.before, event.after) for event in rightly_named], axis=0)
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
    assert (shift.change, shift.index) == ("level", 2015)
    assert (shift.since, shift.since_time) == (2000, 2000.5)
    assert shift.after - shift.before == pytest.approx(15, abs=4)


@each_model
@pytest.mark.parametrize("spikes", [range(2000, 2010), range(2000, 2100, 7)])
def test_a_burst_is_one_outlier(build, spikes):
    values = noise(3000)
    values[spikes] += 12
    assert [(event.kind, event.index) for event in events(values, build)] == [("outlier", 2000)]


@each_model
def test_a_far_wider_noise_is_one_shift(build):
    found = events(np.r_[noise(2000), 1e4 * noise(2000, 1)], build)
    assert story(found) == ["outlier", "outlier", "spread"]
    assert (found[2].before, found[2].after / 1e4) == pytest.approx((1, 1), rel=0.4)


@pytest.mark.parametrize("values", [noise(2000), autoregressive(noise(2000))])
def test_a_stuck_sensor_is_one_incident(values):
    event = events(np.r_[values, np.full(2000, values[-1])])[-1]
    assert (event.kind, event.since) == ("stuck", 1999)


@each_model
def test_a_constant_that_moves(build):
    outlier, shift = events(np.repeat([5.0, 6.0], 1000), build)
    assert outlier.expected == (4.95, 5.05)
    assert (shift.change, shift.since, shift.before, shift.after) == ("level", 1000, 5, 6)


def test_each_of_a_few_steps_is_reported():
    found = events(noise(9000) + np.arange(9000) // 1500 % 2 * 2)
    assert story(found) == ["level"] * 5


def test_a_pump_that_keeps_switching_falls_quiet_until_it_does_something_new():
    t = np.arange(30_000)
    found = events(noise(30_000) + t // 300 % 2 * 10 + 40 * (t >= 29_000))
    assert len(found) <= 12  # It switches 100 times.
    assert (found[-2].index, found[-1].change, found[-1].since) == (29_000, "level", 29_000)


@each_model
def test_a_nightly_job_falls_quiet_until_it_grows(build):
    t = np.arange(6000)
    found = events(noise(6000) + 20 * (t % 288 == 250) + 20 * (t == 5434), build)
    assert len(found) <= 6  # It runs 20 times.
    assert (found[0].index, found[-1].index) == (250, 5434)


def test_a_switch_that_goes_far_beyond_its_two_positions_is_reported():
    values = np.r_[switching(np.random.default_rng(0), 5000, 2, 0.99), np.full(200, 4)]
    assert events(values)[0].index == 5000


def test_a_nonstationary_stream_reports_only_what_it_has_not_done_before():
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
def test_a_gross_outlier_blinds_nothing(at):
    values = np.r_[noise(4000), 2 + noise(100, 1)]
    values[at], values[3000] = 1e300, 12
    assert story(event for event in events(values) if event.index > at) == ["outlier", "level"]


@each_model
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


def test_new_labels_are_events_while_transitions_are_still_being_learned():
    values = named(switching(np.random.default_rng(0), 4000, 8, 0.95))
    values[1500], values[2500] = "fault", "fire"
    assert [event.value for event in events(values, densio.Markov)] == ["fault", "fire"]


def test_a_new_transition_is_an_event_in_a_settled_routine():
    values = named(np.arange(6000) // 20 % 3)
    values[5010] = values[4990]
    assert [(event.kind, event.index) for event in events(values, densio.Markov)] == [
        ("outlier", 5010)
    ]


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


@pytest.mark.parametrize("phase", [0, 10, 20, 30])
def test_a_spike_within_a_cycles_range_is_an_outlier_wherever_the_stream_began(phase):
    values = 3 * np.sin(np.pi * (phase + np.arange(3100)) / 20) + 0.3 * noise(3100, phase)
    values[trough := 3030 - phase] += 5
    assert [(event.kind, event.index) for event in events(values)] == [("outlier", trough)]


@pytest.mark.parametrize(("height", "period"), [(10, 24), (30, 24), (30, 288)])
def test_a_young_cycle_that_moves_more_than_a_spike_does_not_hide_it(height, period):
    wave = height * np.sin(2 * np.pi * np.arange(900) / period)
    values, peak = wave + noise(900), 800 + wave[800:].argmax()
    values[peak] = wave[peak] - 12
    (event,) = events(values)
    assert (event.kind, event.index) == ("outlier", peak)
    assert event.value < event.expected[0] < wave[peak] < event.expected[1]
