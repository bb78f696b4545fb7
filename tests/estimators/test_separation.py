"""`densio.separate` as a user meets it."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

import densio
from densio.separation import MAX_CHANNELS, MAX_VALUES, Separation, check_shape

LAWS = {
    "uniform": lambda rng, n: rng.random(n),
    "laplace": lambda rng, n: rng.laplace(size=n),
    "bimodal": lambda rng, n: rng.choice([-1, 1], n) + 0.3 * rng.normal(size=n),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "normal": lambda rng, n: rng.normal(size=n),
    "sine": lambda rng, n: np.sin(rng.uniform(0.05, 1) * np.arange(n)),
    "binary": lambda rng, n: rng.choice([-1.0, 1.0], n),
    "counts": lambda rng, n: rng.poisson(2, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "sparse": lambda rng, n: (rng.random(n) < 0.01) * rng.normal(size=n),
    "spiky": lambda rng, n: rng.normal(size=n) + 40 * (rng.random(n) < 0.005),
}
USUAL = ("uniform", "laplace", "bimodal")


def mixture(laws=USUAL, rows=3000, channels=None, seed=0):
    """Rows of channels, and the mixing of their unit-variance sources."""
    rng = np.random.default_rng(seed)
    sources = np.column_stack([LAWS[law](rng, rows) for law in laws])
    left, _, right = np.linalg.svd(rng.normal(size=(channels or len(laws), len(laws))), False)
    mixing = left * rng.uniform(1, 2, len(laws)) @ right
    return sources / sources.std(axis=0) @ mixing.T, mixing


def matched_decibels(shares):
    best = shares[linear_sum_assignment(-shares)]
    return 10 * np.log10(best / np.maximum(1 - best, 1e-16))


def worst_sir(found, mixing):
    """The signal-to-interference ratio of the worst source, in dB."""
    power = (found.unmixing @ mixing) ** 2
    assert power.shape[0] == power.shape[1]
    return matched_decibels(power / power.sum(axis=1, keepdims=True)).min()


def noted(found, *phrases):
    return all(any(phrase in note for note in found.notes) for phrase in phrases)


@pytest.fixture(scope="module")
def clean():
    X, mixing = mixture()
    return X, mixing, densio.separate(X)


def test_a_clean_mixture_comes_apart_without_remarks(clean):
    _, mixing, found = clean
    assert worst_sir(found, mixing) > 28
    assert found.converged
    assert found.notes == []
    assert found.dependence < 0.005


def test_sources_are_standard_and_rebuild_the_channels(clean):
    X, _, found = clean
    np.testing.assert_allclose(found.sources, (X - found.mean) @ found.unmixing.T, atol=1e-12)
    np.testing.assert_allclose(found.sources.mean(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose(found.sources.std(axis=0), 1, atol=1e-12)
    np.testing.assert_allclose(found.inverse_transform(found.sources), X, atol=1e-10)


def test_a_source_can_be_removed_from_new_rows(clean):
    _, mixing, found = clean
    hum = np.abs(found.unmixing @ mixing)[:, 0].argmax()
    truth = np.random.default_rng(1).normal(size=(500, 3))
    sources = found.transform(found.mean + truth @ mixing.T)
    sources[:, hum] = 0
    wanted = found.mean + truth[:, 1:] @ mixing[:, 1:].T
    assert np.std(found.inverse_transform(sources) - wanted) < 0.05


def test_each_source_has_a_density(clean):
    _, mixing, found = clean
    uniform = np.abs(found.unmixing @ mixing)[:, 0].argmax()
    assert len(found.densities) == 3
    assert found.densities[uniform].pdf([-1, 0, 1]) == pytest.approx([12**-0.5] * 3, rel=0.12)


@pytest.mark.parametrize(
    ("laws", "least_sir"),
    [
        (("sine", "uniform"), 40),
        (("binary",) * 4, 55),
        (("counts",) * 3, 55),
        (("exponential",) * 3, 40),
        (("cauchy",) * 3, 35),
        (("sparse",) * 4, 55),
        (("sparse", "sparse", "uniform", "bimodal"), 28),
        (("spiky", "spiky", "laplace"), 25),
        (("normal", "uniform", "laplace"), 23),
        (USUAL * 4, 22),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_sources_of_many_kinds(laws, least_sir, seed):
    X, mixing = mixture(laws, rows=5000, seed=seed)
    found = densio.separate(X)
    assert worst_sir(found, mixing) > least_sir
    assert found.converged


def test_the_error_is_near_the_cramer_rao_bound():
    rows, fisher = 4000, 2.0  # of the Laplace law
    trials = [mixture(("laplace",) * 4, rows, seed=seed) for seed in range(20)]
    gains = np.array([np.sort(abs(densio.separate(X).unmixing @ mixing)) for X, mixing in trials])
    bound = fisher / (fisher**2 - 1) / rows
    assert np.mean(gains[..., :-1] ** 2) < 1.6 * bound


def test_a_long_recording_is_solved_on_all_its_rows():
    X, mixing = mixture(rows=200_000)
    assert worst_sir(densio.separate(X), mixing) > 45


@given(st.lists(st.integers(-150, 150), min_size=3, max_size=3), st.permutations(range(3)))
def test_units_offsets_and_channel_order_change_nothing(clean, exponents, order):
    X, _, found = clean
    moved = densio.separate(((X + 100) * 10.0 ** np.array(exponents))[:, order])
    assert np.std(moved.sources - found.sources, axis=0).max() < 0.02
    assert moved.notes == []


def test_results_repeat_to_the_bit_and_leave_the_input_alone(clean):
    X, _, found = clean
    frozen = X.copy()
    frozen.flags.writeable = False
    np.testing.assert_array_equal(densio.separate(frozen).sources, found.sources)


def test_constant_and_copied_channels(clean):
    X, mixing, _ = clean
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


def test_asking_for_fewer_sources_gives_the_strongest_ones(clean):
    X, _, found = clean
    assert np.std(densio.separate(X, sources=2).sources - found.sources[:, :2]) < 0.02


@pytest.mark.parametrize("height", [10, 100, 1e12])
@pytest.mark.parametrize("kind", ["one channel", "whole rows", "stuck run"])
@pytest.mark.parametrize("channels", [3, 5])
def test_spikes_do_no_harm(kind, height, channels):
    X, mixing = mixture(channels=channels)
    rng = np.random.default_rng(1)
    rows = np.arange(500, 530) if kind == "stuck run" else rng.choice(len(X), 30, replace=False)
    if kind == "one channel":
        X[rows, rng.integers(channels, size=30)] += height * rng.choice([-2, 2], 30)
    elif kind == "whole rows":
        X[rows] += height * rng.normal(size=(30, channels))
    else:
        X[rows, 1] = 2 * height + rng.normal(size=30)
    found = densio.separate(X)
    assert worst_sir(found, mixing) > 27
    assert noted(found, "spikes")
    assert len(np.intersect1d(found.spike_rows, rows)) >= 25
    assert len(found.spike_rows) < 40


@pytest.mark.parametrize("share", [0.03, 0.08])
def test_many_spikes_do_not_hide_each_other(share):
    X, mixing = mixture()
    rng = np.random.default_rng(1)
    X[:, 1] += (rng.random(len(X)) < share) * rng.normal(500, 20, len(X))
    assert worst_sir(densio.separate(X), mixing) > 27


def test_a_source_that_peaks_only_a_few_times_is_found():
    X, mixing = mixture(channels=4, rows=100_000)
    column = np.array([1.0, -2.0, 0.5, 1.5])
    X[[7, 30_001, 55_555, 80_000, 99_000]] += np.outer([30, 40, -35, 50, 45], column)
    found = densio.separate(X)
    assert len(found.spike_rows) == 0
    assert worst_sir(found, np.column_stack([mixing, column * 0.29])) > 28


def test_a_heartbeat_that_moves_two_outputs_is_no_fault():
    rng = np.random.default_rng(0)
    phase = np.arange(6000) % 300 - 150
    beat = np.exp(-((phase / 2.5) ** 2))
    sources = np.column_stack([30 * beat, 15 * beat * phase, 3 * rng.random(6000)])
    sources[:, :2] += rng.normal(size=(6000, 2))
    mixing = mixture()[1]
    found = densio.separate(sources @ mixing.T)
    assert len(found.spike_rows) < 0.05 * (beat > 0.2).sum()
    assert np.abs(np.corrcoef(found.sources.T, sources[:, 2])[-1, :-1]).max() > 0.999


def test_gaps_and_fill_values(clean):
    X, mixing, _ = clean
    X = np.column_stack([X * 1e-9, np.full(len(X), np.nan)])
    X[10, 0], X[20, 1], X[30], X[40, 2] = np.nan, -9999, -9999, np.inf
    found = densio.separate(X)
    assert worst_sir(found, np.vstack([mixing, [0, 0, 0]])) > 28
    assert np.flatnonzero(np.isnan(found.sources).any(axis=1)).tolist() == [10, 20, 30, 40]
    assert np.isnan(found.sources[[10, 20, 30, 40]]).all()
    assert noted(found, "-9999", "channel 3: mostly gaps", "4 rows with gaps")
    np.testing.assert_allclose(Separation.from_json(found.to_json()).transform(X), found.sources)


def test_padding_is_left_out(clean):
    X, mixing, _ = clean
    found = densio.separate(np.vstack([np.zeros((9000, 3)), X]))
    assert worst_sir(found, mixing) > 28
    assert noted(found, "9,000 rows in which every channel stands still")
    assert np.isfinite(found.sources).all()


@pytest.mark.parametrize("seed", range(4))
def test_spikes_are_told_from_the_peaks_of_a_sparse_source(seed):
    X, mixing = mixture(("sparse", "sparse", *USUAL), rows=4000, seed=seed)
    rng = np.random.default_rng(seed)
    X[rng.choice(len(X), 40), rng.integers(5, size=40)] += 30
    assert worst_sir(densio.separate(X), mixing) > 25


@pytest.mark.parametrize("value", [-999, 65535])
@pytest.mark.parametrize("share", [0.02, 0.03, 0.1, 0.3])
def test_other_fill_values_however_common(value, share):
    X, mixing = mixture(rows=5000)
    X[np.random.default_rng(1).random(len(X)) < share, 1] = value
    X[::50, 1] = np.nan
    found = densio.separate(X)
    assert worst_sir(found, mixing) > 27
    assert not (X[found.used_rows] == value).any()


def test_minus_9999_is_a_reading_where_readings_are_that_large(clean):
    X = (clean[0] * 8000).round()
    X[5, 0] = -9999
    assert densio.separate(X).notes == []


def test_none_and_masked_values_are_gaps(clean):
    rows = clean[0].tolist()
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


@pytest.mark.parametrize("gaussians", [2, 3, 8])
@pytest.mark.parametrize("memory", [1, 30])
def test_gaussian_sources_get_a_note(gaussians, memory):
    rng = np.random.default_rng(0)
    noise = [np.convolve(rng.normal(size=5000), np.ones(memory), "same") for _ in range(gaussians)]
    sources = np.column_stack([rng.random(5000) * 4 * memory**0.5, *noise])
    found = densio.separate(sources @ mixture(("normal",) * (gaussians + 1))[1].T)
    match = np.abs(np.corrcoef(sources[:, 0], found.sources.T)[0, 1:])
    assert match.max() > 0.999
    note = next(note for note in found.notes if "cannot be told apart" in note)
    assert {int(c) for c in note if c.isdigit()} == set(range(gaussians + 1)) - {match.argmax()}


def test_one_gaussian_source_needs_no_note():
    assert densio.separate(mixture(("normal", *USUAL))[0]).notes == []


def test_dependence_that_no_unmixing_removes_is_reported():
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, 3000)
    found = densio.separate(np.column_stack([np.cos(angle), np.sin(angle)]))
    assert found.dependence > 0.2
    assert noted(found, "still depend")


def test_the_papers_solver_agrees_with_the_fast_one():
    X, mixing = mixture(rows=2000)
    slow = densio.separate(X, solver="steepest")
    assert slow.converged
    assert worst_sir(slow, mixing) > 25
    assert np.std(slow.sources - densio.separate(X).sources, axis=0).max() < 0.06


def distorted(laws, channels=None):
    X, mixing = mixture(laws, channels=channels, seed=3)
    X -= X.mean(axis=0)
    bends = [np.tanh, lambda x: x**3, lambda x: -np.exp(x), np.arcsinh]
    bent = [bend(x / x.std()) for bend, x in zip(bends, X.T, strict=False)]
    return np.column_stack(bent), X @ np.linalg.pinv(mixing).T


def worst_match(found, truth):
    count = truth.shape[1]
    known = found.used_rows
    correlations = np.corrcoef(found.sources[known].T, truth[known].T)[:count, count:]
    return matched_decibels(correlations**2).min()


def test_post_nonlinear_mixtures_come_apart_and_go_back():
    X, truth = distorted(USUAL)
    found = densio.separate(X, mixing="post-nonlinear")
    assert worst_match(found, truth) > 22
    assert worst_match(densio.separate(X), truth) < 10
    opened = Separation.from_json(found.to_json())
    np.testing.assert_allclose(opened.transform(X), found.sources, atol=1e-9)
    np.testing.assert_allclose(opened.inverse_transform(opened.transform(3 * X)), 3 * X, atol=1e-8)


def test_post_nonlinear_mixtures_may_be_untidy_too():
    X, truth = distorted(USUAL[:2], channels=4)
    X = np.column_stack([X, np.ones(len(X)), np.full(len(X), np.nan)])
    X[10, 0], X[20, 1] = np.nan, -9999
    found = densio.separate(X, sources=2, mixing="post-nonlinear")
    assert worst_match(found, truth) > 20


def test_a_distortion_that_cannot_be_known_gets_a_note():
    first, second = np.random.default_rng(0).uniform(-1, 1, (2, 2000))
    found = densio.separate(
        np.column_stack([(first + second) ** 3, second]), mixing="post-nonlinear"
    )
    assert noted(found, "One source fills channel 1")


def test_undistorted_channels_are_left_straight(clean):
    X, _, found = clean
    careful = densio.separate(X, mixing="post-nonlinear")
    assert careful.warps is None
    assert noted(careful, "No distortion")
    np.testing.assert_array_equal(careful.sources, found.sources)


@pytest.mark.parametrize("options", [{}, {"solver": "steepest"}, {"mixing": "post-nonlinear"}])
def test_progress_rises_to_one(options):
    shares = []
    densio.separate(mixture(USUAL[:2], rows=500)[0], progress=shares.append, **options)
    assert shares == sorted(shares)
    assert 0 <= shares[0] < shares[-1] == 1


@given(st.integers(2, 5), st.integers(10, 40), st.sampled_from(list(LAWS)), st.integers(0, 999))
def test_the_smallest_recordings_give_finite_answers(channels, rows_each, law, seed):
    rng = np.random.default_rng(seed)
    X = LAWS[law](rng, channels * rows_each * channels).reshape(-1, channels)
    X = X + np.eye(len(X), channels)  # never constant
    found = densio.separate(X)
    assert np.isfinite(found.sources).all()
    json.dumps(found.summary(), allow_nan=False)


@pytest.mark.parametrize(
    ("X", "options", "cause"),
    [
        (np.zeros(100), {}, "one row for each sample"),
        (np.zeros((0, 3)), {}, "empty"),
        (np.ones((100, 1)), {}, "at least 2 channels"),
        (np.eye(15, 2), {}, "too few"),
        (np.ones((100, 2)), {}, "constant"),
        (np.full((100, 2), np.nan), {}, "have no gap"),
        (np.ones((100, 2), complex), {}, "real numbers"),
        ([["a", "b"]] * 100, {}, "real numbers"),
        ([[1, 2], [3]] * 50, {}, "same length"),
        (np.eye(100, 2), {"solver": "fast"}, "solver"),
        (np.eye(100, 2), {"mixing": "convolutive"}, "mixing"),
        (np.eye(100, 2), {"sources": 3}, "1 to 2 sources"),
        (np.eye(100, 2), {"sources": 1.5}, "whole number"),
        (np.outer(np.arange(100), [1, 2]), {"sources": 2}, "hold only 1"),
    ],
)
def test_bad_input_is_refused_with_its_cause(X, options, cause):
    with pytest.raises(ValueError, match=cause):
        densio.separate(X, **options)


def test_wrong_shapes_are_refused_before_anything_is_allocated():
    with pytest.raises(ValueError, match="transposed"):
        densio.separate(np.broadcast_to(np.int8(1), (8, 10**12)))
    with pytest.raises(ValueError, match="limit"):
        check_shape(10**4, MAX_CHANNELS + 1)
    with pytest.raises(ValueError, match="limit"):
        check_shape(MAX_VALUES // 2 + 1, 2)
    check_shape(1_000_000, 64)


CONTENT = {
    "mixing": [[1, 1], [1, -1]],
    "unmixing": [[0.5, 0.5], [0.5, -0.5]],
    "mean": [1, 0],
    "converged": True,
    "iterations": 7,
    "dependence": 0.0,
    "notes": [],
    "fills": [[1, -9999]],
    "warps": [[[0, 1, 2], [0, 1, 5]], [[0, 1], [0, 1]]],
}


def stored(version=1, **changes):
    content = CONTENT | changes
    return json.dumps({"format": "densio.Separation", "version": version, "content": content})


def test_version_1_keeps_opening():
    opened = Separation.from_json(stored())
    np.testing.assert_array_equal(opened.transform([[3, 2], [0, -9999]]), [[5, 3], [np.nan] * 2])
    np.testing.assert_array_equal(opened.inverse_transform([[5, 3]]), [[3, 2]])
    assert json.loads(opened.to_json())["content"] == CONTENT
    with pytest.raises(ValueError, match="needs 2 channels"):
        opened.transform([[1, 2, 3]])
    with pytest.raises(ValueError, match="has no sources"):
        _ = opened.densities


@pytest.mark.parametrize(
    "text",
    [
        "not json",
        "{}",
        stored(version=99),
        stored(mean=[1]),
        stored(mean=[1, float("nan")]),
        stored(fills=[[2, 0]]),
        stored(warps=CONTENT["warps"][:1]),
        stored(warps=[[[0, 0], [0, 1]]] * 2),
        stored(warps=[[[0], [0]]] * 2),
    ],
)
def test_damaged_text_is_refused(text):
    with pytest.raises(ValueError, match=r"densio\.Separation"):
        Separation.from_json(text)
