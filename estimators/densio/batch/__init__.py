"""Density fits to a whole sample. docs/fits.md explains the method.

`univariate` fits one variable, `joint` several, and `transition` a series' next value. They check
their input with `sample` and `options`, grow models with `early_stopping`, and save JSON by
`serialisation`.
"""

from densio.batch.joint.fitting import fit_joint
from densio.batch.joint.result import JointFit
from densio.batch.transition.fitting import fit_transition
from densio.batch.transition.result import TransitionFit
from densio.batch.univariate.fitting import fit
from densio.batch.univariate.result import Fit

__all__ = ["Fit", "JointFit", "TransitionFit", "fit", "fit_joint", "fit_transition"]
