"""What every estimator answers with: a `Distribution`, made of point masses and a `Density`."""

from densio.distributions.density import Curves, Density, mixture_moments
from densio.distributions.histogram import Histogram
from densio.distributions.support import Support
from densio.distributions.univariate import Distribution

__all__ = ["Curves", "Density", "Distribution", "Histogram", "Support", "mixture_moments"]
