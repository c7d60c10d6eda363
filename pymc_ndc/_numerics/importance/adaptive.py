"""The integral of a density of a few coordinates and any shape, by adaptive importance sampling.

Chains cross plateaus, cliffs and valleys too seldom to weigh them. Here a tempered population finds
the mass (Del Moral, Doucet and Jasra 2006), a mixture is fitted to it, and importance weights say
how much each part holds. A defensive share of the proposals comes from the prior (Hesterberg 1995).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from .. import budget
from ..density import FEW, NO_SUPPORT, Density, Estimate, Unreliable, rows, spread_out
from ..modes.peaks import NormalFit
from ..modes.search import separate, with_every_peak
from ..sampling.chains import FINITE_VARIANCE_K, Checks, efficiency, pareto_k, resample
from ..sampling.fold import Fold
from .proposals import Defensive, Mixture

# With more coordinates, a mixture needs more components than can be fitted.
MAX_COORDINATES = 8
# Enough to fit each of a mixture's 32 components to more than a hundred.
PARTICLES = 4096
TRIAL, BLOCK = 8192, 32768  # proposals that judge a mixture, and that add to an estimate
# Limits on work: two million proposals, and the stages and refits after which none would help.
MAX_BLOCKS, MAX_STAGES, MAX_FITS = 64, 100, 10
# Each wastes at most its share of the proposals, and bounds the weights where it has mass.
DEFENSIVE_SHARE = PEAKS_SHARE = 0.1
# The effective share of the particles after a step of tempering. Less is quicker, and loses modes.
STAGE_EFFICIENCY = 0.25
# A mixture is good enough when this share of its proposals is effective. Failing that, it will do
# with the least share once a refit no longer gains the factor.
GOOD_EFFICIENCY, MIN_EFFICIENCY, MIN_GAIN = 0.45, 0.05, 1.2
# One weight with more of the total than this would move the log by half the default error.
MAX_SHARE = 0.005
# What the mixture's own density costs at one point, in array elements.
PROPOSAL_COST = 600


def _moved(
    density: Density, start: Defensive, power: float, x: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Metropolis steps on start^(1 - power) × density^power, by differences of other particles."""

    def target(points: np.ndarray) -> np.ndarray:
        return power * density.log(points) + ((1 - power) * start.log(points) if power < 1 else 0)

    log = target(x)
    for _ in range(3):
        steps = (rng.permutation(x) - rng.permutation(x)) * 10 ** rng.uniform(-2, 0, (len(x), 1))
        proposed = x + steps * (rng.uniform(size=x.shape) < rng.choice([0.5, 1], (len(x), 1)))
        new = target(proposed)
        accepted = -rng.exponential(size=len(x)) < new - log
        x, log = np.where(accepted[:, None], proposed, x), np.where(accepted, new, log)
    return x


def _tempered(density: Density, start: Defensive, rng: np.random.Generator) -> np.ndarray:
    """Particles from the density, by sequential Monte Carlo."""
    x, power = start.draw(4 * PARTICLES, rng), 0.0
    for _ in range(MAX_STAGES):
        gaps = density.log(x) - start.log(x)
        if not (inside := gaps[np.isfinite(gaps)]).size:
            raise Unreliable(NO_SUPPORT)
        # The longest step that leaves enough of the particles effective.
        step = min(1 - power, 30 / (inside.max() - np.quantile(inside, 0.75) + 1e-300))
        while efficiency(step * inside) < STAGE_EFFICIENCY:
            step /= 1.5
        power = 1 if step == 1 - power else power + step
        x = _moved(density, start, power, x[resample(step * gaps, PARTICLES, rng)], rng)
        if power == 1:
            break
    return x


@dataclass(frozen=True)
class _Proposal:
    """A fitted mixture, with a defensive share of proposals from far and wide."""

    mixture: Mixture
    defensive: Defensive

    def weighed(
        self, density: Density, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Independent points, and their log importance weights."""
        budget.spend(count * PROPOSAL_COST)
        wide = rng.binomial(count, DEFENSIVE_SHARE)
        x = np.vstack([self.defensive.draw(wide, rng), self.mixture.draw(count - wide, rng)])
        x = x[rng.permutation(count)]
        log_proposal = np.logaddexp(
            np.log(DEFENSIVE_SHARE) + self.defensive.log(x),
            np.log1p(-DEFENSIVE_SHARE) + self.mixture.log(x),
        )
        log_weights = density.log(x) - log_proposal
        return x, np.where(np.isfinite(log_weights), log_weights, -np.inf)


def _around(peaks: Sequence[NormalFit]) -> Mixture:
    roots = [peak.metric.stretch(np.eye(len(peak.slope))).T for peak in peaks]
    centres = [peak.metric.centre for peak in peaks]
    return Mixture(np.array(centres), np.array(roots), np.full(len(peaks), 1 / len(peaks)))


def _is_even(log_weights: np.ndarray) -> bool:
    """Pareto k judges the tail as a whole, and would overlook one point from a region not known."""
    lone = special.softmax(log_weights).max() > MAX_SHARE
    return not lone and pareto_k(log_weights) < FINITE_VARIANCE_K


def _resample(
    points: np.ndarray, log_weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """About `count` equally weighted points, in the shape of 64 chains."""
    length = max(1, count // 64)
    chosen = rng.permutation(resample(log_weights, 64 * length, rng))
    return points[chosen].reshape(64, length, points.shape[1])


def _adapted(
    density: Density,
    particles: np.ndarray,
    prior: np.ndarray,
    peaks: Sequence[NormalFit],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, _Proposal]:
    """Fit and try proposals until one gives a block of even weights: its points and weights."""
    share = 0.0
    for _ in range(MAX_FITS):
        budget.spend(10 * PARTICLES * PROPOSAL_COST)
        mixture, defensive = Mixture.fit(particles), Defensive.fit(particles, prior)
        if peaks:
            mixture = mixture.joined(_around(peaks), PEAKS_SHARE)
        proposal = _Proposal(mixture, defensive)
        x, log_weights = proposal.weighed(density, TRIAL, rng)
        share, before = efficiency(log_weights), share
        if share > GOOD_EFFICIENCY or MIN_EFFICIENCY < share < MIN_GAIN * before:
            x, log_weights = proposal.weighed(density, BLOCK, rng)
            if _is_even(log_weights):
                return x, log_weights, proposal
        # New particles take the place of as many old ones as the weights can stand for.
        effective = efficiency(log_weights) * len(x)
        count = int(np.clip(np.nan_to_num(4 * effective), PARTICLES // 4, PARTICLES))
        fresh = x[resample(log_weights, count, rng)]
        particles = np.vstack([fresh, rng.permutation(particles)[count:]])
        particles = _moved(density, defensive, 1, particles, rng)
    raise Unreliable(
        "the importance weights did not settle: the posterior is improper, or too thin and curved "
        "to follow. Use firmer priors."
    )


@dataclass(frozen=True)
class ImportanceSample:
    """A posterior held as weighted points, which give its integral too.

    `draws` are resampled from them, so that it can be read as a `Posterior` is.
    """

    density: Density
    points: np.ndarray
    log_weights: np.ndarray
    proposal: _Proposal | None  # None for a density of no coordinates
    draws: np.ndarray
    prior: np.ndarray
    peaks: list[NormalFit]
    fold: Fold

    resampled = True

    @property
    def checks(self) -> Checks:
        return Checks(draws=len(self.points))

    @cached_property
    def log_integral(self) -> Estimate:
        count = len(self.log_weights)
        variance = max(1 / efficiency(self.log_weights) - 1, 0) / count
        return Estimate(np.logaddexp.reduce(self.log_weights) - np.log(count), np.sqrt(variance))

    def resample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return _resample(self.points, self.log_weights, count, rng)

    @np.errstate(all="ignore")
    def grown(self, factor: float, rng: np.random.Generator) -> ImportanceSample | None:
        """With about `factor` times the points. None once the budget is spent."""
        density, proposal, have = self.density, self.proposal, len(self.points) // BLOCK
        affordable = budget.spare() / (BLOCK * (density.cost + 2 * PROPOSAL_COST))
        count = int(min(np.ceil(have * (factor - 1)), MAX_BLOCKS - have, affordable))
        if count < 1 or proposal is None:
            return None
        blocks = [proposal.weighed(density, BLOCK, rng) for _ in range(count)]
        points, log_weights = map(np.concatenate, zip((self.points, self.log_weights), *blocks))
        if not _is_even(log_weights):
            particles = rows(_resample(points, log_weights, PARTICLES, rng))
            particles = _moved(density, proposal.defensive, 1, particles, rng)
            points, log_weights, proposal = _adapted(
                density, particles, self.prior, self.peaks, rng
            )
        return replace(self, points=points, log_weights=log_weights, proposal=proposal)


@np.errstate(all="ignore")
def importance_sample(
    density: Density,
    starts: np.ndarray,
    prior: np.ndarray,
    rng: np.random.Generator,
    hints: Sequence[np.ndarray] = (),
    peaks: list[NormalFit] | None = None,
) -> ImportanceSample:
    """`starts` are rows near some of the density's mass, and `prior` has draws of the prior.

    Each of the `hints` is a set of points near which a mode is suspected. Given `peaks`, none are
    searched for.
    """
    proposal, modes = None, []
    if not starts.shape[1]:
        points = np.empty((PARTICLES, 0))
        log_weights = np.repeat(density.log(points[:1]), PARTICLES)
    else:
        particles = _tempered(density, Defensive.fit(starts, prior), rng)
        origins = [spread_out(rng.permutation(particles), FEW), starts, *hints]
        peaks = with_every_peak(density, origins, prior, rng) if peaks is None else peaks
        modes = [mode.metric for mode in separate(peaks, density)]
        points, log_weights, proposal = _adapted(density, particles, prior, peaks, rng)
    draws, fold = _resample(points, log_weights, PARTICLES, rng), Fold(modes * (len(modes) > 1))
    return ImportanceSample(density, points, log_weights, proposal, draws, prior, peaks or [], fold)
