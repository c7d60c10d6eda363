"""What the verdict rests on: one rule for every call, and for declared and ordinary priors alike.

A prior narrower than unit information states knowledge, and its Bayes factor stands. A wider one is
calibrated away. In a joint test each direction is judged alone.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from .._numerics.density import Estimate
from .prior import Spread

Basis = Literal["ndc", "bayes_factor", "mixed", "unit_information"]

# Gives the Bayes factor under the reference prior, if the data do not bound θ.
IfUnbounded = Callable[[], Estimate | None]
# A log width within this of zero is unit information, where the two bases agree anyway.
UNIT_TOLERANCE = 1e-3


class Logs(NamedTuple):
    """A test's log Bayes factor and log NDC."""

    bf01: Estimate
    ndc01: Estimate


class Verdict(NamedTuple):
    """The number behind the posterior probabilities, what it is, and why if that is unusual."""

    basis: Basis
    log_evidence01: Estimate
    note: str | None = None


class Widths(NamedTuple):
    """The prior's widths, along each direction that diagonalises it and the unit information.

    The unit information is axes @ axes.T. In each direction, log τ is `logs` + `drops`.
    """

    logs: np.ndarray  # of the prior's width, over the unit-information prior's
    drops: np.ndarray  # of the prior's log density, from its peak to the null
    axes: np.ndarray

    @classmethod
    def of(cls, spread: Spread, unit: np.ndarray, log_tau: float) -> Widths:
        """`log_tau` is the sum over all directions. It is infinite for a flat prior."""
        factor, drop = np.linalg.cholesky(unit), spread.offset @ spread.offset / 2
        if spread.root is None:
            share = np.full(len(unit), 1 / len(unit))
            return cls((log_tau - drop) * share, drop * share, factor)
        left, widths, right = np.linalg.svd(factor.T @ spread.root)
        logs = np.log(widths)
        if np.isfinite(log_tau):
            logs += (log_tau - drop - logs.sum()) / len(logs)
        return cls(logs, (right @ spread.offset) ** 2 / 2, factor @ left)

    def stretched(self, factor: float) -> Widths:
        return self._replace(logs=self.logs + np.log(factor))

    @property
    def narrow(self) -> np.ndarray:
        return self.logs < -UNIT_TOLERANCE

    @property
    def reference(self) -> np.ndarray:
        """The precision of a prior that is the unit information's where the user's is wider."""
        return self.axes * np.exp(-2 * np.where(self.narrow, self.logs, 0)) @ self.axes.T


def decide(
    widths: Widths, logs: Logs, log_reference: Callable, if_unbounded: IfUnbounded
) -> Verdict:
    """`log_reference` is what a normal prior of some precision puts on M0 against M1."""
    narrow = widths.narrow
    if narrow.all():
        note = (
            "The prior is narrower than unit information, so the verdict rests on the Bayes factor."
        )
        return Verdict("bayes_factor", logs.bf01, note)
    if widths.logs.max() > UNIT_TOLERANCE and (bounded := if_unbounded()):
        note = (
            "The data do not bound the effect (separation, an empty cell, or a likelihood that "
            "flattens), so the NDC grows with the prior's width. The verdict rests on the Bayes "
            "factor under the unit-information prior itself."
        )
        return Verdict("unit_information", bounded, note)
    if not narrow.any():
        return Verdict("ndc", logs.ndc01)
    kept = log_reference(widths.axes @ widths.axes.T) - log_reference(widths.reference)
    note = (
        f"The prior is narrower than unit information in {narrow.sum()} of {len(narrow)} "
        "directions. The verdict keeps it there, and calibrates the others."
    )
    return Verdict("mixed", logs.ndc01.plus(Estimate(kept + widths.drops[narrow].sum())), note)
