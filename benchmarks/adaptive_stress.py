"""`densio.Adaptive` on hard streams, against the forecast of one who knows the truth."""

import numpy as np

import densio

NORMAL_CRPS = 1 / np.sqrt(np.pi)
"""Of the true forecast, for standard normal noise."""

LEVELS = (np.arange(100) + 0.5) / 100


def crps_ratio(truth, rng, scored, steps=1):
    """CRPS on truth + noise over its last `scored` readings, relative to the best possible."""
    values, model, losses = truth + rng.normal(size=len(truth)), densio.Adaptive(), []
    for target in range(len(truth) - scored, len(truth)):
        model.update(values[model.count : target - steps + 1])
        misses = values[target] - model.forecast(steps).ppf(LEVELS)
        losses.append(2 * np.mean(misses * (LEVELS - (misses < 0))))
    return np.mean(losses) / NORMAL_CRPS


def far_mass_after_collapse(rng):
    model = densio.Adaptive()
    model.update(np.concatenate((rng.normal(0, 1000, 2000), rng.normal(size=50))))
    forecast = model.forecast()
    return forecast.cdf(-4) + forecast.sf(4)


def main():
    rng = np.random.default_rng(0)
    far = np.mean([far_mass_after_collapse(rng) for _ in range(200)])
    print(f"Mass beyond 4 sd, 50 readings after the noise shrinks 1000-fold: {far:.3f}")
    model = densio.Adaptive()
    model.update([0, 1] * 1000)
    print(f"Probability of the right value in a 0/1 alternation: {model.forecast().pmf(0):.3f}")

    t = np.arange(7 * 1440)
    pattern, sine = rng.normal(0, 5, 1440)[t % 1440], 5 * np.sin(2 * np.pi * t / 1440)
    cases = {
        "no signal": (0 * t, 2880, 1),
        "ramp, 1 sd a reading": (t, 2880, 1),
        "readings 50 to 1,050 after a shift of 1e9": (1e9 * (t >= len(t) - 1050), 1000, 1),
        "random pattern of 1,440, days 6 and 7": (pattern, 2880, 1),
        "sine of 1,440, days 6 and 7": (sine, 2880, 1),
        "the same, 720 steps ahead": (sine, 2880, 720),
    }
    print("CRPS ÷ the best possible")
    for name, (truth, scored, steps) in cases.items():
        print(f"  {name:44} {crps_ratio(truth, rng, scored, steps):.2f}")


if __name__ == "__main__":
    main()
