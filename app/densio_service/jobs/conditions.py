"""Marginals and conditionals of a job's model, as a query or the command line asks for them."""

import math
import re
from collections.abc import Sequence
from typing import Any

import densio
from densio_service.schema.jobs import Kind

BETWEEN_PAIRS = re.compile(r"([:=][-+.\deE]+),")
"""A comma ends a pair only after its number, since a name may have commas too."""


def narrowed(kind: Kind, model: Any, given: Sequence[str], columns: Sequence[str] = ()) -> Any:
    """A `Distribution`, or a `JointFit` of several columns. Raises ValueError."""
    if kind == "joint":
        pairs = [(_name(model, key), value) for key, value in read_pairs(given)]
        known, wanted = dict(pairs), [_name(model, key) for key in columns]
        if len(known) < len(pairs) or known.keys() & wanted:
            raise ValueError("given: A column is given twice, or is also asked for.")
        marginal = model.marginal([*wanted, *known]) if wanted else model
        return marginal.given(known) if known else marginal
    if columns:
        raise ValueError("columns: It needs a joint fit.")
    if kind == "transition":
        return model.given(read_number(given[-1]) if given else None)
    if given:
        raise ValueError('given: It needs a joint fit, or one made with "method": "transition".')
    return model


def read_pairs(given: Sequence[str]) -> list[tuple[str, float]]:
    """
    >>> read_pairs(["flow:2.5,a, b=1", "x:y:-3"])
    [('flow', 2.5), ('a, b', 1.0), ('x:y', -3.0)]
    """
    pairs = []
    for pair in (p for text in given for p in BETWEEN_PAIRS.sub("\\1\0", text).split("\0")):
        if (at := max(pair.rfind(":"), pair.rfind("="))) < 0:
            raise ValueError(f"given: Expected column:value, not {pair[:50]!r}.")
        pairs.append((pair[:at], read_number(pair[at + 1 :])))
    return pairs


def read_number(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f"given: {text[:50]!r} is not a finite number.")


def _name(joint: "densio.JointFit", key: str) -> str | int:
    """Of the column with this name, or else with this number."""
    numbered = {str(number): name for number, name in enumerate(joint.columns)}
    return key if key in joint.columns else numbered.get(key, key)
