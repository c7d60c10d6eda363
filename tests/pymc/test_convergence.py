"""Whether a trace's chains can be used as they are."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_ndc as ndc
from pymc_ndc._pymc.convergence import largest_rhat

from ..helpers import (
    QUIET,
    assert_matches,
    formula_2,
    normal_mean,
    trace_of,
    with_z,
)


def with_spare(change=lambda draws: None, divergences=0, length=500):
    """The test of a mean beside 40 spare variables, from exact draws that `change` spoils."""
    rng, y = np.random.default_rng(0), with_z(2)
    with (model := normal_mean(y)):
        pm.Normal("spare", shape=40)
    draws = {
        "theta": rng.normal(0.2, 0.1, (4, length)),
        "spare": rng.normal(size=(4, length, 40)),
    }
    change(draws)
    lp = stats.norm.logpdf(y, draws["theta"][..., None]).sum(-1)
    lp += stats.norm.logpdf(draws["theta"], 0, 10) + stats.norm.logpdf(draws["spare"]).sum(-1)
    diverging = np.arange(lp.size).reshape(lp.shape) < divergences
    trace = trace_of(draws, {"y": y}, {"lp": lp, "diverging": diverging})
    result = ndc.hypothesis("theta", model=model, idata=trace, **QUIET)
    assert_matches(result, {"log_bf01": formula_2(2, 10)})
    return result, _arviz(draws)


def _arviz(draws):
    columns = [draws["theta"], *np.moveaxis(draws["spare"], 2, 0)]
    return max(float(az.rhat(column)) for column in columns)


def test_r_hat_is_arvizs_on_every_coordinate():
    def shifted(by):
        def change(draws):
            draws["spare"][0, :, 33] += by

        return with_spare(change)

    result, rhat = shifted(0.6)
    assert 1.02 < rhat < 1.05
    assert result.diagnostics["rhat"] == pytest.approx(rhat)
    result, rhat = shifted(3)
    assert f"R-hat {rhat:.2f}" in result.notes[-1]
    assert result.diagnostics["rhat"] < 1.03


@pytest.mark.parametrize("fault", ["level", "spread", "drift", "heavy tails"])
def test_the_worst_element_is_found(fault):
    rng = np.random.default_rng(1)
    draws = (rng.standard_cauchy if fault == "heavy tails" else rng.normal)(size=(4, 1000, 600))
    chains = draws[..., 431]
    chains *= np.array([[3], [1], [1], [1]]) ** (fault == "spread")
    chains += np.linspace(0, 2, 1000) if fault == "drift" else (fault != "spread") * np.eye(4, 1)
    assert largest_rhat([draws]) == pytest.approx(float(az.rhat(chains)))


def test_many_divergences_never_pass():
    result, _ = with_spare(divergences=300, length=20_000)
    assert "300 divergences" in result.notes[-1]
    assert result.diagnostics["divergences"] < 10
