"""Other criteria for a finished test, each as the log evidence for M0 that it assigns.

A criterion is a function of a `Context`, listed in `CRITERIA`. It raises `NotApplicable` or
`Unreliable` where it has no value. Most are the Bayes factor over that of a small sample.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .._errors import NotApplicable, Refused
from .._numerics.box import Box
from .._numerics.density import FEW, Batched, Density, Estimate, Unreliable, chunks, pinned, rows
from .._numerics.quadrature.conditional import climb, log_integral, maximum
from .._numerics.sampling.chains import MAX_K, are_even, log_mean
from .._numerics.sampling.posterior import MIN_LENGTH
from .evidence import Evidence
from .model import Likelihood
from .outcome import Outcome
from .prior import stretched
from .stages import varied
from .training import Training

# Array elements for one step of the maximisations in Laplace's method: one at each draw.
LAPLACE_WORK = 5_000_000
# With less even weights, Laplace's method is far from the integrals, and differently at each draw.
MIN_EFFICIENCY = 1 / 3
# With a larger error, a small sample's Bayes factor could change the grade of the evidence.
MAX_SAMPLE_MCSE = 0.5
# Bootstrap replicates for the error of an average, which they give to about 4%.
REPLICATES = 400


def greatest_likelihood(likelihood: Density, box: Box, z: np.ndarray) -> tuple[float, np.ndarray]:
    """The log of a maximum within a box, and where it is, from the best of the rows `z`."""
    log, x = maximum(box.restrict(likelihood, jacobian=False), box.unconstrain(z))
    return log, box.constrain(x[None])[0][0]


@dataclass(frozen=True)
class Context:
    """A test, the user's choices for its criteria, and the work that several of them share."""

    outcome: Outcome
    rng: np.random.Generator
    n: float | None = None
    fraction: float | None = None
    training_rows: np.ndarray | None = None
    training_size: int | None = None
    samples: int | None = None

    @property
    def evidence(self) -> Evidence:
        assert self.outcome.evidence
        return self.outcome.evidence

    def require_two_sided(self) -> None:
        if not self.outcome.problem.question.is_two_sided:
            raise NotApplicable("it is defined for a point null against a two-sided alternative.")

    @cached_property
    def flat(self) -> Outcome:
        """The test in the limit of a flat prior."""
        ndc(self)
        problem = self.outcome.problem
        if problem.neutral or not (problem.question.m0.is_point and problem.prior.closed_form):
            raise NotApplicable("it needs a point null, and a prior whose height is calibrated.")
        problem = problem.with_prior(stretched(problem.prior, problem.null, np.inf))
        flat = varied(self.outcome, problem, 1, self.rng)
        if flat.failure or flat.calibration is None:
            raise NotApplicable("with a flat prior the likelihood's integral could not be found.")
        return flat

    @cached_property
    def likelihood(self) -> Likelihood:
        self.require_two_sided()
        return self.outcome.problem.model.likelihood()

    @cached_property
    def best_fit(self) -> tuple[float, np.ndarray]:
        support, z = self.outcome.problem.prior.support, self.evidence.m1.pooled_draws(FEW)
        return greatest_likelihood(self.likelihood.density, support, z)

    @cached_property
    def training(self) -> Training:
        return Training.of(self.outcome.problem, self.evidence, self.likelihood, self.rng)

    @cached_property
    def minimal_samples(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Their log Bayes factors and errors, and the share of all such samples that they are."""
        samples, share = self.training.minimal_samples(self.training_size, self.samples)
        return *self.training.of_samples(samples, share), share

    def over(self, denominator: Estimate) -> Estimate:
        """The Bayes factor, divided by that of a small sample."""
        if not denominator.mcse < MAX_SAMPLE_MCSE:
            raise Unreliable("it is too noisy. Raise samples= or fraction=, or use firmer priors.")
        return self.outcome.log_bf01.plus(denominator, -1)


def bayes_factor(c: Context) -> Estimate:
    if c.outcome.problem.prior.improper:
        raise NotApplicable("the prior is flat.")
    return c.outcome.log_bf01


def ndc(c: Context) -> Estimate:
    if c.outcome.no_ndc:
        raise NotApplicable(c.outcome.no_ndc)
    return c.outcome.log_ndc01


def _by_laplace(outcome: Outcome) -> Estimate:
    """The NDC, with Laplace's approximation in place of each conditional integral."""
    assert outcome.evidence
    problem, z = outcome.problem, outcome.evidence.full_draws()
    if problem.on_boundary.any():
        raise NotApplicable("the null is on a boundary, where Laplace's method fails.")
    affordable = max(FEW, LAPLACE_WORK // (problem.joint.cost * problem.size))
    z = z[:, :: int(np.clip(z.shape[0] * z.shape[1] // affordable, 1, z.shape[1] // MIN_LENGTH))]
    box, gaps = problem.prior.support, []
    scale, free_scale = (rows(x)[:, : problem.size].std(axis=0) for x in (z, box.unconstrain(z)))
    for x in chunks(z, problem.size + 1):
        peak = climb(problem.model.rest, x, scale)
        exact = log_integral(box.restrict(problem.joint), box.unconstrain(x), free_scale)
        gaps.append(peak.log + peak.log_width + problem.prior.density.log(peak.points) - exact)
    gap = np.concatenate(gaps).reshape(z.shape[:2])
    if not (np.isfinite(gap).all() and are_even([gap], MIN_EFFICIENCY, MAX_K)):
        raise NotApplicable("the likelihood has no regular maximum, or the prior is too narrow.")
    return outcome.log_ndc01.plus(log_mean([gap]), -1)


def laplace(c: Context) -> Estimate:
    c.require_two_sided()
    ndc(c)
    return _by_laplace(c.outcome)


def schwarz(c: Context) -> Estimate:
    c.require_two_sided()
    return _by_laplace(c.flat)


def bic(c: Context) -> Estimate:
    problem, n = c.outcome.problem, c.n or c.likelihood.sample_size
    null = pinned(c.likelihood.density, problem.null)
    log_null = maximum(null, c.evidence.main.null_draws(FEW, c.rng))[0]
    return Estimate(log_null - c.best_fit[0] + problem.size / 2 * np.log(n))


def local(c: Context) -> Estimate:
    """The imaginary sample is a minimal fraction of the data, moved to estimate the null."""
    training, problem = c.training, c.outcome.problem
    if problem.prior.support.bounded:
        raise NotApplicable("the imaginary sample is defined for a parameter without bounds.")
    shift = np.zeros(len(best := c.best_fit[1]))
    shift[: problem.size] = best[: problem.size] - problem.null
    return c.over(training.fractional(c.fraction, shift))


def partial_bayes_factor(c: Context) -> Estimate:
    chosen, count = c.training_rows, c.likelihood.rows
    if chosen is None:
        chosen = c.training.minimal_samples(c.training_size, 1)[0][0]
    elif chosen.max() >= count:
        raise Refused(f"training_rows must be below {count}, the number of rows.")
    return c.over(c.training.partial(chosen))


def intrinsic(average: Batched, c: Context) -> Estimate:
    """The error is that of the samples' own estimates, and of not taking all samples."""
    logs, errors, share = c.minimal_samples
    noisy = logs + errors * c.rng.standard_normal((REPLICATES, len(logs)))
    resampled = c.rng.choice(logs, noisy.shape)
    variance = average(noisy).var() * share + average(resampled).var() * (1 - share)
    return c.over(Estimate(float(average(logs)), float(np.sqrt(variance))))


CRITERIA: dict[str, Callable[[Context], Estimate]] = {
    "bayes_factor": bayes_factor,
    "ndc": ndc,
    "laplace": laplace,
    "schwarz": schwarz,
    "limit": lambda c: c.flat.log_ndc01,
    "bic": bic,
    "fractional": lambda c: c.over(c.training.fractional(c.fraction)),
    "partial": partial_bayes_factor,
    "intrinsic_arithmetic": partial(
        intrinsic, lambda x: np.logaddexp.reduce(x, -1) - np.log(len(x.T))
    ),
    "intrinsic_geometric": partial(intrinsic, lambda x: x.mean(axis=-1)),
    "intrinsic_median": partial(intrinsic, partial(np.median, axis=-1)),
    "local": local,
}
