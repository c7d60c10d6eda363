"""The calibration of an ordinary prior: the mean of 1 / c(φ) over M0's posterior.

The unit information is costly, so it is found at a few draws. A quadratic surrogate carries it to
all the others, and the surrogate's own error is then estimated and taken out.
"""

from functools import cache, partial

import numpy as np

from .._errors import PASS_INFORMATION, NoCalibration
from .._numerics.budget import OutOfBudget
from .._numerics.density import FEW, Batched, Unreliable, rows
from .._numerics.information.expected import Information
from .._numerics.information.means import Surrogate, Tilted, correction, tilted_mean, tilted_sample
from .._numerics.sampling.chains import MAX_K, resample
from .calibration import SAMPLE_SIZE_POINTS, Calibration, implied_tau
from .information import Fisher, unit_information
from .outcome import Outcome
from .problem import Problem
from .reference import log_prior_odds, log_reference_height, log_reference_odds
from .sampling import is_small
from .verdict import Widths

# Array elements for the information, at first and at most: about half a second, and seven.
FIRST_WORK, MAX_WORK = 3e8, 4e9
# Points for the information, whatever they cost. A surrogate has a term for every three.
MIN_POINTS, FOLLOW_UP_POINTS, FIRST_POINTS, MAX_POINTS = 12, 16, 36, 2000
# A residual that varies more could not be averaged to the default error within that work.
MAX_RESIDUAL = 0.2
# A surrogate this close at every point needs no correction: it is a hundredth of the default error.
EXACT = 1e-4
# With the information undefined at more of M0's draws, a mean over the others would be biased.
MIN_USABLE = 0.9
# A hyperparameter, which is a log for a scale, is moved by these distances, far past any draw. The
# mean is infinite if its log integrand falls by less than 6 at the first, and then by less than
# 0.5: a finite one falls at least as a small power of the scale does.
DISTANCES, FALLS = np.array([0, 15, 25]), (6, 0.5)
MAX_PROBED = 20  # coordinates: hyperparameters come first
UNSTABLE = f"the calibration varies too much to have a stable mean. {PASS_INFORMATION}"


def _check_height(problem: Problem, log_odds: Batched, phi: np.ndarray) -> None:
    """A hyperprior that lets θ's scale reach zero can make the prior's mean height infinite."""
    if not np.isfinite(log_odds(phi)).any():
        raise NoCalibration("the prior's height at the null is zero or infinite.")
    if not problem.question.m0.is_point:
        return
    slopes = problem.prior.density.with_gradient(problem.at_null(phi[:1]))[1][0, problem.size :]
    for i in np.flatnonzero(np.nan_to_num(slopes))[:MAX_PROBED]:
        probes = np.repeat(phi[None, :MIN_POINTS], len(DISTANCES), axis=0)
        probes[..., i] += np.sign(slopes[i]) * DISTANCES[:, None]
        logs = problem.model.null_density.log(rows(probes)) + log_odds(rows(probes))
        here, far, farther = np.median(logs.reshape(probes.shape[:2]), axis=1)
        if far > here - FALLS[0] and farther > far - FALLS[1]:
            raise NoCalibration("the prior's height at the null is infinite, like a horseshoe's.")


def _widths(
    problem: Problem, phi: np.ndarray, z: np.ndarray, found: Information, tilt: float
) -> Widths:
    """`tilt` is how far the log of the mean of 1 / c is above the mean of the logs at `phi`."""
    size, log_det, log_tau = problem.size, found.log_det_unit.mean() - 2 * tilt, np.inf
    shape = (found.unit * np.exp(-found.log_det_unit / size)[:, None, None]).mean(axis=0)
    unit = shape * np.exp((log_det - np.linalg.slogdet(shape)[1]) / size)
    if not problem.prior.improper:
        height = problem.prior.density.log(problem.at_null(phi)).mean()
        # On a boundary, the unit-information prior has only one side.
        sides = problem.on_boundary.sum() * np.log(2)
        log_tau = log_reference_height(problem, log_det) - height + sides
    return Widths.of(problem.prior.spread(phi, z), unit, log_tau)


def averaged(
    outcome: Outcome, fisher: Fisher, z: np.ndarray, mcse: float, rng: np.random.Generator
) -> Calibration:
    """`z` are rows of M1's draws, and `mcse` is the error to reach."""
    problem, evidence, options = outcome.problem, outcome.evidence, outcome.options
    assert evidence
    if fisher.obstacle and not problem.information:
        raise NoCalibration(fisher.obstacle)
    ratio, null = evidence.main, problem.model.null_density
    information = partial(unit_information, problem, fisher, options.n, rng=rng)
    cost = fisher.expected.cost if fisher.expected and not problem.information else 1
    first = int(np.clip(FIRST_WORK / cost, MIN_POINTS, FIRST_POINTS))
    most = int(np.clip(MAX_WORK / cost, MIN_POINTS, MAX_POINTS))
    log_odds, log_gamma = log_prior_odds(problem, rng), np.log(options.gamma)

    def exact(phi: np.ndarray) -> np.ndarray:
        return log_reference_odds(problem, *information(phi)[:2])

    def inverse_by(surrogate: Surrogate) -> Batched:
        return lambda phi: log_gamma + log_odds(phi) - surrogate(phi)

    def by_weights(surrogate: Surrogate) -> Tilted:
        starts, prior = ratio.null_draws(FEW, rng), problem.model.prior_draws()[:, problem.size :]
        try:
            # Two integrals share the error with the correction that follows.
            return tilted_sample(inverse_by(surrogate), ratio.null, starts, prior, mcse / 2, rng)
        except OutOfBudget:
            raise
        except Unreliable:
            raise NoCalibration(UNSTABLE) from None

    design = ratio.null_draws(min(first, FOLLOW_UP_POINTS) if options.follow_up else first, rng)
    _check_height(problem, log_odds, design)
    found = information(design)
    values = log_reference_odds(problem, found.unit, found.log_det_unit)
    if (usable := np.isfinite(values)).mean() < MIN_USABLE:
        raise NoCalibration(
            f"the first-order information at the null is zero or infinite. {PASS_INFORMATION}"
        )
    design, values, found = design[usable], values[usable], Information(*(x[usable] for x in found))
    surrogate = Surrogate.fit(design, values, max(null.leading, MIN_POINTS))
    smooth = None if ratio.truncated else null
    # An error below an eighth of the goal is not worth lessening.
    tilted = tilted_mean(inverse_by(surrogate), smooth, *ratio.null_sample(), mcse / 8)
    draws_mcse = tilted.estimate.mcse
    if is_small(problem.joint, z.shape[1]) and not tilted.even:
        # 1 / c may be large only in the tail of M0's posterior, where its draws will not do.
        tilted, draws_mcse = by_weights(surrogate), 0
        # The surrogate was fitted where M0's draws are, and the mean may lie far from them.
        further = tilted.points[resample(tilted.log_weights, first, rng)]
        known = np.isfinite(logs := exact(further))
        if known.any() and (surrogate(further) - logs)[known].std() > MAX_RESIDUAL:
            points, logs = np.vstack([design, further[known]]), np.r_[values, logs[known]]
            surrogate = Surrogate.fit(points, logs, len(surrogate.centre))
            tilted = by_weights(surrogate)
    mean = tilted.estimate
    if not tilted.even or np.abs(surrogate(design) - values).max() > EXACT:
        counts = first if tilted.even else int(np.clip(FIRST_WORK / cost, first, most)), most
        mean = mean.plus(correction(lambda x: surrogate(x) - exact(x), tilted, counts, mcse, rng))
    if tilted.pareto_k > MAX_K or not np.isfinite(mean.value):
        raise NoCalibration(UNSTABLE)
    n = float(np.exp(np.mean(found.log_det_total - found.log_det_unit) / problem.size))
    if problem.information:
        some = slice(SAMPLE_SIZE_POINTS)
        n = fisher.sample_size(design[some], found.log_det_unit[some], rng)
    tilt = mean.value - (log_gamma + log_odds(design) - values).mean()
    variances = np.diagonal(np.linalg.inv(found.total), axis1=1, axis2=2)
    widths = cache(partial(_widths, problem, design, z, found, tilt))
    tau, ends = implied_tau(problem, log_gamma - mean.value), problem.question.m0.hull(problem.size)
    if np.isfinite(tau) and not np.isfinite(ends.upper - ends.lower).all():
        # The odds of a side are the same at any scale, so its calibration says nothing of τ.
        tau = float(np.exp(np.mean(widths().logs + widths().drops)))
    return Calibration(
        mean,
        inverse_by(surrogate),
        tau,
        n,
        widths=widths,
        standard_errors=np.sqrt(np.median(variances, axis=0)),
        draws_mcse=draws_mcse,
        expected=None if problem.information else fisher.expected,
    )
