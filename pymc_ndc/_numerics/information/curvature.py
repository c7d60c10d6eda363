"""Expected information at a few points, as products with vectors, from simulated data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..density import Batched

# In standard errors. The longer step straddles the kinks of a likelihood such as Laplace's; the
# shorter is for a curvature that is the same on any data, and so has none.
LONG_STEP, SHORT_STEP = 0.1, 0.005
# Simulated outcomes at one point that are not the usual one. With fewer, the noise biases a log.
MIN_UNUSUAL = 50
# Array elements in the simulated data sets of one point, unless they are very noisy. More would
# give less noise at each point, but fewer points.
MAX_ELEMENTS = 400_000
# A mean score this many standard errors from zero is not there by chance.
MAX_T = 6
# Data sets for a score's covariance. A normal score's variance is then known to 6% or 3%.
MIN_SCORES, MAX_SCORES = 512, 2048
Data = list[np.ndarray]


class Variable(NamedTuple):
    """One of the model's parameters, among the coordinates of φ."""

    mask: np.ndarray
    bounded: bool


class Unsimulated(NamedTuple):
    """Terms of the likelihood that are read at the actual data. They follow the observed ones."""

    terms: int
    rows: list[Batched]  # their parts, each as (point, row)
    variables: list[Variable]  # the profiled ones that they read
    continuous: bool  # whether an outcome is known to be, and so is no count
    too_few_rows: bool  # for any design to identify θ
    uncounted: str | None  # why the sample size is unknown


@dataclass(frozen=True)
class Terms:
    """The observed variables and the nuisance priors, as functions of points (θ, φ)."""

    # Of their weighted sum. With no data, of the terms that read none.
    gradient: Callable[[np.ndarray, np.ndarray, Data | None], np.ndarray]
    simulate: Callable[[np.ndarray, np.random.Generator], Data]
    counts: np.ndarray  # observations, or elements, in each term
    from_data: np.ndarray  # likelihoods and group-effect priors, unlike fixed priors
    profiled: np.ndarray  # coordinates of φ that are not variance components
    cost: int
    simulated: np.ndarray  # the terms that read simulated values
    observed: int  # how many of the first terms are observed variables that may inform θ
    # The least and the greatest weight on an observation, if the density is a user's own.
    weight_range: tuple[float, float] | None
    unsimulated: Unsimulated | None = None
    # If θ has spreads at zero: for each point φ, some with new draws of the effects they scale.
    effects: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = None
    names: Sequence[str] = ()  # of the variable behind each term, if there is one

    @property
    def informing(self) -> int:
        """How many of the first terms are data that may inform θ, simulated or not."""
        return self.observed + (self.unsimulated.terms if self.unsimulated else 0)


class Curvature:
    """Expected information at a few points, as Hessian-vector products on simulated data.

    The products are central differences of the gradient. Vectors are (point, direction, coordinate)
    arrays, and each point has `repeats` data sets.
    """

    def __init__(self, terms: Terms, z: np.ndarray, repeats: int, rng: np.random.Generator) -> None:
        self.terms, self.z, self.repeats = terms, z, repeats
        simulated = terms.simulate(np.repeat(z, repeats, axis=0), rng)
        self.data = [y.reshape(len(z), 1, repeats, *y.shape[1:]) for y in simulated]
        self._simulated = self.data
        # Where there is almost no information, a step of a standard error would be far too long.
        self.shortening = np.ones((len(z), 1, 1))
        # Whether a standard error was found at each point.
        self.measurable = np.ones(len(z), bool)

    def _gradients(self, moves: np.ndarray, weights: np.ndarray, repeats: int) -> np.ndarray:
        """After each move, averaged over the first `repeats` data sets, if any.

        Each point may have its own `weights`.
        """
        shape = (*moves.shape[:2], max(repeats, 1))
        count = int(np.prod(shape))

        def flat(a: np.ndarray) -> np.ndarray:
            return np.broadcast_to(a, shape + a.shape[3:]).reshape(count, *a.shape[3:])

        data = [flat(y[:, :, :repeats]) for y in self.data] if repeats else None
        z, weights = (self.z[:, None] + moves)[:, :, None], np.atleast_2d(weights)[:, None, None]
        return self.terms.gradient(flat(z), flat(weights), data).reshape(*shape, -1).mean(axis=2)

    def _differences(
        self, v: np.ndarray, weights: np.ndarray, step: np.ndarray | float, repeats: int
    ) -> np.ndarray:
        """Minus the Hessian times v."""
        step = step / self.shortening
        below, above = (self._gradients(side * step * v, weights, repeats) for side in (-1, 1))
        return np.asarray((below - above) / (2 * step))

    def times(self, v: np.ndarray, weights: np.ndarray, step: np.ndarray | float) -> np.ndarray:
        """The information of the terms, summed with these weights, times v."""
        if self.repeats == 1:
            return self._differences(v, weights, step, 1)
        simulated = self._differences(v, weights * self.terms.simulated, step, self.repeats)
        return simulated + self.of_fixed(v, weights, step)

    def of_fixed(self, v: np.ndarray, weights: np.ndarray, step: np.ndarray | float) -> Any:
        """A prior's curvature is taken at the draw, so its step must not straddle a kink."""
        if not (fixed := weights * ~self.terms.simulated).any():
            return 0
        return self._differences(v, fixed, step * SHORT_STEP / LONG_STEP, 0)

    def is_representative(self) -> np.ndarray:
        """False where the outcomes that matter are so rare that hardly any were simulated."""
        observed = self._simulated[: self.terms.observed]
        if not observed or any(y.dtype.kind == "f" for y in observed):
            return np.ones(len(self.z), bool)
        outcomes = np.concatenate([y.reshape(*y.shape[:3], -1) for y in observed], axis=3)
        usual = np.median(outcomes, axis=2, keepdims=True)
        return np.asarray((outcomes != usual).sum(axis=(1, 2, 3)) >= MIN_UNUSUAL)


class OneSided(Curvature):
    """By forward differences, which take half the gradients. They need a smooth density."""

    def _differences(
        self, v: np.ndarray, weights: np.ndarray, step: np.ndarray | float, repeats: int
    ) -> np.ndarray:
        # Their bias is of the order of the step, and not of its square.
        step = step * SHORT_STEP
        moves = np.hstack([0 * v[:, :1], step * v])
        gradients = self._gradients(moves, weights, repeats)
        return np.asarray((gradients[:, :1] - gradients[:, 1:]) / step)


class ScoreCovariance(Curvature):
    """Expected information whose part from the data is the covariance of their score.

    On a few rows a simulated curvature is noisy, and one step is too coarse for its kinks. A score
    needs no step, and one gradient for each data set serves every direction.
    """

    def __init__(self, terms: Terms, z: np.ndarray, repeats: int, rng: np.random.Generator) -> None:
        super().__init__(terms, z, repeats if terms.simulated[terms.observed :].any() else 1, rng)
        count = int(np.clip(MAX_ELEMENTS / terms.cost, MIN_SCORES, MAX_SCORES))
        points = np.repeat(z, count, axis=0)
        data, alone = terms.simulate(points, rng), np.eye(len(terms.counts))[: terms.observed]
        gradients = [terms.gradient(points, np.tile(w, (len(points), 1)), data) for w in alone]
        scores = np.reshape(gradients, (terms.observed, len(z), count, -1))
        self._simulated = [y.reshape(len(z), 1, count, -1) for y in data]
        self._matrices = scores.mT @ scores / count
        # A score whose mean is not zero, as where the support moves, has another covariance.
        biased = np.abs(scores.mean(axis=2)) * np.sqrt(count) > MAX_T * scores.std(axis=2)
        self._centred = ~biased.any(axis=(0, 2))

    def is_representative(self) -> np.ndarray:
        return np.asarray(super().is_representative() & self._centred)

    def times(self, v: np.ndarray, weights: np.ndarray, step: np.ndarray | float) -> np.ndarray:
        observed = self.terms.observed
        others = np.r_[np.zeros(observed), weights[observed:]]
        of_priors = super().times if self.repeats > 1 else self.of_fixed
        return of_priors(v, others, step) + v @ np.tensordot(weights[:observed], self._matrices, 1)
