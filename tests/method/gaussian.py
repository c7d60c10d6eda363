"""A regression with unit noise, written in NumPy: a `NestedModel` whose every answer is known."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from pymc_ndc._method.hypothesis import Hypothesis, Question
from pymc_ndc._method.judging import judged
from pymc_ndc._method.model import Likelihood, NestedModel
from pymc_ndc._method.outcome import Options, Outcome
from pymc_ndc._method.prior import normal_prior
from pymc_ndc._method.problem import Problem
from pymc_ndc._method.sampling import Draws, Status
from pymc_ndc._method.stages import ESTIMATE, run
from pymc_ndc._method.weighing import Effort
from pymc_ndc._numerics import budget
from pymc_ndc._numerics.box import Box
from pymc_ndc._numerics.density import ZERO, Density, Estimate, pinned, product
from pymc_ndc._numerics.information.curvature import Terms

ROWS, NUISANCE_SD = 60, 100.0


def _nuisance_prior(size):
    def with_gradient(z):
        gradient = -z / NUISANCE_SD**2 * (np.arange(z.shape[1]) >= size)
        return stats.norm.logpdf(z[:, size:], 0, NUISANCE_SD).sum(axis=1), gradient

    return Density(lambda z: with_gradient(z)[0], with_gradient, size)


def _pointwise(x, y, z):
    budget.spend(len(z) * len(y))
    return -((y - z @ x.T) ** 2 + np.log(2 * np.pi)) / 2


@dataclass
class Gaussian(NestedModel):
    """The first columns of x have the tested coefficients, whose prior has the widths `sd`."""

    x: np.ndarray
    y: np.ndarray
    sd: np.ndarray
    log_offset: Estimate = ZERO

    def __post_init__(self):
        size, x, y = len(self.sd), self.x, self.y

        def log(z):
            return _pointwise(x, y, z).sum(axis=1)

        self.null = np.zeros(size)
        self.data = Density(log, lambda z: (log(z), (y - z @ x.T) @ x), size + 2, ROWS)
        self.prior = normal_prior(self.null, np.diag(self.sd**-2.0), Box.everything(size), size)
        self.rest = product(self.data, _nuisance_prior(size))
        self.joint = product(self.rest, self.prior.density)
        self.null_density = pinned(self.rest, self.null)

    def prior_draws(self):
        return np.random.default_rng(0).normal(0, self.sds, (128, len(self.sds)))

    def data_density(self):
        return self.data

    def profiled(self):
        return np.ones(2, bool)

    def advice(self):
        return " Try this."

    def information_terms(self, example):
        prior = _nuisance_prior(len(self.null))

        def gradient(z, shares, data):
            score = (data[0] - z @ self.x.T) @ self.x if data else 0
            return shares[:, :1] * score + shares[:, 1:] * prior.with_gradient(z)[1]

        def simulate(z, rng):
            return [rng.normal(z @ self.x.T)]

        counts, is_data = np.array([ROWS, 2]), np.array([True, False])
        return Terms(gradient, simulate, counts, is_data, self.profiled(), ROWS, is_data, 1, None)

    def likelihood(self):
        return Likelihood(self.data, lambda z: _pointwise(self.x, self.y, z), ROWS, ROWS)

    def priors(self):
        nuisance = _nuisance_prior(len(self.null))
        return pinned(nuisance, self.null), product(nuisance, self.prior.density)

    @property
    def sds(self):
        return np.r_[self.sd, NUISANCE_SD, NUISANCE_SD]

    @property
    def posterior(self):
        covariance = np.linalg.inv(self.x.T @ self.x + np.diag(self.sds**-2.0))
        return covariance @ self.x.T @ self.y, covariance

    @property
    def unit_information(self):
        size = len(self.null)
        return np.linalg.inv(np.linalg.inv(self.x.T @ self.x)[:size, :size]) / ROWS

    def log_marginal(self, first=0, power=1.0):
        """With the columns before `first` left out, and the likelihood raised to a power."""
        x = self.x[:, first:] * self.sds[first:]
        log = stats.multivariate_normal(cov=np.eye(ROWS) / power + x @ x.T).logpdf(self.y)
        return log + ROWS / 2 * ((1 - power) * np.log(2 * np.pi) - np.log(power))

    def exact(self, question):
        """log BF01 and log NDC01: the posterior's odds, over those of a prior."""
        size, (mean, covariance) = len(self.null), self.posterior

        def log_odds(centre, spread):
            normal = stats.multivariate_normal(centre, spread, seed=0, abseps=1e-7)

            def log_measure(h):
                [box] = h.boxes
                if np.array_equal(box.lower, box.upper):
                    return 0.0 if h.outside else normal.logpdf(box.lower)
                inside = normal.cdf(box.upper, lower_limit=box.lower)
                return np.log(1 - inside if h.outside else inside)

            return log_measure(question.m0) - log_measure(question.m1)

        after = log_odds(mean[:size], covariance[:size, :size])
        priors = np.diag(self.sd**2), np.linalg.inv(self.unit_information)
        return tuple(after - log_odds(self.null, spread) for spread in priors)


def gaussian(effect=(0.3,), sd=10.0, seed=0, x=None):
    """Two nuisance coefficients follow the tested ones, and all the columns are correlated."""
    rng, size = np.random.default_rng(seed), len(effect)
    x = rng.normal(size=(ROWS, size + 2)) + rng.normal(size=(ROWS, 1)) if x is None else x
    return Gaussian(x, rng.normal(x @ np.r_[effect, 1, -1]), np.resize(sd, size))


def box(lower, upper, size=1, outside=False):
    return Hypothesis([Box(np.full(size, float(lower)), np.full(size, float(upper)))], outside)


INTERVAL = Question("θ", box(-0.1, 0.1), box(-0.1, 0.1, outside=True))


def two_sided(size=1):
    return Question("θ", box(0, 0, size), box(0, 0, size, outside=True))


def draws_of(model, status=Status.CONVERGED):
    return Draws(np.random.default_rng(1).multivariate_normal(*model.posterior, (4, 500)), status)


def outcome_of(model, question=None, status=Status.CONVERGED, mcse=0.01, problem=None, **options):
    problem = Problem(model, question or two_sided(len(model.null)), **problem or {})
    start = Outcome(problem, draws_of(model, status), None, Options(Effort(mcse), **options))
    return run(start, (*ESTIMATE, judged), np.random.default_rng(2))


def assert_within(estimate, exact):
    """Four stated errors, and what the nuisance prior and SciPy's probabilities may add."""
    assert abs(estimate.value - exact) <= 4 * estimate.mcse + 1e-3, (estimate, exact)
    assert estimate.mcse <= 0.01
