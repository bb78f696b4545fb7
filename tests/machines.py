"""Made-up machines."""

import numpy as np
from scipy.signal import lfilter


def machine(rows, sensors=5, seed=0):
    """Sensors that each mix two slow causes, with a little noise."""
    weights = np.random.default_rng(seed).uniform(0.5, 1.5, (2, sensors))
    weights[1] *= (-1) ** np.arange(sensors)
    draws = np.random.default_rng(seed + 1).normal(size=(rows, 2 + sensors))
    causes = lfilter([0.6], [1, -0.8], draws[:, :2], axis=0)
    return 20 + causes @ weights + 0.05 * draws[:, 2:]
