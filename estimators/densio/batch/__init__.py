"""Density fits to a whole sample. docs/fits.md explains the method.

`fitting` takes a sample through these steps:

    sample, options        check the input, sort it, and merge equal values
    atoms, ties            tell point masses, discrete laws (see `pmf`) and rounding apart
    continuous             fit a density to the rest:
      islands, cells       split it at wide gaps, and reduce each part to counts in cells
      survey, axes, grid   choose warped axes to try
      search, models       grow models on each axis, in a `race`, with the compiled `engine`
      averaging            average them into a `blend` of `shapes`
    result, document       answer questions by `quadrature`, and save as JSON

`transition` fits the law of a next value. It prepares a `series`, learns each `dbn` by
`expectation`-maximisation, and answers with a `conditional` law.
"""

from densio.batch.conditional import TransitionFit
from densio.batch.fitting import fit
from densio.batch.result import Fit
from densio.batch.transition import fit_transition

__all__ = ["Fit", "TransitionFit", "fit", "fit_transition"]
