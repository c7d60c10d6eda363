"""A term's weights, against differences of the formula's own predictions on a grid."""

from itertools import product

import bambi as bmb
import numpy as np
import pandas as pd
import pytest

import pymc_ndc as ndc
from pymc_ndc._pymc.bambi import Bambi

RNG = np.random.default_rng(0)
LEVELS = {"a": ["u", "v"], "b": ["p", "q", "r"], "c": [1, 2, 3, 4]}
CELLS = list(product(*LEVELS.values()))
DATA = pd.DataFrame(
    {name: RNG.choice(levels, 300) for name, levels in LEVELS.items()}
    | {"x": RNG.gamma(3, size=300), "y": RNG.normal(size=300)}
)


@pytest.mark.parametrize(
    "formula",
    [
        "a * b * C(c)",
        "0 + b * a + b:x",
        "C(c) * S(b) * T(a, 'v')",
        "a * b + b * np.log(x) + C(c)",
        "poly(x, 2) * b * a",
        "a + b + C(c) + a:b + b:C(c) + a:scale(x)",
        "a + a:b + C(c)",
    ],
)
def test_effects_are_contrasts_of_marginal_means(formula):
    adapter = Bambi(model := bmb.Model(f"y ~ {formula}", DATA))
    predictor = next(iter(adapter.predictors.values()))
    grid = pd.DataFrame(CELLS, columns=list(LEVELS)).assign(x=DATA["x"].mean())
    terms = adapter._components[0].common_terms.values()
    columns = np.column_stack([term.term.eval_new_data(grid) for term in terms])
    keys = {min(factor.variables): key for key, factor in predictor.factors.items()}
    a = [[1, -1]] if "T(a" in str(model.formula) else [[-1, 1]]
    b, means = [[-1, 1, 0], [-1, 0, 1]], columns.reshape(2, 3, 4, -1).mean(axis=2)
    assert np.allclose(predictor.effect([keys["a"]]), a @ means.mean(axis=1))
    assert np.allclose(predictor.effect([keys["b"]]), b @ means.mean(axis=0))
    both = np.kron(a, b) @ means.reshape(6, -1)
    assert np.allclose(predictor.effect([keys["a"], keys["b"]]), both)


def test_a_formula_that_bambi_mislabels_is_refused():
    with pytest.raises(ndc.Refused, match="Write each term"):
        ndc.anova(model=bmb.Model("y ~ b / a", DATA))
