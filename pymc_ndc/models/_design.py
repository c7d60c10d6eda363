"""A formula and its data as the columns of a linear model, with the checks that they need."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from .._errors import Refused, WrongType
from .._pymc.predictor import Covariate, Factor, Predictor, Term
from ._formula import Formula, read_formula
from ._frame import column_names, read_column

# A column of which the others leave a smaller share is one of their combinations. Its prior's
# covariance would have a condition number above the inverse of this, squared.
DEPENDENT = 1e-6
# Residuals this small beside the response's spread are rounding.
EXACT_FIT = 1e-12
# A trace has these dimensions, and no variable can share a name with one.
SAMPLE_DIMS = ("chain", "draw")


class Design(NamedTuple):
    """`predictor` has the fixed terms, and `random` the factors of the others, by name."""

    response: str
    y: np.ndarray
    predictor: Predictor
    random: dict[str, list[str]]
    random_factors: dict[str, Factor]


def _variable_name(columns: Iterable[str]) -> str:
    """One that a model and a trace can hold."""
    name = ":".join(columns).replace("/", "_").strip(":")
    return name + "_" * (name in SAMPLE_DIMS)


def _random_names(random: Any, formula: Formula) -> list[str]:
    names = list(random) if np.iterable(random) and not isinstance(random, str) else [random]
    used = list(dict.fromkeys(name for term in formula.terms for name in term))
    for name in names:
        if not isinstance(name, str):
            raise WrongType(f"random must be a name or a list of names, not {random!r}.")
        if name not in used:
            raise Refused(
                f"In random, {name!r} is not in the formula. Add it, or choose from {used}."
            )
    return names


def _check_slopes(term: tuple[str, ...], formula: Formula, factors: Any, random: list[str]) -> None:
    name = ":".join(term)
    for covariate in (key for key in term if key not in factors):
        if set(term) & set(random):
            raise Refused(
                f"{name!r} is a random slope, for which there is no default prior. Write "
                f"C({covariate}) if that is a factor, or use Bambi."
            )
        rest = tuple(key for key in term if key != covariate)
        if rest and rest not in formula.terms:
            raise Refused(
                f"Without {':'.join(rest)!r}, the meaning of {name!r} depends on where "
                f"{covariate!r} is zero. Add that term, or add the product to the data as a column."
            )


def _term(pieces: dict[str, Factor | np.ndarray], rows: int) -> Term:
    """A factor's coefficients are differences from its first level, and its effects sum to zero."""
    codings, columns = {}, np.ones((rows, 1))
    for key, piece in pieces.items():
        if isinstance(piece, Factor):
            codings[key] = np.eye(len(piece.levels))[:, 1:] - 1 / len(piece.levels)
            own = codings[key][piece.codes]
        else:
            codings[key], own = np.zeros((1, 1)), (piece - piece.mean())[:, None]
        columns = (columns[:, :, None] * own[:, None]).reshape(rows, -1)
    return Term(codings, columns)


def _unexplained(columns: np.ndarray, others: np.ndarray) -> float:
    """The least share of any combination of the columns that the others and an intercept leave."""
    columns, others = (x - x.mean(axis=0) for x in (columns, others))
    columns, others = (x / np.maximum(np.linalg.norm(x, axis=0), 1e-300) for x in (columns, others))
    basis = linalg.orth(others) if others.size else others
    left = np.linalg.svd(columns - basis @ (basis.T @ columns), compute_uv=False)
    return left.min() if len(left) == columns.shape[1] else 0.0


def _check_columns(y: np.ndarray, response: str, predictor: Predictor) -> None:
    """Zellner's prior inverts the covariates' products, and that of σ needs some noise."""
    before, names = np.empty((len(y), 0)), list[str]()
    for name in predictor.sloped:
        if _unexplained(columns := predictor.terms[name].columns, before) < DEPENDENT:
            raise Refused(
                f"{name!r} is a linear function of {['the intercept', *names]} in these {len(y)} "
                "rows. Drop one of them from the formula."
            )
        before, names = np.hstack([before, columns]), [*names, name]
    every = np.hstack([before[:, :0], *(t.columns for t in predictor.terms.values())])
    if _unexplained(y[:, None], every) < EXACT_FIT:
        raise Refused(
            f"The formula fits {response!r} exactly, which leaves no noise to weigh effects "
            "against. Drop a term, or add rows."
        )


def design_of(text: Any, data: Any, random: Any) -> Design:
    formula = read_formula(text, column_names(data))
    random = _random_names(random, formula)
    if isinstance(y := read_column(data, formula.response), Factor):
        raise WrongType(f"The response {formula.response!r} must be numbers, and is a factor.")
    used = dict.fromkeys(name for term in formula.terms for name in term)
    columns = {k: read_column(data, k, k in formula.factors or k in random) for k in used}
    factors = {name: column for name, column in columns.items() if isinstance(column, Factor)}
    for name, column in columns.items():
        if len(column.codes if isinstance(column, Factor) else column) != len(y):
            raise Refused(f"The columns {name!r} and {formula.response!r} differ in length.")
    names = [_variable_name(term) for term in [(formula.response,), *formula.terms]]
    if twice := [name for name in names if names.count(name) > 1]:
        raise Refused(f"Two terms would have the name {twice[0]!r}. Rename a column.")
    design = Design(names[0], y, Predictor("", {}, {}, {}), {}, {k: factors[k] for k in random})
    predictor = design.predictor
    for name, column in columns.items():
        if not isinstance(column, Factor):
            predictor.covariates[name] = Covariate([name], column[:, None], column)
        elif name not in random:
            predictor.factors[name] = column
    for name, term in zip(names[1:], formula.terms):
        _check_slopes(term, formula, factors, random)
        if set(term) & set(random):
            design.random[name] = list(term)
        else:
            predictor.terms[name] = _term({key: columns[key] for key in term}, len(y))
    _check_columns(y, formula.response, predictor)
    return design
