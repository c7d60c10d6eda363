"""The sub-models of a model, as rows of booleans: which terms are in."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import special

# Of the Gibbs sampler. A step moves all chains in one batch, so many short chains are cheap.
CHAINS, SWEEPS, WARM_UP = 200, 40, 10


@dataclass(frozen=True)
class ModelSpace:
    """The allowed sub-models, and a prior on them: uniform, or beta-binomial on their size."""

    needs: np.ndarray  # needs[i, j]: term i is only in a model that has term j
    beta_binomial: bool

    @property
    def size(self) -> int:
        return len(self.needs)

    def log_prior(self, models: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        included = models.sum(axis=1)
        log = special.betaln(included + 1, self.size - included + 1) * self.beta_binomial
        return np.where((models @ self.needs & ~models).any(axis=1), -np.inf, log)

    def every_model(self) -> np.ndarray:
        models = np.array(list(product([True, False], repeat=self.size)))
        return models[np.isfinite(self.log_prior(models))]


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

    def _features(self, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A BIC-like guess from the dropped terms' Wald statistic, and regressors to correct it."""
        out = ~models[:, self.terms]
        matrices = np.where(out[:, :, None] & out[:, None], self.correlation, np.eye(len(self.z)))
        z = out * self.z
        wald = (z * np.linalg.solve(matrices, z[..., None])[..., 0]).sum(axis=1)
        dropped, misfit = out.sum(axis=1), self.n / 2 * np.log1p(wald / self.n)
        # Far from the models that were weighed, a fitted correction must not take over.
        near = np.minimum(misfit, 3 * len(self.z))
        features = [np.ones(len(out)), near, dropped, dropped * near / len(self.z), ~models]
        return dropped / 2 * np.log(self.n) - misfit, np.column_stack(features)

    def __call__(self, models: np.ndarray) -> np.ndarray:
        guess, features = self._features(models)
        return guess if self.coefficients is None else guess + features @ self.coefficients

    def taught(self, models: np.ndarray, log_evidence: np.ndarray) -> "Guide":
        """Corrected by a ridge regression on the models whose evidence is known."""
        guess, features = self._features(models)
        ridge = np.diag(np.r_[1e-9, np.full(features.shape[1] - 1, 0.05)])
        fitted = np.linalg.solve(features.T @ features + ridge, features.T @ (log_evidence - guess))
        return replace(self, coefficients=fitted)


def explore(
    space: ModelSpace, guide: Guide, rng: np.random.Generator, sweeps: int = SWEEPS
) -> tuple[np.ndarray, np.ndarray]:
    """Gibbs draws (chain, sweep, term) from the guide, and each chain's inclusion chances."""
    models = np.ones((CHAINS, space.size), bool)
    score = guide(models) + space.log_prior(models)
    kept, chances = [], np.zeros(models.shape)

    def offer(proposed: np.ndarray) -> np.ndarray:
        """Barker's acceptance step, which for one flipped term is a Gibbs step."""
        new = guide(proposed) + space.log_prior(proposed)
        chance = special.expit(new - score)
        moved = rng.uniform(size=CHAINS) < chance
        models[moved], score[moved] = proposed[moved], new[moved]
        return chance

    for sweep in range(WARM_UP + sweeps):
        for term in range(space.size):
            was_in = models[:, term].copy()
            chance = offer(models ^ (np.arange(space.size) == term))
            chances[:, term] += np.where(was_in, 1 - chance, chance) * (sweep >= WARM_UP) / sweeps
            # Correlated predictors stand in for each other, so they have to be swapped in pairs.
            other = rng.integers(space.size, size=(CHAINS, 1))
            offer(models ^ (np.arange(space.size) == term) ^ (np.arange(space.size) == other))
        kept.append(models.copy())
    return np.stack(kept[WARM_UP:], axis=1), chances
