"""What a summary tests by default, on models that are never sampled."""

import time

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest

from pymc_ndc._api.user_model import NUDGE
from pymc_ndc._pymc.bambi import Bambi
from pymc_ndc._pymc.defaults import default_elements
from pymc_ndc._pymc.graph import ModelGraph

RNG = np.random.default_rng(0)
N = 48
X, Z, Y = RNG.normal(size=(3, N))
ARM, THREE, GROUP = np.arange(N) % 2, np.arange(N) % 3, np.arange(N) // 4
HIT = (Y > 0).astype(int)
expit, logit = pm.math.invlogit, pm.math.logit


def points(graph):
    point = graph.typical_point()
    return point, {name: x + NUDGE * np.where(x, x, 1) for name, x in point.items()}


def names_of(model, bambi=None):
    graph = ModelGraph(model)
    point, other = points(graph)
    names = list(default_elements(graph, bambi, point, other))
    # With a trace, the points are two draws.
    draws = graph.prior_draws(point, 2)
    if not bambi and not any(node.kind == "ordered" for node in graph.free.values()):
        pair = ({name: x[i] for name, x in draws.items()} for i in range(2))
        assert list(default_elements(graph, bambi, *pair)) == names
    return " ".join(names)


def free(name, shape=()):
    return pm.Normal(name, 0, 2, shape=shape)


def normal(mu, sigma=None):
    pm.Normal("y", mu, pm.HalfNormal("s") if sigma is None else sigma, observed=Y)


def arms(*means):
    sigma = pm.HalfNormal("s")
    for i, mu in enumerate(means):
        pm.Normal(f"y{i}", mu, sigma, observed=Y[i :: len(means)])


def counts(*probabilities):
    for i, p in enumerate(probabilities):
        pm.Binomial(f"y{i}", 20, p, observed=5 + i)


def centred(name, mu):
    return pm.Normal(name, mu, pm.HalfNormal(f"{name}_sd"), shape=12)[GROUP]


def non_centred(name):
    return (pm.HalfNormal(f"{name}_sd") * pm.Normal(name, shape=12))[GROUP]


def ordinal(eta, cutpoints):
    pm.OrderedLogistic("y", eta, cutpoints, observed=THREE, compute_p=False)


def ordered():
    return pm.Normal("c", [-1, 1], transform=pm.distributions.transforms.ordered)


def logistic_potential():
    eta = free("a") + free("b") * X
    pm.Potential("fit", (HIT * eta).sum() - pt.softplus(eta).sum())


def gamma_arms():
    sigma = pm.HalfNormal("s")
    for i in range(2):
        pm.Gamma(f"y{i}", mu=pt.exp(free(f"m{i}")), sigma=sigma, observed=np.exp(Y[i::2]))


def imputed(mu):
    with pytest.warns(pm.exceptions.ImputationWarning):
        return pm.Normal("x", mu, observed=np.where(X > 1, np.nan, X))


def errors_in_x():
    true = pm.Normal("true", free("m"), 1, shape=N)
    pm.Normal("x", true, 0.3, observed=X)
    normal(free("a") + free("b") * true)


FORMS = {
    "misleading names": (lambda: normal(free("slope") + free("Intercept") * X), "Intercept"),
    "one sample": (lambda: normal(free("mu")), "mu"),
    "one sample, log scale": (lambda: normal(free("mu"), pt.exp(free("log_s"))), "mu"),
    "large predictor": (lambda: normal(free("a") + free("b") * (1e6 + 1e3 * X)), "b"),
    "pm.Data": (lambda: normal(free("a") + pm.Data("x", np.c_[X, Z]) @ free("b", 2)), "b"),
    "dummy": (lambda: normal(free("a") + free("b") * ARM), "b"),
    "dummy alone": (lambda: normal(free("b") * ARM + free("c") * X), "b c"),
    "logistic": (lambda: pm.Bernoulli("y", expit(free("a") + free("b") * X), observed=HIT), "b"),
    "exposure": (
        lambda: pm.Poisson("y", (1 + GROUP) * pt.exp(free("a") + Z + free("b") * X), observed=HIT),
        "b",
    ),
    "indexed means": (lambda: normal(free("m", 3)[THREE] + free("b") * X), "b"),
    "indexed means alone": (lambda: normal(free("m", 3)[THREE]), "m"),
    "an empty cell": (lambda: normal(free("m", 4)[THREE] + free("b") * X), "b"),
    "a nested dummy": (lambda: normal(free("m", 12)[GROUP] + free("b") * (GROUP < 6)), "b"),
    "a table of means": (lambda: normal(free("m", (2, 3))[ARM, THREE] + free("b") * X), "b"),
    "indicators": (lambda: normal(free("m") * ARM + free("k") * (1 - ARM) + free("b") * HIT), "b"),
    "switch": (lambda: normal(pt.switch(ARM, free("m"), free("k")) + free("b") * X), "b"),
    "a factor": (lambda: normal(free("a") + free("f", 3)[THREE]), "f"),
    "bounded intercept": (lambda: normal(pm.Uniform("a", -5, 5) + free("f", 3)[THREE]), "f"),
    "zero sum": (lambda: normal(free("a") + pm.ZeroSumNormal("f", 2, shape=3)[THREE]), "f"),
    "slopes by group": (lambda: normal(free("m", 3)[THREE] + free("b", 3)[THREE] * X), "b"),
    "fixed offsets": (lambda: normal(free("a") + free("u", 12)[GROUP] + free("b") * X), "b"),
    "centred": (lambda: normal(centred("u", free("a")) + centred("v", free("b")) * X), "b"),
    "group covariate": (lambda: normal(centred("u", free("a") + free("b") * Z[:12])), "b"),
    "non-centred": (lambda: normal(free("a") + non_centred("u") + free("b") * X), "b"),
    "a mean per arm": (
        lambda: arms(free("m") + (b := free("b")) * X[::2], free("k") + b * Z[::2]),
        "b",
    ),
    "means alone": (lambda: arms(free("m"), free("k")), "m k"),
    "gamma means": (gamma_arms, "m0 m1"),
    "a shift": (lambda: arms(m := free("m"), m + free("d")), "d"),
    "a split shift": (lambda: arms((m := free("m")) - (d := free("d")) / 2, m + d / 2), "d"),
    "a shift of a logit": (lambda: counts(expit(a := free("a")), expit(a + free("d"))), "d"),
    "a shift of a probability": (
        lambda: (counts(p := pm.Beta("p", 2, 2), expit(logit(p) + free("d"))), normal(free("m"))),
        "d",
    ),
    "ordinal": (lambda: ordinal(free("b") * ARM, ordered()), "b"),
    "ordinal factor": (lambda: ordinal(free("f", 3)[THREE] + free("b") * X, ordered()), "f b"),
    "thresholds from gaps": (
        lambda: ordinal(free("b") * X, free("c") + pt.exp(free("gap")) * np.arange(2)),
        "b",
    ),
    "softmax": (
        lambda: pm.Categorical(
            "y", logit_p=free("a", 3) + free("b", 3) * X[:, None], observed=THREE
        ),
        "b",
    ),
    "distributional": (lambda: normal(free("m"), pt.exp(free("a") + free("b") * Z)), "b"),
    "scales by group": (lambda: normal(free("b") * X, pt.exp(free("ls", 3))[THREE]), "b"),
    "group effects on a scale": (
        lambda: normal(free("m"), pt.exp(free("a") + free("b") * Z + Z * non_centred("u"))),
        "b",
    ),
    "mixture": (
        lambda: pm.NormalMixture(
            "y", [0.5, 0.5], free("m", 2) + free("b") * X[:, None], 1, observed=Y
        ),
        "b",
    ),
    "censored": (
        lambda: pm.Censored("y", pm.Normal.dist(free("a") + free("b") * X), -9, 9, observed=Y),
        "b",
    ),
    "autoregression": (
        lambda: (
            pm.AR("x", free("r", 1), init_dist=pm.Normal.dist(), observed=X),
            normal(free("m")),
        ),
        "r",
    ),
    "non-centred mean": (lambda: normal(free("a") + non_centred("u")), "a"),
    "imputed x": (lambda: normal(free("a") + free("b") * imputed(free("m"))), "b"),
    "potential": (logistic_potential, "b"),
    "errors in x": (errors_in_x, "b"),
}


@pytest.mark.parametrize("form", FORMS)
def test_model_forms(form):
    build, expected = FORMS[form]
    with pm.Model() as model:
        build()
    assert names_of(model) == expected


def test_an_intercept_inside_a_vector():
    with pm.Model() as model:
        normal(np.c_[np.ones(N), X, ARM] @ free("b", 3))
    graph = ModelGraph(model)
    assert default_elements(graph, None, *points(graph))["b"].tolist() == [False, True, True]


def declare(**expressions):
    for name, expression in expressions.items():
        pm.Deterministic(name, expression)
    return " ".join(expressions)


def test_contrasts_of_means():
    with pm.Model() as model:
        m, k, s, t = free("m"), free("k"), pm.HalfNormal("s"), pm.HalfNormal("t")
        cells = free("cells", 3)
        pm.Normal("y0", m, s, observed=X)
        pm.Normal("y1", k, t, observed=Z)
        normal(cells[THREE], 1)
        expected = declare(
            difference=m - k,
            spreads=s - t,
            standardised=(m - k) / pt.sqrt((s**2 + t**2) / 2),
            like_functions=m / s - k / t,
            helmert=cells[0] - cells[1:].mean(),
        )
        declare(ratio=m / k, total=m + k, distance=abs(m - k), step=pt.sign(m - k), copy=m)
        declare(unlike=m - s, unequal=m - 2 * k, vector=cells - m, product=m * k, known=m - 0.5)
    assert names_of(model) == expected


def test_contrasts_of_probabilities():
    with pm.Model() as model:
        p, q = pm.Beta("p", 1, 1), pm.Beta("q", 1, 1)
        counts(p, q)
        expected = declare(risk=p - q, log_or=logit(p) - logit(q), lift=p / q - 1)
        declare(relative=p / q, odds_ratio=pt.exp(logit(p) - logit(q)), to_treat=1 / (p - q))
    assert names_of(model) == expected


def test_contrasts_in_a_regression():
    with pm.Model() as model:
        a, b, c = free("a"), free("b"), free("c")
        pm.Bernoulli("y", logit_p=a + b * ARM + c * X, observed=HIT)
        expected = declare(slopes=b - c, risk=(expit(a + b + c * X) - expit(a + c * X)).mean())
        declare(odds_ratio=pt.exp(b), doubled=2 * b, copy=(a + b) - a, total=b + c, product=b * c)
        declare(prediction=a - c, probability=expit(a + b), median_dose=-a / c)
    assert names_of(model) == f"b c {expected}"


DATA = pd.DataFrame(
    {
        "y": Y,
        "x": X + 5,
        "z": Z,
        "hit": HIT,
        "f": np.array(list("abc"))[THREE],
        "g": GROUP.astype(str),
        "rank": pd.Categorical(RNG.permutation(THREE), ordered=True),
    }
)


@pytest.mark.parametrize(
    ("formulas", "family", "expected"),
    [
        (["y ~ 1"], "gaussian", "Intercept"),
        (["y ~ z"], "t", "z"),
        (["y ~ x * f + (x|g)"], "gaussian", "x f x:f"),
        (["y ~ g"], "gaussian", "g"),
        (["y ~ 0 + f"], "gaussian", "f"),
        (["hit ~ 0 + f + x + (1|g)"], "bernoulli", "x"),
        (["y ~ x", "sigma ~ z + (1|g)"], "gaussian", "x sigma_z"),
        (["y ~ x", "sigma ~ 0 + f"], "gaussian", "x"),
        (["rank ~ x + f"], "cumulative", "x f"),
        (["rank ~ x"], "sratio", "x"),
        (["f ~ x"], "categorical", "x"),
        (["rank ~ 0 + f + x"], "categorical", "x"),
    ],
)
@pytest.mark.filterwarnings("ignore:The intercept is omitted")
def test_bambi(formulas, family, expected):
    bambi = Bambi(bmb.Model(bmb.Formula(*formulas), DATA, family=family))
    assert sorted(names_of(bambi.pymc_model, bambi).split()) == sorted(expected.split())


@pytest.mark.parametrize("spread", [lambda: pm.HalfNormal("sd"), lambda: 2])
def test_many_group_effects_take_little_time(spread):
    group, x = np.arange(10_000) % 1000, np.random.default_rng(0).normal(size=10_000)
    with pm.Model() as model:
        u = pm.Normal("u", 0, spread(), shape=1000)
        pm.Normal("y", free("a") + free("b") * x + u[group], pm.HalfNormal("s"), observed=x)
        pm.Deterministic("first_two", u[0] - u[1])
    graph = ModelGraph(model)
    pair, started = points(graph), time.process_time()
    assert list(default_elements(graph, None, *pair)) == ["b", "first_two"]
    assert time.process_time() - started < 0.5
