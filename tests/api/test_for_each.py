"""The same test on many data sets."""

import numpy as np
import pymc as pm
import pytest

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    assert_close,
    formula_2,
    swappable,
    with_z,
)

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 20))


def test_for_each_resizes_dimensions():
    with pm.Model(coords={"row": range(10)}) as model:
        mean = pm.Normal("theta", 0, 10) * pm.Data("x", np.ones(10), dims="row")
        pm.Normal("y", mean, 1, observed=pm.Data("d", NOISE[:10], dims="row"), dims="row")
    datasets = [{"d": with_z(2), "x": np.ones(100)}, {"d": with_z(2), "x": np.ones(7)}]
    table = ndc.for_each(datasets, "theta", model=model, **QUIET)
    assert_close(*table.loc[0, ["log_ndc01", "mcse"]], formula_2(2, 10) - np.log(10))
    assert "differ in the length of 'row'" in table.loc[1, "note"]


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


def test_an_index_out_of_range_loses_only_its_own_row():
    with pm.Model() as model:
        mean = pm.Normal("mu", 0, 10, shape=2)[pm.Data("group", np.arange(20) % 2)]
        pm.Normal("y", mean, 1, observed=NOISE)
    groups = [np.arange(20) % 2, np.arange(20) % 3, np.arange(20) // 10]
    table = ndc.for_each([{"group": x} for x in groups], "mu[0]", model=model, **QUIET)
    assert "indices do not fit" in table.loc[1, "note"]
    for i in (0, 2):
        mean = NOISE[groups[i] == 0].mean()
        assert_close(*table.loc[i, ["log_bf01", "mcse"]], formula_2(mean * 10**0.5, 10, 10))
        assert table.loc[i, "mean"] == pytest.approx(mean, abs=0.1 * 10**-0.5)
