"""`densio.separate` on recordings with gaps, fill values, and channels that add no source."""

import numpy as np
import pandas as pd
import pytest

import densio
from densio import Separation
from tests.mixtures import mixture, noted, worst_sir


def test_constant_and_copied_channels():
    X, mixing = mixture()
    wide = np.column_stack([np.full(len(X), 0.1), X, 5 - 2 * X[:, 1]])
    found = densio.separate(wide)
    assert worst_sir(found, np.vstack([[0, 0, 0], mixing, -2 * mixing[1]])) > 28
    assert noted(found, "channel 0: constant", "Channels 2 and 4 carry the same")
    np.testing.assert_allclose(found.inverse_transform(found.sources), wide, atol=1e-9)


@pytest.mark.parametrize(
    "record",
    [
        lambda X: X,
        lambda X: X.astype(np.float32),
        lambda X: X.round(3),
        lambda X: np.char.mod("%.6g", X).astype(float),
        lambda X: X + 0.01 * np.random.default_rng(1).normal(size=X.shape),
    ],
    ids=["exact", "float32", "rounded", "six digits", "noisy"],
)
@pytest.mark.parametrize("channels", [4, 8])
def test_more_channels_than_sources(record, channels):
    X, mixing = mixture(channels=channels, rows=8000)
    found = densio.separate(record(X))
    assert worst_sir(found, mixing) > 28
    assert noted(found, "3 sources")


def test_a_quiet_source_is_not_taken_for_noise():
    X, mixing = mixture()
    quiet = X @ np.linalg.inv(mixing).T * [1, 1, 1e-4] @ mixing.T
    assert worst_sir(densio.separate(quiet), mixing * [1, 1, 1e-4]) > 28


def test_asking_for_sources_picks_them_out_of_loud_noise():
    X, mixing = mixture(channels=8, rows=8000)
    found = densio.separate(X + 0.3 * np.random.default_rng(1).normal(size=X.shape), sources=3)
    assert worst_sir(found, mixing) > 20


def test_asking_for_fewer_sources_gives_the_strongest_ones():
    X, _ = mixture()
    found = densio.separate(X)
    assert np.std(densio.separate(X, sources=2).sources - found.sources[:, :2]) < 0.02


def test_gaps_and_fill_values():
    X, mixing = mixture()
    X = np.column_stack([X * 1e-9, np.full(len(X), np.nan)])
    X[10, 0], X[20, 1], X[30], X[40, 2] = np.nan, -9999, -9999, np.inf
    found = densio.separate(X)
    assert worst_sir(found, np.vstack([mixing, [0, 0, 0]])) > 28
    assert np.flatnonzero(np.isnan(found.sources).any(axis=1)).tolist() == [10, 20, 30, 40]
    assert np.isnan(found.sources[[10, 20, 30, 40]]).all()
    assert noted(found, "-9999", "channel 3: mostly gaps", "4 rows with gaps")
    np.testing.assert_allclose(Separation.from_json(found.to_json()).transform(X), found.sources)


def test_values_whose_sum_would_overflow_are_gaps():
    X, mixing = mixture()
    X[[5, 9, 700], 1] = 1.79e308, 1.7e308, 1.6e308
    found = densio.separate(X)
    assert worst_sir(found, mixing) > 28
    assert noted(found, "3 rows with gaps")


def test_padding_is_left_out():
    X, mixing = mixture()
    found = densio.separate(np.vstack([np.zeros((9000, 3)), X]))
    assert worst_sir(found, mixing) > 28
    assert noted(found, "9,000 rows in which every channel stands still")
    assert np.isfinite(found.sources).all()


@pytest.mark.parametrize("value", [-999, 65535])
@pytest.mark.parametrize("fraction", [0.02, 0.03, 0.1, 0.3])
def test_other_fill_values_however_common(value, fraction):
    X, mixing = mixture(rows=5000)
    X[np.random.default_rng(1).random(len(X)) < fraction, 1] = value
    X[::50, 1] = np.nan
    found = densio.separate(X)
    assert worst_sir(found, mixing) > 27
    assert not (X[found.used_rows] == value).any()


def test_minus_9999_is_a_reading_where_readings_are_that_large():
    X = (mixture()[0] * 8000).round()
    X[5, 0] = -9999
    assert densio.separate(X).notes == []


def test_none_and_masked_values_are_gaps():
    rows = mixture()[0].tolist()
    rows[3][1] = None
    masked = np.ma.masked_invalid(np.array(rows, dtype=float))
    masked.data[3, 1] = 0
    assert noted(densio.separate(rows), "1 row with gaps")
    assert noted(densio.separate(masked), "1 row with gaps")


def test_everything_untidy_at_once():
    X, mixing = mixture(channels=5, rows=20_000)
    rng, units = np.random.default_rng(1), np.array([1e-9, 1e9, 1, 1e3, 1e-3, 1, 1e-9])
    X = np.column_stack([X, np.full(len(X), 7), X[:, 0]])
    X[rng.choice(len(X), 200), rng.integers(5, size=200)] += 50
    X *= units
    X[rng.choice(len(X), 100), rng.integers(7, size=100)] = np.nan
    X[[5, 500], [0, 5]] = -9999
    found = densio.separate(X)
    assert worst_sir(found, np.vstack([mixing, [0, 0, 0], mixing[0]]) * units[:, None]) > 35
    assert noted(found, "-9999", "gaps", "spikes", "constant", "Channels 0 and 6", "3 sources")


def test_a_data_frame_gives_its_names_to_the_result_and_the_notes():
    X = mixture()[0]
    table = pd.DataFrame(X, columns=["flow", "heat", "load"]).assign(off=0.0, dead=np.nan)
    found = densio.separate(table.astype({"flow": "Float64", "dead": "Float64"}))
    assert found.summary()["channels"] == list(table)
    assert noted(found, "channel 'off': constant", "channel 'dead': mostly gaps")
    opened = Separation.from_json(found.to_json())
    shuffled = table.assign(site="north").iloc[:, ::-1]
    np.testing.assert_allclose(opened.transform(shuffled), found.sources)
    assert densio.separate(pd.DataFrame(X)).channels is None
    with pytest.raises(ValueError, match="3 names"):
        densio.separate(X, channels=["flow"])
