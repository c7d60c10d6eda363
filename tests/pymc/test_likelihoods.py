"""Each likelihood family, against quadrature and a Fisher information summed over outcomes.

In each model η = alpha + beta × x, with x not centred, and one more parameter k where the family
has one. At the null all rows are alike, so the unit information is that of η times var(x).
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

from ..helpers import (
    assert_close,
    assert_matches,
    run,
)
from ..reference import exact

expit, exp = special.expit, np.exp
REAL = np.linspace(-40, 40, 4001)
POSITIVE, UNIT = np.exp(np.linspace(-14, 6, 1500)), expit(np.linspace(-25, 25, 1500))
COUNTS = np.arange(150)


def three_classes(eta, k):
    return special.log_softmax(np.stack(np.broadcast_arrays(0 * eta, eta, k), axis=-1), axis=-1)


def pick(log_p, y):
    return (log_p * (np.asarray(y)[..., None] == np.arange(3))).sum(axis=-1)


def ordinal(y, eta, k):
    below = [0, expit(-eta), expit(exp(k) - eta), 1]
    return pick(np.log(np.diff(np.stack(np.broadcast_arrays(*below), axis=-1))), y)


def softmax(eta, k):
    return pm.math.softmax(pt.stack([0 * eta, eta, k + 0 * eta], axis=1), axis=1)


# name: (outcomes, log density in SciPy, the same in PyMC)
FAMILIES = {
    "StudentT": (
        REAL,
        lambda y, e, k: stats.t.logpdf(y, 4, e, exp(k)),
        lambda e, k, y: pm.StudentT("y", nu=4, mu=e, sigma=pt.exp(k), observed=y),
    ),
    "Laplace": (
        REAL,
        lambda y, e, k: stats.laplace.logpdf(y, e, exp(k)),
        lambda e, k, y: pm.Laplace("y", e, pt.exp(k), observed=y),
    ),
    "probit": (
        COUNTS[:2],
        lambda y, e, k: special.log_ndtr((2 * y - 1) * e) + 0 * k,
        lambda e, k, y: pm.Bernoulli("y", pm.math.invprobit(e), observed=y),
    ),
    "NegativeBinomial": (
        COUNTS,
        lambda y, e, k: stats.nbinom.logpmf(y, exp(k + 1), expit(k + 1 - e)),
        lambda e, k, y: pm.NegativeBinomial("y", mu=pt.exp(e), alpha=pt.exp(k + 1), observed=y),
    ),
    "Gamma": (
        POSITIVE,
        lambda y, e, k: stats.gamma.logpdf(y, exp(k + 1), scale=exp(e - k - 1)),
        lambda e, k, y: pm.Gamma("y", pt.exp(k + 1), pt.exp(k + 1 - e), observed=y),
    ),
    "Beta": (
        UNIT,
        lambda y, e, k: stats.beta.logpdf(y, expit(e) * exp(k + 2), expit(-e) * exp(k + 2)),
        lambda e, k, y: pm.Beta("y", mu=pt.sigmoid(e), nu=pt.exp(k + 2), observed=y),
    ),
    "LogNormal": (
        POSITIVE,
        lambda y, e, k: stats.lognorm.logpdf(y, exp(k - 1), scale=exp(e)),
        lambda e, k, y: pm.LogNormal("y", e, pt.exp(k - 1), observed=y),
    ),
    "Weibull": (
        POSITIVE,
        lambda y, e, k: stats.weibull_min.logpdf(y, exp(k + 0.5), scale=exp(e)),
        lambda e, k, y: pm.Weibull("y", pt.exp(k + 0.5), pt.exp(e), observed=y),
    ),
    "Categorical": (
        COUNTS[:3],
        lambda y, e, k: pick(three_classes(e, k), y),
        lambda e, k, y: pm.Categorical("y", softmax(e, k), observed=y),
    ),
    "Multinomial": (
        COUNTS[:3],
        lambda y, e, k: pick(three_classes(e, k), y),
        lambda e, k, y: pm.Multinomial(
            "y",
            2,
            softmax(e, k)[::2],
            observed=np.eye(3, dtype=int)[y].reshape(-1, 2, 3).sum(axis=1),
        ),
    ),
    "ordinal": (
        COUNTS[:3],
        ordinal,
        lambda e, k, y: pm.OrderedLogistic(
            "y", e, pt.stack([0, pt.exp(k)]), observed=y, compute_p=False
        ),
    ),
    "zero-inflated": (
        COUNTS,
        lambda y, e, k: np.log(
            expit(-k) * (y == 0) + expit(k) * stats.poisson.pmf(y, exp(e + 1)) + 1e-300
        ),
        lambda e, k, y: pm.ZeroInflatedPoisson("y", pt.sigmoid(k), pt.exp(e + 1), observed=y),
    ),
    "truncated": (
        POSITIVE,
        lambda y, e, k: stats.norm.logpdf(y, e + 2) - special.log_ndtr(e + 2) + 0 * k,
        lambda e, k, y: pm.Truncated("y", pm.Normal.dist(e + 2, 1), lower=0, observed=y),
    ),
    "truncated counts": (
        COUNTS[1:],
        lambda y, e, k: stats.poisson.logpmf(y, exp(e)) - np.log(-np.expm1(-exp(e))) + 0 * k,
        lambda e, k, y: pm.Truncated("y", pm.Poisson.dist(pt.exp(e)), lower=1, observed=y),
    ),
    "censored": (
        np.r_[0, POSITIVE],
        lambda y, e, k: np.where(
            y > 0, stats.norm.logpdf(y, e, exp(k)), special.log_ndtr(-e / exp(k))
        ),
        lambda e, k, y: pm.Censored(
            "y", pm.Normal.dist(e, pt.exp(k)), lower=0, upper=None, observed=y
        ),
    ),
    "mixture": (
        REAL,
        lambda y, e, k: np.logaddexp(
            special.log_expit(k) + stats.norm.logpdf(y, e),
            special.log_expit(-k) + stats.norm.logpdf(y, -4),
        ),
        lambda e, k, y: pm.NormalMixture(
            "y", pt.sigmoid(pt.stack([k, -k])), pt.stack([e, 0 * e - 4], axis=1), 1, observed=y
        ),
    ),
    "non-linear mean": (
        REAL,
        lambda y, e, k: stats.norm.logpdf(y, np.sinh(e), exp(k)),
        lambda e, k, y: pm.Normal("y", pt.sinh(e), pt.exp(k), observed=y),
    ),
    "scale": (
        REAL,
        lambda y, e, k: stats.norm.logpdf(y, k, exp(e)),
        lambda e, k, y: pm.Normal("y", k, pt.exp(e), observed=y),
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_family(family):
    outcomes, logpdf, observe = FAMILIES[family]
    widths = np.gradient(outcomes) if outcomes.dtype == float else np.ones(len(outcomes))
    if family == "censored":
        widths[0] = 1
    rng = np.random.default_rng(3)
    x = np.repeat(rng.normal(size=75), 2) + 4
    chances = np.exp(logpdf(outcomes, 0.3 + 0.2 * (x[:, None] - 4), 0.2)) * widths
    y = np.array([rng.choice(outcomes, p=p / p.sum()) for p in chances])
    with pm.Model() as model:
        observe(pm.Normal("alpha", 0, 30) + pm.Normal("beta", 0, 30) * x, pm.Normal("k"), y)

    def log_joint(p):
        slope = p[:, 2:] if p.shape[1] == 3 else 0 * p[:, :1]
        alpha = p[:, :1] - 4 * slope
        prior = stats.norm.logpdf(p[:, 1]) + stats.norm.logpdf(np.c_[alpha, p[:, 2:]], 0, 30).sum(
            axis=1
        )
        with np.errstate(all="ignore"):
            return (
                np.nan_to_num(logpdf(y, alpha + slope * x, p[:, 1:2]).sum(axis=1), nan=-1e9) + prior
            )

    (nodes, log_w0), (_, log_w1) = (
        exact.weighted_nodes(log_joint, np.full(d, 0.1), 21 if family == "Laplace" else 11)
        for d in (2, 3)
    )
    eta, k = nodes[:, :1], nodes[:, 1:]
    score = (logpdf(outcomes, eta + 1e-5, k) - logpdf(outcomes, eta - 1e-5, k)) / 2e-5
    information = (np.exp(logpdf(outcomes, eta, k)) * widths * score**2).sum(axis=1)
    log_c = np.log(30) + 0.5 * np.log(information * x.var())
    assert_matches(run("beta", model), exact.evidence(log_w0, log_w1, log_c))


def test_multivariate_normal_rows():
    rng, covariance = np.random.default_rng(0), np.array([[1, 0.6], [0.6, 2]])
    y = rng.multivariate_normal([0.2, 0.1], covariance, 40)
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mu", 0, 20, shape=2), covariance, observed=y)
    density = stats.multivariate_normal.logpdf
    value = density(y.mean(axis=0), cov=covariance / 40) - density(
        y.mean(axis=0), cov=covariance / 40 + 400 * np.eye(2)
    )
    log_c = 2 * np.log(20) - 0.5 * np.linalg.slogdet(covariance)[1]
    assert_matches(run("mu", model), {"log_bf01": value, "log_ndc01": value - log_c})


def test_a_nuisance_mixture_prior_gives_its_expected_information():
    rng, n = np.random.default_rng(2), 60
    z = rng.normal(size=n)
    x, y = z + rng.normal(size=n), 0.3 * z + rng.normal(size=n)
    with pm.Model() as model:
        other = pm.NormalMixture("other", [0.5, 0.5], 0, [0.15, 2])
        pm.Normal("y", pm.Normal("beta", 0, 5) * x + other * z, 1, observed=y)
    grid, step = np.linspace(-12, 12, 48001, retstep=True)
    prior = stats.norm.pdf(grid[:, None], 0, [0.15, 2]).mean(axis=1)
    expected = (np.gradient(prior, step) ** 2 / prior).sum() * step
    follow = -(x @ z) / (z @ z + expected)
    data, own = ((x + follow * z) ** 2).sum(), follow**2 * expected
    unit = (data + own) ** 2 / (n * data + own)
    result = run("beta", model)
    assert_close(result.log_bf01 - result.log_ndc01, result.mcse, np.log(5 * unit**0.5))
