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
from .._numerics.density import FEW, Density, Estimate, Unreliable, held, spread_out
from .._numerics.importance.adaptive import MAX_COORDINATES, importance_sample
from .._numerics.importance.batched import MAX_SIZE
from .._numerics.polytope import Cell
from .._numerics.quadrature.masses import MAX_ERROR
from .coordinates import to_coordinates
from .curved import NEGLIGIBLE, CurvedSpace, log_volume_of, on_null, with_jacobian
from .linear import Probe
from .normalisers import ancestry, integrate
from .prior import DRAWS_ERROR, QUARTILES, TestedPrior
from .structure import is_standard

# For the surface's integral. It is only the Bayes factor's constant, so it gets little time.
MAX_WORK = 4 * budget.SECOND


class SurfacePrior(TestedPrior):
    """Its variables are all that θ reads, and their ancestors."""

    space: CurvedSpace

    def _variables(self) -> list[str]:
        return ancestry(self.space.graph, self.space.involved)

    def _without_closed_form(self, rng: np.random.Generator) -> tuple[Estimate | None, list[Any]]:
        space, graph = self.space, self.space.graph
        if not self.at_point:
            return self._rough_height() or self._share(None, self._z[0], rng), []
        if parents := graph.parents(*(graph.free[name].dist for name in space.tested_vars)):
            raise Refused(
                f"The prior of {self.label} has no closed form, and depends on {sorted(parents)}. "
                "Write the effects as mean + spread * standard draws, or give the tested quantity "
                "a prior of its own."
            )
        # A hyperparameter keeps its prior, so the integral would be needed at each of its values.
        effects = any(is_standard(graph, name, space.point) for name in space.involved)
        if self.prior_draws is None or effects or len(self.nodes) > len(space.involved):
            return None, []
        log_area = self._log_area()
        return self._on_surface(space.density([*self.terms, log_area]), rng), [-log_area]

    def _log_area(self) -> Any:
        """Of the surface, for a unit of θ's own measure on it."""
        space, graph = self.space, self.space.graph
        probe = Probe(graph, space.quantity, space.involved, space.decode(self._z))
        own = pt.concatenate([to_coordinates(graph, graph.free[k]).ravel() for k in space.involved])
        [drawn], [seen] = (
            graph.on_draws([own], x) for x in (self._some_draws(16 * FEW), space.decode(self._z))
        )
        scales = np.ptp(np.quantile(drawn, QUARTILES, axis=0), axis=0)
        return log_volume_of(
            with_jacobian(probe.program), own, scales, seen.std(axis=0), space.cost
        )

    def _some_draws(self, count: int) -> dict[str, np.ndarray]:
        """Of the prior, with every variable that θ does not need at one value."""
        drawn = self.prior_draws
        assert drawn
        still = {k: np.broadcast_to(x, (count, *np.shape(x))) for k, x in self.space.point.items()}
        return still | {name: spread_out(column, count) for name, column in drawn.items()}

    def _on_surface(self, density: Density, rng: np.random.Generator) -> Estimate | None:
        space, chart, columns = self.space, self.space.chart, np.array(self._columns(), int)
        drawn = space.base.encode(self._some_draws(4 * FEW))
        # Moved onto the null, the prior's draws show where on it the prior has its mass.
        with np.errstate(all="ignore"):
            near = on_null(chart.function, drawn[np.isfinite(drawn).all(axis=1)], space.null)
        terms = space.base.terms()
        logs = space.base.density([t for name in space.involved for t in terms[name]]).log(near)
        near = near[logs > np.median(logs) - NEGLIGIBLE] if len(near) else near
        if len(columns) > MAX_SIZE or len(near) < FEW or chart.covers(near).mean() < 1 - MAX_MISSED:
            return None
        z = chart.encode(near)
        z[:, : space.tested] = space.null
        if len(columns) > MAX_COORDINATES:
            return integrate(density, z, list(columns), rng)
        starts = z[:, columns]
        try:
            with budget.limited(MAX_WORK):
                # The starts are all over the surface already, so no peaks are searched for.
                sample = importance_sample(
                    held(density, z[0], columns), starts, starts, rng, peaks=[]
                )
                while sample.log_integral.mcse > DRAWS_ERROR and (more := sample.grown(2, rng)):
                    sample = more
        except Unreliable:
            return None
        return sample.log_integral if sample.log_integral.mcse < MAX_ERROR else None

    def _columns(self) -> list[int]:
        spans = (self.space.spans[name] for name in (*self._variables(), *self.joined))
        return sorted({i for span in spans for i in range(span.start, span.stop)})

    def _share(
        self, cell: Cell | None, base: np.ndarray, rng: np.random.Generator
    ) -> Estimate | None:
        if self.prior_draws is not None:
            drawn = self.space.base.encode(self._some_draws(4 * FEW))
            if self.space.chart.covers(drawn).mean() < 1 - MAX_MISSED:
                return None
        return super()._share(cell, base, rng) if len(self._columns()) <= MAX_SIZE else None
