"""Discrete latent variables, against closed forms that sum over them with NumPy."""

import sys
from functools import cache
from importlib.util import find_spec

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pymc_ndc as ndc
from pymc_ndc._method.sampling import Status
from pymc_ndc._pymc import traces
from pymc_ndc._pymc.counts import observation_count
from pymc_ndc._pymc.graph import ModelGraph, total
from pymc_ndc._pymc.support import supported

from ..helpers import QUIET, assert_agree, assert_close, assert_matches, sample, trace_of

needs_extras = pytest.mark.skipif(not find_spec("pymc_extras"), reason="needs pymc-extras")
pytestmark = pytest.mark.filterwarnings("error:There are multiple dependent")

ROWS = 40
TIME = np.arange(ROWS)
AFTER = TIME[1:, None] <= TIME
RNG = np.random.default_rng(1)
X = RNG.normal(size=ROWS)
Y = RNG.normal(0.8 * (TIME >= 15))
COUNTS = RNG.poisson(np.where(TIME < 15, 3.5, 2))
CLUSTERED = RNG.normal(0.3 * X + 4 * (RNG.random(ROWS) < 0.4))


def starts(model, **centres):
    """A trace with the latents, as pm.sample gives it, but far from converged."""
    graph, rng = ModelGraph(model), np.random.default_rng(0)
    draws = {}
    for name, x in (graph.typical_point() | centres).items():
        moves = "float" in model[name].dtype and graph.free[name].kind != "simplex"
        draws[name] = x + 0.02 * moves * rng.normal(size=(2, 100, *np.shape(x)))
    return trace_of(draws, graph.observations())


def shift(y=Y, effect=True):
    """A normal mean that moves by `b` at an unknown time."""
    with pm.Model(coords={"row": TIME}) as model:
        time = pm.Data("time", TIME, dims="row")
        mean = pm.Normal("a", 0, 100, initval=0.1)
        if effect:
            when = pm.DiscreteUniform("when", 1, ROWS - 1, initval=10)
            mean = pm.Deterministic(
                "mean", mean + pm.Normal("b", 0, 3) * (time >= when), dims="row"
            )
        pm.Normal("y", mean, 1, observed=pm.Data("data", y, dims="row"), dims="row")
    return model


def shift_exactly(y=Y, rows=slice(None), scale=3):
    def log_z(after):
        covariance = 100**2 + scale**2 * np.outer(after, after) + np.eye(len(after))
        return stats.multivariate_normal(cov=covariance).logpdf(y[rows])

    after = AFTER[:, rows]
    full, null = special.logsumexp(list(map(log_z, after)), b=1 / len(after)), log_z(0 * after[0])
    # At b = 0 the score is that of a regression on each row's probability of coming after.
    log_tau = np.log(scale * after.mean(axis=0).std())
    return {"log_bf01": null - full, "log_ndc01": null - full - log_tau, "log_z": full}


@cache
def shift_result():
    model = shift()
    return ndc.hypothesis("b", model=model, idata=starts(model), **QUIET)


@needs_extras
def test_a_change_point_has_its_exact_bayes_factor_and_ndc(tmp_path):
    result = shift_result()
    assert_matches(result, shift_exactly())
    assert result.n == pytest.approx(ROWS, 0.01)
    result.to_netcdf(tmp_path / "result.nc")
    assert ndc.from_netcdf(tmp_path / "result.nc").log_ndc01 == result.log_ndc01


@needs_extras
def test_the_trace_of_either_model_serves_and_neither_is_changed():
    with pm.Model() as model:
        when = pm.DiscreteUniform("when", 1, ROWS - 1, initval=20)
        early, late = pm.Exponential("early", 0.2), pm.Exponential("late", 0.2)
        pm.Deterministic("change", early - late)
        pm.Poisson(
            "y", pm.Deterministic("rate", pt.switch(when > TIME, early, late)), observed=COUNTS
        )

    def log_z(counts, rate=0.2):
        shape = counts.sum() + 1
        return np.log(rate) + special.gammaln(shape) - shape * np.log(len(counts) + rate)

    full = special.logsumexp(
        [log_z(COUNTS[x]) + log_z(COUNTS[~x]) for x in AFTER], b=1 / len(AFTER)
    )
    exact = {"log_bf01": log_z(COUNTS, 0.4) - full}
    idata = sample(model, draws=300, tune=300, cores=1)
    before = (
        dict(model.named_vars),
        dict(model.rvs_to_initial_values),
        idata.posterior.copy(deep=True),
    )
    assert_matches(ndc.hypothesis("change", model=model, idata=idata, **QUIET), exact)
    assert before[:2] == (model.named_vars, model.rvs_to_initial_values)
    assert idata.posterior.equals(before[2]) and len(model.free_RVs) == 3

    initvals = {when: 5, early: 3.0}
    result = ndc.hypothesis("change", model=model, cores=1, initvals=initvals, **QUIET)
    assert_matches(result, exact)
    graph = supported(model, None, None)
    assert graph.summed == {"when", "rate"}
    assert traces.read(graph, idata).status == Status.STARTS
    assert traces.read(graph, result.idata).status == Status.CONVERGED


@needs_extras
def test_the_log_density_of_the_original_is_no_mismatch_but_other_data_are():
    model = shift()
    graph, rng = supported(model, None, None), np.random.default_rng(0)
    draws = {name: rng.normal(size=(4, 200)) for name in "ab"}
    lp = {"lp": rng.normal(size=(4, 200))}
    assert traces.read(graph, trace_of(draws, {"y": Y}, lp)).status == Status.STARTS
    with pytest.raises(ndc.Refused, match="observed values"):
        traces.read(graph, starts(shift(Y + 1)))


@needs_extras
def test_the_other_calls():
    model, null, exact = shift(), shift(effect=False), shift_exactly()
    idata, null_idata = starts(model), starts(null)
    assert_matches(ndc.compare(null, model, idata=idata, null_idata=null_idata, **QUIET), exact)
    row = ndc.summary(idata, model=model, **QUIET).loc["b"]
    assert_close(row.log_ndc01, row.mcse, exact["log_ndc01"])
    row = ndc.rank({0: (null, null_idata), 1: (model, idata)}, **QUIET).loc[1]
    assert_close(row.log_marginal_likelihood, row.mcse, exact["log_z"])
    selection = ndc.select("b", model=model, idata=idata, **QUIET)
    # The prior is narrower than unit information, so the Bayes factor decides.
    assert selection.inclusion.loc["b", "prob"] == pytest.approx(
        special.expit(-exact["log_bf01"]), abs=0.01
    )
    wider = ndc.spectrum(shift_result(), 4 * shift_result().tau, progressbar=False).squeeze()
    assert_close(float(wider.log_bf01), float(wider.mcse), shift_exactly(scale=12)["log_bf01"])


@needs_extras
def test_for_each_replaces_the_data_of_the_copy():
    model = shift()
    datasets = [{"data": Y[::-1]}, {"data": Y[::2], "time": TIME[::2]}]
    table = ndc.for_each(datasets, "b", model=model, **QUIET)
    for row, exact in zip(
        table.itertuples(), [shift_exactly(Y[::-1]), shift_exactly(Y, TIME[::2])]
    ):
        assert_matches(row, exact)
    assert table["n"].round().tolist() == [ROWS, ROWS // 2]
    assert np.array_equal(model["data"].get_value(), Y)


@needs_extras
def test_expressions_of_the_original_are_cut():
    model = shift()
    graph = supported(model, None, None).with_data({"time": 2 * TIME[:3], "data": Y[:3]})
    expression = model["a"] + model["time"].sum() + model.dim_lengths["row"] + model["y"][0]
    assert graph.evaluate([graph.cut(expression)], {"a": 0.5})[0] == pytest.approx(9.5 + Y[0])
    with pytest.raises(ndc.Refused, match="'when' is a discrete"):
        graph.cut(model["mean"].sum())
    result = ndc.hypothesis(
        "b", model=model, idata=starts(model), information=4 + 0 * model["a"], **QUIET
    )
    log_bf01 = shift_exactly()["log_bf01"]
    assert_matches(result, {"log_ndc01": log_bf01 - np.log(3 * 2)})


@needs_extras
def test_a_nested_model_with_a_potential():
    with pm.Model() as root, pm.Model("inner") as model:
        when, b = pm.DiscreteUniform("when", 1, ROWS - 1), pm.Normal("b", 0, 3 * np.sqrt(2))
        pm.Potential("narrower", -(b**2) / 36)
        pm.Normal(
            "y", pm.Normal("a", 0, 100) + pm.Deterministic("step", b * (when <= TIME)), observed=Y
        )
    result = ndc.hypothesis("b", model=model, idata=starts(root), potentials="prior", **QUIET)
    assert_matches(result, shift_exactly())
    for name in ("when", "inner::step", ["b", when]):
        with pytest.raises(ndc.Refused, match="is summed out and cannot"):
            ndc.hypothesis(name, model=model)


def clusters(indicators, centres=(0, 4)):
    with pm.Model(coords={"row": TIME, "cluster": ["low", "high"]}) as model:
        w, mu = pm.Dirichlet("w", [2, 2], dims="cluster"), pm.Normal("mu", centres, dims="cluster")
        slope = pm.Normal("b", 0, 3) * X
        if indicators:
            pm.Normal("y", mu[pm.Categorical("z", w, dims="row")] + slope, observed=CLUSTERED)
        else:
            pm.NormalMixture("y", w, mu + slope[:, None], 1, observed=CLUSTERED)
    return model


@needs_extras
def test_indicators_agree_with_a_mixture():
    models = clusters(True), clusters(False)
    ours, theirs = (ndc.hypothesis("b", model=m, idata=starts(m), **QUIET) for m in models)
    assert_agree(ours, theirs)
    assert_agree(ours, theirs, "log_bf01")
    assert ours.n == pytest.approx(ROWS, 0.02)
    model = clusters(True, (2, 2))
    with pytest.raises(ndc.Refused, match="swap their labels"):
        ndc.marginal_likelihood(starts(model, mu=np.array([0, 4])), model=model, **QUIET)


@needs_extras
def test_an_indicator_in_the_tested_prior():
    with pm.Model() as model:
        b = pm.Normal("b", 0, pt.switch(pm.Bernoulli("wide", 0.5), 3, 0.3))
        pm.Normal("y", b * X, observed=Y)
    logs = [
        stats.multivariate_normal(cov=s**2 * np.outer(X, X) + np.eye(ROWS)).logpdf(Y)
        for s in (0, 3, 0.3)
    ]
    exact = {"log_bf01": logs[0] - special.logsumexp(logs[1:], b=0.5)}
    assert_matches(ndc.hypothesis("b", model=model, idata=starts(model), **QUIET), exact)


@pytest.mark.filterwarnings("ignore:Data in y contains missing")
def test_missing_counts_need_no_sum(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymc_extras", None)
    seen = TIME % 5 > 0
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=np.where(seen, COUNTS, np.nan))
    posterior = stats.gamma(2 + COUNTS[seen].sum(), scale=1 / (1 + seen.sum()))
    result = ndc.hypothesis("rate", null=2, model=model, idata=starts(model), **QUIET)
    assert_matches(result, {"log_bf01": posterior.logpdf(2) - stats.gamma(2).logpdf(2)})
    assert result.n == pytest.approx(seen.sum())


@needs_extras
@pytest.mark.filterwarnings("ignore:Data in y contains missing")
def test_a_change_point_with_missing_outcomes():
    seen = TIME % 5 > 0
    with pm.Model() as model:
        step = pm.Normal("b", 0, 3) * (pm.DiscreteUniform("when", 1, ROWS - 1) <= TIME)
        pm.Normal("y", pm.Normal("a", 0, 100) + step, observed=np.where(seen, Y, np.nan))
    result = ndc.hypothesis("b", model=model, idata=starts(model), **QUIET)
    assert_matches(result, shift_exactly(Y, seen))


def when():
    return pm.DiscreteUniform("when", 1, ROWS - 1) <= TIME


def normal(mean, y=Y):
    return stats.norm(mean).logpdf(y)


def ordered_pair(b):
    first = when()
    second = pm.Categorical("second", first / first.sum()) <= TIME
    pm.Normal("y", b * first - second, observed=Y)
    return special.logsumexp(
        [normal(0.5 * x - (k <= TIME)).sum() - np.log(39 * x.sum()) for x in AFTER for k in TIME[x]]
    )


def two_outcomes(b):
    after = when()
    pm.Poisson("counts", 3 - after, observed=COUNTS)
    pm.Normal("y", b * after, observed=Y)
    logs = normal(0.5 * AFTER) + stats.poisson(3 - AFTER).logpmf(COUNTS)
    return special.logsumexp(logs.sum(axis=1), b=1 / 39)


def trials(b):
    pm.Binomial("y", 12, 0.2 + b * when(), observed=COUNTS)
    return special.logsumexp(stats.binom(12, 0.2 + 0.5 * AFTER).logpmf(COUNTS).sum(1), b=1 / 39)


def groups(b):
    y = Y.reshape(8, 5)
    pm.Normal("y", b * pm.Bernoulli("z", 0.5, shape=8)[:, None], observed=y)
    return special.logsumexp([normal(x, y).sum(axis=1) for x in (0, 0.5)], 0, 0.5).sum()


def vectors(b):
    y = Y.reshape(20, 2)
    pm.MvNormal(
        "y", b * pm.Bernoulli("z", 0.5, shape=20)[:, None] * np.ones(2), np.eye(2), observed=y
    )
    return special.logsumexp([normal(x, y).sum(axis=1) for x in (0, 0.5)], 0, 0.5).sum()


def truncated_count(b):
    k = pm.Categorical("k", pm.math.softmax(pm.logp(pm.Poisson.dist(9), np.arange(ROWS))))
    pm.Normal("y", b * (k <= TIME), observed=Y)
    logs = normal(0.5 * (TIME[:, None] <= TIME)).sum(axis=1)
    return special.logsumexp(logs + stats.poisson(9).logpmf(TIME))


def missing_predictor(b):
    missing = TIME % 5 == 0
    pm.Normal("y", b * pt.switch(missing, pm.Bernoulli("z", 0.5, shape=ROWS), X > 0), observed=Y)
    logs = [normal(0.5 * np.where(missing, z, X > 0)) for z in (0, 1)]
    return special.logsumexp(logs, 0, 0.5).sum()


def outliers_and_a_change(b):
    outlier = pm.Bernoulli("z", 0.5, shape=ROWS)
    pm.Normal("y", b * when() + 2 * outlier, observed=Y)
    rows = special.logsumexp([normal(0.5 * AFTER + x) for x in (0, 2)], 0, 0.5)
    return special.logsumexp(rows.sum(axis=1), b=1 / 39)


FORMS = {
    ordered_pair: ROWS,
    two_outcomes: 2 * ROWS,
    trials: 12 * ROWS,
    groups: ROWS,
    vectors: ROWS // 2,
    truncated_count: ROWS,
    missing_predictor: ROWS,
    outliers_and_a_change: ROWS,
}


@needs_extras
@pytest.mark.parametrize("build", FORMS)
def test_likelihoods_and_their_observations(build):
    with pm.Model() as model:
        exact = build(pm.Uniform("b", 0, 0.7))
    graph, point = supported(model, None, None), {"b": np.array(0.5)}
    nodes = graph.observed.values()
    assert graph.evaluate([total(n.logp for n in nodes)], point)[0] == pytest.approx(exact, 1e-7)
    assert sum(observation_count(graph, node, point) for node in nodes) == FORMS[build]


def refuses(message, mean, y=Y):
    with pm.Model(), pytest.raises(ndc.Refused, match=message):
        pm.Normal("y", pm.Normal("b") * mean(), observed=y)
        ndc.hypothesis("b")


def test_without_pymc_extras_the_extra_is_named(monkeypatch):
    for module in ("pymc_extras", "pymc_extras.marginal"):
        monkeypatch.setitem(sys.modules, module, None)
    refuses(r"pymc-ndc\[discrete\]", when)


def test_what_cannot_be_summed_is_refused_before_any_work():
    refuses("it is Poisson.*pm.Categorical", lambda: pm.Poisson("k", 3))
    refuses("10,000,000 joint values", lambda: pm.DiscreteUniform("k", 1, 10**7))
    refuses("too many to sum", lambda: sum(pm.Bernoulli(f"z{i}", 0.5) for i in range(30)))
    refuses("1,000,000 joint values", lambda: sum(pm.DiscreteUniform(k, 1, 100) for k in "ijk"))
    refuses("bounds depend", lambda: pm.DiscreteUniform("k", when().sum(), ROWS))
    refuses("Potential 'p'", lambda: pm.Potential("p", 1.0 * when()))
    refuses("length 1", lambda: pm.Bernoulli("z", 0.5, shape=(8, 1)), Y.reshape(8, 5))
    with pm.Model(), pytest.raises(ndc.Refused, match="multivariate 'y'"):
        mean = pm.Normal("b") * pm.Bernoulli("z", 0.5, shape=4)[:, None, None] * np.ones(2)
        pm.MvNormal("y", mean, np.eye(2), observed=Y[:32].reshape(4, 4, 2))
        ndc.hypothesis("b")


@needs_extras
def test_dependencies_that_pymc_extras_does_not_take(caplog):
    def in_prior_and_likelihood():
        z = pm.Bernoulli("z", 0.5)
        return z + pm.Normal("u", z)

    refuses("only on its own row", lambda: pm.Bernoulli("z", 0.5, shape=8)[TIME // 5])
    refuses("no term of its own", in_prior_and_likelihood)
    refuses("whose bounds", lambda: pm.Uniform("u", 0, 1 + pm.Bernoulli("z", 0.5)))
    assert "Rewrite failure" not in caplog.text
