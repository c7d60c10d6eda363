"""One test for each element."""

import numpy as np
import pymc as pm

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    assert_close,
    posterior_trace,
    regression,
    regression_exact,
    with_z,
)


def test_summary_has_a_row_for_each_coefficient():
    model, trace, *_ = regression()
    table = ndc.summary(trace, model=model, **QUIET)
    assert table.index.tolist() == ["beta[dose]", "beta[age]"]
    for column, (_, row) in enumerate(table.iterrows()):
        assert_close(row["log_ndc01"], row["mcse"], regression_exact(column)["log_ndc01"])
    assert table["evidence"].iloc[0] == "very strong for M1"


def test_summary_leaves_out_scales_and_group_effects_and_keeps_going():
    x = np.c_[np.linspace(-1, 1, 40), np.tile([[0], [1]], (20, 2))]
    with pm.Model() as model:
        effects = pm.math.exp(pm.Normal("log_spread")) * pm.Normal("z", shape=5)
        mean = x @ pm.Normal("beta", shape=3) + effects[np.arange(40) % 5]
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=with_z(0, 40))
    table = ndc.summary(posterior_trace(model), model=model, **QUIET)
    assert table["log_bf01"].notna().to_dict() == {
        "beta[0]": True,
        "beta[1]": False,
        "beta[2]": False,
    }
    assert "cannot identify" in table.loc["beta[1]", "note"]


def test_summary_takes_hypotheses_and_labels():
    model, trace, *_ = regression()
    asked = ["beta[age] = 0", "beta[age]", "beta[dose] > beta[age]", "alpha > 0 and alpha < 0"]
    table = ndc.summary(trace, model=model, var_names=asked, **QUIET)
    assert table.index.tolist() == asked
    for _, row in table[:2].iterrows():
        assert_close(row["log_ndc01"], row["mcse"], regression_exact(1)["log_ndc01"])
    assert table["evidence"].iloc[2].endswith("strong for M0")
    assert "contradict" in table["note"].iloc[3]
