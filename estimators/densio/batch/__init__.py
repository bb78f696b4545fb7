"""Density fits to a whole sample.

A sample travels: `sample` → `ties` (atoms, counts, rounding) → `islands` → `cells` → `search` over
`models` on several `axes` → `averaging` → a `blend` of `shapes` → `result`. docs/fits.md explains
the method.
"""

from .conditional import TransitionFit
from .fitting import fit
from .result import Fit
from .transition import fit_transition

__all__ = ["Fit", "TransitionFit", "fit", "fit_transition"]
