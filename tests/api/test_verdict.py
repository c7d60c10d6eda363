"""What the verdict rests on."""

import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    assert_close,
    assert_matches,
    formula_2,
    log_quad,
    normal_mean,
    posterior_trace,
    rough_trace,
    run,
    with_z,
)
from ..reference.quadrature import log_integral


def assert_evidence(result, basis, exact):
    assert result.basis == basis
    assert_close(result.log_evidence01, result.mcse, exact)
    assert result.prob_null == pytest.approx(special.expit(result.log_evidence01))


@given(st.floats(-1.5, 3), st.booleans())
def test_the_divisor_is_the_width_or_one(power, declared):
    tau = 10**power
    prior = lambda: ndc.UnitInformation("b", 1, tau=tau) if declared else pm.Normal("b", 0, tau)  # noqa: E731
    result = run("b", normal_mean(with_z(2), prior))
    assert_close(result.log_evidence01, result.mcse, formula_2(2, tau) - max(0, np.log(tau)))


@pytest.mark.parametrize(
    ("prior", "basis"),
    [
        (lambda: pm.Normal("b", 1, 0.2), "bayes_factor"),
        (lambda: pm.Laplace("b", 2, 0.2), "bayes_factor"),
        (lambda: pm.Normal("b", 9, 3), "ndc"),
        (lambda: pm.Normal("b", 200, 100), "ndc"),
        (lambda: pm.SkewNormal("b", mu=200, sigma=100, alpha=0), "ndc"),
        (lambda: pm.StudentT("b", 3, mu=500, sigma=100), "ndc"),
    ],
)
def test_width_decides_wherever_the_prior_is_centred(prior, basis):
    assert run("b", normal_mean(with_z(3), prior), {"b": 0.3}).basis == basis


def test_widening_a_bounded_prior_leaves_the_verdict():
    def spread(width):
        with pm.Model() as model:
            pm.Normal("y", 0, pm.HalfNormal("x", width), observed=1.55 * with_z(0, 20))
        return run("x", model, {"x": 1.5}, null=1)

    def rate(a):
        with pm.Model() as model:
            pm.Poisson("y", pm.Gamma("x", a, a), observed=[1, 2, 3, 2, 3, 1, 2, 2, 1, 3])
        return run("x", model, null=1)

    for first, second in [(spread(30), spread(1000)), (rate(0.01), rate(0.001))]:
        assert first.basis == second.basis == "ndc"
        assert first.prob_null == pytest.approx(second.prob_null, abs=0.003)


def test_basis_overrides_the_rule():
    narrow, wide = (normal_mean(with_z(2), lambda s=s: pm.Normal("b", 0, s)) for s in (0.2, 10))
    assert_evidence(run("b", narrow, basis="ndc"), "ndc", formula_2(2, 0.2) - np.log(0.2))
    assert_evidence(run("b", wide, basis="bayes_factor"), "bayes_factor", formula_2(2, 10))
    selection = ndc.select(
        "b", model=wide, idata=posterior_trace(wide), basis="bayes_factor", **QUIET
    )
    assert selection.basis == "bayes_factor"
    assert selection.inclusion["prob"].item() == pytest.approx(
        special.expit(-formula_2(2, 10)), 0.01
    )
    with pytest.raises(ndc.Refused, match="no Bayes factor"):
        run("b", normal_mean(with_z(2), lambda: pm.Flat("b")), basis="bayes_factor")
    with pytest.raises(ndc.Refused, match="first-order"):
        run("b", normal_mean(with_z(2), lambda: pm.Normal("b") ** 3), basis="ndc")


@pytest.mark.parametrize("family", ["Normal", "Flat", "Laplace"])
def test_each_direction_is_judged_alone(family):
    y = np.c_[with_z(3), with_z(2)]
    with pm.Model() as model:
        vague = pm.Flat("a") if family == "Flat" else getattr(pm, family)("a", 0, 1000)
        pm.Normal("y", pt.stack([vague, pm.Normal("b", 0.3, 0.1)]), 1, observed=y)
    informed = stats.norm.logpdf(0.2, 0, 0.1) - stats.norm.logpdf(0.2, 0.3, 0.02**0.5)
    assert_evidence(run(["a", "b"], model), "mixed", np.log(200) / 2 - 4.5 + informed)


@pytest.mark.parametrize("noise", [1e-1, 1e-5])
def test_a_near_copy_does_not_hide_a_predictor(noise):
    x, other, e = np.random.default_rng(0).normal(size=(3, 60))
    design, y = np.c_[x, x + noise * other], 0.5 * x + e
    model = normal_mean(y, lambda: design @ pm.Normal("b", 0, 10, shape=2))
    full = stats.multivariate_normal.logpdf(y, cov=np.eye(60) + 100 * design @ design.T)
    taus = 10 * np.linalg.svd(design / 60**0.5).S
    exact = stats.norm.logpdf(y).sum() - full - np.log(np.maximum(taus, 1)).sum()
    models = ndc.select("b", model=model, idata=posterior_trace(model), **QUIET).models
    neither = models[~models["b[0]"] & ~models["b[1]"]].iloc[0]
    assert_close(neither["log_evidence"], neither["mcse"], exact)


X = np.array([-2, -1, -0.5, 0.5, 1, 2])
UNBOUNDED = {
    "one toss": (lambda b: pm.Bernoulli("y", logit_p=b, observed=[1]), special.log_expit, 1 / 4),
    "separation": (
        lambda b: pm.Bernoulli("y", logit_p=b * X, observed=X > 0),
        lambda b: special.log_expit(np.multiply.outer(b, np.abs(X))).sum(-1),
        np.mean(X**2) / 4,
    ),
    "no events": (lambda b: pm.Poisson("y", pt.exp(b), observed=[0]), lambda b: -np.exp(b), 1),
}


@pytest.mark.parametrize("width", [10, 1000])
@pytest.mark.parametrize("case", UNBOUNDED)
def test_unbounded_effects_get_the_unit_information_prior(case, width, tmp_path):
    observe, log_likelihood, information = UNBOUNDED[case]
    with pm.Model() as model:
        observe(pm.Normal("b", 0, width))
    prior = stats.norm(0, information**-0.5)
    exact = log_likelihood(0.0) - log_quad(lambda b: log_likelihood(b) + prior.logpdf(b), -20, 20)
    # Chains are slow beside a cliff that is so much narrower than the prior.
    result = run("b", model, trace=rough_trace if width == 1000 else posterior_trace)
    assert_evidence(result, "unit_information", exact)
    assert "do not bound" in result.notes[0]
    if width == 10:
        result.to_netcdf(tmp_path / "r.nc")
        for copy in (ndc.from_netcdf(tmp_path / "r.nc"), pickle.loads(pickle.dumps(result))):
            assert repr(copy) == repr(result)
        ax = ndc.plot_summary(ndc.summary(result.idata, model=model, **QUIET))
        [mark] = (line for line in ax.lines if line.get_label() == "Verdict")
        assert mark.get_xdata() == pytest.approx([-2 * exact], abs=0.06)
        curve = ndc.spectrum(result, [3, 30], progressbar=False)
        np.testing.assert_allclose(curve["prob_null"], result.prob_null)


@pytest.mark.parametrize("z", [2.1, 2.2, 2.3, 2.35, -2.3])
def test_a_posterior_whose_edge_is_at_the_null_is_bounded(z):
    model = normal_mean(with_z(z), lambda: ndc.UnitInformation("b", 1, tau=10))
    assert_evidence(run("b", model), "ndc", formula_2(z, 10) - np.log(10))


def test_an_empty_cell_beside_an_intercept():
    def result(width, events):
        with pm.Model() as model:
            eta = pm.Normal("a", 0, width) + pm.Normal("b", 0, width) * np.arange(2)
            pm.Binomial("y", 20, logit_p=eta, observed=events)
        return run("b", model, trace=rough_trace if width == 1000 else posterior_trace)

    def log_null(a, b=0):
        return stats.binom.logpmf([[0], [6]], 20, special.expit([a, a + b])).sum(axis=0)

    def log_unit(a):
        return np.log(special.expit(a) * special.expit(-a) / 4)

    grid = np.sinh(np.linspace(-4, 4, 25))
    above = log_integral(log_null, [grid[4:-4]]).item()
    width = np.exp(log_integral(lambda a: log_null(a) - log_unit(a) / 2, [grid[4:-4]]) - above)
    below = log_integral(lambda a, b: log_null(a, b) + stats.norm.logpdf(b, 0, width), [grid] * 2)
    assert_evidence(result(1000, [0, 6]), "unit_information", above - below.item())
    assert result(30, [1, 19]).basis == "ndc"


def test_a_link_that_has_levelled_off_is_not_taken_for_a_scale():
    x = np.random.default_rng(0).normal(size=(30, 3))
    mean = lambda: pt.tanh(pm.Normal("b", 0, 500)) * x[:, 0] + x[:, 1:] @ pm.Normal("c", shape=2)  # noqa: E731
    model = normal_mean(x[:, 0] + with_z(0, 30), mean)
    assert run("b", model, trace=rough_trace).basis == "unit_information"


def test_fewer_rows_than_coefficients():
    model = normal_mean([3.0], lambda: pm.Normal("a", 0, 2) + pm.Normal("b", 0, 100))
    exact = stats.norm.logpdf(3, 0, 5**0.5) - stats.norm.logpdf(3, 0, 10005**0.5)
    assert_matches(run("b", model), {"log_bf01": exact})


def test_an_order_does_not_follow_the_spelling_of_its_prior():
    means = 0.15 * np.arange(4)
    y, steps = with_z(0, 25)[:, None] + means, np.diff(np.eye(4), axis=0)
    after = stats.multivariate_normal(-steps @ means, steps @ steps.T / 25, seed=0)
    unit = stats.multivariate_normal.logpdf(np.zeros(3), cov=4 * steps @ steps.T)
    exact = after.logpdf(np.zeros(3)) - unit - np.log(24 * after.cdf(np.zeros(3)))
    for prior in (
        lambda: pm.Normal("mu", 0, 100, shape=4),
        lambda: pm.Flat("mu", shape=4),
        lambda: pm.Normal("steps", 0, 100, shape=4).cumsum(),
    ):
        with pm.Model() as model:
            mu = prior()
            pm.Deterministic("rise", mu[1:] - mu[:-1])
            pm.Normal("y", mu, 1, observed=y)
        assert_matches(run("rise", model, alternative="greater"), {"log_ndc01": exact})


def test_a_side_of_a_prior_that_is_off_centre():
    model = normal_mean(with_z(1), lambda: pm.Normal("b", -150, 100))
    exact = np.log(10) - 0.5 - np.log(2 * stats.norm.cdf(1))
    assert_matches(run("b", model, {"b": 0}, alternative="greater"), {"log_ndc01": exact})
