"""The observations beneath a Potential are counted rightly, or not at all."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from pymc_ndc._pymc.graph import ModelGraph
from pymc_ndc._pymc.rows import RowReader

RNG = np.random.default_rng(0)
X, Y, TIMES = RNG.normal(size=24), RNG.normal(size=24), RNG.exponential(size=24)
GROUP, TRIALS, EVENT = np.arange(24) % 6, np.arange(24) % 3 + 4, np.arange(24) % 4 > 0
HITS, TABLE = RNG.binomial(TRIALS, 0.5), RNG.multinomial(5, [0.3, 0.3, 0.4], 24)
UNSEEN = np.nan


def normal(e, s):
    return pm.logp(pm.Normal.dist(e, s), Y)


def cox(e):
    return e - pt.log(pt.cumsum(pt.exp(e)))


def shares(e):
    return pt.special.softmax(pt.stack([e, 0 * e, -e], axis=1), axis=1)


# Each is a function of a linear predictor and a scale.
FORMS = {
    "elements": (normal, 24),
    "a sum": (lambda e, s: normal(e, s).sum(), 24),
    "by hand": (lambda e, s: -24 * pt.log(s) - 0.5 * ((Y - e) ** 2).sum() / s**2, 24),
    "inner product": (lambda e, s: -24 * pt.log(s) - (Y - e) @ (Y - e) / (2 * s**2), 24),
    "sums of a table": (lambda e, s: normal(e, s).reshape((4, 6)).sum(axis=0), 24),
    "sums by index": (lambda e, s: pt.inc_subtensor(pt.zeros(6)[GROUP], normal(e, s)), 24),
    "sums by matrix": (lambda e, s: np.eye(6)[GROUP].T @ normal(e, s), 24),
    "stacked sums": (lambda e, s: pt.stack([normal(e, s)[g == GROUP].sum() for g in range(6)]), 24),
    "sums by hand": (
        lambda e, s: -4 * pt.log(s) - ((Y - e) ** 2).reshape((4, 6)).sum(axis=0) / (2 * s**2),
        24,
    ),
    "weights": (lambda e, s: (TRIALS * normal(e, s)).sum(), 120),
    "two samples": (lambda e, s: normal(e, s).sum() + normal(-e, s).sum(), 48),
    "Poisson": (lambda e, s: HITS * e - pt.exp(e), 24),
    "Poisson apart": (lambda e, s: pt.dot(HITS, e) - pt.exp(e).sum(), 24),
    "Poisson summed apart": (lambda e, s: (HITS * e).sum() - pt.exp(e).sum(), 24),
    "a factor on a formula": (lambda e, s: TRIALS * (HITS * e - pt.exp(e)), UNSEEN),
    "survival apart": (lambda e, s: (EVENT * e).sum() - (TIMES * pt.exp(e)).sum(), 24),
    "Bernoulli": (lambda e, s: pm.logp(pm.Bernoulli.dist(logit_p=e), EVENT), 24),
    "Bernoulli by hand": (lambda e, s: EVENT * e - pt.softplus(e), 24),
    "negative binomial": (lambda e, s: pm.logp(pm.NegativeBinomial.dist(pt.exp(e), 3), HITS), 24),
    "logistic errors": (lambda e, s: -(Y - e) - 2 * pt.softplus(e - Y), 24),
    "binomial": (lambda e, s: pm.logp(pm.Binomial.dist(TRIALS, logit_p=e), HITS).sum(), 120),
    "binomial by hand": (
        lambda e, s: HITS * pt.log(p := pt.sigmoid(e)) + (TRIALS - HITS) * pt.log1p(-p),
        120,
    ),
    "binomial apart": (lambda e, s: pt.dot(HITS, e) - (TRIALS * pt.log1p(pt.exp(e))).sum(), 120),
    "one binomial": (lambda e, s: 7 * pt.log(s) + 13 * pt.log(1 - s), 20),
    "multinomial": (lambda e, s: pm.logp(pm.Multinomial.dist(5, shares(e)), TABLE), 120),
    "multinomial by hand": (lambda e, s: (TABLE * pt.log(shares(e))).sum(), 120),
    "vectors": (
        lambda e, s: pm.logp(pm.MvNormal.dist(e.reshape((12, 2)), np.eye(2)), Y.reshape(12, 2)),
        12,
    ),
    "Cox by index": (lambda e, s: cox(e)[EVENT].sum(), 18),
    "Cox by mask": (lambda e, s: (EVENT * cox(e)).sum(), 18),
    "Cox by switch": (lambda e, s: pt.where(EVENT, cox(e), 0), 18),
    "some sums": (lambda e, s: normal(e, s).reshape((4, 6)).sum(axis=0)[:5], UNSEEN),
    "Cox apart": (lambda e, s: (EVENT * e).sum() - (EVENT * pt.log(pt.exp(e).cumsum())).sum(), 18),
    "closed form": (lambda e, s: -12 * (e[0] - 0.3) ** 2, UNSEEN),
    "means of groups": (lambda e, s: -0.5 * TRIALS * (Y - e) ** 2, UNSEEN),
    "and their squares": (
        lambda e, s: -TRIALS * pt.log(s) - (TIMES + TRIALS * (Y - e) ** 2) / (2 * s**2),
        UNSEEN,
    ),
    "rows that may overlap": (lambda e, s: e[EVENT].sum() - (TIMES * pt.exp(e)).sum(), UNSEEN),
}


@pytest.mark.parametrize("form", FORMS)
def test_observations(form):
    write, count = FORMS[form]
    with pm.Model() as model:
        pm.Potential("l", write(pm.Normal("a") + pm.Normal("b") * X, pm.HalfNormal("s")))
    graph, point = ModelGraph(model), {"a": 0.2, "b": 0.7, "s": 0.6}
    written = graph.expression("l")
    rows = RowReader(graph, [written], point, ["b"]).rows(written)
    np.testing.assert_allclose(rows.observations, count)
