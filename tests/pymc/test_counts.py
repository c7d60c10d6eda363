"""The sample size behind the unit information."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from ..helpers import (
    assert_close,
    assert_matches,
    run,
    with_z,
)


def test_trials_that_are_stored_as_floats():
    with pm.Model() as model:
        pm.Binomial("y", pm.Data("n", 200.0), pm.Beta("p", 1, 1), observed=130)
    result = run("p", model, null=0.5)
    assert_matches(result, {"log_bf01": stats.beta.logpdf(0.5, 131, 71)})
    assert result.n == pytest.approx(200, rel=1e-3)


def binomial(p):
    return pm.Binomial.dist(1000, p)


def weighted(p):
    def logp(value, p):
        return np.array([535, 465]) * pm.logp(pm.Bernoulli.dist(p), value)

    def dist(p, size):
        return pm.Bernoulli.dist(p, size=size)

    return pm.CustomDist("y", p, logp=logp, dist=dist, observed=[1, 0], dtype="int64")


SPELLINGS = {
    "inflated": lambda p: pm.ZeroInflatedBinomial("y", psi=1 - 1e-9, n=1000, p=p, observed=535),
    "censored": lambda p: pm.Censored("y", binomial(p), lower=None, upper=900, observed=535),
    "truncated": lambda p: pm.Truncated("y", binomial(p), lower=1, observed=535),
    "wrapped": lambda p: pm.CustomDist("y", p, dist=lambda p, size: binomial(p), observed=535),
    "weighted": weighted,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_trials_are_counted_however_they_are_written(spelling):
    with pm.Model() as model:
        SPELLINGS[spelling](pt.sigmoid(pm.Normal("b", 0, 10)))
    result = run("b", model)
    assert result.n == pytest.approx(1000, rel=0.01)
    assert_close(result.log_bf01 - result.log_ndc01, result.mcse, np.log(5))


@pytest.mark.parametrize("rate", [lambda b: 30 * pt.exp(b), lambda b: pt.exp(b + np.log(30))])
def test_a_poisson_total_counts_its_rows(rate):
    with pm.Model() as model:
        pm.Poisson("y", rate(pm.Normal("b", 0, 10)), observed=42)
    result = run("b", model)
    assert_close(result.log_bf01 - result.log_ndc01, result.mcse, np.log(10))
    assert "counted as rows" in result.notes[0]


def test_only_variables_with_information_are_counted():
    with pm.Model() as model:
        b, sigma = pm.Normal("b", 0, 10, shape=2), pm.HalfNormal("sigma")
        pm.Normal("y", b[0], sigma, observed=with_z(2, 20))
        pm.Normal("z", b[1], sigma, observed=with_z(0, 500))
        pm.Deterministic("gap", b[0] - b[1])
    assert run("b", model, coords={"b_dim_0": 0}).n == pytest.approx(20, rel=0.01)
    assert run("gap", model).n == pytest.approx(520, rel=0.01)
