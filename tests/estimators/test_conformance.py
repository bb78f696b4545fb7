"""What every model in the registry must do with numbers."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import densio
from densio.online.model import WARM_UP
from densio.online.registry import MODELS

ARGUMENTS = {
    "markov": [
        {"edges": np.arange(0.5, 12)},
        {"edges": [1, 3, 5], "half_life": 7},
        {"states": range(40)},
    ]
}
"""For models that need arguments to take numbers."""

BUILDERS = {
    "-".join([name, *arguments]): functools.partial(model, **arguments)
    for name, model in MODELS.items()
    for arguments in ARGUMENTS.get(name, [{}])
}


@pytest.fixture(params=BUILDERS, scope="module")
def build(request):
    return BUILDERS[request.param]


def counts(n, seed=0):
    return np.random.default_rng(seed).poisson(4, n).astype(float)


def with_gaps(values):
    return np.where(np.random.default_rng(1).random(len(values)) < 0.05, np.nan, values)


def bits(model):
    return {name: array.tobytes() for name, array in model.arrays().items()}


@given(cuts=st.lists(st.integers(0, 1500), max_size=6))
def test_batching_questions_and_restarts_change_no_bit(build, cuts):
    values = with_gaps(counts(1500))
    unbroken, model, tails = build(), build(), []
    expected = unbroken.update(values)
    for part in np.split(values, sorted(cuts)):
        tails.append(model.update(part))
        if model.count:
            model.current(), model.forecast(3), model.chain()
        saved, model = model.arrays(), build()
        model.restore(saved)
    assert bits(model) == bits(unbroken)
    np.testing.assert_array_equal(np.concatenate(tails), expected)


@pytest.mark.parametrize("n", [1, 2, 5, 40, 2000])
def test_answers_are_distributions_from_the_first_reading(build, n):
    model = build()
    model.update(counts(n))
    for distribution in model.current(), model.forecast(), model.forecast(12):
        cdf = distribution.cdf(np.r_[-np.inf, np.linspace(-50, 50, 999), np.inf])
        assert (cdf[0], cdf[-1]) == (0, 1)
        assert np.all(np.diff(cdf) >= 0)
        assert np.isfinite(
            [distribution.mean(), distribution.std(), *distribution.ppf([0.01, 0.99])]
        ).all()
    chain = model.chain()
    assert chain.matrix.shape == chain.counts.shape == (len(chain.states),) * 2
    np.testing.assert_allclose(chain.matrix.sum(axis=1), 1)
    np.testing.assert_allclose([chain.probabilities.sum(), chain.occupancy.sum()], 1)


def test_tails_start_after_warm_up(build):
    model = build()
    assert np.isnan(model.update(counts(WARM_UP - 1))).all()
    assert model.warming_up
    assert np.isnan(model.update(4.0)).all()
    assert not model.warming_up
    tails = model.update(counts(500, seed=2))
    assert np.all((tails >= 0) & (tails <= 1))


def test_a_far_reading_is_surprising_and_a_tie_is_not(build):
    model = build()
    assert model.update(np.full(300, 2.0))[-1] > 0.5
    assert model.update(39.0)[0] < 0.01


def test_missing_readings_are_not_learned(build):
    model = build()
    model.update(counts(100))
    assert np.isnan(model.update([None, np.nan])).all()
    assert model.count == 100


@pytest.mark.parametrize("bad", [[1.0, np.inf], [1.0, "ERR"], [[1.0, 2.0], [3.0, 4.0]]])
def test_a_bad_batch_changes_nothing(build, bad):
    model = build()
    model.update(counts(50))
    before = bits(model)
    with pytest.raises(ValueError, match=r"."):
        model.update(bad)
    assert bits(model) == before


def test_categories_are_the_only_numbers_taken(build):
    model = build()
    if model.categories:
        model.update(model.categories)
        assert model.count == len(model.categories)
        with pytest.raises(ValueError, match="declared"):
            model.update(max(model.categories) + 0.25)
    else:
        model.update([-1e6, 0.25, 1e6])
        assert (model.count, len(model.categories)) == (3, 0)


def test_a_frozen_model_scores_without_learning(build):
    model = build()
    model.update(counts(600))
    model.frozen = True
    transitions, mean = model.chain().counts, model.current().mean()
    assert np.isfinite(model.update(counts(600, seed=3) + 9)).all()
    assert model.count == 600
    assert model.current().mean() == mean
    np.testing.assert_array_equal(model.chain().counts, transitions)


def test_an_empty_model_says_so(build):
    model = build()
    assert model.update([]).shape == (0,)
    with pytest.raises(densio.NoReadingsError):
        model.current()


@pytest.mark.parametrize("steps", [0, -1, 1.5, 10_001])
def test_steps_are_checked(build, steps):
    with pytest.raises(ValueError, match="steps"):
        build().forecast(steps)


def test_restore_refuses_arrays_of_another_layout(build):
    model = build()
    model.update(counts(100))
    saved = model.arrays()
    for name in saved:
        with pytest.raises(ValueError, match=name):
            build().restore({**saved, name: np.zeros((2, 2, 2), dtype=np.int8)})
