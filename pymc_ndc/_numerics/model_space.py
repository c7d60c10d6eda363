"""The sub-models of a model, as rows of booleans: which terms are in."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product

import numpy as np
from scipy import special
from scipy.sparse.csgraph import connected_components

from .density import Unreliable

# A step moves all chains in one batch, so many short chains are cheap. Each run goes on from the
# last, and first takes a few sweeps to forget it.
CHAINS, SWEEPS, WARM_UP = 200, 30, 3
# The chains start from the terms that have an element so many deviations from its null.
CLEAR = 2
# Patterns of needs that are counted, in a second or so. All pairs of 19 predictors have 200.
MAX_PATTERNS = 2000


def _counts(needs: np.ndarray) -> np.ndarray:
    """The allowed sub-models of each size: a row for those that have each term, then one for all.

    It branches on the most needed term, and multiplies the counts of unrelated groups of terms.
    """

    def of(kept: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return counted(matrix[np.ix_(kept, kept)].tobytes(), int(kept.sum()))

    @cache
    def counted(pattern: bytes, size: int) -> np.ndarray:
        if counted.cache_info().misses > MAX_PATTERNS:
            raise Unreliable("the terms need each other in too many ways to count.")
        matrix, found = np.frombuffer(pattern, bool).reshape(size, size), np.zeros((size + 1,) * 2)
        if not matrix.any():
            sizes = np.arange(size + 1)
            found[:-1], found[-1] = special.comb(size - 1, sizes - 1), special.comb(size, sizes)
            return found
        groups = connected_components(matrix, directed=False)[1]
        if not (first := groups == groups[matrix.any(axis=1).argmax()]).all():
            for own, other in ((first, ~first), (~first, first)):
                rest = of(other, matrix)[-1]
                found[np.r_[own, True]] = [np.convolve(row, rest) for row in of(own, matrix)]
            return found
        term = np.arange(size) == matrix.sum(axis=0).argmax()
        left, [held] = ~(term | matrix @ term), matrix[term] | term
        found[np.r_[left, True], : left.sum() + 1] = of(left, matrix)
        found[np.r_[~held, True], held.sum() :] += (rest := of(~held, matrix))
        found[np.r_[held, False], held.sum() :] += rest[-1]
        return found

    # In this order, equal patterns are recognised however the terms were listed.
    order = np.lexsort([*~needs.T[::-1], needs.sum(axis=1)])
    found = counted(needs[np.ix_(order, order)].tobytes(), len(needs))
    return found[np.r_[np.argsort(order), -1]]


@dataclass(frozen=True)
class ModelSpace:
    """The allowed sub-models, and a prior on them that depends on their size."""

    needs: np.ndarray  # needs[i, j]: term i is only in a model that has term j. It is transitive.
    rate: float | None  # each term's probability. Without one, that is uniform: beta-binomial.

    @property
    def size(self) -> int:
        return len(self.needs)

    def _log_weight(self, included: np.ndarray) -> np.ndarray:
        if self.rate is None:
            return special.betaln(included + 1, self.size - included + 1)
        return included * special.logit(self.rate)

    @cached_property
    def prior_log_odds(self) -> np.ndarray:
        """That each term is in."""
        counts, logs = _counts(self.needs), self._log_weight(np.arange(self.size + 1))
        with np.errstate(divide="ignore"):
            sides = np.log([counts[:-1], np.maximum(counts[-1] - counts[:-1], 0)])
        return np.subtract(*np.logaddexp.reduce(sides + logs, axis=2))

    def log_prior(self, models: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        log = self._log_weight(models.sum(axis=1))
        needing, needed = self.needs.nonzero()
        return np.where((models[:, needing] & ~models[:, needed]).any(axis=1), -np.inf, log)

    def every_model(self) -> np.ndarray:
        models = np.array(list(product([True, False], repeat=self.size)))
        return models[np.isfinite(self.log_prior(models))]


def _quadratic(matrix: np.ndarray, vector: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """v' M⁻¹ v on the marked elements, for each row of marks."""
    first = np.argsort(~marked, axis=1, kind="stable")[:, : marked.sum(axis=1).max()]
    used = np.take_along_axis(marked, first, axis=1)
    blocks = matrix[first[:, :, None], first[:, None]]
    blocks = np.where(used[:, :, None] & used[:, None], blocks, np.eye(first.shape[1]))
    own = used * vector[first]
    return np.asarray(np.vecdot(own, np.linalg.solve(blocks, own[..., None])[..., 0]))


@dataclass(frozen=True)
class Guide:
    """A cheap guess at each sub-model's log evidence, from the full model's posterior moments.

    It only decides which sub-models are weighed; importance weights correct what it gets wrong.
    """

    z: np.ndarray  # each element's distance from its null, in standard deviations
    correlation: np.ndarray
    terms: np.ndarray  # each element's term
    n: float
    coefficients: np.ndarray | None = None  # of the correction, once it is fitted

    @cached_property
    def _precision(self) -> np.ndarray:
        return np.linalg.inv(self.correlation)

    def _wald(self, out: np.ndarray) -> np.ndarray:
        """Of the marked elements: from their own block, or from the others' if that is smaller."""
        if out.sum(axis=1).max() <= (~out).sum(axis=1).max():
            return _quadratic(self.correlation, self.z, out)
        pull = self._precision @ self.z
        return np.maximum(self.z @ pull - _quadratic(self._precision, pull, ~out), 0)

    def _features(self, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A BIC-like guess from the dropped terms' Wald statistic, and regressors to correct it."""
        out, degrees = ~models[:, self.terms], max(self.n - len(self.z), self.n / 10)
        dropped, misfit = out.sum(axis=1), degrees / 2 * np.log1p(self._wald(out) / degrees)
        # Far from the models that were weighed, a fitted correction must not take over.
        near = np.minimum(misfit, 3 * len(self.z))
        features = [np.ones(len(out)), near, dropped, dropped * near / len(self.z), ~models]
        return dropped / 2 * np.log(self.n) - misfit, np.column_stack(features)

    def __call__(self, models: np.ndarray) -> np.ndarray:
        guess, features = self._features(models)
        return guess if self.coefficients is None else guess + features @ self.coefficients

    def taught(self, models: np.ndarray, log_evidence: np.ndarray) -> Guide:
        """Corrected by a ridge regression on the models whose evidence is known."""
        guess, features = self._features(models)
        ridge = np.diag(np.r_[1e-9, np.full(features.shape[1] - 1, 0.05)])
        fitted = np.linalg.solve(features.T @ features + ridge, features.T @ (log_evidence - guess))
        return replace(self, coefficients=fitted)


def starts(space: ModelSpace, guide: Guide) -> np.ndarray:
    """For each chain, the terms that are clearly in."""
    clear = np.isin(np.arange(space.size), guide.terms[np.abs(guide.z) > CLEAR])
    return np.tile(clear | clear @ space.needs, (CHAINS, 1))


def explore(
    space: ModelSpace,
    guide: Guide,
    start: np.ndarray,
    rng: np.random.Generator,
    sweeps: int = SWEEPS,
) -> np.ndarray:
    """Draws (chain, sweep, term) from the guide, by Barker's rule."""
    terms, models = np.arange(space.size), start.copy()
    members = guide.terms == terms[:, None]
    score, kept = guide(models) + space.log_prior(models), []
    # Correlated predictors stand in for each other, so they have to be swapped in pairs.
    likeness = members @ guide.correlation**2 @ members.T * (terms != terms[:, None])
    likeness += (1e-9 + likeness.sum(axis=1)) * np.eye(space.size)
    for _ in range(WARM_UP + sweeps):
        for term, shares in zip(terms, likeness / likeness.sum(axis=1, keepdims=True)):
            # Half of the partners are the term itself, which is then flipped alone.
            other = rng.choice(terms, (CHAINS, 1), p=shares)
            proposed = models ^ ((terms == term) | (terms == other))
            new = guide(proposed) + space.log_prior(proposed)
            moved = rng.logistic(size=CHAINS) < new - score
            models[moved], score[moved] = proposed[moved], new[moved]
        kept.append(models.copy())
    return np.stack(kept[WARM_UP:], axis=1)
