"""Variance components: their NDC, and strong evidence against a spread of zero."""

from functools import cache, partial

import numpy as np
import pymc as pm
import pytest
from scipy import linalg, special, stats

import pymc_ndc as ndc

from ..helpers import QUIET, assert_close, assert_matches, rough_trace, run, run_pair, sample
from ..reference import components as ref

J, M = 12, 6
GROUP, X = np.arange(J).repeat(M), np.tile(np.linspace(0, 2, M), J)
GROUPS, ONES = ref.indicators(GROUP), np.ones((J * M, 1))
HALF = partial(stats.halfnorm.logpdf, scale=3)
SIGMA, SPREAD = ref.axis(HALF, 0.55, 2.2, 14), ref.axis(HALF, 0, 7, 26)
ask = partial(run, trace=rough_trace, mcse=0.02)


def outcomes(intercepts, slopes):
    rng = np.random.default_rng(3)
    u = rng.normal(size=(2, J)) * [[intercepts], [slopes]]
    return 1 + u[0, GROUP] + (0.5 + u[1, GROUP]) * X + rng.normal(size=J * M)


def observe(y, effects):
    line = pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * X
    pm.Normal("y", line + effects, pm.HalfNormal("sigma", 3), observed=y)


def slopes_model(y, form="plain"):
    with pm.Model() as model:
        if form == "plain":
            u = pm.HalfNormal("sds", 3, shape=2) * pm.Normal("z", shape=(J, 2))
        else:
            chol = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist(3))[0]
            centred = partial(pm.MvNormal, "u", np.zeros(2), chol=chol, shape=(J, 2))
            u = centred() if form == "centred" else pm.Normal("z", shape=(J, 2)) @ chol.T
        u = u[:, ::-1] if form == "slope first" else u
        observe(y, u[GROUP, 0] + u[GROUP, 1] * X)
    return model


@cache
def exact_slope(size, correlated):
    y, design = outcomes(1, size), np.c_[10 * ONES, 10 * X, GROUPS, GROUPS * X[:, None]]
    rho, weights = special.roots_jacobi(5, 1, 1) if correlated else (np.zeros(1), np.ones(1))

    def root(h):
        factor = [[h[1], 0], [h[2] * h[3], h[2] * np.sqrt(1 - h[3] ** 2)]]
        return linalg.block_diag(np.eye(2), np.kron(factor, np.eye(J)))

    def width(h):
        # Both columns are one variable.
        others, counts = np.c_[design[:, :2], h[1] * GROUPS], np.r_[1, 1, [2 * J] * J]
        return ref.unit_width(design[:, -J:], others, counts, h[0] ** -2)

    fit = partial(ref.normal, y, design, root)
    full = fit([SIGMA, SPREAD, SPREAD, (rho, np.log(weights / weights.sum()))])
    return ref.answers(fit([SIGMA, SPREAD, ref.ZERO, ref.ZERO]), full, HALF(0), width)


def test_strong_evidence_for_a_random_slope():
    result = ask("sds[1] = 0", slopes_model(outcomes(1, 2.5)), mcse=0.01)
    assert_matches(result, exact_slope(2.5, False))
    assert result.diagnostics["method"] == "two integrals" and result.basis == "ndc"


@pytest.mark.slow
def test_a_correlated_slope():
    model = slopes_model(outcomes(1, 0.5), "centred")
    assert_matches(ask("chol_stds[1] = 0", model), exact_slope(0.5, True))


def test_two_spreads_at_once():
    y, columns = outcomes(0.3, 0.2), [GROUPS, GROUPS * X[:, None]]
    design = np.c_[10 * ONES, 10 * X, *columns]
    fit = partial(ref.normal, y, design, lambda h: np.diag(np.r_[1, 1, h[1:].repeat(J)]))

    def width(h):
        # The two effects are independent, so their mean information is diagonal.
        each = [ref.unit_width(c, design[:, :2], np.ones(2), h[0] ** -2) for c in columns]
        return np.prod(each) * np.sqrt(np.pi / 2)

    null, full = fit([SIGMA, ref.ZERO, ref.ZERO]), fit([SIGMA, SPREAD, SPREAD])
    assert_matches(ask("sds", slopes_model(y)), ref.answers(null, full, 2 * HALF(0), width))


W = np.linspace(-2, 2, 24)
CURVE = 0.5 * np.sin(2 * W) + 0.5 * np.random.default_rng(1).normal(size=24)
LENGTH = ref.axis(partial(stats.invgamma.logpdf, a=5, scale=5), 0.15, 12, 24)


def smooth_model(form):
    with pm.Model() as model:
        eta, length = pm.HalfNormal("eta", 3), pm.InverseGamma("length", 5, 5)
        kernel, sigma = eta**2 * pm.gp.cov.ExpQuad(1, length), pm.HalfNormal("sigma", 3)
        mean = pm.Normal("a", 0, 10)
        if form == "marginal":
            gp = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(mean), cov_func=kernel)
            gp.marginal_likelihood("y", W[:, None], CURVE, sigma=sigma)
        else:
            kind = partial(pm.gp.HSGP, m=[6], c=2.0) if form == "basis" else pm.gp.Latent
            pm.Normal(
                "y", mean + kind(cov_func=kernel).prior("f", X=W[:, None]), sigma, observed=CURVE
            )
    return model


@cache
def exact_smooth(by_basis):
    basis, roots = ref.smooth_basis(W, 6, 2.0)

    @cache
    def columns(length):
        values, vectors = np.linalg.eigh(np.exp(-(np.subtract.outer(W, W) ** 2) / 2 / length**2))
        return basis * roots(length) if by_basis else vectors * np.sqrt(values.clip(0))

    level, sigma = np.full((24, 1), 10.0), ref.axis(HALF, 0.02, 1.5, 28)
    fit = partial(ref.normal, CURVE, np.eye(24), lambda h: np.c_[level, h[1] * columns(h[2])])
    mixed = np.hstack([columns(x) * np.exp(w / 2) for x, w in zip(*LENGTH)])
    null, full = fit([sigma, ref.ZERO, LENGTH]), fit([sigma, ref.axis(HALF, 0, 10, 30), LENGTH])
    return ref.answers(
        null, full, HALF(0), lambda h: ref.unit_width(mixed, level, [1.0], h[0] ** -2)
    )


@pytest.mark.slow
@pytest.mark.parametrize("form", ["basis", "marginal"])
def test_the_amplitude_of_a_gaussian_process(form):
    # From rough starts, short chains do not cross this funnel within the budget.
    trace = partial(sample, target_accept=0.95, cores=1) if form == "basis" else rough_trace
    assert_matches(ask("eta", smooth_model(form), trace=trace), exact_smooth(form == "basis"))


ERRORS = np.linspace(0.1, 0.5, 10)
STUDIES = np.random.default_rng(2).normal(0.3, np.hypot(ERRORS, 0.15))


def studies_model(form, prior=lambda name: pm.HalfNormal(name, 3)):
    with pm.Model() as model:
        mean, s = pm.Normal("mean", 0, 10), prior("s") if form != "none" else 0
        s = s**0.5 if "variance" in form else s
        if "summed" in form or form == "none":
            pm.Normal("y", mean, (ERRORS**2 + s**2) ** 0.5, observed=STUDIES)
        else:
            pm.Normal("y", mean + s * pm.Normal("z", shape=10), ERRORS, observed=STUDIES)
    return model


def exact_studies(scale=3):
    s, log_w = ref.axis(partial(stats.halfnorm.logpdf, scale=scale), 0, 4, 200)
    logs = [
        stats.multivariate_normal.logpdf(STUDIES, cov=100 + np.diag(ERRORS**2 + x**2))
        for x in np.r_[0, s]
    ]
    width = ref.unit_width(np.eye(10), np.full((10, 1), 10.0), [1.0], ERRORS**-2)
    log_bf01 = logs[0] - special.logsumexp(logs[1:] + log_w)
    return {"log_bf01": log_bf01, "log_ndc01": log_bf01 + np.log(width / scale)}


def test_heterogeneity_with_the_effects_summed_out():
    assert_matches(ask("s = 0", studies_model("summed")), exact_studies())


def test_heterogeneity_through_compare_summary_and_spectrum():
    model = studies_model("effects")
    result = run_pair(studies_model("none"), model, trace=rough_trace, mcse=0.02)
    assert_matches(result, exact_studies())
    row = ndc.summary(rough_trace(model), model=model, var_names="s", mcse=0.02, **QUIET).iloc[0]
    assert_close(row["log_ndc01"], row["mcse"], exact_studies()["log_ndc01"], 0.03)
    found = ndc.spectrum(result, [result.tau / 10], progressbar=False)
    for key, value in exact_studies(0.3).items():
        assert_close(np.ravel(found[key])[0], np.ravel(found["mcse"])[0], value, 0.03)


@pytest.mark.parametrize(
    "form, prior, why",
    [
        ("variance", partial(pm.HalfNormal, sigma=1), "a variance is tested"),
        ("summed variance", partial(pm.HalfNormal, sigma=1), "a variance is tested"),
        ("effects", partial(pm.Gamma, alpha=2, beta=4), "zero or infinite"),
    ],
)
def test_only_a_bayes_factor(form, prior, why):
    result = ask("s = 0", studies_model(form, prior), mcse=0.05)
    assert result.reliable and np.isnan(result.log_ndc01) and why in result.notes[0]


@pytest.mark.slow
def test_a_crossed_logistic_model():
    rng, person, item = np.random.default_rng(4), *np.divmod(np.arange(16 * 12), 12)
    y = rng.binomial(1, special.expit(2 * rng.normal(size=16)[person] + rng.normal(size=12)[item]))
    with pm.Model() as model:
        s, t = pm.HalfNormal("s", 3), pm.LogNormal("t", 0, 0.3)
        u = s * pm.Normal("u", shape=16)[person] + t * pm.Normal("v", shape=12)[item]
        pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 3) + u, observed=y)
    design = np.c_[np.ones(len(y)), ref.indicators(item), ref.indicators(person)]

    def log_z(count):
        def log_prior(h):
            return stats.lognorm.logpdf(h[0], 0.3) + HALF(h[1:]).sum()

        sizes = [1, 12, 16][: 1 + count]
        columns, sds = design[:, : sum(sizes)], lambda h: np.r_[3, h].repeat(sizes)
        return special.logsumexp(ref.logistic(y, columns, sds, log_prior, np.ones(count))[1])

    result = ask("s", model)
    assert_matches(result, {"log_bf01": log_z(1) - log_z(2)})
    assert np.isfinite(result.log_ndc01)
