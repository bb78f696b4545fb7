"""`densio.separate` as a user meets it."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import densio
from densio.separation import MAX_CHANNELS, MAX_VALUES, check_shape
from tests.mixtures import SOURCES, USUAL, mixture, noted, worst_sir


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
    ("kinds", "min_sir"),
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
def test_sources_of_many_kinds(kinds, min_sir, seed):
    X, mixing = mixture(kinds, rows=5000, seed=seed)
    found = densio.separate(X)
    assert worst_sir(found, mixing) > min_sir
    assert found.converged


def test_the_error_is_near_the_cramer_rao_bound():
    rows, fisher = 4000, 2.0  # of the Laplace distribution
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


@pytest.mark.parametrize("gaussians", [2, 3, 8])
@pytest.mark.parametrize("memory", [1, 30])
def test_gaussian_sources_get_a_note(gaussians, memory):
    rng = np.random.default_rng(0)
    noise = [np.convolve(rng.normal(size=5000), np.ones(memory), "same") for _ in range(gaussians)]
    sources = np.column_stack([rng.random(5000) * 4 * memory**0.5, *noise])
    found = densio.separate(sources @ mixture(("normal",) * (gaussians + 1))[1].T)
    match = np.abs(np.corrcoef(sources[:, 0], found.sources.T)[0, 1:])
    assert match.max() > 0.999
    assert not found.converged
    note = next(note for note in found.notes if "cannot be told apart" in note)
    assert {int(c) for c in note if c.isdigit()} == set(range(gaussians + 1)) - {match.argmax()}


def test_one_gaussian_source_needs_no_note():
    assert densio.separate(mixture(("normal", *USUAL))[0]).notes == []


def test_dependence_that_no_unmixing_removes_is_reported():
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, 3000)
    found = densio.separate(np.column_stack([np.cos(angle), np.sin(angle)]))
    assert found.dependence > 0.2
    assert not found.converged
    assert noted(found, "still depend")


def test_the_papers_solver_agrees_with_the_fast_one():
    X, mixing = mixture(rows=2000)
    slow = densio.separate(X, solver="steepest")
    assert slow.converged
    assert worst_sir(slow, mixing) > 25
    assert np.std(slow.sources - densio.separate(X).sources, axis=0).max() < 0.06


@pytest.mark.parametrize("options", [{}, {"solver": "steepest"}, {"mixing": "post-nonlinear"}])
def test_progress_rises_to_one(options):
    fractions = []
    densio.separate(mixture(USUAL[:2], rows=500)[0], progress=fractions.append, **options)
    assert fractions == sorted(fractions)
    assert 0 <= fractions[0] < fractions[-1] == 1


@given(st.integers(2, 5), st.integers(10, 40), st.sampled_from(list(SOURCES)), st.integers(0, 999))
def test_the_smallest_recordings_give_finite_answers(channels, rows_each, kind, seed):
    rng = np.random.default_rng(seed)
    X = SOURCES[kind](rng, channels * rows_each * channels).reshape(-1, channels)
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
        (np.eye(100, 2) * 1e-310, {}, "constant"),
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
