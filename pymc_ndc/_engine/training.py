"""Bayes factors of small samples: the denominators of the default Bayes factors."""

from collections.abc import Callable, Iterator
from itertools import combinations
from math import comb

import numpy as np

from .._numerics.density import Estimate, chunks, rows
from .._numerics.importance.batched import MAX_SIZE, log_integrals
from .._pymc.likelihood import Likelihood, NotApplicable, without_likelihood
from .analysis import Analysis

# Array elements that the training samples of one intrinsic Bayes factor may take.
MAX_WORK = 5e9
POINTS_PER_SAMPLE = 20_000
MIN_SAMPLES, MAX_SAMPLES = 20, 2000
# From (point, row) log likelihoods and each point's problem, that problem's log likelihood.
Weigh = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Training:
    def __init__(
        self, analysis: Analysis, likelihood: Likelihood, rng: np.random.Generator
    ) -> None:
        assert analysis.evidence
        problem, space = analysis.problem, analysis.problem.space
        if space.size > MAX_SIZE:
            raise NotApplicable(
                f"the model has {space.size} parameters, and the limit is {MAX_SIZE}."
            )
        if analysis.evidence.modes > 1:
            raise NotApplicable("the posterior has separate modes.")
        self.analysis, self.likelihood, self.rng = analysis, likelihood, rng
        self._z = analysis.evidence.pooled_draws(256)
        self._phi = analysis.evidence.main.null_draws(256, rng)
        terms = [term for group in space.terms().values() for term in group]
        self._full_prior = space.density(without_likelihood(space.graph, terms))
        self._null_prior = problem.null_prior()

    def _log_bf01(
        self, weigh: Weigh, count: int, points: int, shift: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        problem, box = self.analysis.problem, self.analysis.problem.space.support

        def likelihood(z: np.ndarray) -> np.ndarray:
            owners, logs, done = np.arange(count).repeat(len(z) // count), [], 0
            for piece in chunks(z + shift, self.likelihood.rows // z.shape[1] + 1):
                logs.append(
                    weigh(self.likelihood.pointwise(piece)[0], owners[done : done + len(piece)])
                )
                done += len(piece)
            return np.nan_to_num(np.concatenate(logs), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

        def full(x: np.ndarray) -> np.ndarray:
            z, log_jacobian, _, _ = box.constrain(rows(x))
            return (self._full_prior.log(z) + log_jacobian + likelihood(z)).reshape(count, -1)

        def null(x: np.ndarray) -> np.ndarray:
            phi = rows(x)
            return (self._null_prior.log(phi) + likelihood(problem.at_null(phi))).reshape(count, -1)

        with np.errstate(all="ignore"):
            above, above_error = log_integrals(null, self._phi, count, points, self.rng)
            below, below_error = log_integrals(
                full, box.unconstrain(self._z), count, points, self.rng
            )
        return above - below + self.analysis.offset.value, np.hypot(above_error, below_error)

    def _one(self, weigh: Weigh, shift: np.ndarray | float = 0.0) -> Estimate:
        points = int(np.clip(MAX_WORK / 8 / self.likelihood.pointwise.cost, 4096, 2**17))
        [value], [error] = self._log_bf01(weigh, 1, points, shift)
        return Estimate(float(value), float(error))

    def fraction(self, given: float | None) -> float:
        fraction = given or self._z.shape[1] / self.likelihood.sample_size
        if fraction >= 1:
            raise NotApplicable("a minimal sample would take all of the data.")
        return fraction

    def fractional(self, fraction: float, shift: np.ndarray | float = 0.0) -> Estimate:
        """With the likelihood raised to a power, and read at z + `shift`."""
        return self._one(lambda logs, _: fraction * logs.sum(axis=1), shift)

    def partial(self, chosen: np.ndarray) -> Estimate:
        return self._one(lambda logs, _: logs[:, chosen].sum(axis=1))

    def _identifying(self, candidates: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """The samples whose rows' scores span every parameter."""
        size, spread = self._z.shape[1], self._z.std(axis=0)
        steps = 1e-4 * np.diag(spread)
        above, below = (self.likelihood.pointwise(self._z[0] + s)[0] for s in (steps, -steps))
        scores = (above - below).T
        scores /= np.linalg.norm(scores, axis=1, keepdims=True) + 1e-300
        return (c for c in candidates if np.linalg.matrix_rank(scores[c], tol=1e-6) == size)

    def minimal_samples(self, size: int | None, most: int | None) -> tuple[np.ndarray, float]:
        """Row numbers of training samples, and the share of all such samples that they are."""
        likelihood, size = self.likelihood, size or self._z.shape[1]
        if getattr(self.analysis.problem.space.graph.model, "rows_are_synthetic", False):
            raise NotApplicable("the model was made from summary statistics, and has no real rows.")
        if likelihood.sample_size != likelihood.rows:
            raise NotApplicable(
                "a row of the data holds many observations. Write one row for each."
            )
        if not self._z.shape[1] <= size < likelihood.rows:
            raise NotApplicable(
                f"a training sample needs from {self._z.shape[1]} to {likelihood.rows - 1} rows."
            )
        affordable = int(MAX_WORK / POINTS_PER_SAMPLE / likelihood.pointwise.cost)
        if most is None and affordable < MIN_SAMPLES:
            raise NotApplicable("the data are too many for the default budget. Pass samples=.")
        most, every = most or min(affordable, MAX_SAMPLES), comb(likelihood.rows, size)
        if every <= 5 * most:
            order = [np.array(c) for c in combinations(range(likelihood.rows), size)]
        else:
            order = [np.arange(size)] * (most == 1)
            order += [
                self.rng.choice(likelihood.rows, size, replace=False)
                for _ in range(20 * most + 500)
            ]
        found = np.array(list(self._identifying(iter(order))))
        if not len(found):
            raise NotApplicable(
                f"no sample of {size} rows identifies the model. Raise training_size=."
            )
        if every > 5 * most:
            return found[:most], 0.0
        chosen = found[:1] if most == 1 else self.rng.permutation(found)[:most]
        return chosen, len(chosen) / len(found)

    def of_samples(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each training sample's log Bayes factor, and its error."""
        points = int(np.clip(2**19 // len(samples), 4096, 2**16))

        def batch(some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            def weigh(logs: np.ndarray, owners: np.ndarray) -> np.ndarray:
                return np.take_along_axis(logs, some[owners], axis=1).sum(axis=1)

            return self._log_bf01(weigh, len(some), points)

        values, errors = zip(*map(batch, np.array_split(samples, 1 + len(samples) // 32)))
        return np.concatenate(values), np.concatenate(errors)
