"""A Potential is prior or likelihood as the structure or the user says, never by a guess."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    assert_close,
    assert_matches,
    formula_2,
    normal_mean,
    posterior_trace,
    run,
    with_z,
)

EVENTS = np.array([0.4, 1.1, 1.9, 2.3, 0.8, 2.8, 1.5, 0.2])


def test_equal_censoring_times():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 1, 1)
        pm.Exponential("t", rate, observed=EVENTS)
        pm.Potential("censored", -rate * np.full(12, 3.0))
    with pytest.raises(ndc.Refused, match=r"^[^\n]*potentials=\{'censored'[^\n]*$"):
        ndc.hypothesis("rate", model=model, null=0.5)
    after = stats.gamma.logpdf(0.5, 9, scale=1 / (37 + EVENTS.sum()))
    for role, before in {"likelihood": 1, "prior": 37}.items():
        result = run("rate", model, null=0.5, potentials={"censored": role})
        assert_matches(result, {"log_bf01": after - stats.expon.logpdf(0.5, scale=1 / before)})
    with pytest.raises(ndc.Refused, match=r"potentials names \['censor'\]"):
        run("rate", model, null=0.5, potentials={"censor": "prior"})


@pytest.mark.parametrize("tested", [[0, 1], [0]], ids=["whole", "one element"])
@pytest.mark.parametrize("joined", [False, True], ids=["one vector", "two scalars"])
def test_a_penalty_with_a_matrix(tested, joined):
    rng, penalty = np.random.default_rng(0), np.array([[1, 0.5], [0.5, 1]])
    x, y = rng.normal(size=(20, 2)), rng.normal(size=20)
    with pm.Model() as model:
        b = (
            pm.math.stack([pm.Normal(k, 0, 100) for k in "bc"])
            if joined
            else pm.Normal("b", 0, 100, shape=2)
        )
        pm.Potential("penalty", -b @ penalty @ b / 2)
        pm.Normal("y", x @ b, 1, observed=y)
    before = np.linalg.inv(penalty + 1e-4 * np.eye(2))
    after, at = np.linalg.inv(np.linalg.inv(before) + x.T @ x), np.ix_(tested, tested)
    exact = stats.multivariate_normal.logpdf((after @ x.T @ y)[tested], cov=after[at])
    exact -= stats.multivariate_normal.logpdf(np.zeros(len(tested)), cov=before[at])
    names, coords = (["b", "c"][: len(tested)], None) if joined else ("b", {"b_dim_0": tested})
    assert_matches(run(names, model, coords=coords, potentials="prior"), {"log_bf01": exact})
    with pytest.raises(ndc.Refused, match="potentials="):
        ndc.marginal_likelihood(model=model)
    found = ndc.marginal_likelihood(
        posterior_trace(model), model=model, potentials="prior", **QUIET
    )
    exact = stats.multivariate_normal.logpdf(y, cov=np.eye(20) + x @ before @ x.T)
    assert_close(found.log_value, found.mcse, exact)


def test_a_potential_can_make_a_flat_prior_proper():
    with (model := normal_mean(with_z(2), lambda: pm.Flat("theta"))):
        pm.Potential("prior", -0.5 * (model["theta"] / 5) ** 2)
    assert_matches(run("theta", model, potentials="prior"), {"log_bf01": formula_2(2, 5)})
    with (model := normal_mean(with_z(2), lambda: pm.Flat("theta"))):
        pm.Potential("bound", pm.math.log(model["theta"] > -1))
    result = run("theta", model, potentials="prior")
    assert_matches(result, {"log_ndc01": 0.5 * np.log(100) - 2})
    assert np.isnan(result.log_bf01)


def test_nothing_is_asked_where_the_structure_settles_it():
    y = np.c_[with_z(2), with_z(9)]
    with (model := normal_mean(y, lambda: pm.Normal("theta", 0, 10, shape=2))):
        pm.Potential("on the other", -(model["theta"][1] ** 2))
    assert_matches(run("theta", model, coords={"theta_dim_0": 0}), {"log_bf01": formula_2(2, 10)})
    with pm.Model() as model:
        rate = pm.Gamma("rate", 1, 1)
        pm.Potential("twice", pm.math.log(rate) - rate * pm.Exponential("t", rate, observed=EVENTS))
    exact = special.gammaln(17) - 17 * np.log(1 + 2 * EVENTS.sum())
    found = ndc.marginal_likelihood(posterior_trace(model), model=model, **QUIET)
    assert_close(found.log_value, found.mcse, exact)
