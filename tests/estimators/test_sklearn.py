"""The wrappers for scikit-learn pass its own checks, and work in its pipelines."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from densio.sklearn import DensityEstimator, SourceSeparator
from tests.mixtures import mixture

TABLE = pd.DataFrame(np.random.default_rng(0).normal(5, 3, (1000, 2)), columns=["a", "b"])


def test_the_density_estimator_passes_the_checks():
    check_estimator(DensityEstimator(), on_skip=None)


@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
def test_the_density_estimator_ends_a_pipeline(columns):
    pipeline = make_pipeline(StandardScaler(), DensityEstimator()).set_output(transform="pandas")
    entropy = -cross_val_score(pipeline, TABLE[columns], cv=2).sum() / TABLE[columns].size
    assert entropy == pytest.approx(np.log(2 * np.pi * np.e) / 2, abs=0.02)
    draws = pipeline.fit(TABLE[columns])[-1].sample(500, random_state=0)
    assert draws.std(axis=0) == pytest.approx([1] * len(columns), abs=0.1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_separator_passes_the_checks():
    check_estimator(SourceSeparator(), on_skip=None)


def test_the_separator_works_in_a_pipeline():
    X, mixing = mixture(channels=5)
    table, truth = pd.DataFrame(X, columns=list("abcde")), X @ np.linalg.pinv(mixing)[0]
    pipeline = make_pipeline(StandardScaler(), SourceSeparator(), LinearRegression())
    pipeline.set_output(transform="pandas").fit(table, truth)
    assert np.sort(abs(pipeline[-1].coef_)) == pytest.approx([0, 0, 1], abs=0.03)
    assert pipeline[1].separation_.channels == list("abcde")
    sources = pipeline[:2].transform(table)
    np.testing.assert_allclose(pipeline[:2].inverse_transform(sources), X, atol=1e-8)


def test_the_separator_warns_of_too_few_rows():
    with pytest.warns(ConvergenceWarning, match="20 rows are too few"):
        SourceSeparator().fit(mixture(rows=20)[0])
