"""A marginal likelihood is the engine's ratio to a null model with no parameters at all."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import Refused
from .._numerics import budget
from .._numerics.density import UNIT, Estimate, Unreliable, thinned
from .._numerics.importance.adaptive import Weighted
from .._numerics.quadrature.conditional import maximum
from .._numerics.ratio.bridged import TRACE, Ratio
from .._numerics.ratio.direct import DirectRatio
from .._numerics.ratio.skew import Skew
from .._numerics.sampling.posterior import Posterior
from .._pymc.counts import observation_count
from .._pymc.graph import total
from .._pymc.likelihood import Likelihood, NotApplicable
from .._pymc.normalisers import ancestry, log_normaliser, log_prior_normaliser, refuse_improper
from .._pymc.potentials import prior_potentials
from .._pymc.space import ParameterSpace
from .._pymc.symmetry import switchable
from .analysis import first_draws, too_noisy
from .evidence import describe
from .problem import whole_model
from .sampling import (
    AnyRatio,
    Sample,
    by_chains_or_weights,
    check_regular,
    is_small,
    with_all_mass,
    with_cure,
)
from .subject import Subject

# With fewer effects the skews are harmless, and removing them bends the effects' ridge.
MIN_SKEWED = 300


def _without_skew(posterior: Posterior) -> Posterior:
    density, draws = posterior.density, posterior.draws
    if draws is None or posterior.resampled or draws.shape[2] - density.leading < MIN_SKEWED:
        return posterior
    # The ratio leaves these draws out of its estimate.
    skew = Skew.fit(density, thinned(draws[:, : draws.shape[1] // 8], 400))
    return Posterior(skew.apply(density), skew.inward(draws), checks=posterior.checks)


def _against_nothing(
    space: ParameterSpace,
    sample: Sample,
    mcse: float | None,
    rng: np.random.Generator,
    report: Callable,
) -> AnyRatio:
    density, prior = space.joint(), space.prior_draws
    small = is_small(density, space.size)

    def by_chains() -> AnyRatio:
        draws = first_draws(density.cost, mcse)
        count = min(draws, TRACE) * 5 // 4
        full = with_all_mass(sample.posterior(density), prior, rng, small=small, count=count)
        nothing = Posterior(UNIT, np.empty((1, 1, 0)))
        ratio = Ratio(_without_skew(full), nothing, space.size, rng, draws=draws, truncated=True)
        if small:
            check_regular([ratio])
        return ratio

    def by_weights() -> AnyRatio:
        nothing = Weighted(UNIT, np.empty((1, 0)), prior[:, :0], rng)
        return DirectRatio(
            Weighted(density, thinned(sample.points, 256), prior, rng), nothing, True
        )

    ratio = by_chains_or_weights(density, sample, by_chains, by_weights)
    for step in range(1, 30):
        report(step / (step + 1))
        if not mcse or ratio.estimate.mcse <= 0.9 * mcse:
            break
        if not ratio.grow(1.5 * (ratio.estimate.mcse / mcse) ** 2):
            break
    return ratio


class Marginal:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.graph = subject, subject.graph
        self._of_prior = prior_potentials(self.graph, self.graph.terms())
        self._of_data = Estimate(0.0)
        # A Potential may make a flat prior proper.
        for name in self.graph.free.keys() - ancestry(self.graph, self._of_prior):
            refuse_improper(self.graph.free[name])

    def sample(self) -> None:
        if self.graph.free:
            self._fit = self.subject.fit

    def estimate(
        self, mcse: float | None, rng: np.random.Generator, report: Callable[[float], None]
    ) -> tuple[Estimate, dict[str, Any]]:
        graph = self.graph
        if not graph.free:
            value = Estimate(self._without_parameters())
            return value.plus(self._log_constant({}, rng), -1), describe([])
        fit = self._fit
        if names := switchable(graph, fit):
            raise Refused(
                f"The mixture's components can swap their labels in {names}, and the trace has "
                "only some of those modes. Order them with pm.distributions.transforms.ordered."
            )
        self._space, sample = whole_model(graph, fit)
        self._z = sample.points
        try:
            constant = self._log_constant(fit.draws, rng)
            with budget.for_one_test(self._space.joint().cost):
                ratio = _against_nothing(self._space, sample, mcse, rng, report)
        except Unreliable as failure:
            reason = with_cure(str(failure), self._space.graph)
            return Estimate(np.nan, np.nan), describe([]) | {"failure": reason}
        found = Estimate(0.0).plus(ratio.estimate, -1).plus(constant, -1)
        if failure_text := ratio.checks.failure or too_noisy(found, mcse):
            return found, describe([ratio]) | {
                "failure": with_cure(failure_text, self._space.graph)
            }
        return found, describe([ratio])

    def _without_parameters(self) -> float:
        terms = (term for name, term in self.graph.terms().items() if name not in self._of_prior)
        return float(self.graph.evaluate([total(terms)], {})[0])

    def _log_constant(self, draws: dict[str, np.ndarray], rng: np.random.Generator) -> Estimate:
        """What the model's densities lack of being distributions."""
        constant = log_prior_normaliser(self.graph, self._of_prior if draws else [], draws, rng)
        for name in self.graph.observed:
            self._of_data = self._of_data.plus(log_normaliser(self.graph, name, draws, rng))
        return constant.plus(self._of_data)

    def best_fit(self) -> tuple[float, int, float, str]:
        """Minus twice the greatest log likelihood, parameters, observations, and why not."""
        graph = self.graph
        if not graph.free:
            count = sum(observation_count(graph, node, {}) for node in graph.observed.values())
            return -2 * (self._without_parameters() - self._of_data.value), 0, max(count, 1), ""
        z = thinned(self._z, 256)
        try:
            likelihood = Likelihood(self._space, z)
        except NotApplicable as reason:
            return np.nan, 0, 1, f"No BIC: {reason}"
        log = maximum(likelihood.density, z)[0] - self._of_data.value
        return -2 * log, z.shape[1], likelihood.sample_size, ""
