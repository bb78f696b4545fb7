"""What each part of `densio.Adaptive` is worth: one-step scores with that part taken out.

A part is taken out by overriding names in its module. numba freezes those into compiled code, so
each variant runs in a fresh process with an empty cache.
"""

import importlib
import multiprocessing
import os
import tempfile

import numpy as np
from scipy import stats

from benchmarks import forecast
from densio.numerics.jit import jit_inline
from densio.online.adaptive import switch


def without(expert):
    """An override under which the switch never picks this expert."""
    predict, kept = switch.predict, tuple(float(k != expert) for k in range(switch.EXPERTS))

    @jit_inline
    def predict_without(record, allowed):
        a, b, c, d = allowed
        predict(record, (a * kept[0], b * kept[1], c * kept[2], d * kept[3]))

    return {"switch.predict": predict_without}


VARIANTS = {
    "Full": {},
    "No RESIDUAL": without(switch.RESIDUAL),
    "No LEVEL": without(switch.LEVEL),
    "No WALK": without(switch.WALK),
    "No REPEAT": without(switch.REPEAT),
    "No cycle": {"period.MIN_PEAK_SIGMAS": 1e9, "period.MAX_DIP_SHARE": 0.0},
    "Equal, fixed weights": {"switch.PRIOR_WEIGHT": 1e9, "switch.USAGE_RATE": 0.0},
    "One rate for the scale": {"errors.RATES": (0.06, 0.06, 0.06)},
    "No recalibration": {"calibration.PRIOR_WEIGHT": 1e12},
}


def scores(variant, series):
    for name, value in VARIANTS[variant].items():
        module_name, constant = name.split(".")
        module = importlib.import_module(f"densio.online.adaptive.{module_name}")
        getattr(module, constant)  # Fails if the constant has been renamed.
        setattr(module, constant, value)
    rows = []
    for x in series:
        probes, widths = forecast.probes_around(x)
        rows.append(forecast.score(forecast.adaptive(x, probes), widths))
    return np.array(rows)


def scores_in_fresh_process(variant, series):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(scores, (variant, series))


def main():
    series, full = list(forecast.chosen_series(__doc__).values()), None
    print(f"{'':24} CRPS ÷ full   at worst   90% coverage error")
    for variant in VARIANTS:
        crps, held_90, _ = scores_in_fresh_process(variant, series).T
        full = crps if full is None else full
        ratios, miss = crps / full, 100 * np.abs(held_90 - 0.9).mean()
        print(f"{variant:24} {stats.gmean(ratios):11.3f} {ratios.max():10.2f} {miss:20.2f}")


if __name__ == "__main__":
    main()
