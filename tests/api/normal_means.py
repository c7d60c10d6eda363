"""Models whose posterior is exactly normal, so that any hypothesis has an answer by brute force."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pymc as pm
from scipy import stats

import pymc_ndc as ndc

from ..helpers import QUIET, posterior_trace


@cache
def _standard(size):
    return stats.norm.ppf(stats.qmc.Sobol(size, seed=0).random_base2(22))


@dataclass(frozen=True)
class Means:
    """Means a, b, c, d, each of its own rows with a spread of 1, under N(centre, sd)."""

    observed: tuple
    sizes: tuple = (30, 20, 40, 25)
    sd: float = 10.0
    centre: float = 0.0

    @property
    def n(self):
        return np.resize(self.sizes, len(self.observed))

    @cached_property
    def model(self):
        group = np.repeat(np.arange(len(self.n)), self.n)
        noise = np.random.default_rng(0).normal(size=len(group))
        y = noise + (self.observed - np.bincount(group, noise) / self.n)[group]
        with pm.Model() as model:
            means = [pm.Normal(name, self.centre, self.sd) for name in "abcdefgh"[: len(self.n)]]
            pm.Normal("y", pm.math.stack(means)[group], 1, observed=y)
        return model

    @cached_property
    def trace(self):
        return posterior_trace(self.model)

    @property
    def fit(self):
        return {"model": self.model, "idata": self.trace, **QUIET}

    def ask(self, text, **options):
        return ndc.hypothesis(text, **self.fit | options)

    @property
    def posterior(self):
        precision = self.n + self.sd**-2
        return stats.norm(
            (self.n * self.observed + self.centre / self.sd**2) / precision, precision**-0.5
        )

    @property
    def prior(self):
        return stats.norm(np.full(len(self.n), self.centre), self.sd)

    def reference(self, centre=0.0):
        return stats.norm(centre, np.sqrt(self.n.sum() / self.n))

    def shares(self, holds, centre=0.0):
        """Of the posterior, the prior and the unit-information prior."""
        normals = self.posterior, self.prior, self.reference(centre)
        return np.array(
            [holds(*(x.mean() + x.std() * _standard(len(self.n))).T).mean() for x in normals]
        )

    def heights(self, *axes):
        """Their densities where some of the means are zero."""
        normals = self.posterior, self.prior, self.reference()
        return np.array([x.pdf(0)[list(axes)].prod() for x in normals])


def evidence(m0, m1=(1, 1, 1)):
    """From what the three distributions put on each hypothesis."""
    posterior, prior, reference = np.log(m0) - np.log(m1)
    return {"log_bf01": posterior - prior, "log_ndc01": posterior - reference}
