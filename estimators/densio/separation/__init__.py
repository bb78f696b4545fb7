"""Blind source separation: find the outputs of least mutual information.

A table has a row for each sample and a column for each channel. An output is a weighted sum of the
channels, and its score is ψ = −p′/p for its density p. `pipeline` runs these steps:

    preprocess         leave out gaps and frozen rows
    nonlinear          if asked, invert each sensor's nonlinearity
    linear             separate linear mixtures, with learned `scores`
    ordering, notes    order the sources, and explain the `result`

`live` runs them on the recent rows of a stream. docs/separation.md has the method.
"""

from densio.separation.live import MAX_WINDOW, separate_recent
from densio.separation.pipeline import separate
from densio.separation.preprocess.recording import MAX_CHANNELS, MAX_VALUES, check_shape
from densio.separation.result import Separation

__all__ = [
    "MAX_CHANNELS",
    "MAX_VALUES",
    "MAX_WINDOW",
    "Separation",
    "check_shape",
    "separate",
    "separate_recent",
]
