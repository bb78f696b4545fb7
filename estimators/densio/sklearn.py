"""Densio's estimators with scikit-learn's interface. This module needs the extra `sklearn`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import densio
from densio.arrays import Floats
from densio.batch.joint.fitting import MIN_ROWS
from densio.options import Method


class DensityEstimator(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """`densio.fit_joint`, or for one feature `densio.fit`, with the methods of `KernelDensity`.

    Attributes:
        distribution_: The `JointFit` or `Fit`.

    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> DensityEstimator().fit(X).score_samples([[0, 0]]).round(1).tolist()
    [-1.8]
    """

    def __init__(self, method: Method = "auto") -> None:
        self.method = method

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows = validate_data(self, X, ensure_all_finite="allow-nan", ensure_min_samples=MIN_ROWS)
        self.distribution_: densio.Fit | densio.JointFit
        if rows.shape[1] == 1:
            self.distribution_ = densio.fit(rows, self.method)
        else:
            names = getattr(self, "feature_names_in_", None)
            self.distribution_ = densio.fit_joint(rows, self.method, columns=names)
        return self

    def score_samples(self, X: ArrayLike) -> Floats:
        """Each row's log density. An atom counts with its mass, and NaN is integrated out."""
        check_is_fitted(self)
        rows = validate_data(self, X, ensure_all_finite="allow-nan", reset=False)
        if isinstance(self.distribution_, densio.JointFit):
            return self.distribution_.logpdf(rows)
        return np.where(np.isnan(rows), 0, self.distribution_.log_probability(rows))[:, 0]

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The total log-likelihood."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: object = None) -> Floats:
        check_is_fitted(self)
        seed = check_random_state(random_state).randint(2**31 - 1)
        return self.distribution_.rvs(n_samples, seed).reshape(n_samples, self.n_features_in_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
