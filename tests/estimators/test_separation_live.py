"""`densio.separate_recent` on a stream whose mixing may change."""

import numpy as np
import pytest

import densio
from densio.separation import MAX_WINDOW
from densio.separation.phrases import named, renumbered
from tests.mixtures import mixture, worst_sir


def turning(rows, radians_per_row):
    """Rows of two channels, and their mixing at each."""
    rng = np.random.default_rng(0)
    sources = np.column_stack(
        [rng.uniform(-(3**0.5), 3**0.5, rows), rng.exponential(size=rows) - 1]
    )
    cos, sin = (f(radians_per_row * np.arange(rows)) for f in (np.cos, np.sin))
    mixings = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1) * [[1.0], [3.0]]
    return np.einsum("tij,tj->ti", mixings, sources), mixings


def test_the_window_is_long_while_the_mixing_holds_and_short_while_it_turns():
    for speed, least, most, min_sir in (0, 2000, MAX_WINDOW, 45), (2e-4, 100, 1000, 21):
        X, mixings = turning(20_000, speed)
        found = densio.separate_recent(X)
        assert least <= len(found.sources) <= most
        assert worst_sir(found, mixings[-1]) > min_sir
        np.testing.assert_allclose(found.transform(X[-len(found.sources) :]), found.sources)
        np.testing.assert_allclose(found.inverse_transform(found.sources)[-1], X[-1])
        np.testing.assert_allclose(found.sources[found.used_rows].std(axis=0), 1)


def test_each_source_keeps_its_place_and_sign_through_half_a_turn():
    X, mixings = turning(17_000, 2e-4)
    found, gains = None, []
    for end in range(1000, len(X), 1000):
        saved = found and densio.Separation.from_json(found.to_json())
        found = densio.separate_recent(X[:end], saved)
        gains.append(found.unmixing @ mixings[end])
    assert np.abs(gains - gains[0]).max() < 0.35


def test_a_source_that_appears_comes_last():
    X, mixing = mixture()
    sources = X @ np.linalg.inv(mixing).T
    before = densio.separate_recent(sources[:, :2] @ mixing[:, :2].T)
    after = densio.separate_recent(sources * [1, 1, 10] @ mixing.T, before)
    np.testing.assert_allclose(after.unmixing @ before.mixing, np.eye(3, 2), atol=0.1)


def test_a_result_of_other_channels_is_ignored():
    X = mixture()[0]
    fresh = densio.separate_recent(X, channels=list("abc"))
    for other in densio.separate_recent(X[:, :2]), densio.separate_recent(-X[:, ::-1]):
        found = densio.separate_recent(X, other, channels=list("abc"))
        np.testing.assert_array_equal(found.unmixing, fresh.unmixing)


def test_an_outage_at_the_end_is_bridged_and_too_few_rows_are_refused():
    X, mixing = mixture()
    X[-400:] = np.nan
    assert worst_sir(densio.separate_recent(X), mixing) > 22
    with pytest.raises(ValueError, match="too few"):
        densio.separate_recent(X[:20])


def test_notes_follow_their_sources():
    places = np.arange(20)[::-1]
    assert renumbered("Sources 0, 1 and 4 are 2", places) == "Sources 19, 18 and 15 are 2"
    assert renumbered(named("Source", range(20)), places).endswith("10, 9 and 9 more")
    assert renumbered("Left out 3 rows.", places) == "Left out 3 rows."
