"""`densio.Network`, on made-up machines."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import densio
from densio.online.network import filtering
from tests.estimators.recordings import network as recording
from tests.estimators.recordings.network import machine


def watch(rows, **options):
    return densio.Network(**options).watch(rows)[1]


def opened(reports):
    return [report for report in reports if getattr(report, "opens", False)]


def assert_same_arrays(one, other):
    one, other = one.arrays(), other.arrays()
    assert list(one) == list(other)
    assert [name for name in one if one[name].tobytes() != other[name].tobytes()] == []


@pytest.mark.parametrize("sensors", [2, 8, 64])
def test_a_steady_machine_raises_nothing(sensors):
    surprises, events = densio.Network().update(machine(4000, sensors))
    assert events == []
    assert np.isnan(surprises[:256]).all()
    assert 0 < np.median(surprises[256:]) < surprises[256:].max() < 1


@pytest.mark.parametrize("false_events", [1, 100, 1000])
def test_heavy_tailed_noise_keeps_to_the_rate_of_false_events(false_events):
    rows = np.random.default_rng(0).standard_t(3, (30_000, 8))
    events = watch(rows, false_events=false_events)
    assert false_events // 1000 <= len(opened(events)) <= 1 + 0.3 * false_events


def test_a_rate_of_zero_turns_events_off():
    rows = machine(1200)
    rows[1000:, 2] += 3
    surprises, events = densio.Network(false_events=0).update(rows)
    assert (events, surprises[-1] > 1) == ([], True)


@pytest.mark.parametrize("fault", ["offset", "stuck", "replayed", "noisy", "spike"])
def test_a_faulty_sensor_is_one_incident_that_names_it(fault):
    rows, span = machine(2400), slice(2000, 2150)
    truth = rows.copy()
    rows[span, 3] = {
        "offset": rows[span, 3] + 1,
        "stuck": rows[1999, 3],
        "replayed": rows[500:650, 3],
        "noisy": rows[span, 3] + np.random.default_rng(1).normal(size=150),
        "spike": rows[span, 3] + 5 * (np.arange(150) == 0),
    }[fault]
    *events, recovery = densio.Network().watch(rows, times=np.arange(2400) * 60)[1]
    first = events[0]
    assert [event.opens for event in events] == [True] + [False] * (len(events) - 1)
    assert 1990 <= first.since <= first.index == first.position < 2040
    assert (first.time, first.since_time) == (60 * first.index, 60 * first.since)
    assert (first.suspects[0], first.values[0]) == (3, rows[first.index, 3])
    assert first.expected[0] == pytest.approx(truth[first.index, 3], abs=0.5)
    assert recovery.index < 2300
    assert not recovery.settled


def test_a_jump_of_the_whole_machine_is_an_outlier():
    event = watch(machine(2100, kick_at=2000))[0]
    assert (event.kind, event.index) == ("outlier", 2000)


def test_a_far_worse_fault_escalates_to_critical():
    rows = machine(2200)
    rows[2000:, 1] += 1
    rows[2100:, 1] += 100
    events = watch(rows)
    assert (events[0].severity, events[-1].severity) == ("warning", "critical")
    assert opened(events) == events[:1]


def test_a_fault_is_not_learned_so_it_is_reported_again():
    rows = machine(4000)
    rows[2000:2400, 1] += 2
    rows[3000:3100, 1] += 2
    surprises, reports = densio.Network().watch(rows)
    assert (surprises[2030:2400] > 1).all()
    assert [event.index // 100 for event in opened(reports)] == [20, 30]


@pytest.mark.parametrize(("until", "incidents"), [(8000, 2), (4000, 3)])
def test_a_lasting_change_settles_and_the_next_fault_is_found(until, incidents):
    rows = machine(8000)
    rows[2000:until, 1] -= 999
    rows[7500:7600, 1] += 1.5
    reports = watch(rows)
    recoveries = [report for report in reports if isinstance(report, densio.Recovery)]
    assert [recovery.settled for recovery in recoveries] == [True] * (incidents - 1) + [False]
    assert recoveries[0].index < 3200
    assert [event.suspects[0] for event in opened(reports)] == [1] * incidents


def test_a_state_that_keeps_recurring_is_learned():
    rows, t = machine(12_000), np.arange(12_000)
    rows[:, 1] += 3 * np.clip(4 * np.sin((t - 400) / 150) - 1, 0, 1) * (t > 400)
    events = opened(watch(rows))
    assert events
    assert events[-1].index < 6000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_extreme_columns_leave_it_finite_and_restorable(seed):
    rng, t = np.random.default_rng(seed), np.arange(1500)
    walk = rng.normal(size=1500).cumsum().clip(-17, 17)
    columns = [walk, walk * 1e307, walk * 1e-310, 1e15 + walk.round(), t, np.exp(t / 3)]
    columns += [np.exp(-t / 2), (t > 700) * walk * 1e20, rng.choice([-1.7e308, 1.7e308], 1500)]
    rows = np.column_stack(columns)[:, rng.integers(len(columns), size=4)]
    rows[rng.random(rows.shape) < rng.choice([0, 0.5], 4)] = np.nan
    rows[rng.integers(1500), 0] = 1e308
    network = densio.Network()
    for batch in np.split(rows, 3):
        for event in network.update(batch)[1]:
            assert np.isfinite(event.values + event.expected).all()
        network.restore(network.arrays())
        assert np.isfinite([network.expected(j).ppf([0.1, 0.9]) for j in range(4)]).all()


@pytest.mark.parametrize("at", [5, 100, 1000])
@pytest.mark.parametrize("code", [-999, 1e300])
def test_an_error_code_does_not_blind_it(at, code):
    rows = machine(2100)
    rows[at, 2] = code
    rows[2000:, 2] += 1.5
    event = opened(watch(rows))[-1]
    assert (event.index // 50, event.suspects[0]) == (40, 2)


def test_constant_copied_and_switched_columns_are_quiet_until_they_fail():
    rows = machine(5000, 4)
    switch = np.arange(5000) // 70 % 2
    rows = np.c_[rows, np.full(5000, 0.1), rows[:, 0], switch, 4 * switch + rows[:, 1]]
    rows[4000:4100, 4], rows[4500:4600, 5] = 0.2, rows[4499, 5]
    network = densio.Network()
    assert network.update(rows[:4000])[1] == []
    assert network.expected(4).atoms == {0.1: 1.0}
    constant, copy = opened(network.watch(rows[4000:])[1])
    assert (constant.suspects[0], constant.values[0], constant.expected[0]) == (4, 0.2, 0.1)
    assert {0, 5} == set(copy.suspects[:2])


def test_it_works_on_through_a_dead_sensor_and_estimates_it():
    truth = machine(9000)
    rows = truth.copy()
    rows[1500:8000, 0] = np.nan
    rows[7000:7100, 2] += 1.5
    network, levels, errors = densio.Network(), [], []
    reports = network.watch(rows[:1500])[1]
    for end in range(1520, 6900, 20):
        reports += network.watch(rows[network.count : end])[1]
        expected = network.expected(0)
        levels.append(expected.cdf(truth[end - 1, 0]))
        errors.append(expected.mean() - truth[end - 1, 0])
    reports += network.watch(rows[network.count :])[1]
    assert np.std(errors) < 0.2 * truth[:, 0].std()
    assert np.mean(abs(np.array(levels) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.06)
    assert [(event.index // 50, event.suspects[0]) for event in opened(reports)] == [(140, 2)]


@pytest.mark.parametrize("gaps", ["scattered", "slow", "late", "break"])
def test_gaps_raise_nothing_and_hide_nothing(gaps):
    rows, t = machine(6000), np.arange(6000)
    rows[5800:, 2] += 2
    if gaps == "scattered":
        rows[np.random.default_rng(0).random(rows.shape) < 0.2] = np.nan
    elif gaps == "slow":
        rows[t % 60 > 0, 0] = rows[t % 5 > 0, 1] = np.nan
    elif gaps == "late":
        rows[:4000, 2] = rows[:, 0] = np.nan
    else:
        rows[:3000], rows[3000] = rows[:3000][::-1].copy(), np.nan
    (event,) = opened(watch(rows))
    assert (event.index // 50, event.suspects[0]) == (116, 2)


def test_the_filter_agrees_with_the_textbook_form():
    rng, d = np.random.default_rng(0), 5
    transition, root = rng.normal(size=(2, d, d)) / 4
    noise, intercept = root @ root.T + np.eye(d) / 100, rng.normal(size=d)
    rows = np.where(rng.random((40, d)) < [0, 0.3, 0.3, 0.6, 0.6], np.nan, rng.normal(size=(40, d)))
    model = intercept, transition, np.linalg.inv(noise), noise.diagonal().copy(), np.eye(d)
    errors = filtering.follow(rows, np.zeros(d), np.zeros((d, d)), *model)
    mean, covariance = np.zeros(d), np.zeros((d, d))
    for row, (innovations, residuals) in zip(rows, errors, strict=True):
        mean, covariance = intercept + mean @ transition, transition.T @ covariance @ transition
        covariance, seen = covariance + noise, ~np.isnan(row)
        precision, error = np.linalg.inv(covariance[seen][:, seen]), (row - mean)[seen]
        assert innovations[seen] == pytest.approx(error / covariance.diagonal()[seen] ** 0.5)
        assert residuals[seen] == pytest.approx(precision @ error / precision.diagonal() ** 0.5)
        gain = covariance[:, seen] @ precision
        mean, covariance = mean + gain @ error, covariance - gain @ covariance[seen]


def test_expected_is_calibrated_and_ignores_the_sensors_own_readings():
    rows, network, levels = machine(3000), densio.Network(), []
    for end in range(1000, 3000, 5):
        network.update(rows[network.count : end])
        levels.append(network.expected(1).cdf(rows[end - 1, 1]))
    assert np.mean(abs(np.array(levels) - 0.5) < 0.4) == pytest.approx(0.8, abs=0.06)
    network.update(rows[network.count :] + 50 * np.eye(6)[1])
    assert network.expected(1).mean() == pytest.approx(rows[-1, 1], abs=0.5)


def test_dependencies_are_the_direct_ones():
    a, b, c, d, e = np.random.default_rng(0).normal(size=(5, 3000))
    b = a + b / 2
    c = c - b
    d = d + 2 * np.roll(signal.lfilter([1], [1, -0.5], e), 1)
    network = densio.Network()
    network.update(np.c_[a, b, c, d, signal.lfilter([1], [1, -0.5], e)])
    edges = {(*edge[:3], np.sign(edge.strength)) for edge in network.dependencies()}
    assert edges == {(0, 1, 0, 1), (1, 2, 0, -1), (3, 4, 1, 1)}


def test_results_follow_each_sensors_unit_and_offset():
    rows = recording.rows()
    units, offsets = np.array([1e-200, 1e200, 1, 3, 1e-9, 7]), np.array([0, 0, 1e6, -40, 0, 1])
    plain, scaled = densio.Network(), densio.Network()
    (surprises, events), (others, same) = plain.update(rows), scaled.update(rows * units + offsets)
    assert others == pytest.approx(surprises, abs=1e-4, nan_ok=True)
    assert [(e.index, e.suspects) for e in same] == [(e.index, e.suspects) for e in events] != []
    for j in range(6):
        quantiles = (scaled.expected(j).ppf([0.1, 0.9]) - offsets[j]) / units[j]
        assert quantiles == pytest.approx(plain.expected(j).ppf([0.1, 0.9]), abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_batching_restoring_and_asking_change_no_bit(seed):
    rows, rng = recording.rows(), np.random.default_rng(seed)
    whole, parts, surprises, reports = densio.Network(), densio.Network(), [], []
    expected = whole.watch(rows)
    for batch in np.split(rows, np.sort([0, 1, 64, 2010, 2011, *rng.integers(len(rows), size=40)])):
        arrays, parts = parts.arrays(), densio.Network()
        parts.restore(arrays)
        found = parts.watch(batch)
        surprises, reports = [*surprises, found[0]], reports + found[1]
        if parts.watching:
            parts.expected(0), parts.dependencies()
    assert np.concatenate(surprises).tobytes() == expected[0].tobytes()
    assert recording.described(reports) == recording.described(expected[1])
    assert_same_arrays(whole, parts)


@pytest.mark.parametrize("path", sorted({recording.PATH, *recording.PATH.parent.glob("network-*")}))
def test_it_answers_as_recorded(path):
    with np.load(path) as file:
        saved = dict(file)
    rows, restored, fresh = saved.pop("stream"), densio.Network(), densio.Network()
    restored.restore(saved)
    fresh.update(rows[: recording.SAVED_AT])
    for network in [restored, fresh] if path == recording.PATH else [restored]:
        assert recording.answers(network, rows) == pytest.approx(saved["answers"], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("version", 2),
        ("sensors", 65),
        ("sensors", 5),
        ("names", 0),
        ("waiting", 287),
        ("due", 0),
        ("cells", 81),
        ("covariance", -1),
        ("covariance", np.nan),
        ("centre", np.inf),
        ("rule_index", -2),
        ("rule_limit", -1),
        ("rule_onset", 1000),
        ("waiting", 0),
        ("weight", 0),
        ("centre", np.nan),
        ("doubt", -1),
        ("means", -1),
        ("jump", 1e60),
        ("jumps", np.inf),
        ("status", 3),
    ],
)
def test_damaged_arrays_are_refused_and_change_nothing(name, value):
    network, twin = densio.Network(), densio.Network()
    network.update(machine(300)), twin.update(machine(300))
    arrays = dict(network.arrays())
    arrays[name] = np.full_like(arrays[name], value)
    with pytest.raises(ValueError, match=r"Array|version"):
        network.restore(arrays)
    assert_same_arrays(network, twin)


def test_a_pause_raises_nothing_and_learns_nothing():
    rows, network = machine(4000), densio.Network()
    rows[1500:3000, 1] += 3
    rows[3500:, 1] += 3
    network.update(rows[:1500])
    network.paused = True
    surprises, reports = network.watch(rows[1500:3010])
    assert (np.isnan(surprises).all(), reports) == (True, [])
    network.paused = False
    assert [event.index // 50 for event in opened(network.watch(rows[3010:])[1])] == [70]


@pytest.mark.parametrize("gap", ["paused", "missing"])
def test_trouble_is_not_dated_to_rows_that_were_not_judged(gap):
    rows, network = machine(1600), densio.Network()
    rows[1000:1500] = np.nan if gap == "missing" else rows[1000:1500]
    rows[1500:, 1] += 30
    network.update(rows[:1000], np.arange(1000))
    network.paused = gap == "paused"
    network.update(rows[1000:1500])
    network.paused = False
    event = network.update(rows[1500:], np.arange(1500, 1600))[1][0]
    assert event.since == event.since_time == 1500


def test_trouble_that_goes_on_reopens_a_dismissed_incident():
    rows, network = machine(1300), densio.Network()
    rows[1200:, 1] += 3
    network.update(rows[:1290])
    assert network.in_incident
    assert network.surprise > 1
    network.dismiss()
    assert [event.index for event in opened(network.watch(rows[1290:])[1])] == [1290]


def test_a_dataframe_brings_names_and_times():
    index = pd.date_range("2026-03-01", periods=1100, freq="min", tz="Europe/Berlin")
    frame = pd.DataFrame(machine(1100, 3), index, ["flow", "Druck ü", "amps"]).astype("Float64")
    frame.iloc[500, 0] = pd.NA
    frame.iloc[1000:, 1] += 3
    first, network = densio.Network(), densio.Network()
    first.update(frame[:900])
    network.restore(first.arrays())
    event = network.update(frame[900:][["amps", "flow", "Druck ü"]])[1][0]
    assert (event.names[0], event.suspects[0]) == ("Druck ü", 1)
    assert event.time == index[event.index].timestamp()
    assert network.expected("amps").mean() == network.expected(2).mean()
    with pytest.raises(ValueError, match="The columns must be"):
        network.update(frame.rename(columns={"amps": "volts"}))


@pytest.mark.parametrize(
    ("rows", "times", "message"),
    [
        (np.zeros((5, 1)), None, "2 to 64 columns"),
        (np.zeros((5, 65)), None, "2 to 64 columns"),
        (np.zeros((5, 4)), None, "has 3 sensors"),
        ([[1, 2, 3], [1, np.inf, 3]], None, "Row 1 is infinite in column 1"),
        ([[1, 2, "on"]], None, "table of numbers"),
        ([[1, 2, 3], [1, 2]], None, "table of numbers"),
        (np.zeros((5, 3)), [1, 2], "one time for each"),
        (pd.DataFrame(np.zeros((5, 3)), columns=list("aab")), None, "name of its own"),
    ],
)
def test_bad_input_is_refused_before_any_is_learned(rows, times, message):
    network = densio.Network()
    network.update([1, None, 3])
    with pytest.raises(ValueError, match=message):
        network.update(rows, times)
    assert network.count == 1


def test_it_says_what_it_cannot_answer_yet():
    rows, network = machine(300), densio.Network()
    rows[:, 0] = np.nan
    with pytest.raises(densio.NoReadingsError, match="too few rows"):
        network.dependencies()
    network.update(rows)
    with pytest.raises(densio.NoReadingsError, match="yet to learn sensor 0"):
        network.expected(0)
    with pytest.raises(ValueError, match="no column 6"):
        network.expected(6)
