"""`densio.Markov.update` on a batch, against the same equations as a numpy loop."""

import time

import numpy as np

import densio

STATES = 21
READINGS = 50_000
ROUNDS = 7


def numpy_loop(readings):
    """Counts and row totals updated in place, and one product a step. It scores nothing."""
    counts = np.full((STATES, STATES), 1e-9)
    totals, probabilities, last = counts.sum(axis=1), np.full(STATES, 1 / STATES), readings[0]
    for state in readings[1:].tolist():
        counts[last, state] += 1
        totals[last] += 1
        probabilities, last = (probabilities / totals) @ counts, state


def numpy_as_printed(readings):
    """Eqs. 22 to 24 as the paper gives them: average, normalise, multiply. It scores nothing."""
    averages = np.full((STATES, STATES), 1e-9)
    probabilities, last = np.full(STATES, 1 / STATES), readings[0]
    for k, state in enumerate(readings[1:].tolist(), start=2):
        averages *= (k - 1) / k
        averages[last, state] += 1 / k
        probabilities = probabilities @ (averages / averages.sum(axis=1, keepdims=True))
        last = state


def compiled(readings):
    densio.Markov(states=range(STATES)).update(readings)


def nanoseconds_a_reading(update, readings):
    spent = []
    for _ in range(ROUNDS):
        start = time.process_time()
        update(readings)
        spent.append(time.process_time() - start)
    return min(spent) / len(readings) * 1e9


def main():
    rng = np.random.default_rng(0)
    inputs = {
        "Example II": rng.poisson(rng.integers(2, 5, READINGS)).clip(max=STATES - 1),
        "all states alike": rng.integers(STATES, size=READINGS),
    }
    for name, readings in inputs.items():
        ours = nanoseconds_a_reading(compiled, readings)
        print(f"{name}: densio.Markov takes {ours:.0f} ns a reading")
        for peer in numpy_as_printed, numpy_loop:
            theirs = nanoseconds_a_reading(peer, readings)
            print(f"  {peer.__name__:17} {theirs:6.0f} ns  {theirs / ours:5.1f}x")


if __name__ == "__main__":
    main()
