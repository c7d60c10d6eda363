"""Weigh the sub-models of a selection: each is the test that the terms that it drops are null."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import special

from .._method.batch import SPARE_WORK, Care, Left, Tested
from .._method.outcome import Report
from .._method.sampling import Status
from .._method.selection import Need, Weighed
from .._numerics import budget
from .._numerics.density import rows
from .._numerics.ratio.bridged import TRACE
from .._numerics.sampling.chains import shuffled_resample
from .._pymc.adapter import model_of
from .._pymc.graph import ModelGraph
from .._pymc.space import ParameterSpace
from .._pymc.target import Part, joined
from .._pymc.traces import Fit
from .batched import batch_of, tested_in
from .parallel import map_items
from .pipeline import run_test
from .question import ask
from .settings import Settings

# For an improbable sub-model, whose error is multiplied by its probability.
ROUGH_MCSE, ROUGH_DRAWS = 0.1, 256
# With no more terms than this, it takes only seconds to weigh every sub-model precisely.
FEW_TERMS = 5
# Among hundreds of tests, some chains stray by chance, and one failure can withhold the selection.
# So a test is tried again with other draws, unless more than this share fail, which is no chance.
TRIES, RARE = 2, 0.2


def element_draws(
    graph: ModelGraph, terms: Sequence[Part], draws: Mapping[str, np.ndarray]
) -> np.ndarray:
    """A column for each element of the terms, from draws of the free variables."""
    if not all(term.name in draws for term in terms):
        return np.hstack(graph.on_draws([term.values(graph) for term in terms], draws))
    return np.hstack([draws[t.name].reshape(len(draws[t.name]), -1)[:, t.positions] for t in terms])


def _full_model(
    fit: Fit,
    terms: Sequence[Part],
    parts: Sequence[Part],
    settings: Settings,
    count: int,
    rng: np.random.Generator,
) -> Weighed:
    """Draws that may lack some of its mass give way to those of a test, here of some `parts`."""
    draws, failure = fit.draws, None
    if fit.status < Status.COMPLETE:
        outcome = run_test(fit, ask(joined(parts)), settings, rng)
        if not (failure := outcome.failure) and outcome.evidence:
            draws = model_of(outcome).space.decode(outcome.evidence.m1.pooled_draws(TRACE))
    values = element_draws(fit.graph, terms, draws)
    picked = np.resize(rng.permutation(len(values)), count)
    moments = np.array([values.mean(axis=0), (values**2).mean(axis=0)])
    return Weighed(0, 0, 0, "", np.nan, moments, failure, {k: x[picked] for k, x in draws.items()})


def _in_full(
    fit: Fit,
    terms: Sequence[Part],
    tested: Sequence[Sequence[Part]],
    settings: Settings,
    need: Need,
    kept: np.ndarray,
    rng: np.random.Generator,
) -> Weighed:
    """The moments are of the `terms`. One is out when its `tested` parts are at their nulls."""
    dropped = [parts for parts, is_in in zip(tested, kept) if not is_in]
    if not dropped:
        return _full_model(fit, terms, tested[0], settings, need.draws, rng)
    moments = np.full((2, sum(len(term.labels) for term in terms)), np.nan)
    if budget.overdue():
        return Weighed(np.nan, np.nan, np.nan, "ndc", np.nan, moments, budget.OVERDUE)
    # If each term is identified by itself, which is tested first, so are any of them together.
    settings = replace(settings, follow_up=len(dropped) > 1 or not need.checked)
    if not (need.checked or len(terms) <= FEW_TERMS):
        settings = replace(settings, mcse=ROUGH_MCSE, first_draws=ROUGH_DRAWS)
    outcome = run_test(fit, ask(joined([part for own in dropped for part in own])), settings, rng)
    problem, verdict, calibration = outcome.problem, outcome.verdict, outcome.calibration
    log_bf01 = np.nan if problem.prior.improper else outcome.log_bf01.value
    n = calibration.n if calibration else np.nan
    if not verdict:
        # A rough value is enough to see that a sub-model is out of the running.
        log = outcome.log_ndc01.value
        return Weighed(log, log_bf01, outcome.mcse, "ndc", n, moments, outcome.failure)
    draws = None
    if outcome.evidence:
        (phi, *_), (log_weights, *_) = outcome.evidence.main.null_sample()
        draws = model_of(outcome).space.decode(problem.at_null(rows(phi)))
        values = element_draws(fit.graph, terms, draws)
        moments = special.softmax(log_weights.ravel()) @ np.array([values, values**2])
        picked = shuffled_resample(log_weights, need.draws, rng)
        draws = {name: column[picked] for name, column in draws.items()}
    basis = verdict.basis if calibration else None
    log = verdict.log_evidence01.value
    return Weighed(log, log_bf01, outcome.mcse, basis, n, moments, None, draws)


def _as_weighed(tested: Tested, space: ParameterSpace) -> Weighed:
    log_bf01 = np.nan if tested.improper else tested.log_bf01.value
    basis = tested.verdict.basis if np.isfinite(tested.log_ndc01.value) else None
    log, moments = tested.verdict.log_evidence01.value, tested.means.reshape(2, -1)
    draws = space.decode(tested.draws[:, : space.size]) if len(tested.draws) else None
    return Weighed(log, log_bf01, tested.mcse, basis, tested.n, moments, None, draws)


@dataclass
class SubModels:
    """Weighs sub-models, in a batch where it can, and remembers them."""

    fit: Fit
    terms: Sequence[Part]
    tested: Sequence[Sequence[Part]]
    settings: Settings
    rng: np.random.Generator
    executor: Executor | None
    report: Report
    known: dict[bytes, Weighed] = field(default_factory=dict)
    batched: int = 0  # how many of them a batch has weighed

    def __post_init__(self) -> None:
        values = [part.values(self.fit.graph) for part in joined(self.terms)]
        batch = batch_of(self.fit, self.tested, self.settings, self.rng, values)
        self._batch = batch if batch.value and batch.value.independent.all() else None

    def continued(self, rng: np.random.Generator, report: Report) -> SubModels:
        """For work after the call has ended, when its executor may have been shut down."""
        other = copy(self)
        other.rng, other.executor, other.report, other.known = rng, None, report, {}
        return other

    def _together(self, models: np.ndarray, need: Need) -> dict[bytes, Weighed]:
        if not (self._batch and len(models := models[~models.all(axis=1)])):
            return {}
        care = Care.of(self.settings.mcse, len(models))
        care = care._replace(checked=need.checked, calibrated=need.calibrated, draws=need.draws)
        if not (need.precise or models.shape[1] <= FEW_TERMS):
            spare = SPARE_WORK / 2 ** models.shape[1]
            care = care._replace(mcse=max(care.mcse, ROUGH_MCSE), spare=spare)
        found = tested_in(self._batch, ~models, care, self.rng, self.executor, self.report)
        if Left.MASS in found:
            # Most sub-models are not searched for modes, and now any of them may have some.
            self._batch, self.batched = None, 0
            self.known.clear()
            return {}
        assert self._batch.value
        pairs, space = zip(models, found), self._batch.value.model.space
        return {m.tobytes(): _as_weighed(one, space) for m, one in pairs if isinstance(one, Tested)}

    def __call__(self, models: np.ndarray, need: Need) -> list[Weighed]:
        def unknown(every: bool) -> dict[bytes, np.ndarray]:
            return {key: m for m in models if (key := m.tobytes()) not in self.known or every}

        new = unknown(need.checked or need.draws > 0)
        found = self._together(np.array([*new.values()]).reshape(-1, models.shape[1]), need)
        self.known |= found
        self.batched += len(found)
        left = {key: m for key, m in (new | unknown(False)).items() if key not in found}
        job = partial(_in_full, self.fit, self.terms, self.tested, self.settings, need)
        for _ in range(TRIES):
            in_full = map_items(job, [*left.values()], self.rng, self.executor, self.report)
            self.known.update(zip(left, in_full))
            left = {key: m for key, m in left.items() if self.known[key].failure}
            if not 0 < len(left) <= RARE * len(self.known):
                break
        return [self.known[model.tobytes()] for model in models]
