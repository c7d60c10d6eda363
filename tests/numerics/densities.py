"""Densities with known answers, and the assertions that the tests share."""

import dataclasses

import numpy as np

from pymc_ndc._numerics import budget
from pymc_ndc._numerics.density import LOG_2PI, Density
from pymc_ndc._numerics.metric import Metric
from pymc_ndc._numerics.sampling.chains import Checks, variance_of_sum
from pymc_ndc._numerics.sampling.posterior import Posterior


def density_of(with_gradient, leading=1):
    return Density(lambda x: with_gradient(x)[0], with_gradient, leading)


def gaussian(mean, covariance):
    """Its log is zero at the mean."""
    precision = np.linalg.inv(covariance)

    def with_gradient(x):
        gradient = (mean - x) @ precision
        return 0.5 * ((x - mean) * gradient).sum(axis=1), gradient

    return density_of(with_gradient, min(len(mean), 6))


def standard(size):
    return gaussian(np.zeros(size), np.eye(size))


def mixture(centres, weights, scales=1.0):
    """Of spherical normals. Its integral is the sum of the weights."""
    centres = np.array(centres, float)
    size, scales = centres.shape[1], np.broadcast_to(scales, len(centres))
    heights = np.log(weights) - size * (np.log(scales) + LOG_2PI / 2)

    def with_gradient(x):
        w = (x[:, None] - centres) / scales[:, None]
        logs = heights - (w**2).sum(axis=2) / 2
        log = np.logaddexp.reduce(logs, axis=1)
        return log, -np.einsum("pk,pki->pi", np.exp(logs - log[:, None]) / scales, w)

    return density_of(with_gradient, min(size, 6))


def log_gamma(shape):
    """Of the logs of independent gamma variables. Each integrates to Γ(shape)."""
    return density_of(lambda x: ((shape * x - np.exp(x)).sum(axis=1), shape - np.exp(x)))


def cut(density, edge, beyond=-np.inf):
    """With the log density `beyond` wherever the first coordinate is above the edge."""

    def with_gradient(x):
        log, gradient = density.with_gradient(x)
        return np.where(x[:, 0] > edge, beyond, log), gradient

    return density_of(with_gradient, density.leading)


def sphere(centre, scale=1.0):
    size = len(centre)
    return Metric(np.array(centre, float), np.full(size, scale), np.eye(size), np.empty((size, 0)))


def trusted(density, draws):
    return Posterior.of(density, draws, Checks())


def one_attempt():
    """A budget with no room for the sampler to try again. These densities charge nothing to it."""
    return budget.limited(1)


def assert_close(estimate, exact, max_mcse):
    """Within four Monte Carlo errors, which are small enough for that to mean something."""
    assert abs(estimate[0] - exact) < 4 * estimate[1] < 4 * max_mcse


def assert_mean(values, exact, max_mcse):
    """Of a (chain, draw) array."""
    assert_close((values.mean(), np.sqrt(variance_of_sum(values)) / values.size), exact, max_mcse)


def assert_gradient(density, x):
    log, gradient = density.with_gradient(x)
    steps = 1e-5 * np.eye(x.shape[1])
    differences = np.array([density.log(x + h) - density.log(x - h) for h in steps]).T / 2e-5
    np.testing.assert_allclose(log, density.log(x))
    np.testing.assert_allclose(gradient, differences, rtol=1e-4, atol=1e-5)


def contents(value):
    """A deep copy of the fields, to compare with `np.testing.assert_equal`."""
    if dataclasses.is_dataclass(value):
        return {f.name: contents(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, tuple | list):
        return [contents(part) for part in value]
    return value.copy() if isinstance(value, np.ndarray) else value
