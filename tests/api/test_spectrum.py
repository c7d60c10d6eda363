"""The evidence at other scales of the prior, against quadrature and closed forms."""

import pickle

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_ndc as ndc

from ..helpers import (
    TABLES,
    assert_close,
    formula_2,
    normal_mean,
    regression,
    regression_result,
    run,
    run_pair,
    with_z,
    yarn,
)
from ..reference import exact


def assert_curve(curve, expected):
    for tau in curve["tau"].values:
        point, values = curve.sel(tau=tau), expected(tau)
        for key in ("log_ndc01", "log_bf01"):
            assert_close(point[key].item(), point["mcse"].item(), values[key])


def test_figure_1():
    m1, result = yarn()
    curve = ndc.spectrum(result, np.geomspace(1, 100, 20), progressbar=False)
    assert_curve(curve, exact.behrens_fisher)
    assert m1["tau"].get_value() == 10


@pytest.mark.parametrize("counts", TABLES)
def test_figure_2(counts):
    result = run_pair(*ndc.models.two_way_table(np.reshape(counts, (2, 2))))
    curve = ndc.spectrum(result, np.geomspace(0.1, 10, 20), progressbar=False)
    assert_curve(curve, lambda tau: exact.two_way_table(counts, tau))


def test_spectrum_of_an_existing_prior():
    _, _, x, y = regression()
    result, others = regression_result("dose"), np.c_[np.ones(80), x[:, 1]]
    curve = ndc.spectrum(result, [0.03, 0.3, 1, 30, 1e4], progressbar=False)
    assert_curve(
        curve,
        lambda tau: exact.gaussian(
            y, x[:, :1], others, sd=100 * tau / result.tau, nuisance_sd=100, sigma_sd=5
        ),
    )
    assert curve["prob_null"][0] == pytest.approx(special.expit(curve["log_bf01"][0].item()))


def test_spectrum_with_an_integer_tau_and_with_an_interval():
    model = normal_mean(with_z(2), lambda: ndc.UnitInformation("theta", 1, tau=pm.Data("tau", 3)))
    curve = ndc.spectrum(run("theta", model), [0.5, 7.5], progressbar=False)
    assert_curve(
        curve,
        lambda tau: {"log_bf01": formula_2(2, tau), "log_ndc01": formula_2(2, tau) - np.log(tau)},
    )

    def expected(tau):
        def log_odds(mean, sd):
            return special.logit(stats.norm.cdf(0.1, mean, sd) - stats.norm.cdf(-0.1, mean, sd))

        after = log_odds(20 / (100 + tau**-2), (100 + tau**-2) ** -0.5)
        return {"log_bf01": after - log_odds(0, tau), "log_ndc01": after - log_odds(0, 1)}

    assert_curve(
        ndc.spectrum(run("theta", model, rope=(-0.1, 0.1)), [0.5, 7.5], progressbar=False), expected
    )


def test_spectrum_refusals():
    with pytest.raises(ValueError, match="positive"):
        ndc.spectrum(regression_result(), [0, 1])
    with pytest.raises(ValueError, match="no model"):
        ndc.spectrum(pickle.loads(pickle.dumps(regression_result())))
    with pytest.raises(ValueError, match="flat"):
        ndc.spectrum(run("theta", normal_mean(with_z(1), lambda: pm.Flat("theta"))))
    with pm.Model() as coin, pytest.raises(ValueError, match="cannot be wider"):
        pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=7)
        ndc.spectrum(run("p", coin, null=0.5), [0.5, 2])


def test_spectrum_of_a_uniform_prior():
    result = run("theta", normal_mean(with_z(2), lambda: pm.Uniform("theta", -5, 5)))

    def expected(tau):
        half = tau * (np.pi / 2) ** 0.5  # as high at the null as Normal(0, tau)
        log_bf01 = np.log(
            20 * half * stats.norm.pdf(2) / np.ptp(stats.norm.cdf([-half, half], 0.2, 0.1))
        )
        return {"log_bf01": log_bf01, "log_ndc01": log_bf01 - np.log(tau)}

    assert_curve(ndc.spectrum(result, [0.1, 1, 50], progressbar=False), expected)
