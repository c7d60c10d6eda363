"""The integral of a hierarchical density, by a bridge along its few scales.

Given the scales, the effects and coefficients are nearly normal, however much their shape changes
from one scale to another. So the scales are proposed from a fit to their draws, and all else
from its Laplace approximation there. Weights alone would miss what those do not cover, so they are
bridged to the density's own draws.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import linalg

from .. import budget
from ..density import LOG_2PI, Density, Estimate, rows, thinned
from ..importance.proposals import Mixture
from .bridge import Bridge, bridge

# One proposal would not fit more scales, and a curvature of more effects costs too much.
MAX_SCALES, MAX_EFFECTS = 12, 1000
# Values of the scales in a first estimate: from the chains, and proposed. A trial has fewer.
DRAWS, FIRST, TRIAL = 1536, 1024, 128
# With more proposals, the error would be all that of the chains' draws.
MAX_PROPOSED = 2**15
# Proposals are independent, and are laid out as so many chains.
CHAINS = 64
# Draws of the effects at each value. They cost about what its approximation does.
INNER = 16
# With less overlap a bridge understates its error. Above the second, it is not worth bettering.
MIN_OVERLAP, GOOD_OVERLAP = 0.1, 0.5
# A curvature takes a gradient for each effect. Above this many array elements it is interpolated.
CHEAP_CURVATURE = 4e5
# Of the budget, what a first estimate may take. The rest is kept for the calibration.
SHARE = 0.8
# Curvatures to which a quadratic in the scales is fitted, for each of its coefficients.
ANCHORS = 2.5
# The draws from which searches for a mode start.
STARTS = 256
# Steps towards a mode with one curvature. A mode that is missed costs only precision.
NEWTON_STEPS = 3
# Of a finite difference, in standard deviations.
STEP = 1e-3
# A Newton step that gains less than this in the log began at the mode.
AT_MODE = 1e-3
# Numbers in the matrices of one batch: 16 MB.
BATCH_ELEMENTS = 2**21

# From rows of scales: the effects' modes, and upper triangular roots of their covariances.
Approximation = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class _Conditional:
    """The effects given the `scales`, which mark coordinates of a density's `draws`."""

    def __init__(self, density: Density, draws: np.ndarray, scales: np.ndarray) -> None:
        self.density, self.scales, self.size = density, scales, int(np.sum(~scales))
        some = thinned(draws, STARTS)
        self.known, self.starts = some[:, scales], some[:, ~scales]
        self.centre, self.spread = self.known.mean(axis=0), self.known.std(axis=0)
        self.units = self.starts.std(axis=0)

    def points(self, h: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Rows, from scales and (scale, draw, effect)."""
        z = np.empty((*x.shape[:2], len(self.scales)))
        z[..., self.scales], z[..., ~self.scales] = h[:, None], x
        return rows(z)

    def _with_gradient(self, h: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log, gradient = self.density.with_gradient(self.points(h, x))
        return log.reshape(x.shape[:2]), gradient[:, ~self.scales].reshape(x.shape)

    def _roots(self, h: np.ndarray, x: np.ndarray) -> np.ndarray:
        """From the curvature at x. Where that is no precision, the draws' own spread serves."""
        steps = STEP * np.vstack([np.zeros(self.size), np.diag(self.units)])
        slopes = self._with_gradient(h, x[:, None] + steps)[1] * self.units / STEP
        roots = np.tile(np.eye(self.size), (len(h), 1, 1))
        budget.spend(roots.size * self.size / 16)
        for root, precision in zip(roots, slopes[:, :1] - slopes[:, 1:]):
            upper, failed = linalg.lapack.dpotrf((precision + precision.T) / 2, clean=True)
            if not failed and np.isfinite(upper).all():
                root[:] = linalg.lapack.dtrtri(upper)[0]
        return self.units[:, None] * roots

    def _climbed(self, h: np.ndarray, x: np.ndarray, roots: np.ndarray) -> tuple[np.ndarray, ...]:
        """After Newton steps with one curvature; and whether the first of them was enough."""
        x, lengths, gains = x[:, None], np.ones((len(x), 1, 1)), []
        log, gradient = self._with_gradient(h, x)
        for _ in range(NEWTON_STEPS):
            white = gradient @ roots
            gains.append((white**2).sum(axis=(1, 2)) / 2)
            new = x + lengths * white @ roots.mT
            new_log, new_gradient = self._with_gradient(h, new)
            better = (new_log > log)[..., None]
            x, gradient = np.where(better, new, x), np.where(better, new_gradient, gradient)
            log, lengths = np.fmax(log, new_log), np.where(better, 1, lengths / 4)
        return x[:, 0], gains[1] < AT_MODE

    def laplace(self, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With a curvature of its own for each value of the scales."""
        distances = (((h[:, None] - self.known) / self.spread) ** 2).sum(axis=2)
        x = self.starts[distances.argmin(axis=1)]
        roots = self._roots(h, x)
        x, normal = self._climbed(h, x, roots)
        if (again := ~normal).any():
            roots[again] = self._roots(h[again], x[again])
            x[again] = self._climbed(h[again], x[again], roots[again])[0]
        return x, roots

    def _features(self, h: np.ndarray) -> np.ndarray:
        # Far from the draws a square would run away.
        w = np.c_[np.ones(len(h)), np.clip((h - self.centre) / self.spread, -5, 5)]
        i, j = np.triu_indices(w.shape[1])
        return w[:, i] * w[:, j]

    @property
    def anchors(self) -> int:
        return int(ANCHORS * self._features(self.known[:1]).size)

    def interpolated(self, proposal: np.ndarray) -> Approximation:
        """With roots that are quadratic in the scales, fitted at some of the `proposal`."""
        h = proposal[: self.anchors]
        modes, roots = map(np.concatenate, zip(*map(self.laplace, self.batches(h))))
        solver, diagonal = np.linalg.pinv(self._features(h)), np.linalg.diagonal(roots)
        # Rows of unit diagonal keep every root invertible.
        shapes = solver @ (roots / diagonal[..., None]).reshape(len(h), -1)
        means, logs = solver @ modes, solver @ np.log(diagonal)

        def approximation(h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            features = self._features(h)
            roots = (features @ shapes).reshape(len(h), self.size, self.size)
            roots *= np.exp(features @ logs)[..., None]
            return self._climbed(h, features @ means, roots)[0], roots

        return approximation

    def adjusted(self, approximation: Approximation) -> Approximation:
        """Moved from the mode to the mean, by as much as the draws in hand are on average.

        Their gradients have a mean of zero, and take out all of a normal density's noise.
        """
        parts = []
        for some in self.batches(np.arange(len(self.known))):
            h, x = self.known[some], self.starts[some]
            modes, roots = approximation(h)
            white = _whitened(x - modes, roots)
            parts.append(white + (self._with_gradient(h, x[:, None])[1] @ roots)[:, 0])
        shift = np.nan_to_num(np.vstack(parts)).mean(axis=0)

        def moved(h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            modes, roots = approximation(h)
            return modes + roots @ shift, roots

        return moved

    def batches(self, h: np.ndarray) -> list[np.ndarray]:
        return np.array_split(h, min(len(h), 1 + len(h) * self.size**2 // BATCH_ELEMENTS))

    def log_integrals(
        self,
        h: np.ndarray,
        x: np.ndarray | None,
        approximation: Approximation,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Over the effects, at each value of the scales. Their exponentials have no bias.

        With a posterior draw's own effects `x` among the others, they are weighed by their size.
        """
        modes, roots = approximation(h)
        budget.spend(4 * roots.size)
        standard = rng.standard_normal((len(h), INNER // 2, self.size))
        if x is not None:
            standard[:, 0] = _whitened(x - modes, roots)
        standard = np.hstack([standard, -standard])
        logs = self.density.log(self.points(h, modes[:, None] + standard @ roots.mT))
        logs = logs.reshape(len(h), -1) + ((standard**2).sum(axis=2) + self.size * LOG_2PI) / 2
        volumes = np.log(np.linalg.diagonal(roots)).sum(axis=1)
        found = np.logaddexp.reduce(logs, axis=1) - np.log(INNER) + volumes
        return np.where(np.isnan(found), -np.inf, found)


def _whitened(x: np.ndarray, roots: np.ndarray) -> np.ndarray:
    return np.array([linalg.lapack.dtrtrs(root, row)[0] for root, row in zip(roots, x)])


def _proposal(h: np.ndarray) -> Mixture | None:
    """One Student-t. The bridge makes up for what it lacks of the scales' shape."""
    if not h.shape[1]:
        return None
    root = np.linalg.cholesky(np.atleast_2d(np.cov(h.T)))
    return Mixture(h.mean(axis=0)[None], root[None], np.ones(1))


@dataclass(frozen=True)
class Collapsed:
    """Log weights at a density's draws and at the proposal's, and the means to make more."""

    conditional: _Conditional
    proposal: Mixture | None
    approximation: Approximation
    at_draws: tuple[np.ndarray, ...] = ()
    proposed: tuple[np.ndarray, ...] = ()
    work: float = 0.0  # for each of them

    @cached_property
    def link(self) -> Bridge:
        return bridge(list(self.at_draws), list(self.proposed))

    @cached_property
    def estimate(self) -> Estimate:
        return self.link.estimate()

    @property
    def count(self) -> int:
        return sum(block.size for block in self.proposed)

    @np.errstate(all="ignore")
    def _log_weights(self, h: np.ndarray, x: Any, rng: np.random.Generator) -> np.ndarray:
        integrals = partial(
            self.conditional.log_integrals, approximation=self.approximation, rng=rng
        )
        batches = self.conditional.batches(np.arange(len(h)))
        logs = np.concatenate([integrals(h[i], None if x is None else x[i]) for i in batches])
        return logs - (self.proposal.log(h) if self.proposal else 0)

    def with_draws(self, draws: np.ndarray, count: int, rng: np.random.Generator) -> Collapsed:
        """With about `count` of these chains' draws, in place of any others."""
        draws = draws[:, :: max(1, round(draws.shape[0] * draws.shape[1] / count))]
        z, scales = rows(draws), self.conditional.scales
        logs = self._log_weights(z[:, scales], z[:, ~scales], rng)
        return replace(self, at_draws=(logs.reshape(draws.shape[:2]),))

    def extended(self, count: int, rng: np.random.Generator) -> Collapsed:
        count, before = -(-count // CHAINS) * CHAINS, budget.spent()
        h = self.proposal.draw(count, rng) if self.proposal else np.empty((count, 0))
        block = self._log_weights(h, None, rng).reshape(CHAINS, -1)
        work = (budget.spent() - before) / count
        return replace(self, proposed=(*self.proposed, block), work=work)


def is_cheap(density: Density, scales: np.ndarray) -> bool:
    """Whether every value of the scales can have a curvature of its own."""
    return bool(np.sum(~scales) * density.cost <= CHEAP_CURVATURE)


@np.errstate(all="ignore")
def collapsed(
    density: Density, draws: np.ndarray, scales: np.ndarray, rng: np.random.Generator
) -> Collapsed | None:
    """From chains of the density. None if the effects are not near enough to normal."""
    if scales.sum() > MAX_SCALES or not 0 < np.sum(~scales) <= MAX_EFFECTS:
        return None
    # What is fitted to some draws would fit them too well, so those are left out of the bridge.
    fitted, draws = np.split(draws, [draws.shape[1] // 4], axis=1)
    h, conditional = rows(fitted)[:, scales], _Conditional(density, fitted, scales)
    proposal, curvature = _proposal(h), conditional.size * density.cost
    options: list[Approximation] = [conditional.laplace]
    if not is_cheap(density, scales):
        # A Laplace approximation takes two curvatures, and a gradient costs three evaluations.
        if 6 * conditional.anchors * curvature > budget.left(SHARE):
            return None
        options.insert(0, conditional.interpolated(rng.permutation(h)))
        options = options[: 1 + (6 * (DRAWS + FIRST) * curvature < budget.left(SHARE))]
    for approximation in options:
        option = Collapsed(conditional, proposal, conditional.adjusted(approximation))
        trial = option.with_draws(draws, TRIAL, rng).extended(TRIAL, rng)
        if trial.link.overlap > (MIN_OVERLAP if approximation is options[-1] else GOOD_OVERLAP):
            found = option.with_draws(draws, DRAWS, rng).extended(FIRST, rng)
            if found.link.overlap > MIN_OVERLAP:
                return found
    return None


def grown(
    pair: tuple[Collapsed, ...], factor: float, rng: np.random.Generator
) -> tuple[Collapsed, ...] | None:
    """With about `factor` times the weights, where they do most for their work. None if spent."""
    errors, counts, works = np.transpose([(x.estimate.mcse, x.count, x.work + 1) for x in pair])
    # Neyman's allocation, for a variance that is `factor` times smaller.
    spreads = errors * np.sqrt(counts)
    wanted = spreads / np.sqrt(works) * (spreads @ np.sqrt(works)) * factor / (errors @ errors)
    more = np.maximum(np.minimum(wanted, MAX_PROPOSED) - counts, 0)
    more *= min(1, budget.spare() / (more @ works + 1))
    if not more.max() >= TRIAL:
        return None
    return tuple(x.extended(int(n), rng) if n >= CHAINS else x for x, n in zip(pair, more))
