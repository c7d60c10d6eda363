"""Formulas, and data as people hold them, for `models.linear`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pymc_ndc as ndc
from pymc_ndc._pymc.graph import ModelGraph, total
from pymc_ndc.models import linear
from pymc_ndc.models._formula import read_formula

from ..helpers import QUIET, assert_agree, posterior_trace

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "a": list("uv") * 12,
        "b": list("pqr") * 8,
        "id": np.repeat(list("ijkl"), 6),
        "x": RNG.integers(20, size=24).astype(float),
        "y": RNG.normal(size=24),
    }
)


def log_density(model):
    graph, rng = ModelGraph(model, rewrite=False), np.random.default_rng(0)
    point = {name: rng.uniform(0.5, 1, shape) for name, shape in graph.shapes.items()}
    return graph.evaluate([total(graph.terms().values())], point)[0]


@pytest.fixture(scope="module")
def clean():
    return log_density(linear("y ~ a * b + x + id", CLEAN, "id"))


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.to_dict("list"),
        CLEAN.set_index(np.zeros(24)).assign(unused=np.nan),
        CLEAN.convert_dtypes(),
        CLEAN.assign(b=pd.Categorical(CLEAN["b"], list("opqrs")), x=CLEAN["x"].astype("uint8")),
        CLEAN.assign(a=CLEAN["a"] == "v", id=np.repeat([3, 5, 10, 20], 6)),
        CLEAN.assign(a=(CLEAN["a"] == "v").astype("boolean"), x=CLEAN["x"].astype(object) + 1e6),
        pl.DataFrame(CLEAN.to_dict("list")),
        pl.DataFrame(CLEAN.to_dict("list")).with_columns(
            pl.col("a") == "v",
            pl.col("b").cast(pl.Enum(list("opqr"))),
            pl.col("id").cast(pl.Categorical),
            pl.col("x").cast(pl.Int8),
        ),
    ],
)
def test_data_as_people_hold_them(data, clean):
    assert log_density(linear("y ~ a * b + x + id", data, ["id"])) == pytest.approx(clean)


def test_any_names():
    names = {"a": "my group", "b": "draw", "x": "sigma", "id": "km/h", "y": "y.1"}
    data = CLEAN.rename(columns=names)
    models = linear("y.1 ~ `my group` + draw + sigma", data), linear("y ~ a + b + x", CLEAN)
    odd, plain = ({"model": m, "idata": posterior_trace(m)} | QUIET for m in models)
    asked = ndc.hypothesis(["`my group`", "draw", "sigma"], mcse=0.03, **odd)
    assert_agree(asked, ndc.hypothesis(["a", "b", "x"], mcse=0.03, **plain))
    assert list(ndc.contrasts("my group", mcse=0.1, **odd).index) == ["u - v"]
    assert "km_h" in linear("y.1 ~ `km/h`", data)


def test_a_summary_has_the_terms_and_no_more():
    model = linear("y ~ a + x", CLEAN)
    table = ndc.summary(posterior_trace(model), model=model, mcse=0.1, **QUIET)
    assert list(table.index) == ["a[u]", "a[v]", "x"]
    assert table["reliable"].all()


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("a * b * x - x:b:a", "a b x a:b a:x b:x"),
        ("(a + b + x) ** 2", "a b x a:b a:x b:x"),
        ("(a + b) * (a + b)", "a b a:b"),
        ("b:a + a:b + 1", "b:a"),
        (". - id", "a b x"),
        ("1", ""),
    ],
)
def test_formulas_expand_as_in_r(text, terms):
    found = read_formula("y ~ " + text, list(CLEAN)).terms
    assert list(map(":".join, found)) == terms.split()


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("y ~ x", {"x": [None, *range(23)]}, "'x' has 1 missing"),
        ("y ~ a", {"a": [None, *"u" * 23]}, "'a' has 1 missing"),
        ("y ~ x", {"y": [np.inf, *range(23)]}, "'y' has 1 missing or infinite"),
        ("y ~ x", {"x": 3}, "'x' is constant"),
        ("y ~ a", {"a": pd.Categorical(["u"] * 24, ["u", "v"])}, "'a' has only one level"),
        ("y ~ x", {"x": CLEAN["y"].astype(str)}, "'x' has another level in every row"),
        ("y ~ x", {"x": pd.date_range("2020", periods=24)}, "'x' holds datetime"),
        ("y ~ x + z", {"z": 2 * CLEAN["x"] + 1}, "'z' is a linear function of .*'x'"),
        ("y ~ x", {"y": 2 * CLEAN["x"]}, "fits 'y' exactly"),
        ("a ~ x", {}, "response 'a' must be numbers"),
        ("y ~ x + y", {}, "'y' is the response"),
        ("y ~ w", {}, "no column 'w'"),
        ("y ~ a b", {}, "cannot be read"),
        ("y ~ `a", {}, "cannot be read"),
        ("a + b", {}, "cannot be read"),
        ("y ~ (a + b)^2", {}, r"\*\*"),
        ("y ~ x ** 2", {}, "add a column"),
        ("y ~ a / b", {}, "cannot have '/'"),
        ("y ~ a - 1", {}, "intercept"),
        ("y ~ 0 + a", {}, "intercept"),
        ("y ~ a + (1 | id)", {}, "random="),
        ("y ~ x + a:x", {}, "where 'x' is zero"),
        ("y ~ print(x)", {}, "no functions"),
        ("y ~ {print(x)}", {}, "no functions"),
        ("y ~ C(print(x))", {}, "no functions"),
    ],
)
def test_what_is_refused(formula, changes, message):
    with pytest.raises(ndc.Refused, match=message):
        linear(formula, CLEAN.assign(**changes))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a", {"random": "id"}, "'id' is not in the formula"),
        ("y ~ x * id", {"random": "id"}, "random slope"),
        ("y ~ a", {"fixed_scale": 0}, "fixed_scale must be positive"),
    ],
)
def test_bad_arguments(formula, options, message):
    with pytest.raises(ndc.Refused, match=message):
        linear(formula, CLEAN, **options)
