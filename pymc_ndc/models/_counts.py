"""Tests of counts."""

from typing import Any

import numpy as np
import pymc as pm
from scipy import linalg, special

from .._errors import Refused
from .._inputs import as_numbers
from .._pymc.distribution import UnitInformation
from ._pairs import Pair, as_number, pair_of


def two_way_table(counts: Any, tau: float = 1.0) -> Pair:
    """Are the rows and columns of a table of counts independent?

    The counts are Poisson, and every orthonormal contrast of their log means has the prior
    Normal(0, τ² × cells), as in Spitzner (2014), section 3.2. M0 has no interaction contrasts.
    M1 has each cell's `interaction`, and for a 2 × 2 table the `log_odds_ratio`.

    Parameters
    ----------
    counts : array_like or DataFrame
        An r × c table, such as a `pd.crosstab` without margins.
    tau : float

    Examples
    --------
    >>> m0, m1 = ndc.models.two_way_table([[4, 16], [1, 21]], tau=10)
    """
    table = as_numbers(counts, "counts")
    if table.ndim != 2 or min(table.shape) < 2:
        raise Refused(f"counts must be a table of at least 2 × 2, not of shape {table.shape}.")
    if np.any(table < 0) or np.any(table % 1) or not table.any():
        raise Refused("counts must be whole numbers, none negative and not all zero.")
    totals = np.all(table[:-1].sum(axis=0) == table[-1]) & np.all(
        table[:, :-1].sum(axis=1) == table[:, -1]
    )
    if (
        totals
        and min(table.shape) > 2
        and hasattr(counts, "columns")
        and not str(counts.columns[-1]).isdigit()
    ):
        raise Refused("The last row and column of counts are its totals. Use margins=False.")
    rows, columns = (linalg.helmert(size, full=True) for size in table.shape)
    contrasts = np.kron(rows, columns)
    interacts = np.outer(*(np.arange(size) > 0 for size in table.shape)).ravel()
    main, y = contrasts[~interacts], table.ravel().astype(int)

    def build(tau: Any, with_effect: bool) -> None:
        start = main @ np.log(y + 0.5)
        eta = pm.Normal("phi", 0, tau * np.sqrt(y.size), shape=len(main), initval=start) @ main
        if with_effect:
            theta = UnitInformation("theta", 1 / y.size, tau=tau, shape=int(interacts.sum()))
            eta = eta + (effects := theta @ contrasts[interacts])
            pm.Deterministic("interaction", effects.reshape(table.shape))
            if table.shape == (2, 2):
                pm.Deterministic("log_odds_ratio", effects @ np.array([1.0, -1, -1, 1]))
        pm.Poisson("counts", pm.math.exp(eta), observed=y)

    return pair_of(build, tau)


def proportions(successes: Any, trials: Any, null: float = 0.5, *, tau: float = 0.5) -> Pair:
    """Is a probability at its null value, or are two probabilities equal?

    What is tested is `log_odds_ratio`: of one group over the null, or of the first group over the
    second. M1 also has each group's probability `p`, and with two groups their `difference`. For
    one group these are the models of R's `proportionBF`. For two, the probability at their mean log
    odds is uniform.

    Parameters
    ----------
    successes, trials : int, or a pair of them for two groups
    null : float
        The probability of one group under M0.
    tau : float
        The scale of the log odds ratio's logistic prior: R's `rscale`.

    Examples
    --------
    >>> m0, m1 = ndc.models.proportions(15, 25)
    >>> m0, m1 = ndc.models.proportions([15, 8], [25, 28])
    """
    y, n = (
        np.atleast_1d(as_numbers(x, k)) for k, x in dict(successes=successes, trials=trials).items()
    )
    if y.shape not in ((1,), (2,)) or n.shape not in ((1,), y.shape):
        raise Refused(
            "successes and trials must each be one count, or a pair for two groups. For more "
            "groups, use two_way_table."
        )
    if np.any(y % 1) or np.any(n % 1) or np.any((y < 0) | (y > n) | (n < 1)):
        raise Refused(
            f"Each group needs whole numbers, with 0 ≤ successes ≤ trials and some trials: "
            f"{successes}, {trials}."
        )
    if not 0 < (null := as_number(null, "null")) < 1:
        raise Refused(f"null must be a probability between 0 and 1, not {null}.")
    if len(y) == 2 and null != 0.5:
        raise Refused("With two groups M0 is that they are equal, so null has no use. Drop it.")

    def build(tau: Any, with_effect: bool) -> None:
        log_odds = pm.Logistic("log_odds", 0, 1) if len(y) == 2 else special.logit(null)
        sides = np.array([0.5, -0.5]) if len(y) == 2 else 1.0
        effect = pm.Logistic("log_odds_ratio", 0, tau) if with_effect else 0.0
        log_odds = log_odds + effect * sides
        if with_effect:
            pm.Deterministic("theta", effect)
            p = pm.Deterministic("p", pm.math.sigmoid(log_odds))
            if len(y) == 2:
                pm.Deterministic("difference", p[0] - p[1])
        pm.Binomial("successes", n.astype(int), logit_p=log_odds, observed=y.astype(int))

    return pair_of(build, tau)
