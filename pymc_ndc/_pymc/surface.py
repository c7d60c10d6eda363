"""The prior of a θ that is not linear in the model's variables.

Conditioning on θ would give each spelling of a curved null its own null model. So M0's prior is
M1's density on the surface itself, whose area is measured with each coordinate in units of its
prior's scale. On a plane that is the same as conditioning on a linear θ.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from .._errors import Refused
from .._numerics import budget
from .._numerics.chart import MAX_MISSED
from .._numerics.crossings import log_surface_mass
from .._numerics.density import FEW, UNKNOWN, Density, Estimate, Unreliable, held, spread_out
from .._numerics.importance.adaptive import MAX_COORDINATES, importance_sample
from .._numerics.importance.batched import MAX_SIZE
from .._numerics.polytope import Cell
from .curved import NEGLIGIBLE, CurvedSpace, log_volume_of, on_null, with_jacobian
from .graph import total
from .normalisers import ancestry
from .prior import QUARTILES, TestedPrior
from .probes import Probes
from .space import as_density
from .structure import group_effects

# For the surface's integral. It is only the Bayes factor's constant, so it gets little time.
MAX_WORK = 4 * budget.SECOND
# Array elements in θ at the segments' starts. Their crossings cost some ten times as much.
CROSSING_WORK = 100_000_000
# The error that is aimed at, which is half the default for a test; and the most that is of use.
CROSSING_ERROR, MAX_HEIGHT_ERROR = 0.005, 0.1


class SurfacePrior(TestedPrior):
    """Its variables are all that θ reads, and their ancestors."""

    space: CurvedSpace

    def _variables(self) -> list[str]:
        return ancestry(self.space.graph, self.space.involved)

    def _without_closed_form(self, rng: np.random.Generator) -> tuple[Estimate | None, list[Any]]:
        space, graph = self.space, self.space.graph
        if not self.at_point:
            return self._rough_height() or self.share(None, self.z[0], rng), []
        if parents := graph.parents(*(graph.free[name].dist for name in space.tested_vars)):
            raise Refused(
                f"The prior of {self.label} has no closed form, and depends on {sorted(parents)}. "
                "Write the effects as mean + spread * standard draws, or give the tested quantity "
                "a prior of its own."
            )
        # A hyperparameter keeps its prior, so the integral would be needed at each of its values.
        draws = space.decode(self.z)
        effects = group_effects(graph, *({k: x[i] for k, x in draws.items()} for i in (0, -1)))
        has_parents = len(self.nodes) > len(space.involved)
        if has_parents or effects & set(space.involved) or not self.prior_draws:
            return None, []
        return self._on_surface(Probes(graph, space.involved, draws), rng)

    def _on_surface(
        self, probes: Probes, rng: np.random.Generator
    ) -> tuple[Estimate | None, list[Any]]:
        space, graph = self.space, self.space.graph
        assert self.prior_draws
        own, weights = pt.concatenate([x.ravel() for x in probes.coordinates]), pt.dvector()
        program = probes.program(
            [(space.quantity * weights).sum(), space.quantity], {weights: space.null}
        )
        function, count = with_jacobian(program), max(CROSSING_WORK // program.cost, 16 * FEW)
        inputs = {graph.free[name].value: space.point[name] for name in self.prior_draws}
        [drawn] = graph.program([own], inputs)(*(x[:count] for x in self.prior_draws.values()))
        scales = np.ptp(np.quantile(drawn[: 16 * FEW], QUARTILES, axis=0), axis=0)
        scales *= np.nan_to_num(function(probes.unscaled(probes.points))[1]).any(axis=(0, 1))
        log_area = log_volume_of(function, own, scales, probes.spreads, space.cost)
        found = UNKNOWN
        if space.tested == 1:
            gap = probes.program([space.quantity[0] - space.null[0]], {})
            prior = as_density(probes.program([total(node.logp for node in self.nodes)], {}), 0)
            found = log_surface_mass(
                lambda c: gap(c)[0], prior.log, drawn, scales, CROSSING_ERROR, rng
            )
        if not found.mcse < 2 * CROSSING_ERROR:
            # Few segments reach a null in the prior's tail, and none meets several equations.
            sampled = self._in_chart(space.density([*self.terms, log_area]), rng)
            found = min(found, sampled, key=lambda estimate: estimate.mcse)
        return (found, [-log_area]) if found.mcse < MAX_HEIGHT_ERROR else (None, [])

    def _some_draws(self, count: int) -> dict[str, np.ndarray]:
        """Of the prior, with every variable that θ does not need at one value."""
        drawn = self.prior_draws
        assert drawn
        still = {k: np.broadcast_to(x, (count, *np.shape(x))) for k, x in self.space.point.items()}
        return still | {name: spread_out(column, count) for name, column in drawn.items()}

    def _in_chart(self, density: Density, rng: np.random.Generator) -> Estimate:
        space, chart, columns = self.space, self.space.chart, np.array(self._columns(), int)
        drawn = space.base.encode(self._some_draws(4 * FEW))
        # Moved onto the null, the prior's draws show where on it the prior has its mass.
        with np.errstate(all="ignore"):
            near = on_null(chart.function, drawn[np.isfinite(drawn).all(axis=1)], space.null)
        terms = space.base.terms()
        logs = space.base.density([t for name in space.involved for t in terms[name]]).log(near)
        near = near[logs > np.median(logs) - NEGLIGIBLE] if len(near) else near
        if (
            len(columns) > MAX_COORDINATES
            or len(near) < FEW
            or chart.covers(near).mean() < 1 - MAX_MISSED
        ):
            return UNKNOWN
        z = chart.encode(near)
        z[:, : space.tested] = space.null
        starts = z[:, columns]
        try:
            with budget.limited(MAX_WORK):
                # The starts are all over the surface already, so no peaks are searched for.
                sample = importance_sample(
                    held(density, z[0], columns), starts, starts, rng, peaks=[]
                )
                while sample.log_integral.mcse > CROSSING_ERROR and (more := sample.grown(2, rng)):
                    sample = more
        except Unreliable:
            return UNKNOWN
        return sample.log_integral

    def _columns(self) -> list[int]:
        spans = (self.space.spans[name] for name in (*self._variables(), *self.joined))
        return sorted({i for span in spans for i in range(span.start, span.stop)})

    def share(
        self, cell: Cell | None, base: np.ndarray, rng: np.random.Generator
    ) -> Estimate | None:
        if self.prior_draws is not None:
            drawn = self.space.base.encode(self._some_draws(4 * FEW))
            if self.space.chart.covers(drawn).mean() < 1 - MAX_MISSED:
                return None
        return super().share(cell, base, rng) if len(self._columns()) <= MAX_SIZE else None
