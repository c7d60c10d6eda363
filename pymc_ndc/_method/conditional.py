"""The conditional NDC at each model's draws of φ: the terms that formula (14) averages."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._numerics.density import FEW, Batched, Density, chunks, pinned, prefixed, spread_out, thinned
from .._numerics.polytope import Cell
from .._numerics.quadrature.conditional import log_integral_on_grid
from .._numerics.quadrature.interpolated import integrator, log_integral_from
from .._numerics.ratio.direct import DirectRatio
from .evidence import Integral, Ratio
from .outcome import Outcome
from .problem import Problem

# Nodes for a θ of any shape: so many at its posterior's quantiles, and half as many evenly spaced.
GRID = 128


def _over_cell(joint: Density, cell: Cell, ratio: Ratio, seed: int) -> list[Batched]:
    """Functions of φ: the log integrals over θ in a cell, one for each of its modes."""
    full, restrict = ratio.full, replace(cell, shear=None).restrict
    density = restrict(joint)
    if isinstance(ratio, DirectRatio) and cell.size == 1 and not full.fold.modes:
        theta = np.unique(full.draws[..., 0])
        grid = np.r_[spread_out(theta, GRID), np.linspace(theta[0], theta[-1], GRID // 2)]
        start = np.median(theta, keepdims=True)
        return [lambda phi: log_integral_on_grid(density, prefixed(start, phi), grid)]

    def around(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        theta = points[:, : cell.size]
        return np.median(theta, axis=0), theta.std(axis=0)

    if groups := full.fold.points_by_mode(FEW, np.random.default_rng(seed)):
        shares = full.fold.shares(density) or [density]
        return [partial(log_integral_from, d, *around(x)) for x, d in zip(groups, shares)]
    points = thinned(full.draws, FEW)
    return [integrator(joint, restrict, cell.constrain(points)[0], *around(points))]


def _log_integral(problem: Problem, integral: Integral, seed: int) -> Batched:
    """A hypothesis's log likelihood given φ, times M1's prior of φ."""
    if not integral.cells:
        return pinned(problem.model.rest, problem.null).log
    joint, divisor = integral.integrand.density, integral.integrand.log_divisor.value
    pairs = zip(integral.cells, integral.ratios)
    parts = [part for cell, ratio in pairs for part in _over_cell(joint, cell, ratio, seed)]
    return lambda phi: np.logaddexp.reduce([part(phi) for part in parts], axis=0) - divisor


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
    integrals = [_log_integral(problem, h, seed) for h in (evidence.m0, evidence.m1)]

    def at(phi: np.ndarray, counterpart: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            m0, m1 = (integral(phi) for integral in integrals)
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
