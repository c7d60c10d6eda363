"""Look for one clear effect among the many elements of a joint test that favours M0.

Each element that a joint test frees has a price, and eleven idle ones can outweigh a real effect.
"""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from .._method.outcome import Outcome
from .._pymc.adapter import PyMCModel, model_of
from .._pymc.target import Part, Pattern

# About how often a true null gets the note. The elements share half by Bonferroni's rule, and
# the patterns the other half, so that many of the first do not hide one of the second.
FALSE_ALARMS = 0.01
# A direction's own test has about 2 log NDC10 = z² - log n. This is where "positive" begins.
POSITIVE = 2
# Draws for the posterior's moments, and the fewest for each element that give its precision matrix.
DRAWS, DRAWS_EACH = 2048, 20
# In fewer elements, a common shift or a trend is little more than one of the elements.
MIN_FOR_SHAPES = 4
# Degrees of freedom: the fewest with a finite kurtosis, and enough to be normal.
MIN_DF, MAX_DF = 5, 1e6


def _patterns(part: Part, all_free: bool) -> Sequence[Pattern]:
    """A term's own, or those of any vector: a spline's straight line is a trend in its weights."""
    count = len(part.labels)
    if part.patterns or not (part.name and all_free and count >= MIN_FOR_SHAPES):
        return part.patterns
    cure = "To test that alone, fit a model in which it is one coefficient."
    return [
        Pattern(np.ones(count), f"a shift that is common to the elements of {part.name}", cure),
        Pattern(np.arange(1.0, count + 1), f"the linear trend along {part.name}", cure),
    ]


def clearest(
    offsets: np.ndarray, parts: Sequence[Part], kept: np.ndarray, n: float
) -> tuple[float, Pattern] | None:
    """A clear direction, with its z. `offsets` are draws of the `kept` elements less the null."""
    labels = [label for part in parts for label in part.labels]
    scales, patterns, start = offsets.std(axis=0), [], 0
    z = offsets.mean(axis=0) / scales
    for part in parts if len(offsets) >= DRAWS_EACH * len(kept) else ():
        for pattern in _patterns(part, len(kept) == len(labels)):
            shape = np.zeros(len(labels))
            shape[start : start + len(part.labels)] = pattern.shape
            patterns += [pattern._replace(shape=shape[kept] / scales)] * bool(shape[kept].any())
        start += len(part.labels)
    # A pattern's score is that of its one coefficient, in a model that has it in place of them all.
    precision = np.linalg.pinv(np.corrcoef(offsets.T), hermitian=True)
    shaped = [p.shape @ precision @ z / np.sqrt(p.shape @ precision @ p.shape) for p in patterns]
    elements = [Pattern(np.empty(0), labels[i], "Test that alone.") for i in kept]
    # With few rows a noise scale is uncertain, and z is a t that is scaled to a variance of 1.
    df = max(n - len(kept) - 1, MIN_DF) if np.isfinite(n) else MAX_DF
    for scores, directions in ((np.abs(shaped), patterns), (np.abs(z), elements)):
        if directions:
            limit = stats.t.isf(FALSE_ALARMS / 4 / len(directions), df) * np.sqrt(1 - 2 / df)
            if scores.max() > np.fmax(limit, np.sqrt(np.log(max(n, 1)) + POSITIVE)):
                return float(scores.max()), directions[scores.argmax()]
    return None


def direction_notes(outcome: Outcome) -> list[str]:
    problem, evidence = outcome.problem, outcome.evidence
    joint = problem.size > 1 and problem.question.is_two_sided
    if not (joint and evidence and outcome.log_evidence01.value > 0) or outcome.failure:
        return []
    model, null = model_of(outcome), problem.question.m0.boxes[0].lower
    support = problem.prior.support
    # A z-score means nothing on a bound, or among modes that were folded onto one.
    if evidence.modes > 1 or np.any((null <= support.lower) | (null >= support.upper)):
        return []
    offsets = evidence.m1.pooled_draws(DRAWS)[:, : problem.size] - null
    return joint_notes(offsets, model, outcome.calibration.n if outcome.calibration else np.nan)


def joint_notes(offsets: np.ndarray, model: PyMCModel, n: float) -> list[str]:
    """`offsets` are draws of θ less the null."""
    if not (found := clearest(offsets, model.parts, model.space.independent, n)):
        return []
    z, direction = found
    return [
        f"The joint test of {len(model.null)} elements favours M0, but {direction.words} is "
        f"{z:.1f} standard deviations from the null. {direction.cure}"
    ]
