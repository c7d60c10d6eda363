"""A likelihood that cannot be simulated has the NDC of its observed information, or a note."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special

import pymc_ndc as ndc
from pymc_ndc._api.results import model_of
from pymc_ndc._pymc.unsimulated import information_notes

from ..helpers import assert_close, assert_matches, formula_2, rough_trace, run, with_z
from ..reference import exact

N, RNG = 120, np.random.default_rng(1)
X, NOISE, UNIFORM = RNG.normal(size=N) + 1, RNG.normal(size=N), RNG.uniform(size=N)


def predictor(x=X):
    return pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * x


def of_b(model, **options):
    return run("b", model, trace=rough_trace, **options)


def notes(result):
    return information_notes(model_of(result.details.outcome).tested)


def assert_unit_information(result, unit, most=0.02):
    """For a Normal(0, 10) prior, c is 10 √I₀."""
    assert abs(result.log_bf01 - result.log_ndc01 - np.log(10 * np.sqrt(unit))) < most


@pytest.mark.parametrize("effect", [0.2, 3])
@pytest.mark.parametrize("form", ["by hand", "CustomDist"])
def test_a_normal_scale_is_held(form, effect):
    y = effect * X + NOISE
    with pm.Model() as model:
        mean, sigma = predictor(), pm.HalfNormal("sigma", 5)
        if form == "by hand":
            pm.Potential("y", -N * pt.log(sigma) - ((y - mean) ** 2).sum() / (2 * sigma**2))
        else:
            logp = lambda y, *given: pm.logp(pm.Normal.dist(*given), y)  # noqa: E731
            pm.CustomDist("y", mean, sigma, logp=logp, observed=y)
    result = of_b(model)
    priors = {"sd": 10, "nuisance_sd": 10, "sigma_sd": 5}
    assert_matches(result, exact.gaussian(y, X[:, None], np.ones((N, 1)), **priors))
    assert "observed information" in notes(result)[0]
    assert "120 in 'y'" in notes(result)[0]


def test_a_strong_logistic_slope():
    y = special.expit(3 * X - 3) > UNIFORM
    with pm.Model() as model:
        pm.Potential("y", pm.logp(pm.Bernoulli.dist(logit_p=predictor()), y))
    assert_unit_information(of_b(model), y.var() * X.var())


def test_a_cox_model_counts_its_events():
    x, event = X[np.argsort(np.log(UNIFORM) / np.exp(X))], NOISE < 0.5
    with pm.Model() as model:
        eta = pm.Normal("b", 0, 10) * x
        pm.Potential("y", (event * (eta - pt.log(pt.cumsum(pt.exp(eta))))).sum())
    result = of_b(model)
    assert_unit_information(result, np.mean([x[: i + 1].var() for i in np.flatnonzero(event)]))
    assert result.n == pytest.approx(event.sum())


def test_events_beside_their_censored_rows_are_not_simulated():
    """They would have the information of rows that cannot be censored: 1.8 times too much."""
    x = np.arange(N) % 2
    times = -np.log(UNIFORM) / np.exp(x)
    event = times < 0.3
    with pm.Model() as model:
        rate = pt.exp(predictor(x))
        pm.Exponential("t", rate[event], observed=times[event])
        pm.Potential("censored", -0.3 * rate[~event])
    result = of_b(model, potentials="likelihood")
    assert_unit_information(result, event.mean() * x.var(), 0.03)
    assert result.n == pytest.approx(N, rel=0.01)


def test_other_data_keep_their_expected_information():
    with pm.Model() as model:
        b = pm.Normal("b", 0, 10)
        pm.Laplace("y", b + pm.Normal("a", 0, 1e-3), 1, observed=NOISE)
        pm.Potential("more", pm.logp(pm.Normal.dist(b, 0.5), with_z(0, 40)))
    result = of_b(model, potentials="likelihood")
    assert_unit_information(result, (N + 4 * 40) / (N + 40), 0.03)


def test_an_arm_that_does_not_read_the_effect_is_counted():
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 100), pm.Normal("b", 0, 10)
        pm.Potential("control", pm.logp(pm.Normal.dist(a), NOISE[:60]))
        pm.Potential("treated", pm.logp(pm.Normal.dist(a + b), NOISE[60:]))
    assert_unit_information(of_b(model), 1 / 4)


def test_a_closed_form_needs_n():
    with pm.Model() as model:
        pm.Potential("y", -50 * (pm.Normal("b", 0, 10) - 0.2) ** 2)
    result = of_b(model)
    assert_close(result.log_bf01, result.mcse, formula_2(2, 10))
    assert np.isnan(result.log_ndc01)
    assert "Pass n=" in result.notes[0]
    assert_matches(of_b(model, n=100), {"log_ndc01": formula_2(2, 10) - np.log(10)})


def test_a_truncation_is_not_more_rows():
    with pm.Model() as model:
        mean = predictor()
        pm.Normal("y", mean, observed=np.abs(NOISE + 1))
        pm.Potential("truncation", -pm.logcdf(pm.Normal.dist(), mean))
    assert "Pass n=" in of_b(model, potentials="likelihood").notes[0]


@pytest.mark.parametrize("family", ["StudentT", "Laplace"])
def test_a_curvature_that_the_residuals_decide_gives_no_ndc(family):
    with pm.Model() as model:
        given = predictor(), pm.HalfNormal("s", 5)
        errors = pm.StudentT.dist(4, mu=given[0], sigma=given[1])
        errors = pm.Laplace.dist(*given) if family == "Laplace" else errors
        pm.Potential("y", pm.logp(errors, 3 * X + NOISE))
    result = of_b(model)
    assert np.isfinite(result.log_bf01)
    assert np.isnan(result.log_ndc01)
    assert "observed information" in result.notes[0]


def test_a_far_null_of_a_log_scale_gives_no_ndc():
    """Its observed information is nine times the expected."""
    with pm.Model() as model:
        pm.Potential("y", pm.logp(pm.Normal.dist(0, pt.exp(pm.Normal("b", 0, 10))), 3 * NOISE))
    assert "observed information" in of_b(model).notes[0]


@pytest.mark.parametrize("options", [{}, {"information": 1}])
def test_a_duplicated_predictor_is_refused(options):
    with pm.Model() as model:
        mean = predictor() + pm.Normal("c", 0, 10) * X
        pm.Potential("y", pm.logp(pm.Normal.dist(mean, pm.HalfNormal("s", 5)), X + NOISE))
    with pytest.raises(ndc.Refused, match="cannot identify"):
        of_b(model, **options)


def test_the_intercept_of_a_cox_model_is_refused():
    with pm.Model() as model:
        eta = pm.Normal("b", 0, 10) + pm.Normal("c", 0, 10) * X
        pm.Potential("y", eta - pt.log(pt.cumsum(pt.exp(eta))))
    with pytest.raises(ndc.Refused, match="cannot identify"):
        of_b(model)


def test_a_far_null_of_a_count_has_an_ndc_and_that_of_a_time_has_none():
    counts, times = np.random.default_rng(0).poisson(5, N), -3 * np.log(UNIFORM)

    def result(events, exposure):
        with pm.Model() as model:
            b = pm.Normal("b", 0, 10)
            pm.Potential("y", events * b - exposure * pt.exp(b))
        return of_b(model)

    assert_unit_information(result(counts, 1), 1)
    assert np.isnan(result(times < 4, np.minimum(times, 4)).log_ndc01)


def test_a_custom_density_is_counted_in_trials():
    def logp(k, eta):
        return pm.logp(pm.Binomial.dist(100, logit_p=eta), k)

    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("b", 0, 10), logp=logp, observed=[55, 60, 48])
    assert_unit_information(of_b(model), 1 / 4)
