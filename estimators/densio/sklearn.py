"""Densio's estimators with scikit-learn's interface. This module needs the extra `sklearn`."""

import math
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    DensityMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import densio
from densio.arrays import Floats
from densio.batch.joint.fitting import MIN_ROWS
from densio.options import Method, Mixing, Solver
from densio.separation.preprocess.recording import ROWS_PER_CHANNEL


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


class SourceSeparator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`densio.separate`, with the methods of `FastICA`. Give the rows in their order in time.

    Attributes:
        separation_: The `Separation`, with its notes.
        components_, mixing_, mean_: Its unmixing, mixing and mean.

    >>> X = np.random.default_rng(0).laplace(size=(1000, 2)) @ [[1, 2, 0], [1, -1, 3]]
    >>> SourceSeparator().fit_transform(X).shape
    (1000, 2)
    """

    def __init__(
        self, n_components: int | None = None, solver: Solver = "newton", mixing: Mixing = "linear"
    ) -> None:
        self.n_components, self.solver, self.mixing = n_components, solver, mixing

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows = validate_data(
            self, X, ensure_all_finite="allow-nan", ensure_min_samples=2, ensure_min_features=2
        )
        # scikit-learn expects a fit of fewer rows than the library accepts, so those are repeated.
        complete = np.count_nonzero(~np.isnan(rows[:, ~np.isnan(rows).all(axis=0)]).any(axis=1))
        features = rows.shape[1]
        copies = math.ceil(ROWS_PER_CHANNEL * features / complete) if complete > features else 1
        self.separation_ = found = densio.separate(
            np.tile(rows, (copies, 1)) if copies > 1 else rows,
            sources=self.n_components,
            solver=self.solver,
            mixing=self.mixing,
            channels=getattr(self, "feature_names_in_", None),
        )
        if copies > 1:
            found.converged, found.notes = False, [f"{complete} rows are too few to trust."]
        if not found.converged:
            warnings.warn(" ".join(found.notes), ConvergenceWarning, stacklevel=2)
        self.components_, self.mixing_, self.mean_ = found.unmixing, found.mixing, found.mean
        self._n_features_out = len(found.unmixing)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The sources. A row with NaN gives a row of NaN."""
        check_is_fitted(self)
        rows = validate_data(self, X, ensure_all_finite="allow-nan", reset=False)
        return self.separation_.transform(rows)

    def inverse_transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.separation_.inverse_transform(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
