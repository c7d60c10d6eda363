"""Terms by name, against quadrature in a model of cell means."""

from functools import cache

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_ndc as ndc

from ..helpers import QUIET, assert_close, assert_matches, posterior_trace
from ..reference import exact
from .factorial import DATA, SIGMA_SD, TEETH, VAGUE, cells, fitted, log_bf01, split, with_trace

DOSES = np.array([[-1, 1, 0], [-1, 0, 1]])
OF_CELLS = {
    "supp": np.kron([[-1, 1]], np.full((1, 3), 1 / 3)),
    "dose": np.kron([[0.5, 0.5]], DOSES),
    "supp:dose": np.kron([[-1, 1]], DOSES),
}
PRIORS = {"sd": VAGUE, "nuisance_sd": VAGUE, "sigma_sd": SIGMA_SD}


def exact_ndc(y, design, rows, **options):
    return exact.gaussian(np.asarray(y), *split(design, rows), **PRIORS, **options)["log_ndc01"]


@cache
def of_term(term, data):
    return exact_ndc(DATA[data]["y"], cells(DATA[data]), OF_CELLS[term])


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("y ~ supp * dose", "balanced"),
        ("y ~ supp * dose", "reversed"),
        ("y ~ supp * dose", "unbalanced"),
        ("y ~ S(supp) * S(dose)", "unbalanced"),
        ("y ~ 0 + supp * T(dose, '1')", "unbalanced"),
    ],
)
def test_anova_is_that_of_the_cell_means_under_any_coding(formula, data):
    table = ndc.anova(**fitted(formula, data))
    assert len(table) == 3
    for term, row in zip(OF_CELLS, table.itertuples()):
        assert_close(row.log_ndc01, row.mcse, of_term(term, data))


def test_a_main_effects_bayes_factor_is_under_the_coefficients_priors():
    data = DATA["unbalanced"]
    supp, dose = (data[["supp"]] == "VC").to_numpy(), data[["dose"]].to_numpy() == ["1", "2"]
    columns = np.c_[supp, dose, supp * dose].astype(float)
    design = np.c_[np.ones(len(data)), columns - columns.mean(axis=0)]
    result = ndc.hypothesis("supp", **fitted("y ~ supp * dose", "unbalanced"))
    expected = log_bf01(data["y"].to_numpy(), design, [0, 1, 0, 0, 1 / 3, 1 / 3])
    assert_matches(result, {"log_bf01": expected})
    assert result.null_hypothesis == "no difference between the levels of supp, averaged over dose"


def test_a_slope_is_averaged_and_a_factor_is_taken_at_the_mean():
    data, given = DATA["cars"], fitted("y ~ wt * C(cyl)", "cars")
    levels = (data[["cyl"]].to_numpy() == [4, 6, 8]).astype(float)
    design = np.c_[levels, levels * (data[["wt"]] - data["wt"].mean()).to_numpy()]
    slope, factor = ndc.hypothesis("wt", **given), ndc.hypothesis("cyl", **given)
    assert_matches(slope, {"log_ndc01": exact_ndc(data["y"], design, [0, 0, 0, 1, 1, 1])})
    assert_matches(factor, {"log_ndc01": exact_ndc(data["y"], design, np.c_[DOSES, 0 * DOSES])})
    assert slope.null_hypothesis == "no effect of wt, averaged over C(cyl)"
    assert factor.null_hypothesis.endswith("at the mean of wt")
    assert "only where C(cyl) = 4" in ndc.hypothesis("wt = 0", **given).notes[0]
    table = ndc.summary(var_names="wt", **given)
    assert table.loc["wt", "note"].startswith("Not a main effect")
    assert ndc.plot_summary(table).get_yticklabels()[0].get_text() == "wt (coefficient)"


@pytest.mark.parametrize("formula", ["y ~ supp * dose", "y ~ S(supp) * S(dose)"])
def test_a_side_and_a_null_are_of_the_later_level_less_the_reference(formula):
    data, given = DATA["unbalanced"], fitted(formula, "unbalanced")
    design, row = cells(data), OF_CELLS["supp"]
    less = ndc.hypothesis("supp", alternative="less", **given)
    assert_matches(less, {"log_ndc01": exact_ndc(data["y"], design, -row, positive=True)})
    assert "(VC - OJ, averaged over" in less.alt_hypothesis
    shifted = data["y"] + 2 * (data["supp"] == "VC")
    moved = ndc.hypothesis("supp", null=-2, **given)
    assert_matches(moved, {"log_ndc01": exact_ndc(shifted, design, row)})


def test_many_contrasts_have_no_one_side():
    with pytest.raises(ndc.Refused, match="no one sign or size"):
        ndc.hypothesis("dose", rope=(-1, 1), **fitted("y ~ supp * dose"))


def test_coefficients_can_still_be_named():
    given = fitted("y ~ supp * dose")
    expected = exact_ndc(TEETH["y"], cells(TEETH), [-1, 0, 0, 1, 0, 0])
    for name, coords in (("supp[VC]", None), ("supp", {"supp_dim": "VC"})):
        result = ndc.hypothesis(name, coords=coords, **given)
        assert_matches(result, {"log_ndc01": expected})
        assert "only where dose = 0.5" in result.notes[0]


def test_terms_whose_null_is_their_coefficients_are_tested_as_those():
    given, every = fitted("y ~ supp * dose"), ["supp:dose[VC, 1]", "supp:dose[VC, 2]"]
    by_name = ndc.hypothesis(["supp", "dose:supp"], **given)
    by_label = ndc.hypothesis(["supp[VC]", *every], **given)
    assert by_name.log_bf01 == by_label.log_bf01
    assert by_name.null_hypothesis == by_label.null_hypothesis
    assert not by_name.notes


def test_a_factor_with_no_intercept_is_tested_and_selected_for_equality():
    given = fitted("y ~ 0 + supp")
    design = (TEETH[["supp"]].to_numpy() == ["OJ", "VC"]).astype(float)
    expected = exact_ndc(TEETH["y"], design, [-1, 1])
    assert_matches(ndc.hypothesis("supp", **given), {"log_ndc01": expected})
    selection = ndc.select(**given)
    without = selection.models[~selection.models["supp"]].iloc[0]
    assert_close(without["log_evidence"], without["mcse"], expected)
    assert selection.inclusion.index.tolist() == ["supp"]
    assert selection.coefficients.index.tolist() == ["supp[OJ]", "supp[VC]"]


def test_select_averages_over_an_interaction_that_stays_in():
    models = ndc.select("supp", **fitted("y ~ supp * dose")).models
    assert_close(models["log_evidence"][1], models["mcse"][1], of_term("supp", "balanced"))


def test_an_empty_cell_or_one_level_leaves_the_other_rows():
    given = fitted("y ~ supp * dose + z", "empty cell")
    table = ndc.anova(var_names=["supp", "supp:dose", "z", "sup"], **given)
    assert table["reliable"].tolist() == [False, False, True, False]
    assert "no data with supp = VC and dose = 2" in table.loc["supp", "note"]
    assert "The nearest is 'supp'" in table.loc["sup", "note"]
    with pytest.raises(ndc.Refused, match="cannot be estimated"):
        ndc.hypothesis("dose", **given)
    lone = bmb.Model("y ~ supp + one", DATA["empty cell"])
    for call in (ndc.hypothesis, ndc.contrasts, ndc.select):
        with pytest.raises(ndc.Refused, match="only one level"):
            call("one", model=lone)


@pytest.mark.slow
def test_a_term_of_the_scale_is_averaged_too():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"g": rng.choice(["a", "b"], 100, p=[0.3, 0.7]), "z": rng.normal(size=100)})
    data["y"] = rng.normal(size=100) * np.exp(0.4 * data["z"] * (data["g"] == "b"))
    given = with_trace(bmb.Model(bmb.Formula("y ~ 1", "sigma ~ g * z"), data))
    table = ndc.anova(**given)
    assert table.index.tolist() == ["sigma_g", "sigma_z", "sigma_g:z"]
    by_hand = ndc.hypothesis("sigma_z + `sigma_g:z`[b] / 2 = 0", **given)
    row = table.loc["sigma_z"]
    assert_close(row["log_ndc01"], np.hypot(row["mcse"], by_hand.mcse), by_hand.log_ndc01)


@pytest.mark.slow
def test_a_group_term_is_tested_by_its_spread():
    rng, groups = np.random.default_rng(3), np.repeat(np.arange(10), 6)
    data = pd.DataFrame({"y": rng.normal(size=60) + rng.normal(0, 0.4, 10)[groups], "g": groups})
    given = with_trace(bmb.Model("y ~ 1 + (1|g)", data))
    result = ndc.hypothesis("(1 | g)", **given)
    assert result.null_hypothesis == "the term 1|g is absent (1|g_sigma = 0)"
    assert result.log_bf01 == ndc.hypothesis("1|g_sigma", **given).log_bf01
    assert ndc.anova(**given).index.tolist() == ["1|g"]


@pytest.mark.slow
def test_a_process_is_tested_by_its_amplitude_and_group_effects_as_they_are():
    x, y = np.linspace(0, 1, 30), np.random.default_rng(0).normal(size=30)
    with pm.Model() as model:
        kernel = pm.HalfNormal("eta") ** 2 * pm.gp.cov.Matern52(1, 0.3)
        f = pm.gp.HSGP([6], c=2, cov_func=kernel).prior("f", x[:, None])
        u = pm.Deterministic("u", pm.Gamma("s", 8, 8) * pm.Normal("z", shape=3))
        pm.Normal("y", f + u[np.arange(30) % 3], 1, observed=y)
    given = {"model": model, "idata": posterior_trace(model), **QUIET}
    assert ndc.hypothesis("f", **given).null_hypothesis == "the term f is absent (eta = 0)"
    assert ndc.hypothesis("u", **given).null_hypothesis.startswith("u[0] = 0")


def test_anova_of_a_pymc_model_needs_its_rows():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 10, shape=2), 1, observed=np.eye(2))
    with pytest.raises(ndc.Refused, match="Pass var_names"):
        ndc.anova(model=model)
    table = ndc.anova(
        posterior_trace(model), model=model, var_names=["mu", "mu[0] = mu[1]"], **QUIET
    )
    # Each mean has two rows, and the two sample means are equal.
    assert_close(table["log_bf01"].iloc[1], table["mcse"].iloc[1], np.log(201) / 2)


def test_a_table_of_sides_says_which_way_round_they_are():
    table = ndc.anova(alternative="less", **fitted("y ~ supp * dose"))
    assert table.loc["supp", "note"].endswith("supp (VC - OJ, averaged over dose) < 0.")
    assert not table.loc["dose", "reliable"]
