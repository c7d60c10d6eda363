"""A model and a question, and what each hypothesis makes of the model's densities."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._errors import Refused
from .._numerics.box import ridge
from .._numerics.density import FEW, Density, Estimate, constant, prefixed, product, thinned
from .._numerics.polytope import for_chains
from .evidence import Comparison, Integrand
from .hypothesis import Hypothesis, Question
from .model import NestedModel
from .prior import Prior, stretched
from .sampling import Draws, Status

# The draws at which a model is probed for a zero or a constant, which would show at any of them.
PROBED_DRAWS = 32
# A log prior mass that varies less over φ is a constant, but for rounding.
ROUNDING = 1e-9
# To take this share from a whole multiplies the error of what is left by 3 at most.
MAX_SUBTRACTED = 2 / 3


@dataclass(frozen=True)
class Problem:
    """One test, as the method sees it."""

    model: NestedModel
    question: Question
    other_prior: Prior | None = None  # in place of the model's prior of θ
    # The user's own unit information, as matrices at points (θ, φ).
    information: Callable[[np.ndarray], np.ndarray] | None = None
    # The same model, with data that the user holds to favour neither hypothesis.
    neutral: NestedModel | None = None

    @property
    def prior(self) -> Prior:
        return self.other_prior or self.model.prior

    @property
    def null(self) -> np.ndarray:
        return self.model.null

    @property
    def size(self) -> int:
        """Of θ."""
        return len(self.null)

    @property
    def on_boundary(self) -> np.ndarray:
        return (self.null == self.prior.support.lower) | (self.null == self.prior.support.upper)

    @cached_property
    def joint(self) -> Density:
        rest, own = self.model.rest, self.model.prior
        if not self.other_prior:
            return self.model.joint
        if not own.closed_form:
            # The rest lacks only that prior's height, so its slope in θ must be taken out too.
            level = stretched(replace(own, density=own.shape), self.null, np.inf).density
            rest = product(product(rest, own.shape, -1), level)
        return product(rest, self.other_prior.density)

    def with_prior(self, prior: Prior) -> Problem:
        return replace(self, other_prior=prior)

    def at_null(self, phi: np.ndarray) -> np.ndarray:
        return prefixed(self.null, phi)

    def log_prior(self, hypothesis: Hypothesis, rng: np.random.Generator) -> tuple[Density, float]:
        """What the prior puts on a hypothesis given φ, and the error of its log.

        That is a density for a point, and a probability otherwise.
        """
        if hypothesis.is_point:
            return self.prior.density, self.prior.height_error
        # A flat prior has no probabilities. Any constant serves, since it cancels in the NDC.
        if hypothesis.is_unconstrained or not self.prior.log_mass:
            return constant(0.0), 0.0
        return self.prior.log_mass(hypothesis, rng)


def _null_centres(problem: Problem, z: np.ndarray) -> list[np.ndarray]:
    """Guesses at M0's posterior mean from M1's chains: theirs, and theirs moved down the ridge."""
    size, mean = problem.size, thinned(z, FEW).mean(axis=0)
    slopes = ridge(problem.joint, z[:, :: 1 + z.shape[1] // PROBED_DRAWS], size)
    return [mean[size:], mean[size:] + (problem.null - mean[:size]) @ slopes]


def _data_rule_out_null(problem: Problem, z: np.ndarray, centres: list[np.ndarray]) -> bool:
    """Whether the likelihood is zero at the null. Refuses a null that has no meaning."""
    null, label, at_edge = problem.null.tolist(), problem.question.label, problem.on_boundary.any()
    phi = np.vstack([thinned(z, PROBED_DRAWS)[:, problem.size :], *centres])
    points, outside = problem.at_null(phi), not problem.prior.support.holds(problem.null)
    if outside or not (at_edge or np.isfinite(problem.prior.density.log(points)).any()):
        raise Refused(
            f"The null {null} is outside the support of {label}. Pass a null= that its prior "
            "allows."
        )
    if np.isfinite(problem.model.null_density.log(phi)).any():
        return False
    if not ((at_edge or not phi.size) and problem.model.data_rule_out(points)):
        raise Refused(
            f"The model is undefined with {label} at {null}. Choose another null=. To test that "
            "group effects have no spread, write them as spread * standard draws."
        )
    if not problem.question.m0.is_point:
        raise Refused(
            f"The data are impossible with {label} at {null}, where the unit-information prior is "
            "centred. For an interval, pass a null= further inside it."
        )
    return True


def check_hypotheses(problem: Problem) -> None:
    question, support = problem.question, problem.prior.support
    if not all(h.is_point or h.cells(support) for h in (question.m0, question.m1)):
        ends = ", ".join(f"[{a:g}, {b:g}]" for a, b in zip(support.lower, support.upper))
        raise Refused(
            f"One hypothesis is outside the support of {question.label}, which is {ends}. Change "
            "its bounds."
        )


def _integrand(
    problem: Problem, hypothesis: Hypothesis, draws: Draws, rng: np.random.Generator
) -> Integrand:
    """The joint density on a hypothesis, over what the prior puts on it."""
    mass, error = problem.log_prior(hypothesis, rng)
    if hypothesis.is_point:
        # A point has no cells: its integral is that of the null density.
        return Integrand(problem.joint, [], draws, Estimate(0.0, error))
    support, values = problem.prior.support, mass.log(thinned(draws.points, PROBED_DRAWS))
    cells = [for_chains(cell, support, draws.points) for cell in hypothesis.cells(support)]
    if not np.isfinite(values).any():
        raise Refused(
            f"The prior of {problem.question.label} gives one hypothesis no probability. Change "
            "its bounds."
        )
    if not np.ptp(values) < ROUNDING:
        density = product(problem.joint, mass, -1)
        return Integrand(density, cells, draws.at_most(Status.STARTS), Estimate(0.0))
    # A mode that is negligible in the whole posterior may not be in a part of it.
    draws = draws if hypothesis.is_unconstrained else draws.at_most(Status.CONVERGED)
    return Integrand(problem.joint, cells, draws, Estimate(float(values[0]), error))


def _is_most_of_the_posterior(question: Question, m0: Integrand, m1: Integrand) -> bool:
    """Whether M1 has many pieces, and would be better found as the whole posterior less M0."""
    if not (question.is_partition and m0.density is m1.density and m1.cells[0].size > 1):
        return False
    share = sum(cell.holds(m0.draws.points).mean() for cell in m0.cells)
    return m0.draws.status >= Status.CONVERGED and share < MAX_SUBTRACTED


def comparison(
    problem: Problem, draws: Draws, null_draws: Draws | None, rng: np.random.Generator
) -> Comparison | None:
    """The integrals whose ratio is the Bayes factor. None if the data are impossible under M0."""
    model, question, centres = problem.model, problem.question, _null_centres(problem, draws.points)
    assert not question.m1.is_point
    if _data_rule_out_null(problem, draws.points, centres):
        return None
    m0, m1 = (_integrand(problem, h, draws, rng) for h in (question.m0, question.m1))
    if question.is_partition:
        # The errors of a probability and of its complement are one error, and so add in full.
        error = m0.log_divisor.mcse + m1.log_divisor.mcse
        m0 = m0._replace(log_divisor=Estimate(m0.log_divisor.value, error))
        m1 = m1._replace(log_divisor=Estimate(m1.log_divisor.value))
    if overlap := _is_most_of_the_posterior(question, m0, m1):
        m1 = m1._replace(cells=[problem.prior.support], draws=draws)
    m0 = m0._replace(log_divisor=m0.log_divisor.plus(model.log_offset, -1))
    nesting = model.truncated, model.null, null_draws, centres, overlap, model.scales()
    return Comparison(model.null_density, m0, m1, model.prior_draws(), *nesting)
