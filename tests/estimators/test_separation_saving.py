"""Separations as JSON."""

import json

import numpy as np
import pytest

from densio import Separation

# Users keep such texts. Whatever the code becomes, this one must open and mean the same.
CONTENT = {
    "mixing": [[1, 1], [1, -1]],
    "unmixing": [[0.5, 0.5], [0.5, -0.5]],
    "mean": [1, 0],
    "converged": True,
    "iterations": 7,
    "dependence": 0.0,
    "notes": [],
    "fills": [[1, -9999]],
    "warps": [[[0, 1, 2], [0, 1, 5]], [[0, 1], [0, 1]]],
}


def stored(version=1, **changes):
    content = CONTENT | changes
    return json.dumps({"format": "densio.Separation", "version": version, "content": content})


def test_version_1_keeps_opening():
    opened = Separation.from_json(stored())
    np.testing.assert_array_equal(opened.transform([[3, 2], [0, -9999]]), [[5, 3], [np.nan] * 2])
    np.testing.assert_array_equal(opened.inverse_transform([[5, 3]]), [[3, 2]])
    assert json.loads(opened.to_json())["content"] == CONTENT
    with pytest.raises(ValueError, match="needs 2 channels"):
        opened.transform([[1, 2, 3]])
    with pytest.raises(ValueError, match="has no sources"):
        _ = opened.densities


@pytest.mark.parametrize(
    "text",
    [
        "not json",
        "{}",
        stored(version=99),
        stored(mean=[1]),
        stored(mean=[1, float("nan")]),
        stored(channels=["one"]),
        stored(fills=[[2, 0]]),
        stored(warps=CONTENT["warps"][:1]),
        stored(warps=[[[0, 0], [0, 1]]] * 2),
        stored(warps=[[[0], [0]]] * 2),
    ],
)
def test_damaged_text_is_refused(text):
    with pytest.raises(ValueError, match=r"densio\.Separation"):
        Separation.from_json(text)
