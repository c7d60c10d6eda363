"""From the objects of a Bambi formula to a `Predictor`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._errors import Refused
from .predictor import Covariate, Factor, Predictor, Term

# A column with a smaller mean, for its spread, is already centred, up to rounding.
CENTRED = 1e-10


def _columns(values: Any) -> np.ndarray:
    values = np.asarray(values, float)
    return values[:, None] if values.ndim == 1 else values


def _as_factor(piece: Any, variables: frozenset[str]) -> Factor | None:
    columns = _columns(piece.value)
    if piece.kind != "categoric":
        values, codes = np.unique(columns[:, 0], return_inverse=True)
        if columns.shape[1] > 1 or len(values) != 2:
            return None
        logical = np.asarray(piece.value).dtype == bool
        labels = ["False", "True"] if logical else [f"{value:g}" for value in values]
        return Factor(variables, labels, codes, 0, True, values[1] - values[0])
    coding = np.asarray(piece.contrast_matrix.matrix, float)
    # The level whose row of the coding is nearest to each row of the data, which is to say equal.
    nearest = (2 * columns @ coding.T - (coding**2).sum(axis=1)).argmax(axis=1)
    used, codes = np.unique(nearest, return_inverse=True)
    reference = int(np.argmin(coding[used].any(axis=1)))
    return Factor(variables, [str(piece.levels[i]) for i in used], codes, reference)


def _is_same(first: Factor, second: Factor) -> bool:
    """As g and C(g) are."""
    cells = len(set(zip(first.codes.tolist(), second.codes.tolist())))
    return first.variables == second.variables and cells == len(first.levels) == len(second.levels)


def _as_covariate(piece: Any, data: pd.DataFrame) -> tuple[Covariate, np.ndarray]:
    """Also its columns at the means of its variables: log(x) is taken at the mean of x."""
    columns, numeric = _columns(piece.value), data.select_dtypes(["number", "bool"])
    at, row, x = [piece.name], columns.mean(axis=0), None
    if len(data.columns) and numeric.shape == data.shape:
        numeric = numeric.astype(float).reset_index(drop=True)
        x = numeric.to_numpy()[:, 0] if len(data.columns) == 1 else None
        numeric.loc[len(numeric)] = numeric.mean()
        try:
            with np.errstate(all="ignore"):
                found = _columns(piece.eval_new_data(numeric))
        except ValueError, TypeError, KeyError, IndexError:
            # The user's own function need not take other values. Its own mean then stands.
            found = columns
        same = len(found) == len(numeric) and np.allclose(found[:-1], columns)
        if same and np.isfinite(found[-1]).all():
            at, row = list(data.columns), found[-1]
    row = np.where(np.abs(row) > CENTRED * columns.std(axis=0), row, 0)
    return Covariate(at, columns, x), row[None]


def check_coding(term: Any) -> None:
    """In a/b two terms share one object for a, which keeps only the later term's coding."""
    columns = _columns(term.data)
    made = np.ones((len(columns), 1))
    for values in (_columns(piece.value) for piece in term.components):
        made = (made[:, :, None] * values[:, None]).reshape(len(made), -1)
    if made.shape != columns.shape or not np.allclose(made, columns):
        raise Refused(
            f"Bambi's labels for {term.name!r} do not match its columns. Write each term of the "
            "formula out, as in a + a:b for a/b."
        )


def predictor_of(terms: Mapping[str, Any], data: pd.DataFrame, prefix: str) -> Predictor:
    """`terms` are formulae's, by their names in the PyMC model. `data` has the rows in use."""
    found = Predictor(prefix, {}, {}, {})
    for name, term in terms.items():
        codings = {}
        for piece in term.components:
            key, variables = piece.name, [k for k in data.columns if k in piece.var_names]
            if factor := _as_factor(piece, frozenset(variables)):
                key = next((k for k, f in found.factors.items() if _is_same(f, factor)), key)
                rows = np.unique(found.factors.setdefault(key, factor).codes, return_index=True)[1]
                codings[key] = _columns(piece.value)[rows]
            else:
                found.covariates[key], codings[key] = _as_covariate(piece, data[variables])
        found.terms[name] = Term(codings, _columns(term.data))
    return found
