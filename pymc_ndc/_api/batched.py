"""Weigh in one batch those tests that can be. The others are None, and are left to `run_test`."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._errors import NoCalibration, Refused
from .._method.batch import Care, Left, Tested
from .._method.families import Answers, Subsets
from .._method.outcome import Report
from .._method.problem import Problem
from .._method.sampling import Status
from .._numerics import budget
from .._numerics.density import Unreliable, spread_out, thinned
from .._numerics.ratio.bridged import DEFAULT_MCSE
from .._numerics.slices.weights import ROUGH
from .._pymc.adapt import adapt
from .._pymc.adapter import PyMCModel
from .._pymc.family import can_batch, kind_of_batch, of_subsets
from .._pymc.linear import LINEAR_TOLERANCE
from .._pymc.target import Part, declared_scale, joined
from .._pymc.traces import Fit
from .parallel import Rebuilt, map_items
from .question import ask
from .sensitivity import batch_screen
from .settings import Settings

logger = logging.getLogger("pymc_ndc")
# Tests in one task, which takes some tenths of a second: precise ones, and rough ones.
TASK_SIZES = 32, 1024
# Draws of each null that show whether another prior matters. It takes no more points to pick them.
SCREENED = 128
STOPS = Refused, Unreliable, NoCalibration, np.linalg.LinAlgError


def attempted(weigh: Callable[[], Answers], count: int) -> Answers:
    """Whatever stops a batch will be met again by each of its tests, which will report it."""
    answers: Answers = [Left.WEIGHTS] * count
    try:
        with budget.limited():
            answers = weigh()
    except STOPS as reason:
        logger.debug("A batch has failed: %r", reason)
    for left in Left:
        if left in answers:
            logger.debug("%d of %d tests are left: %s.", answers.count(left), count, left.value)
    return answers


class Terms(NamedTuple):
    """Some terms of a fit, of which any can be tested together if they are all `independent`."""

    subsets: Subsets
    model: PyMCModel
    owners: np.ndarray  # the term of each element of θ
    independent: np.ndarray


Batch = Rebuilt[Terms | None]


def _task(batch: Batch, care: Care, dropped: np.ndarray, rng: np.random.Generator) -> Answers:
    assert batch.value
    subsets, marked = batch.value.subsets, dropped[:, batch.value.owners]
    return attempted(partial(subsets, marked, care, rng), len(dropped))


def tested_in(
    batch: Batch,
    dropped: np.ndarray,
    care: Care,
    rng: np.random.Generator,
    executor: Executor | None,
    report: Report,
) -> Answers:
    """`dropped` has a row of booleans for each test, and a column for each term."""
    order = np.argsort(dropped.sum(axis=1), kind="stable")
    tasks = np.array_split(dropped[order], -(-len(order) // TASK_SIZES[care.mcse >= ROUGH]))
    workers = executor if len(tasks) > 1 else None
    found = map_items(partial(_task, batch, care), tasks, rng, workers, report)
    answers = [answer for task in found for answer in task]
    return [answers[i] for i in np.argsort(order)]


def _rank(fit: Fit, parts: Sequence[Part]) -> int:
    count = 2 + 2 * sum(len(part.labels) for part in parts)
    draws = {name: spread_out(column, count) for name, column in fit.draws.items()}
    values = np.hstack(fit.graph.on_draws([part.values(fit.graph) for part in parts], draws))
    return int(np.linalg.matrix_rank(values - values[0], rtol=LINEAR_TOLERANCE))


def _terms(
    fit: Fit,
    terms: Sequence[Sequence[Part]],
    settings: Settings,
    values: Sequence[Any],
    rng: np.random.Generator,
) -> Terms | None:
    graph, every = fit.graph, [part for term in terms for part in term]
    if fit.status < Status.COMPLETE or settings.information is not None or not can_batch(graph):
        return None
    kinds = [kind_of_batch(graph, part) for part in joined(every)]
    scale = declared_scale(graph, every, fit.point())
    if not (scale or frozenset.intersection(*kinds)):
        return None
    # `joined` puts the parts of one variable together, where the first of them was.
    keys = [part.name or i for i, part in enumerate(every)]
    places = [keys.index(key) for key, part in zip(keys, every) for _ in part.labels]
    owners = np.array([i for i, term in enumerate(terms) for part in term for _ in part.labels])
    owners, parts, goal = owners[np.argsort(places, kind="stable")], joined(every), settings.mcse
    try:
        model, draws, _ = adapt(fit, parts, rng, True, None)
        if not (family := of_subsets(model, draws.points, values)):
            return None
        problem = Problem(model, ask(parts).of_independent(model.space.independent))
        subsets = Subsets.of(family, problem, draws, settings.options, goal or DEFAULT_MCSE, rng)
    except STOPS:
        return None
    sizes, owners = np.bincount(owners), owners[model.space.independent]
    kept = np.bincount(owners, minlength=len(terms))
    independent = [k == size or 0 < k == _rank(fit, t) for k, size, t in zip(kept, sizes, terms)]
    return Terms(subsets, model, owners, np.array(independent))


def batch_of(
    fit: Fit,
    terms: Sequence[Sequence[Part]],
    settings: Settings,
    rng: np.random.Generator,
    values: Sequence[Any] = (),
) -> Batch:
    """Each term is some parts. The means of the `values`, which are graphs, are wanted too."""
    return Rebuilt(partial(_terms, fit, terms, settings, values), int(rng.integers(2**63)))


def each_alone(
    fit: Fit,
    parts: dict[int, Part],
    settings: Settings,
    fewest: int,
    rng: np.random.Generator,
    executor: Executor | None,
    report: Report,
) -> dict[int, tuple[Tested, PyMCModel]]:
    """The tests of single elements, in batches of more than `fewest` that can be θ together.

    One whose verdict may depend on another prior is left out, so that its own test can say so.
    """
    found, care = {}, Care.of(settings.mcse, len(parts))._replace(draws=SCREENED)
    kinds = {i: kind_of_batch(fit.graph, part) for i, part in parts.items()}
    for kind in ("independent", "normal"):
        while len(due := [i for i in kinds if kind in kinds[i]]) > fewest:
            batch = batch_of(fit, [[parts[i]] for i in due], settings, rng)
            if not (terms := batch.value):
                break
            dropped = np.eye(len(due), dtype=bool)[terms.independent]
            answers = tested_in(batch, dropped, care, rng, executor, report)
            is_suspect = batch_screen(
                terms.model, thinned(terms.subsets.trace.chains, 8 * SCREENED)
            )
            for i, answer in zip(np.compress(terms.independent, due).tolist(), answers):
                del kinds[i]
                if not (isinstance(answer, Tested) and answer.mcse <= care.mcse):
                    continue
                if not is_suspect(answer, fit.graph.parents(parts[i].values(fit.graph))):
                    found[i] = answer, terms.model
    return found
