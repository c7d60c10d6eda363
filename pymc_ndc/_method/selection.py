"""Weigh sub-models against the full model: all of them, or those that a search finds."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from .._numerics.density import Unreliable, rows
from .._numerics.model_space import CHAINS, Guide, ModelSpace, explore, starts
from .._numerics.sampling.chains import efficiency, shuffled_resample
from .outcome import AskedBasis

# A search weighs this many draws of sub-models, and more if they are cheap. The guide stands in
# for the rest.
SEARCHED = 800, 2400
# Only a sub-model with more probability than this is weighed to the error that was asked for.
LIKELY = 0.01
# So is one with this share of those that have a term, or that lack it. The rough rest then add at
# most 0.03 to the error of the term's log odds.
LEADING = 0.1
# A search gives no log odds with a larger error, since it has seen too few models on one side.
MAX_ODDS_ERROR = 0.25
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
    draws: Mapping[str, np.ndarray] | None = None  # of the free variables, if any were wanted


class Need(NamedTuple):
    """What is wanted of some sub-models. Those that are not `checked` follow others that were."""

    precise: bool
    checked: bool
    calibrated: bool
    draws: int = 0


# It gives a result for each mask of included terms, and caches them.
Weigh = Callable[[np.ndarray, Need], list[Weighed]]


class Averaged(NamedTuple):
    """The sub-models that were weighed, and the averages over them."""

    models: np.ndarray
    log_evidence: np.ndarray
    mcse: np.ndarray
    prob: np.ndarray
    shares: np.ndarray  # in the averages, where these models also stand for any that were not seen
    inclusion: np.ndarray
    inclusion_mcse: np.ndarray
    moments: np.ndarray
    log_odds: np.ndarray  # that each term is in; NaN where they are not known
    log_odds_mcse: np.ndarray

    @classmethod
    def blank(cls, terms: int, elements: int) -> Averaged:
        none, unknown = np.empty(0), np.full(terms, np.nan)
        models, moments = np.empty((0, terms), bool), np.full((2, elements), np.nan)
        return cls(models, none, none, none, none, unknown, unknown, moments, unknown, unknown)


class Search(NamedTuple):
    """Sub-models, and their weighing: by their verdicts if `calibrated`, or by Bayes factors."""

    weigh: Weigh
    space: ModelSpace
    calibrated: bool
    n: float

    @classmethod
    def of(cls, weigh: Weigh, space: ModelSpace, asked: AskedBasis) -> Search:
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

    def refine(self, models: np.ndarray) -> None:
        self.weigh(models, Need(True, True, self.calibrated))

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
        odds = np.full((2, self.space.size), np.nan)
        return Averaged(
            models, logs, errors, shares, shares, inclusion, inclusion_mcse, moments, *odds
        )

    def draws(self, found: Averaged, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Of the free variables, from each sub-model by its share, in random order."""
        with np.errstate(divide="ignore"):
            picked = shuffled_resample(np.log(found.shares), count, rng)
        which, counts = np.unique(picked, return_counts=True)
        # A batch draws equally many for all of its sub-models.
        sizes, likely = 2 ** np.ceil(np.log2(counts)).astype(int), found.shares[which] > LIKELY
        parts = []
        for size, precise in sorted(set(zip(sizes.tolist(), likely.tolist()))):
            due = (sizes == size) & (likely == precise)
            need = Need(precise, precise, self.calibrated, size)
            for one, own in zip(self.weigh(found.models[which[due]], need), counts[due]):
                if one.failure or not one.draws:
                    raise Unreliable(one.failure or "a sub-model's posterior was not sampled.")
                parts.append({name: column[:own] for name, column in one.draws.items()})
        order = rng.permutation(count)
        return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}

    def by_side(self, models: np.ndarray) -> np.ndarray:
        """Log weights (side, model, term): of the models that have a term, and that lack it."""
        logs = self.log_evidence(models) + self.space.log_prior(models)
        return np.where([models, ~models], logs[:, None], -np.inf)


def enumerated(search: Search) -> Averaged:
    models = search.space.every_model()
    leading = special.softmax(search.by_side(models), axis=1).max(axis=(0, 2)) > LEADING
    search.refine(models[leading | (search.probabilities(models) > LIKELY)])
    found, sides = search.averaged(models, search.probabilities(models)), search.by_side(models)
    totals = np.logaddexp.reduce(sides, axis=1, keepdims=True)
    errors = np.linalg.norm(np.exp(sides - totals).sum(axis=0) * found.mcse[:, None], axis=0)
    failed = np.array([bool(one.failure) for one in search.roughly(models)])
    missing = np.where((sides - totals > -NEGLIGIBLE)[:, failed].any(axis=(0, 1)), np.nan, 0)
    return found._replace(
        log_odds=np.subtract(*totals)[0] + missing, log_odds_mcse=errors + missing
    )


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
    search.refine(models[visits > LIKELY * len(sample)])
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
    found = found._replace(prob=prob, inclusion=np.clip(inclusion, 0, 1), inclusion_mcse=error)
    # A side that no new draw reached may still hold about one draw's share.
    spread = found.inclusion * (1 - found.inclusion)
    known_odds = np.hypot(error, 1 / unseen.size) < MAX_ODDS_ERROR * spread
    return found._replace(
        log_odds=np.where(known_odds, special.logit(found.inclusion), np.nan),
        log_odds_mcse=error / np.where(known_odds, spread, np.nan),
    )
