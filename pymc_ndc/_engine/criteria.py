"""Each criterion, as the log evidence for M0 that it assigns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._errors import Refused
from .._numerics.density import (
    Batched,
    Estimate,
    Unreliable,
    chunks,
    pinned,
    rows,
)
from .._numerics.quadrature.conditional import climb, log_integral, maximum
from .._numerics.sampling.chains import log_mean, well_behaved
from .._pymc.likelihood import Likelihood, NotApplicable
from .analysis import Analysis
from .training import Training


@dataclass(frozen=True)
class Options:
    n: float | None
    fraction: float | None
    training_rows: np.ndarray | None
    training_size: int | None
    samples: int | None


def _laplace(analysis: Analysis) -> Estimate:
    """The NDC, with Laplace's approximation in place of each conditional integral."""
    assert analysis.evidence
    problem, z = analysis.problem, analysis.evidence.full_draws()
    if problem.on_boundary.any():
        raise NotApplicable("the null is on a boundary, where Laplace's method fails.")
    affordable = max(256, 5_000_000 // (problem.joint.cost * problem.size))
    z = z[:, :: int(np.clip(z.shape[0] * z.shape[1] // affordable, 1, z.shape[1] // 16))]
    box, gaps = problem.space.support, []
    scale, free_scale = (rows(x)[:, : problem.size].std(axis=0) for x in (z, box.unconstrain(z)))
    for x in chunks(z, problem.size + 1):
        peak = climb(problem.rest, x, scale)
        exact = log_integral(box.restrict(problem.joint), box.unconstrain(x), free_scale)
        gaps.append(peak.log + peak.log_width + problem.own.log(peak.points) - exact)
    gap = np.concatenate(gaps).reshape(z.shape[:2])
    if not (np.isfinite(gap).all() and well_behaved([gap], 2.0)):
        raise NotApplicable("the likelihood has no regular maximum, or the prior is too narrow.")
    return analysis.log_ndc01.plus(log_mean([gap]), -1)


class Criteria:
    """A method for each name. Most are the Bayes factor over that of a small sample."""

    def __init__(self, analysis: Analysis, options: Options, rng: np.random.Generator) -> None:
        assert analysis.evidence
        self._analysis, self._options, self._rng = analysis, options, rng
        self._problem, self._evidence = analysis.problem, analysis.evidence

    def _point_null(self) -> None:
        if not self._problem.question.plain:
            raise NotApplicable("it is defined for a point null against a two-sided alternative.")

    def bayes_factor(self) -> Estimate:
        if self._problem.prior.improper:
            raise NotApplicable("the prior is flat.")
        return self._analysis.log_bf01

    def ndc(self) -> Estimate:
        if self._analysis.calibration is None:
            raise NotApplicable(self._analysis.notes[0].removeprefix("No NDC: "))
        return self._analysis.log_ndc01

    def laplace(self) -> Estimate:
        self._point_null()
        self.ndc()
        return _laplace(self._analysis)

    @cached_property
    def _flat(self) -> Analysis:
        self.ndc()
        problem = self._problem
        if (
            problem.question.rope
            or not problem.prior.closed_form
            or self._analysis.settings.neutral_data is not None
        ):
            raise NotApplicable("it needs a point null, and a prior whose height is calibrated.")
        flat = self._analysis.varied(replace(problem, stretch=np.inf), self._rng)
        if flat.failure or flat.calibration is None:
            raise NotApplicable("with a flat prior the likelihood's integral could not be found.")
        return flat

    def limit(self) -> Estimate:
        return self._flat.log_ndc01

    def schwarz(self) -> Estimate:
        self._point_null()
        return _laplace(self._flat)

    @cached_property
    def _likelihood(self) -> Likelihood:
        self._point_null()
        return Likelihood(self._problem.space, rows(self._evidence.full_draws()))

    @cached_property
    def _best_fit(self) -> tuple[float, np.ndarray]:
        box, z = self._problem.space.support, self._evidence.pooled_draws(256)
        density = self._likelihood.density

        def bare(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            points, _, slope, _ = box.constrain(x)
            log, gradient = density.with_gradient(points)
            gradient[:, : box.size] *= slope
            return log, gradient

        free = replace(density, log=lambda x: density.log(box.constrain(x)[0]), with_gradient=bare)
        log, x = maximum(free, box.unconstrain(z))
        return log, box.constrain(x[None])[0][0]

    def bic(self) -> Estimate:
        null = pinned(self._likelihood.density, self._problem.null)
        log_null = maximum(null, self._evidence.main.null_draws(256, self._rng))[0]
        n = self._options.n or self._likelihood.sample_size
        return Estimate(log_null - self._best_fit[0] + self._problem.size / 2 * np.log(n))

    @cached_property
    def _training(self) -> Training:
        return Training(self._analysis, self._likelihood, self._rng)

    def _over(self, denominator: Estimate) -> Estimate:
        if not denominator.mcse < 0.5:
            raise Unreliable("it is too noisy. Raise samples= or fraction=, or use firmer priors.")
        return self._analysis.log_bf01.plus(denominator, -1)

    def fractional(self) -> Estimate:
        training = self._training
        return self._over(training.fractional(training.fraction(self._options.fraction)))

    def local(self) -> Estimate:
        """The imaginary sample is a minimal fraction of the data, moved to estimate the null."""
        training, problem = self._training, self._problem
        if problem.space.support.bounded:
            raise NotApplicable("the imaginary sample is defined for a parameter without bounds.")
        shift = np.zeros(problem.space.size)
        shift[: problem.size] = self._best_fit[1][: problem.size] - problem.null
        return self._over(training.fractional(training.fraction(self._options.fraction), shift))

    def partial(self) -> Estimate:
        chosen, count = self._options.training_rows, self._likelihood.rows
        if chosen is None:
            chosen = self._training.minimal_samples(self._options.training_size, 1)[0][0]
        elif chosen.max() >= count:
            raise Refused(f"training_rows must be below {count}, the number of rows.")
        return self._over(self._training.partial(chosen))

    @cached_property
    def _samples(self) -> tuple[np.ndarray, np.ndarray, float]:
        samples, share = self._training.minimal_samples(
            self._options.training_size, self._options.samples
        )
        return *self._training.of_samples(samples), share

    def _intrinsic(self, average: Batched) -> Estimate:
        logs, errors, share = self._samples
        noisy = logs + errors * self._rng.standard_normal((400, len(logs)))
        resampled = self._rng.choice(logs, noisy.shape)
        variance = average(noisy).var() * share + average(resampled).var() * (1 - share)
        return self._over(Estimate(float(average(logs)), float(np.sqrt(variance))))

    def intrinsic_arithmetic(self) -> Estimate:
        return self._intrinsic(lambda x: np.logaddexp.reduce(x, axis=-1) - np.log(x.shape[-1]))

    def intrinsic_geometric(self) -> Estimate:
        return self._intrinsic(lambda x: x.mean(axis=-1))

    def intrinsic_median(self) -> Estimate:
        return self._intrinsic(lambda x: np.median(x, axis=-1))
