"""Blind source separation: find the outputs of least mutual information.

A table has a row for each sample and a column for each channel. An output is a weighted sum of the
channels, and its score is ψ = −p′/p for its density p. `pipeline` runs these steps:

    recording, fills       leave out gaps and frozen rows
    nonlinear, straighten  if asked, learn `warps` that undo each sensor's distortion
    linear                 separate linear mixtures, in two stages:
      start                `whitening`, a rough `search`, and care for `spikes` and `glitches`
      newton or steepest   the precise solution
    arrangement, notes     order the sources, and explain the `result`

The solvers learn their `scores` with a `network` on `cells`. docs/separation.md has the method.
"""

from densio.separation.pipeline import separate
from densio.separation.recording import MAX_CHANNELS, MAX_VALUES, check_shape
from densio.separation.result import Separation

__all__ = ["MAX_CHANNELS", "MAX_VALUES", "Separation", "check_shape", "separate"]
