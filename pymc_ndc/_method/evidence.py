"""A Bayes factor, from integrals that are each measured against that of the point null."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._numerics.density import Density, Estimate, rows, thinned
from .._numerics.importance.adaptive import ImportanceSample
from .._numerics.polytope import Cell
from .._numerics.ratio.bridged import BridgedRatio
from .._numerics.ratio.direct import DirectRatio
from .._numerics.sampling.chains import Checks
from .._numerics.sampling.posterior import Posterior
from .sampling import Draws

Ratio = BridgedRatio | DirectRatio
# From the one that a user most needs to hear of.
METHODS = ("importance sampling", "annealed", "two integrals", "two traces", "one trace", "exact")


class Integrand(NamedTuple):
    """A hypothesis as a density on (θ, φ), to be integrated over cells of θ and then divided.

    With no cells it is the point null, whose integral is the null density's. The `draws` are of
    the density before it is cut to the cells.
    """

    density: Density
    cells: Sequence[Cell]
    draws: Draws
    log_divisor: Estimate


class Comparison(NamedTuple):
    """All that the estimators are told of a test."""

    null_density: Density  # of φ
    m0: Integrand
    m1: Integrand
    prior_draws: np.ndarray
    truncated: bool
    # Where θ is in the null model. Empty if that is not nested in M1.
    null: np.ndarray
    null_draws: Draws | None = None
    centres: Sequence[np.ndarray] = ()  # guesses at the mean of φ in the null model
    overlap: bool = False  # M1's cells hold M0's too, whose integral must be taken from theirs
    scales: np.ndarray | None = None  # as `NestedModel.scales` gives them

    @property
    def size(self) -> int:
        """Of θ."""
        return self.m1.cells[0].size

    @property
    def tests_spread(self) -> bool:
        return self.scales is not None and bool(self.scales[0])


class Integral(NamedTuple):
    """An integrand's cells, as they were sheared, and the point null's ratio to each."""

    integrand: Integrand
    cells: Sequence[Cell]
    ratios: Sequence[Ratio]

    @property
    def log_shares(self) -> np.ndarray:
        """Of each cell in the posterior."""
        return np.array([-ratio.estimate.value for ratio in self.ratios]) - self.log_total

    @property
    def log_total(self) -> float:
        return np.logaddexp.reduce([-r.estimate.value for r in self.ratios]) if self.ratios else 0.0

    @property
    def errors(self) -> np.ndarray:
        """What each ratio adds to the error."""
        return np.exp(self.log_shares) * [ratio.estimate.mcse for ratio in self.ratios]

    @property
    def log_value(self) -> Estimate:
        """The hypothesis's log marginal likelihood, less the point null's."""
        total = Estimate(float(self.log_total), float(np.linalg.norm(self.errors)))
        return total.plus(self.integrand.log_divisor, -1)

    def pooled_draws(self, count: int) -> np.ndarray:
        """Rows (θ, φ), from each cell by its share."""
        sizes = np.diff((np.r_[0, np.exp(self.log_shares).cumsum()] * count).round()).astype(int)
        parts = zip(self.cells, self.ratios, sizes)
        return np.vstack([cell.constrain(thinned(r.full.draws, n))[0] for cell, r, n in parts])


@dataclass(frozen=True)
class Evidence:
    """The two hypotheses' integrals, and the posteriors behind them."""

    comparison: Comparison
    m0: Integral
    m1: Integral

    @property
    def log_bf01(self) -> Estimate:
        """For a flat prior, as if its height were 1."""
        log, error = self.m0.log_value.plus(self.m1.log_value, -1)
        added = (self.m1_share**-2 - 1) * (
            self.m0.errors @ self.m0.errors + self.m1.errors @ self.m1.errors
        )
        return Estimate(log - float(np.log(self.m1_share)), float(np.sqrt(error**2 + added)))

    @property
    def m1_share(self) -> float:
        """Of the integral over its cells. NaN if the estimates leave it none."""
        gap = self.m0.log_total - self.m1.log_total if self.comparison.overlap else -np.inf
        return -np.expm1(gap) if gap < 0 else np.nan

    @property
    def mcse(self) -> float:
        return self.log_bf01.mcse

    @property
    def ratios(self) -> list[Ratio]:
        return [*self.m1.ratios, *self.m0.ratios]

    @property
    def errors(self) -> np.ndarray:
        """What each ratio adds to the error. The rest of it is that of the priors' constants."""
        return np.r_[self.m1.errors, self.m0.errors] / self.m1_share

    @property
    def main(self) -> Ratio:
        """The ratio whose sample of the point null stands for M0's posterior."""
        return next((ratio for ratio in self.ratios if ratio.samples_null), self.ratios[0])

    @property
    def null(self) -> Posterior | ImportanceSample:
        return self.main.null

    @property
    def modes(self) -> int:
        """The most that any one posterior was found to have."""
        return max(1, len(self.null.fold.modes), *(len(r.full.fold.modes) for r in self.ratios))

    @property
    def failure(self) -> str | None:
        return next(filter(None, (ratio.checks.failure for ratio in self.ratios)), None)

    def with_ratios(self, ratios: Sequence[Ratio]) -> Evidence:
        """They are in the order of `self.ratios`."""
        count = len(self.m1.ratios)
        m0, m1 = self.m0._replace(ratios=ratios[count:]), self.m1._replace(ratios=ratios[:count])
        return replace(self, m0=m0, m1=m1)

    def full_draws(self) -> np.ndarray:
        """Chains of M1's main cell, as points (θ, φ)."""
        i = int(self.m1.log_shares.argmax())
        cell, draws = self.m1.cells[i], self.m1.ratios[i].full.draws
        return cell.constrain(rows(draws))[0].reshape(draws.shape) if cell.bounded else draws


def diagnostics(*every: Evidence | None) -> dict[str, Any]:
    """As a result reports them. With no evidence, nothing was sampled."""
    ratios = [ratio for evidence in every if evidence for ratio in evidence.ratios]
    posteriors = [*(ratio.full for ratio in ratios), *(x.null for x in every if x)]
    checks = reduce(Checks.joined, [posterior.checks for posterior in posteriors], Checks())
    methods = {ratio.method for ratio in ratios} | {"exact"}
    return {
        "method": next(m for m in METHODS if m in methods),
        **{name: getattr(checks, name) for name in ("draws", "rhat", "divergences")},
        "overlap": min((ratio.overlap for ratio in ratios), default=1.0),
    }
