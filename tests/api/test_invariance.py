"""Changes to a model that say nothing new must leave the NDC as it was."""

import numpy as np
import pymc as pm
from hypothesis import given
from hypothesis import strategies as st

from ..helpers import assert_agree, run

seeds = st.integers(0, 10**6)
powers = st.floats(-3, 3)


def data(seed, n=40):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return x, 1 + 0.3 * x + rng.normal(size=n)


def line(x, y, width=1.0, pieces=1):
    unit = y.std() / x.std()
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 100 * unit * width)
        alpha = pm.Normal("alpha", 0, 100 * (y.std() + unit * abs(x.mean())))
        sigma = pm.HalfNormal("sigma", 10 * y.std())
        for i, rows in enumerate(np.array_split(np.argsort(x), pieces)):
            pm.Normal(f"y{i}", alpha + beta * x[rows], sigma, observed=y[rows])
    return run("beta", model, {"sigma": y.std()})


@given(seeds)
def test_widening_the_prior(seed):
    narrow, wide = line(*data(seed)), line(*data(seed), width=100)
    assert_agree(narrow, wide)
    assert abs(wide.log_bf01 - narrow.log_bf01 - np.log(100)) < 0.01


@given(seeds, powers, st.floats(-100, 100), powers)
def test_units_and_origin(seed, x_power, origin, y_power):
    x, y = data(seed)
    assert_agree(line(x, y), line((x + origin) * 10**x_power, y * 10**y_power))


@given(seeds)
def test_splitting_the_observed_variable(seed):
    assert_agree(line(*data(seed)), line(*data(seed), pieces=2))


@given(seeds)
def test_bernoulli_rows_and_binomial_counts(seed):
    dose = np.arange(4.0)
    hits = np.random.default_rng(seed).uniform(size=(4, 15)) < 0.3 + 0.1 * dose[:, None]

    def build(aggregated):
        with pm.Model() as model:
            eta = pm.Normal("alpha", 0, 30) + pm.Normal("beta", 0, 30) * dose
            if aggregated:
                pm.Binomial("y", 15, logit_p=eta, observed=hits.sum(axis=1))
            else:
                pm.Bernoulli("y", logit_p=eta[:, None], observed=hits.astype(int))
        return run("beta", model)

    assert_agree(build(False), build(True))


@given(seeds)
def test_centred_and_non_centred(seed):
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(15), 6)
    x = rng.normal(size=15)
    y = (0.4 * x + rng.normal(size=15))[group] + rng.normal(size=90)

    def build(centred):
        with pm.Model() as model:
            mean = pm.Normal("alpha", 0, 50) + pm.Normal("beta", 0, 50) * x
            spread = pm.LogNormal("spread", 0, 0.5)
            u = (
                pm.Normal("u", mean, spread)
                if centred
                else mean + spread * pm.Normal("z", shape=15)
            )
            pm.Normal("y", u[group], pm.HalfNormal("sigma", 3), observed=y)
        return run("beta", model, {"sigma": 1})

    assert_agree(build(True), build(False))
