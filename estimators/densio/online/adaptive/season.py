"""The stream's cycle: its period, and the typical reading at each phase."""

import numpy as np

from densio.arrays import Floats, Ints
from densio.compiled import kernel, leaf
from densio.online.adaptive.history import RECENT
from densio.online.adaptive.numeric import Record, clip, record

LONGEST = 1536
SHORTEST = 5
PROFILE_RATE = 0.2
GATE = 1.0
WAVE_CLIP = 3.0
ACF_KEEP = 0.9998
SIGNIFICANT = 4.5
SWITCH_MARGIN = 1.1
RATES = (0.3, 0.06, 0.01)

SEASON = record(
    ("period", np.int64),
    ("phase", np.int64),  # of the next reading
    ("age", np.int64),
    ("head", np.int64),
    ("origin", np.float64),
    ("unit", np.float64),
    ("behind", np.float64, 3),
    ("means", np.float64, 3),
    ("wave", np.int8, 2 * LONGEST),
    ("acf", np.float32, LONGEST),
    ("profile", np.float32, LONGEST),
)


@leaf
def listen(season: Record, z: float) -> None:
    head = season.head = season.head - 1 if season.head else LONGEST - 1
    z = clip(z, WAVE_CLIP)
    season.wave[head] = season.wave[head + LONGEST] = np.int8(np.rint(z * 127 / WAVE_CLIP))
    if abs(z) > GATE:
        wave, factor = season.wave[head:], np.float32(z)
        for lag in range(LONGEST):
            season.acf[lag] += factor * np.float32(wave[lag])


@leaf
def advance(season: Record, value: float, learn: bool) -> None:
    if season.period:
        expected = season.profile[season.phase]
        if learn:
            season.age += 1
            rate = max(PROFILE_RATE, 1 / (1 + (season.age - 1) // season.period))
            season.profile[season.phase] += rate * (
                clip((value - season.origin) / season.unit, 1e6) - expected
            )
        season.behind[2], season.behind[1], season.behind[0] = (
            season.behind[1],
            season.behind[0],
            expected,
        )
        for k in range(3):
            season.means[k] += RATES[k] * (expected - season.means[k])
        season.phase = season.phase + 1 if season.phase + 1 < season.period else 0


@leaf
def describe(season: Record, limit: float, last: float, features: Floats) -> None:
    unit, now = season.unit, season.behind[0]
    ahead = season.profile[season.phase]
    after = season.profile[(season.phase + 1) % season.period]
    later = season.profile[(season.phase + 2) % season.period]
    features[0] = clip(unit * (ahead - now), limit)
    features[1] = clip(unit * (after - ahead), limit)
    features[2] = clip(unit * (later - ahead), limit)
    features[3] = clip(unit * (season.behind[1] - now), limit)
    features[4] = clip(unit * (season.means[0] - now), limit)
    features[5] = clip(unit * (season.means[1] - now), limit)
    features[6] = clip(unit * (season.behind[2] - now), limit)
    features[7] = clip(season.origin + unit * ahead - last, limit)


@kernel
def review(
    season: Record, values: Floats, skipped: Ints, seen: int, elapsed: int, span: float
) -> None:
    acf, best = season.acf, SHORTEST
    top = min(LONGEST, seen)
    for lag in range(SHORTEST, top):
        if acf[lag] > acf[best]:
            best = lag
    if acf[best] > SIGNIFICANT * acf[0] / np.sqrt(min(seen, 2 / (1 - ACF_KEEP))) and (
        season.period == 0 or acf[best] > SWITCH_MARGIN * acf[season.period]
    ):
        season.period, season.phase, season.age = best, 0, 0
        season.origin, season.unit = values[-1], max(span, 1e-300)
        for p in range(best):
            season.profile[p] = 0
        for t in range(len(values)):
            season.phase = (season.phase + skipped[t]) % best
            advance(season, values[t], True)
    keep = np.float32(ACF_KEEP**elapsed)
    for lag in range(LONGEST):
        acf[lag] *= keep
