"""A model on some of its rows is the model that was built on those rows, or else it is refused."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_ndc as ndc
from pymc_ndc._pymc.by_rows import ByRows
from pymc_ndc._pymc.graph import ModelGraph

N, KEPT = 12, 5
RNG = np.random.default_rng(0)
# There are as many parameters as rows, so no length shows which arrays have rows.
X, Y, TABLE = RNG.normal(size=(N, N)), RNG.normal(size=N), RNG.normal(size=N)
GROUP, COUNTS = RNG.integers(N, size=N), RNG.poisson(3, N)


def _with_data(b, r):
    x = pm.Data("x", X[r])
    pm.Normal("y", pm.Deterministic("mu", x @ b), 1, observed=pm.Data("d", Y[r]), shape=x.shape[0])


def _mediated(b, r):
    pm.Poisson("k", pt.exp(b[1] * pm.Normal("y", b[0], 1, observed=Y[r])), observed=COUNTS[r])


LIKELIHOODS = {
    "product": lambda b, r: pm.Normal("y", X[r] @ (b * TABLE), 1, observed=Y[r]),
    "transposed": lambda b, r: pm.Normal("y", b @ X[r].T, 1, observed=Y[r]),
    "einsum": lambda b, r: pm.Normal("y", pt.einsum("ij,j->i", X[r], b), 1, observed=Y[r]),
    "looked up": lambda b, r: pm.Normal("y", (b * TABLE)[GROUP[r]], 1, observed=Y[r]),
    "columns": lambda b, r: pm.Normal("y", b, np.exp(TABLE), observed=X[r]),
    "multivariate": lambda b, r: pm.MvNormal("y", b, X @ X.T + np.eye(N), observed=X[r]),
    "categories": lambda b, r: pm.Categorical("y", logit_p=b, observed=GROUP[r]),
    "components": lambda b, r: pm.NormalMixture("y", np.ones(N) / N, b, 1, observed=Y[r]),
    "series": lambda b, r: pm.Normal("y", b.cumsum()[r], 1, observed=Y[r]),
    "trials": lambda b, r: pm.Binomial("y", 9 + GROUP[r], logit_p=b[0], observed=COUNTS[r]),
    "truncated": lambda b, r: pm.Truncated(
        "y", pm.Gamma.dist(2, pt.exp(b[GROUP[r]])), upper=50, observed=COUNTS[r] + 0.5
    ),
    "data": _with_data,
    "mediated": _mediated,
}


def built(likelihood, *rows):
    with pm.Model() as model:
        likelihood(pm.Normal("b", TABLE, np.exp(Y)), *rows)
    return model


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_the_first_rows(name):
    model, point = built(LIKELIHOODS[name], slice(N)), {"b": RNG.normal(size=N)}
    graph = ByRows.of(ModelGraph(model), [point]).first(KEPT)
    found = sum(x.sum() for x in graph.evaluate(list(graph.terms().values()), point))
    own = built(LIKELIHOODS[name], slice(KEPT))
    assert found == pytest.approx(own.compile_logp(mode="FAST_COMPILE")(point))
    assert all(len(v.get_value()) == N for v in model.data_vars)


def _two_lengths(b):
    pm.Normal("y", b[0], 1, observed=Y)
    pm.Normal("w", b[1], 1, observed=Y[:5])


def _prior_reads_data(b):
    pm.Normal("a", pm.Normal("y", b, 1, observed=Y).mean(), 1)


@pytest.mark.filterwarnings("ignore:Data in y contains missing")
@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (lambda b: pm.MvNormal("y", b, np.eye(N), observed=Y), "one log density"),
        (lambda b: pm.AR("y", b[:1], init_dist=pm.Normal.dist(), observed=Y), "one log density"),
        (lambda b: pm.Binomial("y", 9, logit_p=b[0], observed=3), "one log density"),
        (lambda b: pm.Potential("p", -((Y - b) ** 2)), "Potential 'p'"),
        (lambda b: pm.Normal("y", b, 1, observed=np.r_[np.nan, Y[1:]]), "missing values"),
        (
            lambda b: pm.CustomDist("y", b, logp=lambda y, b: -((y - b * TABLE) ** 2), observed=Y),
            "array of its own",
        ),
        (
            lambda b: pm.CustomDist("y", b, logp=lambda y, b: -((y.cumsum() - b) ** 2), observed=Y),
            "reads other rows",
        ),
        (_two_lengths, "different numbers of rows"),
        (_prior_reads_data, "a prior reads all of 'y'"),
    ],
)
def test_what_has_no_rows_is_refused(likelihood, message):
    with pytest.raises(ndc.Refused, match=message):
        ndc.sequential("b[0]", model=built(likelihood))
