"""The integral of a hierarchical density, by importance sampling along its few scales.

Given the scales, the effects and coefficients are nearly normal, however much their shape changes
from one scale to another. So the scales are proposed from a mixture that is fitted to their draws,
and all else from its Laplace approximation there. The weights correct both.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from .. import budget
from ..density import LOG_2PI, Density, Estimate, rows, spread_out, thinned
from ..importance.proposals import SPLITS, Mixture
from ..sampling.chains import FINITE_VARIANCE_K, efficiency, pareto_k

# A mixture cannot be fitted to more scales, and a curvature of more effects costs too much.
MAX_SCALES, MAX_EFFECTS = 12, 1000
# Values of the scales in a first sample, which is enough for a Pareto k, and in a trial before it.
FIRST, TRIAL = 1024, 128
# Draws of the effects at each value. They cost about what its approximation does.
INNER = 16
# Weights that are less even than this are given up. Above the second they are not worth bettering.
MIN_EFFICIENCY, GOOD_EFFICIENCY = 0.05, 0.25
# Curvatures to which a quadratic in the scales is fitted, for each of its coefficients.
ANCHORS = 2.5
# The draws that a mixture is fitted to, and those from which searches for a mode start.
FITTED, STARTS = 4096, 256
# The share of the proposal that is one Student-t over all the draws, which fills any gaps.
BROAD = 0.25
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

    def interpolated(self, proposal: np.ndarray) -> Approximation:
        """With roots that are quadratic in the scales, fitted at some of the `proposal`."""
        h = proposal[: int(ANCHORS * self._features(proposal[:1]).size)]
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

    def batches(self, h: np.ndarray) -> list[np.ndarray]:
        return np.array_split(h, min(len(h), 1 + len(h) * self.size**2 // BATCH_ELEMENTS))

    def log_integrals(
        self, h: np.ndarray, approximation: Approximation, rng: np.random.Generator
    ) -> np.ndarray:
        """Over the effects, at each value of the scales. Their exponentials have no bias."""
        modes, roots = approximation(h)
        budget.spend(4 * roots.size)
        standard = rng.standard_normal((len(h), INNER // 2, self.size))
        standard = np.hstack([standard, -standard])
        logs = self.density.log(self.points(h, modes[:, None] + standard @ roots.mT))
        logs = logs.reshape(len(h), -1) + ((standard**2).sum(axis=2) + self.size * LOG_2PI) / 2
        volumes = np.log(np.linalg.diagonal(roots)).sum(axis=1)
        found = special.logsumexp(logs, axis=1) - np.log(INNER) + volumes
        return np.where(np.isnan(found), -np.inf, found)


def _proposal(h: np.ndarray) -> Mixture | None:
    if not (size := h.shape[1]):
        return None
    root = np.linalg.cholesky(np.atleast_2d(np.cov(h.T)))
    broad = Mixture(h.mean(axis=0)[None], root[None], np.ones(1))
    # Each component wants some twenty points for each of its coordinates.
    return Mixture.fit(h).joined(broad, BROAD) if len(h) >= 20 * size * 2**SPLITS else broad


@dataclass(frozen=True)
class Collapsed:
    """Independent log weights whose mean is a density's integral, and the means to make more."""

    conditional: _Conditional
    proposal: Mixture | None
    approximation: Approximation
    log_weights: np.ndarray
    work: float = 0.0  # for each of them

    @property
    def estimate(self) -> Estimate:
        count, total = len(self.log_weights), float(special.logsumexp(self.log_weights))
        variance = max(1 / efficiency(self.log_weights) - 1, 0) / count
        return Estimate(total - float(np.log(count)), float(np.sqrt(variance)))

    @property
    def is_sound(self) -> bool:
        even = efficiency(self.log_weights) > MIN_EFFICIENCY
        return even and pareto_k(self.log_weights) < FINITE_VARIANCE_K

    @np.errstate(all="ignore")
    def extended(self, count: int, rng: np.random.Generator) -> "Collapsed":
        h = self.proposal.draw(count, rng) if self.proposal else np.empty((count, 0))
        before, batches = budget.spent(), self.conditional.batches(h)
        logs = [self.conditional.log_integrals(x, self.approximation, rng) for x in batches]
        work = (budget.spent() - before) / count
        weights = np.concatenate(logs) - (self.proposal.log(h) if self.proposal else 0)
        return replace(self, log_weights=np.r_[self.log_weights, weights], work=work)


@np.errstate(all="ignore")
def collapsed(
    density: Density, draws: np.ndarray, scales: np.ndarray, rng: np.random.Generator
) -> Collapsed | None:
    """From chains of the density. None if the effects are not near enough to normal."""
    if scales.sum() > MAX_SCALES or not 0 < np.sum(~scales) <= MAX_EFFECTS:
        return None
    h = rows(draws)[:, scales]
    h, conditional = spread_out(h, min(len(h), FITTED)), _Conditional(density, draws, scales)
    exact = Collapsed(conditional, _proposal(h), conditional.laplace, np.empty(0))
    # A curvature takes a gradient for each effect. It is interpolated if that would be the main cost.
    options = [exact]
    if conditional.size > 2 * INNER:
        anchors = ANCHORS * (h.shape[1] + 2) ** 2 / 2
        if 6 * anchors * conditional.size * density.cost > budget.spare():
            return None
        options.insert(
            0, replace(exact, approximation=conditional.interpolated(rng.permutation(h)))
        )
    for option in options:
        last = option is exact or 3 * FIRST * conditional.size * density.cost > budget.left(0.8)
        # The trial only chooses, so its weights are not kept.
        trial = efficiency(option.extended(TRIAL, rng).log_weights)
        if trial > (MIN_EFFICIENCY if last else GOOD_EFFICIENCY):
            found = option.extended(FIRST, rng)
            # A Pareto k is noisy, and a longer sample may show that the tail ends.
            if not found.is_sound and 3 * FIRST * found.work < budget.spare():
                found = found.extended(3 * FIRST, rng)
            if found.is_sound:
                return found
        if last:
            break
    return None


def grown(pair: tuple[Collapsed, ...], factor: float, rng: np.random.Generator) -> tuple | None:
    """With about `factor` times the weights, as far as they are worth their work. None if spent."""
    errors, counts, works = np.transpose(
        [(x.estimate.mcse, len(x.log_weights), x.work + 1) for x in pair]
    )
    # Neyman's allocation, for a variance that is `factor` times smaller.
    spreads = errors * np.sqrt(counts)
    wanted = spreads / np.sqrt(works) * (spreads @ np.sqrt(works)) * factor / (errors @ errors)
    more = np.maximum(wanted - counts, 0)
    more *= min(1, budget.spare() / (more @ works + 1))
    if not more.sum() >= 1 or (more.sum() < TRIAL and budget.spare() < TRIAL * works.max()):
        return None
    return tuple(x.extended(max(int(n), TRIAL), rng) if n >= 1 else x for x, n in zip(pair, more))
