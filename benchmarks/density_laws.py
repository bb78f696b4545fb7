"""Known densities for `benchmarks.density`, and the integrated squared error against them."""

import numpy as np
from scipy import stats


class Mixture:
    """Weighted scipy laws, with a quadrature grid that is refined at every edge of a support."""

    def __init__(self, *parts):
        weights, self.laws = zip(*parts, strict=True)
        self.weights = np.array(weights) / sum(weights)
        low = min(law.ppf(1e-4) for law in self.laws)
        high = max(law.ppf(1 - 1e-4) for law in self.laws)
        span = high - low
        near = span * np.geomspace(1e-9, 1e-2, 100)
        ends = [end for law in self.laws for end in law.support() if np.isfinite(end)]
        edges = [np.linspace(low - span / 4, high + span / 4, 6001)]
        edges += [law.ppf(np.linspace(0.002, 0.998, 120)) for law in self.laws]
        edges += [np.concatenate((end - near, [end], end + near)) for end in ends]
        edges = np.unique(np.concatenate(edges))
        self.grid, self.widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        self.truth = self.weights @ [law.pdf(self.grid) for law in self.laws]

    def sample(self, size, rng):
        sizes = zip(self.laws, rng.multinomial(size, self.weights), strict=True)
        return rng.permutation(np.concatenate([law.rvs(n, random_state=rng) for law, n in sizes]))

    def squared_error(self, pdf):
        return (pdf(self.grid) - self.truth) ** 2 @ self.widths


def normals(*rows):
    return Mixture(*((weight, stats.norm(mean, std)) for weight, mean, std in rows))


def alone(**laws):
    return {name: Mixture((1, law)) for name, law in laws.items()}


def classic():
    """Marron and Wand's 15 normal mixtures, four other laws, and the MLP paper's eq. 17."""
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
        "eq17": Mixture(*((1, law) for law in eq17)),
    }


def smooth():
    """Smooth, skewed and bounded laws, none a normal mixture, and kept out of the tuning.

    The exception is the charge for samples of under 100 values, which acts at no size run here.
    """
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
