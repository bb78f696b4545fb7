"""Arrays of every version restore, and answers change only with a version."""

import numpy as np
import pytest

import densio
from densio.online.registry import MODELS
from tests.estimators import recordings
from tests.estimators.recordings import SAVED_AT

RETUNED_IN = {"Adaptive": 2, "Markov": 1, "Monitor": 2}
"""The version in which each last changed its answers. Older recordings need only restore."""

PATHS = sorted(recordings.FOLDER.glob("*.npz"))

each_recording = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)


def blank(path):
    return recordings.build(path.stem.split("-")[0])


def is_outdated(path):
    model_version, monitor_version = map(int, path.stem.split("-")[1:])
    retuned = RETUNED_IN.get(type(blank(path).model).__name__, 1)
    return model_version < retuned or monitor_version < RETUNED_IN["Monitor"]


def assert_same(found, expected, where="answers"):
    if isinstance(expected, dict | list):
        assert len(found) == len(expected), where
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(found[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, float):
        # Distributions are worked out on demand, with an exp of seven digits. No state is.
        rel = 1e-6 if "distributions" in where else 1e-9
        assert found == pytest.approx(expected, rel=rel, abs=1e-12, nan_ok=True), where
    else:
        assert found == expected, where


def test_the_present_versions_of_all_models_are_recorded():
    assert {type(recordings.build(case).model) for case in recordings.CASES} == {*MODELS.values()}
    assert {recordings.path_of(case) for case in recordings.CASES} <= set(PATHS)


@each_recording
def test_stored_arrays_restore_and_go_on_as_recorded(path):
    monitor, (readings, expected, saved) = blank(path), recordings.load(path)
    monitor.model.restore(saved["model"])
    monitor.restore(saved["monitor"])
    assert monitor.model.count == saved["model"]["count"].item() > 1900
    assert monitor.surprise == expected["before"]["surprise"]
    found = recordings.answers(monitor, readings[SAVED_AT:])
    if not is_outdated(path):
        assert_same(found, expected["after"])


@pytest.mark.parametrize("path", [p for p in PATHS if not is_outdated(p)], ids=lambda p: p.stem)
def test_a_blank_model_answers_as_recorded(path):
    """If this fails, a log would replay differently: add a migration, and update RETUNED_IN."""
    readings, expected, _ = recordings.load(path)
    found = recordings.answers(blank(path), readings[:SAVED_AT])
    assert_same(found, expected["before"])


@each_recording
def test_any_absent_or_misshapen_array_is_named(path):
    monitor, saved = blank(path), recordings.load(path)[2]
    for owner, arrays in (monitor.model, saved["model"]), (monitor, saved["monitor"]):
        for name in arrays.keys() - {"version"}:
            without = {other: array for other, array in arrays.items() if other != name}
            for damaged in without, {**arrays, name: np.zeros((2, 2, 2), np.int8)}:
                with pytest.raises(ValueError, match=r"Array '\w+' must"):
                    owner.restore(damaged)


@pytest.mark.parametrize(
    "owner", [densio.Adaptive(), densio.Markov(), densio.Monitor(densio.Markov())]
)
def test_arrays_from_a_newer_densio_are_refused(owner):
    arrays = owner.arrays()
    assert arrays["version"].tolist() == [owner.VERSION]
    with pytest.raises(ValueError, match=f"version {owner.VERSION + 1}.*Upgrade Densio"):
        owner.restore({**arrays, "version": arrays["version"] + 1})
    with pytest.raises(ValueError, match="at least 1"):
        owner.restore({**arrays, "version": arrays["version"] * 0})


def test_a_subclass_gets_a_version_and_its_migrations_in_order():
    class Doubled(densio.Markov):
        MIGRATIONS = (
            *densio.Markov.MIGRATIONS,
            lambda arrays: {**arrays, "count": arrays["count"] * 2},
            lambda arrays: {**arrays, "count": arrays["count"] + 1},
        )

    old, new = densio.Markov(), Doubled()
    old.update(["a"] * 5)
    new.restore(old.arrays())
    new.restore(new.arrays())
    assert (new.count, new.VERSION) == (11, old.VERSION + 2)


@pytest.mark.parametrize("case", ["noise", "cycle", "counts"])
def test_a_released_adaptive_model_goes_on_scoring_as_it_did(case):
    readings, expected, saved = recordings.load(recordings.FOLDER / f"adaptive_{case}-1-1.npz")
    model = densio.Adaptive()
    model.restore(saved["model"])
    tails = model.update(readings[SAVED_AT:])[::7]
    assert np.nanmean(abs(tails - expected["after"]["tails"])) < 0.01
    _, low, _, _, _, high, *_ = expected["after"]["distributions"][2]
    assert low <= model.forecast(9).ppf(0.5) <= high
