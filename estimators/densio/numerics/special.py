"""Special functions that vectorise in compiled loops, as calls of libm do not."""

from densio.numerics.jit import jit_simd

EXP_LIMIT = 60.0
"""`exp` clips its argument to within this distance of 0."""


@jit_simd
def exp(x: float) -> float:
    """eˣ = (e^(x/256))²⁵⁶ to seven digits, by Taylor's series."""
    y = min(max(x, -EXP_LIMIT), EXP_LIMIT) * (1 / 256)
    high_terms = 1 / 24 + y * (1 / 120 + y * (1 / 720 + y * (1 / 5040)))
    y = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * high_terms)))
    for _ in range(8):
        y *= y
    return y


@jit_simd
def mills_ratio(z: float) -> float:
    """The normal tail over the normal density, for z ≥ 0 (Abramowitz and Stegun, 26.2.17)."""
    t = 1 / (1 + 0.2316419 * z)
    return t * (
        0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
    )
