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
from .._numerics.importance.adaptive import Weighted
from .._numerics.modes.search import with_region
from .._numerics.ratio.bridged import TRACE, Ratio
from .._numerics.ratio.direct import DirectRatio
from .._numerics.sampling.hmc import Checks
from .._numerics.sampling.posterior import Posterior
from .problem import Problem
from .question import Region
from .sampling import (
    AnyRatio,
    Irregular,
    Sample,
    by_chains_or_weights,
    check_regular,
    is_small,
    with_all_mass,
)

# Draws that may be expected on one side of the null, where there are none.
MAX_MISSED = 15
MAX_HINTS = 4


METHODS = ("importance sampling", "annealed", "two traces", "one trace", "exact")


def describe(ratios: Sequence[AnyRatio]) -> dict[str, Any]:
    """A result's diagnostics."""
    posteriors = dict.fromkeys(model for ratio in ratios for model in (ratio.full, ratio.null))
    checks = reduce(Checks.joined, [model.checks for model in posteriors], Checks())
    methods = {ratio.method for ratio in ratios} | {"exact"}
    return {
        "method": next(m for m in METHODS if m in methods),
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
    ratios: list[AnyRatio]

    @property
    def log_null_ratio(self) -> Estimate:
        values, errors = np.transpose([ratio.estimate for ratio in self.ratios])
        total = -np.logaddexp.reduce(-values)
        error = np.linalg.norm(np.exp(total - values) * errors)
        return Estimate(float(total), float(error)).plus(self.log_constant)

    @property
    def weakest(self) -> tuple[float, AnyRatio]:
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
        self._full, self._null, self._centres = full, null, problem.null_centres(full.points)
        self._small, self._weighted = is_small(problem.joint, problem.space.size), False
        self._count = min(draws, TRACE) * 5 // 4
        trouble = replace(full, trouble=full.trouble or (null.trouble if null else None))
        by_chains_or_weights(problem.joint, trouble, self._by_chains, self._by_weights)

    def _by_chains(self) -> None:
        density, null = self.problem.null_density, self._null
        self.null = null.posterior(density) if null else Posterior(density)
        if null:
            self.null = self._null_with_all_mass()
        self._weigh_all()
        if not any(ratio.full.checks.failure for ratio in self.ratios):
            self._look_again(searched=bool(null))
        if self._small:
            check_regular(self.ratios)

    def _by_weights(self) -> None:
        problem, self._weighted = self.problem, True
        # M0 may lie at M1's draws, or anywhere down their ridge.
        own = thinned(self._full.points, 256)[:, problem.size :]
        moved = own + np.linspace(0, 1, 256)[:, None] * (self._centres[1] - self._centres[0])
        starts = thinned(self._null.points, 256) if self._null else moved
        prior = problem.space.prior_draws[:, problem.size :]
        self.null = Weighted(problem.null_density, starts, prior, self._rng)
        self._weigh_all()

    def _look_again(self, searched: bool) -> None:
        """Weigh anew if either model, now that both have draws, shows that the other lacks some."""
        size, main = self.problem.size, self.main
        hints = [
            box.constrain(points)[0][:, size:]
            for box, ratio in zip(self.full.boxes, self.full.ratios)
            for points in ratio.full.fold.points_by_mode(128, self._rng)
        ]
        if hints or not searched:
            draws = None if main.samples_null else main.null_draws(256, self._rng)
            if (found := self._null_with_all_mass(draws, hints)) is not self.null:
                self.null = found
                self._weigh_all()
        if (missed := self._missed_near_null()) is not None:
            if self._small:
                raise Irregular
            full = self.main.full
            assert full.draws is not None
            wider = with_region(
                full, thinned(full.draws, 256), self.full.boxes[0].unconstrain(missed)
            )
            self.full = replace(self.full, ratios=[self._ratio(wider)])

    def _weigh_all(self) -> None:
        inner, outer = self.problem.regions
        self.interval = self._weigh(inner) if inner else None
        self.full = self._weigh(outer)

    def _null_with_all_mass(
        self, draws: np.ndarray | None = None, hints: Sequence[np.ndarray] = ()
    ) -> Posterior:
        prior = self.problem.space.prior_draws[:, self.problem.size :]
        return self._with_all_mass(self.null, prior, draws=draws, hints=hints)

    def _with_all_mass(self, posterior: Posterior, prior: np.ndarray, **known: Any) -> Posterior:
        small, count = self._small, self._count
        return with_all_mass(posterior, prior, self._rng, small=small, count=count, **known)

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
        reach = MAX_MISSED / len(theta) * np.exp(min(-log_height, 700))
        gaps = theta[:, 0] - problem.null
        near = gaps[np.abs(gaps) < reach]
        both_sides = (near < 0).any() and (near > 0).any()
        # More than expected is a steep tail, whose far side may well be empty.
        if both_sides or len(near) > 1.5 * MAX_MISSED or not np.isfinite(reach):
            return None
        z[:, 0] += self._rng.normal(size=len(z)) * min(np.abs(gaps).min() / 2 + reach, 25 * reach)
        return z

    def _weigh(self, region: Region | None) -> Hypothesis:
        problem, z = self.problem, self._full.points
        density, constant, checks = problem.joint, Estimate(0.0), self._full.checks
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
                density, constant, checks = product(density, mass, -1), Estimate(0.0), None
        cut = bool(region) or problem.stretch < 1
        boxes = region.boxes(support) if region else [support]
        # The ridge of chains that failed is not to be trusted, and a mixture can follow a bent one.
        if not (self._weighted and self._full.trouble):
            boxes = [box.along_ridge(density, z, problem.null) for box in boxes]
        ratios = [self._against_null(density, box, checks, cut) for box in boxes]
        return Hypothesis(density, constant, boxes, ratios)

    def _against_null(
        self, density: Density, box: Box, checks: Checks | None, cut: bool
    ) -> AnyRatio:
        problem, z = self.problem, self._full.points
        inside = box.draws_inside(z) if cut else z
        if inside.shape[1] < 0.25 * z.shape[1]:
            inside, checks = box.starts_from(z, self._rng)[None], None
        posterior = Sample(box.unconstrain(inside), checks).posterior(box.restrict(density))
        theta, prior = thinned(inside, 128)[:, : box.size], problem.space.prior_draws
        hints = [
            box.unconstrain(prefixed(theta, phi))
            for phi in self.null.fold.points_by_mode(128, self._rng)
        ]
        if isinstance(self.null, Weighted):
            assert posterior.starts is not None
            starts, prior = posterior.starts, box.unconstrain(prior)
            full = Weighted(posterior.density, starts, prior, self._rng, hints[:MAX_HINTS])
            return DirectRatio(full, self.null, problem.space.truncated)
        if cut or hints or not self._full.complete:
            posterior = self._with_all_mass(posterior, box.unconstrain(prior), hints=hints)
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
            truncated=problem.space.truncated,
            mcse=self._mcse,
        )

    @property
    def ratios(self) -> list[AnyRatio]:
        return [*self.full.ratios, *(self.interval.ratios if self.interval else [])]

    @property
    def main(self) -> AnyRatio:
        """The ratio whose sample of the point null stands for M0's posterior."""
        return next((ratio for ratio in self.ratios if ratio.samples_null), self.ratios[0])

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
        if self._small and not self._weighted and self.failure:
            self._by_weights()
            return self.refine(mcse)
        return self.log_bf01

    def pooled_draws(self, count: int) -> np.ndarray:
        """Rows (θ, φ) of M1, from each of its boxes by its share."""
        shares = special.softmax([-ratio.estimate.value for ratio in self.full.ratios])
        sizes, parts = np.diff((np.r_[0, shares.cumsum()] * count).round()).astype(int), []
        for box, ratio, size in zip(self.full.boxes, self.full.ratios, sizes):
            assert ratio.full.draws is not None
            parts.append(box.constrain(thinned(ratio.full.draws, size))[0])
        return np.vstack(parts)

    def full_draws(self, most: int | None = None) -> np.ndarray:
        """Chains of M1's main box, as points (θ, φ), thinned to about `most` draws."""
        i = int(np.argmin([ratio.estimate.value for ratio in self.full.ratios]))
        box, draws = self.full.boxes[i], self.full.ratios[i].full.draws
        assert draws is not None
        if most:
            draws = draws[:, :: max(1, draws.shape[0] * draws.shape[1] // most)]
        return box.constrain(rows(draws))[0].reshape(draws.shape) if box.bounded else draws
