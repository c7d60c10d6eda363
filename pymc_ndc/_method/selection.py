"""Weigh sub-models against the full model: all of them, or those that a search finds."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from .._numerics.density import Unreliable, rows
from .._numerics.model_space import CHAINS, Guide, ModelSpace, explore, starts
from .._numerics.sampling.chains import efficiency
from .outcome import AskedBasis

# A search weighs this many draws of sub-models, and more if they are cheap. The guide stands in
# for the rest.
SEARCHED = 800, 2400
# Only a sub-model with more probability than this is weighed to the error that was asked for.
LIKELY = 0.01
# A failed estimate this far below the best, in the log, is out of the running even if far off.
NEGLIGIBLE = 20
# The guide is refitted in so many rounds, each on this many more sub-models than there are terms.
# It learns only from those within this log of the best, and two more for each term.
ROUNDS, EXAMPLES, RELEVANT = 2, 40, 15
# With a smaller effective share of the draws, the guide has not predicted the evidence.
MIN_EFFICIENCY = 0.1
# Nor with a larger standard deviation of its errors, in the log.
MAX_MISFIT = 2
# The guide's sample size: at least enough for a positive penalty, and a guess where there is none.
MIN_N, UNKNOWN_N = 3.0, 100.0


class Weighed(NamedTuple):
    """One sub-model against the full model."""

    log_evidence01: float
    log_bf01: float
    mcse: float
    basis: str | None  # None without an NDC, and empty for the full model
    n: float
    moments: np.ndarray  # each element's posterior mean, and mean square
    failure: str | None = None


class Need(NamedTuple):
    """What is wanted of some sub-models. Those that are not `checked` follow others that were."""

    precise: bool
    checked: bool
    calibrated: bool


# It gives a result for each mask of included terms, and caches them.
Weigh = Callable[[np.ndarray, Need], list[Weighed]]


class Averaged(NamedTuple):
    """The sub-models that were weighed, and the averages over them."""

    models: np.ndarray
    log_evidence: np.ndarray
    mcse: np.ndarray
    prob: np.ndarray
    inclusion: np.ndarray
    inclusion_mcse: np.ndarray
    moments: np.ndarray


class Search(NamedTuple):
    """Sub-models, and their weighing: by their verdicts if `calibrated`, or by Bayes factors."""

    weigh: Weigh
    space: ModelSpace
    calibrated: bool
    n: float

    @classmethod
    def of(cls, weigh: Weigh, space: ModelSpace, asked: AskedBasis) -> "Search":
        """From the test of each term by itself. One with no NDC leaves only Bayes factors."""
        singles = weigh(~np.eye(space.size, dtype=bool), Need(False, True, True))
        calibrated = all(one.basis for one in singles) and asked != "bayes_factor"
        sizes = [one.n for one in singles if np.isfinite(one.n)]
        return cls(weigh, space, calibrated, max(MIN_N, np.median(sizes)) if sizes else UNKNOWN_N)

    def basis(self, weighed: Iterable[Weighed]) -> str:
        bases = {one.basis for one in weighed if one.basis and not one.failure}
        if not self.calibrated:
            return "bayes_factor"
        return "mixed" if len(bases) > 1 else next(iter(bases), "ndc")

    def roughly(self, models: np.ndarray) -> list[Weighed]:
        return self.weigh(models, Need(False, False, self.calibrated))

    def refine(self, models: np.ndarray, shares: np.ndarray) -> None:
        self.weigh(models[shares > LIKELY], Need(True, True, self.calibrated))

    def log_evidence(self, models: np.ndarray) -> np.ndarray:
        found = self.roughly(models)
        logs = np.array([one.log_bf01 for one in found])
        if self.calibrated:
            logs = np.array([np.nan if w.basis is None else w.log_evidence01 for w in found])
        floor = np.fmax.reduce(logs) - NEGLIGIBLE
        for one, log in zip(found, logs):
            if np.isnan(log) or (one.failure and log > floor):
                raise Unreliable(
                    one.failure
                    or 'a sub-model has no NDC. Pass fewer variables, or basis="bayes_factor".'
                )
        return logs

    def probabilities(self, models: np.ndarray) -> np.ndarray:
        return special.softmax(self.log_evidence(models) + self.space.log_prior(models))

    def averaged(self, models: np.ndarray, shares: np.ndarray) -> Averaged:
        found, logs = self.roughly(models), self.log_evidence(models)
        errors, inclusion = np.array([one.mcse for one in found]), shares @ models
        inclusion_mcse = np.linalg.norm((shares * errors)[:, None] * (models - inclusion), axis=0)
        moments = np.tensordot(shares, np.nan_to_num([one.moments for one in found]), 1)
        return Averaged(models, logs, errors, shares, inclusion, inclusion_mcse, moments)


def enumerated(search: Search) -> Averaged:
    models = search.space.every_model()
    search.refine(models, search.probabilities(models))
    return search.averaged(models, search.probabilities(models))


def searched(
    search: Search, offsets: np.ndarray, terms: np.ndarray, cheap: bool, rng: np.random.Generator
) -> Averaged:
    """Importance sampling of sub-models, from a cheap guide to their evidence.

    `offsets` are the full model's draws of each element less its null, and `terms` says which term
    each element belongs to.
    """
    space, correlation = search.space, np.corrcoef(offsets.T) + 1e-9 * np.eye(len(terms))
    guide = Guide(offsets.mean(axis=0) / offsets.std(axis=0), correlation, terms, search.n)
    taught, draws = np.empty((0, space.size), bool), starts(space, guide)[:, None]
    for _ in range(ROUNDS):
        draws = explore(space, guide, draws[:, -1], rng, 1)
        taught = np.vstack([taught, draws[: EXAMPLES + space.size, 0]])
        logs = search.log_evidence(taught)
        relevant = logs > logs.max() - RELEVANT - 2 * space.size
        guide = guide.taught(taught[relevant], logs[relevant])
    sample = rows(draws := explore(space, guide, draws[:, -1], rng, SEARCHED[cheap] // CHAINS))
    models, visits = np.unique(sample, axis=0, return_counts=True)
    # A wrong guide may keep to a few sub-models, so it is tried on the best one's neighbours too.
    best = models[search.probabilities(models).argmax()]
    tried = np.vstack([models, best ^ np.eye(space.size, dtype=bool)])
    tried = tried[np.isfinite(space.log_prior(tried))]
    logs = search.log_evidence(tried)
    misfit = (logs - guide(tried))[logs > logs.max() - RELEVANT].std()
    if (
        misfit > MAX_MISFIT
        or efficiency(search.log_evidence(sample) - guide(sample)) < MIN_EFFICIENCY
    ):
        raise Unreliable(
            "the search could not predict the sub-models' evidence. Pass fewer variables."
        )
    search.refine(models, visits / len(sample))
    return _stratified(search, guide, models, visits == 1, explore(space, guide, draws[:, -1], rng))


def _stratified(
    search: Search, guide: Guide, models: np.ndarray, once: np.ndarray, draws: np.ndarray
) -> Averaged:
    """The `models` that were weighed count exactly. New `draws` of the guide measure the rest.

    As Good and Turing had it, what was seen only `once` stands for what was never seen. Here it
    shows how far the guide is off.
    """
    known, once = {model.tobytes() for model in models}, once if once.any() else ~once
    unseen = np.reshape([model.tobytes() not in known for model in rows(draws)], draws.shape[:2])
    guess, within = guide(models), search.probabilities(models)
    ratios = np.exp((logs := search.log_evidence(models) - guess) - logs.max())
    inside = special.softmax(guess + search.space.log_prior(models)) @ ratios
    weights = np.where(unseen, ratios[once].mean(), inside)
    weights /= weights.sum()
    rest, own = weights[unseen].sum(), ratios * once / ratios[once].sum()
    found = search.averaged(models, (1 - rest) * within + rest * own)
    values = np.where(
        unseen[..., None], draws + (own - once / once.sum()) @ models, within @ models
    )
    inclusion = np.tensordot(weights, values)
    by_chain = (weights[..., None] * (values - inclusion)).sum(axis=1)
    by_model = rest * (own - once / once.sum())[:, None] * (models - inclusion)
    error = np.linalg.norm(np.vstack([by_chain, by_model, found.inclusion_mcse]), axis=0)
    prob = max(1 - rest, 1 / unseen.size) * within
    return found._replace(prob=prob, inclusion=np.clip(inclusion, 0, 1), inclusion_mcse=error)
