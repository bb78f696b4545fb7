"""A fitted joint distribution, and its marginals and conditionals."""

import copy
import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Floats
from densio.batch import serialisation
from densio.batch.joint.columns import Column
from densio.batch.joint.mixture import ROWS_AT_ONCE, Mixture, Part
from densio.batch.joint.network import Network, Weights
from densio.batch.joint.section import section
from densio.distributions import Distribution
from densio.options import Method
from densio.tables import Name, read_rows, require_distinct

FORMAT = "densio.JointFit"


class JointRecord(msgspec.Struct, frozen=True):
    """All that is saved of a joint fit."""

    method: Method
    count: int
    missing: list[int]
    is_named: bool
    columns: list[Column]
    parts: list[Part]
    """The density or, if there is a network, its proposal."""
    network: Weights | None
    kept: list[int]
    """The columns that a marginal or a conditional is of."""
    given: dict[int, float] = {}

    def __post_init__(self) -> None:
        used = [*self.kept, *self.given]
        if len(set(used) & set(range(len(self.columns)))) != len(used) or not self.kept:
            raise ValueError("the kept and given columns must be among the fit's")
        if len(self.missing) != len(self.columns):
            raise ValueError("each column needs a count of missing values")
        if abs(sum(part.weights.sum() for part in self.parts) - 1) > 1e-9:
            raise ValueError("the kernels' weights do not add up to 1")


class JointFit:
    """The distribution of several columns, fitted by `densio.fit_joint`.

    A column is given by its name, or by its position in `columns`.

    Attributes:
        method: "auto", "kernel" or "mlp".
        count: The number of rows that had a value.
    """

    def __init__(self, record: JointRecord) -> None:
        mixture = Mixture(record.columns, record.parts)
        self._law = Network(record.columns, mixture, record.network) if record.network else mixture
        self.method, self.count = record.method, record.count
        self._adopt(record)

    @property
    def columns(self) -> list[Name]:
        """The names. Those of an array's columns are "0", "1" and so on."""
        return [self._record.columns[j].name for j in self._record.kept]

    def logpdf(self, rows: ArrayLike | Mapping[Any, ArrayLike]) -> Floats:
        """The log density of a row, or of each of many. A DataFrame's columns go by name.

        A value on an atom counts with its mass, and a missing one is integrated out.
        """
        values = read_rows(rows, self.columns if self._record.is_named else None)
        if values.shape[-1:] != (width := len(self.columns),):
            raise ValueError(f"A row needs {width} values, but the shape is {values.shape}.")
        logs = self._log_density(values.reshape(-1, width), self._record.kept)
        return logs.reshape(values.shape[:-1])[()]

    def pdf(self, rows: ArrayLike | Mapping[Any, ArrayLike]) -> Floats:
        """The exponential of `logpdf`."""
        with np.errstate(over="ignore"):
            heights: Floats = np.exp(self.logpdf(rows))
        return heights

    def rvs(
        self, size: int | None = None, random_state: int | np.random.Generator | None = None
    ) -> Floats:
        """Random rows; without a size, one row."""
        if size is not None and not (isinstance(size, Integral) and size >= 0):
            raise ValueError(f"size must be a whole number of rows, not {size!r}.")
        rows = self._draw(1 if size is None else size, self._record.kept, random_state)
        return rows.ravel() if size is None else rows

    def marginal(self, columns: Name | Iterable[Name]) -> Any:
        """The distribution of these columns: a `JointFit`, or for one column a `Distribution`."""
        is_one = isinstance(columns, str) or not isinstance(columns, Iterable)
        kept = self._find([columns] if is_one else columns)  # type: ignore[arg-type]
        return self._view(kept, self._record.given)

    def given(self, values: Mapping[Any, float | None]) -> Any:
        """The distribution of the other columns, where these have these values.

        It is a `JointFit`, or for one column a `Distribution`. A value of None or NaN is unknown.
        """
        if not hasattr(values, "keys"):
            raise ValueError(f"given takes {{column: value}}, not {type(values).__name__}.")
        values, given = dict(values), dict(self._record.given)
        found = self._find(values)
        for j, value in zip(found, values.values(), strict=True):
            if not (value is None or isinstance(value, Real | np.bool_)):
                name = self._record.columns[j].name
                raise ValueError(f"Column {name!r} must be given a number, not {value!r}.")
            if value is not None and not math.isnan(value):
                given[j] = float(value)
        return self._view([j for j in self._record.kept if j not in found], given)

    def summary(self) -> dict[str, Any]:
        """What was fitted, in a few JSON values."""
        record = self._record
        columns = [record.columns[j] for j in record.kept]
        return {
            "method": self.method,
            "count": self.count,
            "columns": self.columns,
            "given": {str(record.columns[j].name): value for j, value in record.given.items()},
            "missing": [record.missing[j] for j in record.kept],
            "discrete": [column.scores is None for column in columns],
            "atoms": [len(column.atoms) for column in columns],
            "step": [column.step for column in columns],
            "kernels": 0 if record.network else sum(len(part.weights) for part in record.parts),
            "hidden": len(record.network.outer) if record.network else 0,
        }

    def to_json(self) -> str:
        """Text from which `from_json` makes the same distribution, to the last bit."""
        return serialisation.dump(FORMAT, self._record)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        record = serialisation.load(FORMAT, text, JointRecord)
        try:
            return cls(record)
        except ValueError as error:
            raise ValueError(f"This {FORMAT} is damaged: {error}.") from error

    def __repr__(self) -> str:
        return f"JointFit(columns={self.columns}, method={self.method!r}, count={self.count})"

    def _adopt(self, record: JointRecord) -> None:
        self._record = record
        self._row = np.array([record.given.get(j, np.nan) for j in range(len(record.columns))])
        self._log_evidence = self._law.log_evidence(self._row) if record.given else 0.0
        if self._log_evidence == -math.inf:
            for j, value in record.given.items():
                alone = np.where(np.arange(len(self._row)) == j, value, np.nan)
                if self._law.log_evidence(alone) == -math.inf:
                    name = record.columns[j].name
                    raise ValueError(f"Column {name!r} never has the value {value!r}.")

    def _find(self, keys: Iterable[Any]) -> list[int]:
        """The indices of these columns in the record."""
        kept, names = self._record.kept, self.columns
        known: dict[object, int] = {**dict(enumerate(kept)), **dict(zip(names, kept, strict=True))}
        found = []
        for key in keys:
            if not isinstance(key, str | Integral) or key not in known:
                raise ValueError(f"There is no column {key!r}. The columns are {names}.")
            found.append(known[key])
        require_distinct([self._record.columns[j].name for j in found])
        return found

    def _view(self, kept: list[int], given: dict[int, float]) -> "JointFit | Distribution":
        if not kept:
            raise ValueError("That leaves no column to have a distribution.")
        view = copy.copy(self)
        view._adopt(msgspec.structs.replace(self._record, kept=kept, given=given))
        if len(kept) > 1:
            return view
        return section(
            self._record.columns[kept[0]],
            lambda x: view._log_density(x[:, None], kept),
            lambda count: view._draw(count, kept, 0)[:, 0],
        )

    def _log_density(self, values: Floats, kept: list[int]) -> Floats:
        logs = np.empty(len(values))
        for start in range(0, len(values), ROWS_AT_ONCE):
            some = values[start : start + ROWS_AT_ONCE]
            rows = np.tile(self._row, (len(some), 1))
            rows[:, kept] = some
            logs[start : start + len(some)] = self._law.log_density(rows)
        return logs - self._log_evidence

    def _draw(self, count: int, kept: list[int], seed: int | np.random.Generator | None) -> Floats:
        return self._law.sample(self._row, count, np.random.default_rng(seed))[:, kept]
