"""What each part of `densio.Adaptive` is worth: one-step scores with that part taken out.

A part is taken out by overriding its module's constants. numba freezes constants into compiled
code, so each variant runs in a fresh process with an empty cache.
"""

import importlib
import multiprocessing
import os
import tempfile

import numpy as np
from scipy import stats

from benchmarks import forecast

VARIANTS = {
    "Full": {},
    "No RESIDUAL": {"switch.ENABLED": (1.0, 1.0, 0.0, 1.0)},
    "No LEVEL": {"switch.ENABLED": (1.0, 0.0, 1.0, 1.0)},
    "No STEP": {"switch.ENABLED": (1.0, 1.0, 1.0, 0.0)},
    "No REPEAT": {"switch.ENABLED": (0.0, 1.0, 1.0, 1.0)},
    "No cycle": {"period.SIGNIFICANT": 1e9, "period.MOST_NOISE": 0.0},
    "Equal, fixed weights": {"switch.PRIOR_WEIGHT": 1e9, "switch.USAGE_RATE": 0.0},
    "One rate for the scale": {"errors.RATES": (0.06, 0.06, 0.06)},
    "No recalibration": {"calibration.PRIOR_WEIGHT": 1e12},
}


def scores(overrides, series):
    for name, value in overrides.items():
        module_name, constant = name.split(".")
        module = importlib.import_module(f"densio.online.adaptive.{module_name}")
        getattr(module, constant)  # Fails if the constant has been renamed.
        setattr(module, constant, value)
    rows = []
    for x in series:
        probes, widths = forecast.probes_around(x)
        rows.append(forecast.score(forecast.adaptive(x, probes), widths))
    return np.array(rows)


def scores_in_fresh_process(overrides, series):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(scores, (overrides, series))


def main():
    series, full = list(forecast.chosen_series(__doc__).values()), None
    print(f"{'':24} CRPS ÷ full   at worst   90% coverage error")
    for name, overrides in VARIANTS.items():
        crps, held_90, _ = scores_in_fresh_process(overrides, series).T
        full = crps if full is None else full
        ratios, miss = crps / full, 100 * np.abs(held_90 - 0.9).mean()
        print(
            f"{name:24} {stats.gmean(ratios):11.3f} {ratios.max():10.2f} {miss:20.2f}", flush=True
        )


if __name__ == "__main__":
    main()
