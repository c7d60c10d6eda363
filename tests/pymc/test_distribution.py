"""The UnitInformation prior, against SciPy."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_ndc as ndc

INFORMATION = np.array([[2.0, 0.5], [0.5, 1.0]])
FAST = {"mode": "FAST_COMPILE"}
T3 = [{"family": "student_t", "nu": 3}, {"mixing": pm.InverseGamma.dist(1.5, 1.5)}]


@pytest.mark.parametrize(
    ("options", "df"), [({}, np.inf), ({"family": "cauchy"}, 1), (T3[0], 3), (T3[1], 3)]
)
def test_densities_and_draws(options, df):
    scalar, expected = ndc.UnitInformation.dist(4, tau=3, null=1, **options), stats.t(df, 1, 1.5)
    for x in (-2.0, 30.0):
        assert pm.logp(scalar, x).eval(**FAST) == pytest.approx(expected.logpdf(x))
    assert pm.logcdf(scalar, -2.0).eval(**FAST) == pytest.approx(expected.logcdf(-2))
    draws = pm.draw(
        ndc.UnitInformation.dist(4, tau=3, null=1, size=3000, **options), random_seed=1, **FAST
    )
    assert stats.kstest(draws, expected.cdf).pvalue > 0.001
    for given, matrix in (
        (INFORMATION, INFORMATION),
        ([2, 3], np.diag([2, 3])),
        (2, 2 * np.eye(2)),
    ):
        vector = ndc.UnitInformation.dist(given, tau=3, null=[1, 0], **options)
        expected = stats.multivariate_t([1, 0], 9 * np.linalg.inv(matrix), df=df)
        assert pm.logp(vector, np.array([4.0, -2])).eval(**FAST) == pytest.approx(
            expected.logpdf([4, -2])
        )
    draws = pm.draw(
        ndc.UnitInformation.dist(INFORMATION, size=3000, **options), random_seed=1, **FAST
    )
    radii = np.einsum("ni,ij,nj->n", draws, INFORMATION, draws) / 2
    assert stats.kstest(radii, stats.f(2, min(df, 1e8)).cdf).pvalue > 0.001


def test_in_a_model_with_dims_data_and_random_information():
    with pm.Model(coords={"term": list("ab")}) as model:
        sigma, tau = pm.LogNormal("sigma", 0, 0.1), pm.Data("tau", 2.0)
        beta = ndc.UnitInformation("beta", INFORMATION / sigma**2, tau=tau, dims="term")
        ndc.UnitInformation("wide", 1, shape=(3, 2))
        pm.set_data({"tau": 5.0})
        prior = pm.sample_prior_predictive(2000, random_seed=1)["prior"]
    assert prior["beta"].dims == ("chain", "draw", "term")
    assert prior["wide"].shape == (1, 2000, 3, 2)
    np.testing.assert_allclose(
        np.cov(prior["beta"][0].values.T), 25 * np.linalg.inv(INFORMATION), rtol=0.2
    )
    point = {"sigma_log__": np.log(3), "beta": np.ones(2), "wide": np.zeros((3, 2))}
    expected = stats.multivariate_normal.logpdf([1, 1], cov=225 * np.linalg.inv(INFORMATION))
    assert model.compile_logp([beta], **FAST)(point) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("information", "options", "message"),
    [
        (0, {}, "positive definite"),
        ([[1, 2], [2, 1]], {}, "positive definite"),
        ([[1, 1], [1, 1]], {}, "positive definite"),
        (1, {"tau": 0}, "tau must be positive"),
        (1, {"tau": pm.HalfNormal.dist()}, "mixing"),
        (1, {"family": "laplace"}, "family must be"),
        (1, {"family": "student_t"}, "nu"),
        (1, {"mixing": pm.Normal.dist()}, "positive"),
        ([1, 2], {"shape": 3}, "differ in length"),
    ],
)
def test_bad_settings(information, options, message):
    with pytest.raises(ValueError, match=message):
        ndc.UnitInformation.dist(information, **options)


def test_settings_that_go_bad_later_are_caught_before_sampling():
    with pm.Model() as model:
        information = np.array([[1, 2], [2, 1]]) / pm.HalfNormal("sigma") ** 2
        pm.Normal("y", ndc.UnitInformation("theta", information), observed=[0, 1])
    with pytest.raises(ValueError, match=r"'theta'.*positive definite"):
        ndc.hypothesis("theta", model=model)
