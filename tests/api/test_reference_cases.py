"""Ordinary models and real traces, against quadrature."""

import pytest

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    assert_close,
    assert_matches,
    sample,
)
from ..reference.cases import CASES

SLOW = {"mixed_row", "mixed_group_noncentred", "logistic_mixed_100", "logistic_mixed_1000"}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CASES],
)
def test_case(name):
    case = CASES[name](seed=11)
    trace, exact = sample(case.model, tune=500, nuts_sampler="nutpie"), case.exact()
    result = ndc.hypothesis(**case.hypothesis, model=case.model, idata=trace, **QUIET)
    assert_matches(result, exact)
    assert result.mcse <= 0.01
    if "log_marginal_likelihood" in exact:
        found = ndc.marginal_likelihood(trace, model=case.model, **QUIET)
        assert_close(found.log_value, found.mcse, exact["log_marginal_likelihood"])


def test_without_a_trace_in_the_models_context():
    case = CASES["linear_moderate"](seed=12)
    with case.model:
        result = ndc.hypothesis("beta", draws=600, **QUIET)
    assert_matches(result, case.exact())
    assert result.idata["posterior"].sizes["draw"] == 600
