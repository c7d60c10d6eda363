"""The conditional NDC at each model's draws of φ: the terms that formula (14) averages."""

from dataclasses import replace

import numpy as np

from .._numerics.density import FEW, chunks, pinned, prefixed, spread_out, thinned
from .._numerics.quadrature.conditional import log_integral, log_integral_on_grid
from .._numerics.ratio.direct import DirectRatio
from .evidence import Integral
from .outcome import Outcome
from .problem import Problem

# Nodes for a θ of any shape: so many at its posterior's quantiles, and half as many evenly spaced.
GRID = 128


def _log_integral(problem: Problem, integral: Integral, phi: np.ndarray, seed: int) -> np.ndarray:
    """A hypothesis's log likelihood given φ, times M1's prior of φ."""
    if not integral.cells:
        return pinned(problem.model.rest, problem.null).log(phi)
    logs = []
    for cell, ratio in zip(integral.cells, integral.ratios):
        full, density = ratio.full, replace(cell, shear=None).restrict(integral.integrand.density)
        if isinstance(ratio, DirectRatio) and cell.size == 1 and not full.fold.modes:
            theta = np.unique(full.draws[..., 0])
            grid = np.r_[spread_out(theta, GRID), np.linspace(theta[0], theta[-1], GRID // 2)]
            starts = prefixed(np.median(theta, keepdims=True), phi)
            logs.append(log_integral_on_grid(density, starts, grid))
            continue
        groups = full.fold.points_by_mode(FEW, np.random.default_rng(seed))
        shares = full.fold.shares(density) or [density]
        for points, share in zip(groups or [thinned(full.draws, FEW)], shares):
            theta = points[:, : cell.size]
            starts = prefixed(np.median(theta, axis=0), phi)
            logs.append(log_integral(share, starts, theta.std(axis=0)))
    return np.logaddexp.reduce(logs, axis=0) - integral.integrand.log_divisor.value


def conditional_logs(outcome: Outcome, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Formula (5), calibrated if there is an NDC: over M0's chains, then over M1's.

    Nothing is sampled here. Where M0 was not, M1's draws stand for it, as they did in the estimate.
    """
    problem, evidence, calibration = outcome.problem, outcome.evidence, outcome.calibration
    assert evidence
    rng, null = np.random.default_rng(seed), evidence.null.draws
    if outcome.null_draws:
        null = outcome.null_draws.points
    elif not evidence.main.samples_null:
        shape = evidence.main.null_sample()[0][0].shape
        null = evidence.main.null_draws(shape[0] * shape[1], rng).reshape(shape)
    full = outcome.draws.points if problem.question.is_two_sided else evidence.full_draws()
    divisors = [h.integrand.log_divisor.value for h in (evidence.m0, evidence.m1)]

    def at(phi: np.ndarray, counterpart: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            m0, m1 = (_log_integral(problem, h, phi, seed) for h in (evidence.m0, evidence.m1))
            if evidence.comparison.overlap:
                gap = m0 - m1 + divisors[0] - divisors[1]
                m1 = m1 + np.log1p(-np.exp(np.minimum(gap, -1e-12)))
            return m0 - m1 + (calibration.log_inverse(counterpart) if calibration else 0)

    def at_full(z: np.ndarray) -> np.ndarray:
        phi, (cell, *others) = z[:, problem.size :], evidence.m1.cells
        # The unit information belongs at M0's values of φ, never at M1's.
        return at(phi, phi if others else evidence.m1.ratios[0].images(cell.unconstrain(z), rng))

    at_null = np.concatenate([at(phi, phi) for phi in chunks(null)]).reshape(null.shape[:2])
    return at_null, np.concatenate([at_full(z) for z in chunks(full)]).reshape(full.shape[:2])
