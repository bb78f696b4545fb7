"""Known densities for `benchmarks.density`, and the integrated squared error against them."""

import numpy as np
from scipy import stats


class Mixture:
    """Weighted scipy distributions, with a quadrature grid refined at each end of a support."""

    def __init__(self, *parts):
        weights, self.components = zip(*parts, strict=True)
        self.weights = np.array(weights) / sum(weights)
        low = min(each.ppf(1e-4) for each in self.components)
        high = max(each.ppf(1 - 1e-4) for each in self.components)
        span = high - low
        near = span * np.geomspace(1e-9, 1e-2, 100)
        ends = [end for each in self.components for end in each.support() if np.isfinite(end)]
        edges = [np.linspace(low - span / 4, high + span / 4, 6001)]
        edges += [each.ppf(np.linspace(0.002, 0.998, 120)) for each in self.components]
        edges += [np.concatenate((end - near, [end], end + near)) for end in ends]
        edges = np.unique(np.concatenate(edges))
        self.grid, self.widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        self.truth = self.weights @ [each.pdf(self.grid) for each in self.components]

    def sample(self, size, rng):
        sizes = zip(self.components, rng.multinomial(size, self.weights), strict=True)
        return rng.permutation(np.concatenate([each.rvs(n, random_state=rng) for each, n in sizes]))

    def squared_error(self, pdf):
        return (pdf(self.grid) - self.truth) ** 2 @ self.widths


def normals(*rows):
    return Mixture(*((weight, stats.norm(mean, std)) for weight, mean, std in rows))


def alone(**distributions):
    return {name: Mixture((1, each)) for name, each in distributions.items()}


HELD_OUT = {
    "johnson_su": stats.johnsonsu(1, 1.5),
    "johnson_sb": stats.johnsonsb(0.5, 0.7),
    "burr_xii": stats.burr12(3, 1.5),
    "birnbaum_saunders": stats.fatiguelife(0.8),
    "ex_gaussian": stats.exponnorm(3),
    "rice": stats.rice(1.5),
    "von_mises": stats.vonmises_line(1.5),
    "argus": stats.argus(1.5),
    "crystal_ball": stats.crystalball(1, 6),
    "asymmetric_laplace": stats.laplace_asymmetric(2),
    "double_weibull": stats.dweibull(1.6),
    "bradford": stats.bradford(5),
}
"""Chosen after all tuning, and before any result was seen. Never tune on these."""


def held_out():
    return alone(**HELD_OUT)


def tuned():
    """Marron and Wand's 15 normal mixtures, four others, and the MLP paper's eq. 17."""
    pair = (-1, 2 / 3), (1, 2 / 3)
    mixtures = [
        [(1, 0, 1)],
        [(0.2, 0, 1), (0.2, 0.5, 2 / 3), (0.6, 13 / 12, 5 / 9)],
        [(1, 3 * ((2 / 3) ** k - 1), (2 / 3) ** k) for k in range(8)],
        [(2, 0, 1), (1, 0, 0.1)],
        [(0.1, 0, 1), (0.9, 0, 0.1)],
        [(1, *mode) for mode in pair],
        [(1, -1.5, 0.5), (1, 1.5, 0.5)],
        [(3, 0, 1), (1, 1.5, 1 / 3)],
        [(0.45, -1.2, 0.6), (0.45, 1.2, 0.6), (0.1, 0, 0.25)],
        [(0.5, 0, 1)] + [(0.1, k / 2 - 1, 0.1) for k in range(5)],
        [(0.49, *mode) for mode in pair] + [(1 / 350, (k - 3) / 2, 0.01) for k in range(7)],
        [(0.5, 0, 1)] + [(2.0 ** (1 - k) / 31, k + 0.5, 2.0**-k / 10) for k in range(-2, 3)],
        [(0.46, *mode) for mode in pair]
        + [(1 / 300, -k / 2, 0.01) for k in (1, 2, 3)]
        + [(7 / 300, k / 2, 0.07) for k in (1, 2, 3)],
        [(2.0 ** (5 - k) / 63, (65 - 96 / 2**k) / 21, 32 / 63 / 2**k) for k in range(6)],
        [(2 / 7, (12 * k - 15) / 7, 2 / 7) for k in range(3)]
        + [(1 / 21, 2 * k / 7, 1 / 21) for k in (8, 9, 10)],
    ]
    eq17 = stats.uniform(-2, 1), stats.norm(-7, 0.5), stats.uniform(1, 1), stats.norm(7, 0.5)
    return {
        **{f"marron_wand_{i}": normals(*rows) for i, rows in enumerate(mixtures, start=1)},
        **alone(uniform=stats.uniform(-4, 2), exponential=stats.expon()),
        **alone(lognormal=stats.lognorm(1), student=stats.t(3)),
        "eq17": Mixture(*((1, each) for each in eq17)),
    }


def development():
    """Smooth, skewed and bounded. No penalty was fitted to these, but they guided the design."""
    return {
        **alone(
            chi_square_8=stats.chi2(8),
            maxwell=stats.maxwell(),
            weibull_2_5=stats.weibull_min(2.5),
            inverse_gaussian=stats.invgauss(0.5),
            f_8_20=stats.f(8, 20),
            log_gamma=stats.loggamma(2),
            moyal=stats.moyal(),
            hyperbolic_secant=stats.hypsecant(),
            student_6=stats.t(6),
            beta_3_3=stats.beta(3, 3),
            beta_4_1_5=stats.beta(4, 1.5),
            trapezoid=stats.trapezoid(0.2, 0.6),
            truncated_normal=stats.truncnorm(-1, 2),
            gompertz=stats.gompertz(0.3),
        ),
        "two_gumbels": Mixture((2, stats.gumbel_r()), (1, stats.gumbel_l(7, 0.7))),
    }
