"""`densio.separate` on channels that a sensor has distorted."""

import numpy as np

import densio
from densio import Separation
from tests.mixtures import USUAL, matched_decibels, mixture, noted


def distorted(kinds, channels=None):
    X, mixing = mixture(kinds, channels=channels, seed=3)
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


def test_undistorted_channels_are_left_straight():
    X, _ = mixture()
    found = densio.separate(X)
    careful = densio.separate(X, mixing="post-nonlinear")
    assert careful.warps is None
    assert noted(careful, "No distortion")
    np.testing.assert_array_equal(careful.sources, found.sources)
