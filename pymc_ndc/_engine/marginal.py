"""A marginal likelihood is the engine's ratio to a null model with no parameters at all."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import Refused
from .._numerics.conditional import maximum
from .._numerics.density import UNIT, Estimate, Unreliable, thinned
from .._numerics.modes import with_every_mode
from .._numerics.posterior import Posterior
from .._numerics.ratio import Ratio
from .._numerics.skew import Skew
from .._pymc.chart import Chart
from .._pymc.graph import total
from .._pymc.likelihood import Likelihood, NotApplicable
from .._pymc.normalisers import log_normaliser, refuse_improper
from .._pymc.structure import observation_count, prior_potentials
from .._pymc.symmetry import switchable
from .analysis import first_draws, too_noisy
from .evidence import Sample, describe
from .subject import Subject

# With fewer effects the skews are harmless, and removing them bends the effects' ridge.
FEWEST_SKEWED = 300


def _without_skew(posterior: Posterior) -> Posterior:
    density, draws = posterior.density, posterior.draws
    if draws is None or draws.shape[2] - density.leading < FEWEST_SKEWED:
        return posterior
    # The ratio leaves these draws out of its estimate.
    skew = Skew.fit(density, thinned(draws[:, : draws.shape[1] // 8], 400))
    divergences = posterior.checks.divergences
    return Posterior(skew.apply(density), skew.inward(draws), exact=True, divergences=divergences)


class Marginal:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.graph = subject, subject.graph
        for node in self.graph.free.values():
            refuse_improper(node)
        if names := prior_potentials(self.graph, self.graph.free, subject.point()):
            raise Refused(
                f"The Potential {names[0]!r} holds no data, so it changes the prior, and it is not "
                "normalised. Write it as a distribution, such as pm.Truncated or pm.Censored."
            )

    def estimate(
        self, mcse: float | None, rng: np.random.Generator, report: Callable[[float], None]
    ) -> tuple[Estimate, dict[str, Any]]:
        graph = self.graph
        if not graph.free:
            return Estimate(
                float(graph.evaluate([total(graph.terms().values())], {})[0])
            ), describe([])
        fit = self.subject.fit
        if names := switchable(graph, fit):
            raise Refused(
                f"The mixture's components can swap their labels in {names}, and the trace has "
                "only some of those modes. Order them with pm.distributions.transforms.ordered."
            )
        constant = Estimate(0.0)
        for name in graph.free:
            constant = constant.plus(log_normaliser(graph, name, fit.draws, rng))
        self._chart = chart = Chart(fit.eased(graph), fit.draws)
        density, self._z = chart.joint(), fit.by_chain(chart.encode(fit.draws))
        sample = Sample(self._z, fit.verified, fit.divergences)
        try:
            full = _without_skew(with_every_mode(sample.posterior(density), chart.from_prior, rng))
            null = Posterior(UNIT, np.empty((1, 1, 0)))
            ratio = Ratio(
                full, null, chart.size, rng, draws=first_draws(density.cost, mcse), walled=True
            )
            for step in range(1, 30):
                report(step / (step + 1))
                if not mcse or ratio.estimate.mcse <= 0.9 * mcse:
                    break
                if not ratio.grow(1.5 * (ratio.estimate.mcse / mcse) ** 2):
                    break
        except Unreliable as failure:
            return Estimate(np.nan, np.nan), describe([]) | {"failure": str(failure)}
        found = Estimate(0.0).plus(ratio.estimate, -1).plus(constant, -1)
        failure_text = ratio.checks.failure or too_noisy(found, mcse)
        return found, describe([ratio]) | ({"failure": failure_text} if failure_text else {})

    def best_fit(self) -> tuple[float, int, float, str]:
        """Minus twice the greatest log likelihood, parameters, observations, and why not."""
        graph = self.graph
        if not graph.free:
            count = sum(observation_count(graph, node, {}) for node in graph.observed.values())
            return (
                -2 * float(graph.evaluate([total(graph.terms().values())], {})[0]),
                0,
                max(count, 1),
                "",
            )
        z = thinned(self._z, 256)
        try:
            likelihood = Likelihood(self._chart, z)
        except NotApplicable as reason:
            return np.nan, 0, 1, f"No BIC: {reason}"
        return -2 * maximum(likelihood.density, z)[0], z.shape[1], likelihood.sample_size, ""
