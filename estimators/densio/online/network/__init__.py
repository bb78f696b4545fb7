"""The related sensors of one machine, as a linear-Gaussian dynamic Bayesian network.

With readings in standard units, a row depends on the last:

    x[t] = c + B x[t-1] + noise,   noise ~ N(0, A⁻¹)                          gaussian.py

A Kalman filter follows the rows, through missing readings, and gives each sensor two errors:

    innovation   e = x[t] - c - B x[t-1], over its sd     what the last row did not foretell
    residual     r = (A e)ⱼ / √Aⱼⱼ                        nor do the other sensors    filtering.py

Real errors are not Gaussian, so each sensor counts their sizes (sizes.py). The scores are then

    for each sensor   a running mean of r or of |r|, over its usual size        scores.py
    for the machine   a jump in Σ -log P(a larger e) - log P(a larger r)

and the monitor's rule turns them into incidents. Rows are learned late, in blocks, and not at all
while a sensor has left the others, so that a fault does not become normal (learning.py).
"""

from densio.online.network.network import Network
from densio.online.network.results import Dependency, NetworkEvent

__all__ = ["Dependency", "Network", "NetworkEvent"]
