"""The hidden switch: a Markov chain over which expert draws the next reading.

Its belief is filtered as in any hidden Markov model, and its transition matrix is counted like
the paper's, with the posterior of each pair of experts in place of a count of 1.
"""

import numpy as np

from densio.numerics.jit import jit_inline
from densio.online.adaptive.numeric import NEGLIGIBLE, Record, decay_factor, record

REPEAT, LEVEL, RESIDUAL, WALK = range(4)
EXPERTS = 4

HALF_LIFE = 30.0
"""Readings in which a count loses half its weight."""

PRIOR_WEIGHT = 0.6
"""The prior counts of each row, which are shared out by the experts' usage."""

STAY = 0.1
"""The further prior count on the diagonal."""

USAGE_RATE = 0.004
"""The weight of the newest belief in the usage."""

MIN_USAGE = 0.02
"""Added to each expert's usage, so that none is lost for good."""

SWITCH = record(
    ("belief", np.float64, EXPERTS),  # in who drew the newest reading
    ("weights", np.float64, EXPERTS),  # the same for the next reading
    ("usage", np.float64, EXPERTS),  # a running mean of the belief
    ("counts", np.float64, (EXPERTS, EXPERTS)),
    ("joint", np.float64, (EXPERTS, EXPERTS)),  # P(newest by i, next by j)
)

PerExpert = tuple[float, float, float, float]


@jit_inline
def predict(switch: Record, allowed: PerExpert) -> None:
    """Set weights = belief · matrix for the next reading. An expert not `allowed` gets 0."""
    for j in range(EXPERTS):
        switch.weights[j] = 0.0
    for i in range(EXPERTS):
        total = 0.0
        for j in range(EXPERTS):
            prior = PRIOR_WEIGHT * (switch.usage[j] + MIN_USAGE) + STAY * (i == j)
            switch.joint[i, j] = allowed[j] * (switch.counts[i, j] + prior)
            total += switch.joint[i, j]
        share = switch.belief[i] / total
        for j in range(EXPERTS):
            switch.joint[i, j] *= share
            switch.weights[j] += switch.joint[i, j]


@jit_inline
def mix(switch: Record, values: PerExpert) -> float:
    """The mean of the experts' values under the weights."""
    total = 0.0
    for j in range(EXPERTS):
        total += switch.weights[j] * values[j]
    return total


@jit_inline
def learn(switch: Record, likelihoods: PerExpert) -> None:
    """Filter the belief by a reading, and count the transition that it suggests."""
    per_evidence = 1 / (mix(switch, likelihoods) + NEGLIGIBLE)
    for j in range(EXPERTS):
        ratio = (likelihoods[j] + NEGLIGIBLE) * per_evidence
        switch.belief[j] = switch.weights[j] * ratio
        switch.usage[j] += USAGE_RATE * (switch.belief[j] - switch.usage[j]) + NEGLIGIBLE
        for i in range(EXPERTS):
            decayed = switch.counts[i, j] * decay_factor(1, HALF_LIFE) + NEGLIGIBLE
            switch.counts[i, j] = decayed + switch.joint[i, j] * ratio


@jit_inline
def skip(switch: Record) -> None:
    """Move past a missing reading, towards the experts' long-run shares."""
    total = mix(switch, (1.0, 1.0, 1.0, 1.0))
    for j in range(EXPERTS):
        switch.belief[j] = switch.weights[j] / total
