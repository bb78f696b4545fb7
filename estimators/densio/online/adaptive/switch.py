"""The hidden switch: a Markov chain over which expert draws the next reading.

Its belief is filtered as in any hidden Markov model, and its transition matrix is counted like
the paper's, with the posterior of each pair of experts in place of a count of 1.
"""

import numpy as np

from densio.numerics.jit import jit_leaf
from densio.online.adaptive.numeric import NEGLIGIBLE, Record, fading, record

REPEAT, LEVEL, RESIDUAL, STEP = range(4)
EXPERTS = 4

HALF_LIFE = 30.0
"""A count loses half its weight in so many readings."""

PRIOR_WEIGHT, STAY = 0.6, 0.1
"""Each row gets PRIOR_WEIGHT counts shared out by the experts' use, and STAY on its diagonal."""

USAGE_RATE, LEAST_USAGE = 0.004, 0.02
"""The rate of the running mean of use, and what is added so that no expert is lost for good."""

SWITCH = record(
    ("belief", np.float64, EXPERTS),  # in who drew the newest reading
    ("weights", np.float64, EXPERTS),  # the same for the next reading
    ("usage", np.float64, EXPERTS),  # a running mean of the belief
    ("counts", np.float64, (EXPERTS, EXPERTS)),
    ("joint", np.float64, (EXPERTS, EXPERTS)),  # P(newest by i, next by j)
)

PerExpert = tuple[float, float, float, float]


@jit_leaf
def predict(switch: Record, allowed: PerExpert) -> None:
    """Set weights = belief · matrix for the next reading. An expert sits out if `allowed` is 0."""
    for j in range(EXPERTS):
        switch.weights[j] = 0.0
    for i in range(EXPERTS):
        total = 0.0
        for j in range(EXPERTS):
            prior = PRIOR_WEIGHT * (switch.usage[j] + LEAST_USAGE) + STAY * (i == j)
            switch.joint[i, j] = allowed[j] * (switch.counts[i, j] + prior)
            total += switch.joint[i, j]
        share = switch.belief[i] / total
        for j in range(EXPERTS):
            switch.joint[i, j] *= share
            switch.weights[j] += switch.joint[i, j]


@jit_leaf
def mix(switch: Record, values: PerExpert) -> float:
    """The mean of the experts' values under the weights."""
    total = 0.0
    for j in range(EXPERTS):
        total += switch.weights[j] * values[j]
    return total


@jit_leaf
def learn(switch: Record, likelihoods: PerExpert) -> None:
    """Filter the belief by a reading, and count the transition that it suggests."""
    per_evidence = 1 / (mix(switch, likelihoods) + NEGLIGIBLE)
    for j in range(EXPERTS):
        ratio = (likelihoods[j] + NEGLIGIBLE) * per_evidence
        switch.belief[j] = switch.weights[j] * ratio
        switch.usage[j] += USAGE_RATE * (switch.belief[j] - switch.usage[j]) + NEGLIGIBLE
        for i in range(EXPERTS):
            faded = switch.counts[i, j] * fading(1, HALF_LIFE) + NEGLIGIBLE
            switch.counts[i, j] = faded + switch.joint[i, j] * ratio


@jit_leaf
def coast(switch: Record) -> None:
    """Move on without evidence, towards the experts' long-run shares."""
    total = mix(switch, (1.0, 1.0, 1.0, 1.0))
    for j in range(EXPERTS):
        switch.belief[j] = switch.weights[j] / total
