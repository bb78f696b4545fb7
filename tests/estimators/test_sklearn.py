"""The wrappers for scikit-learn pass its own checks, and work in its pipelines."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from densio.sklearn import DensityEstimator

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
