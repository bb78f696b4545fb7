"""`densio.fit_joint`: from rows to a joint distribution."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from densio.batch.joint import growth
from densio.batch.joint.columns import fit_column
from densio.batch.joint.network import train_network
from densio.batch.joint.result import JointFit, JointRecord
from densio.batch.options import read_options
from densio.options import Method
from densio.progress import Progress, section, unreported
from densio.tables import names_of, read_rows, require_distinct

MAX_COLUMNS = 16
MIN_ROWS = 8

MAX_ROWS = 100_000
"""Each column's own shape is learned from all rows, and their dependence from this many."""


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or not 2 <= shape[1] <= MAX_COLUMNS:
        raise ValueError(
            f"A joint fit takes rows of 2 to {MAX_COLUMNS} columns, not an array of shape {shape}."
        )
    if shape[0] < MIN_ROWS:
        raise ValueError(f"A joint fit needs {MIN_ROWS} rows with values, but has {shape[0]}.")


def fit_joint(
    X: ArrayLike | Mapping[Any, ArrayLike],
    method: Method = "auto",
    *,
    columns: Sequence[str] | None = None,
    progress: Progress | None = None,
) -> JointFit:
    """Estimate the joint distribution of 2 to 16 columns, with nothing to tune.

    Args:
        X: A row for each sample: an array, a DataFrame or a dict of columns. NaN and None are
            missing, and the rest of their row still counts.
        method: "auto" and "kernel" average mixtures of kernels, on the columns themselves and on
            their normal scores under `densio.fit` with that method. "mlp" is a perceptron of the
            columns and their squares, with an exponential output, over a Student t law.
        columns: Names for the columns, in place of any that they have.
        progress: Called with the share done, from 0 to 1. It may raise to stop the fit.

    Raises:
        ValueError: The shape is wrong, or a column, which it names, is empty or not finite numbers.

    >>> rng = np.random.default_rng(0)
    >>> flow = rng.uniform(0, 3, 2000)
    >>> pump = fit_joint({"flow": flow, "pressure": 10 - flow**2 + rng.normal(0, 0.2, 2000)})
    >>> round(pump.given({"flow": 2}).mean(), 1)
    6.0
    """
    read_options(method, None, None, None, "likelihood")
    rows, labels = read_rows(X), names_of(X) if columns is None else list(columns)
    check_shape(rows.shape)
    names = labels or [str(j) for j in range(rows.shape[1])]
    if len(names) != rows.shape[1]:
        raise ValueError(f"There are {len(names)} names for {rows.shape[1]} columns.")
    require_distinct(names)
    progress, rng = progress or unreported, np.random.default_rng(0)
    progress(0)

    is_missing = np.isnan(rows)
    used = np.flatnonzero(~is_missing.all(axis=1))
    check_shape((count := len(used), len(names)))
    if count > MAX_ROWS:
        used = np.sort(rng.choice(used, MAX_ROWS, replace=False))
    fitted, values, penalty = [], np.empty((len(used), len(names))), 0.0
    for j, name in enumerate(names):
        column, spread, cost = fit_column(name, np.ascontiguousarray(rows[:, j]), method, rng)
        fitted.append(column)
        values[:, j], penalty = spread[used], penalty + cost * len(used) / count
        progress(0.1 * (j + 1) / len(names))

    penalties = {False: 0.0} if method == "mlp" else {False: 0.0, True: penalty}
    folds, grown = growth.assign_folds(rows[used]), 0.4 if method == "mlp" else 0.95
    candidates = growth.search(fitted, values, folds, penalties, rng, section(progress, 0.1, grown))
    if method == "mlp":
        report = section(progress, grown, 0.95)
        proposal, network = train_network(fitted, values, folds, candidates, rng, report)
        parts = [proposal]
    else:
        parts, network = growth.stack(candidates), None
    missing = is_missing.sum(axis=0).tolist()
    kept = list(range(len(names)))
    joint = JointFit(
        JointRecord(method, count, missing, bool(labels), fitted, parts, network, kept)
    )
    progress(1)
    return joint
