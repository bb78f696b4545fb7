"""A monitor is a fold of its readings, and its stored state is checked."""

import contextlib
import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import densio
from tests.estimators import recordings
from tests.estimators.monitoring import (
    MODELS,
    each_model,
    eventful,
    labels,
)


def bits(holder):
    return {name: array.tobytes() for name, array in holder.arrays().items()}


def assert_is_a_fold(build, values, cuts, false_events):
    times = np.arange(len(values)) * 900.0
    unbroken = densio.Monitor(build(), false_events)
    expected = unbroken.watch(values, times)[1]
    monitor, found, starts = densio.Monitor(build(), false_events), [], [0, *sorted(cuts)]
    for start, end in zip(starts, [*starts[1:], len(values)], strict=True):
        for event in monitor.watch(values[start:end], times[start:end])[1]:
            found.append(dataclasses.replace(event, position=event.position + start))
        saved, monitor = monitor.arrays(), densio.Monitor(monitor.model, false_events)
        monitor.restore(saved)
    assert len(expected) > 1
    assert found == expected
    assert bits(monitor) == bits(unbroken)


@each_model
@given(cuts=st.lists(st.integers(0, 3300), max_size=8), false_events=st.sampled_from([1, 1000]))
def test_batching_and_restarts_change_nothing(build, cuts, false_events):
    assert_is_a_fold(build, eventful(), cuts, false_events)


def test_a_restart_after_every_reading_changes_nothing():
    assert_is_a_fold(densio.Adaptive, eventful(), range(3300), 100)
    values = [*labels(900), None, "new", *labels(300), *labels(300, p=(0.1, 0.1, 0.8))]
    assert_is_a_fold(densio.Markov, values, range(1500), 1)


@each_model
def test_the_model_is_as_without_a_monitor(build):
    alone, monitor = build(), densio.Monitor(build())
    np.testing.assert_array_equal(monitor.update(eventful())[0], alone.update(eventful()))
    assert bits(monitor.model) == bits(alone)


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


@each_model
@given(
    st.lists(st.tuples(st.floats(allow_infinity=False), st.sampled_from([1, 20, 300])), max_size=8)
)
def test_any_readings_give_finite_events_and_a_state_that_restores(build, stretches):
    monitor = densio.Monitor(build(), 1000)
    for size, length in stretches:
        for values in np.full(length, size), size * np.sin(np.arange(length) ** 2.0):
            times = values if length == 20 else 900.0 * (monitor.model.count + np.arange(length))
            assert_finite(monitor, monitor.update(values, times)[1])
    monitor.restore(monitor.arrays())


@given(st.data())
def test_altered_arrays_are_refused_or_harmless(data):
    monitor = densio.Monitor(MODELS["bins"](), 100)
    monitor.update(eventful())
    arrays = monitor.arrays()
    for array in data.draw(st.lists(st.sampled_from(list(arrays.values())), max_size=4)):
        extremes = [0, 1, 60, 255] if array.dtype.kind == "u" else [-1, 0, 2**15 - 1]
        extremes += [2**31 - 1] * (array.itemsize > 2)
        extremes += [np.nan, 1e30, -1e30] * (array.dtype.kind == "f")
        array.flat[data.draw(st.integers(0, array.size - 1))] = data.draw(st.sampled_from(extremes))
    with contextlib.suppress(ValueError):
        monitor.restore(arrays)
    assert_finite(monitor, monitor.update(eventful())[1])


@pytest.mark.parametrize("case", ["adaptive_noise", "adaptive_cycle", "adaptive_counts"])
def test_a_released_monitor_goes_on_watching_with_no_false_events(case):
    readings, _, saved = recordings.load(recordings.FOLDER / f"{case}-1-1.npz")
    monitor = densio.Monitor(MODELS["bins"]())
    monitor.restore(saved["monitor"])
    monitor.update(readings[1999:1990:-1])  # It was saved in a fault, which ends here.
    assert monitor.watching
    assert monitor.update(readings[1990:800:-1])[1] == []
    assert monitor.update([1000])[1][0].kind == "outlier"


def test_restore_names_the_array_that_is_wrong():
    monitor = densio.Monitor(densio.Markov())
    saved = monitor.arrays()
    for name, array in saved.items():
        bad = np.full_like(array, np.nan) if array.dtype.kind == "f" else ~array
        if name == "rule_index":  # It starts from -1.
            bad -= 2
        if (
            name.endswith(("_time", "_times", "clock")) and name != "ranks_long_time"
        ):  # A reading may have no time.
            monitor.restore({**saved, name: bad})
        else:
            with pytest.raises(ValueError, match=name):
                monitor.restore({**saved, name: bad})
    with pytest.raises(ValueError, match="contradict"):
        monitor.restore({**saved, "ranks_histogram_counts": saved["ranks_histogram_counts"] + 1})
