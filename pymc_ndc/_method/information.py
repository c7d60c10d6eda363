"""The information on θ at the null, and the refusal of a θ on which the data say nothing."""

from typing import NamedTuple

import numpy as np

from .._errors import PASS_INFORMATION, NoCalibration, Refused
from .._numerics.density import Density, held
from .._numerics.information.averaged import AveragedInformation
from .._numerics.information.expected import ExpectedInformation, Information
from .._numerics.information.observed import is_trusted, settled
from .._numerics.modes.lbfgs import ascend
from .evidence import Evidence
from .problem import Problem

# Draws of M0 among which a central one is picked, and at which the information is looked for.
CANDIDATES, PROBES = 9, 3
# One standard deviation to each side: two typical values of θ that are well apart.
TYPICAL = np.array([0.16, 0.84])
# A change in a log likelihood below this is rounding.
ROUNDING = 1e-6
# A profile likelihood that varies less across the posterior is level, but for the search's error.
LEVEL = 0.05
# Elements of θ whose profiles are looked at. Each costs three maximisations.
MAX_PROFILED = 12
UNTRUSTED = (
    "the likelihood cannot be simulated, and its observed information at the null is not positive, "
    "or is far from that at the fit. Write it as an observed distribution that can be simulated. "
    f"Or: {PASS_INFORMATION}"
)


class Fisher(NamedTuple):
    """The model's own information, if it can be measured; and why it gives no unit, if not."""

    expected: ExpectedInformation | None = None
    obstacle: str | None = None

    def sample_size(
        self, phi: np.ndarray, log_det_unit: np.ndarray, rng: np.random.Generator
    ) -> float:
        """How many of a stated unit information the data hold."""
        try:
            if self.expected:
                total = self.expected.at(phi, rng).log_det_total
                return float(np.exp(np.mean(total - log_det_unit) / self.expected.size))
        except NoCalibration:
            pass  # It is only shown, so data that cannot be simulated here cost no NDC.
        return np.nan


def _expected(
    problem: Problem, evidence: Evidence, z: np.ndarray, rng: np.random.Generator
) -> ExpectedInformation:
    phi = evidence.main.null_draws(CANDIDATES, rng)
    phi = phi[[problem.model.null_density.log(phi).argmax()]]
    terms = problem.model.information_terms(problem.at_null(phi)[0])
    expected = (AveragedInformation if terms.effects else ExpectedInformation)(
        terms,
        problem.null,
        problem.model.prior.support,
        evidence.main.null_metric,
        z[:, : problem.size].std(axis=0),
    )
    if not expected.start(phi, rng):
        raise NoCalibration(
            "simulated data do not follow the likelihood: its random= function is another "
            f"distribution's, or its support moves with the parameter. {PASS_INFORMATION}"
        )
    return expected


def _likelihood_steps(problem: Problem, z: np.ndarray) -> bool:
    """Whether θ alone changes the likelihood, from some of the draws `z` where it has no slope."""
    likelihood, size = problem.model.data_density(), problem.size
    here, slopes = likelihood.with_gradient(z)
    level = np.abs(slopes[:, :size]).max(axis=1) * z[:, :size].std() < ROUNDING
    # With one element and nothing fitted beside it, any change will do: nothing can undo it.
    level |= size == 1 and not problem.model.profiled().any()
    there = likelihood.log(problem.at_null(z[:, size:]))
    return bool(np.any(level & (np.abs(here - there) > ROUNDING)))


def _best(
    problem: Problem, density: Density, start: np.ndarray, free: np.ndarray, z: np.ndarray
) -> np.ndarray:
    """The maximum from `start`, over the `free` elements of θ and the profiled ones of φ."""
    box, moving = problem.prior.support, np.flatnonzero(np.r_[free, problem.model.profiled()])
    if not len(moving):
        return start
    # An element that is held may be on its bound, so only a wholly free θ is transformed.
    if transformed := box.bounded and free.all():
        density, z = box.restrict(density, jacobian=False), box.unconstrain(z)
        start = box.unconstrain(start[None])[0]
    slopes = density.with_gradient(z)[1]
    scale = np.fmin(z.std(axis=0), 1 / slopes.std(axis=0))[moving]
    others, best = held(density, start, moving), start.copy()

    def objective(w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log, gradient = others.with_gradient(start[moving] + w * scale)
        return log, np.nan_to_num(gradient) * scale

    best[moving] += ascend(objective, np.zeros((1, len(moving))), np.inf)[0][0] * scale
    return box.constrain(best[None])[0][0] if transformed else best


@np.errstate(all="ignore")
def _has_level_profile(problem: Problem, z: np.ndarray) -> bool:
    """Whether the other parameters can undo a change in some element of θ, across its draws."""
    likelihood, size, profiled = (
        problem.model.data_density(),
        problem.size,
        problem.model.profiled(),
    )
    for axis in np.argsort(-z[:, :size].std(axis=0))[:MAX_PROFILED]:
        starts = z[np.argsort(z[:, axis])[[0, len(z) // 2, -1]]]
        starts[:, size:] = np.where(profiled, starts[:, size:], starts[1, size:])
        ends = [_best(problem, likelihood, x, np.arange(size) != axis, z) for x in starts]
        if np.ptp(likelihood.log(np.array(ends))) < LEVEL:
            return True
    return False


@np.errstate(all="ignore")
def _observed(
    problem: Problem,
    evidence: Evidence,
    expected: ExpectedInformation,
    z: np.ndarray,
    rng: np.random.Generator,
) -> tuple[ExpectedInformation, bool]:
    """The information of a likelihood that cannot be simulated, and whether it can be trusted."""
    size, model, free = problem.size, problem.model, np.ones(problem.size, bool)
    starts = problem.at_null(evidence.main.null_draws(CANDIDATES, rng))
    null = _best(problem, model.rest, starts[model.rest.log(starts).argmax()], ~free, z)
    # Without θ's prior or its side, which may keep M1's draws far from the data.
    start = z[model.rest.log(z).argmax()].copy()
    start[size:] = np.where(model.profiled(), start[size:], null[size:])
    fit = _best(problem, model.rest, start, free, z)
    found = settled(expected, null, fit, rng)
    return found.information, is_trusted(found, null, fit, rng)


def _unidentified(problem: Problem) -> Refused:
    return Refused(
        f"The data cannot identify {problem.question.label}: other parameters can undo any change "
        "in it, or it has no effect. Drop the constant or duplicated predictor, or test a contrast."
    )


def _cancels(problem: Problem, z: np.ndarray) -> bool:
    """Whether θ drops out of the likelihood, as a Cox model's intercept does."""
    likelihood = problem.model.data_density()
    change = likelihood.log(z) - likelihood.log(problem.at_null(z[:, problem.size :]))
    return bool(np.all(np.abs(change) < ROUNDING))


def _check_identified(
    problem: Problem, expected: ExpectedInformation, z: np.ndarray, rng: np.random.Generator
) -> None:
    """Refuse a θ that has no information anywhere in its posterior, and not only at the null."""
    size, typical = problem.size, z[np.argsort(z[:, 0])[(TYPICAL * len(z)).astype(int)]]
    nowhere = all(expected.about(x[:size]).vanishes(x[None, size:], rng) for x in typical)
    # An observed curvature may also be negative, or lie all in kinks.
    if nowhere and expected.terms.unsimulated:
        nowhere = _has_level_profile(problem, z)
    # A curvature is local. A likelihood may be level at all these points, and step between them.
    if nowhere and not _likelihood_steps(problem, z):
        raise _unidentified(problem)


def fisher_information(
    problem: Problem, evidence: Evidence, z: np.ndarray, identified: bool, rng: np.random.Generator
) -> Fisher:
    """`z` are rows of M1's draws. Unless θ is known to be `identified`, that is checked."""
    model, obstacle = problem.model, None
    # The data may speak through the edge of their own support, which has no curvature.
    identified |= evidence.main.truncated and not model.truncated
    try:
        expected = _expected(problem, evidence, z, rng)
        unsimulated, trusted = expected.terms.unsimulated, True
        if unsimulated:
            expected, trusted = _observed(problem, evidence, expected, z, rng)
        vanishes = not identified and expected.vanishes(evidence.main.null_draws(PROBES, rng), rng)
        if vanishes and not (unsimulated.too_few_rows if unsimulated else model.has_too_few_rows()):
            _check_identified(problem, expected, z, rng)
            obstacle = "the data carry no first-order information at the null."
            trusted = not unsimulated
        if not trusted:
            # The curvature of such a θ is all rounding, and so is not seen to vanish.
            if not identified and _cancels(problem, z):
                raise _unidentified(problem)
            raise NoCalibration(UNTRUSTED)
    except NoCalibration as reason:
        return Fisher(None, model.no_unit_information() or str(reason))
    return Fisher(expected, model.no_unit_information() or obstacle)


def unit_information(
    problem: Problem, fisher: Fisher, n: float | None, phi: np.ndarray, rng: np.random.Generator
) -> Information:
    """At points φ: the user's own, or else the model's over `n` or over its own sample size."""
    if problem.information:
        unit = problem.information(problem.at_null(phi))
        log_det = np.linalg.slogdet(unit)[1]
        return Information(unit, log_det, np.nan * unit, np.nan * log_det)
    assert fisher.expected
    if n is None and (terms := fisher.expected.terms.unsimulated) and terms.uncounted:
        raise NoCalibration(terms.uncounted)
    return per_observation(fisher.expected.at(phi, rng), n)


def per_observation(found: Information, n: float | None) -> Information:
    """With the user's sample size, if there is one, in place of its own."""
    if n is None:
        return found
    log_det = found.log_det_total - found.total.shape[-1] * np.log(n)
    return found._replace(unit=found.total / n, log_det_unit=log_det)
