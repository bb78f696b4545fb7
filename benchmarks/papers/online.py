"""The DBN paper's sections 5 and 7: state probabilities learned one reading at a time."""

import numpy as np
from scipy import stats

import densio

from .example import Claim, Example, panels

SEEDS, READINGS, STATES = 40, 1000, np.arange(21)
EDGES = np.arange(-5, 6)


def trajectory(model, readings):
    """P(k) after each reading."""
    rows = []
    for reading in readings:
        model.update([reading])
        rows.append(model.chain().probabilities)
    return np.array(rows)


def total_variation(estimates, truth):
    return np.abs(estimates - truth).sum(axis=-1) / 2


def counts(means, rng):
    return rng.poisson(means).clip(max=STATES[-1])


def runs_on_counts(draw_means):
    """P(k) for each seed and reading, on Poisson counts whose means are drawn so."""
    rngs = map(np.random.default_rng, range(SEEDS))
    series = (counts(draw_means(rng), rng) for rng in rngs)
    return np.array([trajectory(densio.Markov(STATES), readings) for readings in series])


def error_after_change(half_life):
    """The mean total variation from Poisson(10), once that has followed Poisson(3) for as long."""
    errors = []
    for seed in range(SEEDS):
        model = densio.Markov(STATES, half_life=half_life)
        model.update(counts(np.repeat([3, 10], READINGS), np.random.default_rng(seed)))
        errors.append(total_variation(model.chain().probabilities, stats.poisson.pmf(STATES, 10)))
    return np.mean(errors)


def random_mean():
    """Example II, in which each count's mean is drawn from 2, 3 and 4."""
    truth = np.mean([stats.poisson.pmf(STATES, mean) for mean in (2, 3, 4)], axis=0)
    runs = runs_on_counts(lambda rng: rng.integers(2, 5, READINGS))
    steady_runs = runs_on_counts(lambda rng: np.full(READINGS, 3))
    error = total_variation(runs, truth).mean(axis=0)
    moves, steady_moves = (
        total_variation(np.diff(each, axis=1), 0) for each in (runs, steady_runs)
    )
    early, late, steady = moves[:, :200].mean(), moves[:, 200:].mean(), steady_moves[:, 200:].mean()
    stuck, forgetting = error_after_change(None), error_after_change(100)

    figure, (paths, decay) = panels(2)
    for state in range(9):
        (line,) = paths.plot(runs[0][:, state], linewidth=0.8)
        paths.axhline(truth[state], color=line.get_color(), linestyle=":")
    paths.set(title="P(0) … P(8), truth dotted (Fig. 10)", xlabel="k", ylim=(0, 0.4))
    decay.loglog(np.arange(1, READINGS + 1), error)
    decay.set(title="Total variation from the truth", xlabel="k")
    claims = [
        Claim(
            "Large swings for 200 readings, then small ones about a steady level",
            "shown in a plot",
            f"P(k) moves {early:.4f} a reading, then {late:.4f}; it is {error[199]:.3f} from the "
            f"truth at k = 200 and {error[-1]:.3f} at k = 1000 (total variation, {SEEDS} seeds)",
            late < early / 3 and error[-1] < error[199],
        ),
        Claim(
            "The late swings are caused by nonstationarity",
            "inferred from the plot",
            f"stationary Poisson(3) moves {steady:.4f} a reading against {late:.4f}",
            steady < late / 2,
        ),
        Claim(
            "The estimator follows a nonstationary signal",
            "its title and abstract",
            f"1,000 readings after Poisson(3) becomes Poisson(10) it is {stuck:.2f} from the new "
            f"pmf; with half_life=100, which the paper lacks, {forgetting:.2f}",
            stuck < 0.2,
        ),
    ]
    return Example("DBN Example II: Poisson counts with a mean of 2, 3 or 4", claims, figure)


def simulate(length, rng):
    """Eq. 44. The printed density of a is negative above ½, so it is read as a triangle."""
    a = rng.triangular(0, 0.5, 1, length)
    b = 2 * np.sin(np.arcsin(rng.random(length)) / 3)  # The inverse cdf of 3(1 − x²)/2.
    drive, output = b * rng.normal(size=length) + rng.random(length), [0.0]
    for gain, push in zip(a.tolist(), drive.tolist(), strict=True):
        output.append(gain * output[-1] + push)
    return np.array(output[1:])


def random_system():
    """Section 7, whose true distribution is taken from a long run."""
    long_run = simulate(1_000_000, np.random.default_rng(SEEDS))
    truth = np.bincount(EDGES.searchsorted(long_run), minlength=len(EDGES) + 1) / len(long_run)
    series = [simulate(READINGS, np.random.default_rng(seed)) for seed in range(SEEDS)]
    runs = np.array([trajectory(densio.Markov(edges=EDGES), readings) for readings in series])
    error = np.log(np.linalg.norm(runs - truth, axis=-1)).mean(axis=0)
    longer = densio.Markov(edges=EDGES)
    longer.update(simulate(100 * READINGS, np.random.default_rng(SEEDS + 1)))
    late_error = np.log(np.linalg.norm(longer.chain().probabilities - truth))

    figure, (data, paths, decay) = panels(3)
    data.plot(series[0], linewidth=0.6)
    data.set(title="The output (Fig. 11)", xlabel="k")
    for state in range(5, 9):
        label = f"({EDGES[state - 1]}, {EDGES[state]}]"
        (line,) = paths.plot(runs[0, :, state], linewidth=0.8, label=label)
        paths.axhline(truth[state], color=line.get_color(), linestyle=":")
    paths.set(title="State probabilities, truth dotted (Fig. 12)", xlabel="k")
    paths.legend()
    decay.plot(error)
    decay.set(title="log ‖P(k) − truth‖ (as Fig. 13)", xlabel="k")
    claims = [
        Claim(
            "The logarithmic error falls steadily (eq. 47)",
            "shown in a plot, against a Dirichlet-process estimator",
            f"against the truth: {error[9]:.1f}, {error[99]:.1f} and {error[-1]:.1f} at "
            f"k = 10, 100 and 1000 ({SEEDS} seeds)",
            error[9] > error[99] > error[-1],
        ),
        Claim(
            "The probabilities do not settle, because the system is nonstationary",
            "said of most curves in Fig. 12",
            f"they settle: the log error is {late_error:.1f} at k = 100,000. The truth has mean "
            f"{long_run.mean():.2f} and variance {long_run.var():.3f}",
            late_error > error[-1] - 1,
        ),
        Claim(
            "The estimate approaches that of the Dirichlet-process method",
            "Fig. 13",
            "not run: the paper gives none of that method's settings",
            None,
        ),
    ]
    return Example("DBN section 7: a first-order system with random coefficients", claims, figure)
