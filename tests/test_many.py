"""Many tests and many models."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from distributed import Client, LocalCluster
from scipy import special, stats

import pymc_ndc as ndc

from .helpers import (
    QUIET,
    assert_close,
    formula_2,
    normal_mean,
    regression,
    regression_exact,
    rough_trace,
    with_z,
)
from .reference import exact


def test_summary_has_a_row_for_each_coefficient():
    model, trace, *_ = regression()
    table = ndc.summary(trace, model=model, **QUIET)
    assert table.index.tolist() == ["beta[dose]", "beta[age]", "alpha"]
    for column, (_, row) in enumerate(table[:2].iterrows()):
        assert_close(row["log_ndc01"], row["mcse"], regression_exact(column)["log_ndc01"])
    assert table["evidence"].iloc[0] == "very strong for M1"


def test_summary_leaves_out_scales_and_group_effects_and_keeps_going():
    x = np.c_[np.linspace(-1, 1, 40), np.zeros(40)]
    with pm.Model() as model:
        effects = pm.math.exp(pm.Normal("log_spread")) * pm.Normal("z", shape=5)
        mean = x @ pm.Normal("beta", shape=2) + effects[np.arange(40) % 5]
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=with_z(0, 40))
    table = ndc.summary(rough_trace(model), model=model, **QUIET)
    assert table["log_bf01"].notna().to_dict() == {"beta[0]": True, "beta[1]": False}
    assert "cannot identify" in table.loc["beta[1]", "note"]


def selection_problem(size):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(80, size)) + rng.normal(size=(80, 1))
    y = x[:, :3] @ [0.6, 0.3, 0.2] + rng.normal(size=80)
    with pm.Model() as model:
        mean = pm.Normal("alpha", 0, 30) + x @ pm.Normal("beta", 0, 30, shape=size)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y)
    models = np.array(list(product([True, False], repeat=size)))
    designs = [np.c_[np.ones(80), x[:, kept]] for kept in models]
    logs = [0] + [
        exact.gaussian(y, x[:, ~kept], design, sd=30, nuisance_sd=30, sigma_sd=5)["log_ndc01"]
        for kept, design in zip(models[1:], designs[1:])
    ]
    means = np.zeros(models.shape)
    for row, kept, design in zip(means, models, designs):
        row[kept] = np.linalg.lstsq(design, y)[0][1:]
    return model, models, np.array(logs), means


@pytest.mark.parametrize(
    ("prior", "searched"), [("beta-binomial", False), ("uniform", False), ("beta-binomial", True)]
)
def test_select_matches_exact_enumeration(prior, searched, monkeypatch):
    model, models, logs, means = selection_problem(5)
    if searched:
        monkeypatch.setattr("pymc_ndc._api.select.MAX_ENUMERATED", 0)
    shares = special.softmax(
        logs - (prior != "uniform") * np.log(special.comb(5, models.sum(axis=1)))
    )
    found = ndc.select("beta", model=model, idata=rough_trace(model), model_prior=prior, **QUIET)
    assert found.enumerated != searched
    np.testing.assert_allclose(found.inclusion["prob"], shares @ models, atol=0.02)
    np.testing.assert_allclose(found.inclusion["mean"], shares @ means, atol=0.02)
    assert found.models["prob"].iloc[0] == pytest.approx(shares.max(), abs=0.02)


def test_select_refusals():
    with pytest.raises(ValueError, match="limit is 100"):
        ndc.select("a", model=normal_mean(np.zeros(101), lambda: pm.Normal("a", shape=101)))
    with pytest.raises(ValueError, match="model_prior"):
        ndc.select("beta", model=regression()[0], model_prior="flat")


def swappable():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", 0, 10), 1, observed=pm.Data("values", with_z(0)))
    return model


def test_each_data_set_has_its_own_row():
    model = swappable()
    datasets = {
        "near": with_z(1),
        "far": list(with_z(5, 30)),
        "gap": [1.0, None],
        "table": np.ones((2, 2)),
    }
    table = ndc.for_each(
        {k: {"values": v} for k, v in datasets.items()}, "theta", model=model, **QUIET
    )
    for name, value in {"near": formula_2(1, 10), "far": formula_2(5, 10, 30)}.items():
        assert_close(*table.loc[name, ["log_bf01", "mcse"]], value)
    assert "missing" in table.loc["gap", "note"]
    assert "dimensions" in table.loc["table", "note"]
    np.testing.assert_array_equal(model["values"].get_value(), with_z(0))
    with pytest.raises(ValueError, match=r"pm.Data are \['values'\]"):
        ndc.for_each([{"y": [1.0]}], "theta", model=model)


def test_executors_give_the_serial_numbers():
    model, trace, *_ = regression()
    datasets = [{"values": with_z(z)} for z in range(4)]

    def everything(executor):
        options = QUIET | {"executor": executor}
        return [
            ndc.summary(trace, model=model, **options),
            ndc.select("beta", model=model, idata=trace, **options).inclusion,
            ndc.for_each(datasets, "theta", model=swappable(), **options),
        ]

    serial = everything(None)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
        ) as cluster,
        Client(cluster) as client,
    ):
        for mine, theirs in zip(serial, everything(client.get_executor())):
            pd.testing.assert_frame_equal(mine, theirs, rtol=1e-9)
    with ThreadPoolExecutor(3) as pool:
        pd.testing.assert_frame_equal(
            serial[0], ndc.summary(trace, model=model, executor=pool, **QUIET), rtol=1e-9
        )


def test_binomial_marginal_likelihood():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=2)
    found = ndc.marginal_likelihood(rough_trace(model), model=model, **QUIET)
    assert_close(found.log_value, found.mcse, -np.log(11))


def test_marginal_likelihood_refusals():
    with pytest.raises(ValueError, match="'theta' has an improper prior"):
        ndc.marginal_likelihood(model=normal_mean(with_z(0), lambda: pm.Flat("theta")))
    model = normal_mean(
        with_z(0), lambda: pm.Normal("a", pm.Normal("b"), transform=pm.distributions.transforms.log)
    )
    with pytest.raises(ValueError, match=r"normalise the prior of 'a'"):
        ndc.marginal_likelihood(rough_trace(model, a=1), model=model)


def test_rank():
    y = with_z(2)
    models = {
        "zero": normal_mean(y, lambda: 0),
        "wide": normal_mean(y),
        "unit": normal_mean(y, lambda: pm.Normal("m")),
    }
    pairs = {k: (m, rough_trace(m)) if m.free_RVs else m for k, m in models.items()}
    table = ndc.rank(pairs, prior_probs={"zero": 1, "wide": 2, "unit": 1}, **QUIET).loc[
        list(models)
    ]
    logs = np.array([0, -formula_2(2, 10), -formula_2(2, 1)])
    np.testing.assert_allclose(table["prob"], special.softmax(logs + np.log([1, 2, 1])), atol=0.002)
    deviance = -2 * stats.norm.logpdf(y).sum()
    np.testing.assert_allclose(
        table["bic"], deviance + np.array([0, 1, 1]) * (np.log(100) - 4), atol=1e-4
    )
    assert "depend on the priors' widths" in repr(table)
    with pytest.raises(ValueError, match="different observed data"):
        ndc.rank({"a": models["wide"], "b": normal_mean(y[1:])})
