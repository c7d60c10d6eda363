"""The density that is weighed is PyMC's, and the data that are simulated are the model's."""

import logging
import math

import numpy as np
import pymc as pm
import pytensor.sparse as ps
import pytensor.tensor as pt
import pytest
import scipy.sparse
from pytensor.graph import Apply, Op
from scipy import stats

import pymc_ndc as ndc
from pymc_ndc._pymc.interpreter import elementwise

from ..helpers import (
    QUIET,
    assert_agree,
    assert_close,
    assert_matches,
    formula_2,
    log_quad,
    normal_mean,
    posterior_trace,
    rough_trace,
    run,
    sample,
    with_z,
)

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 20))


def through(function, y=None, width=2.0):
    """The exact log BF01 of y ~ Normal(function(b), 1), with b ~ Normal(0, width)."""
    y = with_z(2, 20) if y is None else y

    def log_likelihood(b):
        return -0.5 * ((y - function(np.asarray(b)[..., None])) ** 2).sum(axis=-1)

    full = log_quad(lambda b: log_likelihood(b) + stats.norm.logpdf(b, 0, width), -12, 12)
    return {"log_bf01": log_likelihood(0.0) - full}


def test_a_rule_that_differs_from_pytensor_is_replaced(caplog):
    """PyTensor reads one triangle of a matrix that is said to be symmetric."""
    y = with_z(1, 20)[:, None] + [0, 1]
    with pm.Model() as model:
        r = pm.Uniform("r", -0.9, 0.9)
        mean = pt.linalg.solve(pt.stacklists([[1.0, r], [0.0, 1.0]]), np.eye(2)[1], assume_a="sym")
        pm.Normal("y", mean, 1, observed=y)

    def log_likelihood(r):
        means = np.stack([-r, 1 + 0 * r], axis=-1) / (1 - r**2)[:, None]
        return -0.5 * ((y - means[:, None]) ** 2).sum(axis=(1, 2))

    exact = log_likelihood(np.zeros(1))[0] - log_quad(log_likelihood, -0.9, 0.9) + np.log(1.8)
    with caplog.at_level(logging.INFO, "pymc_ndc"):
        # posterior_trace would draw by the very rule that is wrong.
        assert_matches(run("r", model, trace=rough_trace), {"log_bf01": exact})
    assert "PyTensor will run" in caplog.text
    trace = sample(model, chains=2, cores=1, draws=300, tune=300)
    assert_matches(ndc.hypothesis("r", model=model, idata=trace, **QUIET), {"log_bf01": exact})


@pytest.mark.parametrize(
    ("table", "fault"),
    [("FUNCTIONS", lambda x: np.sin(1.01 * x)), ("PULLBACKS", lambda i, g, out, x: 2 * g)],
    ids=["value", "gradient"],
)
@pytest.mark.parametrize("trace", [posterior_trace, rough_trace])
def test_a_fault_in_any_rule_is_caught(table, fault, trace, monkeypatch):
    model = normal_mean(with_z(2, 20), lambda: pt.sin(pm.Normal("b", 0, 0.3)))
    idata = trace(model)
    monkeypatch.setitem(getattr(elementwise, table), "Sin", fault)
    result = ndc.hypothesis("b", model=model, idata=idata, **QUIET)
    exact = through(np.sin, width=0.3)["log_bf01"]
    assert_matches(result, {"log_bf01": exact, "log_ndc01": exact - np.log(0.3)})


class Sum(Op):
    """A user's operation with the name of one of PyTensor's, and a gradient to choose."""

    __props__ = ("slope",)

    def __init__(self, slope):
        self.slope = slope

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(3 * inputs[0])

    def grad(self, inputs, cotangents):
        return [self.slope * cotangents[0]]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_users_operation_is_not_taken_for_its_namesake():
    def model(slope):
        return normal_mean(with_z(2), lambda: Sum(slope)(pm.Normal("b", 0, 2)))

    assert_matches(run("b", model(3)), {"log_ndc01": formula_2(2, 6) - np.log(6)})
    with pytest.raises(ndc.Refused, match="gradient that PyTensor gives"):
        run("b", model(30), trace=rough_trace)


class Fragile(Sum):
    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(3 * math.log(math.exp(inputs[0])))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_operation_that_fails_far_from_the_posterior():
    model = normal_mean(with_z(2), lambda: Fragile(3)(pm.Normal("b", 0, 1000)))
    assert_matches(run("b", model), {"log_bf01": formula_2(2, 3000)})


def test_an_empty_array_in_the_graph():
    model = normal_mean(
        with_z(2), lambda: (b := pm.Normal("b", 0, 2)) + pt.exp(b * np.zeros(0)).sum()
    )
    assert_matches(run("b", model), {"log_bf01": formula_2(2, 2)})


SPARSE = scipy.sparse.random(20, 20, 0.2, "csr", random_state=0)
FORMS = {
    "sparse design": (lambda b: ps.dot(SPARSE, b * X), lambda b: b * (SPARSE @ X)),
    "sparse times a parameter": (
        lambda b: ps.structured_dot(ps.as_sparse_variable(SPARSE) * b, pt.as_tensor(X[:, None]))[
            :, 0
        ],
        lambda b: b * (SPARSE @ X),
    ),
    "zero in a product": (lambda b: pt.stack([b, 2.0]).prod() * X, lambda b: 2 * b * X),
    "zero in a running product": (
        lambda b: pt.stack([b, 2.0]).cumprod()[1] * X,
        lambda b: 2 * b * X,
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_slope_however_it_is_written(form):
    written, plain = FORMS[form]
    model = normal_mean(NOISE, lambda: written(pm.Normal("b", 0, 2)))
    # That product has no batched rule, so that chains take long.
    trace = rough_trace if form == "sparse times a parameter" else posterior_trace
    try:
        if form == "sparse times a parameter":
            pt.grad(written(b := pt.dscalar()).sum(), b)
    except ValueError:
        # In some versions, PyTensor's own gradient of a sparse product fails.
        with pytest.raises(ndc.Refused, match="dense arrays"):
            run("b", model, trace=trace)
        return
    result = run("b", model, trace=trace)
    exact = through(plain, NOISE)["log_bf01"]
    tau = 2 * np.sqrt(np.mean(plain(1) ** 2))
    assert_matches(result, {"log_bf01": exact, "log_ndc01": exact - np.log(tau)})


def test_a_shape_that_depends_on_a_parameter():
    with pm.Model() as model:
        b = pm.Normal("b", 0, 2)
        above = pt.as_tensor(X)[b < X]
        pm.Normal("y", b + (above.sum() - b * above.shape[0]) / 40, 1, observed=with_z(2, 20))
    exact = through(lambda b: b + np.maximum(X - b, 0).sum(axis=-1, keepdims=True) / 40)
    assert_matches(run("b", model), exact)


def test_an_operation_with_several_outputs_after_an_undefined_gradient():
    y = np.abs(1 + 0.5 * X[:6] + NOISE[:6])

    def result(trend):
        with pm.Model() as model:
            pm.TruncatedNormal("y", trend() + pm.Normal("b", 0, 10) * X[:6], 1, lower=0, observed=y)
        return run("b", model)

    walk = result(
        lambda: pm.GaussianRandomWalk("w", sigma=0.3, init_dist=pm.Normal.dist(), shape=6)
    )
    assert_agree(walk, result(lambda: pm.Normal("w", 0, [1] + [0.3] * 5).cumsum()), "log_bf01")


def walk(random):
    def logp(value, s):
        return pm.logp(pm.Normal.dist(0, s), pt.diff(pt.concatenate([[0.0], value])))

    with pm.Model() as model:
        pm.CustomDist(
            "y", pm.LogNormal("s", 0, 5), logp=logp, random=random, observed=NOISE.cumsum()
        )
    return run("s", model, {"s": 1}, null=1)


def test_a_users_random_function_is_called_as_pymc_calls_it():
    result = walk(lambda s, rng, size: rng.normal(0, float(s.item()), size[0]).cumsum(axis=0))
    assert_close(result.log_bf01 - result.log_ndc01, result.mcse, np.log(5 * 2**0.5))


@pytest.mark.parametrize(
    ("random", "cause"),
    [
        (lambda s, rng, size: rng.normal(0, s, size), "do not follow the likelihood"),
        (lambda s, rng, size: rng.normal(0, s, size).cumsum()[:10], "shape"),
    ],
)
def test_a_random_function_of_another_distribution_gives_no_ndc(random, cause):
    result = walk(random)
    assert np.isnan(result.log_ndc01)
    assert np.isfinite(result.log_bf01)
    assert cause in result.notes[0]


def test_a_generator_that_takes_no_batches():
    ring = np.roll(np.eye(20, dtype=int), 1, 0) + np.roll(np.eye(20, dtype=int), -1, 0)

    def result(observe):
        with pm.Model() as model:
            observe(pm.Normal("b", 0, 10) * X, pm.Gamma("tau", 2, 2))
        return run("b", model)

    car = result(lambda mu, tau: pm.CAR("y", mu, ring, 0.5, tau, observed=NOISE))
    precision = 2 * np.eye(20) - 0.5 * ring
    assert_agree(car, result(lambda mu, t: pm.MvNormal("y", mu, tau=t * precision, observed=NOISE)))


def test_a_placeholder_density_is_refused_by_name():
    def forest():
        return pm.CustomDist(
            "f", logp=pt.zeros_like, random=lambda rng, size: rng.normal(size=size)
        )

    with pytest.raises(ndc.Refused, match=r"'f'.*placeholder"):
        ndc.hypothesis("b", model=normal_mean(NOISE, lambda: forest() + pm.Normal("b") * X))
