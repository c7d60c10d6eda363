"""Pairs of marginal means, against R's emmeans 1.8.4 and quadrature."""

import numpy as np
import pymc as pm
import pytest
from scipy import special

import pymc_ndc as ndc

from ..helpers import QUIET, assert_close, posterior_trace
from .factorial import DATA, cells, fitted
from .test_terms import exact_ndc

# m <- lm(mpg ~ factor(cyl) * am + log(wt) * factor(cyl), mtcars): estimates and standard errors.
EMMEANS = {
    # pairs(emmeans(m, ~ cyl))
    ("cyl", None): ([3.177557, 5.268722, 2.091166], [2.346679, 1.916444, 2.100829]),
    # pairs(emmeans(m, ~ cyl | am))
    ("cyl", "am"): (
        [1.468207, 4.213229, 2.745023, 4.886907, 6.324215, 1.437308],
        [2.465756, 1.965167, 2.292506, 5.190596, 2.926320, 4.989241],
    ),
    # pairs(emmeans(m, ~ am))
    ("am", None): ([1.319745], [2.319226]),
}


@pytest.mark.parametrize(("factor", "by"), EMMEANS)
def test_estimates_are_those_of_emmeans(factor, by):
    given = fitted("y ~ C(cyl) * am + np.log(wt) * C(cyl)", "cars")
    table, (estimates, errors) = ndc.contrasts(factor, by=by, **given), EMMEANS[factor, by]
    # Four Monte Carlo errors of a mean and of a quantile, for 2,500 effective draws. A flat prior
    # on sigma takes one of the 23 degrees of freedom: qt(0.975, 22) * sqrt(23 / 22) = 2.12.
    assert np.all(np.abs(table["mean"] - estimates) < 0.09 * np.array(errors))
    for end, sign in (("lower", -1), ("upper", 1)):
        assert np.allclose((table[end] - estimates) / errors, sign * 2.12, atol=0.26)


@pytest.mark.parametrize(
    ("formula", "data"),
    [("y ~ supp * dose", "balanced"), ("y ~ 0 + supp * T(dose, '1')", "unbalanced")],
)
def test_each_pair_matches_quadrature(formula, data):
    table = ndc.contrasts("supp", by=["dose"], **fitted(formula, data))
    assert table.index.tolist() == [f"OJ - VC | dose = {dose}" for dose in ("0.5", "1", "2")]
    for dose, row in zip(np.eye(3), table.itertuples()):
        expected = exact_ndc(DATA[data]["y"], cells(DATA[data]), np.r_[dose, -dose])
        assert_close(row.log_ndc01, row.mcse, expected)
    # Two levels are one pair, so there is nothing to allow for.
    assert np.allclose(table["prob_null"], special.expit(table["log_ndc01"]))
    assert len(ndc.plot_summary(table).get_yticklabels()) == 3


def test_pairs_of_a_variable_allow_for_their_number():
    y = np.random.default_rng(0).normal([0, 0.2, 0.9, 1], size=(20, 4))
    with pm.Model(coords={"g": list("abcd")}) as model:
        pm.Normal("y", pm.Normal("mu", 0, 10, dims="g"), 1, observed=y)
    given = {"model": model, "idata": posterior_trace(model), **QUIET}
    table = ndc.contrasts("mu", **given)
    assert table.index[[0, -1]].tolist() == ["mu[a] - mu[b]", "mu[c] - mu[d]"]
    for row, i, j in zip(table.itertuples(), *np.triu_indices(4, 1)):
        z2 = 10 * (y[:, i] - y[:, j]).mean() ** 2
        assert_close(row.log_bf01, row.mcse, np.log(2001) / 2 - z2 / 2 * 2000 / 2001)

    def odds(table):
        return np.exp(table["log_evidence01"] - special.logit(table["prob_null"]))

    # JASP prints prior odds of 0.414 for four levels.
    assert np.allclose(odds(table), 0.414, atol=5e-4)
    assert np.allclose(odds(ndc.contrasts("mu", prior_odds=1 / 3, mcse=None, **given)), 1)


def test_pairs_that_need_an_empty_cell_are_refused_and_the_others_stand():
    table = ndc.contrasts("dose", **fitted("y ~ supp * dose + z", "empty cell"))
    assert table["reliable"].tolist() == table["mean"].notna().tolist() == [True, False, False]
    assert "no data with supp = VC and dose = 2" in table["note"].iloc[1]


@pytest.mark.parametrize(
    ("factor", "by", "message"),
    [("z", None, "not a factor"), ("dose", "dose", "not another"), ("dose", 3, "must be a name")],
)
def test_bad_names(factor, by, message):
    with pytest.raises(ndc.Refused, match=message):
        ndc.contrasts(factor, by=by, **fitted("y ~ supp * dose + z", "empty cell"))


def test_a_table_of_means_is_compared_along_what_by_leaves():
    y = np.random.default_rng(0).normal([[0, 0], [0, 3]], size=(20, 2, 2))
    with pm.Model(coords={"a": list("uv"), "b": list("pq")}) as model:
        pm.Normal("y", pm.Normal("mu", 0, 100, dims=("a", "b")), 1, observed=y)
    with pytest.raises(ndc.Refused, match="one dimension"):
        ndc.contrasts("mu", model=model)
    table = ndc.contrasts("mu", by="b", model=model, idata=posterior_trace(model), **QUIET)
    assert table.index.tolist() == ["mu[u, p] - mu[v, p]", "mu[u, q] - mu[v, q]"]
    assert np.allclose(table["mean"], (y[:, 0] - y[:, 1]).mean(axis=0), atol=0.03)
