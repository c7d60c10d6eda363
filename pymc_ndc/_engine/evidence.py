"""The Bayes factor of a problem. Every hypothesis is measured against the point null."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from .._errors import Refused
from .._numerics.box import Box
from .._numerics.density import Density, Estimate, prefixed, product, rows, thinned
from .._numerics.hmc import Checks
from .._numerics.modes import with_every_mode, with_region
from .._numerics.posterior import Posterior
from .._numerics.ratio import Ratio
from .problem import Problem
from .question import Region

# Draws that may be expected on one side of the null, where there are none.
MOST_MISSED = 15


@dataclass(frozen=True)
class Sample:
    """(chain, draw, coordinate) points; if not `exact`, only somewhere to start from.

    `complete` says that a search has already found no mode that they lack.
    """

    points: np.ndarray
    exact: bool = False
    divergences: int = 0
    complete: bool = False

    def posterior(self, density: Density) -> Posterior:
        return Posterior(density, self.points, exact=self.exact, divergences=self.divergences)


def describe(ratios: Sequence[Ratio]) -> dict[str, Any]:
    """A result's diagnostics."""
    posteriors = dict.fromkeys(model for ratio in ratios for model in (ratio.full, ratio.null))
    checks = reduce(Checks.joined, [model.checks for model in posteriors], Checks())
    methods = {ratio.method for ratio in ratios} | {"exact"}
    return {
        "method": next(m for m in ("annealed", "two traces", "one trace", "exact") if m in methods),
        "draws": checks.draws,
        "rhat": checks.rhat,
        "divergences": checks.divergences,
        "overlap": min((ratio.overlap for ratio in ratios), default=1.0),
    }


@dataclass(frozen=True)
class Hypothesis:
    """A region's density on (θ, φ), and the point null's ratio to each of its boxes."""

    density: Density
    log_constant: Estimate  # what the density lacks of being normalised over the region
    boxes: list[Box]
    ratios: list[Ratio]

    @property
    def log_null_ratio(self) -> Estimate:
        values, errors = np.transpose([ratio.estimate for ratio in self.ratios])
        total = -np.logaddexp.reduce(-values)
        error = np.linalg.norm(np.exp(total - values) * errors)
        return Estimate(float(total), float(error)).plus(self.log_constant)

    @property
    def weakest(self) -> tuple[float, Ratio]:
        """The ratio that adds most to the error."""
        shares = special.softmax([-ratio.estimate.value for ratio in self.ratios])
        errors = shares * [ratio.estimate.mcse for ratio in self.ratios]
        return errors.max(), self.ratios[errors.argmax()]


class Evidence:
    full: Hypothesis
    interval: Hypothesis | None

    def __init__(
        self,
        problem: Problem,
        full: Sample,
        null: Sample | None,
        rng: np.random.Generator,
        draws: int,
        mcse: float | None,
    ) -> None:
        self.problem, self._rng, self._draws, self._mcse = problem, rng, draws, mcse
        density = problem.null_density
        self.null = null.posterior(density) if null else Posterior(density)
        self._full, self._centres = full, problem.null_centres(full.points)
        if null:
            self.null = self._null_with_every_mode()
        self._weigh_all()
        if not any(ratio.full.checks.failure for ratio in self.ratios):
            self._look_again(searched=bool(null))

    def _look_again(self, searched: bool) -> None:
        """Weigh anew if either model, now that both have draws, shows that the other lacks some."""
        size, main = self.problem.size, self.main
        leads = [
            box.constrain(points)[0][:, size:]
            for box, ratio in zip(self.full.boxes, self.full.ratios)
            for points in ratio.full.fold.points_by_mode(128, self._rng)
        ]
        if leads or not searched:
            draws = None if main.at_null else main.null_draws(256, self._rng)
            if (found := self._null_with_every_mode(draws, leads)) is not self.null:
                self.null = found
                self._weigh_all()
        if (missed := self._missed_near_null()) is not None:
            wider = with_region(self.main.full, self.full.boxes[0].unconstrain(missed))
            self.full = replace(self.full, ratios=[self._ratio(wider)])

    def _weigh_all(self) -> None:
        inner, outer = self.problem.regions
        self.interval = self._weigh(inner) if inner else None
        self.full = self._weigh(outer)

    def _null_with_every_mode(
        self, draws: np.ndarray | None = None, leads: Sequence[np.ndarray] = ()
    ) -> Posterior:
        prior = self.problem.chart.from_prior[:, self.problem.size :]
        return with_every_mode(self.null, prior, self._rng, draws=draws, leads=leads)

    def _missed_near_null(self) -> np.ndarray | None:
        """Points by the null, if the estimate says that M1 has mass where no draw came."""
        problem = self.problem
        if problem.size > 1 or not problem.question.plain or problem.on_boundary.any():
            return None
        assert self.main.full.draws is not None
        box = replace(self.full.boxes[0], shear=None)
        theta = box.constrain(self.main.full.draws[..., 0].reshape(-1, 1))[0]
        z = problem.at_null(self.main.null_draws(256, self._rng))
        log_height = self.log_bf01.value + np.median(problem.own.log(z))
        # At that height, so many draws are expected within this distance on each side.
        reach = MOST_MISSED / len(theta) * np.exp(min(-log_height, 700))
        gaps = theta[:, 0] - problem.null
        near = gaps[np.abs(gaps) < reach]
        both_sides = (near < 0).any() and (near > 0).any()
        # More than expected is a steep tail, whose far side may well be empty.
        if both_sides or len(near) > 1.5 * MOST_MISSED or not np.isfinite(reach):
            return None
        z[:, 0] += self._rng.normal(size=len(z)) * min(np.abs(gaps).min() / 2 + reach, 25 * reach)
        return z

    def _weigh(self, region: Region | None) -> Hypothesis:
        problem, z = self.problem, self._full.points
        density, constant, exact = problem.joint, Estimate(0.0), self._full.exact
        support = problem.support
        if region:
            mass, error = problem.log_mass(region, self._rng)
            values = mass.log(thinned(z, 32))
            if not np.isfinite(values).any():
                raise Refused(
                    f"The prior of {problem.question.label} gives one hypothesis no probability. "
                    "Change alternative= or rope=."
                )
            constant = Estimate(float(values[0]), error)
            if not np.ptp(values) < 1e-9:
                density, constant, exact = product(density, mass, -1), Estimate(0.0), False
        cut = bool(region) or problem.stretch < 1
        boxes = region.boxes(support) if region else [support]
        boxes = [box.along_ridge(density, z, problem.null) for box in boxes]
        ratios = [self._against_null(density, box, exact, cut) for box in boxes]
        return Hypothesis(density, constant, boxes, ratios)

    def _against_null(self, density: Density, box: Box, exact: bool, cut: bool) -> Ratio:
        problem, z = self.problem, self._full.points
        inside = box.draws_inside(z) if cut else z
        share = inside.shape[1] / z.shape[1]
        if share < 0.25:
            inside, exact = box.starts_from(z, self._rng)[None], False
        sample = Sample(box.unconstrain(inside), exact, int(self._full.divergences * share))
        posterior = sample.posterior(box.restrict(density))
        theta = thinned(inside, 128)[:, : box.size]
        leads = [
            box.unconstrain(prefixed(theta, phi))
            for phi in self.null.fold.points_by_mode(128, self._rng)
        ]
        if cut or leads or not self._full.complete:
            prior = box.unconstrain(problem.chart.from_prior)
            posterior = with_every_mode(posterior, prior, self._rng, leads=leads)
        return self._ratio(posterior)

    def _ratio(self, posterior: Posterior) -> Ratio:
        problem = self.problem
        return Ratio(
            posterior,
            self.null,
            problem.size,
            self._rng,
            draws=self._draws,
            centres=self._centres,
            walled=problem.chart.walled,
            mcse=self._mcse,
        )

    @property
    def ratios(self) -> list[Ratio]:
        return [*self.full.ratios, *(self.interval.ratios if self.interval else [])]

    @property
    def main(self) -> Ratio:
        """The ratio whose sample of the point null stands for M0's posterior."""
        return next((ratio for ratio in self.ratios if ratio.at_null), self.ratios[0])

    @property
    def modes(self) -> int:
        """The most that any one posterior was found to have."""
        return max(1, len(self.null.fold.modes), *(len(r.full.fold.modes) for r in self.ratios))

    @property
    def failure(self) -> str | None:
        return next(filter(None, (ratio.checks.failure for ratio in self.ratios)), None)

    @property
    def log_bf01(self) -> Estimate:
        """For a flat prior, as if its height were 1."""
        if self.interval:
            return self.full.log_null_ratio.plus(self.interval.log_null_ratio, -1)
        return self.full.log_null_ratio.plus(Estimate(0.0, self.problem.prior.height_error))

    def refine(self, mcse: float | None) -> Estimate:
        """Work until the error is below `mcse`, or the budget is spent."""
        hypotheses = [h for h in (self.full, self.interval) if h]
        while mcse and self.log_bf01.mcse > mcse:
            error, ratio = max((h.weakest for h in hypotheses), key=lambda pair: pair[0])
            if error < mcse / 4 or not ratio.grow(1.3 * (self.log_bf01.mcse / mcse) ** 2):
                break
        return self.log_bf01

    def full_draws(self, most: int | None = None) -> np.ndarray:
        """Chains of M1's main box, as points (θ, φ), thinned to about `most` draws."""
        i = int(np.argmin([ratio.estimate.value for ratio in self.full.ratios]))
        box, draws = self.full.boxes[i], self.full.ratios[i].full.draws
        assert draws is not None
        if most:
            draws = draws[:, :: max(1, draws.shape[0] * draws.shape[1] // most)]
        return box.constrain(rows(draws))[0].reshape(draws.shape) if box.bounded else draws
