"""How the evidence moves with each prior's width, and a note on any that moves the verdict."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from .._method.batch import Tested
from .._method.combining import Answer
from .._method.outcome import Outcome
from .._method.sensitivity import has_slopes, slopes
from .._numerics.controlled import Means, means
from .._pymc.adapter import PyMCModel, model_of
from .._pymc.widening import widening
from .._report.numbers import as_sensitivity
from .._report.phrases import from_log, grade

# Doubling the width of a prior with this slope multiplies the evidence by 1.4.
STEEP = 0.5
# Another analyst might well have chosen a prior that is this much wider or narrower.
PLAUSIBLE_FACTOR = 10
# A slope is clear of noise at this many errors.
ERRORS = 2


def _slopes(outcome: Outcome, rough: bool = False) -> Means:
    """With a stream of its own, so that a note and the Series have the same numbers."""
    expected = outcome.calibration and outcome.calibration.expected
    priors = widening(model_of(outcome), expected.terms if expected else None, rough)
    return slopes(outcome, priors, np.random.default_rng(0), rough)


def sensitivity(answer: Answer) -> pd.Series:
    names = list(model_of(answer.outcomes[0]).space.graph.free)
    known = answer.only and has_slopes(answer.only)
    values = _slopes(answer.only).values if answer.only and known else [np.nan] * len(names)
    return as_sensitivity(dict(zip(names, values)))


def _changes_grade(log_evidence01: float, slope: float) -> bool:
    change = slope * np.log(PLAUSIBLE_FACTOR)
    return grade(log_evidence01 - change) != grade(log_evidence01 + change)


def _is_suspect(log_evidence01: float, rough: np.ndarray, errors: np.ndarray) -> bool:
    """Whether any of some rough slopes may turn out to deserve a note."""
    rough = np.abs(rough)
    suspects = rough > np.maximum(STEEP / 2, ERRORS * errors)
    most = (rough + ERRORS * errors + STEEP)[suspects]
    return any(_changes_grade(log_evidence01, slope) for slope in most)


def batch_screen(model: PyMCModel, z: np.ndarray) -> Callable[[Tested, Collection[str]], bool]:
    """Whether a batched test of some variables may deserve a note. `z` are draws of M1."""
    scores, names = widening(model).scores, list(model.space.graph.free)
    whole = means(scores(z), None)

    def is_suspect(tested: Tested, variables: Collection[str]) -> bool:
        found = means(scores(tested.draws[:, : model.space.size]), None).plus(whole, -1)
        others = [name not in variables for name in names]
        return _is_suspect(tested.verdict.log_evidence01.value, *np.array(found)[:, others])

    return is_suspect


def sensitivity_notes(outcome: Outcome) -> list[str]:
    """A look at the priors alone, which costs little, decides whether the slopes are found."""
    model, log = model_of(outcome), outcome.log_evidence01.value
    names, tested = list(model.space.graph.free), {node.name for node in model.tested.nodes}
    if set(names) <= tested or not has_slopes(outcome):
        return []
    if not _is_suspect(log, *_slopes(outcome, rough=True)):
        return []
    return [
        f"The verdict also depends on the prior of {name!r}. Widening that favours "
        f"{'M0' if slope > 0 else 'M1'}, at a rate of {from_log(abs(slope) * np.log(2), 2)} times "
        "for each doubling. Check that it is what you believe, and that it fits the data's scale."
        for name, slope in zip(names, _slopes(outcome).values)
        # To widen the effects that a tested spread scales is only to widen that spread's prior.
        if name not in tested and not model.is_scaled_effects(name)
        if abs(slope) > STEEP and _changes_grade(log, slope)
    ]
