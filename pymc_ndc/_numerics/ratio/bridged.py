"""The engine: the ratio of the integrals of two densities, one with more coordinates."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import budget
from ..density import Estimate, Unreliable, chunks, rows, spread_out, thinned
from ..metric import Metric
from ..sampling.chains import log_mean, resample, well_behaved
from ..sampling.hmc import Checks
from ..sampling.posterior import Posterior
from .anneal import anneal
from .bridge import bridge
from .lattice import lattice
from .transport import draws_to_fit, fit_transport

TRACE = 4096
# Extra draws a model, whatever the budget would allow.
MAX_DRAWS = 500_000
CALL_OVERHEAD = 2000  # what a point costs the interpreter, in array elements
KEPT_ELEMENTS = 2e7
MAX_NODES = 512
MIN_OVERLAP = 0.1


class Side(NamedTuple):
    """One block of a model's draws: as M0's points, and their conditional log Bayes factors.

    `points` has only as much of each chain as there is room for.
    """

    points: np.ndarray
    log_ratios: np.ndarray

    @property
    def kept_ratios(self) -> np.ndarray:
        return self.log_ratios[:, : self.points.shape[1]]


class Ratio:
    """log(∫ null / ∫ full). `draws` is how many of each model's draws to start with, and
    `mcse` the error that will be asked for.
    """

    def __init__(
        self,
        full: Posterior,
        null: Posterior,
        extra: int,
        rng: np.random.Generator,
        *,
        draws: int = TRACE,
        centres: Sequence[np.ndarray] = (),
        truncated: bool = False,
        mcse: float | None = None,
    ) -> None:
        self.full, self.null, self.rng = full, null, rng
        self.lattice = lattice(extra)
        self.truncated, self._one_trace_mcse = truncated, 0.6 * max(mcse or 0, 0.01)
        given = full.first(min(draws, TRACE) * 5 // 4, rng)
        chains, length, self.size = given.shape
        # With no nuisance parameter this is plain quadrature, and nodes are all that it takes.
        self.nodes = 32 if self.size == 1 else 6 if extra == 1 else 8 if extra < 100 else 4
        wanted = draws_to_fit(full.folded, self.size, extra)
        held = min(length // 2, max(length // 8, -(-wanted // chains)))
        fitted_on = thinned(given[:, :held], min(wanted, chains * held))
        if null.starts is not None and null.starts.size:
            centres = [*centres, null.fold.inward(null.starts, rng).mean(axis=0)]
        self.transport = fit_transport(
            full.folded, null.folded, full.fold.inward(fitted_on, rng), extra, centres
        )
        self._in_hand = {full: given[:, held:]}
        self._unused = self._in_hand.copy()
        self.at_full: list[Side] = []
        self.at_null: list[Side] = []
        self.overlap = 1.0
        self._annealed: Estimate | None = None
        self._failure: str | None = None
        self._spent = self._kept = 0
        self._take(full, draws)
        if null.draws is not None or null.fold.modes or not self._one_trace_is_enough():
            self._add_null(draws)
        self.estimate = self._combine(draws)

    @property
    def method(self) -> str:
        return "annealed" if self._annealed else "two traces" if self.at_null else "one trace"

    @property
    def samples_null(self) -> bool:
        return bool(self.at_null)

    @property
    def null_metric(self) -> Metric:
        return self.transport.target

    @property
    def checks(self) -> Checks:
        return self.full.checks.joined(self.null.checks).joined(Checks(failure=self._failure))

    def _log_ratios(self, y: np.ndarray, own: bool) -> np.ndarray:
        extra = self.transport.extra
        nodes, log_reference = self.lattice.nodes(y[:, :extra], self.nodes)
        every = np.repeat(y, self.nodes, axis=0)
        every[:, :extra] = rows(nodes)
        with np.errstate(all="ignore"):
            x, log_volume = self.transport.inverse(every)
            terms = (self.full.folded.log(x) + log_volume).reshape(len(y), -1) - log_reference
            terms[np.isnan(terms)] = -np.inf
            null = self.null.folded.log(self.transport.nuisance(y))
            near = np.abs(nodes).max(axis=2) < 2.5
            self.truncated |= own and bool(np.isinf(null).any() or np.isinf(terms[near]).any())
            ratios = null - np.logaddexp.reduce(terms, axis=1) + np.log(self.nodes)
        return np.where(np.isnan(ratios), -np.inf, ratios)

    def _side(self, model: Posterior, block: np.ndarray) -> Side:
        transport, shape = self.transport, block.shape[:2]
        size = self.size - transport.extra
        own = model is self.full
        room = int(KEPT_ELEMENTS - self._kept) // (shape[0] * size or 1)
        first = not (self.at_full if own else self.at_null)
        kept = min(shape[1], max(room, 32)) if first or room >= 32 else 0
        self._kept += shape[0] * kept * size
        points = np.empty((shape[0], kept, size)) if own else block[:, :kept]
        ratios, done = [], 0
        for piece in chunks(block, self.nodes * self.size // max(1, block.shape[2])):
            x = model.fold.inward(piece, self.rng)
            if own:
                y = transport.forward(x)
                chain, draw = np.divmod(np.arange(done, done + len(x)), shape[1])
                early = draw < kept
                points[chain[early], draw[early]] = transport.nuisance(y[early])
            else:
                y = np.hstack([self.lattice.draw(len(x), self.rng), transport.target.whiten(x)])
            ratios.append(self._log_ratios(y, own))
            done += len(x)
        # Even an empty view would keep the whole block alive.
        return Side(points if kept else points.copy(), np.concatenate(ratios).reshape(shape))

    def _take(self, model: Posterior, count: int) -> bool:
        """Use up to `count` of the draws in hand, evenly thinned, in place of any used before."""
        if (block := self._unused.get(model)) is None:
            return False
        stride = max(1, block.shape[0] * block.shape[1] // count)
        stride = min(stride, max(1, block.shape[1] // 16))
        if stride == 1:
            del self._unused[model]
        sides = self.at_full if model is self.full else self.at_null
        self._kept = 0
        del sides[:]
        sides.append(self._side(model, block[:, ::stride]))
        return True

    def _one_trace_is_enough(self) -> bool:
        ratios = [side.log_ratios for side in self.at_full]
        # Beyond a wall of M1's support there may be mass of M0's that no draw can reveal.
        if self.truncated or not well_behaved(ratios, 0.12):
            return False
        # With the whole trace used, M0's draws are the cheapest way to a smaller error.
        return self.full in self._unused or log_mean(ratios).mcse < self._one_trace_mcse

    def _add_null(self, count: int) -> None:
        if self.null.starts is None:
            side = self.at_full[0]
            inside = np.flatnonzero(np.isfinite(side.kept_ratios))
            usable = inside if len(inside) > 8 else np.arange(side.kept_ratios.size)
            self.null.starts = rows(side.points)[spread_out(usable, 256)]
        affordable = int(KEPT_ELEMENTS // self.size)
        self._in_hand[self.null] = self.null.first(min(count, TRACE, affordable), self.rng)
        self._unused[self.null] = self._in_hand[self.null]
        self._take(self.null, count)

    def _combine(self, count: int) -> Estimate:
        at_full = [side.log_ratios for side in self.at_full]
        if not self.at_null:
            return log_mean(at_full)
        link = bridge([side.log_ratios for side in self.at_null], at_full)
        self.overlap = link.overlap
        if self.overlap < MIN_OVERLAP and not self.checks.failure:
            try:
                self._annealed = self._anneal(min(count, TRACE // 2))
            except budget.OutOfBudget:
                raise
            except Unreliable as failure:
                self._failure = str(failure)
        return self._annealed or link.estimate()

    def _anneal(self, count: int) -> Estimate:
        assert self.full.draws is not None and self.null.draws is not None
        end = partial(self.transport.pulled_back, self.null.folded)
        starts = self.full.fold.inward(self.full.draws, self.rng)
        estimate, arrived = anneal(self.full.folded, end, starts, count, self.rng)
        arrived = self.transport.nuisance(self.transport.forward(thinned(arrived, 256)))
        own = self.null.fold.inward(thinned(self.null.draws, 256), self.rng)
        there, here = map(self.null.folded.log, (arrived, own))
        if abs(there.mean() - here.mean()) > here.std() + 1e-6:
            raise Unreliable(
                "the null model's posterior has separate modes. Remove the symmetry, or use "
                "firmer priors."
            )
        return estimate

    def grow(self, factor: float) -> bool:
        """Work with about `factor` times the draws. False once the budget is spent."""
        if self.checks.failure:
            return False
        used = sum(side.log_ratios.size for side in self.at_full)
        models = [self.full, self.null] if self.at_null else [self.full]
        evaluations = sum(self.nodes + 3 * model.gradients_per_draw for model in models)
        affordable = budget.spare() / (evaluations * (self.full.folded.cost + CALL_OVERHEAD))
        left = min(MAX_DRAWS - self._spent, affordable)
        count = int(min(max(used * (factor - 1), 2048), left, KEPT_ELEMENTS // self.size))
        if self._annealed:
            # Each of some ten stages costs what a whole model does.
            if left < 10 * TRACE:
                return False
            self._spent += 10 * TRACE
            old, new = self._annealed, self._anneal(TRACE)
            weight = old.mcse**2 / (old.mcse**2 + new.mcse**2)
            value = old.value + weight * (new.value - old.value)
            self.estimate = self._annealed = Estimate(value, new.mcse * np.sqrt(weight))
            return True
        if self.size == 1 and self.nodes < MAX_NODES:
            self.nodes, self._unused = 4 * self.nodes, self._in_hand.copy()
        if not any([self._take(model, int(used * max(factor, 2))) for model in models]):
            if count < 1024:
                return False
            self._spent += count
            if not self.at_null and self.estimate.mcse > 0.003:
                self._add_null(count)
            else:
                self.at_full.append(self._side(self.full, self.full.more(count, self.rng)))
                if self.at_null:
                    self.at_null.append(self._side(self.null, self.null.more(count, self.rng)))
        if not self.at_null and not self._one_trace_is_enough():
            self._add_null(used)
        self.estimate = self._combine(used)
        return True

    def images(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The point of M0's that each of M1's points stands for."""
        phi = self.transport.nuisance(self.transport.forward(self.full.fold.inward(x, rng)))
        null = self.null
        return null.fold.outward(null.density, phi, rng)[0] if null.fold.modes else phi

    def null_sample(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Blocks of points, and the log weights that make them a sample from M0's posterior."""
        kept = [side for side in self.at_null or self.at_full if side.points.shape[1]]
        weights = [np.zeros(s.kept_ratios.shape) if self.at_null else s.kept_ratios for s in kept]
        return [side.points for side in kept], weights

    def null_draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Equally weighted points from M0's posterior."""
        points, weights = self.null_sample()
        return rows(points[0])[resample(weights[0], count, rng)]
