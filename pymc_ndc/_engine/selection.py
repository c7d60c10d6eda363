"""Weigh sub-models against the full model: all of them, or those that a search finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from .._numerics import budget
from .._numerics.density import Unreliable, rows
from .._numerics.model_space import Guide, ModelSpace, explore
from .._pymc.target import Part
from .question import Question
from .tester import Tester

MAX_ENUMERATED = 9
SEARCHED = 800
ROUGH_MCSE = 0.1


class Weighed(NamedTuple):
    log_evidence01: float
    log_bf01: float
    mcse: float
    basis: str | None  # None without an NDC
    n: float
    moments: np.ndarray  # each element's posterior mean, and mean square
    failure: str | None = None


def _joined(terms: Sequence[Part]) -> list[Part]:
    by_name: dict[str, list[Part]] = {}
    for term in terms:
        by_name.setdefault(term.name, []).append(term)
    return [
        Part(
            name,
            np.concatenate([p.positions for p in parts]),
            [label for p in parts for label in p.labels],
            np.concatenate([p.null for p in parts]),
            parts[0].whole,
        )
        for name, parts in by_name.items()
    ]


@dataclass(frozen=True)
class Scale:
    """Weighs one sub-model. It is what a worker is sent."""

    tester: Tester
    terms: Sequence[Part]

    def elements(self, draws: dict[str, np.ndarray]) -> np.ndarray:
        graph, names = self.tester.graph, list(dict.fromkeys(term.name for term in self.terms))
        if set(names) - set(draws):
            draws = dict(zip(names, graph.on_draws(list(map(graph.expression, names)), draws)))
        return np.hstack(
            [draws[t.name].reshape(len(draws[t.name]), -1)[:, t.positions] for t in self.terms]
        )

    def __call__(self, precise: bool, model: np.ndarray, rng: np.random.Generator) -> Weighed:
        tester, dropped = self.tester, [term for term, kept in zip(self.terms, model) if not kept]
        if not dropped:
            values = self.elements(tester.fit.draws)
            return Weighed(0, 0, 0, "", np.nan, np.array([values.mean(0), (values**2).mean(0)]))
        moments = np.full((2, sum(len(term.labels) for term in self.terms)), np.nan)
        if budget.overdue():
            return Weighed(np.nan, np.nan, np.nan, "ndc", np.nan, moments, budget.OVERDUE)
        question, single = Question(_joined(dropped)), len(dropped) == 1
        if precise:
            analysis = tester(question, rng, brief=not single)
        else:
            rough = replace(tester, settings=replace(tester.settings, mcse=ROUGH_MCSE))
            analysis = rough(question, rng, draws=256, brief=True)
        if analysis.evidence and not analysis.failure:
            (phi, *_), (log_weights, *_) = analysis.evidence.main.null_sample()
            values = self.elements(
                analysis.problem.space.decode(analysis.problem.at_null(rows(phi)))
            )
            weights = special.softmax(log_weights.ravel())
            moments = np.array([weights @ values, weights @ values**2])
        log_bf01 = np.nan if analysis.problem.prior.improper else analysis.log_bf01.value
        n = analysis.calibration.n if analysis.calibration else np.nan
        basis, evidence = analysis.verdict[:2]
        # A rough value is enough to see that a sub-model is out of the running.
        evidence = analysis.log_ndc01 if analysis.failure else evidence
        return Weighed(
            evidence.value,
            log_bf01,
            max(analysis.mcse, evidence.mcse),
            basis if analysis.calibration or analysis.failure else None,
            n,
            moments,
            analysis.failure,
        )


class Outcome(NamedTuple):
    models: np.ndarray
    log_evidence: np.ndarray
    mcse: np.ndarray
    prob: np.ndarray
    inclusion: np.ndarray
    inclusion_mcse: np.ndarray
    moments: np.ndarray


class Search:
    """`run(function, items)` maps over sub-models, each with a generator of its own."""

    def __init__(
        self, scale: Scale, space: ModelSpace, run: Callable, rng: np.random.Generator
    ) -> None:
        self.scale, self.space, self._run, self._rng = scale, space, run, rng
        self._known: dict[bytes, Weighed] = {}
        asked = scale.tester.settings.basis
        singles = self._weigh(~np.eye(space.size, dtype=bool), precise=True)
        # A term with no NDC leaves only Bayes factors to compare the sub-models by.
        self._calibrated = all(one.basis for one in singles) and asked != "bayes_factor"
        sizes = [one.n for one in singles if np.isfinite(one.n)]
        self._n = max(3.0, float(np.median(sizes))) if sizes else 100.0

    @property
    def basis(self) -> str:
        bases = {one.basis for one in self._known.values() if one.basis and not one.failure}
        if not self._calibrated:
            return "bayes_factor"
        return "mixed" if len(bases) > 1 else next(iter(bases), "ndc")

    def _weigh(self, models: np.ndarray, precise: bool = False) -> list[Weighed]:
        new = {m.tobytes(): m for m in models if precise or m.tobytes() not in self._known}
        self._known.update(zip(new, self._run(partial(self.scale, precise), list(new.values()))))
        return [self._known[model.tobytes()] for model in models]

    def _log_evidence(self, models: np.ndarray) -> np.ndarray:
        found = self._weigh(models)
        logs = np.array(
            [
                (one.log_evidence01 if one.basis is not None else np.nan)
                if self._calibrated
                else one.log_bf01
                for one in found
            ]
        )
        for one, log in zip(found, logs):
            if np.isnan(log) or (one.failure and log > np.nanmax(logs) - 20):
                raise Unreliable(
                    one.failure
                    or 'a sub-model has no NDC. Pass fewer variables, or basis="bayes_factor".'
                )
        return logs

    def _outcome(self, models: np.ndarray, shares: np.ndarray) -> Outcome:
        found = self._weigh(models)
        errors, inclusion = np.array([one.mcse for one in found]), shares @ models
        inclusion_mcse = np.linalg.norm((shares * errors)[:, None] * (models - inclusion), axis=0)
        moments = np.tensordot(shares, np.nan_to_num([one.moments for one in found]), 1)
        return Outcome(
            models, self._log_evidence(models), errors, shares, inclusion, inclusion_mcse, moments
        )

    def enumerated(self) -> Outcome:
        models = self.space.every_model()

        def shares() -> np.ndarray:
            return special.softmax(self._log_evidence(models) + self.space.log_prior(models))

        self._weigh(models[shares() > 0.03], precise=True)
        return self._outcome(models, shares())

    def _guide(self) -> Guide:
        terms = self.scale.terms
        values = self.scale.elements(self.scale.tester.fit.draws)
        z = (values.mean(axis=0) - np.concatenate([term.null for term in terms])) / values.std(
            axis=0
        )
        owners = np.repeat(np.arange(len(terms)), [len(term.labels) for term in terms])
        return Guide(z, np.corrcoef(values.T) + 1e-9 * np.eye(len(z)), owners, self._n)

    def searched(self) -> Outcome:
        space, guide = self.space, self._guide()
        taught = ~np.eye(space.size, dtype=bool)
        for _ in range(2):
            taught = np.vstack(
                [taught, explore(space, guide, self._rng, 1)[0][: 40 + space.size, 0]]
            )
            logs = self._log_evidence(taught)
            likely = logs > logs.max() - 15 - 2 * space.size
            guide = guide.taught(taught[likely], logs[likely])
        draws, chances = explore(space, guide, self._rng)
        sample = rows(draws[:, :: draws.shape[1] * len(draws) // SEARCHED])
        weights = special.softmax(self._log_evidence(sample) - guide(sample))
        if (weights**2).sum() > 10 / len(sample):
            raise Unreliable(
                "the search could not predict the sub-models' evidence. Pass fewer variables."
            )
        models, which, visits = np.unique(sample, axis=0, return_inverse=True, return_counts=True)
        outcome = self._outcome(models, np.bincount(which.ravel(), weights))
        # The long run knows the guide's answer well; the weighed sample only has to correct it.
        inclusion = chances.mean(axis=0) + weights @ sample - sample.mean(axis=0)
        effects = (weights - 1 / len(sample))[:, None] * (sample - inclusion)
        error = np.sqrt(chances.var(axis=0) / len(chances) + (effects**2).sum(axis=0))
        # Good and Turing: what was seen only once stands for what was never seen.
        coverage = max(1 - outcome.prob[visits == 1].sum(), 1 / len(sample))
        prob = coverage * special.softmax(outcome.log_evidence + space.log_prior(models))
        return outcome._replace(prob=prob, inclusion=np.clip(inclusion, 0, 1), inclusion_mcse=error)
