"""Centred group effects are sampled anew where they make a funnel, and only there."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    assert_close,
    assert_matches,
    formula_2,
    log_quad,
    posterior_trace,
    run,
    with_z,
)
from ..reference import exact

GROUP = np.arange(120) // 6
FAMILIES = {
    "normal": lambda spread: pm.Normal("u", 0, spread, shape=20),
    "nearly normal": lambda spread: pm.StudentT(
        "u", nu=np.float64(1e5), mu=0, sigma=spread, shape=20
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("true_spread", "funnel"), [(0.45, True), (1.5, False)])
def test_a_marginal_likelihood_has_the_mass_in_the_neck(family, true_spread, funnel):
    rng = np.random.default_rng(2)
    y = 2 + true_spread * rng.normal(size=20)[GROUP] + rng.normal(size=120)
    with pm.Model() as model:
        u = FAMILIES[family](pm.HalfNormal("spread", 1))
        pm.Normal("y", pm.Normal("alpha", 0, 10) + u[GROUP], pm.HalfNormal("sigma", 5), observed=y)
    trace, priors = posterior_trace(model), {"sd": 10, "nuisance_sd": 1, "sigma_sd": 5}
    fit = exact.gaussian(
        y, np.ones((120, 1)), np.empty((120, 0)), groups=GROUP, group_sd=1, **priors
    )
    found = ndc.marginal_likelihood(trace, model=model, mcse=0.005, **QUIET)
    assert_close(found.log_value, found.mcse, fit["log_marginal_likelihood"])
    notes = ndc.hypothesis("alpha", model=model, idata=trace, **QUIET).notes
    assert any("'u' is centred, and makes a funnel" in note for note in notes) == funnel


def test_one_coefficient_with_a_hyperprior_is_a_funnel_too():
    y = with_z(1.0)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", 0, pm.Gamma("scale", 2, 10)), 1, observed=y)

    def log_density(scale):
        return stats.gamma.logpdf(scale, 2, scale=0.1) - formula_2(1.0, scale)

    assert_matches(run("b", model), {"log_bf01": -log_quad(log_density, 1e-9, 5)})
