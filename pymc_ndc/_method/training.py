"""Bayes factors of small samples: the denominators of the default Bayes factors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import comb

import numpy as np

from .._errors import NotApplicable
from .._numerics.density import FEW, Batched, Density, Estimate, batches, chunks, rows
from .._numerics.importance.batched import MAX_SIZE, log_integrals
from .evidence import Evidence
from .model import Likelihood, Subset
from .problem import Problem

# Array elements that the training samples of one intrinsic Bayes factor may take: some ten seconds.
MAX_WORK = 5e9
# What one sample's two integrals may take, with the fitting of their proposals.
POINTS_PER_SAMPLE = 20_000
# An average of fewer samples has no error that can be stated, and one of more gains little.
MIN_SAMPLES, MAX_SAMPLES = 20, 2000
# However large the data, so many give an average to a tenth of the samples' own scatter.
USUAL_SAMPLES = 100
# The most proposals for one integral, if it is costly and if it is cheap. Even the first give an
# error of a few hundredths.
MIN_POINTS, MAX_POINTS = 4096, 2**17
# The error to reach in one integral, or in an average of many: a fifth of a test's default.
GOAL = 0.002
# Among samples that are drawn at random, an integral's own error is lost in their scatter, which is
# about 1. It also biases the log by half its square, which at this size is less than the `GOAL`.
SAMPLE_GOAL = 0.06
# Scores are found by steps of this many standard deviations, and so have about this much noise.
STEP, NOISE = 1e-4, 1e-6
# Samples in one batch, whose proposals are fitted for as long as the slowest few need.
BATCH = 32


def _of_samples(subset: Subset, samples: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The log likelihood of each sample in turn, at its equal share of the rows of z."""
    each, ones = len(z) // len(samples), np.ones(samples.shape[1])
    pieces = batches(len(z), len(ones))
    return np.concatenate([subset.logs(z[i], samples[i // each]) @ ones for i in pieces])


@dataclass(frozen=True)
class Training:
    """A test's two models, apart from their data. `z` and `phi` are rows of their draws."""

    problem: Problem
    likelihood: Likelihood
    null_prior: Density
    full_prior: Density
    z: np.ndarray
    phi: np.ndarray
    rng: np.random.Generator

    @classmethod
    def of(
        cls, problem: Problem, evidence: Evidence, likelihood: Likelihood, rng: np.random.Generator
    ) -> Training:
        z = evidence.m1.pooled_draws(FEW)
        if (size := z.shape[1]) > MAX_SIZE:
            raise NotApplicable(f"the model has {size} parameters, and the limit is {MAX_SIZE}.")
        if evidence.modes > 1:
            raise NotApplicable("the posterior has separate modes.")
        phi = evidence.main.null_draws(FEW, rng)
        return cls(problem, likelihood, *problem.model.priors(), z, phi, rng)

    def _log_bf01(
        self, log_likelihood: Batched, count: int, points: int, goal: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of `count` likelihoods, each of which is given its equal share of the rows in turn."""
        problem, box = self.problem, self.problem.prior.support

        def likelihood(z: np.ndarray) -> np.ndarray:
            logs = log_likelihood(z)
            return np.where(np.isfinite(logs), logs, -np.inf)

        def full(x: np.ndarray) -> np.ndarray:
            z, log_jacobian, _, _ = box.constrain(rows(x))
            return (self.full_prior.log(z) + log_jacobian + likelihood(z)).reshape(count, -1)

        def null(x: np.ndarray) -> np.ndarray:
            phi = rows(x)
            return (self.null_prior.log(phi) + likelihood(problem.at_null(phi))).reshape(count, -1)

        with np.errstate(all="ignore"):
            above, above_error = log_integrals(null, self.phi, count, points, self.rng, goal)
            below, below_error = log_integrals(
                full, box.unconstrain(self.z), count, points, self.rng, goal
            )
        return above - below + problem.model.log_offset.value, np.hypot(above_error, below_error)

    def _one(self, log_likelihood: Batched, cost: int) -> Estimate:
        points = int(np.clip(MAX_WORK / 8 / cost, MIN_POINTS, MAX_POINTS))
        [value], [error] = self._log_bf01(log_likelihood, 1, points, GOAL)
        return Estimate(float(value), float(error))

    def fractional(self, given: float | None, shift: np.ndarray | float = 0.0) -> Estimate:
        """With the likelihood raised to a power, and read at z + `shift`."""
        if (fraction := given or self.z.shape[1] / self.likelihood.sample_size) >= 1:
            raise NotApplicable("a minimal sample would take all of the data.")
        whole = self.likelihood.density
        return self._one(lambda z: fraction * whole.log(z + shift), whole.cost)

    def partial(self, chosen: np.ndarray) -> Estimate:
        subset = self.likelihood.subset(len(chosen))
        return self._one(partial(_of_samples, subset, chosen[None]), subset.cost)

    def _identifying(self, candidates: Sequence[np.ndarray]) -> np.ndarray:
        """The samples whose rows' scores span every parameter."""
        size, spread = self.z.shape[1], self.z.std(axis=0)
        steps = STEP * np.diag(spread)
        above, below = (self.likelihood.pointwise(self.z[0] + s) for s in (steps, -steps))
        scores = (above - below).T
        scores /= np.linalg.norm(scores, axis=1, keepdims=True) + 1e-300
        pieces = chunks(np.array(candidates), size)
        return np.vstack([c[np.linalg.matrix_rank(scores[c], tol=NOISE) == size] for c in pieces])

    def minimal_samples(self, size: int | None, most: int | None) -> tuple[np.ndarray, float]:
        """Row numbers of training samples, and the share of all such samples that they are."""
        likelihood, size = self.likelihood, size or self.z.shape[1]
        if likelihood.synthetic:
            raise NotApplicable("the model was made from summary statistics, and has no real rows.")
        if likelihood.sample_size != likelihood.rows:
            raise NotApplicable(
                "a row of the data holds many observations. Write one row for each."
            )
        if not self.z.shape[1] <= size < likelihood.rows:
            raise NotApplicable(
                f"a training sample needs from {self.z.shape[1]} to {likelihood.rows - 1} rows."
            )
        allowed = int(MAX_WORK / POINTS_PER_SAMPLE)
        affordable = allowed // likelihood.subset(size).cost
        if most is None and affordable < MIN_SAMPLES:
            raise NotApplicable("the data are too many for the default budget. Pass samples=.")
        # Small data get more samples, which can then be all that there are.
        wanted = int(np.clip(allowed // likelihood.density.cost, USUAL_SAMPLES, MAX_SAMPLES))
        most, every = most or min(affordable, wanted), comb(likelihood.rows, size)
        # Not all samples identify the model. Where there are few all are tried, and otherwise
        # enough to find them if one in twenty does.
        if every <= 5 * most:
            order = [np.array(c) for c in combinations(range(likelihood.rows), size)]
        else:
            order = [np.arange(size)] * (most == 1)
            order += [
                self.rng.choice(likelihood.rows, size, replace=False)
                for _ in range(20 * most + 500)
            ]
        found = self._identifying(order)
        if not len(found):
            raise NotApplicable(
                f"no sample of {size} rows identifies the model. Raise training_size=."
            )
        if every > 5 * most:
            return found[:most], 0.0
        chosen = found[:1] if most == 1 else self.rng.permutation(found)[:most]
        return chosen, len(chosen) / len(found)

    def of_samples(self, samples: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Each training sample's log Bayes factor, and its error. They are a `share` of all."""
        points = int(np.clip(4 * MAX_POINTS // len(samples), MIN_POINTS, MAX_POINTS // 2))
        goal = max(GOAL * np.sqrt(len(samples)), SAMPLE_GOAL * np.sqrt(1 - share))
        subset = self.likelihood.subset(samples.shape[1])

        def batch(some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self._log_bf01(partial(_of_samples, subset, some), len(some), points, goal)

        values, errors = zip(*map(batch, np.array_split(samples, 1 + len(samples) // BATCH)))
        return np.concatenate(values), np.concatenate(errors)
