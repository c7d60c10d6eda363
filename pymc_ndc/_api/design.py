"""The unit information of a regression's design."""

from typing import Any

import numpy as np

from .._errors import Refused
from .._inputs import as_numbers


def design_information(x: Any, covariates: Any = None, *, intercept: bool = True) -> np.ndarray:
    """X̃ᵀX̃ / n, where X̃ is what the intercept and the covariates leave unexplained of `x`.

    Divided by the residual variance, it is the `information` that makes `UnitInformation`
    Zellner's g-prior with g = n τ².

    Parameters
    ----------
    x : array or DataFrame
        The tested predictors, a column each. One vector gives one number.
    covariates : array or DataFrame
        The predictors that both models have.
    intercept : bool
        Whether both models have an intercept.

    Examples
    --------
    >>> float(ndc.design_information([1, 2, 3, 4]))
    1.25
    """
    given = as_numbers(x, "x")
    if given.ndim not in (1, 2) or not given.size:
        raise Refused(f"x must be a vector or a matrix of predictors, not of shape {given.shape}.")
    columns = given.reshape(len(given), -1)
    residual = columns - intercept * columns.mean(axis=0)
    if covariates is not None:
        others = as_numbers(covariates, "covariates")
        if others.ndim not in (1, 2) or len(others) != len(columns):
            raise Refused(f"covariates has shape {others.shape}, but x has {len(columns)} rows.")
        others = others.reshape(len(others), others[0].size)
        sizes = np.linalg.norm(others, axis=0)
        others = others - intercept * others.mean(axis=0)
        lengths = np.linalg.norm(others, axis=0)
        others = (others / np.where(lengths > 0, lengths, 1))[:, lengths > 1e-13 * sizes]
        residual = residual - others @ np.linalg.lstsq(others, residual)[0]
    scaled = residual / (np.linalg.norm(columns, axis=0) + 1e-300)
    if np.linalg.matrix_rank(scaled, tol=1e-13) < columns.shape[1]:
        raise Refused(
            "The information is not positive definite: a column of x is constant, or is a "
            "combination of the other columns and the covariates. Drop it."
        )
    information = residual.T @ residual / len(columns)
    return information if given.ndim == 2 else information[0, 0]
