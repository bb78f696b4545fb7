"""Laws of several columns. From (rng, rows, columns), each gives rows and their log density."""

import numpy as np
from scipy import special, stats

normal = stats.norm.logpdf


def rotated(rows):
    """So that no structure lies along the columns."""
    d = rows.shape[1]
    return rows if d == 2 else rows @ stats.ortho_group.rvs(d, random_state=1)


def banded(d):
    return 0.7 ** np.abs(np.arange(d)[:, None] - np.arange(d))


def drawn_from(law, rng, n):
    rows = law.rvs(n, rng)
    return rows, law.logpdf(rows)


def equal_mixture(laws, rng, n):
    choices = np.array([law.rvs(n, rng) for law in laws])
    rows = choices[rng.integers(len(laws), size=n), np.arange(n)]
    return rows, special.logsumexp([law.logpdf(rows) for law in laws], 0, b=1 / len(laws))


def with_margins(levels, log_copula, margins):
    margins = (margins * 4)[: levels.shape[1]]
    columns = [margin.ppf(u) for margin, u in zip(margins, levels.T, strict=True)]
    logs = sum(margin.logpdf(x) for margin, x in zip(margins, columns, strict=True))
    return np.column_stack(columns), log_copula + logs


def gaussian(rng, n, d):
    return drawn_from(stats.multivariate_normal(cov=banded(d)), rng, n)


def student(rng, n, d):
    return drawn_from(stats.multivariate_t(shape=banded(d), df=3), rng, n)


def bananas(rng, n, d):
    z = rng.normal(size=(n, d))
    rows = z.copy()
    rows[:, 1::2] = 0.4 * z[:, 1::2] + 0.7 * z[:, ::2] ** 2
    return rotated(rows), normal(z).sum(1) - d / 2 * np.log(0.4)


def rings(rng, n, d):
    radii = rng.choice([1, 2], n) + 0.12 * rng.normal(size=n)
    angles, rest = rng.uniform(0, 2 * np.pi, n), rng.normal(size=(n, d - 2))
    radial = np.logaddexp(normal(radii, 1, 0.12), normal(radii, 2, 0.12))
    rows = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), rest])
    return rotated(rows), radial - np.log(4 * np.pi * radii) + normal(rest).sum(1)


def clusters(rng, n, d):
    fixed, laws = np.random.default_rng(d), []
    for width in 1, 0.5, 0.2, 0.08, 0.03:
        centre, root = fixed.normal(size=d), fixed.normal(size=(d, 2 * d))
        laws.append(stats.multivariate_normal(centre, width**2 * root @ root.T / (2 * d)))
    return equal_mixture(laws, rng, n)


def clayton(rng, n, d, theta=1.5):
    levels = (1 + rng.exponential(size=(n, d)) / rng.gamma(1 / theta, size=(n, 1))) ** (-1 / theta)
    logs = np.log1p(theta * np.arange(d)).sum() - (1 + theta) * np.log(levels).sum(1)
    logs -= (d + 1 / theta) * np.log((levels**-theta).sum(1) - d + 1)
    margins = [stats.expon(), stats.beta(2, 5), stats.lognorm(1), stats.uniform()]
    return with_margins(levels, logs, margins)


def funnel(rng, n, d):
    z = rng.normal(size=(n, d))
    rows = np.column_stack([z[:, 0], z[:, 1:] * np.exp(0.75 * z[:, :1])])
    return rows, normal(z).sum(1) - (d - 1) * 0.75 * z[:, 0]


def oblique_edges(rng, n, d):
    laws = [stats.uniform(0, 3.5), stats.laplace(), stats.expon(), stats.gamma(3, scale=0.6)]
    sources, logs = zip(*(drawn_from(law, rng, n) for law in (laws * 2)[:d]), strict=True)
    return np.column_stack(sources) @ stats.ortho_group.rvs(d, random_state=2), sum(logs)


def sine_chain(rng, n, d):
    z = rng.normal(size=(n, d))
    rows = z.copy()
    for j in range(1, d):
        rows[:, j] = np.sin(2 * rows[:, j - 1]) + 0.35 * z[:, j]
    return rows, normal(z).sum(1) - (d - 1) * np.log(0.35)


def volatile_chain(rng, n, d):
    z = rng.normal(size=(n, d))
    rows, logs = z.copy(), normal(z).sum(1)
    for j in range(1, d):
        width = np.sqrt(0.2 + 0.6 * rows[:, j - 1] ** 2)
        rows[:, j], logs = 0.4 * rows[:, j - 1] + width * z[:, j], logs - np.log(width)
    return rows, logs


def skew_normal(rng, n, d):
    z, logs = gaussian(rng, n, d)
    slant = 4 * z.sum(1) / np.sqrt(d)
    signs = np.where(rng.normal(size=n) < slant, 1, -1)
    return z * signs[:, None], logs + np.log(2) + special.log_ndtr(signs * slant)


def normal_copula(rng, n, d):
    z, logs = gaussian(rng, n, d)
    margins = [stats.weibull_min(1.5), stats.dweibull(2), stats.gumbel_r(), stats.triang(0.2)]
    return with_margins(special.ndtr(z), logs - normal(z).sum(1), margins)


def simplex(rng, n, d):
    law = stats.dirichlet(np.linspace(1.5, 4, d + 1))
    shares = law.rvs(n, rng)
    return shares[:, :d], law.logpdf(shares.T)


def ball(rng, n, d):
    z = rng.normal(size=(n, d))
    rows = z / np.linalg.norm(z, axis=1, keepdims=True) * rng.random((n, 1)) ** (1 / d)
    return rows, np.full(n, special.gammaln(d / 2 + 1) - d / 2 * np.log(np.pi))


def regimes(rng, n, d):
    fixed = np.random.default_rng(d)
    laws = [
        stats.multivariate_t(3 * fixed.normal(size=d), width * banded(d), df)
        for width, df in [(1, 5), (0.1, 30), (0.4, 8)]
    ]
    return equal_mixture(laws, rng, n)


def load_curves(rng, n, d):
    """Powers of one load, read with noise."""
    loads, logs = drawn_from(stats.beta(2, 2), rng, n)
    noise = rng.normal(size=(n, d - 1))
    readings = loads[:, None] ** np.linspace(3, 0.5, d - 1) + 0.04 * noise
    return np.column_stack([loads, readings]), logs + normal(0.04 * noise, 0, 0.04).sum(1)


SUITES = {
    "tuned": [gaussian, student, bananas, rings, clusters, clayton, funnel, oblique_edges],
    "held_out": [
        sine_chain,
        volatile_chain,
        skew_normal,
        normal_copula,
        simplex,
        ball,
        regimes,
        load_curves,
    ],
}
