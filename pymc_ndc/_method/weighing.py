"""Estimate the integrals of a `Comparison`, from draws that miss none of their mass."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._numerics.box import Box
from .._numerics.budget import until_precise
from .._numerics.density import FEW, Density, Unreliable, prefixed, spread_out, thinned
from .._numerics.importance.adaptive import importance_sample
from .._numerics.modes.search import with_region
from .._numerics.polytope import Cell
from .._numerics.ratio.bridged import TRACE, BridgedRatio, bridged_ratio, first_count
from .._numerics.ratio.direct import DirectRatio, is_truncated
from .._numerics.ratio.skew import without_skew
from .._numerics.sampling.fold import Fold
from .._numerics.sampling.posterior import Posterior
from .evidence import Comparison, Evidence, Integral, Integrand
from .sampling import Irregular, Status, by_chains_or_weights, is_small, with_all_mass

# Beyond this, an error of the log evidence is not small enough to be known itself.
MAX_MCSE = 0.3
# Array elements for the first draws, which is a few hundredths of a second at each lattice node.
FIRST_WORK = 4e7
# With less, the bridge between two posteriors rests on their tails.
GOOD_OVERLAP = 0.5
# A cell with a smaller share of the draws has too few of them, and is sampled anew.
MIN_INSIDE = 0.25
# A side of the null where this many draws are expected is empty by chance 3 times in 10 million.
# A level density would put about as many on the other side. More than the second number there
# shows a steep fall, and then the first side is empty with good reason.
MAX_MISSED, STEEP = 15, 22
# The points around each mode of one model from which the other is searched, and the most modes
# that importance sampling takes as hints, since it searches from each of its own peaks too.
HINT_POINTS, MAX_HINTS = 128, 4


class Effort(NamedTuple):
    """The error to reach, if any, and the draws to begin with. By default, as many as are cheap."""

    mcse: float | None
    draws: int | None = None

    def first_draws(self, density: Density) -> int:
        if self.mcse is None:
            return self.draws or 10**6
        return self.draws or int(np.clip(FIRST_WORK / density.cost, FEW, 4 * TRACE))


def check_evidence(evidence: Evidence, error: float, goal: float | None) -> None:
    """Raise `Unreliable` if a check has failed, or if the `error` is too large to be stated."""
    if evidence.failure:
        raise Unreliable(evidence.failure)
    if not (np.isfinite(evidence.log_bf01.value) and error <= max(MAX_MCSE, goal or 0)):
        raise Unreliable(
            f"the Monte Carlo error is still {error:.2g} with the budget spent. Reparameterise the "
            "model, or pass a longer trace."
        )


def _is_small(task: Comparison) -> bool:
    return is_small(task.m1.density, task.prior_draws.shape[1])


def _sheared(task: Comparison, integrand: Integrand, cells: Sequence[Cell]) -> list[Cell]:
    # Effects follow their spread by shrinking, and not along any line.
    unsheared, z = task.tests_spread and not _is_small(task), integrand.draws.points
    return [
        cell
        if unsheared and isinstance(cell, Box)
        else cell.along_ridge(integrand.density, z, task.null)
        for cell in cells
    ]


def _within(
    integrand: Integrand, cell: Cell, null: Fold, rng: np.random.Generator
) -> tuple[Posterior, list[np.ndarray]]:
    """The posterior in a cell, on unbounded coordinates; and hints from the null's modes."""
    draws, z = integrand.draws, cell.draws_inside(integrand.draws.points)
    if z.shape[1] < MIN_INSIDE * draws.points.shape[1]:
        draws, z = draws.at_most(Status.STARTS), cell.starts_from(draws.points, rng)[None]
    theta = thinned(z, HINT_POINTS)[:, : cell.size]
    hints = [
        cell.unconstrain(prefixed(theta, phi)) for phi in null.points_by_mode(HINT_POINTS, rng)
    ]
    draws = replace(draws, points=cell.unconstrain(z))
    return draws.posterior(cell.restrict(integrand.density)), hints


def _by_weights(task: Comparison, rng: np.random.Generator) -> Evidence:
    """Each integral by importance sampling of its own."""
    # M0 may lie at M1's draws, or anywhere down their ridge.
    starts = thinned(task.m1.draws.points, FEW)[:, task.size :]
    if task.null_draws:
        starts = thinned(task.null_draws.points, FEW)
    elif task.centres:
        starts = starts + np.linspace(0, 1, FEW)[:, None] * (task.centres[1] - task.centres[0])
    null = importance_sample(task.null_density, starts, task.prior_draws[:, task.size :], rng)

    def ratio(integrand: Integrand, cell: Cell) -> DirectRatio:
        (near, hints), prior = _within(integrand, cell, null.fold, rng), task.prior_draws
        full = importance_sample(
            near.density, near.starts, cell.unconstrain(prior), rng, hints[:MAX_HINTS]
        )
        return DirectRatio(full, null, task.truncated or is_truncated(full) or is_truncated(null))

    def integral(integrand: Integrand) -> Integral:
        # A box's logs and logits tame a long tail, and keep the digits of a pile at a bound.
        cells = [cell.simplest() for cell in integrand.cells]
        # The ridge of chains that failed is not to be trusted, and a mixture can follow a bent one.
        if integrand.draws.status > Status.FAILED or not all(isinstance(c, Box) for c in cells):
            cells = _sheared(task, integrand, cells)
        return Integral(integrand, cells, [ratio(integrand, cell) for cell in cells])

    return Evidence(task, integral(task.m0), integral(task.m1))


def _missed_near_null(evidence: Evidence, rng: np.random.Generator) -> np.ndarray | None:
    """Points by the null, if the estimate says that M1 has mass there that no draw came to."""
    task, main, cell = evidence.comparison, evidence.main, evidence.m1.integrand.cells[0]
    one = len(task.null) == len(evidence.ratios) == 1
    if not (one and isinstance(cell, Box) and cell.lower < task.null < cell.upper):
        return None
    gaps = cell.constrain(main.full.draws[..., 0].reshape(-1, 1))[0][:, 0] - task.null
    z = prefixed(task.null, main.null_draws(FEW, rng))
    some = spread_out(z, 16)
    prior_heights = task.m1.density.log(some) - task.null_density.log(some[:, 1:])
    # By the Savage-Dickey identity, this is the posterior's log density at the null.
    log_height = main.estimate.value + np.median(prior_heights)
    with np.errstate(over="ignore"):
        reach = MAX_MISSED / len(gaps) * np.exp(-log_height)
    near = gaps[np.abs(gaps) < reach]
    both_sides = (near < 0).any() and (near > 0).any()
    if both_sides or len(near) > STEEP or not np.isfinite(reach):
        return None
    # These only start chains. They scatter over half the gap to the nearest draw, and at most over
    # the width that would hold a tenth of a trace at that density.
    z[:, 0] += rng.normal(size=len(z)) * min(np.abs(gaps).min() / 2 + reach, 25 * reach)
    return z


def _searched(
    task: Comparison, null: Fold, search: Callable, rng: np.random.Generator
) -> list[tuple[Cell, Posterior]]:
    """Each cell of M1 and then of M0, with its posterior, searched from the null's modes too."""
    found = []
    for integrand in (task.m1, task.m0):
        for cell in _sheared(task, integrand, integrand.cells):
            full, hints = _within(integrand, cell, null, rng)
            if hints or integrand.draws.status < Status.COMPLETE:
                full = search(full, cell.unconstrain(task.prior_draws), hints=hints)
            found.append((cell, full if len(task.null) else without_skew(full)))
    return found


def _by_chains(task: Comparison, effort: Effort, rng: np.random.Generator) -> Evidence:
    """Bridge to the null. Each model is searched for mass, and again from the other's modes."""
    small, count = _is_small(task), effort.first_draws(task.m1.density)
    search = partial(with_all_mass, rng=rng, small=small, count=first_count(count))

    scales = None if small or task.truncated else task.scales

    def bridge(full: Posterior, null: Posterior) -> BridgedRatio:
        return bridged_ratio(
            full, null, task.size, rng, count, task.centres, task.truncated, effort.mcse, scales
        )

    def bridged(fulls: list[tuple[Cell, Posterior]], null: Posterior) -> Evidence:
        cells, ratios, split = [cell for cell, _ in fulls], [], len(task.m1.cells)
        for _, full in fulls:
            ratios.append(bridge(full, null))
            null = ratios[-1].null  # so that it is sampled at most once
        m0 = Integral(task.m0, cells[split:], ratios[split:])
        return Evidence(task, m0, Integral(task.m1, cells[:split], ratios[:split]))

    null, null_prior = Posterior(task.null_density), task.prior_draws[:, task.size :]
    if scales is not None and task.tests_spread:
        # A map that is fitted to a spread's funnel may take M1's draws anywhere.
        null = replace(null, starts=thinned(task.m1.draws.points, FEW)[:, task.size :])
    if task.null_draws:
        null = search(task.null_draws.posterior(task.null_density), null_prior)
    fulls = _searched(task, null.fold, search, rng)
    near = ((cell, x) for cell, full in fulls for x in full.fold.points_by_mode(HINT_POINTS, rng))
    # M0 is searched before it is sampled, since chains would be slow between modes not yet folded.
    if hints := [cell.constrain(x)[0][:, cell.size :] for cell, x in near]:
        null = null if task.null_draws else replace(null, starts=hints[0])
        null = search(null, null_prior, hints=hints)
        fulls = _searched(task, null.fold, search, rng) if null.fold.modes else fulls
    evidence = bridged(fulls, null)
    if not any(ratio.full.checks.failure for ratio in evidence.ratios):
        main = evidence.main
        assert isinstance(main, BridgedRatio)
        if not (hints or task.null_draws):
            draws = None if main.samples_null else main.null_draws(FEW, rng)
            if (null := search(main.null, null_prior, draws=draws)) is not main.null:
                evidence = bridged(_searched(task, null.fold, search, rng), null)
        if (missed := _missed_near_null(evidence, rng)) is not None:
            if small:
                raise Irregular
            [cell], [ratio] = evidence.m1.cells, evidence.m1.ratios
            assert isinstance(ratio, BridgedRatio)
            wider = with_region(
                ratio.full, thinned(ratio.full.draws, FEW), cell.unconstrain(missed)
            )
            evidence = evidence.with_ratios([bridge(wider, ratio.null)])
    # On a small model, chains are kept only if they had an easy time.
    if small and (evidence.failure or any(r.overlap < GOOD_OVERLAP for r in evidence.ratios)):
        raise Irregular
    return evidence


def weigh(task: Comparison, effort: Effort, rng: np.random.Generator) -> Evidence:
    """A first estimate, which `refine` makes more precise."""
    draws = task.m1.draws.at_most(task.null_draws.status) if task.null_draws else task.m1.draws
    by_chains, by_weights = partial(_by_chains, task, effort, rng), partial(_by_weights, task, rng)
    return by_chains_or_weights(task.m1.density, draws, by_chains, by_weights)


def grown(evidence: Evidence, i: int, factor: float, rng: np.random.Generator) -> Evidence | None:
    """With `factor` times the draws in its ratio number `i`. None once the budget is spent."""
    ratios = evidence.ratios
    if not (new := ratios[i].grown(factor, rng)):
        return None
    if isinstance(new, DirectRatio):
        # With one sample of the null for all, its error cancels between the hypotheses.
        ratios = [replace(r, null=new.null) for r in ratios if isinstance(r, DirectRatio)]
    return evidence.with_ratios([*ratios[:i], new, *ratios[i + 1 :]])


def refine(evidence: Evidence, mcse: float | None, rng: np.random.Generator) -> Evidence:
    """Work until the error is below `mcse`, or the budget is spent."""

    def grow_weakest(evidence: Evidence, factor: float) -> Evidence | None:
        # A quarter of the goal is a sixteenth of its variance, which is not worth more draws.
        worth_it = mcse and evidence.errors.max() >= mcse / 4
        return grown(evidence, int(evidence.errors.argmax()), factor, rng) if worth_it else None

    evidence = until_precise(evidence, mcse, grow_weakest)
    if evidence.failure and _is_small(evidence.comparison):
        return refine(_by_weights(evidence.comparison, rng), mcse, rng)
    return evidence
