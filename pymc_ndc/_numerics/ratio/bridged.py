"""The ratio of the integrals of two densities, one with more coordinates, from Markov chains.

A transport moves M1's draws onto M0's posterior, and at each draw θ is integrated out on a lattice.
That gives the conditional Bayes factors of formula (14). They are combined by the cheapest
estimator that is safe: importance sampling from M1's draws alone, bridge sampling with M0's draws
too, or annealing where the two do not overlap. Where the models differ by a spread, their shapes
can be too unlike for those, and each integral is found along its own scales.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import budget
from ..density import FEW, UNDEFINED, Estimate, Unreliable, chunks, rows, spread_out, thinned
from ..metric import Metric
from ..sampling.chains import Checks, are_even, log_mean, resample
from ..sampling.posterior import MIN_LENGTH, Posterior
from .anneal import anneal
from .bridge import bridge
from .collapsed import Collapsed, collapsed, grown, is_cheap
from .lattice import lattice
from .transport import Transport, draws_to_fit, fit_transport

# About what pm.sample draws by default.
TRACE = 4096
# Extra draws a model, whatever the budget would allow. They cut a trace's error elevenfold.
MAX_DRAWS = 500_000
CALL_OVERHEAD = 2000  # what a point costs the interpreter, in array elements
# Numbers that are kept of each model's draws: 160 MB.
KEPT_ELEMENTS = 2e7
# With this many nodes, a smooth density of one coordinate is integrated to rounding.
MAX_NODES = 512
# M1's draws stand for M0's only if their weights are this even. Then the transport has matched the
# two posteriors, and M0 is unlikely to have a tail that those draws do not reach.
MIN_EFFICIENCY = 0.9
# One trace must give this share of the error asked for. A looser goal counts as the default.
ONE_TRACE_SHARE, DEFAULT_MCSE = 0.6, 0.01
# With a larger error, new draws of M0 do more good than new draws of M1.
TWO_TRACE_MCSE = 0.003
# With less, a bridge rests on a few draws in the tails, and understates its error.
MIN_OVERLAP = 0.1
# With less, the bridge of a spread is slower than two integrals along the scales.
COLLAPSING_OVERLAP = 0.5
# A spread whose log has a smaller standard deviation is more than three of its own from zero.
WELL_OFF_ZERO = 0.3
# Annealing takes some ten stages, and each costs what a whole model does.
ANNEALING_DRAWS = 10 * TRACE
# A density that is zero within so many standard deviations has an edge that matters.
NEAR = 2.5
# A chain's draw costs about so many that need no chain. Beyond it, M1's side limits a bridge.
MAX_IMBALANCE = 8
# With so many coordinates and none in M0, nodes beyond an opposite pair add little to the overlap.
ONE_PAIR_SIZE = 500


class Block(NamedTuple):
    """Some chains of one model: as points of M0, and their conditional log Bayes factors.

    `points` has only as much of each chain as there is room for. `truncated` says that a density
    was zero at a node near the draws.
    """

    points: np.ndarray
    log_ratios: np.ndarray
    truncated: bool

    @property
    def kept_ratios(self) -> np.ndarray:
        return self.log_ratios[:, : self.points.shape[1]]


class Side(NamedTuple):
    """One model's part in the estimate. Until it is `exhausted`, more of `in_hand` can be used."""

    posterior: Posterior
    in_hand: np.ndarray
    blocks: tuple[Block, ...] = ()
    exhausted: bool = False

    @property
    def log_ratios(self) -> list[np.ndarray]:
        return [block.log_ratios for block in self.blocks]


@dataclass(frozen=True)
class BridgedRatio:
    """An `estimate` of log(∫ null / ∫ full) from chains, with all that is needed to improve it.

    M0's side has no blocks while one trace is enough.
    """

    at_full: Side
    at_null: Side
    transport: Transport
    nodes: int
    one_trace_mcse: float  # with a larger error from M1's whole trace, M0 is sampled too
    known_truncated: bool
    estimate: Estimate = UNDEFINED
    overlap: float = 1.0
    annealed: bool = False
    failure: str | None = None
    added: int = 0  # draws beyond the first
    # Marks M1's coordinates given which the rest may be nearly normal, until that has been tried.
    scales: np.ndarray | None = None
    integrals: tuple[Collapsed, ...] = ()  # of M0 and of M1, if the estimate is theirs

    @property
    def full(self) -> Posterior:
        return self.at_full.posterior

    @property
    def null(self) -> Posterior:
        return self.at_null.posterior

    @property
    def size(self) -> int:
        return self.full.draws.shape[2]

    @property
    def samples_null(self) -> bool:
        return bool(self.at_null.blocks)

    @property
    def method(self) -> str:
        if self.integrals:
            return "two integrals"
        return "annealed" if self.annealed else "two traces" if self.samples_null else "one trace"

    @property
    def truncated(self) -> bool:
        """Whether a density drops to zero at an edge that the coordinates do not respect."""
        return self.known_truncated or any(block.truncated for block in self.at_full.blocks)

    @property
    def null_metric(self) -> Metric:
        if not self.integrals or not (x := thinned(self.null.draws, FEW)).size:
            return self.transport.target
        # The transport failed to find M0's shape.
        return Metric.fit(x, self.null.density.with_gradient(x)[1], self.null.density.leading)

    @property
    def checks(self) -> Checks:
        return self.full.checks.joined(self.null.checks).joined(Checks(failure=self.failure))

    def images(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The point of M0's that each of M1's points stands for."""
        phi = self.transport.nuisance(self.transport.forward(self.full.fold.inward(x, rng)))
        null = self.null
        return null.fold.outward(null.density, phi, rng)[0] if null.fold.modes else phi

    def null_sample(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Blocks of points, and the log weights that make them a sample from M0's posterior."""
        kept = [b for b in self.at_null.blocks or self.at_full.blocks if b.points.shape[1]]
        own = self.samples_null
        weights = [np.zeros(b.kept_ratios.shape) if own else b.kept_ratios for b in kept]
        return [block.points for block in kept], weights

    def null_draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Equally weighted points from M0's posterior."""
        points, weights = self.null_sample()
        return rows(points[0])[resample(weights[0], count, rng)]

    def grown(self, factor: float, rng: np.random.Generator) -> BridgedRatio | None:
        """With about `factor` times the draws. None once the budget is spent."""
        if self.checks.failure:
            return None
        if self.integrals:
            more = grown(self.integrals, factor, rng)
            return _of_integrals(self, more) if more else None
        used, ratio = sum(x.size for x in self.at_full.log_ratios), self
        # A gradient costs three evaluations, and chains that are not yet tuned about four a draw.
        chains = [self.full.chains, self.null.chains][: 1 + self.samples_null]
        evaluations = sum(self.nodes + 3 * (c.leapfrogs if c else 4) for c in chains)
        affordable = budget.spare() / (evaluations * (self.full.folded.cost + CALL_OVERHEAD))
        left = min(MAX_DRAWS - self.added, affordable)
        if self.annealed:
            return _annealed_again(self, rng) if left >= ANNEALING_DRAWS else None
        if self.size == 1 and self.nodes < MAX_NODES:
            # With no nuisance parameter, nodes do more than draws.
            full, null = (side._replace(exhausted=False) for side in (self.at_full, self.at_null))
            ratio = replace(self, at_full=full, at_null=null, nodes=4 * self.nodes)
        # New draws come half a trace at a time at least, and less than a quarter is not worth it.
        count = int(min(max(used * (factor - 1), TRACE // 2), left, KEPT_ELEMENTS // self.size))
        if not ratio.at_full.exhausted or (self.samples_null and not ratio.at_null.exhausted):
            ratio = _with_draws_in_hand(ratio, int(used * max(factor, 2)), rng)
        elif count >= TRACE // 4:
            ratio = _with_new_draws(ratio, count, rng)
        else:
            return None
        return _combined(ratio, used, rng)


@np.errstate(all="ignore")
def _log_ratios(ratio: BridgedRatio, y: np.ndarray) -> tuple[np.ndarray, bool]:
    """The conditional log Bayes factors at transported points, and whether a density was zero."""
    transport = ratio.transport
    nodes, log_reference = lattice(transport.extra).nodes(y[:, : transport.extra], ratio.nodes)
    every = np.repeat(y, ratio.nodes, axis=0)
    every[:, : transport.extra] = rows(nodes)
    x, log_volume = transport.inverse(every)
    terms = (ratio.full.folded.log(x) + log_volume).reshape(len(y), -1) - log_reference
    terms[np.isnan(terms)] = -np.inf
    null = ratio.null.folded.log(transport.nuisance(y))
    near = np.abs(nodes).max(axis=2) < NEAR
    ratios = null - np.logaddexp.reduce(terms, axis=1) + np.log(ratio.nodes)
    truncated = bool(np.isinf(null).any() or np.isinf(terms[near]).any())
    return np.where(np.isnan(ratios), -np.inf, ratios), truncated


def _with_block(
    ratio: BridgedRatio, side: Side, draws: np.ndarray, rng: np.random.Generator
) -> Side:
    """The side with the conditional Bayes factors of some more of its model's draws."""
    transport, shape = ratio.transport, draws.shape[:2]
    size, of_full = ratio.size - transport.extra, draws.shape[2] == ratio.size
    room = int(KEPT_ELEMENTS - sum(b.points.size for b in side.blocks)) // (shape[0] * size or 1)
    # M1's points are needed only while they stand for M0's.
    wanted = not (of_full and ratio.samples_null) and (room >= 32 or not side.blocks)
    kept = min(shape[1], max(room, 32)) * wanted
    # Even an empty view would keep all the draws alive.
    points = np.empty((shape[0], kept, size)) if of_full or not kept else draws[:, :kept]
    found, done = [], 0
    for piece in chunks(draws, ratio.nodes * ratio.size // max(1, draws.shape[2])):
        x = side.posterior.fold.inward(piece, rng)
        if of_full:
            y = transport.forward(x)
            chain, draw = np.divmod(np.arange(done, done + len(x)), shape[1])
            early = draw < kept
            points[chain[early], draw[early]] = transport.nuisance(y[early])
        else:
            y = np.hstack([lattice(transport.extra).draw(len(x), rng), transport.target.whiten(x)])
        found.append(_log_ratios(ratio, y))
        done += len(x)
    ratios, truncated = zip(*found)
    block = Block(points, np.concatenate(ratios).reshape(shape), any(truncated))
    return side._replace(blocks=(*side.blocks, block))


def _rethinned(ratio: BridgedRatio, side: Side, count: int, rng: np.random.Generator) -> Side:
    """With up to `count` of the draws in hand, evenly thinned, in place of any used before."""
    if side.exhausted:
        return side
    chains, length = side.in_hand.shape[:2]
    stride = max(1, min(chains * length // count, length // MIN_LENGTH))
    side = side._replace(blocks=(), exhausted=stride == 1)
    return _with_block(ratio, side, side.in_hand[:, ::stride], rng)


def _with_draws_in_hand(ratio: BridgedRatio, count: int, rng: np.random.Generator) -> BridgedRatio:
    full = _rethinned(ratio, ratio.at_full, count, rng)
    null = _rethinned(ratio, ratio.at_null, count, rng) if ratio.samples_null else ratio.at_null
    return replace(ratio, at_full=full, at_null=null)


def _with_new_draws(ratio: BridgedRatio, count: int, rng: np.random.Generator) -> BridgedRatio:
    def extended(side: Side, count: int) -> Side:
        posterior, draws = side.posterior.extended(count, rng)
        return _with_block(ratio, side._replace(posterior=posterior), draws, rng)

    ratio = replace(ratio, added=ratio.added + count)
    if not ratio.samples_null and ratio.estimate.mcse > TWO_TRACE_MCSE:
        return _with_null(ratio, count, rng)
    if ratio.samples_null and ratio.size == ratio.transport.extra:
        # With no coordinates, M0's draws are the reference's own: independent, and with no chain.
        made, of_full = (sum(x.size for x in s.log_ratios) for s in (ratio.at_null, ratio.at_full))
        if made + 2 * count <= MAX_IMBALANCE * of_full:
            return replace(ratio, at_null=extended(ratio.at_null, 2 * count))
    full = extended(ratio.at_full, count)
    null = extended(ratio.at_null, count) if ratio.samples_null else ratio.at_null
    return replace(ratio, at_full=full, at_null=null)


def _with_null(ratio: BridgedRatio, count: int, rng: np.random.Generator) -> BridgedRatio:
    """With draws of M0 too. Unless it has starts of its own, they are M1's transported draws."""
    null, block = ratio.null, ratio.at_full.blocks[0]
    if not len(null.starts):
        # Images outside M0's support are left out, unless that leaves too few to fit a metric.
        inside = np.flatnonzero(np.isfinite(block.kept_ratios))
        usable = inside if len(inside) > 8 else np.arange(block.kept_ratios.size)
        null = replace(null, starts=rows(block.points)[spread_out(usable, FEW)])
    null = null.sampled(min(count, TRACE, int(KEPT_ELEMENTS // ratio.size)), rng)
    return replace(ratio, at_null=_rethinned(ratio, Side(null, null.draws), count, rng))


def _one_trace_is_enough(ratio: BridgedRatio) -> bool:
    logs = ratio.at_full.log_ratios
    # Beyond an edge of M1's support there may be mass of M0's that no draw of M1 can reveal.
    if len(ratio.null.draws) or ratio.null.fold.modes or ratio.truncated:
        return False
    even = are_even(logs, MIN_EFFICIENCY)
    # With the whole trace used, M0's draws are the cheapest way to a smaller error.
    return even and (not ratio.at_full.exhausted or log_mean(logs).mcse < ratio.one_trace_mcse)


def _of_integrals(ratio: BridgedRatio, integrals: tuple[Collapsed, ...]) -> BridgedRatio:
    null, full = integrals
    overlap = min(null.link.overlap, full.link.overlap)
    estimate = null.estimate.plus(full.estimate, -1)
    return replace(ratio, integrals=integrals, estimate=estimate, overlap=overlap)


def _collapsed(ratio: BridgedRatio, rng: np.random.Generator) -> BridgedRatio:
    """With an estimate from two integrals, if both can be had. It is tried only once."""
    full, null, scales = ratio.full, ratio.null, ratio.scales
    if scales is None or full.fold.modes or null.fold.modes:
        return ratio
    ratio, own = replace(ratio, scales=None), scales[ratio.transport.extra :]
    of_full = collapsed(full.density, full.draws, scales, rng)
    of_null = of_full and collapsed(null.density, null.draws, own, rng)
    return _of_integrals(ratio, (of_null, of_full)) if of_full and of_null else ratio


def _combined(ratio: BridgedRatio, count: int, rng: np.random.Generator) -> BridgedRatio:
    """With the estimate from its blocks. `count` draws are made of whatever else that needs."""
    if not ratio.samples_null:
        if _one_trace_is_enough(ratio):
            return replace(ratio, estimate=log_mean(ratio.at_full.log_ratios))
        ratio = _with_null(ratio, count, rng)
    link = bridge(ratio.at_null.log_ratios, ratio.at_full.log_ratios)
    ratio = replace(ratio, estimate=link.estimate(), overlap=link.overlap)
    of_spread = ratio.scales is not None and ratio.scales[0]
    if (
        link.overlap < (COLLAPSING_OVERLAP if of_spread else MIN_OVERLAP)
        and not ratio.checks.failure
    ):
        ratio = _collapsed(ratio, rng)
    if ratio.integrals or ratio.overlap >= MIN_OVERLAP or ratio.checks.failure:
        return ratio
    try:
        return replace(ratio, estimate=_annealed(ratio, min(count, TRACE // 2), rng), annealed=True)
    except budget.OutOfBudget:
        raise
    except Unreliable as failure:
        return replace(ratio, failure=str(failure))


def _annealed(ratio: BridgedRatio, count: int, rng: np.random.Generator) -> Estimate:
    full, null, transport = ratio.full, ratio.null, ratio.transport
    end, starts = partial(transport.pulled_back, null.folded), full.fold.inward(full.draws, rng)
    estimate, arrived = anneal(full.folded, end, starts, count, rng)
    arrived = transport.nuisance(transport.forward(thinned(arrived, FEW)))
    there, here = map(null.folded.log, (arrived, null.fold.inward(thinned(null.draws, FEW), rng)))
    # Annealing should arrive where M0's own chains are. Within one mode, the mean log densities
    # of two such samples differ by a tenth of a standard deviation, and not by a whole one.
    if abs(there.mean() - here.mean()) > here.std() + 1e-6:
        raise Unreliable(
            "the null model's posterior has separate modes. Remove the symmetry, or use firmer "
            "priors."
        )
    return estimate


def _annealed_again(ratio: BridgedRatio, rng: np.random.Generator) -> BridgedRatio:
    """The inverse-variance mean of the estimate and a new one."""
    old, new = ratio.estimate, _annealed(ratio, TRACE, rng)
    weight = old.mcse**2 / (old.mcse**2 + new.mcse**2)
    mean = Estimate(old.value + weight * (new.value - old.value), new.mcse * np.sqrt(weight))
    return replace(ratio, estimate=mean, added=ratio.added + ANNEALING_DRAWS)


def first_count(draws: int) -> int:
    """The draws to make of a model that has none, so that `draws` are left after the fitting."""
    return min(draws, TRACE) * 5 // 4


def bridged_ratio(
    full: Posterior,
    null: Posterior,
    extra: int,
    rng: np.random.Generator,
    draws: int = TRACE,
    centres: Sequence[np.ndarray] = (),
    truncated: bool = False,
    mcse: float | None = None,
    scales: np.ndarray | None = None,
) -> BridgedRatio:
    """`full` has `extra` more coordinates than `null`, and they come first.

    `draws` is how many of each model's draws to start with, and `mcse` the error that will be
    asked for. `centres` are guesses at the mean of `null`, and `scales` are as in `BridgedRatio`.
    """
    full = full.sampled(first_count(draws), rng)
    chains, length, size = full.draws.shape
    # Any number of nodes is unbiased, so these only balance their cost against that of draws. With
    # no nuisance parameter this is plain quadrature, and with many θ one line explains little.
    nodes = 32 if size == 1 else 6 if extra == 1 else 8 if extra < 100 else 4
    nodes = 2 if size == extra >= ONE_PAIR_SIZE else nodes
    wanted = draws_to_fit(full.folded, size, extra)
    held = min(length // 2, max(length // 8, -(-wanted // chains)))
    training = thinned(full.draws[:, :held], min(wanted, chains * held))
    if null.starts.size:
        centres = [*centres, null.fold.inward(null.starts, rng).mean(axis=0)]
    training = full.fold.inward(training, rng)
    fitted = partial(fit_transport, full.folded, null.folded, training, extra, centres)
    one_trace_mcse = ONE_TRACE_SHARE * max(mcse or 0, DEFAULT_MCSE)
    sides = Side(full, full.draws[:, held:]), Side(null, null.draws)
    far = extra > 0 and training[:, :extra].std(axis=0).min() < WELL_OFF_ZERO
    if scales is not None and scales[0] and (far or is_cheap(full.density, scales)):
        # A flow would do no better, so it is not fitted. The rest of the map starts M0's chains.
        ratio = BridgedRatio(*sides, fitted(0), 1, one_trace_mcse, truncated, scales=scales)
        ratio = _with_draws_in_hand(ratio, FEW, rng)
        ratio = ratio if ratio.samples_null else _with_null(ratio, draws, rng)
        if not ratio.checks.failure:
            if (ratio := _collapsed(ratio, rng)).integrals:
                return ratio
            sides, scales = (sides[0], Side(ratio.null, ratio.null.draws)), None
    ratio = BridgedRatio(*sides, fitted(), nodes, one_trace_mcse, truncated, scales=scales)
    return _combined(_with_draws_in_hand(ratio, draws, rng), draws, rng)
