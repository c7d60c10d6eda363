"""No density's constant is assumed: it is shown here, or measured, or its number is refused."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile import Mode
from scipy import integrate, special, stats

import pymc_ndc as ndc
from pymc_ndc._pymc.node import families_in
from pymc_ndc._pymc.normalisers import TESTED

from ..helpers import (
    QUIET,
    assert_close,
    assert_matches,
    formula_2,
    normal_mean,
    posterior_trace,
    rough_trace,
    run,
    run_pair,
    with_z,
)

ORDERED = pm.distributions.transforms.ordered
Interval = pm.distributions.transforms.Interval
RING = np.roll(np.eye(6, dtype=int), 1, 0) + np.roll(np.eye(6, dtype=int), -1, 0)
COVARIANCE = np.array([[1, 0.4], [0.4, 2]])
REAL, POSITIVE = np.sinh(np.linspace(-12, 12, 4001)), np.exp(np.linspace(-14, 12, 3001))
UNIT = np.linspace(0, 1, 4001)[1:-1]
COUNTS, PAIRS = np.arange(200), np.array(list(product(range(5), repeat=2)))
SCALARS = {
    "Normal": (REAL, lambda d: d(1, 2)),
    "SkewNormal": (REAL, lambda d: d(mu=1, sigma=2, alpha=3)),
    "ExGaussian": (REAL / 1e3, lambda d: d(0, 1, nu=2)),
    "StudentT": (REAL, lambda d: d(3, mu=1, sigma=2)),
    "SkewStudentT": (REAL, lambda d: d(a=2, b=3, mu=1, sigma=2)),
    "Cauchy": (REAL, lambda d: d(1, 2)),
    "Laplace": (REAL, lambda d: d(1, 2)),
    "AsymmetricLaplace": (REAL, lambda d: d(kappa=2, mu=0, b=3)),
    "Logistic": (REAL, lambda d: d(1, 2)),
    "Gumbel": (REAL, lambda d: d(1, 2)),
    "Moyal": (REAL, lambda d: d(1, 2)),
    "HalfNormal": (POSITIVE, lambda d: d(2)),
    "LogNormal": (POSITIVE, lambda d: d(1, 2)),
    "TruncatedNormal": (POSITIVE, lambda d: d(1, 2, lower=0)),
    "HalfStudentT": (POSITIVE, lambda d: d(3, 2)),
    "HalfCauchy": (POSITIVE, lambda d: d(2)),
    "Exponential": (POSITIVE, lambda d: d(2)),
    "Gamma": (POSITIVE, lambda d: d(3, 2)),
    "InverseGamma": (POSITIVE, lambda d: d(3, 2)),
    "Weibull": (POSITIVE, lambda d: d(3, 2)),
    "Wald": (POSITIVE, lambda d: d(3, 2)),
    "Rice": (UNIT * 30, lambda d: d(3, 2)),
    "Pareto": (2 + POSITIVE, lambda d: d(3, 2)),
    "Uniform": (UNIT * 3, lambda d: d(0, 3)),
    "Triangular": (UNIT * 3, lambda d: d(0, 3, 1)),
    "Beta": (UNIT, lambda d: d(3, 2)),
    "Kumaraswamy": (UNIT, lambda d: d(3, 2)),
    "VonMises": (np.pi * (2 * UNIT - 1), lambda d: d(1, 2)),
    "Truncated": (1 + POSITIVE, lambda d: d(pm.Gamma.dist(3, 2), lower=1)),
    "Mixture": (REAL, lambda d: d([0.3, 0.7], [pm.Normal.dist(), pm.Laplace.dist(1, 2)])),
    "CustomDist": (
        POSITIVE,
        lambda d: d(1.0, dist=lambda mu, size: pt.exp(pm.Normal.dist(mu, size=size))),
    ),
    "Bernoulli": (COUNTS, lambda d: d(0.3)),
    "Binomial": (COUNTS, lambda d: d(9, 0.3)),
    "BetaBinomial": (COUNTS, lambda d: d(2, 3, 9)),
    "Poisson": (COUNTS, lambda d: d(3)),
    "NegativeBinomial": (COUNTS, lambda d: d(3, 2)),
    "Geometric": (COUNTS, lambda d: d(0.3)),
    "HyperGeometric": (COUNTS[:6], lambda d: d(20, 8, 5)),
    "DiscreteUniform": (COUNTS, lambda d: d(2, 7)),
    "DiscreteWeibull": (COUNTS[:20], lambda d: d(0.8, 1.3)),
    "Categorical": (COUNTS[:3], lambda d: d([0.2, 0.3, 0.5])),
    "Censored": (COUNTS, lambda d: d(pm.Poisson.dist(3), lower=1, upper=4)),
    "ZeroInflatedPoisson": (COUNTS, lambda d: d(0.3, 3)),
    "HurdleGamma": (np.r_[0, POSITIVE], lambda d: d(0.3, 3, 2)),
    "Multinomial": (PAIRS, lambda d: d(4, [0.3, 0.7])),
    "DirichletMultinomial": (PAIRS, lambda d: d(4, [2, 3])),
}
# Each is a prior here, with its default transform.
VECTORS = {
    "MvNormal": lambda d: d("x", [0, 1], COVARIANCE),
    "MvStudentT": lambda d: d("x", nu=9, mu=[0, 1], scale=COVARIANCE),
    "MatrixNormal": lambda d: d("x", np.zeros((2, 2)), rowcov=COVARIANCE, colcov=COVARIANCE),
    "KroneckerNormal": lambda d: d("x", np.zeros(4), covs=[COVARIANCE] * 2, sigma=0.5),
    "ZeroSumNormal": lambda d: d("x", 2, shape=(2, 3), n_zerosum_axes=2),
    "Dirichlet": lambda d: d("x", [2, 3, 4]),
    "StickBreakingWeights": lambda d: d("x", 2, 2),
    "GaussianRandomWalk": lambda d: d("x", 1, 2, init_dist=pm.Normal.dist(), steps=2),
    "AR": lambda d: d("x", [0.5], 2, init_dist=pm.Normal.dist(), steps=2),
}
# These lack a constant on some versions or on all, which is then measured.
MEASURED = {
    "LKJCorr": lambda d: d("x", n=3, eta=2),
    "LKJCholeskyCov": lambda d: d("x", n=4, eta=1, sd_dist=pm.LogNormal.dist(0, 0.3)),
    "LKJCholeskyCov ": lambda d: d(
        "x", n=2, eta=2, sd_dist=pm.Normal.dist(1, 0.7), initval=[1, 0, 1]
    ),
    "Normal": lambda d: d("x", [0, 1], transform=ORDERED),
    "Normal ": lambda d: d("x", transform=Interval(-1, 1)),
    "Uniform": lambda d: d("x", 0, 4, default_transform=Interval(0, 1), initval=0.5),
    "Uniform ": lambda d: d("x", pm.Normal("edge", 0, 0.5), 5),
    "VonMises": lambda d: d("x", 3, 1),
    "CAR": lambda d: d("x", np.zeros(6), RING, 0.5, pm.Gamma("tau", 20, 20)),
    "ICAR": lambda d: d("x", RING, sigma=2, zero_sum_stdev=0.1),
    "CustomDist": lambda d: d("x", logp=lambda x: -(pt.abs(x) ** 3), shape=20),
    "CustomDist ": lambda d: d("x", logp=lambda x: -((x**2).sum() ** 2) / 3 + 0 * x, shape=3),
    "CustomDist  ": lambda d: d(
        "x", logp=lambda p: -0.99 * pt.log(p * (1 - p)), default_transform=Interval(0, 1)
    ),
}


def log_marginal(model, near=None, trace=posterior_trace):
    return ndc.marginal_likelihood(trace(model, **near or {}), model=model, **QUIET)


@pytest.mark.parametrize("name", SCALARS)
def test_pymc_normalises(name):
    values, build = SCALARS[name]
    with np.errstate(all="ignore"):
        logs = pm.logp(build(getattr(pm, name).dist), values).eval(mode=Mode("py", None))
    heights, atom = np.nan_to_num(np.exp(logs)), int(name == "HurdleGamma")
    whole = values.dtype.kind == "i"
    mass = heights.sum() if whole else integrate.simpson(heights[atom:], x=values[atom:])
    assert mass + atom * heights[0] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("name", "prior"), [*VECTORS.items(), *MEASURED.items()])
def test_priors_integrate_to_one(name, prior):
    with pm.Model() as model:
        prior(getattr(pm, name.strip()))
        pm.Normal("y", observed=0.0)
    near = {"LKJCholeskyCov ": [1, 0, 1], "Uniform": 0.5, "CustomDist  ": 0.5}
    found = log_marginal(model, {"x": near[name]} if name in near else None)
    assert_close(found.log_value, found.mcse, stats.norm.logpdf(0))


def test_series_are_products_of_normal_densities():
    y, start, mode = np.array([0.3, -1.0]), pm.Normal.dist(), Mode("py", None)
    garch = pm.GARCH11.dist(omega=1, alpha_1=0.2, beta_1=0.3, initial_vol=2, steps=1)
    expected = stats.norm.logpdf(y, 0, [2, np.sqrt(1 + 0.2 * 0.09 + 0.3 * 4)]).sum()
    assert pm.logp(garch, y).eval(mode=mode) == pytest.approx(expected)
    sde = pm.EulerMaruyama.dist(0.25, lambda x, s: (-x, s), [3.0], init_dist=start, steps=1)
    expected = stats.norm.logpdf(y, [0, 0.225], [1, 1.5]).sum()
    assert pm.logp(sde, y).eval(mode=mode) == pytest.approx(expected)


def test_only_tested_families_are_trusted():
    shown = [families_in(build(getattr(pm, name).dist)) for name, (_, build) in SCALARS.items()]
    for name, build in VECTORS.items():
        with pm.Model():
            shown.append(families_in(build(getattr(pm, name))))
    # Which class pm.Beta uses depends on the version.
    others = {"GARCH11", "EulerMaruyama", *({"Beta", "BetaClipped"} - set().union(*shown))}
    # These have tests of their own: the helper, a marginalised variable, and missing data.
    assert (
        TESTED - set().union(*shown) <= {"UnitInformation", "Marginal", "PartialObserved"} | others
    )


def test_a_marginalised_variable():
    marginalize = pytest.importorskip("pymc_extras").marginalize
    y, time = np.array([4, 5, 3, 1, 0, 1]), np.arange(6)
    with pm.Model() as model:
        switch = pm.DiscreteUniform("switch", 0, 5)
        early, late = pm.Exponential("early", 1), pm.Exponential("late", 1)
        pm.Deterministic("change", late - early)
        pm.Poisson("y", pm.math.switch(switch >= time, early, late), observed=y)

    def log_poisson(counts, rate=1):
        total = counts.sum() + 1
        return special.gammaln(total) - total * np.log(len(counts) + rate)

    full = special.logsumexp([log_poisson(y[:k]) + log_poisson(y[k:]) for k in time + 1], b=1 / 6)
    model = marginalize(model, ["switch"])
    found = log_marginal(model)
    assert_close(found.log_value, found.mcse, full - special.gammaln(y + 1).sum())
    assert_matches(run("change", model), {"log_bf01": log_poisson(y, 2) + np.log(2) - full})


def test_a_tested_kernel_is_normalised():
    expected = {"log_bf01": formula_2(2, 10), "log_ndc01": formula_2(2, 10) - np.log(10)}
    model = normal_mean(with_z(2), lambda: pm.CustomDist("theta", logp=lambda b: -(b**2) / 200))
    assert_matches(run("theta", model), expected)
    assert_matches(run_pair(normal_mean(with_z(2), lambda: 0), model), expected)


def test_a_users_normalised_prior_may_have_random_parents():
    def logp(value, scale):
        return pm.logp(pm.Normal.dist(0, scale), value)

    model = normal_mean(with_z(2), lambda: pm.CustomDist("b", pm.LogNormal("s", 1, 0.5), logp=logp))
    bf10 = stats.lognorm(0.5, scale=np.e).expect(lambda s: np.exp(-formula_2(2, s)))
    assert_matches(run("b", model), {"log_bf01": -np.log(bf10)})


def test_a_cut_support_with_the_default_transforms_name():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Uniform("p", 0, 4, default_transform=Interval(0, 1)), observed=2)
    assert_matches(
        run("p", model, {"p": 0.3}, null=0.5), {"log_bf01": stats.beta.logpdf(0.5, 3, 9)}
    )


def test_an_improper_kernel_has_an_ndc_and_no_bayes_factor():
    model = normal_mean(
        with_z(2), lambda: pm.CustomDist("b", logp=lambda b: -pt.log1p(b**2 / 1e4) / 4)
    )
    result = run("b", model)
    assert_matches(result, {"log_ndc01": np.log(10) - 2})
    assert np.isnan(result.log_bf01)


def test_a_likelihood_that_pymc_does_not_normalise():
    y, precision = with_z(1, 6), 2 * np.eye(6) - 0.5 * RING
    with pm.Model() as car:
        pm.CAR("y", pm.Normal("mu") * np.ones(6), RING, 0.5, 1, observed=y)
    with pm.Model() as same:
        pm.MvNormal("y", pm.Normal("mu") * np.ones(6), tau=precision, observed=y)
    table = ndc.rank({i: (m, posterior_trace(m)) for i, m in enumerate([car, same])}, **QUIET)
    exact = stats.multivariate_normal.logpdf(y, cov=np.linalg.inv(precision) + 1)
    np.testing.assert_allclose(table["log_marginal_likelihood"], exact, atol=1e-3)
    assert np.ptp(table["bic"].to_numpy()) < 1e-3


def test_a_users_likelihood_is_checked():
    y = np.array([0.5, 1.5, 0.2])

    def model(logp):
        with pm.Model() as model:
            pm.CustomDist("y", pm.Gamma("rate", 2, 1), logp=logp, observed=y)
        return model

    found = log_marginal(model(lambda y, rate: pt.log(rate) - rate * y))
    assert_close(found.log_value, found.mcse, special.gammaln(5) - 5 * np.log(3.2))
    y = np.array([1.0, 3.0])
    found = log_marginal(model(lambda y, rate: y * pt.log(rate) - rate - pt.gammaln(y + 1)))
    assert_close(found.log_value, found.mcse, np.log(20 / 3**6))
    with pytest.raises(ndc.Refused, match="'y' does not integrate to one"):
        log_marginal(model(lambda y, rate: -((y - rate) ** 2) / 2))


def clipped(mu, size):
    return pt.clip(pm.Normal.dist(mu, size=size), 0, np.inf)


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        (lambda: pm.Censored("b", pm.Normal.dist(), lower=0, upper=None), "single value"),
        (lambda: pm.HurdleGamma("b", 0.5, 2, 2), "single value"),
        (lambda: pm.CustomDist("b", 1.0, dist=clipped), "single value"),
        (lambda: pm.CustomDist("b", logp=lambda b: -pt.log(pt.abs(b))), "may be improper"),
        (lambda: pm.GaussianRandomWalk("b", init_dist=pm.Flat.dist(), steps=1)[0], "improper"),
        (lambda: pm.ICAR("b", RING, sigma=pm.HalfNormal("s"))[0], r"depends on \['s'\]"),
    ],
    ids=["censored", "hurdle", "clipped", "Jeffreys", "flat inside", "ICAR"],
)
def test_a_marginal_likelihood_is_refused(prior, cause):
    with pytest.raises(ndc.Refused, match=cause):
        # Some of these have no posterior to sample.
        log_marginal(normal_mean(with_z(3), prior), trace=rough_trace)


def test_a_constant_that_depends_on_the_tested_parameter_is_refused():
    log = pm.distributions.transforms.log
    model = normal_mean(with_z(9), lambda: pm.Normal("u", pm.Normal("b"), transform=log))
    with pytest.raises(ndc.Refused, match=r"prior of 'u'.*depends on \['b'\]"):
        run("b", model, {"u": 1})
