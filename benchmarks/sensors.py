"""How `Adaptive` and `Empirical` read real sensors: codes, readings that hold, and usual levels.

The real series are those of a folder with series/office_occupancy.csv, series/pump_skab.csv,
series/nab/*.csv and timed/*.csv.gz. Every third, by name, was kept aside during the design.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import densio

CODES = (-999.0, -9999.0, 65535.0, -7777.0)
"""The last is no maker's convention."""

CODE_SHARE = 0.01

POLLS = 20


def real_series(folder):
    """Each numeric column, without its missing rows."""
    paths = [*folder.glob("series/nab/*.csv"), *folder.glob("timed/*.csv.gz")]
    tables = {path.name.split(".")[0]: pd.read_csv(path, index_col=0) for path in paths}
    tables["office"] = pd.read_csv(folder / "series/office_occupancy.csv").set_index("date")
    tables["pump"] = pd.read_csv(folder / "series/pump_skab.csv", sep=";", index_col=0)
    found = {}
    for name, table in sorted(tables.items()):
        unit = "s" if table.index.dtype.kind in "if" else None
        table.index = pd.to_datetime(table.index, unit=unit, utc=True)
        for column, series in table.select_dtypes("number").items():
            found[f"{name}/{column}"] = series.dropna().astype(float).sort_index(kind="stable")
    return found


def polls(series):
    """The model at evenly spaced readings of the last two thirds, and the readings so far."""
    model, seen = densio.Adaptive(), 0
    for end in np.linspace(len(series) / 3, len(series), POLLS).astype(int):
        model.update(series.iloc[seen:end])
        yield model, (seen := end)


def distance(found, values, step):
    """Kolmogorov-Smirnov, halfway between the levels of rounded values."""
    levels, counts = np.unique(values, return_counts=True)
    return np.abs(found.cdf(levels + step / 2) - counts.cumsum() / len(values)).max()


def error_on_change(series):
    """Of the pdf of the series sent only when it changes by a tenth of its range, on its span."""
    step = np.ptp(series.quantile([0.01, 0.99])) / 10 or 1
    coarse = (series / step).round() * step
    gaps = series.index.to_series().diff().dropna()
    if gaps.max() > 4 * gaps.median():  # What it was during its own outages is unknown.
        return {}
    sent = coarse[coarse.diff() != 0]
    model = densio.Adaptive()
    model.update(sent)
    start, end = pd.to_datetime(model.span, unit="s", utc=True)
    by_count = densio.Empirical(sent.to_numpy(), discrete=True)
    return {
        "on change: current()": distance(model.current(), coarse[start:end].to_numpy(), step),
        "on change: Empirical": distance(densio.Empirical(sent), coarse[:end].to_numpy(), step),
        "on change: by count": distance(by_count, coarse[:end].to_numpy(), step),
    }


def measure(series, rng):
    values, held, codes = series.to_numpy(), [], set()
    for model, seen in polls(series):
        low, high = model.current().interval(0.95)
        week = values[series.index.searchsorted(series.index[seen - 1] - pd.Timedelta("7D")) : seen]
        held.append(np.mean((low <= week) & (week <= high)))
        codes |= set(model.codes)
    planted = []
    for code in CODES:
        spoiled = series.mask(rng.random(len(series)) < CODE_SHARE, code)
        if np.ptp(values) * 3 < np.abs(values - code).min():
            (model := densio.Adaptive()).update(spoiled)
            planted.append(code in model.codes and code in densio.Empirical(spoiled).codes)
    timed, untimed = densio.Empirical(series), densio.Empirical(values)
    return {
        "95% interval's share of its week": np.mean(held),
        "polls where it holds under half": np.mean(np.array(held) < 0.5),
        "false codes": len(codes | set(timed.codes)),
        "planted codes found": np.mean(planted) if planted else np.nan,
        "taken to hold": float(abs(timed.mean() - untimed.mean()) > 1e-9 * untimed.std()),
        **error_on_change(series),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--aside", action="store_true", help="the series that were kept aside")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    table = pd.DataFrame({
        name: measure(series, rng)
        for k, (name, series) in enumerate(real_series(options.folder).items())
        if (k % 3 == 1) == options.aside
    }).T  # fmt: skip
    print(table.round(2).to_string(header=False), table.mean().round(3).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
