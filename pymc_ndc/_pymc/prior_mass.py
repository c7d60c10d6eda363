"""The prior probability of a region of θ: in closed form, by an integral, or by a count."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .._errors import Refused
from .._method.hypothesis import Hypothesis
from .._method.problem import ROUNDING
from .._numerics.box import Box
from .._numerics.density import UNKNOWN, Density, Estimate, log_sum
from .._numerics.normal import RELATIVE_ERROR
from .._numerics.quadrature.masses import MAX_ERROR
from .node import substituted
from .prior import TestedPrior

# An interval over which the log of the distribution function changes by a smaller share than this
# is measured on a wider one, and scaled. The difference would have too few digits.
MIN_CHANGE = 1e-4
# A narrow interval is widened by this factor at a time, and gives up short of overflow.
WIDENING, MAX_WIDENING = 30, 1e200
# Two estimates of one prior probability are further apart, in errors, once in two million.
MAX_GAP = 5
# With a larger error in its log, a probability from draws is integrated instead.
DRAWS_ERROR = 0.004


def _log_difference(upper: Any, lower: Any) -> Any:
    return upper + pt.log1mexp(pt.minimum(lower - upper, 0))


class PriorMass:
    """It remembers each probability that had to be estimated."""

    def __init__(self, prior: TestedPrior) -> None:
        self.prior, self.space = prior, prior.space
        self._masses: dict[bytes, Estimate] = {}

    def _log_cdfs(self, theta: np.ndarray) -> Any:
        """Of each element of θ, from the model's own distributions."""
        space, linear = self.space, self.prior.linear
        pivots = substituted(space.pivots, {space.theta: pt.constant(theta)})
        flat = pt.set_subtensor(pt.zeros(linear.example.shape[1])[linear.pivots], pivots)
        values = [flat[linear.span(name)].reshape(shape) for name, shape in linear.shapes.items()]
        logs = [
            pt.broadcast_to(pm.logcdf(n.dist, x), x.shape) for n, x in zip(self.prior.nodes, values)
        ]
        return pt.concatenate([log.ravel() for log in logs])[linear.pivots]

    def _marginal_log_cdfs(self, theta: np.ndarray) -> Any | None:
        finite = np.where(np.isfinite(theta), theta, self.space.null)
        if self.prior.ellipse:
            offset, scale, tails = self.prior.ellipse
            logs = tails.logcdf((finite - self.space.theta + offset) / pt.sqrt(pt.diag(scale)))
        elif (
            self.prior.separate
            and not self.prior.entangled
            and all(n.independent for n in self.prior.nodes)
        ):
            square = self.prior.linear.example[:, self.prior.linear.pivots]
            if np.any(square != np.diag(np.abs(np.diag(square)))):
                return None
            try:
                logs = self._log_cdfs(finite)
            except NotImplementedError:
                return None
        else:
            return None
        return pt.switch(np.isfinite(theta), logs, np.where(theta > 0, 0.0, -np.inf))

    def _with_digits(self, box: Box) -> tuple[Box, float]:
        """A box whose probability can be had from its ends, and the log of how much wider it is."""
        factors, half = np.ones(box.size), (box.upper - box.lower) / 2
        wide, finite = box, np.isfinite(half)
        while finite.any() and (ends := self._log_cdfs_at_ends(wide))[0] is not None:
            upper, lower = (x[0] for x in self.space.program(ends)(self.prior.z[:1]))
            with np.errstate(invalid="ignore"):
                narrow = finite & (upper - lower < MIN_CHANGE * -lower) & (factors < MAX_WIDENING)
            if not narrow.any():
                break
            factors[narrow] *= WIDENING
            more = np.where(finite, (factors - 1) * np.nan_to_num(half, posinf=0), 0)
            wide = Box(box.lower - more, box.upper + more)
        return wide, float(np.log(factors).sum())

    def _log_cdfs_at_ends(self, box: Box) -> list[Any]:
        return [self._marginal_log_cdfs(edge) for edge in (box.upper, box.lower)]

    def _log_box_mass(self, box: Box) -> Any | None:
        """In closed form, for elements that are independent."""
        wide, log_factor = self._with_digits(box)
        upper, lower = self._log_cdfs_at_ends(wide)
        return None if upper is None else _log_difference(upper, lower).sum() - log_factor

    def _varies(self, log_mass: Any) -> bool:
        return not np.ptp(self.space.program([log_mass])(self.prior.z)[0]) < ROUNDING

    def log_mass(self, hypothesis: Hypothesis, rng: np.random.Generator) -> tuple[Density, float]:
        """The log prior probability of a hypothesis given θ's parents, and its error.

        That of a `marginal` one is taken over the parents too, where they can be drawn.
        """
        outside, mass = hypothesis.outside, Estimate(0.0)
        apart = hypothesis.forms is None and self._uncorrelated()
        logs = [self._log_box_mass(box) if apart else None for box in hypothesis.boxes]
        log = None if any(log is None for log in logs) else reduce(pt.logaddexp, logs)
        if log is None or (hypothesis.marginal and self._varies(log) and self.prior.prior_draws):
            # The Bayes factor and the calibration must have one value, so that it cancels.
            ends = np.ravel([(box.lower, box.upper) for box in hypothesis.boxes])
            key = np.r_[
                ends, () if hypothesis.forms is None else hypothesis.forms.ravel()
            ].tobytes()
            if key not in self._masses:
                self._masses[key] = self._constant_mass(replace(hypothesis, outside=False), rng)
            mass = self._masses[key]
            log = pt.constant(np.float64(mass.value))
        error = mass.mcse / np.expm1(-mass.value) if outside and mass.mcse else mass.mcse
        return self.space.density([pt.log1mexp(log) if outside else log]), float(error)

    def _uncorrelated(self) -> bool:
        if not self.prior.ellipse or self.space.tested == 1:
            return True
        scale = self.space.program([self.prior.ellipse[1]]).examples[0]
        spread = np.sqrt(np.diag(scale))
        diagonal = np.allclose(scale / np.outer(spread, spread), np.eye(len(scale)), atol=1e-9)
        return diagonal and self.prior.ellipse[2].gaussian

    def _counted(self, hypothesis: Hypothesis) -> Estimate:
        """The log share of the prior's draws that a hypothesis holds of."""
        if not self.prior.prior_draws:
            return UNKNOWN
        theta = self.prior.drawn_theta[~np.isnan(self.prior.drawn_theta).any(axis=1)]
        cells = hypothesis.cells(Box.everything(theta.shape[1]))
        count, total = sum(cell.holds(theta).sum() for cell in cells), len(theta)
        if not 0 < count < total:
            return UNKNOWN
        return Estimate(float(np.log(count / total)), float(np.sqrt(1 / count - 1 / total)))

    def _given_parents(
        self, hypothesis: Hypothesis, base: np.ndarray, rng: np.random.Generator
    ) -> Estimate:
        size = self.space.tested
        if self.prior.ellipse and self.prior.ellipse[2].gaussian:
            [offset], [scale] = self.space.program(self.prior.ellipse[:2])(base[None])
            normal = base[:size] - offset, np.linalg.inv(scale), Box.everything(size)
            return Estimate(hypothesis.normal_log_mass(*normal), RELATIVE_ERROR / 3)
        shares = [
            self.prior.share(cell, base, rng) for cell in hypothesis.cells(self.space.support)
        ]
        return log_sum(list(filter(None, shares))) if all(shares) else UNKNOWN

    def _depends_on_parents(self, hypothesis: Hypothesis, rng: np.random.Generator) -> bool:
        """Between the two draws at which θ's prior is most unlike."""
        prior, z = self.prior, self.prior.z.copy()
        z[:, : self.space.tested] = z[0, : self.space.tested]
        heights = self.space.density(prior.own if prior.closed_form else prior.terms).log(z)
        ends = prior.z[[heights.argmin(), heights.argmax()]]
        low, high = (self._given_parents(hypothesis, base, rng) for base in ends)
        return not abs(low.value - high.value) <= MAX_GAP * np.hypot(low.mcse, high.mcse)

    def _constant_mass(self, hypothesis: Hypothesis, rng: np.random.Generator) -> Estimate:
        """The better of a count and an integral. A count is tried first if it is the quicker."""
        prior, parents = self.prior, self.prior.parents
        if prior.pieces and not (prior.at_point or hypothesis.marginal):
            raise Refused(
                f"The prior probability of that range of {prior.label} depends on its mixing "
                "variable. Test one element at a time, or a point null."
            )
        countable = hypothesis.marginal or not parents
        gaussian = prior.ellipse and prior.ellipse[2].gaussian
        counted = self._counted(hypothesis) if countable and not gaussian else UNKNOWN
        if counted.mcse < DRAWS_ERROR:
            return counted
        mass = self._given_parents(hypothesis, prior.z[0], rng)
        if parents and self._depends_on_parents(hypothesis, rng):
            mass, counted = UNKNOWN, self._counted(hypothesis) if countable else UNKNOWN
        if not (best := min(mass, counted, key=lambda x: x.mcse)).mcse < 2 * MAX_ERROR:
            why = f"has no closed form, and depends on {parents}" if parents else "cannot be found"
            raise Refused(
                f"The prior probability of that range of {prior.label} {why}. Test one element at "
                "a time, or a point null."
            )
        return best
